"""The four verbs over plain ASGI.

FastAPI's work for each request costs more than a durable round does, so `Shortcut` takes these
requests before its router sees them. `routes.rounds` declares them, for the OpenAPI file.
"""

import logging
import re
from typing import cast, get_args

from starlette.types import ASGIApp, Receive, Scope, Send

from regretless.api import incoming, problems
from regretless.api.incoming import JSON, LIGHT_BODY_BYTES
from regretless.api.middleware.access import READ_ONLY
from regretless.api.middleware.monitoring import ROUTE
from regretless.errors import Invalid, Problem, show
from regretless.inputs.batch import Batch
from regretless.inputs.formats import MEDIA_TYPES, read_batch
from regretless.inputs.formats.context import FileOptions, Verb
from regretless.inputs.formats.json.rounds import listed_rounds, single_round
from regretless.sessions.requests.coalescing import Coalescer
from regretless.sessions.requests.serving import VerbRequest
from regretless.sessions.state.reading import reading_for
from regretless.sessions.state.session import Session

logger = logging.getLogger(__name__)

VERBS: tuple[Verb, ...] = get_args(Verb)
BATCH_TYPES = (JSON, *MEDIA_TYPES)
_ROUTE = re.compile(rf"/v1/sessions/([^/]+)/({'|'.join(VERBS)})(/batch)?")
_FILE_OPTIONS = tuple(FileOptions.__dataclass_fields__)
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class Shortcut:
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
            problem = error if isinstance(error, Problem) else problems.internal()
            status, body, named = problems.render(problem)
            headers = [(header.encode(), value.encode()) for header, value in named.items()]
        headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})


async def serve_single(
    coalescer: Coalescer, name: str, verb: Verb, scope: Scope, receive: Receive
) -> bytes:
    body, _, _, key = await incoming.read(scope, receive, coalescer.limits)
    heavy = len(body) > LIGHT_BODY_BYTES
    request = VerbRequest(verb, lambda _: single_round(body), key, heavy, True, READ_ONLY in scope)
    return await coalescer.play(name, request)


async def serve_batch(
    coalescer: Coalescer, name: str, verb: Verb, scope: Scope, receive: Receive
) -> bytes:
    limits = coalescer.limits
    body, media_type, charset, key = await incoming.read(scope, receive, limits, BATCH_TYPES)
    options = incoming.query(scope, ("rows",) if media_type == JSON else ("rows", *_FILE_OPTIONS))
    rows = _BOOLEANS.get(wanted := options.pop("rows", "true").lower())
    if rows is None:
        raise Invalid(f"rows must be true or false, not {show(wanted)}.")
    if (index_base := options.pop("index_base", "1")) not in ("0", "1"):
        raise Invalid(f"index_base must be 0 or 1, not {show(index_base)}.")
    file_options = FileOptions(**options, index_base=int(index_base))

    def read(session: Session) -> Batch:
        if media_type == JSON:
            return listed_rounds(body, limits)
        reading = reading_for(session, verb, limits)
        return read_batch(body, media_type, charset, file_options, reading)

    heavy = media_type != JSON or len(body) > LIGHT_BODY_BYTES
    return await coalescer.play(name, VerbRequest(verb, read, key, heavy, rows, READ_ONLY in scope))
