"""What a randomised policy earned over uniform choice, from importance weights.

A round's weight w is the chance that uniform choice had of doing the same, over the chance that the
policy had. For any constant c, (1 - w)(reward - c) is then an unbiased estimate of the round's
gain. The choice of c decides which way that estimate is bounded.
"""

from typing import Any

import numpy as np

from regretless.numerics.anytime import RISK, lower_bound
from regretless.numerics.kernels import Floats

MOMENTS = 7


def moments(weights: Floats, rewards: Floats) -> Floats:
    """The sums from which the gain follows for every c."""
    tilt = 1 - weights
    term = tilt * rewards
    parts = (rewards, tilt, term, tilt * tilt, tilt * term, term * term)
    return np.array([len(weights), *(part.sum() for part in parts)])


def exposure(weight: float) -> tuple[float, float, float, float]:
    """What an unanswered round adds: 1, how far its weight is over and under 1, and the square."""
    tilt = 1 - weight
    return (1.0, 0.0, tilt, tilt * tilt) if tilt > 0 else (1.0, abs(tilt), 0.0, tilt * tilt)


def estimate(sums: Floats) -> float | None:
    """The gain a round. None if the policy has all but stopped trying some of the choices."""
    count, rewards, tilts, terms = sums[:4].tolist()
    if count < 1 or tilts > count / 2:  # the weights should average 1
        return None
    return float((terms - tilts * rewards / count) / count)


def gain(
    sums: Floats, unanswered: Floats, low: float, span: float, most_weight: float | None
) -> dict[str, Any] | None:
    """`value` and a 95% `interval`, which allows any reward in each unanswered round."""
    if (value := estimate(sums)) is None:
        return None
    count, _, tilts, terms, tilts_squared, crossed, terms_squared = sums.tolist()
    missing, over, under, missing_squares = np.abs(unanswered).tolist()

    def bound(sign: int, centre: float, worst: float, below: float) -> float:
        total = sign * (terms - centre * tilts) - worst * span
        squares = terms_squared - 2 * centre * crossed + centre * centre * tilts_squared
        squares = abs(squares) + missing_squares * span * span
        return sign * max(-span, lower_bound(total, squares, below, RISK / 2) / (count + missing))

    upper = bound(-1, low, under, span)
    if most_weight is None:
        lower = bound(1, low + span, under, span)
    else:  # far closer where most rewards are low, as clicks are
        lower = bound(1, low, over, max(1.0, most_weight - 1) * span)
    return {"value": min(max(value, lower), upper), "interval": [lower, upper]}
