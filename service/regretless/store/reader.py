"""Queries. All those of one `Reader` see the same committed state."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from regretless.store import tables
from regretless.store.records import OUTLIVES_SESSIONS, Identity, Mark, Receipt, SessionRow

_KEYS_AT_ONCE = 500
_APPENDS_AT_ONCE = 1_000
_sessions, _log, _snapshots, _receipts = (
    tables.sessions.c,
    tables.log.c,
    tables.snapshots.c,
    tables.receipts.c,
)
_SESSION_ROW = select(*(_sessions[name] for name in (*Identity._fields, *SessionRow._fields[1:])))
_RECEIPT = select(_receipts.key, *(_receipts[name] for name in Receipt._fields))
# Loading a session runs these, and building one costs more than running it.
_SESSION = _SESSION_ROW.where(_sessions.name == bindparam("name"))
_MARKS = (
    select(_snapshots.seq, _snapshots.rounds, _snapshots.log_bytes)
    .where(_snapshots.incarnation == bindparam("i"))
    .order_by(_snapshots.seq)
)
_SNAPSHOT = select(_snapshots.data).where(
    _snapshots.incarnation == bindparam("i"), _snapshots.seq == bindparam("seq")
)
_TAIL = (
    select(_log.seq, _log.data)
    .where(_log.incarnation == bindparam("i"), _log.seq > bindparam("after"))
    .order_by(_log.seq)
    .execution_options(yield_per=16)
)


class Reader:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def session(self, name: str) -> SessionRow | None:
        row = self._connection.execute(_SESSION, {"name": name}).first()
        return None if row is None else _session_row(row)

    def sessions(self, after: str, limit: int) -> list[SessionRow]:
        query = _SESSION_ROW.where(_sessions.name > after).order_by(_sessions.name).limit(limit)
        return [_session_row(row) for row in self._connection.execute(query)]

    def due(self, now: float) -> list[str]:
        """The sessions with a deadline that has passed, the longest overdue first."""
        query = select(_sessions.name).where(_sessions.next_deadline <= now)
        return list(self._connection.scalars(query.order_by(_sessions.next_deadline)))

    def config(self, incarnation: int) -> bytes:
        query = select(tables.configs.c.data).where(tables.configs.c.incarnation == incarnation)
        return self._connection.scalar(query) or b""

    def snapshot_marks(self, incarnation: int) -> list[Mark]:
        return [Mark(*row) for row in self._connection.execute(_MARKS, {"i": incarnation})]

    def snapshot(self, incarnation: int, seq: int) -> bytes:
        return self._connection.scalar(_SNAPSHOT, {"i": incarnation, "seq": seq}) or b""

    def log(self, incarnation: int, after: int) -> Iterator[tuple[int, bytes]]:
        """The number and data of each append after `after`, a few in memory at a time."""
        with self._connection.execute(_TAIL, {"i": incarnation, "after": after}) as rows:
            yield from rows

    def log_page(
        self, incarnation: int, after: int, until: int, nbytes: int
    ) -> list[tuple[int, bytes]]:
        """The appends after `after` and up to `until`, stopping once they come to `nbytes`."""
        span = _log.incarnation == incarnation, _log.seq > after, _log.seq <= until
        sizes = select(_log.seq, func.length(_log.data)).where(*span).order_by(_log.seq)
        last = after
        for seq, size in self._connection.execute(sizes.limit(_APPENDS_AT_ONCE)).all():
            last, nbytes = seq, nbytes - size
            if nbytes <= 0:
                break
        query = select(_log.seq, _log.data).order_by(_log.seq)
        query = query.where(_log.incarnation == incarnation, _log.seq > after, _log.seq <= last)
        return [(seq, data) for seq, data in self._connection.execute(query)]

    def seek(self, incarnation: int, rounds: int, low: int, high: int) -> int:
        """The last place from `low` to `high` with at most `rounds` behind it, by bisection."""
        while low < high:
            middle = (low + high + 1) // 2
            query = select(_log.rounds).where(_log.incarnation == incarnation, _log.seq <= middle)
            behind = self._connection.scalar(query.order_by(_log.seq.desc()).limit(1)) or 0
            low, high = (middle, high) if behind <= rounds else (low, middle - 1)
        return low

    def receipts(self, incarnation: int, keys: Sequence[bytes]) -> dict[bytes, Receipt]:
        found: dict[bytes, Receipt] = {}
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            wanted = _receipts.key.in_(keys[start : start + _KEYS_AT_ONCE])
            query = _RECEIPT.where(_receipts.incarnation == incarnation, wanted)
            found |= {key: Receipt(*rest) for key, *rest in self._connection.execute(query)}
        return found

    def all_receipts(self, incarnation: int) -> Iterator[tuple[bytes, Receipt]]:
        query = _RECEIPT.where(_receipts.incarnation == incarnation).order_by(_receipts.key)
        with self._connection.execute(query.execution_options(yield_per=1000)) as rows:
            for key, *rest in rows:
                yield key, Receipt(*rest)

    def forgettable(
        self, too_old: float, old_enough: float, calls: int, limit: int
    ) -> list[tuple[int, bytes, float]]:
        """Receipts from before `too_old`, or from before `old_enough` and this many calls ago."""
        found = select(_receipts.incarnation, _receipts.key, _receipts.time).limit(limit)
        lasting = found.where(_receipts.incarnation == OUTLIVES_SESSIONS, _receipts.time < too_old)
        aged = found.where(
            _receipts.incarnation.in_(select(_sessions.incarnation)), _receipts.time < too_old
        )
        outrun = found.join_from(
            tables.sessions, tables.receipts, _receipts.incarnation == _sessions.incarnation
        ).where(
            _sessions.calls >= calls,
            _receipts.time.between(too_old, old_enough),
            _receipts.call <= _sessions.calls - calls,
        )
        queries = lasting, aged, outrun
        return [
            (i, key, time) for query in queries for i, key, time in self._connection.execute(query)
        ]


def _session_row(row: Sequence[Any]) -> SessionRow:
    width = len(Identity._fields)
    return SessionRow(Identity(*row[:width]), *row[width:])
