"""Queries. All those of one `Reader` see the same committed state."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Select, and_, bindparam, func, or_, select, true

from regretless.numerics import blobs
from regretless.server.store import tables
from regretless.server.store.records import OUTLIVES_SESSIONS, Identity, Link, Mark, SessionRow
from regretless.server.store.statements import Statements
from regretless.session.receipts import Receipt

_KEYS_AT_ONCE = 500
_APPENDS_AT_ONCE = 1_000
_sessions, _log, _snapshots, _receipts = (
    tables.sessions.c,
    tables.log.c,
    tables.snapshots.c,
    tables.receipts.c,
)
_links = tables.links.c
_SESSION_ROW = select(
    *(_sessions[name] for name in (*Identity._fields, *SessionRow._fields[1:-1])),
    *(_links[name] for name in Link._fields),
).outerjoin_from(tables.sessions, tables.links, _links.incarnation == _sessions.incarnation)
_RECEIPT = select(_receipts.key, *(_receipts[name] for name in Receipt._fields))
# Loading a session runs these, and building one costs more than running it.
_SESSION = _SESSION_ROW.where(_sessions.name == bindparam("name"))
_INCARNATION = _SESSION_ROW.where(_sessions.incarnation == bindparam("i"))
_sources = tables.sessions.alias("sources").c
_SOURCE_HEAD = select(_sources.head).where(_sources.incarnation == _links.source).scalar_subquery()
_LAGGING = select(*_SESSION_ROW.selected_columns).where(
    _sessions.incarnation == _links.incarnation,
    _links.position < func.coalesce(_SOURCE_HEAD, 2**62),
)
_BASE = select(_sessions.base).where(_sessions.incarnation == bindparam("i")).scalar_subquery()
_MARKS = (
    select(_snapshots.seq, _snapshots.rounds, _snapshots.log_bytes)
    .where(_snapshots.incarnation == bindparam("i"), _snapshots.seq >= _BASE)
    .order_by(_snapshots.seq)
)
_CONFIG = select(tables.configs.c.data).where(tables.configs.c.incarnation == bindparam("i"))
_SNAPSHOT = (
    select(_snapshots.data, _snapshots.pieces)
    .where(_snapshots.incarnation == bindparam("i"), _snapshots.seq == bindparam("seq"))
    .execution_options(blobs=True)
)
_OWNED = tables.pieces.c.owner == bindparam("owner")
_PIECES = (
    select(tables.pieces.c.data)
    .where(_OWNED)
    .order_by(tables.pieces.c.seq)
    .execution_options(yield_per=4, blobs=True)
)
_PIECES_BYTES = select(func.sum(func.length(tables.pieces.c.data))).where(_OWNED)
_TAIL = (
    select(_log.seq, _log.data)
    .where(_log.incarnation == bindparam("i"), _log.seq > bindparam("after"))
    .order_by(_log.seq)
    .execution_options(yield_per=16, blobs=True)
)


class Reader:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def session(self, name: str) -> SessionRow | None:
        rows = list(self.rows(_SESSION, name=name))
        return _session_row(rows[0]) if rows else None

    def incarnation(self, incarnation: int) -> SessionRow | None:
        """The session, under whatever name it has now."""
        row = self._connection.execute(_INCARNATION, {"i": incarnation}).first()
        return None if row is None else _session_row(row)

    def sessions(
        self,
        after: str,
        limit: int,
        search: str = "",
        updated_before: float | None = None,
        within: str = "*",
    ) -> list[SessionRow]:
        """A page by name; or, given `updated_before`, the latest first and then by name.

        `within` is one name, or a prefix followed by `*`.
        """
        query, later = _SESSION_ROW.where(_named_like(search, within)), _sessions.name > after
        if updated_before is not None:
            tied = and_(_sessions.updated_at == updated_before, later)
            later = or_(_sessions.updated_at < updated_before, tied)
            query = query.order_by(_sessions.updated_at.desc())
        query = query.where(later).order_by(_sessions.name).limit(limit)
        return [_session_row(row) for row in self._connection.execute(query)]

    def count(self, search: str, within: str = "*") -> int:
        query = select(func.count()).select_from(tables.sessions).where(_named_like(search, within))
        return self._connection.scalar(query) or 0

    def followers(self, source: int) -> list[SessionRow]:
        query = _SESSION_ROW.where(_links.source == source, _links.position.is_not(None))
        rows = self._connection.execute(query.order_by(_sessions.name))
        return [_session_row(row) for row in rows]

    def lagging(self) -> list[SessionRow]:
        """The followers whose source has moved on, or is gone."""
        return [_session_row(row) for row in self._connection.execute(_LAGGING)]

    def log_bytes_between(self, incarnation: int, first: int, last: int) -> int:
        """The size of the log between the outermost snapshots in this span."""
        size = func.max(_snapshots.log_bytes) - func.min(_snapshots.log_bytes)
        span = _snapshots.incarnation == incarnation, _snapshots.seq.between(first, last)
        return self._connection.scalar(select(size).where(*span)) or 0

    def unswept(self) -> list[int]:
        """The incarnations with trimmed history that is still stored."""
        query = select(_sessions.incarnation).where(_sessions.swept < _sessions.base)
        return list(self._connection.scalars(query))

    def garbage(self, staged_before: float) -> list[tuple[int, str]]:
        """The owners whose rows are to be deleted, each with the name of their table."""
        columns = tables.garbage.c
        query = select(columns.owner, columns.kind).where(columns.staged_at < staged_before)
        return [(owner, kind) for owner, kind in self._connection.execute(query)]

    def due(self, now: float) -> list[str]:
        """The sessions with a deadline that has passed, the longest overdue first."""
        query = select(_sessions.name).where(_sessions.next_deadline <= now)
        return list(self._connection.scalars(query.order_by(_sessions.next_deadline)))

    def config(self, incarnation: int) -> bytes:
        return b"".join(data for (data,) in self.rows(_CONFIG, i=incarnation))

    def origin(self, identity: Identity) -> bytes:
        """The config that a name was created with. It is kept apart once its model is replaced."""
        origins = tables.origins.c
        query = select(origins.data).where(origins.ledger == identity.ledger)
        data: bytes | None = self._connection.scalar(query)
        return data or self.config(identity.incarnation)

    def snapshot_marks(self, incarnation: int) -> list[Mark]:
        return [Mark(*row) for row in self.rows(_MARKS, i=incarnation)]

    def snapshot(self, incarnation: int, seq: int) -> memoryview:
        """Empty if there is none."""
        ((data, owner),) = list(self.rows(_SNAPSHOT, i=incarnation, seq=seq)) or [(b"", None)]
        if owner is None:
            return memoryview(data)
        ((nbytes,),) = self.rows(_PIECES_BYTES, owner=owner)
        return blobs.join((piece for (piece,) in self.rows(_PIECES, owner=owner)), nbytes or 0)

    def has_snapshot_over(self, incarnation: int, nbytes: int) -> bool:
        owned = tables.pieces.c.owner == _snapshots.pieces
        in_pieces = select(func.sum(func.length(tables.pieces.c.data))).where(owned)
        size = func.coalesce(in_pieces.scalar_subquery(), func.length(_snapshots.data))
        query = select(_snapshots.seq).where(_snapshots.incarnation == incarnation, size > nbytes)
        return self._connection.scalar(query.limit(1)) is not None

    def log(self, incarnation: int, after: int) -> Iterator[tuple[int, bytes]]:
        """The number and data of each append after `after`, a few in memory at a time."""
        return self.rows(_TAIL, i=incarnation, after=after)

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
        query = select(_log.seq, _log.data).order_by(_log.seq).execution_options(blobs=True)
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

    def receipts(self, ledger: int, keys: Sequence[bytes]) -> dict[bytes, Receipt]:
        found: dict[bytes, Receipt] = {}
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            wanted = _receipts.key.in_(keys[start : start + _KEYS_AT_ONCE])
            query = _RECEIPT.where(_receipts.incarnation == ledger, wanted)
            found |= {key: Receipt(*rest) for key, *rest in self._connection.execute(query)}
        return found

    def receipts_page(self, ledger: int, after: bytes, limit: int) -> dict[bytes, Receipt]:
        """In order of key."""
        query = _RECEIPT.where(_receipts.incarnation == ledger, _receipts.key > after)
        rows = self._connection.execute(query.order_by(_receipts.key).limit(limit))
        return {key: Receipt(*rest) for key, *rest in rows}

    def all_receipts(self, ledger: int) -> Iterator[tuple[bytes, Receipt]]:
        query = _RECEIPT.where(_receipts.incarnation == ledger).order_by(_receipts.key)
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
            _receipts.incarnation.in_(select(_sessions.ledger)), _receipts.time < too_old
        )
        outrun = found.join_from(
            tables.sessions, tables.receipts, _receipts.incarnation == _sessions.ledger
        ).where(
            _sessions.calls >= calls,
            _receipts.time.between(too_old, old_enough),
            _receipts.call <= _sessions.calls - calls,
        )
        queries = lasting, aged, outrun
        return [
            (i, key, time) for query in queries for i, key, time in self._connection.execute(query)
        ]

    def rows(self, query: Select[Any], **values: Any) -> Iterator[Any]:
        with self._connection.execute(query, values) as rows:
            yield from rows


class DriverReader(Reader):
    """Only the queries that load a session, on the driver's cursor, at a fraction of the cost."""

    def __init__(self, cursor: Any, statements: Statements) -> None:
        self._cursor, self._statements = cursor, statements

    def rows(self, query: Select[Any], **values: Any) -> Iterator[Any]:
        sql, names = self._statements.prepared(query)
        rows: list[Any] = self._cursor.execute(sql, [values[name] for name in names]).fetchall()
        return iter(rows)


def _session_row(row: Sequence[Any]) -> SessionRow:
    first, last = len(Identity._fields), -len(Link._fields)
    link = None if row[last] is None else Link(*row[last:])
    return SessionRow._make((Identity(*row[:first]), *row[first:last], link))


def _named_like(search: str, within: str) -> Any:
    found = _sessions.name.icontains(search, autoescape=True) if search else true()
    if not within.endswith("*"):
        return and_(found, _sessions.name == within)
    # A range, since SQLite's LIKE ignores case. No character of a name comes after the tilde.
    prefix = within[:-1]
    return and_(found, _sessions.name.between(prefix, prefix + "~")) if prefix else found
