"""The regressor's stacks: linear regressions on the signals, learned by Kalman filters."""

from math import exp, log, sqrt
from typing import Annotated, Any, NamedTuple

import numpy as np

from regretless.learners.auto.supervised import signals
from regretless.learners.auto.supervised.block import Targets
from regretless.learners.auto.supervised.examples import Examples
from regretless.learners.auto.supervised.kalman import Filter, Filters, condition, project
from regretless.learners.base import Shape, Slot
from regretless.numerics.bundles import bundle
from regretless.numerics.kernels import Cube, Floats, Matrix, kernel, record, subroutine

BANDS = 12
_ANY = BANDS  # one more, which holds every round
_FORECASTS = signals.LAGGED_VOTE  # the signals before this are averaged
_INPUTS, _AGED_INPUTS = signals.NEWER, signals.STACK - signals.NEWER
# A band's row: each averaged signal's mean squared error, and then these.
_OWN_ERROR, _SPREAD, _ROUNDS, _BAND_FIELDS = range(_FORECASTS, _FORECASTS + 4)

# Fading sums for the regression of a row's error on its spread, both relative to its band's.
SLOPE = record("product", "square")

_PRIOR, _AGED_PRIOR, _WANDER = 0.01, 0.03, 1e-7
# The trust in each averaged signal at equal errors: as a rule, and where errors mislead.
_TRUST = {
    signals.LINEAR: (1.0, 0.2),
    signals.ADDITIVE: (1.0, 0.0),
    signals.NETWORK: (1.0, 0.0),
    signals.BOOSTED: (3.0, 3.0),
    signals.FIRST_TREES: (0.1, 0.0),
    signals.FINE: (1.0, 0.0),
    signals.COARSE: (0.1, 0.0),
    signals.SHARP: (0.3, 0.35),
    signals.SMOOTH: (0.3, 0.0),
}
_MEMORY = 200.0  # rounds of a band
_DOUBT = 8.0  # rounds, after which a band's own errors count half
_CHANCE = 3.0  # over a band's rounds, the variance of the logarithm of its errors
_OUTLIER = 30.0  # units of error
_SPREAD_TO_ERROR = 0.7  # for a remote row, since errors on such rows have not been seen
_CLOSE = 0.02  # of the span of forecasts, as the error of a line that the targets lie on
_SLOPE_KEPT = 0.999
_TINY = 1e-300


@bundle
class Bands(NamedTuple):
    """edges: quantiles of the targets, which part the forest's forecasts into bands."""

    edges: Floats
    errors: Matrix
    slope: Annotated[Any, SLOPE]
    trust: Matrix


class ValueStack(Filters):
    """A mean of the members, corrected by how far each signal lies from it.

    Errors are kept by band of the forecast. They weigh the mean, damp the signals that are poor
    in that band, and set a round's unit. So a small series is not drowned by a large one.
    """

    edges: Floats
    errors: Matrix
    slope: Any

    def __init__(self) -> None:
        super().__init__(Filter(np.zeros(_INPUTS), _PRIOR * np.eye(_INPUTS)), count=1)
        self._trust = np.array([_TRUST[signal] for signal in range(_FORECASTS)]).T.copy()

    def layout(self, shape: Shape) -> dict[str, Slot]:
        bands = {"edges": Slot((BANDS - 1,)), "errors": Slot((BANDS + 1, _BAND_FIELDS))}
        return super().layout(shape) | bands | {"slope": Slot((1,), SLOPE)}

    def restored(self) -> None:
        super().restored()
        if min(self.errors.min(), self.slope["square"][0]) < 0:
            raise ValueError("a mean squared error is negative")

    def review(self, examples: Examples) -> None:
        values = np.sort(examples.targets["value"][examples.sample(1024, examples.first_recent())])
        self.edges[:] = values[np.arange(1, BANDS) * len(values) // BANDS]

    def run(
        self, forecasts: Cube, targets: Targets, is_sorted: bool, *, write: bool = True
    ) -> None:
        """Write each round's STACK and ERROR, and then learn its target if it has one."""
        bands = Bands(self.edges, self.errors, self.slope, self._trust)
        run_value_stack(
            self.at(0, to_learn=len(targets) > 0), bands, forecasts, targets, is_sorted, write
        )


class AgedValueStack(Filters):
    """Corrects STACK by the signals that lean on the latest targets, with a filter for each age."""

    def __init__(self, ages: int) -> None:
        prior = Filter(np.zeros(_AGED_INPUTS), _AGED_PRIOR * np.eye(_AGED_INPUTS))
        super().__init__(prior, count=ages)

    def run(self, forecasts: Cube, targets: Targets, age: int) -> None:
        """Write AGED_STACK, or if there are targets learn from them."""
        run_aged_value_stack(self.at(age, to_learn=len(targets) > 0), forecasts, targets)


@subroutine
def limited(value: float, forecast: Matrix) -> float:
    return float(min(max(value, forecast[signals.FLOOR, 0]), forecast[signals.CEILING, 0]))


@subroutine
def _step(belief: Filter, z: Floats, gain: Floats, miss: float, unit: float, weight: float) -> None:
    """Learn from an error of `miss` at the inputs `z`, where errors of about `unit` are usual."""
    if unit > 1e-100:
        for j in range(len(z)):
            z[j] = min(max(z[j] / unit, -1e3), 1e3)
        inverse = 1 / (1 / weight + 1.001 * project(belief.covariance, z, gain))
        step = min(max(miss / unit, -_OUTLIER), _OUTLIER) * inverse
        condition(belief.weights, belief.covariance, gain, step, inverse, _WANDER)


@subroutine
def _read_band(errors: Matrix, band: int, local: Floats) -> None:
    """A band's errors, drawn towards those of all rounds while it has had few rounds, and where
    they differ by no more than chance would make them."""
    rounds = errors[band, _ROUNDS]
    share, chance = rounds**2 / (rounds**2 + _DOUBT**2), _CHANCE / (min(rounds, 2 * _MEMORY) + 1)
    for j in range(_ROUNDS):
        overall = log(errors[_ANY, j] + _TINY)
        gap = log(errors[band, j] + _TINY) - overall
        local[j] = exp(overall + gap * share * gap**2 / (gap**2 + chance))


@subroutine
def _note(errors: Matrix, band: int, found: Floats) -> None:
    errors[band, _ROUNDS] += 1
    share = max(3 / (errors[band, _ROUNDS] + 2), 1 / _MEMORY)
    for j in range(_ROUNDS):
        errors[band, j] = (1 - share) * errors[band, j] + share * found[j]


@subroutine
def _level_errors(forecast: Matrix, local: Floats) -> None:
    """Errors on rows that each lay past all earlier ones tell only whether a line fits. So the
    other signals are held equal, and the line must also agree with a remote row's neighbours."""
    curved = min(local[signals.BOOSTED], local[signals.FINE], local[signals.SHARP])
    for j in range(signals.ADDITIVE, _FORECASTS):
        local[j] = curved
    gap = abs(forecast[signals.LINEAR, 0] - forecast[signals.FINE, 0])
    is_refuted = forecast[signals.REMOTE, 0] > 0 and gap > 3 * forecast[signals.DEVIATION, 0]
    local[signals.LINEAR] = np.inf if is_refuted else 2 * local[signals.LINEAR]


@subroutine
def _average(forecast: Matrix, local: Floats, trust: Floats, shares: Floats) -> tuple[float, float]:
    """Fill in the signals' shares, and return their mean and the least of their `local` errors."""
    least, total, mean = np.inf, 0.0, 0.0
    for j in range(_FORECASTS):
        least = min(least, local[j])
    for j in range(_FORECASTS):
        shares[j] = trust[j] * (least / local[j]) ** 3
        total += shares[j]
    for j in range(_FORECASTS):
        shares[j] /= total
        mean += shares[j] * limited(forecast[j, 0], forecast)
    return mean, least


@kernel
def run_value_stack(
    belief: Filter, bands: Bands, forecasts: Cube, targets: Targets, is_sorted: bool, write: bool
) -> None:
    z, gain, local = np.zeros(_INPUTS), np.zeros(_INPUTS), np.zeros(_ROUNDS)
    shares, slope = np.zeros(_FORECASTS), bands.slope[0]
    for i, forecast in enumerate(forecasts):
        is_remote = forecast[signals.REMOTE, 0] > 0
        errors_mislead, band = is_sorted or is_remote, 0
        while band < BANDS - 1 and bands.edges[band] < forecast[signals.FINE, 0]:
            band += 1
        _read_band(bands.errors, _ANY if errors_mislead else band, local)
        if errors_mislead:
            _level_errors(forecast, local)
        mean, least = _average(forecast, local, bands.trust[int(errors_mislead)], shares)
        value, discord = mean, 0.0
        for j in range(_FORECASTS):
            z[j] = limited(forecast[j, 0], forecast) - mean
            discord += shares[j] * z[j] ** 2
            z[j] *= sqrt(least / local[j])
        for j in range(_FORECASTS, _INPUTS):
            z[j] = forecast[j, 0] - mean * (j != signals.LAGGED_RESIDUAL)
            z[j] *= sqrt(least / (least + z[j] ** 2 / 16))
        for j in range(0 if errors_mislead else _INPUTS):
            value += belief.weights[j] * z[j]
        value = limited(value, forecast)
        # A row's error is its band's, scaled by how much its members and neighbours disagree.
        spread = sqrt(discord) + forecast[signals.DEVIATION, 0]
        usual, excess = local[_OWN_ERROR], min((spread + _TINY) / local[_SPREAD], 100.0) - 1
        gradient = min(max((slope.product + 3) / (slope.square + 4), 0.0), 0.8)
        error = usual * (1 + gradient * excess)
        if write:
            close = _CLOSE * (forecast[signals.CEILING, 0] - forecast[signals.FLOOR, 0])
            forecast[signals.STACK, 0] = value
            forecast[signals.ERROR, 0] = _SPREAD_TO_ERROR * spread if is_remote else error
            forecast[signals.ON_A_LINE, 0] = local[signals.LINEAR] < min(4 * least, close**2)
        # Until the targets have varied, an error says nothing of any member.
        if not len(targets) or forecast[signals.FLOOR, 0] == forecast[signals.CEILING, 0]:
            continue
        y = targets[i].value
        for j in range(_FORECASTS):
            local[j] = (y - limited(forecast[j, 0], forecast)) ** 2
        local[_OWN_ERROR], local[_SPREAD] = abs(y - value), spread
        _note(bands.errors, _ANY, local)
        if not errors_mislead:
            _note(bands.errors, band, local)
            excess, surprise = min(excess, 3.0), min(abs(y - value) / usual - 1, 6.0)
            slope.product = _SLOPE_KEPT * slope.product + excess * surprise
            slope.square = _SLOPE_KEPT * slope.square + excess * excess
            _step(belief, z, gain, y - value, sqrt(least + discord), targets[i].weight)


@kernel
def run_aged_value_stack(belief: Filter, forecasts: Cube, targets: Targets) -> None:
    z, gain = np.zeros(_AGED_INPUTS), np.zeros(_AGED_INPUTS)
    for i in range(len(forecasts)):
        forecast = forecasts[i]
        value = base = forecast[signals.STACK, 0]
        error = forecast[signals.ERROR, 0] + 1e-150
        for j in range(_AGED_INPUTS):
            signal = signals.NEWER + j
            z[j] = forecast[signal, 0] - base * (signal < signals.RESIDUAL)
            z[j] /= sqrt(1 + (z[j] / error / 8) ** 2)
            value += belief.weights[j] * z[j]
        if len(targets):
            _step(belief, z, gain, targets[i].value - value, 1.5 * error, targets[i].weight)
        else:
            forecast[signals.AGED_STACK, 0] = limited(value, forecast)
