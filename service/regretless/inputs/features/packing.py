"""Numbers into `Rows`: checked, normalised and given their intercept, in one pass."""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.limits import MAX_MAGNITUDE, Limits
from regretless.numerics.kernels import Columns, Floats, Ints, kernel, subroutine
from regretless.numerics.rows import Rows

UNKNOWN = -1  # a column that counts in the norm and is then left out
_BLOCK_VALUES = 2**16  # converted to float64 at a time, to stay in cache
_SQUARE_UNDERFLOWS = 1e-140


class Transform(NamedTuple):
    unit: bool
    intercept: int  # its column, or -1


class OutOfRange(Exception):
    """The value at this flat `position` is NaN, infinite or too large."""

    def __init__(self, position: int) -> None:
        self.position = position


def pack_dense(matrix: NDArray[Any], transform: Transform, limits: Limits) -> Rows:
    count, width = matrix.shape
    entries = matrix.size if matrix.size <= _BLOCK_VALUES else int(np.count_nonzero(matrix))
    rows = _allocate(count, entries, limits)
    step = max(1, _BLOCK_VALUES // width)
    for start in range(0, count, step):
        block = matrix[start : start + step].astype(np.float64, order="C").ravel()
        bad = _pack_dense(block, width, rows.indptr[start:], rows.indices, rows.values, *transform)
        if bad >= 0:
            raise OutOfRange(start * width + bad)
    return rows


def pack_sparse(
    indptr: Any, indices: Any, values: Any, transform: Transform, limits: Limits
) -> Rows:
    rows = _allocate(len(indptr) - 1, len(values), limits)
    source = np.array(indptr, np.int64), np.array(indices, np.int32), np.array(values, np.float64)
    bad = _pack_sparse(*source, *rows, *transform)
    if bad >= 0:
        raise OutOfRange(bad)
    return rows


def _allocate(count: int, entries: int, limits: Limits) -> Rows:
    limits.enforce("max_batch_values", entries, "Features in the batch", "Send smaller batches")
    room = entries + count
    return Rows(np.zeros(count + 1, np.int64), np.empty(room, np.int32), np.empty(room))


@subroutine
def _out_of_range(value: float) -> bool:
    return not abs(value) <= MAX_MAGNITUDE


@subroutine
def _normalise(values: Floats, start: int, stop: int) -> None:
    largest = 0.0
    for k in range(start, stop):
        largest = max(largest, abs(values[k]))
    if largest == 0:
        return
    total = 0.0
    for k in range(start, stop):
        if largest < _SQUARE_UNDERFLOWS:
            values[k] /= largest
        total += values[k] * values[k]
    length = sqrt(total)
    for k in range(start, stop):
        values[k] /= length


@kernel
def _pack_dense(
    source: Floats,
    width: int,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    unit: bool,
    intercept: int,
) -> int:
    end = indptr[0]
    for row in range(len(source) // width):
        for column, value in enumerate(source[row * width : (row + 1) * width]):
            if value != 0:
                if _out_of_range(value):
                    return row * width + column
                indices[end], values[end] = column, value
                end += 1
        if unit:
            _normalise(values, indptr[row], end)
        if intercept >= 0:
            indices[end], values[end] = intercept, 1.0
            end += 1
        indptr[row + 1] = end
    return -1


@kernel
def _pack_sparse(
    source_indptr: Ints,
    source_indices: Columns,
    source: Floats,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    unit: bool,
    intercept: int,
) -> int:
    end = 0
    for row in range(len(indptr) - 1):
        start, stop = source_indptr[row], source_indptr[row + 1]
        for k in range(start, stop):
            if _out_of_range(source[k]):
                return k
            if source[k] == 0:
                source_indices[k] = UNKNOWN  # so that a list and its sparse form pack alike
        if unit:
            _normalise(source, start, stop)
        for k in range(start, stop):
            if source_indices[k] != UNKNOWN:
                indices[end], values[end] = source_indices[k], source[k]
                end += 1
        if intercept >= 0:
            indices[end], values[end] = intercept, 1.0
            end += 1
        indptr[row + 1] = end
    return -1
