"""The compiled step of projected gradient descent, for every domain and loss.

Each loss is a function of the score w.x, so a gradient is a multiple of x. A linear cost is the
score itself, with the user's gradient as x.

`stored` holds the point: for a ball, as in `scaled_ball`; for a box, as its offset from the
centre, which keeps a box far from the origin as accurate as any; for a simplex, as it is.
"""

from math import exp, hypot, log1p, sqrt
from typing import Annotated, Any

import numpy as np

from regretless.learners.linear.running_length import add_row, length, two_sum
from regretless.learners.linear.scaled_ball import Flags, Scale, project_step, shrink_and_add
from regretless.numerics.kernels import (
    Columns,
    Floats,
    Ints,
    Matrix,
    allocating_subroutine,
    kernel,
    record,
    subroutine,
)

BALL, BOX, SIMPLEX = range(3)
LINEAR, SQUARED, ABSOLUTE, HINGE, LOGISTIC = range(5)
DOMAINS = {"ball": BALL, "box": BOX, "simplex": SIMPLEX}
LOSSES = {
    "linear": LINEAR,
    "squared": SQUARED,
    "absolute": ABSOLUTE,
    "hinge": HINGE,
    "logistic": LOGISTIC,
}

SETTINGS = record("domain", "loss", "diameter", "eta")  # an eta of 0 is the adaptive rate
# `played` sums g.w and `best` is the least sum of g.u, both measured from a box's centre.
TOTALS = record("errors", "loss", "played", "best", "drift", "root_squared_gradients")
Settings = Annotated[Any, SETTINGS]

# Smaller entries of a gradient count as 0: their products with a point would lose digits to
# underflow, and the adaptive rate could overflow.
_NEGLIGIBLE = 1e-250


@subroutine
def _in_box(offset: float, low: float, high: float) -> float:
    if abs(offset) >= (high - low) / 2:
        return high if offset > 0 else low
    return min(high, max(low, (low + high) / 2 + offset))


@subroutine
def _factor(scale: Scale, domain: float) -> float:
    return scale[0].factor if domain == BALL else 1.0


@subroutine
def _score(
    stored: Floats, factor: float, sides: Matrix, domain: float, columns: Columns, x: Floats
) -> float:
    score = 0.0
    for k in range(len(columns)):
        weight = factor * stored[columns[k]]
        if domain == BOX:
            side = min(columns[k], sides.shape[1] - 1)
            weight = _in_box(weight, sides[0, side], sides[1, side])
        score += weight * x[k]
    return score


@subroutine
def _loss_and_slope(loss: float, score: float, y: float) -> tuple[float, float]:
    if loss == LINEAR:
        return score, 1.0
    if loss == SQUARED:
        return (score - y) ** 2, 2 * (score - y)
    if loss == ABSOLUTE:
        return abs(score - y), np.sign(score - y)
    margin = y * score
    if loss == HINGE:
        return max(0.0, 1 - margin), -y if margin < 1 else 0.0
    odds = exp(-abs(margin))
    return log1p(odds) + max(0.0, -margin), -y * (odds if margin > 0 else 1.0) / (1 + odds)


@subroutine
def _fill_gradient(gradient: Floats, slope: float, x: Floats) -> float:
    """Returns its norm, computed so that no square underflows."""
    largest = squares = 0.0
    for k in range(len(x)):
        entry = slope * x[k]
        gradient[k] = entry if abs(entry) >= _NEGLIGIBLE else 0.0
        largest = max(largest, abs(gradient[k]))
    if largest == 0:
        return 0.0
    for entry in gradient:
        squares += (entry / largest) ** 2
    return largest * sqrt(squares)


@subroutine
def _step_in_box(
    offsets: Floats,
    sides: Matrix,
    gradient_sum: Floats,
    sums: Floats,
    eta: float,
    columns: Columns,
    gradient: Floats,
) -> None:
    reach = sums[0], sums[1]
    for k in range(len(columns)):
        column, side = columns[k], min(columns[k], sides.shape[1] - 1)
        half = (sides[1, side] - sides[0, side]) / 2
        reach = two_sum(reach, -half * abs(gradient_sum[column]))
        gradient_sum[column] += gradient[k]
        reach = two_sum(reach, half * abs(gradient_sum[column]))
        offsets[column] = min(half, max(-half, offsets[column] - eta * gradient[k]))
    sums[0], sums[1] = reach


@allocating_subroutine
def _step_on_simplex(point: Floats, eta: float, columns: Columns, gradient: Floats) -> None:
    dense = np.zeros(len(point))
    for k in range(len(columns)):
        dense[columns[k]] = gradient[k]
    # Projection ignores a shift common to all, and without it a huge step would swamp the point.
    least, peak = np.inf, 0.0
    for entry in dense:
        least = min(least, entry)
    for column in range(len(point)):
        point[column] -= eta * (dense[column] - least)
        peak = max(peak, point[column])
    # Michelot's method: raise a level until what stands above it sums to 1.
    level = peak - 1
    while True:
        above, count = 0.0, 0
        for entry in point:
            if entry > level:
                above, count = above + entry, count + 1
        if not count or (above - 1) / count <= level:
            break
        level = (above - 1) / count
    for column in range(len(point)):
        point[column] = max(0.0, point[column] - level)


@kernel
def current_point(stored: Floats, scale: Scale, sides: Matrix, settings: Settings) -> Floats:
    domain, point = settings[0].domain, np.empty(len(stored))
    factor = _factor(scale, domain)
    for column in range(len(point)):
        point[column] = factor * stored[column]
        if domain == BOX:
            side = min(column, sides.shape[1] - 1)
            point[column] = _in_box(stored[column], sides[0, side], sides[1, side])
    return point


@kernel
def score_rows(
    stored: Floats,
    scale: Scale,
    sides: Matrix,
    settings: Settings,
    indptr: Ints,
    indices: Columns,
    values: Floats,
) -> Floats:
    domain, scores = settings[0].domain, np.empty(len(indptr) - 1)
    for i in range(len(scores)):
        columns, x = indices[indptr[i] : indptr[i + 1]], values[indptr[i] : indptr[i + 1]]
        scores[i] = _score(stored, _factor(scale, domain), sides, domain, columns, x)
    return scores


@kernel
def descend(
    stored: Floats,
    scale: Scale,
    sides: Matrix,
    settings: Settings,
    live: Columns,
    is_live: Flags,
    gradient_sum: Floats,
    sums: Floats,
    totals: Annotated[Any, TOTALS],
    ticket: Floats,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    y: Floats,
) -> tuple[Floats, Floats]:
    """Each round's score before its step, and its served loss. `ticket` is a late round's score.

    `sums` follows the largest value of gradient_sum.u on a ball or a box, from its centre.
    """
    total, domain, loss = totals[0], settings[0].domain, settings[0].loss
    diameter, fixed_eta = settings[0].diameter, settings[0].eta
    scores, losses, scratch = np.empty(len(y)), np.empty(len(y)), np.empty(0)
    for i in range(len(y)):
        columns, x = indices[indptr[i] : indptr[i + 1]], values[indptr[i] : indptr[i + 1]]
        factor = _factor(scale, domain)
        scores[i] = _score(stored, factor, sides, domain, columns, x)
        served = ticket[0] if len(ticket) else scores[i]
        losses[i], slope = _loss_and_slope(loss, served, y[i])
        total.loss += losses[i]
        if loss in (HINGE, LOGISTIC):
            total.errors += (scores[i] > 0) != (y[i] > 0)

        if len(scratch) < len(x):
            scratch = np.empty(len(x))
        gradient = scratch[: len(x)]
        norm = _fill_gradient(gradient, slope, x)
        if norm == 0:
            continue
        played = 0.0
        for k in range(len(columns)):
            played += gradient[k] * (factor * stored[columns[k]])
        total.played += played
        total.drift += slope * (served - scores[i])
        total.root_squared_gradients = hypot(total.root_squared_gradients, norm)
        eta = fixed_eta if fixed_eta else diameter / total.root_squared_gradients

        if domain == BALL:
            add_row(gradient_sum, sums, columns, gradient, 1.0)
            back = project_step(scale, 1.0, eta * norm, -eta * played, diameter / 2)
            no_past = scratch[:0]
            shrink_and_add(
                stored, no_past, live, is_live, scale, back, -back * eta, columns, gradient
            )
        elif domain == BOX:
            _step_in_box(stored, sides, gradient_sum, sums, eta, columns, gradient)
        else:
            for k in range(len(columns)):
                gradient_sum[columns[k]] += gradient[k]
            _step_on_simplex(stored, eta, columns, gradient)

    if domain == BALL:
        total.best = -diameter / 2 * length(sums)
    elif domain == BOX:
        total.best = -(sums[0] + sums[1])
    elif len(gradient_sum):
        total.best = gradient_sum[0]
        for entry in gradient_sum:
            total.best = min(total.best, entry)
    return scores, losses
