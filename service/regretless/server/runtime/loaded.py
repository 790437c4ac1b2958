"""A session that is in memory, joined to its journal. Used only under the session's lock."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

from regretless.server.runtime import workers
from regretless.server.runtime.journal import Entry
from regretless.server.runtime.recovery import Recovered
from regretless.server.store.records import Chain, Write
from regretless.server.store.store import Store
from regretless.server.store.writer import Commit
from regretless.session import snapshot
from regretless.session.receipts import Receipts
from regretless.session.responder import Responder

_T = TypeVar("_T")

_LEAST_SNAPSHOT_SECONDS = 0.001
# More is written in pieces, with other sessions' commits between them. That halves a stream's rate,
# so while no other session writes, a batch of the size that the client makes goes whole.
_STAGED_BYTES, _STAGED_BYTES_ALONE = 2 * 2**20, 6 * 2**20


class LoadedSession:
    def __init__(self, recovered: Recovered, store: Store) -> None:
        self.identity, self.session, self.journal = recovered
        self.last_commit: Commit | None = None
        self.receipt_lookups = 0
        self.needs_snapshot = False  # one is due, and too large to take before the reply
        self.abandoned = False  # it may be half changed, and must be loaded again
        self._store = store
        self._chain = Chain(self.identity.incarnation, self.identity.ledger)
        self._uncommitted: deque[tuple[Commit, Receipts]] = deque()

    @property
    def consistent(self) -> bool:
        """Whether memory holds just what is on the disk or on its way there."""
        return not self.abandoned and self._chain.failure is None

    @property
    def snapshot_seconds(self) -> float:
        return _LEAST_SNAPSHOT_SECONDS + workers.copying(self.session.nbytes)

    @property
    def replay_seconds(self) -> float:
        """What the log since its latest snapshot adds to loading it."""
        return self.journal.tail_seconds + workers.copying(self.journal.tail_bytes)

    @property
    def loads_quickly(self) -> bool:
        return self.snapshot_seconds + self.replay_seconds <= workers.INLINE

    def refuse_if_following(self) -> None:
        self.journal.refuse_if_following(self.identity.name)

    async def settle(self) -> None:
        """Wait until its writes have ended, well or badly."""
        if self.last_commit is not None:
            await self.last_commit.finished()

    async def receipts(self, keys: Sequence[bytes]) -> Receipts:
        """The receipts of these keys, whether committed or still queued."""
        self.receipt_lookups += 1
        # Listed before the store is asked, so that a receipt that commits meanwhile is not missed.
        uncommitted = [receipts for _, receipts in self._uncommitted if receipts]
        found = await self._store.receipts(self.identity.ledger, keys)
        for receipts in uncommitted:
            for key in keys:
                if key in receipts:
                    found[key] = receipts[key].over(found.get(key))
        return found

    def responder(self, known: Receipts) -> Responder:
        return Responder(self.session, known, self.journal.calls)

    async def change(self, seconds: float, responder: Responder, act: Callable[[], _T]) -> _T:
        """Run `act`, estimated at `seconds`, and queue what it has `responder` do for the disk."""
        result, entry = await workers.run(seconds, self._journal_entry, responder, act)
        if entry.frames or entry.receipts:
            await self.record(entry)
        return result

    async def record(self, entry: Entry) -> None:
        """Queue an entry for the disk, and see to a snapshot if one is due."""
        most = _STAGED_BYTES_ALONE if self._store.writer.latest is self._chain else _STAGED_BYTES
        if len(entry.frames) > 1 and _log_bytes(entry) > most:
            await self._record_staged(entry)
        else:
            commit = self._open_commit()
            self._store.writer.weigh(commit, self.journal.record(commit.write, self.session, entry))
        if self.journal.snapshot_due(self.session):
            if self.snapshot_seconds <= workers.INLINE:
                await self.take_snapshot()
            else:
                self.needs_snapshot = True

    async def take_snapshot(self) -> None:
        session, self.needs_snapshot = self.session, False
        data = await workers.run(self.snapshot_seconds, snapshot.dump, session)
        stored = await self._store.stage_snapshot(data)
        commit = self._open_commit()
        nbytes = self.journal.record_snapshot(commit.write, session, stored)
        self._store.writer.weigh(commit, nbytes)

    def drop_committed(self) -> None:
        """Let go of the receipts that the store now has."""
        while self._uncommitted and self._uncommitted[0][0].done:
            self._uncommitted.popleft()

    def _journal_entry(self, responder: Responder, act: Callable[[], _T]) -> tuple[_T, Entry]:
        began = time.perf_counter()
        result = act()
        self.journal.calls = responder.calls
        entry = Entry.drain(self.session)
        entry.receipts, entry.seconds = responder.made, time.perf_counter() - began
        return result, entry

    async def _record_staged(self, entry: Entry) -> None:
        write = self._new_write()
        unstaged = self.journal.record(write, self.session, entry) - _log_bytes(entry)
        entry.frames.clear()  # so that each is freed once it is written
        try:
            await self._store.staging.log(write)
        except BaseException:
            self.abandoned = True
            raise
        self._store.writer.weigh(self._submit(write), unstaged)

    def _open_commit(self) -> Commit:
        if self.last_commit is None or not self.last_commit.queued:
            return self._submit(self._new_write())
        return self.last_commit

    def _new_write(self) -> Write:
        return Write(self._chain, old_head=self.journal.head.seq)

    def _submit(self, write: Write) -> Commit:
        self.last_commit = self._store.writer.submit(write)
        self._uncommitted.append((self.last_commit, write.receipts))
        return self.last_commit


def _log_bytes(entry: Entry) -> int:
    return sum(len(frame) for frame, _ in entry.frames)
