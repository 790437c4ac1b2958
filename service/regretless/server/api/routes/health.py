"""What orchestrators and monitors ask."""

import asyncio
import time

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from regretless.errors import Unavailable
from regretless.server.api import metrics
from regretless.server.api.routes import Granted
from regretless.server.store.store import Store

# Anyone may ask, so callers share a probe, and a success stands for a moment.
_TRUSTED_SECONDS = 0.25
_PATIENCE_SECONDS = 3.0
router = APIRouter(tags=["operations"])


class Readiness:
    """Whether the database takes writes. It is tried, so the answer mends without traffic."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._probe: asyncio.Task[bool] | None = None
        self._succeeded_at = -_TRUSTED_SECONDS
        self._failures_by_then = 0

    async def check(self) -> None:
        recent = time.monotonic() - self._succeeded_at < _TRUSTED_SECONDS
        if recent and self._store.writer.failures == self._failures_by_then:
            return
        if self._probe is None or self._probe.done():
            self._probe = asyncio.create_task(self._try())
        probe = self._probe
        await asyncio.wait([probe], timeout=_PATIENCE_SECONDS)
        if not (probe.done() and probe.result()):
            raise Unavailable(
                "The database is not taking writes, or is slow to; the service's log has the cause."
            )

    async def _try(self) -> bool:
        try:
            await self._store.probe()
        except Unavailable:
            return False
        self._succeeded_at, self._failures_by_then = time.monotonic(), self._store.writer.failures
        return True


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
async def get_metrics(request: Request, grant: Granted) -> Response:
    """Requests, commits and memory, for Prometheus. A scoped key gets its sessions' gauges only."""
    state = request.app.state
    whole = b"" if grant.is_scoped else state.metrics.render()  # it tells of everyone's traffic
    gauges = await state.quality_gauges(within=grant.sessions)
    return Response(whole + gauges, media_type=metrics.MEDIA_TYPE)
