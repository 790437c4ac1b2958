"""A call's rounds, field by field. A single round is a batch of one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.errors import Problem


class SparseRows(NamedTuple):
    """A CSR matrix in its sender's dtypes: `indptr` starts at 0 and never falls, and each row's
    indices strictly ascend, from 0 up to below `width` where that is known."""

    indptr: NDArray[Any]
    indices: NDArray[Any]
    values: NDArray[Any]
    width: int | None = None


# A list holds JSON values, None where a row leaves the field out. An array holds numbers or
# booleans in native byte order, one row of a matrix or one entry of a vector for each round.
Column = list[Any] | NDArray[Any] | SparseRows


def cell(column: Column, row: int) -> Any:
    """One row of a column, as the JSON value that a single call would have carried."""
    if isinstance(column, list):
        return column[row]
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
    if not isinstance(column, SparseRows):
        return column[chosen]
    starts = column.indptr[chosen].astype(np.int64)
    lengths = column.indptr[chosen + 1].astype(np.int64) - starts
    indptr = np.concatenate(([0], np.cumsum(lengths)))
    entries = np.repeat(starts - indptr[:-1], lengths) + np.arange(indptr[-1])
    return SparseRows(indptr, column.indices[entries], column.values[entries], column.width)


def _between(column: Column, start: int, stop: int) -> Column:
    if not isinstance(column, SparseRows):
        return column[start:stop]
    indptr = column.indptr[start : stop + 1]
    entries = slice(indptr[0], indptr[-1])
    return SparseRows(
        indptr - indptr[0], column.indices[entries], column.values[entries], column.width
    )


@dataclass(slots=True)
class Batch:
    """`count` rounds. `lines` are their line numbers, if they came from a text file."""

    count: int
    columns: dict[str, Column]
    single: bool = False
    lines: Sequence[int] | None = None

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
        return Batch(len(rows), columns, self.single)

    def between(self, start: int, stop: int) -> "Batch":
        columns = {field: _between(column, start, stop) for field, column in self.columns.items()}
        return Batch(stop - start, columns)

    def locate(self, problem: Problem) -> None:
        """Put the row at fault into the problem's own words."""
        if self.single:
            problem.row = None
        elif problem.row is not None and self.lines is not None:
            problem.extra["line"] = line = int(self.lines[problem.row])
            problem.detail = f"Line {line}: {problem.detail}"
        elif problem.row is not None:
            problem.detail = f"Row {problem.row} (counting from 0): {problem.detail}"
