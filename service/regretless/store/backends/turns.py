"""Replicas that want the same session take turns at it, in the order in which they asked.

A turn is PostgreSQL's advisory lock on the incarnation. Appends made outside a turn give way to
any that is held or awaited. That only makes things fair: the fence is what keeps them right.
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

logger = logging.getLogger(__name__)

_AT_ONCE = 8
# PostgreSQL ends the connection of a replica that freezes while others wait for its locks.
HOLD_BRIEFLY = (
    "SELECT set_config("
    "'idle_in_transaction_session_timeout', current_setting('regretless.timeout'), {local})"
)
_TAKE = HOLD_BRIEFLY.format(local="true") + ", pg_advisory_xact_lock(%s)"


class _Member(NamedTuple):
    begun: asyncio.Future[float | None]
    ended: asyncio.Event


class Turns:
    def __init__(self, engine: Engine) -> None:
        self.held: set[int] = set()
        self.taken = 0
        self._engine = engine
        self._waiting: dict[int, list[_Member]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        # A thread for each slot, so that a holder can always let go while the others wait.
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._threads = ThreadPoolExecutor(_AT_ONCE, "turn")

    @asynccontextmanager
    async def take(self, incarnation: int) -> AsyncIterator[float]:
        """Share this replica's next turn with whoever else is waiting. Gives when it began."""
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
                    self.taken += 1
                    self.held.add(incarnation)
                    for member in members:
                        await member.ended.wait()
                    self.held.remove(incarnation)
                    await in_thread(self._threads, _unlock, holder)
        del self._waiting[incarnation]

    def _lock(self, incarnation: int) -> Any:
        """The connection that holds the lock, or None."""
        holder = None
        try:
            holder = self._engine.raw_connection()
            holder.cursor().execute(_TAKE, (incarnation,))
        except Exception as error:
            logger.error("A turn could not be taken: %s", error)
            if holder is not None:
                holder.invalidate()
            return None
        return holder


def _unlock(holder: Any) -> None:
    with suppress(Exception):  # a connection that has failed holds no lock
        holder.close()
