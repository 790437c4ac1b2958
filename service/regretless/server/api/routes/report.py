"""How well a session is doing."""

from typing import Annotated

import orjson
from fastapi import APIRouter, Query, Request, Response

from regretless.reports.base import DEFAULT_WINDOW, MAX_WINDOW
from regretless.server.api import incoming
from regretless.server.api.routes.common import Name, Running, json_reply
from regretless.server.api.schemas.report import Report

router = APIRouter(prefix="/v1/sessions", tags=["sessions"])


@router.get("/{name}/report", response_model=Report)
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
