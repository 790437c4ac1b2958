"""What is made from a session's log."""

import re
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal, TypeVar

from fastapi import APIRouter, Query, Request, Response

from regretless.errors import Invalid, Malformed, Problem, show
from regretless.server.api import incoming, schemas
from regretless.server.api.grants import GRANT, Grant
from regretless.server.api.incoming import JSON
from regretless.server.api.middleware import CLAIM
from regretless.server.api.openapi import IF_MATCH, takes
from regretless.server.api.routes import Granted, Name, Running, json_reply, name_for
from regretless.server.api.streaming import preferred, streamed
from regretless.server.history import finding, rounds, transfer
from regretless.server.history.audit.regret import audit
from regretless.server.history.evaluate.off_policy import Evaluate, evaluate
from regretless.server.history.evaluate.policies import SessionPolicy
from regretless.server.history.fork.config import Fork
from regretless.server.history.fork.create import fork
from regretless.server.history.live.comparing import compare
from regretless.server.history.live.erasing import Erase, erase
from regretless.server.history.live.replacing import Promote, promote, replace
from regretless.server.history.preconditions import IfMatch
from regretless.server.runtime import calls
from regretless.server.runtime.service import Service
from regretless.session import export as exports
from regretless.session.receipts import Key
from regretless.session.validation import Strict

router = APIRouter(prefix="/v1/sessions", tags=["history"])

_WRITERS = {
    JSON: rounds.as_json,
    "application/x-ndjson": rounds.as_ndjson,
    "text/csv": rounds.as_csv,
}
_FILES = {kind: {"schema": {"type": "string"}} for kind in _WRITERS if kind != JSON}
_Asked = TypeVar("_Asked")
_JSON_PAGE = 100
_ROUND_NUMBER = re.compile("[0-9]{0,18}")


@router.get("/{name}/rounds", response_model=schemas.Rounds, responses={200: {"content": _FILES}})
async def list_rounds(
    name: Name,
    request: Request,
    service: Running,
    limit: Annotated[int | None, Query(ge=1, description="100 for JSON, else all")] = None,
    after: Annotated[str, Query(description="the last round already read, or a `next`")] = "",
    status: Annotated[Literal["learned", "open"], Query()] = "learned",
    id: Annotated[str | None, Query(min_length=1, description="only rounds with this id")] = None,
    search: Annotated[str, Query(max_length=256, description="part of an id")] = "",
    since: Annotated[str, Query(description="learned, or if open opened, from this time")] = "",
    until: Annotated[str, Query(description="and up to this one")] = "",
    order: Annotated[Literal["oldest", "newest"], Query(description="which come first")] = "oldest",
) -> Response:
    """The kept history, as JSON, NDJSON or CSV by the Accept header; or as JSON, the open
    rounds or those that a search finds."""
    if id is not None:
        incoming.query(request.scope, ("id",))
        return json_reply((await finding.rounds_with_id(service, name, id)).as_json())
    incoming.query(request.scope, ("limit", "after", "status", "search", "since", "until", "order"))
    sought = finding.Search.of(search, since, until, newest_first=order == "newest")
    if status == "open":
        page = await finding.open_rounds(service, name, sought, after, limit or _JSON_PAGE)
        return json_reply(page.as_json())
    if not _ROUND_NUMBER.fullmatch(after):
        raise Invalid(f"after must be a round's number, or 0, not {show(after)}.")
    if sought != finding.Search():
        cursor = int(after) if after else None
        page = await finding.learned_ones(service, name, sought, cursor, limit or _JSON_PAGE)
        return json_reply(page.as_json())
    media_type = preferred(request.headers.get("accept", ""), list(_WRITERS))
    if limit is None and media_type == JSON:
        limit = _JSON_PAGE
    span = await rounds.Span.open(service, name, int(after or 0), limit)
    return await streamed(_WRITERS[media_type](span), media_type)


@router.delete("/{name}/rounds", response_model=schemas.Cancelled, openapi_extra=takes())
async def cancel_round_by_query(
    name: Name, id: Annotated[str, Query(min_length=1)], request: Request, service: Running
) -> Response:
    """Cancel an open round whose id is not safe in a path."""
    incoming.query(request.scope, ("id",))
    key = (await incoming.read(request.scope, request.receive, service.limits)).key
    return json_reply(await calls.cancel(service, name, id, key))


@router.get("/{name}/export", response_model=exports.Export)
async def export_session(name: Name, request: Request, service: Running) -> Response:
    """The session as one document, with its open rounds and remembered ids."""
    return await streamed(transfer.export(service, name, request.scope[CLAIM].hold), JSON)


@router.post(
    "/import", status_code=201, response_model=schemas.Session, openapi_extra=takes(exports.Export)
)
async def import_session(
    request: Request,
    service: Running,
    grant: Granted,
    name: Annotated[str | None, Query(description="by default the exported name")] = None,
) -> Response:
    """Create a session from an export. It continues exactly as the exported one would."""
    incoming.query(request.scope, ("name",))
    grant.check(name)
    try:
        sent = await incoming.read(
            request.scope, request.receive, service.limits, limit="max_import_bytes"
        )
    except Malformed as problem:
        raise exports.refusal(problem.detail) from None
    reply = await transfer.import_session(service, name, sent.body, sent.key, grant.check)
    return json_reply(reply, 201)


@router.post(
    "/{name}/fork",
    status_code=201,
    response_model=schemas.Session,
    responses={200: {"model": schemas.Session, "description": "With `replace`"}},
    openapi_extra=takes(Fork, parameters=[IF_MATCH]),
)
async def fork_session(name: Name, request: Request, service: Running, grant: Granted) -> Response:
    """Replay the history, changed or not, into a new session, a successor or a challenger."""
    asked, key = await incoming.read_model(request, Fork, service.limits)
    if asked.replace:
        grant.check(asked.keep_as)
        return json_reply(await _edit(replace, service, name, asked, key, request))
    asked = asked.model_copy(update={"name": name_for(grant, asked.name, key)})
    return json_reply(await _edit(fork, service, name, asked, key, request), 201)


@router.get("/{name}/compare", response_model=schemas.Comparison)
async def compare_sessions(
    name: Name,
    other: Annotated[str, Query(alias="with", description="its challenger, or its source")],
    request: Request,
    service: Running,
    grant: Granted,
) -> Response:
    """Which of a challenger and its source has been better. It may be read at any time."""
    incoming.query(request.scope, ("with",))
    grant.check(other)
    return json_reply(await compare(service, name, other))


@router.post(
    "/{name}/promote",
    response_model=schemas.Session,
    openapi_extra=takes(Promote, parameters=[IF_MATCH]),
)
async def promote_challenger(
    name: Name, request: Request, service: Running, grant: Granted
) -> Response:
    """Swap the models behind this name and a challenger's. The old one then follows the new."""
    asked, key = await incoming.read_model(request, Promote, service.limits)
    grant.check(asked.session)
    return json_reply(await _edit(promote, service, name, asked, key, request))


@router.post(
    "/{name}/erase",
    response_model=schemas.Erased,
    openapi_extra=takes(Erase, parameters=[IF_MATCH]),
)
async def erase_value(name: Name, request: Request, service: Running) -> Response:
    """Replace the session and its followers by ones without the rounds that hold a value."""
    asked, key = await incoming.read_model(request, Erase, service.limits)
    return json_reply(await _edit(erase, service, name, asked, key, request))


@router.post("/{name}/audit", response_model=schemas.Audit)
async def audit_session(name: Name, request: Request, service: Running) -> Response:
    """The best comparator in hindsight on the kept history, and the regret against it."""
    await incoming.read_model(request, Strict, service.limits)
    return json_reply(await audit(service, name))


@router.post(
    "/{name}/evaluate",
    response_model=schemas.Evaluation,
    openapi_extra=takes(Evaluate, writes=False),
)
async def evaluate_policy(
    name: Name, request: Request, service: Running, grant: Granted
) -> Response:
    """What another policy would have earned on this bandit's log."""
    asked, _ = await incoming.read_model(request, Evaluate, service.limits)
    if isinstance(asked.policy, SessionPolicy):
        grant.check(asked.policy.name)
    return json_reply(await evaluate(service, name, asked))


async def _edit(
    edit: Callable[[Service, str, _Asked, Key | None, IfMatch], Awaitable[bytes]],
    service: Service,
    name: str,
    asked: _Asked,
    key: Key | None,
    request: Request,
) -> bytes:
    """An edit reaches all of a session's challengers, but names only those of the caller's key."""
    if_match = IfMatch.of(request.headers.getlist("if-match"))
    grant: Grant = request.scope[GRANT]
    try:
        reply = await if_match.guard(service, name, key, edit(service, name, asked, key, if_match))
    except Problem as problem:
        grant.veil_problem(problem)
        raise
    return grant.veil(reply)
