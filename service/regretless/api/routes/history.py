"""What is made from a session's log."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from regretless.api import incoming
from regretless.api.incoming import JSON
from regretless.api.middleware.admission import CLAIM
from regretless.api.openapi import takes
from regretless.api.routes.common import Name, Running, json_reply
from regretless.api.schemas import history, shapes
from regretless.api.streaming import preferred, streamed
from regretless.errors import Malformed
from regretless.history.audit.regret import audit
from regretless.history.evaluate.off_policy import Evaluate, evaluate
from regretless.history.export import transfer
from regretless.history.fork.config import Fork
from regretless.history.fork.replay import fork
from regretless.history.rounds import listing
from regretless.sessions.state.validation import Strict

router = APIRouter(prefix="/v1/sessions", tags=["history"])

_WRITERS = {
    JSON: listing.as_json,
    "application/x-ndjson": listing.as_ndjson,
    "text/csv": listing.as_csv,
}
_FILES = {kind: {"schema": {"type": "string"}} for kind in _WRITERS if kind != JSON}
_JSON_PAGE = 100


@router.get("/{name}/rounds", response_model=history.Rounds, responses={200: {"content": _FILES}})
async def list_rounds(
    name: Name,
    request: Request,
    service: Running,
    limit: Annotated[int | None, Query(ge=1, description="100 for JSON, else all")] = None,
    after: Annotated[int, Query(ge=0, lt=2**62, description="the last round already read")] = 0,
) -> Response:
    """The kept history, as JSON, NDJSON or CSV according to the Accept header."""
    incoming.query(request.scope, ("limit", "after"))
    media_type = preferred(request.headers.get("accept", ""), list(_WRITERS))
    if limit is None and media_type == JSON:
        limit = _JSON_PAGE
    span = await listing.Span.open(service, name, after, limit)
    return await streamed(_WRITERS[media_type](span), media_type)


@router.get("/{name}/export", response_model=transfer.Export)
async def export_session(name: Name, request: Request, service: Running) -> Response:
    """The session as one document, with its open rounds and remembered ids."""
    return await streamed(transfer.export(service, name, request.scope[CLAIM].hold), JSON)


@router.post(
    "/import", status_code=201, response_model=shapes.Session, openapi_extra=takes(transfer.Export)
)
async def import_session(
    request: Request,
    service: Running,
    name: Annotated[str | None, Query(description="by default the exported name")] = None,
) -> Response:
    """Create a session from an export. It continues exactly as the exported one would."""
    incoming.query(request.scope, ("name",))
    try:
        sent = await incoming.read(
            request.scope, request.receive, service.limits, limit="max_import_bytes"
        )
    except Malformed as problem:
        raise transfer.refusal(problem.detail) from None
    return json_reply(await transfer.import_session(service, name, sent.body, sent.key), 201)


@router.post(
    "/{name}/fork", status_code=201, response_model=shapes.Session, openapi_extra=takes(Fork)
)
async def fork_session(name: Name, request: Request, service: Running) -> Response:
    """Replay the history into a new session: to a round, without some, or as another learner."""
    asked, key = await incoming.read_model(request, Fork, service.limits)
    return json_reply(await fork(service, name, asked, key), 201)


@router.post("/{name}/audit", response_model=history.Audit)
async def audit_session(name: Name, request: Request, service: Running) -> Response:
    """The best comparator in hindsight on the kept history, and the regret against it."""
    await incoming.read_model(request, Strict, service.limits)
    return json_reply(await audit(service, name))


@router.post(
    "/{name}/evaluate",
    response_model=history.Evaluation,
    openapi_extra=takes(Evaluate, writes=False),
)
async def evaluate_policy(name: Name, request: Request, service: Running) -> Response:
    """What another policy would have earned on this bandit's log."""
    asked, _ = await incoming.read_model(request, Evaluate, service.limits)
    return json_reply(await evaluate(service, name, asked))
