"""A table's cells to the values of a batch, a column at a time."""

import unicodedata
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from regretless.errors import show
from regretless.features.batch import Batch, Categories, Column, DateOrder, NamedRows
from regretless.features.cells import (
    BOOLEANS,
    Choices,
    is_gap,
    read_amount,
    read_integer,
    read_number,
    shape_of,
)
from regretless.features.dates import iso_text
from regretless.features.reading import Reading
from regretless.formats.faults import fraction_fault
from regretless.formats.options import advised
from regretless.formats.table import arrow
from regretless.formats.table.grid import Grid, first_rows
from regretless.formats.table.roles import Roles

NUMBER_FIELDS = ("reward", "probability", "probabilities", "best_reward", "weight")

Numbers = NDArray[np.float64]  # NaN where one is missing


def not_a_number(cell: str, column: str, may_be_words: bool) -> str:
    cause = {
        "word": "is not a number",
        "dressed": "is not a plain finite number",
        "comma": "has a comma as its decimal mark, which needs decimal=comma",
    }.get(shape_of(cell), "is too large or has the wrong decimal mark")
    advice = (
        f", or use categories={advised(column)} if the column is not numbers"
        if may_be_words
        else ""
    )
    return f"{show(cell)} in the number column {show(column)} {cause}. Correct it{advice}."


class Dialect(NamedTuple):
    """How a table's text spells its values. Columns are given by position.

    dates: the order of day and month in each column of times, where it has been shown or told.
    clocks: columns of times in which a bare date is midnight, as others have a time of day.
    accounts: columns in an accounting format, where a lone dash is 0.
    """

    decimal: str = "."
    dates: Mapping[int, DateOrder | None] = {}
    clocks: frozenset[int] = frozenset()
    accounts: frozenset[int] = frozenset()


class Conversion:
    """Converts a file's grids, and remembers the classes that it has met from one to the next."""

    def __init__(self, names: list[str], roles: Roles, reading: Reading, dialect: Dialect) -> None:
        self._names = names
        self._roles = roles
        self.reading = reading
        self.dialect = dialect
        self._decimal = decimal = dialect.decimal
        self._labels = Choices(reading.labels or (), reading.open_labels, decimal)
        self._arms = Choices(reading.arms, decimal=decimal)
        self._classes = {label for label in reading.labels or () if isinstance(label, str)}
        self._spellings = {_spelling(label): label for label in sorted(self._classes)}

    def batch(self, grid: Grid, kinds: Mapping[int, str | None]) -> Batch:
        roles = self._roles
        columns = {
            field: self._nested(grid, at)
            if kinds.get(at) == "nested"
            else self._field(field, grid, at)
            for field, at in roles.fields.items()
        }
        if roles.features:
            columns[roles.vector] = vectors = self._vectors(grid, kinds)
            is_log = not roles.fields.keys().isdisjoint(("arm", "ranking"))
            nested = (name for at, name in roles.features.items() if kinds.get(at) == "nested")
            if is_log and "x" in nested and isinstance(vectors, NamedRows):
                columns["x"] = [_unwrapped(vectors.cell(row)) for row in range(len(grid))]
        return Batch(len(grid), columns, lines=grid.places.tolist() if grid.is_text else None)

    def _field(self, field: str, grid: Grid, at: int) -> Column:
        if field == "unit":
            return _mapped(grid.coded(at), _unit).cells()
        if field in ("id", "ranking"):
            return grid.coded(at).cells()
        if field == "time":
            return _mapped(grid.coded(at), partial(self._time_field, at)).cells()
        if field in NUMBER_FIELDS or (field == "y" and self.reading.labels is None):
            return _with_nulls(self._numbers(grid, at)[0])
        choices = self._arms if field == "arm" else self._labels
        is_open = field == "y" and self.reading.open_labels
        keeps_strings = is_open and grid.holds_strings(at)
        labels = _mapped(grid.coded(at), choices.spelled if keeps_strings else choices.read)
        if is_open and at not in self._roles.categories:
            for row, label in sorted(zip(first_rows(labels), labels.values, strict=True)):
                if isinstance(label, str) and label not in self._classes:
                    self._admit_class(label, grid, row, at)
        if labels.codes.min() >= 0 and set(map(type, labels.values)) in ({int}, {bool}):
            return np.array(labels.values)[labels.codes]
        return labels.cells()

    def _nested(self, grid: Grid, at: int) -> list[Any]:
        if grid.is_typed:
            return arrow.to_json_values(grid.table.column(at), self._names[at])
        return [orjson.loads(text) if text else None for text in arrow.to_list(grid.texts(at))]

    def _admit_class(self, label: str, grid: Grid, row: int, at: int) -> None:
        if cause := fraction_fault(label, self.reading, self._decimal):
            raise grid.fault(row, cause)
        other = self._spellings.setdefault(_spelling(label), label)
        if other != label:
            raise grid.fault(
                row,
                f"the labels {show(label)} and {show(other)} are nearly the same. Spell "
                f"them alike, or use categories={advised(self._names[at])} if they are two "
                "classes.",
            )
        self._classes.add(label)
        self.reading.limits.enforce("max_classes", len(self._classes), "Classes")

    def _time_field(self, at: int, cell: str) -> float | str | None:
        time = self._time(at, cell)
        seconds = read_number(cell, self._decimal) if time == cell else None
        return time if seconds is None else seconds

    def _time(self, at: int, cell: str) -> str | None:
        """A word that is no time, such as "never", stays as it is."""
        if is_gap(cell):
            return None
        return iso_text(cell, self.dialect.dates.get(at), at in self.dialect.clocks) or cell

    def _vectors(self, grid: Grid, kinds: Mapping[int, str | None]) -> Column:
        roles, reading = self._roles, self.reading
        if reading.reads == "point":
            return _mapped(grid.coded(next(iter(roles.features))), _point).cells()
        if roles.in_order and reading.reads == "votes":
            votes = (_mapped(grid.coded(at), self._labels.read).cells() for at in roles.features)
            return list(map(list, zip(*votes, strict=True)))
        if roles.in_order:
            numbers = [self._numbers(grid, at)[0] for at in roles.features]
            return _with_nulls(_side_by_side(numbers, len(grid)))
        columns = {name: self._feature(kinds[at], grid, at) for at, name in roles.features.items()}
        numbers = [column for column in columns.values() if isinstance(column, np.ndarray)]
        coded = {name: c for name, c in columns.items() if isinstance(c, Categories)}
        nulls = reading.nulls and reading.dimension is None
        if nulls:  # in every column alike, as one that is still empty has no kind to go by
            coded = {name: _absent_as_null(column) for name, column in coded.items()}
        return NamedRows(list(columns), _side_by_side(numbers, len(grid)), coded, nulls)

    def _feature(self, kind: str | None, grid: Grid, at: int) -> Numbers | Categories:
        if kind in ("category", "text") or (kind == "time" and grid.is_typed):
            return grid.coded(at)
        if kind == "time":
            codes, times = _mapped(grid.coded(at), partial(self._time, at))
            is_absent = np.array([*(time is None for time in times), True])
            return Categories(np.where(is_absent[codes], -1, codes), times).take(slice(None))
        if kind == "votes":
            return _mapped(grid.coded(at), self._labels.read)
        if kind == "nested":
            return Categories(np.arange(len(grid), dtype=np.int32), self._nested(grid, at))
        if kind is None:  # nothing but gaps so far, so it may yet hold anything
            return Categories(np.full(len(grid), -1, np.int32), [])
        numbers, booleans = self._numbers(grid, at)
        if not len(booleans):
            return numbers
        # Booleans keep their type, so the column becomes a list of its distinct values.
        is_number = ~np.isnan(numbers)
        is_number[booleans] = False
        distinct, positions = np.unique(numbers[is_number], return_inverse=True)
        values = [False, True, *distinct.tolist()]
        codes = np.full(len(grid), -1, np.int32)
        codes[is_number], codes[booleans] = positions + 2, numbers[booleans]
        return Categories(codes, values).take(slice(None))

    def _numbers(self, grid: Grid, at: int) -> tuple[Numbers, NDArray[Any]]:
        """A column of numbers, and the rows in which 0 or 1 stands for a boolean."""
        numbers = grid.numbers(at, self._decimal)
        rows, others = grid.others(at, self._decimal)
        if not others.values:
            return numbers, rows[:0]
        is_account = at in self.dialect.accounts
        values = [read_amount(cell, self._decimal, is_account) for cell in others.values]
        faults = []
        for code, cell in enumerate(others.values):
            if values[code] is None and not is_gap(cell):
                values[code] = BOOLEANS.get(cell.lower())
                faults += [code] if values[code] is None else []
        if faults:
            first = int(np.isin(others.codes, faults).argmax())
            may_be_words = self._roles.may_be_words and at in self._roles.features
            cause = not_a_number(others.values[others.codes[first]], self._names[at], may_be_words)
            raise grid.fault(int(rows[first]), cause)
        numbers = numbers.copy()
        numbers[rows] = np.array([*values, None], np.float64)[others.codes]
        is_boolean = np.array([*(type(value) is bool for value in values), False])
        return numbers, rows[is_boolean[others.codes]]


def _mapped(column: Categories, read: Callable[[str], Any]) -> Categories:
    return Categories(column.codes, list(map(read, column.values)))


def _unwrapped(context: dict[str, Any]) -> Any:
    """A log's column x is the context itself, as live calls send it, and not one of its fields."""
    others = dict(context)
    x = others.pop("x", None)
    if not others:
        return x
    return context if isinstance(x, list) else (x or {}) | others


def _absent_as_null(column: Categories) -> Categories:
    absent = column.codes < 0
    if not absent.any():
        return column
    return Categories(np.where(absent, len(column.values), column.codes), [*column.values, None])


def _unit(cell: str) -> str:
    """pandas writes 17 as 17.0 in a column with gaps, and live pulls must find the same unit."""
    whole = cell.removesuffix(".0")
    return whole if whole.isdecimal() else cell


def _point(cell: str) -> int | str:
    point = read_integer(cell)
    return cell if point is None else point


def _side_by_side(columns: list[Numbers], count: int) -> Numbers:
    matrix = np.empty((count, len(columns)))
    step = max(2**16 // max(len(columns), 1), 2**10)  # rows that stay in the CPU's cache
    for start in range(0, count, step):
        for at, column in enumerate(columns):
            matrix[start : start + step, at] = column[start : start + step]
    return matrix


def _with_nulls(numbers: Numbers) -> Column:
    """The array, or if a number is missing, a list with None in its place."""
    missing = np.isnan(numbers)
    if not missing.any():
        return numbers
    objects = numbers.astype(object)
    objects[missing] = None
    return list(objects.tolist())


def _spelling(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")
