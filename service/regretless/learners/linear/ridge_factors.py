"""The compiled loops of `Ridge`: Givens rotations into a triangular factor, and its solve."""

from math import ceil, exp2, sqrt
from typing import Annotated, Any

import numpy as np

from regretless.numerics.kernels import (
    Columns,
    Cube,
    Floats,
    Ints,
    Matrix,
    kernel,
    record,
    subroutine,
)
from regretless.numerics.rows import dot

TOTALS = record("loss", "best_loss", "squared_targets", "next_refresh")
# The regret is summed round by round, as one huge target would cancel loss less best_loss to 0.
# `loss` is the part of the total that it covers, and `rounded` the losses whose rounding it holds.
REGRET = record("regret", "loss", "rounded")


@kernel
def predict_rows(weights: Floats, indptr: Ints, indices: Columns, values: Floats) -> Floats:
    predictions = np.empty(len(indptr) - 1)
    for i in range(len(predictions)):
        predictions[i] = dot(weights, indices, values, indptr[i], indptr[i + 1])
    return predictions


@subroutine
def _fold_in(factor: Matrix, example: Floats) -> float:
    """Rotate [y | x] into [z | R], which zeroes `example`. Returns what was left of y."""
    for j in range(len(factor)):
        pivot, entry = factor[j, 1 + j], example[1 + j]
        if entry == 0:
            continue
        length = sqrt(pivot * pivot + entry * entry)
        cos, sin = pivot / length, entry / length
        factor[j, 1 + j], example[1 + j] = length, 0.0
        a, b = factor[j, 0], example[0]
        factor[j, 0], example[0] = cos * a + sin * b, cos * b - sin * a
        row, rest = factor[j, 2 + j :], example[2 + j :]
        for k in range(len(row)):
            a, b = row[k], rest[k]
            row[k], rest[k] = cos * a + sin * b, cos * b - sin * a
    residual, example[0] = example[0], 0.0
    return float(residual)


@subroutine
def _fade(
    factor: Matrix, penalties: Floats, example: Floats, l2: float, half_life: float, column: int
) -> int:
    """Age the factor a round and top up the penalties from `column` on. Returns the next one."""
    root, width = exp2(-0.5 / half_life), len(factor)
    for j in range(width):
        penalties[j] *= root * root
        factor[j, 0] *= root
        for k in range(1 + j, 1 + width):
            # Subnormal numbers are slow, and would never fade the rest of the way.
            factor[j, k] = factor[j, k] * root if abs(factor[j, k]) > 1e-290 else 0.0
    for _ in range(ceil(width / half_life)):
        column %= width
        example[1 + column] = sqrt(max(l2 - penalties[column], 0.0))
        penalties[column] = l2
        _fold_in(factor, example)
        column += 1
    return column


@subroutine
def _solve(factor: Matrix, weights: Floats, limit: float) -> None:
    for j in range(len(weights) - 1, -1, -1):
        remainder = factor[j, 0]
        for k in range(j + 1, len(weights)):
            remainder -= factor[j, 1 + k] * weights[k]
        weights[j] = min(max(remainder / factor[j, 1 + j], -limit), limit)


@kernel
def learn_rows(
    factors: Cube,
    weights: Floats,
    penalties: Floats,
    totals: Annotated[Any, TOTALS],
    regret: Annotated[Any, REGRET],
    l2: float,
    half_life: float,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    y: Floats,
    round_weights: Floats,
    served: Floats,
) -> tuple[Floats, Floats]:
    total, excess = totals[0], regret[0]
    predictions, losses = np.empty(len(y)), np.empty(len(y))
    example = np.zeros(1 + len(weights))
    for i in range(len(y)):
        predictions[i] = dot(weights, indices, values, indptr[i], indptr[i + 1])
        weight = round_weights[i] if len(round_weights) else 1.0
        root = sqrt(weight)
        losses[i] = (root * (y[i] - (served[0] if len(served) else predictions[i]))) ** 2
        total.loss += losses[i]
        total.squared_targets += weight * y[i] * y[i]
        if half_life > 0:
            column = int(total.next_refresh)
            total.next_refresh = _fade(factors[1], penalties, example, l2, half_life, column)
        for copy in range(len(factors)):
            example[0], empty = root * y[i], True
            for k in range(indptr[i], indptr[i + 1]):
                example[1 + indices[k]] = root * values[k]
                empty = empty and values[k] == 0
            residual = _fold_in(factors[copy], example)
            if copy == 0:
                total.best_loss += residual * residual
                excess.regret += losses[i] - residual * residual
                excess.rounded += 0.0 if empty else losses[i]
                excess.loss = total.loss
        # The minimiser does no worse than w = 0, so only rounding could take it past this limit.
        _solve(factors[-1], weights, sqrt(max(4 * total.squared_targets, 1.0) / l2))
    return predictions, losses
