"""CSV and TSV. A table is surveyed, which settles how each column is read, and then converted."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from regretless.errors import Problem, show
from regretless.inputs.batch import Batch, Column
from regretless.inputs.formats.cells import (
    BOOLEANS,
    MISSING,
    Choices,
    read_integer,
    read_number,
    read_plain_numbers,
    shape_of,
)
from regretless.inputs.formats.context import FileOptions, Reading
from regretless.inputs.formats.faults import at_line, check_size, refuse_fraction
from regretless.inputs.formats.header import find_header
from regretless.inputs.formats.options import join_names, refuse_other_options
from regretless.inputs.formats.records import Record
from regretless.inputs.formats.roles import assign_roles, expected_names
from regretless.inputs.formats.survey import Survey, chosen_decimal_mark, find_decimal_mark
from regretless.inputs.formats.text import Line

_BLOCK_CELLS = 2**14
_NUMBER_FIELDS = ("reward", "probability", "best_reward")

Cells = Sequence[str]


def read_table(
    lines: Callable[[], Iterable[Line]], delimiter: str, options: FileOptions, reading: Reading
) -> Batch:
    """Reads the lines twice, so that limits are met before any row is kept."""
    table = Table(lines(), delimiter, options, reading)
    rows = values = 0
    for block in table.blocks(table.records(lines())):
        rows += len(block)
        values += sum(len(cells) - cells.count("") for _, cells in block)
        check_size(reading.limits, rows, values - rows * table.other_columns)
        table.survey(block)
    table.settle()
    return table.convert(table.records(lines()))


class Table:
    """`survey` and `settle` may be called again with later records: what is settled stays so."""

    def __init__(
        self, lines: Iterable[Line], delimiter: str, options: FileOptions, reading: Reading
    ) -> None:
        used = ("target", "ignore", "columns", "map", "categories", "delimiter", "decimal")
        refuse_other_options(options, "a table", *used)
        self.options = options
        self.reading = reading
        hints = expected_names(options, reading)
        self.header = find_header(lines, delimiter, options, hints, reading.limits)
        self.roles = roles = assign_roles(self.header, options, reading)
        self.other_columns = len(self.header.names) - len(roles.features)
        self.decimal = chosen_decimal_mark(options.decimal)
        self.kinds = {at: self._declared_kind(at) for at in roles.features}
        surveyed = [at for at, kind in self.kinds.items() if kind in (None, "number")]
        surveyed += [at for field, at in roles.fields.items() if field != "id"]
        self.surveys = {at: Survey() for at in surveyed}

    def records(self, lines: Iterable[Line]) -> Iterator[Record]:
        return self.header.records(lines, self.reading.limits)

    def blocks(self, records: Iterable[Record]) -> Iterator[list[Record]]:
        records = iter(records)
        while block := list(islice(records, max(_BLOCK_CELLS // len(self.header.names), 16))):
            yield block

    def survey(self, records: Iterable[Record]) -> None:
        for lines, columns in map(_transposed, self.blocks(records)):
            for at, survey in self.surveys.items():
                survey.add(columns[at], lines)
            for at in self.roles.unnamed:
                for line, cell in zip(lines, columns[at], strict=True):
                    if cell:
                        raise at_line(
                            line, f"{show(cell)} is in column {at + 1}, which has no name."
                        )

    def settle(self) -> None:
        """Decide each column's kind, and the decimal mark."""
        for at, kind in self.kinds.items():
            if kind is None and self.surveys[at].mostly_words:
                self.kinds[at] = "category"
            elif kind != "category" and at in self.surveys:
                self._refuse_stray(at, "word")
                self.kinds[at] = "number" if self.surveys[at].numbers else kind
        self._check_new_classes()
        if self.decimal is None:
            numbers = [at for at, kind in self.kinds.items() if kind == "number"]
            numbers += [at for field, at in self.roles.fields.items() if self._is_numeric(field)]
            self.decimal = find_decimal_mark(
                map(self.surveys.__getitem__, numbers), self.header.delimiter
            )

    def settled_options(self) -> FileOptions:
        """Options under which any run of these records, as plain CSV, is read as it is here."""
        mixed = [
            at
            for at, kind in self.kinds.items()
            if kind == "category" and at in self.surveys and not self.surveys[at].only_words
        ]
        labels = [self.roles.fields["y"]] if "y" in self.roles.fields else []
        declared = sorted({*self.roles.categories, *mixed, *labels})
        return replace(
            self.options,
            categories=join_names(self.header.names[at] for at in declared) or None,
            delimiter=",",
            decimal=self.decimal or ".",
        )

    def convert(self, records: Iterable[Record]) -> Batch:
        roles = self.roles
        all_lines: list[int] = []
        fields: dict[str, list[Any]] = {field: [] for field in roles.fields}
        vectors: list[Any] = []
        labels = Choices(self.reading.labels or (), self.reading.open_labels, self.decimal or ".")
        arms = Choices(self.reading.arms, decimal=self.decimal or ".")
        for lines, columns in map(_transposed, self.blocks(records)):
            all_lines += lines
            for field, at in roles.fields.items():
                choices = arms if field == "arm" else labels
                fields[field] += self._field(field, at, columns[at], lines, choices)
            features = [self._feature(at, columns[at], lines, labels) for at in roles.features]
            vectors += self._vectors(features)
        result: dict[str, Column] = dict(fields)
        if roles.features:
            result[roles.vector] = vectors
        return Batch(len(all_lines), result, lines=all_lines)

    def _declared_kind(self, at: int) -> str | None:
        name = self.roles.features[at]
        if self.reading.reads in ("votes", "point"):
            return self.reading.reads
        if self._numbers_only():
            return "number"
        if name in self.reading.text:
            return "text"
        return "category" if at in self.roles.categories else self.reading.kind_of(name)

    def _numbers_only(self) -> bool:
        return self.reading.reads == "forecasts" or self.roles.in_order or self.roles.vector != "x"

    def _is_numeric(self, field: str) -> bool:
        """Whether the field's cells are evidence of the decimal mark."""
        if field == "id":
            return False
        survey = self.surveys[self.roles.fields[field]]
        is_named = self.roles.fields[field] in self.roles.categories or survey.mostly_words
        return not is_named or field in _NUMBER_FIELDS

    def _refuse_stray(self, at: int, shape: str) -> None:
        if shape in self.surveys[at].first:
            raise self._not_a_number(at, *self.surveys[at].first[shape])

    def _not_a_number(self, at: int, line: int, cell: str) -> Problem:
        name = self.header.names[at]
        advice = "Correct it, or leave the cell empty."
        if at in self.roles.features and not self._numbers_only():
            advice = f"Correct it, or use categories={name} if the column is not numbers."
        cause = (
            "is too large"
            if shape_of(cell) in ("whole", "point") and "e" in cell.lower()
            else "is not a number"
        )
        return at_line(line, f"{show(cell)} {cause}, in the number column {show(name)}. {advice}")

    def _check_new_classes(self) -> None:
        """In a session that takes any class, a slip must not become one."""
        at = self.roles.fields.get("y")
        known = self.reading.labels
        if at is None or known is None or not self.reading.open_labels:
            return
        if at in self.roles.categories:
            return
        survey, name = self.surveys[at], self.header.names[at]
        worded = any(isinstance(label, str) for label in known) if known else survey.mostly_words
        for shape in ("missing",) if worded else ("missing", "word", "dressed"):
            line, cell = survey.first.get(shape, (0, ""))
            if line and cell not in known and not (worded and cell.lower() == "none"):
                what = "marks a missing label" if shape == "missing" else "is a word among numbers"
                raise at_line(
                    line,
                    f"{show(cell)} in the column {show(name)} {what}. "
                    f"Correct it, or use categories={name} if it is a class.",
                )

    def _field(
        self, field: str, at: int, cells: Cells, lines: Sequence[int], choices: Choices
    ) -> list[Any]:
        if field == "id":
            return [cell or None for cell in cells]
        if field == "time":
            numbers = (read_number(cell, self.decimal or ".") for cell in cells)
            return [
                (None if cell.lower() in MISSING else cell) if number is None else number
                for cell, number in zip(cells, numbers, strict=True)
            ]
        if field in _NUMBER_FIELDS or (field == "y" and self.reading.labels is None):
            numbers_read = self._numbers(at, cells, lines)
            return [float(n) if isinstance(n, bool) else n for n in numbers_read]
        values = [choices.read(cell) if cell else None for cell in cells]
        if field == "y" and self.reading.open_labels and at not in self.roles.categories:
            for value in dict.fromkeys(values):
                if isinstance(value, str):
                    refuse_fraction(value, lines[values.index(value)], self.reading, self.decimal)
        return values

    def _feature(self, at: int, cells: Cells, lines: Sequence[int], labels: Choices) -> list[Any]:
        kind = self.kinds[at]
        if kind in ("category", "text"):
            return [cell or None for cell in cells]
        if kind == "votes":
            return [labels.read(cell) if cell else None for cell in cells]
        if kind == "point":
            points = [read_integer(cell) for cell in cells]
            return [c or None if p is None else p for c, p in zip(cells, points, strict=True)]
        return self._numbers(at, cells, lines)

    def _numbers(self, at: int, cells: Cells, lines: Sequence[int]) -> list[Any]:
        if self.decimal != "," and (plain := read_plain_numbers(cells)):
            return plain
        values: dict[str, float | bool | None] = dict.fromkeys(cells)
        for cell in values:
            value = read_number(cell, self.decimal or ".")
            values[cell] = BOOLEANS.get(cell.lower()) if value is None else value
            if values[cell] is None and cell.lower() not in MISSING:
                raise self._not_a_number(at, lines[cells.index(cell)], cell)
        return [values[cell] for cell in cells]

    def _vectors(self, features: list[list[Any]]) -> list[Any]:
        rows = zip(*features, strict=True)
        if self.reading.reads == "point":
            return [row[0] for row in rows]
        if self.roles.in_order:
            return [[float(v) if isinstance(v, bool) else v for v in row] for row in rows]
        names = list(self.roles.features.values())
        if not any(None in column for column in features):
            return [dict(zip(names, row, strict=True)) for row in rows]
        return [
            {name: value for name, value in zip(names, row, strict=True) if value is not None}
            for row in rows
        ]


def _transposed(block: list[Record]) -> tuple[list[int], list[Cells]]:
    return [line for line, _ in block], list(zip(*(cells for _, cells in block), strict=True))
