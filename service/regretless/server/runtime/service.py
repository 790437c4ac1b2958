"""Running a step on a session, so that its result rests only on committed state.

This is the whole story for a process that has its database to itself. `replicas` adds what several
processes need.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from regretless.errors import Overloaded, Problem, UnknownSession
from regretless.limits import Limits
from regretless.server.runtime import compiling, etags, workers
from regretless.server.runtime.cache import LARGE_BYTES, CacheEntry, SessionCache
from regretless.server.runtime.loaded import LoadedSession
from regretless.server.runtime.recovery import find, recover
from regretless.server.store.reader import Reader
from regretless.server.store.store import Store
from regretless.server.store.writer import Commit
from regretless.session.base import Session

logger = logging.getLogger(__name__)

_T = TypeVar("_T")
Step = Callable[[LoadedSession], Awaitable[_T]]
_DEADLINES_AT_ONCE = 32
_LOADS_AT_ONCE = 4  # so that replays leave the store some threads for other reads


@dataclass(slots=True)
class Unconfirmed(Generic[_T]):
    """A step's result or refusal, which may not be told before `commit` is on disk."""

    loaded: LoadedSession
    outcome: _T | Problem
    commit: Commit | None
    rounds: int  # learned by the step


class Service:
    def __init__(
        self,
        store: Store,
        limits: Limits,
        memory_bytes: int,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.store = store
        self.limits = limits
        self.clock = clock
        self.cache = SessionCache(memory_bytes)
        self.rounds = self.loads = self.conflicts = 0
        self._background: set[asyncio.Task[None]] = set()
        self._loading = asyncio.Semaphore(_LOADS_AT_ONCE)

    async def run(self, name: str, step: Step[_T]) -> _T:
        """Run `step` under the session's lock, then wait until all that it saw is committed.

        A refusal waits too, since it may rest on a round that then fails to commit. On a replica
        `step` may run more than once.
        """
        async with self.cache.entry(name) as entry:
            loaded = entry.loaded
            if loaded is None or not loaded.consistent:
                loaded = await self._load(entry)
            unconfirmed = await self._perform(loaded, step)
        if unconfirmed.commit is not None:
            await unconfirmed.commit.committed()
        return self._confirm(unconfirmed)

    async def view(self, name: str, look: Callable[[Session], _T], *, heavy: bool = False) -> _T:
        """Read a session. `heavy` says that `look` takes a while even if the session is small."""

        async def step(loaded: LoadedSession) -> _T:
            session = loaded.session
            seconds = workers.parsing(session.nbytes) + session.learner.seconds_per_round()
            return await workers.run(max(seconds, heavy * workers.SHORT), look, session)

        return await self.run(name, step)

    async def bring_up_to_date(self, name: str) -> None:
        """End the session's overdue rounds, and wait until all that it has done is on disk."""
        await self.run(name, _nothing)

    def expect_work(self, loaded: LoadedSession, seconds: float) -> None:
        """A step says here how long it is about to take, before it changes anything."""

    async def overdue(self, now: float) -> list[str]:
        """The sessions whose deadlines this process should see to."""
        return await self.store.read(lambda reader: reader.due(now))

    def refuse_if_overloaded(self) -> None:
        if self.store.writer.queued_bytes > self.limits.max_queued_bytes:
            raise Overloaded(
                "More is waiting for the disk than REGRETLESS_MAX_QUEUED_BYTES allows. "
                "Retry shortly."
            )

    def in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start work that no call waits for. It is cancelled when the service closes."""
        task = asyncio.create_task(work)
        self._background.add(task)  # the loop holds its tasks only weakly
        task.add_done_callback(self._background.discard)
        return task

    async def close(self) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        await self.cache.evict()
        await self.store.close()

    async def _load(self, entry: CacheEntry) -> LoadedSession:
        quick, load = entry.loads_quickly, partial(recover, name=entry.name)
        await entry.unload()
        await self.cache.wait_for_room()
        if quick:
            recovered = await self.store.read_briefly(load)
        else:
            algorithm, large = await self.store.read(partial(_survey, name=entry.name))
            await compiling.ready(algorithm)
            async with self.cache.room_for_large(entry) if large else self._loading:
                recovered = await self.store.read(load)
        self.loads += 1
        entry.loaded = LoadedSession(recovered, self.store)
        entry.measure()
        return entry.loaded

    async def _perform(self, loaded: LoadedSession, step: Step[_T]) -> Unconfirmed[_T]:
        """End the overdue rounds, then run the step."""
        rounds = loaded.session.totals.rounds
        outcome: _T | Problem
        try:
            deadline = loaded.session.open.next_deadline()
            if deadline is not None and deadline <= self.clock() and not loaded.journal.following:
                await self._pass_deadlines(loaded)
            outcome = await step(loaded)
        except Problem as refusal:
            outcome = refusal
        except BaseException:
            loaded.abandoned = True
            raise
        learned = 0 if loaded.abandoned else loaded.session.totals.rounds - rounds
        return Unconfirmed(loaded, outcome, loaded.last_commit, learned)

    def _confirm(self, committed: Unconfirmed[_T]) -> _T:
        loaded = committed.loaded
        loaded.drop_committed()
        etags.note_read(loaded.identity)
        self.rounds += committed.rounds
        if loaded.needs_snapshot:
            loaded.needs_snapshot = False
            self.in_background(self._snapshot(loaded.identity.name))
        if isinstance(committed.outcome, Problem):
            raise committed.outcome
        return committed.outcome

    async def _snapshot(self, name: str) -> None:
        async def step(loaded: LoadedSession) -> None:
            if loaded.journal.snapshot_due(loaded.session):
                self.expect_work(loaded, loaded.snapshot_seconds)
                await self.cache.save(loaded)

        try:
            await self.run(name, step)
        except UnknownSession:
            pass
        except Problem as problem:  # the session's next write asks for it again
            logger.warning("Session %s got no snapshot: %s", name, problem)

    async def _pass_deadlines(self, loaded: LoadedSession) -> None:
        session, now = loaded.session, self.clock()

        def seconds() -> float:
            due = session.open.peek_due(now, _DEADLINES_AT_ONCE)
            learning = len(due) * session.learner.seconds_per_round()
            return float(learning + sum(map(session.settling_cost, due)))

        while True:
            responder = loaded.responder({})
            some = partial(responder.pass_deadlines, now, _DEADLINES_AT_ONCE)
            if not await loaded.change(seconds(), responder, some):
                return
            await asyncio.sleep(0)


def _survey(reader: Reader, name: str) -> tuple[str, bool]:
    """The algorithm of a stored session, and whether it is large."""
    identity = find(reader, name).identity
    return identity.algorithm, reader.has_snapshot_over(identity.incarnation, LARGE_BYTES)


async def _nothing(_: LoadedSession) -> None:
    return None
