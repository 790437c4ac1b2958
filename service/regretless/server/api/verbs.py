"""The verbs over plain ASGI.

FastAPI's work for each request costs more than a durable round does, so `VerbRouter` takes these
requests before its router sees them. `routes.rounds` declares them, for the OpenAPI file.
"""

import logging
import re
from functools import partial
from typing import cast, get_args

from starlette.types import ASGIApp, Receive, Scope, Send

from regretless.errors import Invalid, Problem, show
from regretless.features.batch import Batch
from regretless.features.bodies import is_file, listed_rounds, single_round
from regretless.features.reading import Reading
from regretless.fields import Verb
from regretless.formats import MEDIA_TYPES, NDJSON, PACKED, read_batch
from regretless.formats.options import FileOptions
from regretless.limits import Limits
from regretless.server.api import incoming, problems
from regretless.server.api.grants import GRANT
from regretless.server.api.incoming import JSON
from regretless.server.api.middleware import CLAIM, ROUTE
from regretless.server.runtime import call_logs, workers
from regretless.server.runtime.verbs import Coalescer, File, VerbRequest
from regretless.session.call_log import skips

logger = logging.getLogger(__name__)

VERBS: tuple[Verb, ...] = get_args(Verb)
BATCH_TYPES = (JSON, *MEDIA_TYPES, PACKED)
_ROUTE = re.compile(rf"/v1/sessions/([^/]+)/({'|'.join(VERBS)})(/batch)?")
_FILE_OPTIONS = tuple(FileOptions.__dataclass_fields__)
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class VerbRouter:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = _ROUTE.fullmatch(scope["path"]) if scope.get("method") == "POST" else None
        if route is None:
            await self._app(scope, receive, send)
            return
        name, verb, batch = route.groups()
        scope[ROUTE] = f"{verb}_batch" if batch else verb
        serve = serve_batch if batch else serve_single
        status, headers = 200, [(b"content-type", b"application/json")]
        try:
            body = await serve(scope["app"].state.coalescer, name, cast(Verb, verb), scope, receive)
        except Exception as error:
            if not isinstance(error, Problem):
                logger.exception("A call to %s failed", verb)
            problem = error if isinstance(error, Problem) else problems.internal(error)
            status, body, named = problems.render(problem)
            headers = [(header.encode(), value.encode()) for header, value in named.items()]
        headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})


async def serve_single(
    coalescer: Coalescer, name: str, verb: Verb, scope: Scope, receive: Receive
) -> bytes:
    claim = scope[CLAIM]
    claim.session = name
    sent = await incoming.read(scope, receive, coalescer.limits)
    rounds = await workers.run(sent.seconds, _parsed, sent.body, None)
    request = VerbRequest(verb, rounds, sent.key, True, scope[GRANT].read_only, claim, sent.seconds)
    return await coalescer.submit(name, request)


async def serve_batch(
    coalescer: Coalescer, name: str, verb: Verb | None, scope: Scope, receive: Receive
) -> bytes:
    """Without a `verb`, the body is a log whose lines name theirs."""
    claim, limits, read_only = scope[CLAIM], coalescer.limits, scope[GRANT].read_only
    claim.session = name
    sent = await incoming.read(scope, receive, limits, BATCH_TYPES if verb else (NDJSON, PACKED))
    if verb is None and not sent.body:
        raise Invalid("The log is empty; send a call on each line.")
    as_file = is_file(sent.media_type, sent.body)
    rows, skip, options = _batch_options(scope, as_file)
    rounds: Batch | File | Problem
    seconds = sent.seconds
    if as_file:
        seconds = max(seconds, incoming.LEAST_READING_SECONDS)
        rounds = File(sent.body, sent.media_type, sent.charset, options)
    else:
        rounds = await workers.run(sent.seconds, _parsed, sent.body, limits)
        if isinstance(rounds, Batch):
            rounds.declared = options.declared()
    if verb is None or skip:
        log = call_logs.LogRequest(
            verb=verb,
            read=partial(_read, rounds, skip),
            key=sent.key,
            rows=rows,
            skip=skip,
            read_only=read_only,
            claim=claim,
            reading_seconds=seconds,
        )
        return await call_logs.serve(coalescer.service, name, log)
    request = VerbRequest(verb, rounds, sent.key, rows, read_only, claim, seconds)
    return await coalescer.submit(name, request)


def _read(rounds: Batch | File | Problem, skip: bool, reading: Reading) -> Batch:
    if isinstance(rounds, Problem):
        raise rounds
    return read_batch(*rounds, reading, skip) if isinstance(rounds, File) else rounds


def _parsed(body: bytes, batch_limits: Limits | None) -> Batch | Problem:
    try:
        return single_round(body) if batch_limits is None else listed_rounds(body, batch_limits)
    except Problem as problem:
        return problems.without_frames(problem)


def _batch_options(scope: Scope, as_file: bool) -> tuple[bool, bool, FileOptions]:
    """Whether the reply lists each round, whether bad rows are skipped, and how to read a file."""
    options = incoming.query(scope, ("rows", "on_error", *_FILE_OPTIONS))
    skip = skips(options.pop("on_error", "stop"))
    rows = _BOOLEANS.get(wanted := options.pop("rows", "true").lower())
    if rows is None:
        raise Invalid(f"rows must be true or false, not {show(wanted)}.")
    return rows, skip, FileOptions.of(options, as_file)
