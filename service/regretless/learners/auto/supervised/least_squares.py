"""The regressor's linear member: recursive least squares on standardised features."""

import numpy as np

from regretless.learners.auto.supervised.kalman import condition, project
from regretless.learners.auto.supervised.window import (
    LINEAR,
    MISSING,
    Dense,
    Window,
    window_columns,
)
from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.kernels import Columns, Floats, Ints, Matrix, kernel
from regretless.numerics.rows import Rows

_CONSTANT = LINEAR  # the dense column that this member fills serves it as the intercept
_WEIGHT, _CERTAINTY, _SCALE, _SPARSE_FIELDS = range(4)
_PRIOR, _CONSTANT_PRIOR, _SPARSE_PRIOR = 1.0, 1e4, 0.25
_WANDER = 1e-7
_EARLY = 2.0  # more wander at first, or the prior would long hold back a steep and noiseless line
_CLIP, _HUBER = 12.0, 4.0


class LeastSquares(Stateful):
    """A full covariance for the window's dense columns, and a variance each for the others.

    scales: those of the window that the weights were learned at.
    error: the recent mean absolute error, at some multiple of which errors are cut; and the rounds.
    """

    weights: Floats
    covariance: Matrix
    scales: Matrix
    sparse: Matrix
    error: Floats

    def layout(self, shape: Shape) -> dict[str, Slot]:
        columns = window_columns(shape)
        return {
            "weights": Slot((columns,)),
            "covariance": Slot((columns, columns)),
            "scales": Slot((columns, 2)),
            "sparse": Slot((shape.width, _SPARSE_FIELDS)),
            "error": Slot((2,)),
        }

    def refit(self, window: Window) -> None:
        """Restate the weights of the columns whose scales have changed, and doubt them again."""
        (changed,) = np.nonzero((self.scales != window.scales).any(axis=1))
        changed = changed[changed != _CONSTANT]
        if not len(changed):
            return
        (old_centres, old_inverses), (centres, inverses) = (
            self.scales[changed].T,
            window.scales[changed].T,
        )
        weights = self.weights[changed]
        shifts = (centres - old_centres) * old_inverses
        # A weight that was learned at a far different scale says nothing at this one.
        sound = (inverses > 0) & (old_inverses < 4 * inverses) & (np.abs(shifts) < _CLIP)
        self.weights[_CONSTANT] += (weights * shifts)[sound].sum()
        self.weights[changed] = np.where(
            sound, weights * old_inverses / np.where(sound, inverses, 1), 0
        )
        self.scales[changed] = window.scales[changed]
        self.covariance[changed, :] = self.covariance[:, changed] = 0
        self.covariance[changed, changed] = _PRIOR
        self.covariance[_CONSTANT, _CONSTANT] += 1

    def run(self, window: Window, dense: Dense, rows: Rows, y: Floats, weights: Floats) -> Floats:
        return run_least_squares(
            self.weights, self.covariance, self.scales, self.sparse, self.error, window.places,
            window.used, dense, *rows, y, weights,
        )  # fmt: skip


@kernel
def run_least_squares(
    weights: Floats,
    covariance: Matrix,
    scales: Matrix,
    sparse: Matrix,
    error: Floats,
    places: Ints,
    used: int,
    dense: Dense,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    y: Floats,
    importance: Floats,
) -> Floats:
    forecasts, z, gain = np.zeros(len(dense)), np.zeros(used), np.zeros(used)
    tail = np.zeros(indptr[-1] - indptr[0])
    assert covariance.shape[1] >= used
    for i in range(len(dense)):
        forecast, variance = 0.0, 0.0
        for column in range(used):
            value = dense[i, column]
            value = 0.0 if value == MISSING else (value - scales[column, 0]) * scales[column, 1]
            z[column] = 1.0 if column == _CONSTANT else min(max(value, -_CLIP), _CLIP)
            forecast += weights[column] * z[column]
        for k in range(indptr[i], indptr[i + 1]):
            column, value, slot = indices[k], values[k], places[indices[k]]
            if abs(value) > 0 and (slot <= 0 or scales[slot, 1] == 0):
                value = tail[k - indptr[0]] = value / max(sparse[column, _SCALE], abs(value))
                forecast += sparse[column, _WEIGHT] * value
                variance += _SPARSE_PRIOR * (1 - sparse[column, _CERTAINTY]) * value * value
        forecasts[i] = forecast
        if len(y) == 0:
            continue
        error[1] += 1
        if error[1] == 1:
            weights[_CONSTANT], covariance[_CONSTANT, _CONSTANT] = y[i], _CONSTANT_PRIOR
            continue
        variance += project(covariance, z, gain)
        miss = y[i] - forecast
        limit = _HUBER * error[0] * (1 + variance) ** 0.5 if error[0] > 0 else abs(miss)
        miss = min(max(miss, -limit), limit)
        error[0] += max(1 / (error[1] - 1), 0.05) * (abs(miss) - error[0])
        inverse = 1 / (1 / importance[i] + 1.001 * variance)
        condition(
            weights, covariance, gain, miss * inverse, inverse, _WANDER + _EARLY / error[1] ** 2
        )
        for k in range(indptr[i], indptr[i + 1]):
            column, value = indices[k], tail[k - indptr[0]]
            tail[k - indptr[0]] = 0
            if value != 0:
                share = _SPARSE_PRIOR * (1 - sparse[column, _CERTAINTY]) * value
                sparse[column, _WEIGHT] += miss * inverse * share
                sparse[column, _CERTAINTY] += inverse * share * share / _SPARSE_PRIOR
                sparse[column, _SCALE] = max(sparse[column, _SCALE], abs(values[k]))
    return forecasts
