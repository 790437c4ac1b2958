"""The statements of the hot path, compiled once by SQLAlchemy and run on the driver's cursor.

Going through `Connection.execute` each time would cost more than the statements themselves.
"""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

from sqlalchemy import ClauseElement, Dialect, Table, bindparam, delete, func, select, update
from sqlalchemy.dialects import postgresql, sqlite

from regretless.store import tables
from regretless.store.records import OUTLIVES_SESSIONS, Receipt, Stale, Write

# Several receipts go in one statement, because the driver gives up the GIL for each one it runs.
_LARGE_CHUNK, _SMALL_CHUNK = 512, 32


class Statements:
    def __init__(self, backend: str) -> None:
        flavour: Any = sqlite if backend == "sqlite" else postgresql
        self._insert = flavour.insert
        self._dialect: Dialect = flavour.dialect(
            paramstyle="qmark" if flavour is sqlite else "format"
        )
        sessions, log, snapshots, receipts = (
            tables.sessions.c,
            tables.log.c,
            tables.snapshots.c,
            tables.receipts.c,
        )
        moving = ("head", "base", "calls", "counter", "next_deadline")
        fence = (
            update(tables.sessions)
            .values({name: bindparam(f"new_{name}") for name in moving})
            .where(sessions.incarnation == bindparam("i"), sessions.head == bindparam("old"))
        )
        self._fence, self._fence_out_of_turn = self._sql(fence), None
        if flavour is postgresql:
            no_turn_is_wanted = func.pg_try_advisory_xact_lock_shared(bindparam("turn"))
            self._fence_out_of_turn = self._sql(fence.where(no_turn_is_wanted))
        self._create = self._sql(self._insert(tables.sessions).on_conflict_do_nothing())
        self._add_config = self._sql(self._insert(tables.configs))
        self._add_log = self._sql(self._insert(tables.log))
        self._add_snapshot = self._sql(self._insert(tables.snapshots))
        self._drop_snapshot = self._delete(tables.snapshots, snapshots.seq == bindparam("seq"))
        self._trim_snapshots = self._delete(tables.snapshots, snapshots.seq < bindparam("seq"))
        self._trim_log = self._delete(tables.log, log.seq < bindparam("seq"))
        self._forget = self._delete(
            tables.receipts, receipts.key == bindparam("key"), receipts.time <= bindparam("time")
        )
        self._delete_session = self._delete(tables.sessions)
        self._delete_rest = [
            self._delete(table)
            for table in (tables.configs, tables.log, tables.snapshots, tables.receipts)
        ]
        self.find_receipts = cache(self._compile_find)
        self._upsert_receipts = cache(self._compile_upsert)

    def apply(self, cursor: Any, write: Write, in_turn: bool = False) -> None:
        """Raises `Stale`, before anything is written, if the session is not as `write` expects."""
        incarnation = write.chain.incarnation
        self._claim(cursor, write, in_turn)
        for append in write.appends:
            seq, rounds, _ = append.mark
            if append.snapshot is not None:
                cursor.execute(self._add_snapshot, (incarnation, *append.mark, append.snapshot))
            elif append.frames:
                cursor.execute(self._add_log, (incarnation, seq, rounds, b"".join(append.frames)))
        for seq in write.superseded:
            cursor.execute(self._drop_snapshot, (incarnation, seq))
        if write.trimmed:
            cursor.execute(self._trim_log, (incarnation, write.base))
            cursor.execute(self._trim_snapshots, (incarnation, write.base))
        if write.receipts:
            self._remember(cursor, incarnation, write.receipts)
        if write.lasting_receipts:
            self._remember(cursor, OUTLIVES_SESSIONS, write.lasting_receipts)
        if write.forgotten:
            cursor.executemany(self._forget, write.forgotten)

    def _claim(self, cursor: Any, write: Write, in_turn: bool) -> None:
        incarnation = write.chain.incarnation
        head = write.appends[-1].mark.seq if write.appends else 0
        state = (head, write.base, write.calls, write.counter, write.next_deadline)
        if write.create is not None:
            identity, config = write.create
            _change_one_row(cursor, self._create, (*identity, *state))
            cursor.execute(self._add_config, (incarnation, config))
        elif write.delete:
            _change_one_row(cursor, self._delete_session, (incarnation,))
            for statement in self._delete_rest:
                cursor.execute(statement, (incarnation,))
        elif write.appends:
            values = (*state, incarnation, write.old_head)
            if in_turn or self._fence_out_of_turn is None:
                _change_one_row(cursor, self._fence, values)
            else:
                _change_one_row(cursor, self._fence_out_of_turn, (*values, incarnation))

    def _remember(self, cursor: Any, incarnation: int, receipts: dict[bytes, Receipt]) -> None:
        rows = [(incarnation, key, *receipt) for key, receipt in receipts.items()]
        start = 0
        while (left := len(rows) - start) > 0:
            count = _LARGE_CHUNK if left >= _LARGE_CHUNK else min(left, _SMALL_CHUNK)
            values = list(chain.from_iterable(rows[start : start + count]))
            cursor.execute(self._upsert_receipts(count), values)
            start += count

    def _compile_find(self, count: int) -> str:
        """Takes the incarnation and this many keys, and gives rows of a key and its receipt."""
        columns = tables.receipts.c
        keys = [bindparam(f"key_{n}", type_=columns.key.type) for n in range(count)]
        wanted = select(columns.key, *(columns[name] for name in Receipt._fields))
        return self._sql(wanted.where(columns.incarnation == bindparam("i"), columns.key.in_(keys)))

    def _compile_upsert(self, count: int) -> str:
        columns = tables.receipts.c
        insert = self._insert(tables.receipts).values([dict.fromkeys(columns.keys())] * count)
        new = insert.excluded
        merged = {
            "time": new.time,
            "call": new.call,
            "opened": func.coalesce(new.opened, columns.opened),
            "closed": func.coalesce(new.closed, columns.closed),
        }
        key = tables.receipts.primary_key.columns
        return self._sql(insert.on_conflict_do_update(index_elements=key, set_=merged))

    def _delete(self, table: Table, *conditions: Any) -> str:
        return self._sql(delete(table).where(table.c.incarnation == bindparam("i"), *conditions))

    def _sql(self, statement: ClauseElement) -> str:
        return str(statement.compile(dialect=self._dialect))


def _change_one_row(cursor: Any, statement: str, values: Sequence[Any]) -> None:
    cursor.execute(statement, values)
    if cursor.rowcount != 1:
        raise Stale
