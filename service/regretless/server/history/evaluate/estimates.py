"""Importance-weighted estimates of a policy's value, with 95% intervals that suit the log."""

from itertools import product
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.numerics.anytime import RISK, lower_bound
from regretless.numerics.kernels import Floats
from regretless.server.history.evaluate import fixed_design
from regretless.server.history.evaluate.fixed_design import Estimate

SMALLEST_PROBABILITY = 1e-30

# The bound is tightest for terms near 0 and with no outlier, so it is tried on terms less each of
# these centres and cut off at each of these caps. The tries share the risk.
_TRIES = list(product((0.0, 1.0), (16.0, inf)))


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
        return fixed_design.ips(*given), fixed_design.snips(*given)
    span, total = high - low, float((weights * rewards).sum())
    lower = low + span * _least_mean((weights * (rewards - low) / span)[traced], missing)
    upper = high - span * _least_mean((weights * (high - rewards) / span)[traced], missing)
    ips, snips = (
        Estimate(value, (min(lower, value), max(upper, value)))
        for value in (total / len(weights), total / float(weights.sum()))
    )
    return ips, snips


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
