"""Bets that one arm pays more than another, which are at best fair unless it does.

For arms a and b, a pull's reward r and any centre c chosen beforehand, let X be (r - c) / p if it
drew a with probability p, the negative of that if it drew b, and otherwise 0. The mean of X is a's
mean less b's, over all contexts and however both have moved together. So while a is no better, a
wealth that is multiplied by 1 + stake X seldom grows large (Ville's inequality).

The stake must keep that factor positive and may not depend on the pull's context, so it follows
from *floors*: the least probabilities that the two arms could have had. With no context, those are
the probabilities themselves. Centring makes the variance that of the rewards' spread, not size.
"""

from math import exp, log

from regretless.numerics.kernels import Floats, subroutine

BOLDNESS = (0.05, 0.1, 0.2, 0.4, 1.0, 2.0)  # one bet each, for a difference of every size
_RUIN = 0.01  # a factor falls this low only where a probability was far under its floor


@subroutine
def bet(wealth: Floats, outcome: float, exposure: float, information: float, most: float) -> None:
    """Settle one pull on the logarithms of a pair's wealth, which stop at `most`.

    outcome: X. exposure: the most that -X could have been.
    information: about pq / (p + q) for the two arms' probabilities.
    """
    for k in range(len(BOLDNESS)):
        stake = BOLDNESS[k] * information
        factor = 1 + stake * outcome / (1 + stake * exposure)
        wealth[k] = min(most, wealth[k] + log(max(factor, _RUIN)))


@subroutine
def reaches(wealth: Floats, goal: float) -> bool:
    """Whether the mean of the bets' wealth is at least exp(goal)."""
    richest, mean = wealth[0], 0.0
    for k in range(len(BOLDNESS)):
        richest = max(richest, wealth[k])
    for k in range(len(BOLDNESS) if richest >= goal else 0):
        mean += exp(wealth[k] - goal) / len(BOLDNESS)
    return mean >= 1
