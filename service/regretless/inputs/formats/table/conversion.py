"""A table's cells to JSON values, a column at a time."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from regretless.errors import Problem, show
from regretless.inputs.batch import Batch, Column
from regretless.inputs.formats.context import Reading
from regretless.inputs.formats.faults import at_line, refuse_fraction
from regretless.inputs.formats.table.cells import (
    BOOLEANS,
    MISSING,
    Choices,
    read_integer,
    read_number,
    read_plain_numbers,
    shape_of,
)
from regretless.inputs.formats.table.roles import Roles

NUMBER_FIELDS = ("reward", "probability", "best_reward")

Cells = Sequence[str]
Block = tuple[list[int], list[Cells]]  # each row's line, and the columns


def not_a_number(line: int, cell: str, column: str, may_be_words: bool) -> Problem:
    cause = {
        "word": "is not a number",
        "dressed": "is not a plain finite number",
    }.get(shape_of(cell), "is too large or has the wrong decimal mark")
    advice = f", or use categories={column} if the column is not numbers" if may_be_words else ""
    return at_line(
        line, f"{show(cell)} in the number column {show(column)} {cause}. Correct it{advice}."
    )


class Conversion:
    """It remembers the classes that it has met, from one batch of a file to the next."""

    def __init__(self, names: list[str], roles: Roles, reading: Reading, decimal: str) -> None:
        self._names = names
        self._roles = roles
        self._reading = reading
        self._decimal = decimal
        self._labels = Choices(reading.labels or (), reading.open_labels, decimal)
        self._arms = Choices(reading.arms, decimal=decimal)
        self._classes = {label for label in reading.labels or () if isinstance(label, str)}
        self._spellings = {_spelling(label): label for label in sorted(self._classes)}

    def batch(self, blocks: Iterable[Block], kinds: Mapping[int, str | None]) -> Batch:
        roles = self._roles
        all_lines: list[int] = []
        fields: dict[str, list[Any]] = {field: [] for field in roles.fields}
        vectors: list[Any] = []
        for lines, columns in blocks:
            all_lines += lines
            for field, at in roles.fields.items():
                fields[field] += self._field(field, at, columns[at], lines)
            features = [self._feature(kinds[at], at, columns[at], lines) for at in roles.features]
            vectors += self._vectors(features)
        if roles.features:
            fields[roles.vector] = vectors
        return Batch(len(all_lines), dict[str, Column](fields), lines=all_lines)

    def _field(self, field: str, at: int, cells: Cells, lines: list[int]) -> list[Any]:
        if field == "id":
            return [cell or None for cell in cells]
        if field == "time":
            return list(map(self._time, cells))
        if field in NUMBER_FIELDS or (field == "y" and self._reading.labels is None):
            return _without_booleans(self._numbers(at, cells, lines))
        choices = self._arms if field == "arm" else self._labels
        values = [choices.read(cell) if cell else None for cell in cells]
        if field == "y" and self._reading.open_labels and at not in self._roles.categories:
            for value, line in zip(values, lines, strict=True):
                if isinstance(value, str) and value not in self._classes:
                    self._admit_class(value, line, self._names[at])
        return values

    def _admit_class(self, label: str, line: int, column: str) -> None:
        refuse_fraction(label, line, self._reading, self._decimal)
        other = self._spellings.setdefault(_spelling(label), label)
        if other != label:
            raise at_line(
                line,
                f"the labels {show(label)} and {show(other)} are nearly the same. Spell "
                f"them alike, or use categories={column} if they are two classes.",
            )
        self._classes.add(label)
        self._reading.limits.enforce("max_classes", len(self._classes), "Classes")

    def _time(self, cell: str) -> float | str | None:
        seconds = read_number(cell, self._decimal)
        if seconds is not None:
            return seconds
        return None if cell.lower() in MISSING else cell

    def _feature(self, kind: str | None, at: int, cells: Cells, lines: list[int]) -> list[Any]:
        if kind in ("category", "text"):
            return [cell or None for cell in cells]
        if kind == "votes":
            return [self._labels.read(cell) if cell else None for cell in cells]
        if kind == "point":
            points = zip(cells, map(read_integer, cells), strict=True)
            return [cell or None if point is None else point for cell, point in points]
        return self._numbers(at, cells, lines)

    def _numbers(self, at: int, cells: Cells, lines: list[int]) -> list[Any]:
        filled = list(filter(None, cells))
        if plain := read_plain_numbers(filled, self._decimal):
            numbers = iter(plain)
            return (
                plain if len(plain) == len(cells) else [next(numbers) if c else None for c in cells]
            )
        values: dict[str, float | bool | None] = dict.fromkeys(cells)
        for cell in values:
            number = read_number(cell, self._decimal)
            values[cell] = BOOLEANS.get(cell.lower()) if number is None else number
            if values[cell] is None and cell.lower() not in MISSING:
                may_be_words = self._roles.may_be_words and at in self._roles.features
                raise not_a_number(lines[cells.index(cell)], cell, self._names[at], may_be_words)
        return [values[cell] for cell in cells]

    def _vectors(self, features: list[list[Any]]) -> list[Any]:
        rows = zip(*features, strict=True)
        if self._reading.reads == "point":
            return [row[0] for row in rows]
        if self._roles.in_order:
            return list(map(list if self._reading.reads == "votes" else _without_booleans, rows))
        names = list(self._roles.features.values())
        if not any(None in column for column in features):
            return [dict(zip(names, row, strict=True)) for row in rows]
        return [
            {name: value for name, value in zip(names, row, strict=True) if value is not None}
            for row in rows
        ]


def _spelling(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def _without_booleans(values: Iterable[Any]) -> list[Any]:
    return [float(value) if isinstance(value, bool) else value for value in values]
