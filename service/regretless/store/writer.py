"""Group commit: whatever queues up during one commit goes into the next, and shares its fsync."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Container
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from sqlalchemy import Engine

from regretless.errors import Unavailable
from regretless.store.backends.pace import Pace
from regretless.store.backends.turns import HOLD_BRIEFLY
from regretless.store.records import Stale, Write
from regretless.store.statements import Statements

logger = logging.getLogger(__name__)

_SECOND_TRY_WITHIN_SECONDS = 2.0
_CACHE_KIB = 2048
_Job = tuple[Callable[[], object], Callable[[], None]]


class Commit:
    """A write on its way to the disk. Its maker may add to it for as long as it is `queued`."""

    __slots__ = ("_waiters", "done", "failure", "nbytes", "queued", "write")

    def __init__(self, write: Write) -> None:
        self.write = write
        self.nbytes = 0
        self.queued = True
        self.done = False
        self.failure: Exception | None = None
        self._waiters: list[asyncio.Future[None]] = []

    async def finished(self) -> None:
        # A future for each waiter, so that one who is cancelled does not cancel the rest.
        if not self.done:
            waiter = asyncio.get_running_loop().create_future()
            self._waiters.append(waiter)
            await waiter

    async def committed(self) -> None:
        """Raises `Stale` if nothing was written, `Unavailable` if that is not known."""
        await self.finished()
        if isinstance(self.failure, Stale):
            raise Stale
        if self.failure is not None:
            raise Unavailable(
                "The database did not confirm the write, which may or may not have been made. "
                "Retry with the same id or Idempotency-Key."
            ) from self.failure

    def finish(self) -> None:
        self.done = True
        self.write = Write(self.write.chain)  # let go of the payload
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._waiters.clear()


class Writer:
    """Owns the one writing connection, which its thread and the event loop use in turn."""

    def __init__(self, engine: Engine, statements: Statements, turns: Container[int]) -> None:
        self.queued_bytes = 0
        self.commits = self.failures = 0
        self.seconds = 0.0
        self._turns = turns
        self._shared = engine.dialect.name != "sqlite"
        self._engine = engine
        self._statements = statements
        self._loop = asyncio.get_running_loop()
        self._queue: list[Commit] = []
        self._busy = False
        self._pace = Pace()
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._connection: Any = None
        self._thread = threading.Thread(target=self._work, name="writer", daemon=True)
        self._thread.start()

    def submit(self, write: Write) -> Commit:
        commit = Commit(write)
        self._queue.append(commit)
        if not self._busy:
            self._busy = True
            self._loop.call_soon(self._hand_over)  # after the requests that are already here
        return commit

    def weigh(self, commit: Commit, nbytes: int) -> None:
        commit.nbytes += nbytes
        self.queued_bytes += nbytes

    async def close(self) -> None:
        while self._busy:
            await asyncio.sleep(0.001)
        self._jobs.put(None)
        await asyncio.to_thread(self._thread.join)

    def _hand_over(self) -> None:
        group, self._queue = self._queue, []
        for commit in group:
            commit.queued = False
        writes, nbytes = [commit.write for commit in group], sum(commit.nbytes for commit in group)
        if not self._shared and self._pace.suits_the_loop(writes, nbytes):
            self._pace.note(self._commit(group))
            self._finish(group)
        else:
            self._jobs.put((partial(self._commit, group), partial(self._finish, group)))

    def _finish(self, group: list[Commit]) -> None:
        nbytes = sum(commit.nbytes for commit in group)
        self.queued_bytes -= nbytes
        for commit in group:
            commit.finish()
        if not self._shared and self._pace.checkpoint_due(nbytes):
            self._jobs.put((self._checkpoint, self._go_on))  # while the replies go out
        else:
            self._go_on()

    def _go_on(self) -> None:
        self._busy = bool(self._queue)
        if self._busy:
            self._loop.call_soon(self._hand_over)

    def _work(self) -> None:
        while (job := self._jobs.get()) is not None:
            in_this_thread, then_on_the_loop = job
            in_this_thread()
            self._loop.call_soon_threadsafe(then_on_the_loop)
        self._disconnect()

    def _checkpoint(self) -> None:
        try:
            if self._connection is not None:
                self._connection.cursor().execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        except Exception as error:  # what is committed stays safe in the write-ahead log
            logger.warning("A checkpoint failed: %s", error)

    def _commit(self, group: list[Commit]) -> float:
        """Returns the seconds that it took."""
        began = time.monotonic()
        try:
            self._transact(group)
            self.commits += 1
        except Exception as error:
            logger.error("A commit failed: %s", error)
            self.failures += 1
            for commit in group:
                commit.failure = commit.write.chain.failure = error
            self._disconnect()
        seconds = time.monotonic() - began
        self.seconds += seconds
        return seconds

    def _transact(self, group: list[Commit]) -> None:
        began = time.monotonic()
        try:
            self._write(group)
        except self._engine.dialect.loaded_dbapi.Error:
            # A connection may have died while idle. Nothing is committed yet, so a repeat is safe.
            if not self._shared or time.monotonic() - began > _SECOND_TRY_WITHIN_SECONDS:
                raise
            self._disconnect()
            self._write(group)
        self._connection.commit()

    def _write(self, group: list[Commit]) -> None:
        if self._connection is None:
            self._connection = self._engine.raw_connection()
            if self._shared:
                self._connection.cursor().execute(HOLD_BRIEFLY.format(local="false"))
            else:
                self._connection.cursor().execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        cursor = self._connection.cursor()
        if not self._shared:
            cursor.execute("BEGIN IMMEDIATE")
        # In one order, so that two replicas cannot each hold a row that the other waits for.
        for commit in sorted(group, key=lambda commit: commit.write.chain.incarnation):
            chain = commit.write.chain
            if chain.failure is None:
                try:
                    self._statements.apply(cursor, commit.write, chain.incarnation in self._turns)
                except Stale as stale:
                    chain.failure = stale
            commit.failure = chain.failure

    def _disconnect(self) -> None:
        """Closing rolls back, and a new connection is the one cure that suits every fault."""
        if self._connection is not None:
            with suppress(Exception):
                self._connection.invalidate()
            self._connection = None
