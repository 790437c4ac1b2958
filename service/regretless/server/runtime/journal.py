"""A session's way onto the disk: its appends, when to snapshot, and what history to trim."""

from dataclasses import dataclass, field

import orjson

from regretless.errors import Following, show
from regretless.server.runtime.frames import PIECE_BYTES, storable, to_frame
from regretless.server.store.records import Append, Link, Mark, Pieces, Write
from regretless.session.base import Session
from regretless.session.events import Event, learned
from regretless.session.receipts import Receipt

ORIGIN = Mark(0, 0, 0)

# History is trimmed at snapshots, which are kept at about this many places in it.
_TRIM_POINTS = 8
# The tail is the log since the latest snapshot. A new snapshot is due once the tail costs as much
# as writing this many, counting its bytes and those that could be written while it is replayed.
_SNAPSHOTS_PER_TAIL = 4
_LIGHTEST_TAIL = 8 * 2**20
_BYTES_PER_SECOND = 100 * 2**20
_SMALLEST_SNAPSHOT = 4096
# A row of the log takes more events until it has this size.
_ROW_BYTES = PIECE_BYTES // 2
_RECEIPT_BYTES = 400


@dataclass(slots=True)
class Entry:
    """What one call did to a session, ready to be stored. Made off the loop where it is large."""

    frames: list[tuple[bytes, int]]  # each with the session's rounds after it
    seconds: float = 0.0
    receipts: dict[bytes, Receipt] = field(default_factory=dict)
    time: float = 0.0  # of its last event
    link: Link | None = None  # how far a follower has come

    @classmethod
    def drain(cls, session: Session) -> "Entry":
        events, session.events = session.events, []
        return cls.of(events)

    @classmethod
    def of(cls, events: list[Event]) -> "Entry":
        stored = [piece for event in events for piece in storable(event)]
        frames = [(to_frame(piece), piece.rounds + learned(piece)) for piece in stored]
        return cls(frames, time=events[-1].time if events else 0.0)


class Journal:
    """Where a session stands on disk, counting the writes that are still on their way."""

    def __init__(self, head: Mark, snapshots: list[Mark], base: int, calls: int) -> None:
        self.head = head
        self.calls = calls
        self.tail_seconds = self.updated_at = 0.0
        self.link: Link | None = None
        # The places that recovery or a fork can start from; the first is where history begins.
        self._starts = _starts(snapshots, base)
        self._row_start = head.log_bytes

    def adopt(self, snapshots: list[Mark], base: int) -> None:
        """Take note of the snapshots that other replicas have taken and trimmed."""
        latest, self._starts = self._starts[-1], _starts(snapshots, base)
        if self._starts[-1] != latest:
            self.tail_seconds = 0.0

    def moved(self, link: Link | None, calls: int) -> None:
        """Take note of a swap, which takes one step of the sequence and appends nothing."""
        self.head = self.head._replace(seq=self.head.seq + 1)
        self.link, self.calls = link, calls

    @property
    def following(self) -> bool:
        """Whether the session is a challenger, whose rounds and deadlines come from its source."""
        return self.link is not None and self.link.position is not None

    def refuse_if_following(self, name: str) -> None:
        if self.following:
            raise Following(
                f"The session {show(name)} follows another, so it takes no calls that write. Send "
                "them to the session that it is `following`, or promote it."
            )

    @property
    def oldest_round(self) -> int:
        """The first round that is kept, or that will be."""
        return self._starts[0].rounds + 1 if self._starts else self.head.rounds + 1

    @property
    def kept_bytes(self) -> int:
        return self.head.log_bytes - self._starts[0].log_bytes if self._starts else 0

    @property
    def tail_bytes(self) -> int:
        return self.head.log_bytes - self._starts[-1].log_bytes

    def record(self, write: Write, session: Session, entry: Entry) -> int:
        """Add an entry to a write, and return its size."""
        seq, _, log_bytes = before = self.head
        last = write.appends[-1] if write.appends else None
        # An entry with only receipts still moves the head, so that the fence covers it.
        for frame, rounds in entry.frames or [(b"", before.rounds)]:
            if last is None or last.snapshot or log_bytes - self._row_start > _ROW_BYTES:
                seq, self._row_start = seq + 1, log_bytes
                write.appends.append(last := Append(self.head))
            if frame:
                last.frames.append(frame)
            log_bytes += len(frame)
            last.mark = Mark(seq, rounds, log_bytes)
        self.head = write.appends[-1].mark
        self.tail_seconds += entry.seconds
        self.updated_at = max(self.updated_at, entry.time)
        if entry.link is not None:
            self.link = write.link = entry.link
        again = entry.receipts.keys() & write.receipts.keys()
        merged = {key: entry.receipts[key].over(write.receipts[key]) for key in again}
        write.receipts.update(entry.receipts)
        write.receipts.update(merged)
        self._finish(write, session)
        return log_bytes - before.log_bytes + _RECEIPT_BYTES * len(entry.receipts)

    def snapshot_due(self, session: Session) -> bool:
        size = _snapshot_bytes(session)
        weight = self.tail_bytes + self.tail_seconds * _BYTES_PER_SECOND
        if weight > _SNAPSHOTS_PER_TAIL * size + _LIGHTEST_TAIL:
            return True
        gap = self.head.log_bytes - self._last_trim_point(session).log_bytes
        return gap > max(_spacing(session), size)

    def record_snapshot(self, write: Write, session: Session, data: memoryview | Pieces) -> int:
        if self._last_trim_point(session) is not self._starts[-1]:
            superseded = self._starts.pop()
            unsent = next((a for a in reversed(write.appends) if a.mark == superseded), None)
            if unsent is None or isinstance(unsent.snapshot, Pieces):
                write.superseded.append(superseded.seq)
            else:
                write.appends.remove(unsent)
        self.head = self.head._replace(seq=self.head.seq + 1)
        self._starts.append(self.head)
        self.tail_seconds = 0.0
        write.appends.append(Append(self.head, snapshot=data))
        self._finish(write, session)
        return len(data) if isinstance(data, memoryview) else 0

    def begin_at(self, write: Write, session: Session, data: memoryview) -> int:
        """Give a new session that is already trained the snapshot at which its history begins."""
        self.head = Mark(1, session.totals.rounds, 0)
        self._starts = [self.head]
        write.appends.append(Append(self.head, snapshot=data))
        self._finish(write, session)
        return len(data)

    def _last_trim_point(self, session: Session) -> Mark:
        """The latest snapshot, unless it is too near the one before to be worth keeping."""
        *earlier, latest = self._starts[-2:]
        near = earlier and latest.log_bytes - earlier[0].log_bytes < _spacing(session)
        return earlier[0] if near else latest

    def _finish(self, write: Write, session: Session) -> None:
        oldest_wanted = self.head.log_bytes - session.terms.history_bytes
        while len(self._starts) > 1 and self._starts[0].log_bytes < oldest_wanted:
            # Snapshots are at least their own size apart. Where that is more than the history
            # wanted, keeping a little too much is better than keeping next to nothing.
            excess = oldest_wanted - self._starts[0].log_bytes
            left = self.head.log_bytes - self._starts[1].log_bytes
            if left < session.terms.history_bytes / 2 and excess < _snapshot_bytes(session):
                break
            del self._starts[0]
            write.trimmed = True
        write.base = self._starts[0].seq
        write.calls = self.calls
        write.counter = orjson.dumps(session.counter())
        write.quality = session.quality()
        write.next_deadline = None if self.following else session.open.next_deadline()
        write.updated_at = self.updated_at


def _starts(snapshots: list[Mark], base: int) -> list[Mark]:
    return [ORIGIN, *snapshots] if base == 0 else snapshots


def _snapshot_bytes(session: Session) -> int:
    return session.nbytes + _SMALLEST_SNAPSHOT


def _spacing(session: Session) -> float:
    return session.terms.history_bytes / _TRIM_POINTS
