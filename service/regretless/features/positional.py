"""Features known by position: lists, their sparse form, matrices and points."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regretless.errors import Invalid, show
from regretless.features.batch import Column, NamedRows, SparseRows
from regretless.features.packing import OutOfRange, Transform, pack_dense, pack_sparse
from regretless.features.values import NUMBER_TYPES, describe, not_a_number
from regretless.limits import Limits
from regretless.numerics.rows import Rows

_LAST_POINT = 2**31


def dimension_of(column: Column) -> int | None:
    """The dimension that a column would fix, or None if it starts with named features."""
    if isinstance(column, list):
        return len(column[0]) if isinstance(column[0], list) else None
    if isinstance(column, np.ndarray):
        return int(column.shape[1])
    return column.width if isinstance(column, SparseRows) else None


def pack_points(xs: list[Any]) -> Rows:
    """Each point's index as the one entry of its row."""
    for row, x in enumerate(xs):
        if type(x) not in NUMBER_TYPES or not 0 <= x < _LAST_POINT or x % 1:
            raise Invalid(f"x must be a point's index from 0, not {describe(x)}.", row=row)
    count = len(xs)
    return Rows(np.arange(count + 1), np.zeros(count, np.int32), np.array(xs, np.float64))


def pack_positional(
    column: Column, field: str, dimension: int, transform: Transform, limits: Limits
) -> tuple[Rows, Column]:
    """The rows, and the column in the form that is cheapest to log."""
    if isinstance(column, NamedRows):  # a table whose header holds positions
        column = [column.cell(row) for row in range(len(column.numbers))]
    if isinstance(column, list) and all(type(x) is list for x in column):
        for row, x in enumerate(column):
            _check_list(x, field, dimension, row)
        column = _matrix(column, dimension)
    if isinstance(column, np.ndarray):
        _check_length(column.shape[1], field, dimension, 0)
        try:
            return pack_dense(column, transform, limits), column
        except OutOfRange as error:
            row, position = divmod(error.position, dimension)
            raise not_a_number(f"{field}[{position}]", float(column[row, position]), row) from None
    sparse = _gather(column, field, dimension) if isinstance(column, list) else column
    _check_width(sparse, field, dimension)
    try:
        return pack_sparse(sparse.indptr, sparse.indices, sparse.values, transform, limits), column
    except OutOfRange as error:
        at = error.position
        name = f"{field}[{sparse.indices[at]}]"
        raise not_a_number(name, float(sparse.values[at]), _row_of(sparse, at)) from None


def _matrix(lists: list[Any], dimension: int) -> NDArray[np.float64]:
    matrix = np.empty((len(lists), dimension))
    layout = struct.Struct(f"{dimension}d")  # three times as fast as numpy's own conversion
    for row, x in enumerate(lists):  # row by row, so that other threads get the GIL
        layout.pack_into(matrix.data, row * layout.size, *x)
    return matrix


def _row_of(sparse: SparseRows, entry: int) -> int:
    return int(np.searchsorted(sparse.indptr, entry, side="right")) - 1


def _check_length(length: int, field: str, dimension: int, row: int) -> None:
    if length != dimension:
        raise Invalid(
            f"{field} has length {length}, but this session's dimension is {dimension}.", row=row
        )


def _check_list(x: list[Any], field: str, dimension: int, row: int) -> None:
    _check_length(len(x), field, dimension, row)
    if not NUMBER_TYPES.issuperset(map(type, x)):
        position = next(i for i, value in enumerate(x) if type(value) not in NUMBER_TYPES)
        raise not_a_number(f"{field}[{position}]", x[position], row)


def _check_width(sparse: SparseRows, field: str, dimension: int) -> None:
    if sparse.width is not None:
        _check_length(sparse.width, field, dimension, 0)
    elif len(sparse.indices) and sparse.indices.max() >= dimension:
        at = int(np.argmax(sparse.indices >= dimension))
        raise _not_a_position(str(sparse.indices[at]), field, dimension, _row_of(sparse, at))


def _gather(xs: list[Any], field: str, dimension: int) -> SparseRows:
    indptr = [0]
    indices: list[int] = []
    values: list[float] = []
    for row, x in enumerate(xs):
        if isinstance(x, list):
            _check_list(x, field, dimension, row)
            entries = [entry for entry in enumerate(x) if entry[1]]
        elif isinstance(x, dict):
            entries = sorted(_entry(key, value, field, dimension, row) for key, value in x.items())
        else:
            raise not_features(field, x, row)
        indices += [position for position, _ in entries]
        values += [value for _, value in entries]
        indptr.append(len(indices))
    return SparseRows(np.array(indptr), np.array(indices), np.array(values, float), dimension)


def _entry(key: str, value: Any, field: str, dimension: int, row: int) -> tuple[int, float]:
    position = int(key) if key.isdecimal() and len(key) <= 10 else dimension
    if position >= dimension or str(position) != key:
        raise _not_a_position(key, field, dimension, row)
    if type(value) not in NUMBER_TYPES:
        raise not_a_number(f"{field}[{show(key)}]", value, row)
    return position, value


def _not_a_position(key: str, field: str, dimension: int, row: int) -> Invalid:
    return Invalid(
        f"{field} has the key {show(key)}, but this session is positional with dimension "
        f'{dimension}: send a list, or an object with keys "0" to "{dimension - 1}".',
        row=row,
    )


def not_features(field: str, x: Any, row: int) -> Invalid:
    if x is None:
        return Invalid(f"{field} is missing; send a list of numbers or an object.", row=row)
    return Invalid(f"{field} must be a list of numbers or an object, not {describe(x)}.", row=row)
