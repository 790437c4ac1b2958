"""Confidence bounds on a running sum that hold at all times at once, however often they are read.

For x >= -1 and 0 < b < 1, exp(b x - psi(b) x^2) <= 1 + b x, where psi(b) = -ln(1 - b) - b. So the
product of those factors, less the terms' expectations, is a supermartingale, and Ville's
inequality bounds its maximum. The terms need not be independent or alike, and the caller keeps
only two numbers: their sum and the sum of their squares.
"""

import numpy as np

from regretless.numerics.kernels import kernel

RISK = 0.05

# The risk is shared between bets of every size. Those past the tenth matter only once the squares
# sum to millions, so they get little of it.
_BETS = 0.5 ** np.arange(1, 31)
_PSI = -np.log1p(-_BETS) - _BETS
_SHARES = np.log(np.where(np.arange(30) < 10, 0.09, 0.005))


@kernel
def lower_bound(total: float, squares: float, below: float, risk: float) -> float:
    """A lower bound on the sum of the terms' expectations, each given the terms before it.

    No term may be less than -`below`, which is fixed in advance and above 0. The chance that the
    bound is ever too high is at most `risk`.
    """
    evidence = -np.log(risk)
    margin = np.inf
    for k in range(len(_BETS)):
        cost = below * (evidence - _SHARES[k]) + _PSI[k] * squares / below
        margin = min(margin, cost / _BETS[k])
    return total - margin


def interval(
    total: float, squares: float, below: float, above: float, risk: float = RISK
) -> tuple[float, float]:
    """Both bounds on that sum, for terms in [-`below`, `above`]. Divide by the count for a mean."""
    total, squares = float(total), float(squares)
    return (
        lower_bound(total, squares, float(below), risk / 2),
        -lower_bound(-total, squares, float(above), risk / 2),
    )
