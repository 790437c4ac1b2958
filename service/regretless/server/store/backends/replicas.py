"""How replicas share one PostgreSQL: quick lookups of where sessions stand, and advisory locks.

The locks give replicas a session in the order in which they asked. A write made without the lock
gives way to any replica that holds or awaits it. That only makes things fair: the fence is what
keeps them right.
"""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, cast

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from regretless.errors import Unavailable
from regretless.server.store.records import unreadable

_THREADS = 2
_HEADS = "SELECT incarnation, head FROM sessions WHERE incarnation = ANY(%s::bigint[])"
_Heads = asyncio.Task[dict[int, int]]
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


class Lookups:
    """The small questions that a replica asks on most calls, at one round trip each.

    A `Reader` would spend three more on testing its connection and on a transaction.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._threads = ThreadPoolExecutor(_THREADS, "lookup")
        self._connections: dict[int, Any] = {}
        self._wanted: set[int] = set()
        self._next: _Heads | None = None
        self._asking = asyncio.Lock()

    async def head(self, incarnation: int) -> int | None:
        """None if it is deleted. Callers share a query, but never one that began before them."""
        self._wanted.add(incarnation)
        if self._next is None:
            self._next = asyncio.create_task(self._heads())
        return (await asyncio.shield(self._next)).get(incarnation)

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown)
        for connection in self._connections.values():
            connection.invalidate()

    async def _heads(self) -> dict[int, int]:
        async with self._asking:
            wanted, self._wanted, self._next = self._wanted, set(), None
            return dict(await self.ask(_HEADS, list(wanted)))

    async def ask(self, query: str, *values: Any) -> list[Any]:
        loop = asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(self._threads, self._fetch, query, values)
        except (SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error) as error:
            raise unreadable(error) from error

    def _fetch(self, query: str, values: Sequence[Any]) -> list[Any]:
        thread = threading.get_ident()
        if (connection := self._connections.get(thread)) is not None:
            try:
                return list(connection.cursor().execute(query, values).fetchall())
            except self._engine.dialect.loaded_dbapi.Error:  # it may have died while idle
                self._connections.pop(thread).invalidate()
        connection = self._connections[thread] = self._engine.raw_connection()
        cast(Any, connection.driver_connection).autocommit = True
        return list(connection.cursor().execute(query, values).fetchall())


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
