"""The regressor's stack: a linear regression on the members' forecasts and the recent errors."""

from math import sqrt

import numpy as np

from regretless.learners.auto.supervised import sheet
from regretless.learners.auto.supervised.kalman import condition, project
from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.kernels import Cube, Floats, Matrix, kernel

_INPUTS = sheet.STACK
_ERROR, _ROUNDS = len(sheet.FADING), len(sheet.FADING) + 1
_PRIOR, _WANDER, _HUBER = 0.03, 1e-7, 1.5


class ValueStack(Stateful):
    """Corrects the mean of three members by how far each signal lies from it.

    recent: the sheet's fading means, and then the mean absolute error and the rounds.
    """

    weights: Floats
    covariance: Matrix
    recent: Floats

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "weights": Slot((_INPUTS,)),
            "covariance": Slot((_INPUTS, _INPUTS)),
            "recent": Slot((_ROUNDS + 1,)),
        }

    def grow(self, shape: Shape) -> None:
        new = not hasattr(self, "weights")
        super().grow(shape)
        if new:
            np.fill_diagonal(self.covariance, _PRIOR)

    def run(self, sheets: Cube, y: Floats, weights: Floats, late: bool) -> None:
        run_value_stack(self.weights, self.covariance, self.recent, sheets, y, weights, late)


@kernel
def run_value_stack(
    weights: Floats,
    covariance: Matrix,
    recent: Floats,
    sheets: Cube,
    y: Floats,
    importance: Floats,
    late: bool,
) -> None:
    """Fill in each sheet unless it is `late`, and learn from it if there are targets."""
    inputs, gain = np.zeros(_INPUTS), np.zeros(_INPUTS)
    for i in range(len(sheets)):
        for row in range(0 if late else len(sheet.FADING)):
            sheets[i, sheet.LAST + row, 0] = recent[row]
        base = sheets[i, sheet.ADDITIVE, 0] + sheets[i, sheet.FINE, 0] + sheets[i, sheet.NETWORK, 0]
        base /= 3
        forecast, discord = base, 0.0
        for row in range(_INPUTS):
            residual = row >= sheet.MISS
            inputs[row] = sheets[i, row, 0] - (0.0 if residual else base)
            forecast += weights[row] * inputs[row]
            discord += inputs[row] ** 2 * (row < sheet.LAST)
        if not late:
            sheets[i, sheet.STACK, 0] = forecast
        if len(y) == 0:
            continue
        miss = y[i] - forecast if recent[_ROUNDS] > 0 else 0.0
        recent[_ROUNDS] += 1
        recent[_ERROR] += max(1 / recent[_ROUNDS], 0.02) * (abs(miss) - recent[_ERROR])
        for row in range(len(sheet.FADING)):
            if sheet.LAST + row >= sheet.MISS:
                recent[row] += sheet.FADING[row] * (miss - recent[row])
            else:
                recent[row] += max(sheet.FADING[row], 1 / recent[_ROUNDS]) * (y[i] - recent[row])
        # A round counts for less where the members disagree, and less again if it is an outlier.
        unit = sqrt(recent[_ERROR] ** 2 + discord / sheet.LAST)
        if unit < 1e-100:
            continue
        for row in range(_INPUTS):
            inputs[row] = min(max(inputs[row] / unit, -1e3), 1e3)
        variance, miss = project(covariance, inputs, gain), miss / unit
        noise = max(1.0, abs(miss) / _HUBER) / importance[i]
        inverse = 1 / (noise + 1.001 * variance)
        condition(weights, covariance, gain, miss * inverse, inverse, _WANDER)
