"""Whether the database takes writes now. It is tried, so the answer mends without any traffic."""

import asyncio
import time

from regretless.errors import Unavailable
from regretless.server.store.store import Store

# Anyone may ask, so callers share a probe, and a success stands for a moment.
_TRUSTED_SECONDS = 0.25
_PATIENCE_SECONDS = 3.0


class Readiness:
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
