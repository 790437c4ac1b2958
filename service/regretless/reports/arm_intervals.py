"""An interval for each arm's mean reward that holds however often it is read.

A candidate mean is ruled out if the rewards' distances from it have a sum that is surely positive.
The width follows the rewards' own spread, so it is narrow at the low rates of clicks.
"""

import numpy as np

from regretless.numerics.anytime import RISK, lower_bound
from regretless.numerics.kernels import Floats, Matrix, kernel, subroutine

_HALVINGS = 24


@subroutine
def _least_mean(count: float, total: float, squares: float) -> float:
    ruled_out, possible = 0.0, total / count
    for _ in range(_HALVINGS if total > 0 else 0):
        mean = (ruled_out + possible) / 2
        distances = abs(squares - 2 * mean * total + count * mean * mean)
        if lower_bound(total - count * mean, distances, mean, RISK / 2) > 0:
            ruled_out = mean
        else:
            possible = mean
    return ruled_out


@kernel
def mean_intervals(
    pulls: Floats, totals: Floats, squares: Floats, unanswered: Floats, orphans: Floats
) -> Matrix:
    """For rewards in [0, 1]. Each end takes the unanswered pulls at their least favourable.

    So it does the `orphans`, which are among `pulls` but may have been picked by their rewards.
    """
    limits = np.zeros((len(pulls), 2))
    for j in range(len(pulls)):
        count, shortfall = pulls[j] + unanswered[j], pulls[j] - totals[j]
        limits[j, 1] = 1.0
        if pulls[j] > 0:
            limits[j, 0] = _least_mean(count, totals[j] - orphans[j], squares[j])
            squared = shortfall - totals[j] + squares[j]
            limits[j, 1] -= _least_mean(count, shortfall - orphans[j], squared)
    return limits
