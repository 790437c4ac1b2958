"""Regret against the best fixed arm, with no assumption on how the rewards change.

Let X be a pull's reward over its probability if it drew arm j, and 0 otherwise. X is never
negative and its mean is at most what j would have paid. So for any stake s, by Ville's inequality,

    j's total reward >= (sum of ln(1 + s X) - ln(1 / risk)) / s

at all times, except with that risk. The same holds for j's losses. Leaving a pull out only lowers
the sum, so one that is late, unanswered or has no probability makes the limits wider, not wrong.
"""

from math import inf, log, log1p

from regretless.learners.bandits.arms import Arms
from regretless.learners.bandits.fixed_means import RISK, risk_shares
from regretless.numerics.kernels import Cube, Floats, kernel

STAKES = 8  # 1, 1/4, 1/16, ...: the best one falls as the root of the summed X^2
_RAREST = 1e-30


@kernel
def place_bets(bets: Cube, arm: int, reward: float, probability: float) -> None:
    """`bets[arm]` holds the sums for its rewards and for its losses, one for each stake."""
    stake = 1 / max(probability, _RAREST)
    for k in range(STAKES):
        bets[arm, 0, k] += log1p(stake * reward)
        bets[arm, 1, k] += log1p(stake * (1 - reward))
        stake /= 4


@kernel
def regret_limits(arms: Arms, bets: Cube, first_arms: int) -> tuple[float, float]:
    issued = earned = lost = most_reward = 0.0
    least_loss = inf
    for j in range(len(arms)):
        reward, loss = arms[j].total, arms[j].pulls - arms[j].total  # those seen are certain
        issued, earned, lost = issued + arms[j].issued, earned + reward, lost + loss
        price, stake = log(3 * STAKES * risk_shares(j, first_arms) / RISK), 1.0
        for k in range(STAKES):
            reward = max(reward, (bets[j, 0, k] - price) / stake)
            loss = max(loss, (bets[j, 1, k] - price) / stake)
            stake /= 4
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
