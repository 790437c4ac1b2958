"""Group commit: whatever queues up during one commit goes into the next, and shares its fsync."""

import asyncio
import logging
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from sqlalchemy import Engine

from regretless.errors import Unavailable
from regretless.store.records import Stale, Write
from regretless.store.statements import Statements

logger = logging.getLogger(__name__)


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
    """Owns the one writing connection, in a thread. Everything else here runs on the event loop."""

    def __init__(self, engine: Engine, statements: Statements) -> None:
        self.queued_bytes = 0
        self.failing = False
        self._engine = engine
        self._statements = statements
        self._loop = asyncio.get_running_loop()
        self._queue: list[Commit] = []
        self._busy = False
        self._groups: SimpleQueue[list[Commit] | None] = SimpleQueue()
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
        self._groups.put(None)
        await asyncio.to_thread(self._thread.join)

    def _hand_over(self) -> None:
        group, self._queue = self._queue, []
        for commit in group:
            commit.queued = False
        self._groups.put(group)

    def _finish(self, group: list[Commit]) -> None:
        for commit in group:
            self.queued_bytes -= commit.nbytes
            commit.finish()
        self._busy = bool(self._queue)
        if self._busy:
            self._hand_over()

    def _work(self) -> None:
        while (group := self._groups.get()) is not None:
            try:
                self._transact(group)
                self.failing = False
            except Exception as error:
                logger.error("A commit failed: %s", error)
                self.failing = True
                for commit in group:
                    commit.failure = commit.write.chain.failure = error
                self._disconnect()
            self._loop.call_soon_threadsafe(self._finish, group)
        self._disconnect()

    def _transact(self, group: list[Commit]) -> None:
        if self._connection is None:
            self._connection = self._engine.raw_connection()
        cursor = self._connection.cursor()
        if self._engine.dialect.name == "sqlite":
            cursor.execute("BEGIN IMMEDIATE")
        # In one order, so that two replicas cannot each hold a row that the other waits for.
        for commit in sorted(group, key=lambda commit: commit.write.chain.incarnation):
            chain = commit.write.chain
            if chain.failure is None:
                try:
                    self._statements.apply(cursor, commit.write)
                except Stale as stale:
                    chain.failure = stale
            commit.failure = chain.failure
        self._connection.commit()

    def _disconnect(self) -> None:
        """Closing rolls back, and a new connection is the one cure that suits every fault."""
        if self._connection is not None:
            with suppress(Exception):
                self._connection.invalidate()
            self._connection = None
