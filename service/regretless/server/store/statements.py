"""The statements of the hot path, compiled once by SQLAlchemy and run on the driver's cursor.

Going through `Connection.execute` each time would cost more than the statements themselves.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from typing import Any

from sqlalchemy import (
    ClauseElement,
    Dialect,
    Table,
    and_,
    bindparam,
    delete,
    func,
    literal_column,
    or_,
    select,
    update,
)
from sqlalchemy.dialects import postgresql, sqlite

from regretless.server.store import tables
from regretless.server.store.records import (
    OUTLIVES_SESSIONS,
    Append,
    Link,
    Pieces,
    SessionRow,
    Stale,
    Swap,
    Write,
)
from regretless.session.receipts import Receipt

_LARGE_CHUNK, _SMALL_CHUNK = 512, 32


class Statements:
    def __init__(self, backend: str) -> None:
        flavour: Any = sqlite if backend == "sqlite" else postgresql
        self.insert = flavour.insert
        self._dialect: Dialect = flavour.dialect(
            paramstyle="qmark" if flavour is sqlite else "format"
        )
        sessions, snapshots = tables.sessions.c, tables.snapshots.c
        garbage = tables.garbage.c
        moving = ("head", "base", "calls", "counter", "next_deadline", "updated_at", "quality")
        fence = (
            update(tables.sessions)
            .values({name: bindparam(f"new_{name}") for name in moving})
            .where(sessions.incarnation == bindparam("i"), sessions.head == bindparam("old"))
        )
        self._fence, self._fence_without_lock = self._sql(fence), None
        if flavour is postgresql:
            lock_is_free = func.pg_try_advisory_xact_lock_shared(bindparam("lock"))
            self._fence_without_lock = self._sql(fence.where(lock_is_free))
        self._create = self._sql(self.insert(tables.sessions).on_conflict_do_nothing())
        self._add_config = self._sql(self.insert(tables.configs))
        self._add_log = self._sql(self.insert(tables.log))
        self._adopt_log = self._sql(
            update(tables.log)
            .values(incarnation=bindparam("i"))
            .where(tables.log.c.incarnation == bindparam("owner"))
        )
        self._add_snapshot = self._sql(self.insert(tables.snapshots))
        self.add_piece = self._sql(self.insert(tables.pieces))
        self.add_garbage = self._sql(self.insert(tables.garbage).on_conflict_do_nothing())
        staged = garbage.owner == bindparam("owner"), garbage.staged_at > literal_column("0")
        self._lock_staged = self._sql(
            update(tables.garbage).values(staged_at=garbage.staged_at).where(*staged)
        )
        self._claim_staged = self._sql(delete(tables.garbage).where(*staged))
        between = snapshots.seq.between(bindparam("first"), bindparam("last"))
        self._drop_snapshots = self._sql(
            delete(tables.snapshots)
            .where(snapshots.incarnation == bindparam("i"), between)
            .returning(snapshots.pieces)
        )
        link = self.insert(tables.links)
        self._set_link = self._sql(
            link.on_conflict_do_update(
                index_elements=["incarnation"],
                set_={name: link.excluded[name] for name in Link._fields},
            )
        )
        # With its ledger, so that a session which has taken another name meanwhile is spared.
        self._delete_session = self._delete(tables.sessions, sessions.ledger == bindparam("ledger"))
        self._delete_config = self._delete(tables.configs)
        configs, origins = tables.configs.c, tables.origins.c
        present = select(sessions.ledger, configs.data).where(
            sessions.incarnation == bindparam("i"), configs.incarnation == sessions.incarnation
        )
        self.keep_origin = self._sql(
            self.insert(tables.origins)
            .from_select(origins.keys(), present)
            .on_conflict_do_nothing()
        )
        self._delete_origin = self._sql(
            delete(tables.origins).where(origins.ledger == bindparam("ledger"))
        )
        self._delete_link = self._delete(tables.links)
        links = tables.links.c
        self.follower_names = self._sql(
            select(sessions.name)
            .join_from(tables.links, tables.sessions, links.incarnation == sessions.incarnation)
            .where(links.source == bindparam("i"), links.position.is_not(None))
        )
        self.find_receipts = cache(self._compile_find)
        self._upsert_receipts = cache(self._compile_upsert)
        self._forget_receipts = cache(self._compile_forget)
        self.prepared = cache(self._prepare)

    def apply(self, cursor: Any, write: Write, has_lock: bool = False) -> None:
        """Raises `Stale`, before anything is written, if the session is not as `write` expects."""
        incarnation = write.chain.incarnation
        staged = [a.snapshot.owner for a in write.appends if isinstance(a.snapshot, Pieces)]
        staged += [incarnation] * write.staged
        if write.staged_log is not None:
            staged.append(write.staged_log)
        for owner in staged:
            _change_rows(cursor, self._lock_staged, (owner,))
        self._claim(cursor, write, has_lock)
        for owner in staged:
            cursor.execute(self._claim_staged, (owner,))
        if write.staged_log is not None:
            cursor.execute(self._adopt_log, (incarnation, write.staged_log))
        if write.forgotten:
            _in_chunks(cursor, self._forget_receipts, write.forgotten)
        self.add_appends(cursor, incarnation, write.appends)
        for seq in write.superseded:
            self.drop_snapshots(cursor, incarnation, seq, seq)
        if write.link is not None:
            self.set_link(cursor, incarnation, write.link)
        if write.receipts:
            self.add_receipts(cursor, write.chain.ledger, write.receipts)
        if write.lasting_receipts:
            self.add_receipts(cursor, OUTLIVES_SESSIONS, write.lasting_receipts)

    def swap(self, swap: Swap, cursor: Any) -> None:
        sessions, links = tables.sessions.c, tables.links.c
        # In the writer's order, against deadlock. Names are put aside, since they must stay unique.
        for row in sorted([*swap.deleted, *(move.row for move in swap.moves)], key=_incarnation):
            this = update(tables.sessions).where(sessions.incarnation == _incarnation(row))
            aside = this.values(head=row.head + 1, name=f"/{_incarnation(row)}")
            if not self.execute(cursor, aside.where(sessions.head == row.head)).rowcount:
                raise Stale
            cursor.execute(self.keep_origin, (_incarnation(row),))
        for source, known in swap.followers.items():
            query = select(links.incarnation).where(links.source == source, links.position >= 0)
            if {found for (found,) in self.execute(cursor, query).fetchall()} != known:
                raise Stale
        for row, link, columns in swap.moves:
            this = update(tables.sessions).where(sessions.incarnation == _incarnation(row))
            self.execute(cursor, this.values({"name": row.identity.name} | columns))
            self.set_link(cursor, _incarnation(row), link)
        for write in swap.writes:
            self.apply(cursor, write)

    def add_appends(self, cursor: Any, incarnation: int, appends: Sequence[Append]) -> None:
        for append in appends:
            seq, rounds, _ = append.mark
            if append.frames:
                cursor.execute(self._add_log, (incarnation, seq, rounds, b"".join(append.frames)))
            elif (snapshot := append.snapshot) is not None:
                stored = (b"", snapshot.owner) if isinstance(snapshot, Pieces) else (snapshot, None)
                cursor.execute(self._add_snapshot, (incarnation, *append.mark, *stored))

    def set_link(self, cursor: Any, incarnation: int, link: Link | None) -> None:
        if link is None:
            cursor.execute(self._delete_link, (incarnation,))
        else:
            cursor.execute(self._set_link, (incarnation, *link))

    def drop_snapshots(self, cursor: Any, incarnation: int, first: int, last: int) -> None:
        for (owner,) in cursor.execute(self._drop_snapshots, (incarnation, first, last)).fetchall():
            if owner is not None:
                cursor.execute(self.add_garbage, (owner, tables.pieces.name, 0))

    def _claim(self, cursor: Any, write: Write, has_lock: bool) -> None:
        incarnation = write.chain.incarnation
        head = write.appends[-1].mark.seq if write.appends else 0
        state = (
            head,
            write.base,
            write.calls,
            write.counter,
            write.next_deadline,
            write.updated_at,
            write.quality,
        )
        if write.create is not None:
            if write.link is not None:
                self._lock_source(cursor, write.link.source)
            (*named, ledger, promotions), config = write.create
            _change_rows(cursor, self._create, (*named, *state, ledger, 0, promotions))
            cursor.execute(self._add_config, (incarnation, config))
        elif write.delete:
            _change_rows(cursor, self._delete_session, (incarnation, write.chain.ledger))
            cursor.execute(self._delete_config, (incarnation,))
            self.set_link(cursor, incarnation, None)
            self.drop_snapshots(cursor, incarnation, 0, 2**62)
            cursor.execute(self.add_garbage, (incarnation, tables.log.name, 0))
            if not write.leaves_ledger:
                cursor.execute(self._delete_origin, (write.chain.ledger,))
                cursor.execute(self.add_garbage, (write.chain.ledger, tables.receipts.name, 0))
        elif write.appends:
            values = (*state, incarnation, write.old_head)
            if has_lock or self._fence_without_lock is None:
                _change_rows(cursor, self._fence, values)
            else:
                _change_rows(cursor, self._fence_without_lock, (*values, incarnation))

    def _lock_source(self, cursor: Any, source: int) -> None:
        """A new follower's source must still lead. A swap of it then waits, and sees the link."""
        sessions, links = tables.sessions.c, tables.links.c
        lock = update(tables.sessions).where(sessions.incarnation == source)
        follows = select(links.source).where(links.incarnation == source, links.position >= 0)
        if not self.execute(cursor, lock.values(head=sessions.head)).rowcount:
            raise Stale
        if self.execute(cursor, follows).fetchall():
            raise Stale

    def add_receipts(self, cursor: Any, ledger: int, receipts: dict[bytes, Receipt]) -> None:
        rows = [(ledger, key, *receipt) for key, receipt in receipts.items()]
        _in_chunks(cursor, self._upsert_receipts, rows)

    def _compile_find(self, count: int) -> str:
        """Takes the ledger and this many keys, and gives rows of a key and its receipt."""
        columns = tables.receipts.c
        keys = [bindparam(f"key_{n}", type_=columns.key.type) for n in range(count)]
        wanted = select(columns.key, *(columns[name] for name in Receipt._fields))
        return self._sql(wanted.where(columns.incarnation == bindparam("i"), columns.key.in_(keys)))

    def _compile_upsert(self, count: int) -> str:
        columns = tables.receipts.c
        insert = self.insert(tables.receipts).values([dict.fromkeys(columns.keys())] * count)
        new = insert.excluded
        merged = {
            "time": new.time,
            "call": new.call,
            "opened": func.coalesce(new.opened, columns.opened),
            "closed": func.coalesce(new.closed, columns.closed),
        }
        key = tables.receipts.primary_key.columns
        return self._sql(insert.on_conflict_do_update(index_elements=key, set_=merged))

    def _compile_forget(self, count: int) -> str:
        """Takes this many ledgers, each followed by a key and a time."""
        columns = tables.receipts.c
        one = and_(
            columns.incarnation == bindparam("i"),
            columns.key == bindparam("key"),
            columns.time <= bindparam("time"),
        )
        return self._sql(delete(tables.receipts).where(or_(*[one] * count)))

    def execute(self, cursor: Any, statement: ClauseElement) -> Any:
        """Run a statement that is off the hot path, with the values that it holds."""
        compiled: Any = statement.compile(dialect=self._dialect)
        return cursor.execute(str(compiled), [compiled.params[n] for n in compiled.positiontup])

    def _prepare(self, statement: ClauseElement) -> tuple[str, list[str]]:
        """Its SQL, and the names of its parameters in order."""
        compiled: Any = statement.compile(dialect=self._dialect)
        return str(compiled), compiled.positiontup

    def _delete(self, table: Table, *conditions: Any) -> str:
        return self._sql(delete(table).where(table.c.incarnation == bindparam("i"), *conditions))

    def _sql(self, statement: ClauseElement) -> str:
        return str(statement.compile(dialect=self._dialect))


def _in_chunks(cursor: Any, statement: Callable[[int], str], rows: Sequence[Any]) -> None:
    """Many rows to a statement, because the driver waits for the GIL again after each it runs."""
    start = 0
    while (left := len(rows) - start) > 0:
        count = _LARGE_CHUNK if left >= _LARGE_CHUNK else min(left, _SMALL_CHUNK)
        cursor.execute(statement(count), list(chain.from_iterable(rows[start : start + count])))
        start += count


def _change_rows(cursor: Any, statement: str, values: Sequence[Any]) -> None:
    cursor.execute(statement, values)
    if cursor.rowcount < 1:
        raise Stale


def _incarnation(row: SessionRow) -> int:
    return row.identity.incarnation
