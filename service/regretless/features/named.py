"""Features known by name, into `Rows`: event by event, or by column where that is faster."""

from typing import Any

import numpy as np

from regretless.features import columnar
from regretless.features.assignment import Assignment
from regretless.features.batch import NamedRows
from regretless.features.dictionary import Dictionary as Dictionary
from regretless.features.events import EventReader, HoldsNumbers
from regretless.features.keys import Entry
from regretless.features.keys import key_bytes as key_bytes
from regretless.features.packing import Transform, check_entries, join, pack_row, pack_sparse
from regretless.features.templates import pack_templates
from regretless.limits import Limits
from regretless.numerics.rows import Rows

FEWEST_FOR_COLUMNS = 128  # rows; below this, numpy's cost for each column outweighs the gain
_BLOCK_ROWS = 4096  # turned into columns at a time, to stay in cache and to share the GIL


class NamedPacker:
    """Packs one batch. Its columns and warnings gather in `assignment`.

    field: what the batch is called in messages.
    trained: whether an x with no known feature deserves a warning.
    """

    def __init__(
        self,
        field: str,
        reader: EventReader,
        assignment: Assignment,
        holds_numbers: HoldsNumbers,
        transform: Transform,
        limits: Limits,
        *,
        trained: bool,
    ) -> None:
        self._field = field
        self._reader = reader
        self._assignment = assignment
        self._holds_numbers = holds_numbers
        self._transform = transform
        self._limits = limits
        self._trained = trained

    def pack(self, xs: list[Any] | NamedRows) -> Rows:
        count = len(xs) if isinstance(xs, list) else len(xs.numbers)
        if count < FEWEST_FOR_COLUMNS:
            return self._events(xs, 0)
        if isinstance(xs, NamedRows) and self._suits_columns(xs):
            return self._table(xs, 0)
        blocks = []
        entries = 0
        for start in range(0, count, _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            block = xs[rows] if isinstance(xs, list) else xs.take(rows)
            table = self._as_table(block) if isinstance(block, list) else None
            blocks.append(
                self._events(block, start) if table is None else self._table(table, start)
            )
            entries += int(blocks[-1].indptr[-1]) - blocks[-1].size * (
                self._transform.intercept >= 0
            )
            check_entries(entries, self._limits)
        return join(blocks)

    def _suits_columns(self, table: NamedRows) -> bool:
        return not self._reader.numbers_only and columnar.suits_templates(table, self._reader)

    def _as_table(self, xs: list[Any]) -> NamedRows | None:
        table = None if self._reader.numbers_only else columnar.as_table(xs, self._reader)
        return table if table is not None and self._suits_columns(table) else None

    def _place(self, x: Any, row: int, columns: list[int], values: list[float]) -> list[Entry]:
        self._assignment.row = row
        entries = self._reader.entries(x, self._field, row, self._holds_numbers)
        self._assignment.place(entries, columns, values)
        return entries

    def _events(self, xs: list[Any] | NamedRows, start: int) -> Rows:
        assignment = self._assignment
        indptr = [0]
        columns: list[int] = []
        values: list[float] = []
        events = xs if isinstance(xs, list) else map(xs.cell, range(len(xs.numbers)))
        for row, x in enumerate(events, start):
            entries = self._place(x, row, columns, values)
            indptr.append(len(columns))
            if self._trained and entries and not assignment.is_familiar(entries):
                assignment.warn_unfamiliar(self._field, entries[0][0])
        how = self._transform, self._limits, assignment.hashed
        if len(indptr) == 2:
            return pack_row(columns, values, *how)
        return pack_sparse(indptr, columns, values, *how)

    def _table(self, table: NamedRows, start: int) -> Rows:
        assignment = self._assignment
        cells = columnar.find_cells(table, self._reader)
        indptr = [0, 0]
        columns: list[int] = []
        values: list[float] = []
        familiar, stranger = not self._trained, None
        for row, name, value in cells.distinct:
            entries = self._place({name: value}, start + row, columns, values)
            indptr.append(len(columns))
            if entries and not familiar:
                familiar, stranger = assignment.is_familiar(entries), entries[0][0]
        if not familiar and stranger is not None:
            assignment.row = start
            assignment.warn_unfamiliar(self._field, stranger)
        templates = Rows(np.array(indptr), np.array(columns, np.int32), np.array(values, float))
        return pack_templates(
            templates,
            cells.templates,
            table.numbers,
            cells.sources,
            int(np.diff(templates.indptr) @ cells.uses),
            self._transform,
            self._limits,
            assignment.hashed,
        )
