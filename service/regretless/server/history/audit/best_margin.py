"""A mistake bound for the perceptrons with nothing declared.

Let the rounds begin at the weights v, let no step be longer than R, and let any u have the hinge
loss L on them. Over M errors u.w grows by at least M - L, and |w|^2 by at most M R^2. So

    M - L + u.v <= |u| sqrt(|v|^2 + M R^2),

a quadratic in M. It holds for every u, so the search for a good one affects only how tight it is.
"""

from math import isfinite, sqrt
from typing import Any, cast

import numpy as np

from regretless.server.history.audit import losses
from regretless.server.history.audit.examples import Examples
from regretless.server.history.audit.findings import Evidence, Finding
from regretless.server.history.audit.losses import Array
from regretless.server.history.audit.solver import WORK, Objective, minimise

_PENALTIES_TRIED = 5
_ROUGHLY = 3e-3
_ROUNDING = 1e-9
_SHORTEST = 1e-100  # below this the learner's own scores underflow, and no theorem describes it


def for_perceptron(evidence: Evidence) -> Finding:
    weights = cast(Any, evidence.state.learner).weights
    multiclass = weights.ndim == 2
    vectors = len(evidence.labels) if multiclass else 1
    evidence.check_room(vectors)
    given = evidence.examples
    squares = np.bincount(given.row_of_entries, np.square(given.rows.values), len(given.y))
    longest = max(sqrt(squares.max()), _SHORTEST)
    examples = given.scaled(longest)  # the bound is the same in any unit

    start = np.zeros((vectors, examples.width))
    before = np.atleast_2d(weights.T) / longest
    start[: before.shape[0], : before.shape[1]] = before
    loss, squared_step = (losses.multiclass_hinge, 2.0) if multiclass else (losses.hinge, 1.0)
    known = len(before) if multiclass else vectors
    squared_start = float(np.square(start).sum()) + _allowance(start, known)

    def bound_for(u: Array) -> float:
        scores = examples.scores(u)
        slack = loss(scores, examples.y, 1.0).loss - float((u * start).sum())
        if known == 0:  # the very first round has no rival to take x from
            slack += max(0.0, 1 - scores[examples.y[0], 0])
        squared_norm = float(np.square(u).sum())
        a = squared_step * squared_norm
        bound = slack + a / 2 + sqrt(max(0.0, a * a / 4 + a * slack + squared_norm * squared_start))
        # Enough for rounding in the sums, whose terms may cancel.
        return bound + _ROUNDING * (abs(slack) + a + sqrt(squared_norm * squared_start))

    u = best = np.zeros_like(start)
    bound, l2 = float(len(examples.y)), 2 * squared_step
    for _ in range(_PENALTIES_TRIED if longest > _SHORTEST else 0):
        objective = Objective(examples, loss, l2, None, vectors)
        u = minimise(objective, _ROUGHLY, u, WORK / _PENALTIES_TRIED).weights
        found, norm = bound_for(u), float(np.linalg.norm(u))
        if not (isfinite(found) and norm):
            break
        if found < bound:
            best, bound = u, found
        l2 = sqrt(squared_step * max(found, 1.0)) / norm  # where the bound is stationary in |u|
    return _finding(evidence, examples, best if best.any() else u, longest, bound, multiclass)


def _allowance(start: Array, known: int) -> float:
    """How much more |w|^2 can grow on the rounds that bring a new class.

    The new class scores 0, so its step adds up to twice what the best of the k others lies below
    0. That is at most |s| / k, where s, the sum of all classes' weights, is the very first x.
    """
    total = float(np.linalg.norm(start.sum(axis=0))) if known else 1.0
    return 2 * total * sum(1 / k for k in range(max(known, 1), len(start)))


def _finding(
    evidence: Evidence, examples: Examples, u: Array, unit: float, bound: float, multiclass: bool
) -> Finding:
    scores = examples.scores(u)
    predicted = scores.argmax(axis=0) if multiclass else scores[0] > 0
    hinge = (losses.multiclass_hinge if multiclass else losses.hinge)(scores, examples.y, 1.0).loss
    comparator = evidence.weights((u if multiclass else u[0]) / unit)
    comparator |= {"hinge_loss": float(hinge), "norm": float(np.linalg.norm(u)) / unit}
    text = (
        "The comparator was chosen to make the bound small; the bound on model_errors is proved "
        "from its hinge loss and norm, the longest x and the weights at which these rounds began. "
        "Other weights may make fewer mistakes."
    )
    if bound == len(examples.y):
        text = "No weights were found that prove fewer model_errors than there were rounds."
    mistakes = int(np.count_nonzero(predicted != examples.y))
    return Finding("mistakes", comparator, mistakes, 0, text, float(bound))
