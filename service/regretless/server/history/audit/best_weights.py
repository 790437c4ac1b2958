"""The best fixed weights in hindsight, for the linear learners."""

from functools import partial
from math import isfinite, sqrt
from typing import Any, cast

import numpy as np

from regretless.server.history.audit import losses
from regretless.server.history.audit.examples import Evidence, Examples, Finding
from regretless.server.history.audit.losses import Array
from regretless.server.history.audit.solver import EXACT, WORK, Objective, minimise

# Corners and flat directions make the last digits cost far more than they tell.
_CLOSE = 1e-5
_PENALTIES_TRIED = 5
_ROUGHLY = 3e-3
_ROUNDING = 1e-9
_SHORTEST = 1e-100  # below this the learner's own scores underflow, and no theorem describes it


def for_svm(evidence: Evidence) -> Finding:
    examples, l2 = evidence.examples, evidence.state.learner.params.l2
    weights, value, floor = minimise(
        Objective(examples, losses.hinge, l2 * len(examples.y)), _CLOSE
    )
    text = f"The comparator minimises the sum over rounds of {l2:g} |u|^2 / 2 + max(0, 1 - y u.x)."
    return Finding("loss", evidence.weights(weights[0]), value, floor, text)


def for_ridge(evidence: Evidence) -> Finding:
    examples, l2 = evidence.examples, evidence.state.learner.params.l2
    if examples.weights is not None:
        roots = np.sqrt(examples.weights)
        examples = examples.scaled(1 / roots[examples.row_of_entries])
        examples = examples._replace(y=examples.y * roots)
    objective = Objective(examples, losses.squared, 2 * l2)
    weights, value, floor = minimise(objective, EXACT)
    text = f"The comparator minimises {l2:g} |u|^2 plus its squared errors; its loss is that sum."
    comparator, penalty = evidence.weights(weights[0]), objective.penalty(weights)
    return Finding("loss", comparator, value, floor, text, penalty=penalty)


def for_descent(evidence: Evidence) -> Finding:
    examples, params = evidence.examples, evidence.state.learner.params
    objective = Objective(examples, losses.BY_NAME[params.loss], domain=params.domain)
    if params.loss == "linear":
        total = examples.combined(np.ones((1, len(examples.y))))
        weights = objective.lowest(total)
        value = floor = float((total * weights).sum())
    else:
        weights, value, floor = minimise(objective, EXACT if params.loss == "squared" else _CLOSE)
    text = f"The comparator is the point of the {params.domain.type} of least {params.loss} loss."
    return Finding("loss", evidence.weights(weights[0]), value, floor, text)


def for_logistic(evidence: Evidence) -> Finding:
    examples, classes = evidence.examples, len(evidence.labels)
    evidence.check_room(classes)
    scales = np.full(examples.width, 1e-100)
    np.maximum.at(scales, examples.rows.indices, np.abs(examples.rows.values))
    scaled = examples.scaled(scales[examples.rows.indices])
    loss = partial(losses.softmax, weights=1.0 if examples.weights is None else examples.weights)
    objective = Objective(scaled, loss, 1.0, None, classes)
    weights, value, floor = minimise(objective, _CLOSE)
    text = (
        "The comparator minimises its log loss plus |u|^2 / 2, with each feature divided by its "
        "largest magnitude; its loss is that sum. Without the penalty a best one need not exist."
    )
    comparator, penalty = evidence.weights(weights / scales), objective.penalty(weights)
    return Finding("loss", comparator, value, floor, text, penalty=penalty)


def for_perceptron(evidence: Evidence) -> Finding:
    """Weights that prove a mistake bound for a perceptron with nothing declared.

    Let the rounds begin at the weights v, let no step be longer than R, and let any u have the
    hinge loss L on them. Over M errors u.w grows by at least M - L, and |w|^2 by at most M R^2. So

        M - L + u.v <= |u| sqrt(|v|^2 + M R^2),

    a quadratic in M. It holds for every u, so the search affects only how tight it is.
    """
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
