"""Group commit: whatever queues up during one commit goes into the next, and shares its fsync."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from regretless.server.gil import GivingWay
from regretless.server.store.backends import Backend, Busy
from regretless.server.store.records import Chain, Stale, Write, unconfirmed
from regretless.server.store.statements import Statements

logger = logging.getLogger(__name__)

_T = TypeVar("_T")
_SECOND_TRY_WITHIN_SECONDS = 2.0
_JOB_BYTES = 2**20  # what a job is taken to have written
_Step = tuple[Callable[[], object], Callable[[], None]]  # in the thread, then on the event loop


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
            raise unconfirmed() from self.failure

    def finish(self) -> None:
        self.done = True
        self.write = Write(self.write.chain)  # let go of the payload
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._waiters.clear()


class Writer:
    """Owns the one writing connection, which its thread and the event loop use in turn.

    Groups of sessions' writes alternate with jobs, so that neither kind can starve the other.
    """

    def __init__(self, backend: Backend, statements: Statements) -> None:
        self.queued_bytes = 0
        self.commits = self.failures = 0
        self.seconds = 0.0
        self.latest: Chain | None = None  # whose write was queued last
        self.on_garbage: Callable[[Write], None] = lambda _: None
        self._backend = backend
        self._statements = statements
        self._loop = asyncio.get_running_loop()
        self._queue: list[Commit] = []
        self._jobs: deque[_Step] = deque()
        self._busy = self._job_is_next = False
        self._steps: SimpleQueue[_Step | None] = SimpleQueue()
        self._connection: Any = None
        self._open_cursor: Any = None
        self._thread = threading.Thread(target=self._work, name="writer", daemon=True)
        self._thread.start()

    def submit(self, write: Write) -> Commit:
        commit, self.latest = Commit(write), write.chain
        self._queue.append(commit)
        self._wake()
        return commit

    def weigh(self, commit: Commit, nbytes: int) -> None:
        commit.nbytes += nbytes
        self.queued_bytes += nbytes

    async def run(self, job: Callable[[Any], _T], *, transaction: bool = True) -> _T:
        """Give `job` a cursor in the writer's thread, and a transaction of its own.

        Raises `Stale` if the job does, with nothing written; else `Unavailable` if it fails.
        """
        ended = asyncio.Event()
        outcome: list[Any] = []

        def in_thread() -> None:
            try:
                outcome.append(self._transact(job) if transaction else job(self._cursor()))
            except Exception as error:
                if not isinstance(error, Stale):
                    self._fail(error)
                outcome.append(error)

        def then() -> None:
            ended.set()
            self._after(_JOB_BYTES)

        self._jobs.append((in_thread, then))
        self._wake()
        await ended.wait()
        if isinstance(error := outcome[0], Exception):
            raise Stale() if isinstance(error, Stale) else unconfirmed() from error
        return outcome[0]  # type: ignore[no-any-return]

    async def close(self) -> None:
        while self._busy:
            await asyncio.sleep(0.001)
        self._steps.put(None)
        await asyncio.to_thread(self._thread.join)

    def _wake(self) -> None:
        if not self._busy:
            self._busy = True
            self._loop.call_soon(self._hand_over)  # after the requests that are already here

    def _hand_over(self) -> None:
        if self._jobs and (self._job_is_next or not self._queue):
            self._job_is_next = False
            self._begin(self._jobs.popleft())
            return
        group, self._queue, self._job_is_next = self._queue, [], True
        for commit in group:
            commit.queued = False
        nbytes = sum(commit.nbytes for commit in group)
        if self._backend.commits_inline(nbytes) and not any(map(_is_slow_for_its_size, group)):
            with suppress(Busy):  # then the thread does the waiting
                self._backend.note_inline(self._commit(group, wait=False))
                self._finish(group)
                return
        self._begin((partial(self._commit, group, wait=True), partial(self._finish, group)))

    def _finish(self, group: list[Commit]) -> None:
        nbytes = sum(commit.nbytes for commit in group)
        self.queued_bytes -= nbytes
        for commit in group:
            if commit.write.leaves_garbage:
                self.on_garbage(commit.write)
            commit.finish()
        self._after(nbytes)

    def _after(self, nbytes: int) -> None:
        if self._backend.checkpoint_due(nbytes):
            self._begin((self._checkpoint, self._go_on))  # while the replies go out
        else:
            self._go_on()

    def _go_on(self) -> None:
        self._busy = bool(self._queue or self._jobs)
        if self._busy:
            self._loop.call_soon(self._hand_over)

    def _begin(self, step: _Step) -> None:
        (in_thread, then), pauses = step, GivingWay(self._loop)

        def end() -> None:
            pauses.stop()
            then()

        self._steps.put((in_thread, end))

    def _work(self) -> None:
        while (step := self._steps.get()) is not None:
            in_this_thread, then_on_the_loop = step
            in_this_thread()
            self._loop.call_soon_threadsafe(then_on_the_loop)
            del step, in_this_thread, then_on_the_loop  # or an idle writer keeps their payload
        self._disconnect()

    def _checkpoint(self) -> None:
        try:
            self._backend.checkpoint(self._cursor())
        except Exception as error:  # what is committed stays safe in the write-ahead log
            logger.warning("A checkpoint failed: %s", error)

    def _commit(self, group: list[Commit], *, wait: bool) -> float:
        """Returns the seconds that it took."""
        began = time.monotonic()
        try:
            self._transact(partial(self._write, group), wait=wait)
            self.commits += 1
        except Busy:
            raise
        except Exception as error:
            for commit in group:
                commit.failure = commit.write.chain.failure = error
            self._fail(error)
        seconds = time.monotonic() - began
        self.seconds += seconds
        return seconds

    def _transact(self, work: Callable[[Any], _T], *, wait: bool = True) -> _T:
        began = time.monotonic()
        try:
            result = self._begin_and(work, wait)
        except self._backend.engine.dialect.loaded_dbapi.Error:
            # A connection may have died while idle. Nothing is committed yet, so a repeat is safe.
            late = time.monotonic() - began > _SECOND_TRY_WITHIN_SECONDS
            if late or not self._backend.retries_writes:
                raise
            self._disconnect()
            result = self._begin_and(work, wait)
        self._connection.commit()
        return result

    def _begin_and(self, work: Callable[[Any], _T], wait: bool) -> _T:
        cursor = self._cursor()
        self._backend.begin(cursor, wait=wait)
        try:
            return work(cursor)
        except Stale:
            self._connection.rollback()
            raise

    def _write(self, group: list[Commit], cursor: Any) -> None:
        replicas = self._backend.replicas
        # In one order, so that two replicas cannot each hold a row that the other waits for.
        for commit in sorted(group, key=lambda commit: commit.write.chain.incarnation):
            chain = commit.write.chain
            if chain.failure is None:
                has_lock = replicas is not None and replicas.holds(chain.incarnation)
                try:
                    self._statements.apply(cursor, commit.write, has_lock)
                except Stale as stale:
                    chain.failure = stale
            commit.failure = chain.failure

    def _cursor(self) -> Any:
        if self._connection is None:
            self._connection = self._backend.engine.raw_connection()
            self._open_cursor = self._connection.cursor()
            self._backend.prepare_writer(self._open_cursor)
        return self._open_cursor

    def _fail(self, error: Exception) -> None:
        logger.error("A commit failed: %s", error)
        self.failures += 1
        self._disconnect()

    def _disconnect(self) -> None:
        """Closing rolls back, and a new connection is the one cure that suits every fault."""
        if self._connection is not None:
            # SQLite keeps a closed connection's locks for as long as a cursor has unread rows.
            with suppress(Exception):
                self._open_cursor.close()
            with suppress(Exception):
                self._connection.invalidate()
            self._connection = None


def _is_slow_for_its_size(commit: Commit) -> bool:
    write = commit.write
    return bool(write.create or write.delete or write.superseded or write.forgotten)
