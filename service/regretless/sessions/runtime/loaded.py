"""A session that is in memory, joined to its journal. Used only under the session's lock."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

from regretless.sessions.persistence import snapshot
from regretless.sessions.persistence.journal import Entry
from regretless.sessions.persistence.recovery import Recovered, catch_up
from regretless.store.records import Chain, Receipt, Write
from regretless.store.store import Store
from regretless.store.writer import Commit

_T = TypeVar("_T")
Receipts = dict[bytes, Receipt]

# Beyond this, copying or listing a model takes too long for the event loop.
_LIGHT_SESSION_BYTES = 256 * 2**10
# Neither database takes a row of 1 GB, and one that is refused fails its whole commit.
LARGEST_SNAPSHOT_BYTES = 900 * 10**6
_FIRST_SECONDS_PER_ROW, _LEAST_SECONDS_PER_ROW = 1e-3, 5e-5


class LoadedSession:
    def __init__(self, recovered: Recovered, store: Store) -> None:
        self.identity, self.session, self.journal = recovered
        self.last_commit: Commit | None = None
        self.entries = self.lookups = self.catch_ups = 0
        self.seconds_per_row = _FIRST_SECONDS_PER_ROW
        self.read_at = 0.0  # it holds all that any replica had committed by this time
        self._store = store
        self._chain = Chain(self.identity.incarnation)
        self._abandoned = False
        self._uncommitted: deque[tuple[Commit, Receipts]] = deque()

    @property
    def sound(self) -> bool:
        """Whether memory holds just what is on the disk or on its way there."""
        return not self._abandoned and self._chain.failure is None

    @property
    def large(self) -> bool:
        return self.session.nbytes > _LIGHT_SESSION_BYTES

    def abandon(self) -> None:
        self._abandoned = True

    async def settle(self) -> None:
        """Wait until its writes have ended, well or badly."""
        if self.last_commit is not None:
            await self.last_commit.finished()

    async def catch_up(self) -> None:
        """Take in what other replicas have written; where that cannot be done, turn unsound."""
        await self.settle()
        if self.sound:
            self.catch_ups += 1
            self._abandoned, began = True, time.perf_counter()  # until the replay is whole
            if await self._store.read(
                lambda reader: catch_up(reader, self.identity, self.session, self.journal)
            ):
                self._abandoned, self.read_at = False, began

    async def receipts(self, keys: Sequence[bytes]) -> Receipts:
        """Those that the keys have, committed or not."""
        self.lookups += 1
        # Taken before the store is asked: a receipt that leaves this list is by then in there.
        uncommitted = [receipts for _, receipts in self._uncommitted]
        found = await self._store.receipts(self.identity.incarnation, keys)
        for receipts in uncommitted:
            for key in keys:
                if key in receipts:
                    found[key] = receipts[key].over(found.get(key))
        return found

    async def change(
        self, act: Callable[[], tuple[_T, Receipts]], *, heavy: bool = False, rows: int = 0
    ) -> _T:
        """Run something that may change the session, and queue what it did for the disk."""
        if heavy or self.session.slow:
            result, entry = await asyncio.to_thread(self._enter, act)
        else:
            result, entry = self._enter(act)
        if rows:
            # It falls at once and rises by halves, so that one stall does not mark the session.
            pace = max(entry.seconds / rows, _LEAST_SECONDS_PER_ROW)
            self.seconds_per_row = min(pace, (pace + self.seconds_per_row) / 2)
        if entry.frames or entry.receipts:
            self.entries += 1
            commit = self._open_commit()
            self._store.writer.weigh(commit, self.journal.record(commit.write, self.session, entry))
            if self.journal.snapshot_due(self.session):
                await self.take_snapshot()
        return result

    async def take_snapshot(self) -> None:
        session = self.session
        if session.nbytes > LARGEST_SNAPSHOT_BYTES:
            return
        data = (
            await asyncio.to_thread(snapshot.dump, session)
            if self.large
            else snapshot.dump(session)
        )
        commit = self._open_commit()
        self._store.writer.weigh(commit, self.journal.record_snapshot(commit.write, session, data))

    def _enter(self, act: Callable[[], tuple[_T, Receipts]]) -> tuple[_T, Entry]:
        began = time.perf_counter()
        result, receipts = act()
        entry = Entry.drain(self.session)
        entry.receipts, entry.seconds = receipts, time.perf_counter() - began
        return result, entry

    def _open_commit(self) -> Commit:
        if self.last_commit is None or not self.last_commit.queued:
            write = Write(self._chain, old_head=self.journal.head.seq)
            self.last_commit = self._store.writer.submit(write)
            self._uncommitted.append((self.last_commit, write.receipts))
        return self.last_commit

    def drop_committed(self) -> None:
        """Let go of the receipts that the store now has."""
        while self._uncommitted and self._uncommitted[0][0].done:
            self._uncommitted.popleft()
