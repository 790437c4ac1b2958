"""What orchestrators and monitors ask."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from regretless.server.api import metrics

router = APIRouter(tags=["operations"])


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
async def health() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz")
async def readiness(request: Request) -> dict[str, str]:
    """The database has just committed a write and answered a read. If not, a 503."""
    await request.app.state.readiness.check()
    return {"status": "ready"}


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(request: Request) -> Response:
    """Requests, commits and memory, for Prometheus."""
    state = request.app.state
    return Response(
        state.metrics.render() + await state.quality_gauges(), media_type=metrics.MEDIA_TYPE
    )
