"""Prediction intervals by tracking a quantile (Gibbs and Candes, 2021), on a log scale."""

from math import exp, sqrt
from typing import Annotated, Any, NamedTuple

import numpy as np

from regretless.learners.auto.supervised import signals
from regretless.learners.auto.supervised.block import MISSING, Dense
from regretless.learners.auto.supervised.columns import DenseColumns, Occupants
from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.bundles import bundle
from regretless.numerics.kernels import Cube, Floats, Matrix, kernel, record, subroutine

UNBOUNDED = 1e300  # as an end, since a ticket must be finite
_RATE, _LIMIT = 0.03, 5.0


_FADING = 0.002
_CHANCE = 0.15  # a correlation of errors up to this may be none

# Fading means of products of errors: the boosted member's with its `last`, and with itself, and
# the served forecast's with itself.
ERRORS = record("last", "lagged", "boosted", "served")


@bundle
class Tracker(NamedTuple):
    thetas: Floats
    age: int
    errors: Annotated[Any, ERRORS]
    occupants: Occupants
    alpha: float


class Intervals(Stateful):
    """Serves the forecast plus or minus 2 s exp(theta), where s is the row's expected error.

    Each label adds rate * (miss - alpha) to theta. Past `_LIMIT` the interval is the whole line,
    so theta stays bounded, and the share of misses tends to at most alpha on any stream.

    thetas: one for each age of the latest label, since older ones leave more doubt. The last
        but one is for an unknown age, and the last for remote rows.
    """

    thetas: Floats
    errors: Any

    def __init__(self, columns: DenseColumns, coverage: float, ages: int) -> None:
        super().__init__()
        self._columns, self._alpha, self._ages = columns, 1 - coverage, ages

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"thetas": Slot((self._ages + 1,)), "errors": Slot((1,), ERRORS)}

    def run(self, x: Dense, forecasts: Cube, y: Floats, age: int) -> Floats:
        """Write each round's interval, then learn its target if it has one, and say which held."""
        occupants = self._columns.occupants[: self._columns.used[0]]
        tracker = Tracker(self.thetas, age, self.errors, occupants, self._alpha)
        return run_intervals(tracker, x, forecasts, y)

    def learn_late(self, forecast: Matrix, y: float, age: int, delay: int) -> Floats:
        covered = float(forecast[signals.LOW, 0] <= y <= forecast[signals.HIGH, 0])
        # Theta would swing if it moved far while the labels of its intervals were on their way.
        step = min(_RATE, 1 / (delay + 1)) * (1 - covered - self._alpha)
        kind = -1 if forecast[signals.REMOTE, 0] else age
        self.thetas[kind] = max(self.thetas[kind] + step, -_LIMIT)
        return np.array([covered])


def ends(forecasts: Cube) -> Matrix:
    """The low and high end of each round's interval."""
    found = forecasts[:, signals.LOW : signals.HIGH + 1, 0]
    return np.where(np.abs(found) == UNBOUNDED, np.copysign(np.inf, found), found)


@subroutine
def _novelty(occupants: Occupants, x: Dense, row: int) -> float:
    """How far the row lies outside the range of any column, in widths of that range."""
    farthest = 0.0
    for column in range(1, len(occupants)):
        value, low, high = x[row, column], occupants[column].low, occupants[column].high
        if value != MISSING and low < high:
            farthest = max(farthest, max(low - value, value - high) / (high - low))
    return min(farthest, 1e6)


@subroutine
def _staleness(errors: Any) -> float:
    """How much larger errors may be far ahead than they are just after a label.

    The boosted member is slow to take in a label. So far as its errors come in runs, the served
    forecast owes its lead over that member to the latest labels, and will lose it as they age.
    """
    if not 0 < errors.served < errors.boosted:
        return 1.0
    lead = min(errors.boosted / errors.served, 9.0) - 1
    correlation = errors.lagged / errors.boosted
    return sqrt(1 + min(1.5 * correlation, 1.0) * lead) if correlation > _CHANCE else 1.0


@kernel
def run_intervals(tracker: Tracker, x: Dense, forecasts: Cube, y: Floats) -> Floats:
    thetas, errors, covered = tracker.thetas, tracker.errors[0], np.zeros(len(y))
    for i, forecast in enumerate(forecasts):
        served, line = forecast[signals.SERVED, 0], forecast[signals.LINE, 0]
        floor, ceiling = forecast[signals.FLOOR, 0], forecast[signals.CEILING, 0]
        kind = len(thetas) - 1 if forecast[signals.REMOTE, 0] else tracker.age
        novelty, error = _novelty(tracker.occupants, x, i), forecast[signals.ERROR, 0]
        fresh = 2 * error * exp(thetas[kind]) * (1 + novelty)
        fresh += 0.75 * (ceiling - floor) * min(novelty, novelty**3)  # next to nothing just outside
        half = fresh * _staleness(errors) if kind == len(thetas) - 2 else fresh
        low = max(served - half, 0.0) if floor == 0 else served - half
        high = min(served + half, 0.0) if ceiling == 0 and floor < 0 else served + half
        # Where the data lie on a line, it may go on to where no forecast is allowed.
        if novelty > 0 and forecast[signals.ON_A_LINE, 0] and not floor <= line <= ceiling:
            low, high = min(low, line - half), max(high, line + half)
        if thetas[kind] > _LIMIT or error < 1e-200:
            low, high, fresh = -UNBOUNDED, UNBOUNDED, np.inf
        forecast[signals.LOW, 0], forecast[signals.HIGH, 0] = low, high
        if not len(y):
            continue
        covered[i] = low <= y[i] <= high
        missed = not covered[i] or abs(y[i] - served) > fresh
        thetas[kind] = max(thetas[kind] + _RATE * (missed - tracker.alpha), -_LIMIT)
        if error >= 1e-200:
            own = min(abs(y[i] - served) / error, 8.0)
            boosted = min(max((y[i] - forecast[signals.BOOSTED, 0]) / error, -8.0), 8.0)
            errors.lagged += _FADING * (boosted * errors.last - errors.lagged)
            errors.boosted += _FADING * (boosted**2 - errors.boosted)
            errors.served += _FADING * (own**2 - errors.served)
            errors.last = boosted
    return covered
