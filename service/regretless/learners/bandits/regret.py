"""Regret against the best fixed arm, with limits for means that are fixed or that move.

Every pull handed out counts. One that has no reward yet, or never will, may have paid anything,
so the limits hold however delays and silence depend on the rewards.
"""

from math import inf

import numpy as np

from regretless.learners.bandits.arms import Arms
from regretless.numerics.anytime import RISK
from regretless.numerics.kernels import Cube, Floats, kernel, subroutine
from regretless.numerics.means import bet_on_total, hoeffding_radius, least_total

_FALSE_REFUTATION = 1e-3  # the risk of ever refuting means that are true


@subroutine
def _risk_shares(arm: int, first_arms: int) -> int:
    """An arm may spend one in this many of the risk. Added arms together spend under half."""
    added = max(0, arm + 1 - first_arms)
    return max(first_arms, 2 * added * (added + 1))


@subroutine
def _limits(arms: Arms, j: int, first_arms: int, risk: float) -> tuple[float, float]:
    """Hoeffding's limits on arm j's mean, at all times.

    Those from one or two pulls span [0, 1] and cannot miss, which pays for the added arms.
    """
    arm, n = arms[j], arms[j].issued
    if n == 0:
        return 0.0, 1.0
    radius = hoeffding_radius(n, risk / _risk_shares(j, first_arms))
    return max(0.0, arm.total / n - radius), min(1.0, (arm.total + (n - arm.pulls)) / n + radius)


@kernel
def refutes(arms: Arms, arm: int, first_arms: int, mean: float) -> bool:
    """Whether the arm's rewards rule out this mean."""
    lower, upper = _limits(arms, arm, first_arms, _FALSE_REFUTATION)
    return not lower <= mean <= upper


@kernel
def pseudo_regret(arms: Arms, gaps: Floats) -> float:
    regret = 0.0
    for j in range(len(arms)):
        regret += arms[j].issued * gaps[j]
    return regret


@kernel
def estimate_pseudo_regret(arms: Arms, first_arms: int) -> tuple[float, float, float]:
    """The pseudo-regret at the sample means, and the ends of its interval."""
    lower, upper = np.empty(len(arms)), np.empty(len(arms))
    best_mean = best_lower = best_upper = second_upper = 0.0
    for j in range(len(arms)):
        lower[j], upper[j] = _limits(arms, j, first_arms, RISK)
        if arms[j].pulls > 0:
            best_mean = max(best_mean, arms[j].total / arms[j].pulls)
        best_lower = max(best_lower, lower[j])
        second_upper = max(second_upper, min(best_upper, upper[j]))
        best_upper = max(best_upper, upper[j])
    estimate = low = high = 0.0
    for j in range(len(arms)):
        arm = arms[j]
        rival = second_upper if upper[j] == best_upper else best_upper
        if arm.pulls > 0:
            estimate += arm.issued * (best_mean - arm.total / arm.pulls)
        low += arm.issued * max(0.0, best_lower - upper[j])
        high += arm.issued * max(0.0, rival - lower[j])
    return estimate, low, high


@kernel
def place_bets(bets: Cube, arm: int, reward: float, probability: float) -> None:
    """`bets[arm]` holds the sums for its rewards and for its losses, one for each stake."""
    bet_on_total(bets[arm, 0], reward, probability)
    bet_on_total(bets[arm, 1], 1 - reward, probability)


@kernel
def regret_limits(arms: Arms, bets: Cube, first_arms: int) -> tuple[float, float]:
    """With no assumption on how the rewards change."""
    issued = earned = lost = most_reward = 0.0
    least_loss = inf
    for j in range(len(arms)):
        reward, loss = arms[j].total, arms[j].pulls - arms[j].total  # those seen are certain
        issued, earned, lost = issued + arms[j].issued, earned + reward, lost + loss
        risk = RISK / (3 * _risk_shares(j, first_arms))
        reward = max(reward, least_total(bets[j, 0], risk))
        loss = max(loss, least_total(bets[j, 1], risk))
        most_reward, least_loss = max(most_reward, reward), min(least_loss, loss)
    high = issued - min(least_loss, issued) - earned
    return min(most_reward - (issued - lost), high), high


@kernel
def add_leads(leads: Floats, arms: Arms, arm: int, reward: float) -> None:
    """Credit each other arm with how much more it would have paid, going by its recent mean."""
    for j in range(len(arms)):
        other = arms[j]
        if j != arm and other.pulls > 0:
            mean = other.recent / other.weight if other.weight > 0 else other.total / other.pulls
            leads[j] += mean - reward
