"""Minimising a convex loss of linear scores, with a certificate of how near the answer is.

The method is accelerated projected gradient descent (Beck and Teboulle's FISTA) with restarts,
on a smoothed loss that is sharpened as it goes. Nothing rests on its converging: every tangent
lies below the objective, so the tangent's own minimum is a floor under the true one.
"""

from dataclasses import dataclass
from math import inf, isfinite, sqrt
from typing import NamedTuple

import numpy as np

from regretless.learners.linear.gradient_descent import Ball, Box, Simplex
from regretless.server.history.audit.examples import Examples
from regretless.server.history.audit.losses import Array, Loss, absolute, squared

EXACT = 1e-9  # a gap under this share of the loss is rounding
WORK = 4e9  # entries visited in one solve
_MOST_STEPS = 5_000
_COST_OF_A_SCORE = 16  # in entries
_DIRECT_WIDTH, _DIRECT_WORK = 1_500, 5e10


class Solution(NamedTuple):
    """The true minimum lies between `floor` and `value`, which `weights` attain."""

    weights: Array
    value: float
    floor: float


@dataclass
class Objective:
    """The summed loss plus `l2 |w|^2 / 2`. It needs a domain or a positive `l2`, not both."""

    examples: Examples
    loss: Loss
    l2: float = 0.0
    domain: Ball | Box | Simplex | None = None
    vectors: int = 1

    def penalty(self, weights: Array) -> float:
        return self.l2 * float(np.square(weights).sum()) / 2

    def step(self, point: Array, gradient: Array, curvature: float) -> Array:
        return self.project((curvature * point - gradient) / (curvature + self.l2))

    def project(self, point: Array) -> Array:
        match self.domain:
            case Ball(radius=radius):
                length = float(np.linalg.norm(point))
                return point * (radius / length) if length > radius else point
            case Box():
                low, high = self.domain.sides()
                return np.asarray(np.clip(point, low, high))
            case Simplex():
                point = point - point.max()
                descending = np.sort(point, axis=None)[::-1]
                level = ((np.cumsum(descending) - 1) / np.arange(1, point.size + 1)).max()
                return np.asarray(np.maximum(point - level, 0))
        return point

    def lowest(self, gradient: Array) -> Array:
        """The point at which `gradient . w` plus the penalty is least."""
        match self.domain:
            case Ball(radius=radius):
                direction = gradient / (np.abs(gradient).max() or 1.0)
                return np.asarray(-radius * direction / (np.linalg.norm(direction) or 1.0))
            case Box():
                low, high = self.domain.sides()
                return np.asarray(np.where(gradient > 0, low, high))
            case Simplex():
                return np.eye(1, gradient.size, int(gradient.argmin()))
        return np.asarray(-gradient / self.l2)


def minimise(
    objective: Objective, tolerance: float, start: Array | None = None, work: float = WORK
) -> Solution:
    """Stops once the gap is `tolerance` of the value, or the `work` is spent."""
    examples, y = objective.examples, objective.examples.y
    if start is None:
        start = _least_squares(objective) if objective.loss is squared else None
    if start is None:
        start = np.zeros((objective.vectors, examples.width))
    size = len(examples.rows.values) + _COST_OF_A_SCORE * (len(y) + examples.width)
    steps = min(_MOST_STEPS, max(10, int(work / (2 * size * objective.vectors))))

    point = ahead = objective.project(start)
    scores = scores_ahead = examples.scores(point)
    best, value, floor = point, objective.loss(scores, y, 1.0).loss + objective.penalty(point), 0.0
    softness = max(value / len(y), 1e-100) if objective.loss is absolute else 1.0
    momentum = 1.0
    curvature = max(float(np.square(examples.rows.values).sum()) / softness / 100, 1e-200)
    for _ in range(steps):
        tangent = objective.loss(scores_ahead, y, softness)
        gradient = examples.combined(tangent.slopes)
        lowest = objective.lowest(gradient)
        below = tangent.offset + float((gradient * lowest).sum()) + objective.penalty(lowest)
        floor = max(floor, below) if isfinite(below) else floor
        if value - floor <= tolerance * value:
            break
        moved = objective.step(ahead, gradient, curvature)
        moved_scores = examples.scores(moved)
        reached, stride = objective.loss(moved_scores, y, softness), moved - ahead
        if (total := reached.loss + objective.penalty(moved)) < value:
            best, value = moved, total
        # Judged by slopes, since near the optimum a difference of losses is all rounding.
        bent = float(((reached.slopes - tangent.slopes) * (moved_scores - scores_ahead)).sum())
        if not bent <= curvature * float(np.square(stride).sum()):
            curvature = min(4 * curvature, 1e300)
            continue
        blur = tangent.loss - tangent.offset - float((tangent.slopes * scores_ahead).sum())
        if blur > 0.6 * (tangent.loss + objective.penalty(ahead) - below) > 0:
            softness, curvature, momentum = softness / 4, curvature * 2, 1.0
        if (stride * (moved - point)).sum() < 0:
            momentum = 1.0
        following = (1 + sqrt(1 + 4 * momentum**2)) / 2
        push = (momentum - 1) / following
        ahead = moved + push * (moved - point)
        scores_ahead = moved_scores + push * (moved_scores - scores)
        point, scores, momentum = moved, moved_scores, following
        curvature = max(0.9 * curvature, 1e-200)
    return Solution(best, float(value), float(min(floor, value)))


def _least_squares(objective: Objective) -> Array | None:
    """A direct solve, for the penalty or the ball. QR keeps the digits that squaring would lose."""
    examples = objective.examples
    count, width = examples.rows.size, examples.width
    if width > _DIRECT_WIDTH or count * width**2 > _DIRECT_WORK:
        return None
    triangle, rounds = np.empty((0, width + 1)), max(2 * width, 2**18 // (width + 1))
    for first in range(0, count, rounds):
        block = examples.dense(first, first + rounds)
        block = np.column_stack([block, examples.y[first : first + rounds]])
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block]), mode="r"))
    left, singular, right = np.linalg.svd(triangle[:, :-1], full_matrices=False)
    pull = singular * (left.T @ triangle[:, -1])

    def solved(ridge: float) -> Array:
        usable = (singular > singular.max(initial=0) * 1e-14) | (ridge > 0)
        return np.where(usable, pull / (singular**2 + ridge), 0.0)

    ridge = objective.l2 / 2
    if isinstance(objective.domain, Ball) and np.linalg.norm(solved(0)) > objective.domain.radius:
        low, ridge = 1e-300, float(np.linalg.norm(pull)) / objective.domain.radius
        for _ in range(80):
            middle = sqrt(low) * sqrt(ridge)
            outside = np.linalg.norm(solved(middle)) > objective.domain.radius
            low, ridge = (middle, ridge) if outside else (low, middle)
    weights = (solved(ridge) @ right)[None]
    return weights if np.abs(weights).max(initial=0) < inf else None
