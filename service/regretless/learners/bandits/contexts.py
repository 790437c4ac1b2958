"""Turns a bandit's raw context into features that do not depend on its units.

A non-zero value gives its *level*: the value over its column's typical size. In the first
`detailed` columns it also gives its *deviation* from the column's centre, so that 2024 differs
from 2025. Zeros give nothing, and a row costs its non-zeros. Rows are then divided by one
running length, so that a wide context weighs as much as a narrow one.
"""

from math import sqrt
from typing import Annotated, Any

import numpy as np

from regretless.numerics.kernels import Columns, Floats, Ints, kernel, record, subroutine

# Of a column's non-zero values: size is their geometric mean magnitude, and spread their mean
# distance from centre. trust is how many more of them have agreed with size than not.
SCALE = record("seen", "trust", "size", "centre", "spread")
LENGTH = record("rows", "mean_square")
Scales = Annotated[Any, SCALE]
Length = Annotated[Any, LENGTH]

_CLIP = 6.0  # the most that one value can say
_WILD = 1000.0  # a value this many times too large or small votes against its column's scale
_MOST_TRUST = 50.0  # so a column that changes its units is followed after this many values


def encoded_width(width: int, detailed: int) -> int:
    return width + min(width, detailed)


@subroutine
def _in_units(value: float, unit: float) -> float:
    return min(max(value / unit, -_CLIP), _CLIP) if unit > 0 else 0.0


@subroutine
def _absorb(scales: Scales, column: int, value: float) -> None:
    scale, magnitude = scales[column], abs(value)
    if magnitude > scale.size * _WILD or magnitude * _WILD < scale.size:
        scale.trust -= 1
        if scale.trust <= 0:
            scale.seen = scale.trust = 1.0
            scale.size, scale.centre, scale.spread = magnitude, value, 0.0
        return
    scale.seen += 1
    scale.trust = min(scale.trust + 1, _MOST_TRUST)
    if magnitude != scale.size:
        scale.size *= (magnitude / scale.size) ** (1 / scale.seen)
    distance = value - scale.centre
    if scale.spread > 0:
        distance = _in_units(distance, scale.spread) * scale.spread
    scale.centre += distance / scale.seen
    scale.spread += (abs(distance) - scale.spread) / scale.seen


@kernel
def encode(
    scales: Scales,
    length: Length,
    detailed: int,
    intercept: int,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    observe: bool,
) -> tuple[Columns, Floats]:
    """The first row's features. With `observe`, the scales learn from the row beforehand."""
    features = np.empty(2 * (indptr[1] - indptr[0]), np.int32)
    z = np.empty(len(features))
    size, square, constant = 0, 0.0, -1
    for k in range(indptr[0], indptr[1]):
        column, value = int(indices[k]), values[k]
        if value == 0:
            continue
        features[size] = column + min(column, detailed)
        if column == intercept:
            constant, z[size] = size, 1.0
            size += 1
            continue
        if observe:
            _absorb(scales, column, value)
        scale = scales[column]
        z[size] = _in_units(value, scale.size if scale.size > 0 else abs(value))
        square += z[size] ** 2
        size += 1
        if column < detailed and scale.spread > 0:
            features[size] = 2 * column + 1
            z[size] = _in_units(value - scale.centre, scale.spread)
            square += z[size] ** 2
            size += 1
    typical = length[0]
    if observe:
        typical.rows += 1
        typical.mean_square += (square - typical.mean_square) / typical.rows
    shrink = 1 / sqrt(max(1.0, typical.mean_square))
    for k in range(size):
        if k != constant:
            z[k] *= shrink
    return features[:size], z[:size]
