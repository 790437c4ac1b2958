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
    nulls: bool = False  # whether NaN stands for an unknown value, and a 0 that was sent is kept


class OutOfRange(Exception):
    """The value at this flat `position` is NaN, infinite or too large."""

    def __init__(self, position: int) -> None:
        self.position = position


def pack_dense(matrix: NDArray[Any], transform: Transform, limits: Limits) -> Rows:
    count, width = matrix.shape
    entries = matrix.size if matrix.size <= _BLOCK_VALUES else int(np.count_nonzero(matrix))
    rows = allocate(np.zeros(count + 1, np.int64), entries, limits)
    step = max(1, _BLOCK_VALUES // width)
    for start in range(0, count, step):
        block = matrix[start : start + step].astype(np.float64, order="C").ravel()
        target = rows.indptr[start:], rows.indices, rows.values
        bad = _pack_dense(block, width, *target, transform.unit, transform.intercept)
        if bad >= 0:
            raise OutOfRange(start * width + bad)
    return rows


def pack_sparse(
    indptr: Any,
    indices: Any,
    values: Any,
    transform: Transform,
    limits: Limits,
    hashed: range = range(0),
) -> Rows:
    """Entries that meet in one of the `hashed` columns are added up."""
    count = len(indptr) - 1
    rows = allocate(np.array(indptr, np.int64), len(values), limits)
    rows.indices[count:] = indices
    rows.values[count:] = values
    return pack_in_place(rows, transform, hashed)


def pack_row(
    indices: list[int], values: list[float], transform: Transform, limits: Limits, hashed: range
) -> Rows:
    """`pack_sparse` for one row whose values are in range. It takes the lists over."""
    if transform.unit or hashed or UNKNOWN in indices or not all(values):
        return pack_sparse([0, len(values)], indices, values, transform, limits, hashed)
    # With nothing to scale, merge or drop, calling the kernel would be most of the cost.
    check_entries(len(values), limits)
    if transform.intercept >= 0:
        indices.append(transform.intercept)
        values.append(1.0)
    indptr = np.array((0, len(values)), np.int64)
    return Rows(indptr, np.array(indices, np.int32), np.array(values, np.float64))


def join(blocks: list[Rows]) -> Rows:
    if len(blocks) == 1:
        return blocks[0]
    lengths = np.concatenate([[0], *(np.diff(block.indptr) for block in blocks)])
    indices = np.concatenate([block.indices[: block.indptr[-1]] for block in blocks])
    values = np.concatenate([block.values[: block.indptr[-1]] for block in blocks])
    return Rows(np.cumsum(lengths), indices, values)


def check_entries(entries: int, limits: Limits) -> None:
    limits.enforce("max_batch_values", entries, "Features in the batch", "Send smaller batches")


def pack_in_place(rows: Rows, transform: Transform, hashed: range) -> Rows:
    """The entries start one place further on for each row. A row grows only by its intercept, so
    as they are moved to the front, writing never overtakes reading."""
    if hashed:
        entries = rows.indices[rows.size :], rows.values[rows.size :]
        _merge_hashed(rows.indptr, *entries, hashed.start, np.zeros(len(hashed), np.int64))
    bad = _pack_sparse(*rows, *transform)
    if bad >= 0:
        raise OutOfRange(bad)
    return rows


def allocate(indptr: Ints, entries: int, limits: Limits) -> Rows:
    """Room for `entries` entries and an intercept in each row."""
    check_entries(entries, limits)
    room = entries + len(indptr) - 1
    return Rows(indptr, np.empty(room, np.int32), np.empty(room))


@subroutine
def _out_of_range(value: float) -> bool:
    return not abs(value) <= MAX_MAGNITUDE


@subroutine
def _normalise(values: Floats, start: int, stop: int) -> None:
    largest = 0.0
    for k in range(start, stop):
        if abs(values[k]) > largest:
            largest = abs(values[k])
    if largest == 0:
        return
    total = 0.0
    for k in range(start, stop):
        if largest < _SQUARE_UNDERFLOWS:
            values[k] /= largest
        if values[k] == values[k]:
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
    indptr: Ints, indices: Columns, values: Floats, unit: bool, intercept: int, nulls: bool
) -> int:
    count = len(indptr) - 1
    end, stop = 0, count
    for row in range(count):
        start, stop = stop, count + indptr[row + 1]
        row_indices, row_values = indices[start:stop], values[start:stop]
        for k, value in enumerate(row_values):
            if _out_of_range(value) and not (nulls and value != value):
                return start + k - count
            if value == 0 and not nulls:
                row_indices[k] = UNKNOWN  # so that a list and its sparse form pack alike
        if unit:
            _normalise(values, start, stop)
        for k, column in enumerate(row_indices):
            if column != UNKNOWN:
                indices[end], values[end] = column, row_values[k]
                end += 1
        if intercept >= 0:
            indices[end], values[end] = intercept, 1.0
            end += 1
        indptr[row + 1] = end
    return -1


@kernel
def _merge_hashed(indptr: Ints, indices: Columns, values: Floats, first: int, seen: Ints) -> None:
    """`seen` holds 1 + the latest entry in each hashed column. A merged entry is struck out."""
    for row in range(len(indptr) - 1):
        for k in range(indptr[row], indptr[row + 1]):
            slot = indices[k] - first
            if 0 <= slot < len(seen):
                earlier = seen[slot] - 1
                if earlier >= indptr[row]:
                    total = values[earlier] + values[k]
                    values[earlier] = max(-MAX_MAGNITUDE, min(total, MAX_MAGNITUDE))
                    indices[k], values[k] = UNKNOWN, 0.0
                else:
                    seen[slot] = k + 1
