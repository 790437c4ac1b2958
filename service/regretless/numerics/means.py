"""Confidence sequences for an arm's mean reward: limits that hold however often they are read.

Rewards are scaled to [0, 1].
"""

from math import log, log1p, sqrt

import numpy as np

from regretless.numerics.anytime import RISK, lower_bound
from regretless.numerics.kernels import Floats, Matrix, kernel, subroutine

STAKES = 8  # 1, 1/4, 1/16, ...: the best one falls as the root of the summed squares
_RAREST = 1e-30
_HALVINGS = 24


@subroutine
def hoeffding_radius(count: float, risk: float) -> float:
    """How far the mean of so many rewards can be from a fixed true mean. It needs no squares."""
    return sqrt(log(2 * count * (count + 1) / risk) / (2 * count))


@subroutine
def _least_mean(count: float, total: float, squares: float) -> float:
    """A mean is ruled out if the rewards' distances from it have a sum that is surely positive."""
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
    """Each arm's 95% interval. Its width follows the rewards' spread, so rare clicks suit it.

    Each end takes the unanswered pulls at their least favourable. So it does the `orphans`, which
    are among `pulls` but may have been picked by their rewards.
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


@subroutine
def bet_on_total(wealth: Floats, reward: float, probability: float) -> None:
    """Add a pull to the sums, one for each stake, from which `least_total` follows."""
    stake = 1 / max(probability, _RAREST)
    for k in range(STAKES):
        wealth[k] += log1p(stake * reward)
        stake /= 4


@subroutine
def least_total(wealth: Floats, risk: float) -> float:
    """A lower limit on what an arm would have paid over all pulls, however its rewards change.

    Let X be a pull's reward over its probability if it drew this arm, and 0 otherwise. X is never
    negative, and its mean is at most what the arm would have paid. So for any stake s, by Ville's
    inequality, the total is at least (sum of ln(1 + s X) - ln(1 / risk)) / s. Leaving a pull out
    only lowers the sum, so one that is late or has no probability makes it wider, not wrong.
    """
    price, stake, least = log(STAKES / risk), 1.0, 0.0
    for k in range(STAKES):
        least = max(least, (wealth[k] - price) / stake)
        stake /= 4
    return least
