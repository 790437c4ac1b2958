"""Importance-weighted estimates of a policy's value, with 95% intervals that suit the log.

A log whose arms had fixed probabilities gets the intervals of `ips` and `snips`. Any other gets a
wider one from a confidence sequence.
"""

from itertools import product
from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.numerics.anytime import RISK, lower_bound
from regretless.numerics.kernels import Floats

SMALLEST_PROBABILITY = 1e-30

# The bound is tightest for terms near 0 and with no outlier, so it is tried on terms less each of
# these centres and cut off at each of these caps. The tries share the risk.
_TRIES = list(product((0.0, 1.0), (16.0, inf)))
_TAIL = 0.025


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float]


class Sample(NamedTuple):
    """Logged rounds, weighed for one policy.

    traced: false for a round whose pull is no longer in the log, so that nobody can tell which
        pulls beside it went unanswered. The interval leaves such rounds out.
    missing: pulls made among these rounds that have no reward here.
    heaviest: where each arm's probability never changed, the least that the largest possible
        weight can be. None for a logger that adapts.
    """

    weights: Floats
    rewards: Floats
    traced: NDArray[np.bool_]
    missing: int = 0
    heaviest: float | None = None


def estimate(sample: Sample, low: float, high: float) -> tuple[Estimate, Estimate]:
    """IPS and self-normalised IPS, for rewards from `low` to `high`."""
    weights, rewards, traced, missing, heaviest = sample
    if heaviest is not None and not missing and traced.all():
        given = weights, rewards, max(heaviest, float(weights.max())), low, high
        return ips(*given), snips(*given)
    span, total = high - low, float((weights * rewards).sum())
    lower = low + span * _least_mean((weights * (rewards - low) / span)[traced], missing)
    upper = high - span * _least_mean((weights * (high - rewards) / span)[traced], missing)
    plain, normalised = (
        Estimate(value, (min(lower, value), max(upper, value)))
        for value in (total / len(weights), total / float(weights.sum()))
    )
    return plain, normalised


def _least_mean(terms: Floats, missing: int) -> float:
    """A lower limit on the mean expectation of terms that are never negative.

    It needs no limit on their size, and lowering a term keeps it valid: a missing one counts as 0.
    """
    terms, least = np.pad(terms, (0, missing)), 0.0
    for centre, cap in _TRIES if len(terms) else ():
        centred = np.minimum(terms, cap) - centre
        sums = float(centred.sum()), float(np.square(centred).sum())
        least = max(least, centre + lower_bound(*sums, 1.0, RISK / 2 / len(_TRIES)) / len(terms))
    return min(least, 1.0)


def ips(weights: Floats, rewards: Floats, heaviest: float, low: float, high: float) -> Estimate:
    """The mean of weight times reward, which is unbiased. Rewards lie from `low` to `high`."""
    reach = min(0.0, heaviest * low), max(0.0, heaviest * high)
    value, (lower, upper) = snips(np.ones(len(weights)), weights * rewards, 1.0, *reach)
    return Estimate(value, (max(lower, min(low, value)), min(upper, max(high, value))))


def snips(weights: Floats, rewards: Floats, heaviest: float, low: float, high: float) -> Estimate:
    """The weighted mean of the rewards: a little biased, and usually far steadier.

    Each end of an interval is found by adding one imagined round, of the largest weight and the
    worst (or best) reward, and taking a quantile of the beta distribution with the mean and
    variance that the estimate then has. For equal weights and rewards of 0 or 1 that is Clopper and
    Pearson's exact interval, and with many rounds it tends to the normal one. The imagined round is
    what keeps it honest when rewards, or pulls of the policy's arms, are rare. A logger that adapts
    can hide weights far above any in its log, which this does not allow for.
    """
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
