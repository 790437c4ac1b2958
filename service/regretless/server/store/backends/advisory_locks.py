"""PostgreSQL's advisory locks, which give replicas a session in the order in which they asked.

A write made without the lock gives way to any replica that holds or awaits it. That only makes
things fair: the fence is what keeps them right.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

from sqlalchemy import Engine

from regretless.errors import Unavailable
from regretless.server.store.backends.lookups import Lookups

logger = logging.getLogger(__name__)

_AT_ONCE = 8
# PostgreSQL ends the connection of a replica that freezes while others wait for its locks.
HOLD_BRIEFLY = (
    "SELECT set_config("
    "'idle_in_transaction_session_timeout', current_setting('regretless.timeout'), {local})"
)
_TAKE = HOLD_BRIEFLY.format(local="true") + (
    ", pg_advisory_xact_lock(%s), current_setting('regretless.timeout')::float / 1000"
)
_IS_FREE = "SELECT pg_try_advisory_xact_lock_shared(%s)"
_PINGS_PER_TIMEOUT = 4


class _Member(NamedTuple):
    begun: asyncio.Future[float | None]
    ended: asyncio.Event


class _Holder(NamedTuple):
    connection: Any
    timeout: float


class AdvisoryLocks:
    """Implements `Replicas`. The callers in one process that want a lock share one taking of it."""

    def __init__(self, engine: Engine, lookups: Lookups) -> None:
        self.locks_taken = 0
        self._held: set[int] = set()
        self._lookups = lookups
        self._engine = engine
        self._waiting: dict[int, list[_Member]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        # A thread for each slot, so that a holder can always let go while the others wait.
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._threads = ThreadPoolExecutor(_AT_ONCE, "lock")

    async def head(self, incarnation: int) -> int | None:
        return await self._lookups.head(incarnation)

    def holds(self, incarnation: int) -> bool:
        return incarnation in self._held

    async def is_locked(self, incarnation: int) -> bool:
        ((free,),) = await self._lookups.ask(_IS_FREE, incarnation)
        return not free

    @asynccontextmanager
    async def lock(self, incarnation: int) -> AsyncIterator[float]:
        member = _Member(asyncio.get_running_loop().create_future(), asyncio.Event())
        if incarnation not in self._waiting:
            self._waiting[incarnation] = []
            self._tasks.add(task := asyncio.create_task(self._serve(incarnation)))
            task.add_done_callback(self._tasks.discard)
        self._waiting[incarnation].append(member)
        try:
            if (began := await member.begun) is None:
                raise Unavailable(
                    "The database did not give this replica its turn at the session. "
                    "Retry with the same id or Idempotency-Key."
                )
            yield began
        finally:
            member.ended.set()

    async def close(self) -> None:
        await asyncio.gather(*self._tasks)
        self._threads.shutdown()

    async def _serve(self, incarnation: int) -> None:
        in_thread = asyncio.get_running_loop().run_in_executor
        while self._waiting[incarnation]:
            async with self._slots:
                holder = await in_thread(self._threads, self._lock, incarnation)
                members, self._waiting[incarnation] = self._waiting[incarnation], []
                began = None if holder is None else time.perf_counter()
                for member in members:
                    if not member.begun.cancelled():
                        member.begun.set_result(began)
                if holder is not None:
                    self.locks_taken += 1
                    self._held.add(incarnation)
                    for member in members:
                        await self._hold_until(member.ended, holder)
                    self._held.remove(incarnation)
                    await in_thread(self._threads, _unlock, holder)
        del self._waiting[incarnation]

    async def _hold_until(self, ended: asyncio.Event, holder: _Holder) -> None:
        """Shows PostgreSQL that this replica is alive, however long its call takes."""
        while not ended.is_set():
            try:
                async with asyncio.timeout(holder.timeout / _PINGS_PER_TIMEOUT):
                    await ended.wait()
            except TimeoutError:
                await asyncio.get_running_loop().run_in_executor(self._threads, _ping, holder)

    def _lock(self, incarnation: int) -> _Holder | None:
        connection: Any = None
        try:
            connection = self._engine.raw_connection()
            *_, timeout = connection.cursor().execute(_TAKE, (incarnation,)).fetchone()
        except Exception as error:
            logger.error("A session's lock could not be taken: %s", error)
            if connection is not None:
                connection.invalidate()
            return None
        return _Holder(connection, timeout)


def _ping(holder: _Holder) -> None:
    with suppress(Exception):  # the lock is lost, and the fence still guards the session
        holder.connection.cursor().execute("SELECT 1")


def _unlock(holder: _Holder) -> None:
    with suppress(Exception):  # a connection that has failed holds no lock
        holder.connection.close()
