"""Examples as learners see them: sparse rows, already normalised."""

from typing import NamedTuple

import numpy as np

from regretless.numerics.kernels import Columns, Floats, Ints, subroutine


class Rows(NamedTuple):
    """Row i is `indices[a:b]` and `values[a:b]`, with `a, b = indptr[i], indptr[i + 1]`.

    `indptr` need not start at 0. A row holds a column at most once, not always in ascending
    order, and may hold explicit zeros. Summing in stored order is what makes the bits repeatable.
    """

    indptr: Ints
    indices: Columns
    values: Floats

    @classmethod
    def of(cls, *dense: list[float]) -> "Rows":
        matrix = np.array(dense, np.float64)
        row, column = np.nonzero(matrix)
        indptr = np.searchsorted(row, np.arange(len(matrix) + 1))
        return cls(indptr, column.astype(np.int32), matrix[row, column])

    @property
    def size(self) -> int:
        return len(self.indptr) - 1

    def between(self, start: int, stop: int) -> "Rows":
        return Rows(self.indptr[start : stop + 1], self.indices, self.values)

    def dense(self, row: int, width: int) -> Floats:
        start, stop = self.indptr[row], self.indptr[row + 1]
        vector = np.zeros(width)
        vector[self.indices[start:stop]] = self.values[start:stop]
        return vector


@subroutine
def dot(weights: Floats, indices: Columns, values: Floats, start: int, stop: int) -> float:
    total = 0.0
    for k in range(start, stop):
        total += weights[indices[k]] * values[k]
    return total


@subroutine
def squared_norm(values: Floats, start: int, stop: int) -> float:
    total = 0.0
    for k in range(start, stop):
        total += values[k] * values[k]
    return total
