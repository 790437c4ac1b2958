"""The classifier's stack: a softmax regression on the members' probabilities and recent labels."""

from math import exp, log, pi, sqrt

import numpy as np

from regretless.learners.auto.supervised import sheet
from regretless.learners.auto.supervised.kalman import condition, project
from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.kernels import Cube, Floats, Ints, Matrix, kernel

_LOGGED = sheet.FINE_RES  # the rows before this are probabilities, and their logs are inputs too
_INPUTS = sheet.STACK + _LOGGED
_FADING = (1.0, 0.2, 0.02, 1.0, 0.1, 0.01)  # the latest round's share in each row from `LAST` on
_PRIOR, _WANDER = 0.1, 1e-6


class ClassStack(Stateful):
    """Its weights are shared by all classes, so a new class gains from all that it has learned."""

    weights: Floats
    covariance: Matrix
    recent: Matrix

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "weights": Slot((_INPUTS,)),
            "covariance": Slot((_INPUTS, _INPUTS)),
            "recent": Slot((shape.choices, len(_FADING))),
        }

    def grow(self, shape: Shape) -> None:
        new = not hasattr(self, "weights")
        super().grow(shape)
        if new:
            self.weights[sheet.STACK + np.array([sheet.LINEAR, sheet.FINE, sheet.AVERAGED])] = 0.35
            np.fill_diagonal(self.covariance, _PRIOR)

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
            for row in range(0 if late else len(_FADING)):
                sheets[i, sheet.LAST + row, k] = recent[k, row]
            for row in range(sheet.STACK):
                inputs[k, row] = 2 * sheets[i, row, k]
            for row in range(_LOGGED):
                inputs[k, sheet.STACK + row] = log(
                    sheets[i, row, k] + (1e-4 if row < sheet.FINE else 0.05 / classes)
                )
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
            for row in range(len(_FADING)):
                value = miss if sheet.LAST + row >= sheet.MISS else 1.0 * (k == label)
                recent[k, row] += _FADING[row] * (value - recent[k, row])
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
        kappa = 1 / sqrt(1 + pi / 8 * variance)
        wrong = 1 / (1 + (chances[label] / others) ** kappa)
        curvature = kappa * kappa * wrong * (1 - wrong)
        copies = weight / (1 + max(weight - 1, 0.0) * kappa * kappa * variance / 4)
        shrink = min(copies * curvature, 0.9 / (variance + 1e-300))
        condition(weights, covariance, gain, copies * kappa * wrong, shrink, _WANDER)
