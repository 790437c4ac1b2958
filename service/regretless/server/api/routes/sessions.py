"""Sessions: their life, their settings and what they have learned."""

from functools import cache
from typing import Annotated, Any, Literal

import orjson
from fastapi import APIRouter, Query, Request, Response

from regretless.learners.registry import ALGORITHMS
from regretless.reports.base import DEFAULT_WINDOW, MAX_WINDOW
from regretless.server.api import incoming, schemas
from regretless.server.api.middleware import CLAIM
from regretless.server.api.openapi import takes
from regretless.server.api.routes import Granted, Name, Running, json_reply, name_for
from regretless.server.runtime import calls, compiling, lifecycle
from regretless.session.arms import ArmsPatch
from regretless.session.config import SessionSpec
from regretless.session.terms import SessionPatch

router = APIRouter(prefix="/v1", tags=["sessions"])


@cache
def _catalogue() -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "kind": learner.kind,
            "params": learner.params_model.model_json_schema(),
            "guarantee": learner.promise,
        }
        for name, learner in ALGORITHMS.items()
    ]


@router.get("/algorithms", response_model=schemas.Algorithms)
async def list_algorithms() -> Response:
    """Every algorithm, with the schema of its params and its guarantee."""
    listed = [one | {"preparing": compiling.is_preparing(one["name"])} for one in _catalogue()]
    return json_reply(orjson.dumps({"algorithms": listed}))


@router.post(
    "/sessions", status_code=201, response_model=schemas.Session, openapi_extra=takes(SessionSpec)
)
async def create_session(request: Request, service: Running, grant: Granted) -> Response:
    """Create a session. The reply has every default filled in."""
    spec, key = await incoming.read_model(request, SessionSpec, service.limits)
    spec = spec.model_copy(update={"name": name_for(grant, spec.name, key)})
    return json_reply(await lifecycle.create(service, spec, key), 201)


@router.get("/sessions", response_model=schemas.Sessions)
async def list_sessions(
    service: Running,
    grant: Granted,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    after: Annotated[str, Query(pattern="^[A-Za-z0-9._-]*$")] = "",
    search: Annotated[str, Query(max_length=128, description="part of a name, in any case")] = "",
    sort: Annotated[
        Literal["name", "updated"], Query(description="updated: latest first")
    ] = "name",
) -> Response:
    """Sessions, each with its counter."""
    page = await lifecycle.listing(service, after, limit, search, sort, within=grant.sessions)
    return json_reply(grant.veil(page))


@router.put(
    "/sessions/{name}",
    response_model=schemas.Session,
    responses={201: {"model": schemas.Session}},
    openapi_extra=takes(SessionSpec),
)
async def get_or_create_session(
    name: Name, request: Request, service: Running, grant: Granted
) -> Response:
    """Create the session, or return it if the fields sent are as it was created, or as it is."""
    spec, key = await incoming.read_model(request, SessionSpec, service.limits)
    found = await lifecycle.get_or_create(service, name, spec, key)
    return json_reply(grant.veil(found.reply), 201 if found.created else 200)


@router.get("/sessions/{name}", response_model=schemas.Session)
async def get_session(name: Name, service: Running, grant: Granted) -> Response:
    """The session, with what it guarantees in words."""
    return json_reply(grant.veil(await lifecycle.describe(service, name)))


@router.patch("/sessions/{name}", response_model=schemas.Session, openapi_extra=takes(SessionPatch))
async def change_session(name: Name, request: Request, service: Running) -> Response:
    """Change feedback or history. Rounds already open keep the terms that they began with."""
    patch, key = await incoming.read_model(request, SessionPatch, service.limits)
    return json_reply(await calls.amend(service, name, patch, key))


@router.delete("/sessions/{name}", response_model=schemas.SessionSummary, openapi_extra=takes())
async def delete_session(name: Name, request: Request, service: Running) -> Response:
    """Delete the session and its history. The reply is the session as it last was."""
    key = (await incoming.read(request.scope, request.receive, service.limits)).key
    return json_reply(await lifecycle.delete(service, name, key))


@router.patch(
    "/sessions/{name}/arms", response_model=schemas.Session, openapi_extra=takes(ArmsPatch)
)
async def change_arms(name: Name, request: Request, service: Running) -> Response:
    """Add, revive or retire a bandit's arms."""
    patch, key = await incoming.read_model(request, ArmsPatch, service.limits)
    return json_reply(await calls.amend(service, name, patch, key))


@router.get("/sessions/{name}/model", response_model=schemas.Model)
async def get_model(name: Name, request: Request, service: Running) -> Response:
    """What the session has learned."""
    return json_reply(await calls.model(service, name, request.scope[CLAIM]))


@router.get("/sessions/{name}/columns", response_model=schemas.Columns)
async def get_columns(name: Name, service: Running) -> Response:
    """What each top-level field of x has held, which is how a table's column of it is read."""
    columns = await service.view(name, lambda s: orjson.dumps(s.columns()), heavy=True)
    return json_reply(columns)


@router.get("/sessions/{name}/curve", response_model=schemas.Curve)
async def get_curve(name: Name, service: Running) -> Response:
    """The counter at up to 1,000 rounds, spread over the session's whole life."""
    curve = await service.view(name, lambda s: orjson.dumps(s.learning_curve()), heavy=True)
    return json_reply(curve)


@router.get("/sessions/{name}/report", response_model=schemas.Report)
async def get_report(
    name: Name,
    request: Request,
    service: Running,
    window: Annotated[
        int, Query(ge=1, le=MAX_WINDOW, description="how many rounds `recent` covers")
    ] = DEFAULT_WINDOW,
    threshold: Annotated[
        float | None,
        Query(ge=0, le=1, allow_inf_nan=False, description="show `recent` as if served at this"),
    ] = None,
) -> Response:
    """Lifetime and recent metrics beside a baseline, drift alarms, warnings and the best arm."""
    incoming.query(request.scope, ("window", "threshold"))
    asked = window, threshold, service.limits
    return json_reply(
        await service.view(name, lambda s: orjson.dumps(s.report(*asked)), heavy=True)
    )
