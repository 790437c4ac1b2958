"""Features known by name, into `Rows`: event by event, or by column where that is faster."""

from typing import Any

import numpy as np

from regretless.features import columnar, keys
from regretless.features.assignment import Assignment
from regretless.features.batch import NamedRows
from regretless.features.dictionary import Dictionary as Dictionary
from regretless.features.events import Context, EventReader, Strings, embedding_entries
from regretless.features.keys import Entry, Field, Key
from regretless.features.keys import key_bytes as key_bytes
from regretless.features.packing import (
    UNKNOWN,
    Transform,
    check_entries,
    join,
    pack_row,
    pack_sparse,
)
from regretless.features.templates import pack_templates
from regretless.features.words import first_words
from regretless.learners.texts import MOST_WORDS, Passage, Text, with_texts
from regretless.limits import Limits
from regretless.numerics.rows import Rows

FEWEST_FOR_COLUMNS = 128  # rows; below this, numpy's cost for each column outweighs the gain
_BLOCK_ROWS = 4096  # turned into columns at a time, to stay in cache and to share the GIL


class NamedPacker:
    """Packs one batch. Its columns and warnings gather in `assignment`.

    field: what the batch is called in messages.
    trained: whether an x with no known feature deserves a warning.
    gives_texts: whether the rows carry their `Text`, and an embedding there and not as entries.
    """

    def __init__(
        self,
        field: str,
        reader: EventReader,
        assignment: Assignment,
        context: Context,
        transform: Transform,
        limits: Limits,
        *,
        trained: bool,
        gives_texts: bool,
    ) -> None:
        self._field = field
        self._reader = reader
        self._assignment = assignment
        self._context = context._replace(texts=[])
        self._transform = transform
        self._limits = limits
        self._trained = trained
        self._gives_texts = gives_texts
        self._texts: dict[int, Text] = {}  # by row

    def pack(self, xs: list[Any] | NamedRows) -> Rows:
        rows = self._pack(xs)
        if not self._texts:
            return rows
        return with_texts(rows, list(map(self._texts.get, range(rows.size))))

    def _pack(self, xs: list[Any] | NamedRows) -> Rows:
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
        reader = self._reader  # an embedding is of several cells, and costs far more than they do
        return not (reader.numbers_only or reader.embedder) and columnar.suits_templates(
            table, reader
        )

    def _as_table(self, xs: list[Any]) -> NamedRows | None:
        table = None if self._reader.numbers_only else columnar.as_table(xs, self._reader)
        return table if table is not None and self._suits_columns(table) else None

    def _place(
        self, x: Any, row: int, columns: list[int], values: list[float]
    ) -> tuple[list[Entry], Text | None]:
        self._assignment.row = row
        entries = self._reader.entries(x, self._field, row, self._context)
        self._assignment.place(entries, columns, values)
        if not (strings := self._context.texts):
            return entries, None
        text, embedding = None, self._reader.embedding(strings)
        if self._gives_texts:
            placed = zip(entries, columns[len(columns) - len(entries) :], strict=True)
            text = Text(_passages(strings, {key: at for (key, _), at in placed}), embedding)
        else:
            self._assignment.place(embedding_entries(embedding), columns, values)
        strings.clear()
        return entries, text

    def _events(self, xs: list[Any] | NamedRows, start: int) -> Rows:
        assignment = self._assignment
        indptr = [0]
        columns: list[int] = []
        values: list[float] = []
        events = xs if isinstance(xs, list) else map(xs.cell, range(len(xs.numbers)))
        for row, x in enumerate(events, start):
            entries, text = self._place(x, row, columns, values)
            indptr.append(len(columns))
            if text is not None:
                self._texts[row] = text
            if self._trained and entries and not assignment.is_familiar(entries, text):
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
        texts: dict[int, Text] = {}  # by template
        for template, (row, name, value) in enumerate(cells.distinct, 1):
            entries, text = self._place({name: value}, start + row, columns, values)
            indptr.append(len(columns))
            if text is not None:
                texts[template] = text
            if entries and not familiar:
                familiar, stranger = assignment.is_familiar(entries, text), entries[0][0]
        if texts:
            fields, rows = np.nonzero(np.isin(cells.templates, list(texts)))
            for row, at in zip(rows.tolist(), cells.templates[fields, rows].tolist(), strict=True):
                before = self._texts.get(start + row, Text()).passages
                self._texts[start + row] = Text([*before, *texts[at].passages])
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


def _passages(strings: Strings, column_of: dict[Key, int]) -> list[Passage]:
    """A field's strings, of which a list gives several, are read as one."""
    by_field: dict[Field, list[str]] = {}
    for field, text in strings:
        words = by_field.setdefault(field, [])
        words += first_words(text, MOST_WORDS - len(words))
    return [
        Passage(
            keys.title(field),
            words,
            [column_of.get(keys.under(field, keys.WORD, word), UNKNOWN) for word in words],
        )
        for field, words in by_field.items()
    ]
