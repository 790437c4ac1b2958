"""The UCB1 rule of Auer, Cesa-Bianchi and Fischer."""

from math import inf, log, pi, sqrt

import numpy as np

from regretless.learners.bandits.arms import Arms, leader, recent_means, recent_pulls
from regretless.learners.bandits.plain_bandit import PlainBandit, PlainParams
from regretless.learners.base import Setup
from regretless.learners.kinds import Caveat
from regretless.numerics.kernels import Floats, Ints, kernel
from regretless.numerics.rows import Rows

# Keeps 1 / gap finite. The bound is then still far above what such a gap can cost.
_SMALLEST_GAP = 1e-100


class Ucb1(PlainBandit[PlainParams]):
    """Pull each arm once, then the arm with the largest mean + sqrt(2 ln n / n_j).

    Expected pseudo-regret is at most the sum, over worse arms, of 8 ln T / gap + (1 + pi^2/3) gap.
    Open pulls count in n and n_j. That spreads a burst of pulls over the arms, at the price of
    the theorem when pulls overlap.

    >>> from regretless.learners.base import Shape
    >>> from regretless.learners.kinds import Feedback
    >>> learner = Ucb1(PlainParams(), Setup(arms=2))
    >>> learner.grow(Shape(choices=2))
    >>> for arm, reward in (0, 0.6), (0, 0.6), (1, 0.2):
    ...     learner.issue(arm, None)
    ...     learner.learn(Feedback(arm, reward))
    >>> learner.distribution(None, np.arange(2)).tolist()  # 0.6 + 1.05 < 0.2 + 1.48
    [0.0, 1.0]
    """

    name = "ucb1"
    params_model = PlainParams
    promise = (
        "With declared means, exact pseudo-regret and a logarithmic bound on its expectation; "
        "otherwise an estimate inside a 95% interval."
    )
    theorem = (
        "For independent rewards with fixed means, scaled to [0, 1], expected pseudo-regret is at "
        "most the sum over worse arms of 8 ln T / gap + (1 + pi^2/3) gap."
    )
    voided_by = PlainBandit.voided_by | Caveat.LATE

    def __init__(self, params: PlainParams, setup: Setup) -> None:
        super().__init__(params, setup)
        gaps = self.gaps[self.gaps > 0]
        self._slope = float((8 / np.maximum(gaps, _SMALLEST_GAP)).sum())
        self._constant = (1 + pi**2 / 3) * float(gaps.sum())

    @property
    def randomised(self) -> bool:
        return False

    def distribution(self, x: Rows | None, allowed: Ints) -> Floats:
        return _distribution(self.arms, allowed)

    def expected_bound(self) -> tuple[float, None]:
        pulls, _ = self.clock.item()
        return self._slope * log(max(1.0, pulls)) + self._constant, None


@kernel
def _distribution(arms: Arms, allowed: Ints) -> Floats:
    confidence = 2 * log(max(1.0, recent_pulls(arms)))
    scores = recent_means(arms, allowed)
    for k in range(len(allowed)):
        pulls = arms[allowed[k]].weight + arms[allowed[k]].waiting
        scores[k] += sqrt(confidence / pulls) if pulls > 0 else inf
    probabilities = np.zeros(len(allowed))
    probabilities[leader(arms, allowed, scores)] = 1.0
    return probabilities
