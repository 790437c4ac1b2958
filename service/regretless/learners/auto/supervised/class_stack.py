"""The classifier's stack: a softmax regression on the members' probabilities and recent labels."""

from math import exp, log, sqrt

import numpy as np

from regretless.learners.auto.supervised import sheet
from regretless.learners.auto.supervised.kalman import condition, project
from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.kernels import Cube, Floats, Ints, Matrix, kernel

_LOGGED = sheet.LAST  # the rows before this are probabilities, and their logs are inputs too
_INPUTS = sheet.STACK + _LOGGED
# The stack starts as this geometric mean, and learns how to do better.
_START = {
    sheet.LINEAR: 0.1,
    sheet.ADDITIVE: 0.2,
    sheet.NETWORK: 0.15,
    sheet.FINE: 0.25,
    sheet.SHARP: 0.1,
    sheet.SMOOTH: 0.1,
}
_VOTE_PRIOR, _RECENT_PRIOR, _LOG_PRIOR = 0.1, 0.25, 0.03  # variances
_SETTLED = 0.8  # the share of those that is taken off the sum of the weights, which is well known
_WANDER = 3e-7
_MODERATION = 0.15


class ClassStack(Stateful):
    """Its weights are shared by all classes, so a new class gains from all that it has learned."""

    weights: Floats
    covariance: Matrix
    recent: Matrix

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "weights": Slot((_INPUTS,)),
            "covariance": Slot((_INPUTS, _INPUTS)),
            "recent": Slot((shape.choices, len(sheet.FADING))),
        }

    def grow(self, shape: Shape) -> None:
        new = not hasattr(self, "weights")
        super().grow(shape)
        if new:
            self.weights[sheet.STACK + np.array(list(_START))] = list(_START.values())
            np.fill_diagonal(self.covariance, _RECENT_PRIOR)
            trade_offs = np.eye(_LOGGED) - _SETTLED / _LOGGED
            self.covariance[:_LOGGED, :_LOGGED] = _VOTE_PRIOR * trade_offs
            self.covariance[sheet.STACK :, sheet.STACK :] = _LOG_PRIOR * trade_offs

    def run(self, sheets: Cube, y: Ints, weights: Floats, late: bool) -> None:
        run_class_stack(self.weights, self.covariance, self.recent, sheets, y, weights, late)


@kernel
def run_class_stack(
    weights: Floats,
    covariance: Matrix,
    recent: Matrix,
    sheets: Cube,
    y: Ints,
    importance: Floats,
    late: bool,
) -> None:
    """Fill in each sheet unless it is `late`, and learn from it if there are labels."""
    classes = sheets.shape[2]
    inputs, chances = np.zeros((classes, _INPUTS)), np.zeros(classes)
    lead, gain = np.zeros(_INPUTS), np.zeros(_INPUTS)
    for i in range(len(sheets)):
        top, total = -1e300, 0.0
        for k in range(classes):
            for row in range(0 if late else len(sheet.FADING)):
                sheets[i, sheet.LAST + row, k] = recent[k, row]
            for row in range(sheet.STACK):
                inputs[k, row] = 2 * sheets[i, row, k]
            for row in range(_LOGGED):
                doubt = 1e-3 if row < sheet.FINE else 0.02 / classes  # a vote is often unanimous
                inputs[k, sheet.STACK + row] = log(sheets[i, row, k] + doubt)
            score = 0.0
            for j in range(_INPUTS):
                score += weights[j] * inputs[k, j]
            chances[k], top = score, max(top, score)
        for k in range(classes):
            chances[k] = exp(chances[k] - top) + 1e-12
            total += chances[k]
        for k in range(classes):
            chances[k] /= total
            if not late:
                sheets[i, sheet.STACK, k] = chances[k]
        if len(y) == 0:
            continue
        label, weight = y[i], importance[i]
        for k in range(len(recent)):
            miss = (k == label) - (chances[k] if k < classes else 0.0)
            for row in range(len(sheet.FADING)):
                value = miss if sheet.LAST + row >= sheet.MISS else 1.0 * (k == label)
                recent[k, row] += sheet.FADING[row] * (value - recent[k, row])
        if label >= classes or classes < 2:
            continue
        # One logistic step on the true class's lead over the others, moderated as MacKay does.
        others = 0.0
        for k in range(classes):
            others += chances[k] * (k != label)
        for j in range(_INPUTS):
            lead[j] = inputs[label, j]
        for k in range(classes):
            share = chances[k] / others * (k != label)
            for j in range(_INPUTS):
                lead[j] -= share * inputs[k, j]
        variance = project(covariance, lead, gain)
        kappa = 1 / sqrt(1 + _MODERATION * variance)
        wrong = 1 / (1 + (chances[label] / others) ** kappa)
        curvature = kappa * kappa * wrong * (1 - wrong)
        copies = weight / (1 + max(weight - 1, 0.0) * kappa * kappa * variance / 4)
        shrink = min(copies * curvature, 0.9 / (variance + 1e-300))
        condition(weights, covariance, gain, copies * kappa * wrong, shrink, _WANDER)
