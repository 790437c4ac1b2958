"""A call's rounds, field by field. A single round is a batch of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.errors import Problem

Role = Literal["text", "categories", "time", "ignore"]  # the keys of `features` that list fields
DateOrder = Literal["day-first", "month-first"]


class Declared(NamedTuple):
    """What a file's reader decided or was told: its columns' roles, and the order of its dates."""

    roles: Mapping[str, Role]
    dates: DateOrder | None = None

    def __bool__(self) -> bool:
        return bool(self.roles or self.dates)


class SparseRows(NamedTuple):
    """A CSR matrix in its sender's dtypes: `indptr` starts at 0 and never falls, and each row's
    indices strictly ascend, from 0 up to below `width` where that is known."""

    indptr: NDArray[Any]
    indices: NDArray[Any]
    values: NDArray[Any]
    width: int | None = None


class Categories(NamedTuple):
    """A dictionary-encoded feature. Each row's code is a position in `values`, or -1 where the row
    leaves the feature out. The values are JSON: mostly strings, but also booleans or a mixture."""

    codes: NDArray[np.int32]
    values: list[Any]

    def cells(self) -> list[Any]:
        return list(map([*self.values, None].__getitem__, self.codes.tolist()))

    def take(self, rows: slice | NDArray[Any]) -> "Categories":
        """Some rows, with only the values that they use."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        absent = int(len(used) > 0 and used[0] < 0)
        values = [self.values[code] for code in used[absent:].tolist()]
        return Categories((codes - absent).astype(np.int32), values)


@dataclass(frozen=True, slots=True)
class NamedRows:
    """Objects of named features, stored by column, as a table has them.

    names: every feature, in the table's order.
    numbers: a matrix with a column for each of `number_names`, and NaN where one is missing.
    categories: the other features, by name.
    nulls: whether a missing number stands for null, and not for a name that the row leaves out.
    """

    names: list[str]
    numbers: NDArray[np.float64]
    categories: dict[str, Categories]
    nulls: bool = False

    @property
    def number_names(self) -> list[str]:
        return [name for name in self.names if name not in self.categories]

    @property
    def nbytes(self) -> int:
        """About the size of the plain form."""
        coded = self.categories.values()
        return self.numbers.nbytes + sum(
            codes.nbytes + sum(len(str(value)) + 3 for value in values) for codes, values in coded
        )

    def take(self, rows: slice | NDArray[Any]) -> "NamedRows":
        categories = {name: column.take(rows) for name, column in self.categories.items()}
        return replace(self, numbers=self.numbers[rows], categories=categories)

    def cell(self, row: int) -> dict[str, Any]:
        numbers = iter(self.numbers[row].tolist())
        found = {}
        for name in self.names:
            if column := self.categories.get(name):
                if (code := column.codes[row]) >= 0:
                    found[name] = column.values[code]
            elif (number := next(numbers)) == number:
                found[name] = number
            elif self.nulls:
                found[name] = None
        return found

    def to_plain(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """The form that is stored: a JSON header, and the arrays `numbers` and `codes`."""
        values = {name: column.values for name, column in self.categories.items()}
        codes = np.array([column.codes for column in self.categories.values()], np.int32)
        header = {"names": self.names, "values": values, "nulls": self.nulls}
        codes = codes.reshape(len(values), len(self.numbers))
        return header, {"numbers": self.numbers, "codes": codes}

    @classmethod
    def from_plain(cls, header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> "NamedRows":
        """Raises `ValueError`, `TypeError` or `KeyError` if the parts do not fit, as an import's
        may not."""
        names, values = header["names"], dict(header["values"])
        numbers, codes = arrays["numbers"], arrays["codes"]
        count, width = numbers.shape
        fits = (
            type(names) is list
            and all(type(name) is str for name in names)
            and len({*names, *values}) == len(set(names)) == len(names) == width + len(values)
            and numbers.dtype == np.float64
            and codes.dtype == np.int32
            and codes.shape == (len(values), count)
        )
        categories = dict(zip(values, map(Categories, codes, values.values()), strict=True))
        if not fits or not all(
            type(known) is list and ((used >= -1) & (used < len(known))).all()
            for used, known in categories.values()
        ):
            raise ValueError("its named features do not fit together")
        return cls(names, numbers, categories, bool(header["nulls"]))


# A list holds JSON values, None where a row leaves the field out. An array holds numbers or
# booleans in native byte order, one row of a matrix or one entry of a vector for each round.
Column = list[Any] | NDArray[Any] | SparseRows | NamedRows


def cell(column: Column, row: int) -> Any:
    """One row of a column, as the JSON value that a single call would have carried."""
    if isinstance(column, list):
        return column[row]
    if isinstance(column, NamedRows):
        return column.cell(row)
    if isinstance(column, SparseRows):
        entries = slice(column.indptr[row], column.indptr[row + 1])
        positions = map(str, column.indices[entries].tolist())
        return dict(zip(positions, _numbers(column.values[entries]), strict=True))
    return _numbers(column[row]) if column.ndim > 1 else column[row].item()


def _numbers(array: NDArray[Any]) -> Any:
    return (array.astype(np.uint8) if array.dtype == bool else array).tolist()


def take(column: Column, rows: Sequence[int]) -> Column:
    if isinstance(column, list):
        return [column[row] for row in rows]
    chosen = np.asarray(rows, np.int64)
    if isinstance(column, NamedRows):
        return column.take(chosen)
    if not isinstance(column, SparseRows):
        return column[chosen]
    starts = column.indptr[chosen].astype(np.int64)
    lengths = column.indptr[chosen + 1].astype(np.int64) - starts
    indptr = np.concatenate(([0], np.cumsum(lengths)))
    entries = np.repeat(starts - indptr[:-1], lengths) + np.arange(indptr[-1])
    return SparseRows(indptr, column.indices[entries], column.values[entries], column.width)


def _between(column: Column, start: int, stop: int) -> Column:
    if isinstance(column, NamedRows):
        return column.take(slice(start, stop))
    if not isinstance(column, SparseRows):
        return column[start:stop]
    indptr = column.indptr[start : stop + 1]
    entries = slice(indptr[0], indptr[-1])
    return SparseRows(
        indptr - indptr[0], column.indices[entries], column.values[entries], column.width
    )


@dataclass(slots=True)
class Batch:
    """`count` rounds.

    lines: their line numbers, if they came from a text file.
    declared: for the session to keep, so that later calls are read alike.
    notes: sentences for the reply, on what the reader left out or chose.
    unread: the rows of the file that were refused and skipped, by their position among all.
    """

    count: int
    columns: dict[str, Column]
    single: bool = False
    lines: Sequence[int] | None = None
    declared: Declared | None = None
    notes: Sequence[str] = ()
    unread: Mapping[int, Problem] = field(default_factory=dict)

    def cells(self, field: str) -> list[Any]:
        """A field's JSON value in every row, None where it is absent."""
        column = self.columns.get(field)
        if column is None:
            return [None] * self.count
        if isinstance(column, list):
            return column
        if isinstance(column, np.ndarray) and column.ndim == 1:
            return list(column.tolist())
        return [cell(column, row) for row in range(self.count)]

    def select(self, rows: Sequence[int]) -> "Batch":
        columns = {field: take(column, rows) for field, column in self.columns.items()}
        return Batch(len(rows), columns, self.single, declared=self.declared)

    def between(self, start: int, stop: int) -> "Batch":
        columns = {field: _between(column, start, stop) for field, column in self.columns.items()}
        return Batch(stop - start, columns)

    def locate(self, problem: Problem) -> None:
        """Put the row at fault into the problem's own words."""
        if self.single:
            problem.row = None
        else:
            locate(problem, self.lines, are_lines=self.lines is not None)


def locate(problem: Problem, places: Sequence[int] | NDArray[Any] | None, are_lines: bool) -> None:
    """Start a problem's detail with where its row is. `places` are the rows' lines in a text file,
    or their positions in another, if these rows are not all of it."""
    if problem.row is None:
        return
    place = int(problem.row if places is None else places[problem.row])
    problem.extra["cause"] = problem.detail
    if are_lines:
        problem.extra["line"] = place
    problem.detail = placed(problem.detail, place, are_lines)


def placed(cause: str, place: int, is_line: bool) -> str:
    return f"Line {place}: {cause}" if is_line else f"Row {place} (counting from 0): {cause}"
