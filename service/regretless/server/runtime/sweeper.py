"""Work that no request prompts: deadlines of idle sessions, and forgetting old receipts."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial

from regretless.errors import Damaged, NoEmbeddingModel, Problem, UnknownSession
from regretless.server.runtime.service import Service
from regretless.server.store.reader import Reader
from regretless.server.store.records import OUTLIVES_SESSIONS, Chain, Write
from regretless.session.receipts import KEPT_AT_LEAST_SECONDS, KEPT_CALLS, KEPT_SECONDS

logger = logging.getLogger(__name__)

_DEADLINE_PERIOD, _RECEIPT_PERIOD, _DAMAGED_PERIOD = 0.5, 60.0, 600.0
_SESSIONS_AT_ONCE = 4
_WAIT_FOR_SESSION_SECONDS = 2.0  # then the sweep goes on, and leaves a busy session to catch up
_RECEIPTS_AT_ONCE = 1_000


class Sweeper:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._not_before: dict[str, float] = {}
        # The wall clock less the monotonic one, at each sweep of the last day.
        self._clock_offsets: deque[float] = deque(maxlen=int(KEPT_SECONDS / _RECEIPT_PERIOD))
        self._steady_time()

    async def run_forever(self) -> None:
        await asyncio.gather(
            _every(_DEADLINE_PERIOD, self.pass_deadlines),
            _every(_RECEIPT_PERIOD, self.forget_receipts),
        )

    async def pass_deadlines(self) -> None:
        service, now = self._service, self._service.clock()
        self._not_before = {name: at for name, at in self._not_before.items() if at > now}
        due = [name for name in await service.overdue(now) if name not in self._not_before]
        for start in range(0, len(due), _SESSIONS_AT_ONCE):
            some = due[start : start + _SESSIONS_AT_ONCE]
            visits = [service.in_background(self._visit(name)) for name in some]
            await asyncio.wait(visits, timeout=_WAIT_FOR_SESSION_SECONDS)

    async def forget_receipts(self) -> None:
        store, now = self._service.store, self._steady_time()
        query = partial(
            Reader.forgettable,
            too_old=now - KEPT_SECONDS,
            old_enough=now - KEPT_AT_LEAST_SECONDS,
            calls=KEPT_CALLS,
            limit=_RECEIPTS_AT_ONCE,
        )
        while found := await store.read(query):
            await store.writer.submit(Write(Chain(OUTLIVES_SESSIONS), forgotten=found)).committed()

    def _steady_time(self) -> float:
        """The time, ignoring any jump ahead for a day: an id forgotten early would count twice."""
        elapsed = time.monotonic()
        self._clock_offsets.append(self._service.clock() - elapsed)
        return elapsed + min(self._clock_offsets)

    async def _visit(self, name: str) -> None:
        self._not_before[name] = math.inf
        pause = 0.0
        try:
            await self._service.bring_up_to_date(name)
        except UnknownSession:
            pass
        except Exception as error:
            logger.error("Session %s could not pass its deadlines: %s", name, error)
            if isinstance(error, Damaged | NoEmbeddingModel) or not isinstance(error, Problem):
                pause = _DAMAGED_PERIOD
        self._not_before[name] = self._service.clock() + pause


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
        except Problem as problem:
            logger.warning("A sweep was cut short: %s", problem)
        except Exception:
            logger.exception("A sweep failed")
