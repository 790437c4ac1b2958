"""Prediction intervals by tracking a quantile (Gibbs and Candes, 2021), on a log scale."""

from math import exp
from typing import Annotated, Any

import numpy as np

from regretless.learners.auto.supervised.sheet import SERVED, SPREAD
from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.kernels import Cube, Floats, Matrix, kernel, record

TRACKER = record("rounds", "error", "theta")
_UNBOUNDED = -1.0  # as a half-width, since a ticket must be finite
_RATE, _LIMIT, _FADING = 0.05, 5.0, 0.05


class Intervals(Stateful):
    """Serves the forecast plus or minus s exp(theta), where s is the recent mean error.

    Each label adds rate * (miss - alpha) to theta. Past `_LIMIT` the interval is the whole line,
    so theta stays bounded, and the share of misses tends to alpha on any stream.
    """

    tracker: Any

    def __init__(self, coverage: float) -> None:
        super().__init__()
        self._alpha = 1 - coverage

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"tracker": Slot((1,), TRACKER)}

    def run(self, sheets: Cube, y: Floats, late: bool, delay: int) -> Floats:
        """Fill in the half-widths unless they are `late`, and say which targets were covered."""
        # Theta would swing if it moved far while the labels of its intervals were on their way.
        rate = min(_RATE, 1 / (delay + 1))
        return run_intervals(self.tracker, self._alpha, rate, sheets, y, late)


def ends(sheets: Cube) -> Matrix:
    """The low and high end of each sheet's interval."""
    half = np.where(sheets[:, SPREAD] == _UNBOUNDED, np.inf, sheets[:, SPREAD])
    return np.asarray(sheets[:, SERVED] + half * (-1, 1))


@kernel
def run_intervals(
    trackers: Annotated[Any, TRACKER],
    alpha: float,
    rate: float,
    sheets: Cube,
    y: Floats,
    late: bool,
) -> Floats:
    tracker, covered = trackers[0], np.zeros(len(y))
    for i in range(len(sheets)):
        if not late:
            half = 2 * tracker.error * exp(tracker.theta)
            unbounded = tracker.rounds < 3 or tracker.theta > _LIMIT
            sheets[i, SPREAD, 0] = _UNBOUNDED if unbounded else half
        if len(y) == 0:
            continue
        served, half = sheets[i, SERVED, 0], sheets[i, SPREAD, 0]
        covered[i] = half == _UNBOUNDED or served - half <= y[i] <= served + half
        tracker.theta = max(tracker.theta + rate * (1 - covered[i] - alpha), -_LIMIT)
        if tracker.rounds > 0:
            tracker.error += max(1 / tracker.rounds, _FADING) * (abs(y[i] - served) - tracker.error)
        tracker.rounds += 1
    return covered
