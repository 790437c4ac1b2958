"""The service on a database that other processes write too.

Writes use optimistic concurrency: one commits only if the session's head has not moved, and a step
that writes nothing checks the head instead. A replica that is behind catches up and runs the step
again. Where that would be wasteful, because replicas keep meeting at a session or the step is long,
it first takes the session's advisory lock. The lock only saves work; the head keeps things right.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakKeyDictionary

from regretless.errors import Problem, Unavailable
from regretless.limits import Limits
from regretless.server.runtime.cache import CacheEntry
from regretless.server.runtime.loaded import LoadedSession
from regretless.server.runtime.recovery import catch_up
from regretless.server.runtime.service import Service, Step
from regretless.server.store.backends import Replicas
from regretless.server.store.records import Stale
from regretless.server.store.store import Store

_T = TypeVar("_T")
_TRIES = 8
_CONTENDED_SECONDS = 5.0  # after meeting another replica, the lock is taken for this long
_WORTH_LOCKING_SECONDS = 0.25
# Were every replica to pass a deadline at once, they would fight over each busy session.
_LEFT_TO_LAST_WRITER_SECONDS = 3.0


class _NeedsLock(Problem):
    """Ends a step that has changed nothing yet, to run it again under the advisory lock."""

    def __init__(self, incarnation: int) -> None:
        super().__init__("")
        self.incarnation = incarnation


@dataclass(slots=True)
class _Freshness:
    """How this replica's copy of a session stands to the database's."""

    read_at: float = 0.0  # it holds all that any replica had committed by this time
    catch_ups: int = 0
    locked: bool = False  # whether the step that is running has the advisory lock


class ReplicatedService(Service):
    def __init__(
        self,
        store: Store,
        limits: Limits,
        memory_bytes: int,
        clock: Callable[[], float],
        replicas: Replicas,
    ) -> None:
        super().__init__(store, limits, memory_bytes, clock)
        self._replicas = replicas
        self._freshness: WeakKeyDictionary[LoadedSession, _Freshness] = WeakKeyDictionary()
        self._contention: dict[str, tuple[int, float]] = {}  # the incarnation, and until when

    async def run(self, name: str, step: Step[_T]) -> _T:
        arrived, to_lock = time.perf_counter(), None
        for _ in range(_TRIES):
            try:
                to_lock = self._contended(name) or to_lock
                if to_lock is None:
                    return await self._attempt(name, step, arrived)
                async with self._replicas.lock(to_lock) as locked_at:
                    return await self._attempt(name, step, arrived, locked_at)
            except _NeedsLock as needed:
                to_lock = needed.incarnation
            except Stale:
                self.conflicts += 1
        raise Unavailable("Other replicas keep writing to this session. Retry, and route by name.")

    def expect_work(self, loaded: LoadedSession, seconds: float) -> None:
        if seconds > _WORTH_LOCKING_SECONDS and not self._freshness[loaded].locked:
            raise _NeedsLock(loaded.identity.incarnation)

    async def overdue(self, now: float) -> list[str]:
        """Those that this replica is up to date with, and those that no other is seeing to."""
        if not (due := await super().overdue(now)):
            return due
        neglected = set(await super().overdue(now - _LEFT_TO_LAST_WRITER_SECONDS))
        ours = [name for name in due if name in neglected or await self._is_current(name)]
        return [name for name in ours if not await self._is_locked(name)]

    async def _attempt(self, name: str, step: Step[_T], arrived: float, locked_at: float = 0) -> _T:
        async with self.cache.entry(name) as entry:
            stale_head = entry.loaded and entry.loaded.journal.head
            loaded, freshness = await self._refresh(entry, since=locked_at)
            freshness.locked = bool(locked_at)
            head, lookups = loaded.journal.head, loaded.receipt_lookups
            just_read = freshness.read_at > arrived
            unconfirmed = await self._perform(loaded, step)
            seen, catch_ups = loaded.journal.head, freshness.catch_ups
            wrote = seen != head
            # Receipts come straight from the database, so they may be newer than the session.
            known_fresh = wrote or (just_read and loaded.receipt_lookups == lookups)
        if locked_at and wrote and head != stale_head:
            self._note_contention(loaded)
        try:
            if unconfirmed.commit is not None:
                await unconfirmed.commit.committed()
            if not known_fresh:
                await self._check_head(loaded, seen.seq, catch_ups)
        except Stale:
            # A read that was merely behind catches up without holding up the replica that writes.
            if just_read or not loaded.consistent:
                self._note_contention(loaded)
            raise
        return self._confirm(unconfirmed)

    async def _refresh(self, entry: CacheEntry, since: float) -> tuple[LoadedSession, _Freshness]:
        """The session, with all that was committed before `since`."""
        if (loaded := entry.loaded) is not None:
            freshness = self._freshness.setdefault(loaded, _Freshness())
            if freshness.read_at < since:
                await self._catch_up(loaded, freshness)
            if loaded.consistent:
                return loaded, freshness
        freshness = _Freshness(time.perf_counter())
        loaded = await self._load(entry)
        self._freshness[loaded] = freshness
        return loaded, freshness

    async def _catch_up(self, loaded: LoadedSession, freshness: _Freshness) -> None:
        """Replay what other replicas have written. If that fails, the session stays abandoned."""
        await loaded.settle()
        if loaded.consistent:
            freshness.catch_ups += 1
            loaded.abandoned, began = True, time.perf_counter()
            if await self.store.read(
                lambda reader: catch_up(reader, loaded.identity, loaded.session, loaded.journal)
            ):
                loaded.abandoned, freshness.read_at = False, began

    async def _check_head(self, loaded: LoadedSession, seen: int, catch_ups: int) -> None:
        """Raise `Stale` if another replica has moved the session on since `seen`."""
        head = await self._replicas.head(loaded.identity.incarnation)
        if head == seen:
            return
        freshness = self._freshness[loaded]
        if head is None or not seen < head <= loaded.journal.head.seq:
            freshness.read_at = -1
            raise Stale
        if freshness.catch_ups != catch_ups:
            raise Stale
        # This replica has written since. If those writes commit, nobody else's came between.
        if loaded.last_commit is not None:
            await loaded.last_commit.committed()

    async def _is_current(self, name: str) -> bool:
        if (loaded := self.cache.peek(name)) is None:
            return False
        head = await self._replicas.head(loaded.identity.incarnation)
        return head is not None and head <= loaded.journal.head.seq

    async def _is_locked(self, name: str) -> bool:
        row = await self.store.read(lambda reader: reader.session(name))
        return row is not None and await self._replicas.is_locked(row.identity.incarnation)

    def _contended(self, name: str) -> int | None:
        """The session's incarnation, if other replicas have lately been writing to it too."""
        incarnation, until = self._contention.get(name, (None, 0.0))
        return incarnation if until > time.perf_counter() else None

    def _note_contention(self, loaded: LoadedSession) -> None:
        now, identity = time.perf_counter(), loaded.identity
        self._contention = {name: at for name, at in self._contention.items() if at[1] > now}
        self._contention[identity.name] = identity.incarnation, now + _CONTENDED_SECONDS
