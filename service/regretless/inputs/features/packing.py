"""Numbers into `Rows`: checked, normalised and given their intercept, in one pass."""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.limits import MAX_MAGNITUDE, Limits
from regretless.numerics.kernels import Columns, Floats, Ints, Matrix, kernel, subroutine
from regretless.numerics.rows import Rows

UNKNOWN = -1  # a column that counts in the norm and is then left out
_BLOCK_VALUES = 2**16  # converted to float64 at a time, to stay in cache
_SQUARE_UNDERFLOWS = 1e-140


class Transform(NamedTuple):
    unit: bool
    intercept: int  # its column, or -1
    nulls: bool = False  # whether NaN is allowed, for a value that is unknown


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
    rows = _allocate(count, len(values), limits)
    source = Rows(np.array(indptr, np.int64), rows.indices[count:], rows.values[count:])
    source.indices[:], source.values[:] = indices, values
    return _pack_in_place(source, rows, transform, hashed)


def pack_templates(
    templates: Rows,
    cells: NDArray[np.int32],
    numbers: NDArray[np.float64],
    sources: Ints,
    entries: int,
    transform: Transform,
    limits: Limits,
    hashed: range,
) -> Rows:
    """Rows of `entries` entries in all. Row r joins the templates `cells[:, r]`; those of a field
    with a source take their value from `numbers[r, source]`."""
    count = len(numbers)
    rows = _allocate(count, entries, limits)
    source = Rows(np.zeros(count + 1, np.int64), rows.indices[count:], rows.values[count:])
    _fill(*templates, cells.ravel(), np.require(numbers, np.float64, "CAW"), sources, *source)
    return _pack_in_place(source, rows, transform, hashed)


def join(blocks: list[Rows]) -> Rows:
    if len(blocks) == 1:
        return blocks[0]
    lengths = np.concatenate([[0], *(np.diff(block.indptr) for block in blocks)])
    indices = np.concatenate([block.indices[: block.indptr[-1]] for block in blocks])
    values = np.concatenate([block.values[: block.indptr[-1]] for block in blocks])
    return Rows(np.cumsum(lengths), indices, values)


def check_entries(entries: int, limits: Limits) -> None:
    limits.enforce("max_batch_values", entries, "Features in the batch", "Send smaller batches")


def _pack_in_place(source: Rows, rows: Rows, transform: Transform, hashed: range) -> Rows:
    """`source` lies in the arrays of `rows`, one entry further on for each row. A row grows only
    by its intercept, so writing never overtakes reading."""
    if hashed:
        _merge_hashed(*source, hashed.start, np.zeros(len(hashed), np.int64))
    bad = _pack_sparse(*source, *rows, *transform)
    if bad >= 0:
        raise OutOfRange(bad)
    return rows


def _allocate(count: int, entries: int, limits: Limits) -> Rows:
    check_entries(entries, limits)
    room = entries + count
    return Rows(np.zeros(count + 1, np.int64), np.empty(room, np.int32), np.empty(room))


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
    source_indptr: Ints,
    source_indices: Columns,
    source: Floats,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    unit: bool,
    intercept: int,
    nulls: bool,
) -> int:
    end = 0
    for row in range(len(indptr) - 1):
        start, stop = source_indptr[row], source_indptr[row + 1]
        for k in range(start, stop):
            if _out_of_range(source[k]) and not (nulls and source[k] != source[k]):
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


@kernel
def _merge_hashed(indptr: Ints, indices: Columns, values: Floats, first: int, seen: Ints) -> None:
    """`seen` holds 1 + the latest entry in each hashed column. A merged entry is left as 0."""
    for row in range(len(indptr) - 1):
        for k in range(indptr[row], indptr[row + 1]):
            slot = indices[k] - first
            if 0 <= slot < len(seen):
                earlier = seen[slot] - 1
                if earlier >= indptr[row]:
                    total = values[earlier] + values[k]
                    values[earlier] = max(-MAX_MAGNITUDE, min(total, MAX_MAGNITUDE))
                    values[k] = 0.0
                else:
                    seen[slot] = k + 1


@kernel
def _fill(
    template_indptr: Ints,
    template_indices: Columns,
    template_values: Floats,
    cells: Columns,
    numbers: Matrix,
    sources: Ints,
    indptr: Ints,
    indices: Columns,
    values: Floats,
) -> None:
    count, end = len(numbers), 0
    for row in range(count):
        for field in range(len(sources)):
            template, source = cells[field * count + row], sources[field]
            for k in range(template_indptr[template], template_indptr[template + 1]):
                value = template_values[k]
                if source >= 0 and value == value:
                    value = numbers[row, source]
                indices[end], values[end] = template_indices[k], value
                end += 1
        indptr[row + 1] = end
