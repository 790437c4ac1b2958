"""Work that no request prompts: deadlines of idle sessions, and forgetting old receipts."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from regretless.errors import Damaged, Problem, UnknownSession
from regretless.sessions.requests.idempotency import KEPT_AT_LEAST_SECONDS, KEPT_CALLS, KEPT_SECONDS
from regretless.sessions.runtime.service import Service
from regretless.store.reader import Reader
from regretless.store.records import OUTLIVES_SESSIONS, Chain, Write

logger = logging.getLogger(__name__)

_DEADLINE_PERIOD, _RECEIPT_PERIOD, _DAMAGED_PERIOD = 0.5, 60.0, 600.0
# Were every replica to pass a deadline at once, they would fight over each busy session.
_LEFT_TO_LAST_WRITER_SECONDS = 3.0
_SESSIONS_AT_ONCE = 4
_RECEIPTS_AT_ONCE = 1_000


class Sweeper:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._not_before: dict[str, float] = {}

    async def run_forever(self) -> None:
        await asyncio.gather(
            _every(_DEADLINE_PERIOD, self.pass_deadlines),
            _every(_RECEIPT_PERIOD, self.forget_receipts),
        )

    async def pass_deadlines(self) -> None:
        now = self._service.clock()
        self._not_before = {name: time for name, time in self._not_before.items() if time > now}
        due = await self._service.store.read(lambda reader: reader.due(now))
        due = [name for name in due if name not in self._not_before]
        if due and self._service.store.shared:
            due = await self._ours(due, now)
        for start in range(0, len(due), _SESSIONS_AT_ONCE):
            await asyncio.gather(*map(self._visit, due[start : start + _SESSIONS_AT_ONCE]))

    async def forget_receipts(self) -> None:
        store, now = self._service.store, self._service.clock()
        query = partial(
            Reader.forgettable,
            too_old=now - KEPT_SECONDS,
            old_enough=now - KEPT_AT_LEAST_SECONDS,
            calls=KEPT_CALLS,
            limit=_RECEIPTS_AT_ONCE,
        )
        while found := await store.read(query):
            await store.writer.submit(Write(Chain(OUTLIVES_SESSIONS), forgotten=found)).committed()

    async def _ours(self, due: list[str], now: float) -> list[str]:
        """Those that this replica is up to date with, and those that no other has seen to."""
        store, long_ago = self._service.store, now - _LEFT_TO_LAST_WRITER_SECONDS
        neglected = set(await store.read(lambda reader: reader.due(long_ago)))

        async def is_current(name: str) -> bool:
            if (live := self._service.cache.peek(name)) is None:
                return False
            head = await store.head(live.identity.incarnation)
            return head is not None and head <= live.journal.head.seq

        return [name for name in due if name in neglected or await is_current(name)]

    async def _visit(self, name: str) -> None:
        try:
            await self._service.bring_up_to_date(name)
        except UnknownSession:
            return
        except Exception as error:
            logger.error("Session %s could not pass its deadlines: %s", name, error)
            if isinstance(error, Damaged) or not isinstance(error, Problem):
                self._not_before[name] = self._service.clock() + _DAMAGED_PERIOD


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
        except Problem as problem:
            logger.warning("A sweep was cut short: %s", problem)
        except Exception:
            logger.exception("A sweep failed")
