"""95% intervals for a policy's value, on a log whose arms had fixed probabilities.

Each end of an interval is found by adding one imagined round, of the largest weight and the
worst (or best) reward, and taking a quantile of the beta distribution with the mean and variance
that the estimate then has. For equal weights and rewards of 0 or 1 that is Clopper and Pearson's
exact interval, and with many rounds it tends to the normal one. The imagined round is what keeps
it honest when rewards, or pulls of the policy's arms, are rare. A logger that adapts can hide
weights far above any in its log, which this does not allow for.
"""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from regretless.numerics.kernels import Floats

_TAIL = 0.025


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float]


def ips(weights: Floats, rewards: Floats, heaviest: float, low: float, high: float) -> Estimate:
    """The mean of weight times reward, which is unbiased. Rewards lie from `low` to `high`."""
    reach = min(0.0, heaviest * low), max(0.0, heaviest * high)
    value, (lower, upper) = snips(np.ones(len(weights)), weights * rewards, 1.0, *reach)
    return Estimate(value, (max(lower, min(low, value)), min(upper, max(high, value))))


def snips(weights: Floats, rewards: Floats, heaviest: float, low: float, high: float) -> Estimate:
    """The weighted mean of the rewards: a little biased, and usually far steadier."""
    value = float((weights * rewards).sum() / weights.sum())
    shares, span = weights / heaviest, high - low
    lower = low + span * _lower_limit(shares, (rewards - low) / span)
    upper = high - span * _lower_limit(shares, (high - rewards) / span)
    return Estimate(value, (min(lower, value), max(upper, value)))


def _lower_limit(weights: Floats, values: Floats) -> float:
    """For values from 0 to 1, and weights of at most 1."""
    weights, values = np.append(weights, 1.0), np.append(values, 0.0)
    total, squares = float(weights.sum()), np.square(weights)
    mean = float((weights * values).sum()) / total
    variance = float((squares * np.square(values - mean)).sum() / (total**2 + squares.sum()))
    size = mean * (1 - mean) / variance - 1 if variance > 0 else 0.0
    return beta_quantile(_TAIL, mean * size, (1 - mean) * size)


def beta_quantile(chance: float, a: float, b: float) -> float:
    """By summing the density of the log odds, which is smooth and has one peak."""
    if min(a, b) < 1e-3:  # the lower tail is then 0 to hundreds of places
        return 0.0
    spread = sqrt(1 / a + 1 / b)
    odds = log(a / b) + np.linspace(-12 * (spread + 2 / a), 12 * (spread + 2 / b), 8_001)
    logs = -a * np.logaddexp(0, -odds) - b * np.logaddexp(0, odds)
    density = np.exp(logs - logs.max())
    below = np.cumsum(density) - density / 2
    return float(np.exp(-np.logaddexp(0, -np.interp(chance * density.sum(), below, odds))))
