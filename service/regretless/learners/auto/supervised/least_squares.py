"""The regressor's linear member: recursive least squares on standardised features.

It runs first, so it also keeps the range of the targets, which holds wild targets and wild
forecasts in check for all members.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from regretless.learners.auto.supervised import signals
from regretless.learners.auto.supervised.block import MISSING, Block
from regretless.learners.auto.supervised.columns import DenseColumns, dense_width
from regretless.learners.auto.supervised.kalman import Filter, condition, project
from regretless.learners.base import Shape, Slot, Stateful
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.bundles import bundle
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
from regretless.numerics.rows import Rows

SPARSE = record("weight", "certainty", "scale")
# The targets' range and fading `level` and `variance`, and the errors' fading `worst`, `square`
# and `product` with the `last`.
SEEN = record("rounds", "low", "high", "level", "variance", "worst", "square", "product", "last")

_CONSTANT = 0  # the dense column that no feature has serves as the intercept
_PRIOR, _CONSTANT_PRIOR, _SPARSE_PRIOR = 1.0, 1e4, 0.25
_WANDER = 1e-7
_EARLY = 2.0  # more wander at first, or the prior would long hold back a steep line
_CLIP = 12.0
_WILD = 4.0  # times the worst recent error
_NOISE = 10.0  # times the share of the variance that is unexplained, and at most 1


@bundle
class Line(NamedTuple):
    weights: Floats
    covariance: Matrix
    sparse: Annotated[Any, SPARSE]
    seen: Annotated[Any, SEEN]
    places: Ints


class LeastSquares(Stateful):
    """A full covariance for the dense columns, and a variance for each other feature.

    scales: those of the columns that the weights were learned at.
    """

    weights: Floats
    covariance: Matrix
    scales: Matrix
    sparse: Any
    seen: Any

    def __init__(self, columns: DenseColumns) -> None:
        super().__init__()
        self._columns = columns

    def layout(self, shape: Shape) -> dict[str, Slot]:
        width = dense_width(shape)
        return {
            "weights": Slot((width,)),
            "covariance": Slot((width, width)),
            "scales": Slot((width, 2)),
            "sparse": Slot((shape.width,), SPARSE),
            "seen": Slot((1,), SEEN),
        }

    def restate(self) -> None:
        """Restate the belief about the columns whose scales have changed."""
        if (self.scales != self._columns.scales).any():
            restate_belief(Filter(self.weights, self.covariance), self.scales, self._columns.scales)

    def doubt(self) -> None:
        """Let the dense weights move again as freely as at first."""
        self.covariance[:] = _PRIOR * np.eye(len(self.covariance))

    def run(self, rows: Rows, block: Block, forecasts: Cube) -> None:
        """As `Member.run`. A wild target is replaced in the block by the one to learn."""
        line = Line(self.weights, self.covariance, self.sparse, self.seen, self._columns.places)
        run_least_squares(line, block, forecasts, *rows)


@kernel
def restate_belief(belief: Filter, scales: Matrix, new_scales: Matrix) -> None:
    """A change of scale is a linear map of the weights, which leaves every forecast as it was.
    The prior is then made to hold at the new scale too."""
    weights, covariance = belief.weights, belief.covariance
    gain = np.zeros(len(weights))
    for j in range(1, len(weights)):
        old_centre, old_inverse = scales[j, 0], scales[j, 1]
        centre, inverse = new_scales[j, 0], new_scales[j, 1]
        if centre == old_centre and inverse == old_inverse:
            continue
        scales[j, 0], scales[j, 1] = centre, inverse
        shift, stretch = (centre - old_centre) * old_inverse, old_inverse / (inverse + 1e-300)
        if abs(shift) > _CLIP or not 0 < stretch < _CLIP:  # what was learned says nothing now
            shift = stretch = 0.0
            covariance[_CONSTANT, _CONSTANT] += 1
        weights[_CONSTANT] += shift * weights[j]
        weights[j] *= stretch
        for k in range(len(weights)):
            covariance[_CONSTANT, k] += shift * covariance[j, k]
            covariance[j, k] *= stretch
        for k in range(len(weights)):
            covariance[k, _CONSTANT] += shift * covariance[k, j]
            covariance[k, j] *= stretch
        if stretch <= 1:
            covariance[j, j] += _PRIOR * (1 - stretch**2)
            continue
        # The prior's lost precision comes back as an observation that the weight is 0.
        for k in range(len(weights)):
            gain[k] = covariance[j, k]
        share = 1 / (_PRIOR / (1 - 1 / stretch**2) + max(covariance[j, j], 0.0))
        condition(weights, covariance, gain, -weights[j] * share, share, 0.0)


@subroutine
def _set_limits(seen: Any, forecast: Matrix) -> None:
    """A forecast may leave the targets' range by its width, but not cross 0 if no target has."""
    width = seen.high - seen.low
    floor = max(seen.low - width, 0.0 if seen.low >= 0 else -MAX_MAGNITUDE)
    ceiling = min(seen.high + width, 0.0 if seen.high <= 0 else MAX_MAGNITUDE)
    forecast[signals.FLOOR, 0], forecast[signals.CEILING, 0] = floor, ceiling
    forecast[signals.LINEAR, 0] = min(max(forecast[signals.LINE, 0], floor), ceiling)


@subroutine
def _observe(seen: Any, target: Any, forecast: float) -> float:
    """Take in a target, and return the error to learn from.

    A target that lies far outside the range, by the measure of the worst recent error, is moved
    to that far from the forecast. The measure then grows, so a true change takes a few rounds.
    It rests on the worst error and not the usual one, so that rare amounts are learned in full.
    """
    seen.rounds += 1
    limit = (_WILD + 1e4 / seen.rounds**2) * seen.worst if seen.worst > 0 else np.inf
    if not seen.low - limit <= target.value <= seen.high + limit:
        near = min(max(forecast, seen.low), seen.high)
        target.value = min(max(target.value, near - limit), near + limit)
    seen.low, seen.high = min(seen.low, target.value), max(seen.high, target.value)
    miss = min(max(target.value - forecast, -limit), limit)
    seen.worst = max(seen.worst * (1 - max(2 / (seen.rounds + 8), 1e-3)), abs(miss))
    share = max(1 / seen.rounds, 0.01)
    seen.level += share * (target.value - seen.level)
    seen.variance += share * ((target.value - seen.level) ** 2 - seen.variance)
    share = max(8 / (seen.rounds + 8), 0.01)
    seen.square += share * (miss * miss - seen.square)
    seen.product += share * (miss * seen.last - seen.product)
    seen.last = miss
    return miss


@subroutine
def _noise(seen: Any) -> float:
    """A target's variance, in the priors' units. A close fit is held back less. Errors that come in
    runs hold less evidence, or slow columns would fit each swing and then carry it far ahead."""
    unexplained = min(max(_NOISE * seen.square / (seen.variance + 1e-300), 1e-4), 1.0)
    correlation = min(max(seen.product / (seen.square + 1e-300), 0.0), 0.95)
    return float(unexplained * (1 + correlation) / (1 - correlation))


@kernel
def run_least_squares(
    line: Line, block: Block, forecasts: Cube, indptr: Ints, indices: Columns, values: Floats
) -> None:
    weights, scales, seen = line.weights, block.scales, line.seen[0]
    z, gain, tail = np.zeros(len(scales)), np.zeros(len(scales)), np.zeros(indptr[-1] - indptr[0])
    for i in range(len(block.x)):
        forecast, variance = 0.0, 0.0
        for column in range(len(z)):
            value = block.x[i, column]
            value = 0.0 if value == MISSING else (value - scales[column, 0]) * scales[column, 1]
            z[column] = 1.0 if column == _CONSTANT else min(max(value, -_CLIP), _CLIP)
            forecast += weights[column] * z[column]
        for k in range(indptr[i], indptr[i + 1]):
            own, value, column = line.sparse[indices[k]], values[k], line.places[indices[k]]
            if abs(value) > 0 and (column <= 0 or scales[column, 1] == 0):
                value = tail[k - indptr[0]] = value / max(own.scale, abs(value))
                forecast += own.weight * value
                variance += _SPARSE_PRIOR * (1 - own.certainty) * value * value
        forecasts[i, signals.LINE, 0] = forecast
        _set_limits(seen, forecasts[i])
        if not len(block.targets):
            continue
        target = block.targets[i]
        if seen.rounds == 0:
            seen.rounds, line.covariance[_CONSTANT, _CONSTANT] = 1, _CONSTANT_PRIOR
            weights[_CONSTANT] = seen.low = seen.high = seen.level = target.value
            continue
        miss = _observe(seen, target, forecast)
        noise = _noise(seen)
        variance += project(line.covariance, z, gain)
        inverse = 1 / (noise / target.weight + 1.001 * variance)
        wander = min(noise, 1.0) * (_WANDER + _EARLY / seen.rounds**2)
        condition(weights, line.covariance, gain, miss * inverse, inverse, wander)
        for k in range(indptr[i], indptr[i + 1]):
            own, value = line.sparse[indices[k]], tail[k - indptr[0]]
            if value != 0:
                share = _SPARSE_PRIOR * (1 - own.certainty) * value
                own.weight += miss * inverse * share
                own.certainty += inverse * share * share / _SPARSE_PRIOR
                own.scale = max(own.scale, abs(values[k]))
