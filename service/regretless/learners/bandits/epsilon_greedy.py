"""The epsilon_n-greedy rule of Auer, Cesa-Bianchi and Fischer."""

from math import exp, inf, sqrt
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from regretless.learners.bandits.arms import Arms, Clock, leader, recent_means
from regretless.learners.bandits.plain_bandit import PlainBandit, PlainParams
from regretless.learners.base import Positive, Setup, Shape, Slot
from regretless.learners.kinds import Feedback
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import Floats, Ints, kernel, record, subroutine
from regretless.numerics.rows import Rows

# x and the bound, and what each would be had every reward come at once.
TOTALS = record("x", "bound", "prompt_x", "prompt_bound")
Totals = Annotated[Any, TOTALS]


class EpsilonGreedyParams(PlainParams):
    c: Positive = Field(5.0, description="how much to explore")
    min_gap: Positive | None = Field(
        None,
        description="the smallest gap between the best mean and another that is worth finding; "
        "by default a fifth of reward_range",
    )


class EpsilonGreedy(PlainBandit[EpsilonGreedyParams]):
    """At pull n, choose uniformly with probability eps = min(1, c K / (d^2 n)), else the best mean.

    Let x sum eps / 2K over the answered rounds. Chernoff's bound on exploration and Hoeffding's
    on the means make arm j greedy with probability at most q_j = 2 exp(-x/4) + 2 exp(-gap_j^2 x/2).
    So a pull adds at most eps mean(gaps) + (1 - eps) min(max gap, sum gap_j q_j) to the expected
    pseudo-regret, for any c and d.

    >>> learner = EpsilonGreedy(EpsilonGreedyParams(c=0.125, min_gap=0.5), Setup(arms=2))
    >>> learner.grow(Shape(choices=2))
    >>> for arm, reward in (0, 0.0), (1, 1.0), (1, 0.0):
    ...     learner.issue(arm, None)
    ...     learner.learn(Feedback(arm, reward))
    >>> learner.distribution(None, np.arange(2)).tolist()
    [0.125, 0.875]
    """

    name = "epsilon_greedy"
    params_model = EpsilonGreedyParams
    promise = (
        "With declared means, exact pseudo-regret and a bound on its expectation; "
        "otherwise an estimate inside a 95% interval."
    )
    theorem = (
        "For independent rewards with fixed means, expected pseudo-regret is at most the cost of "
        "exploring plus each gap times a bound on the chance that its arm looks best."
    )

    totals: Totals

    def __init__(self, params: EpsilonGreedyParams, setup: Setup) -> None:
        super().__init__(params, setup)
        self._uniform_pulls = params.c / (_min_gap(params) / self.span) ** 2  # for each arm

    @classmethod
    def complete(cls, params: EpsilonGreedyParams, setup: Setup) -> EpsilonGreedyParams:
        return super().complete(params, setup).model_copy(update={"min_gap": _min_gap(params)})

    @property
    def randomised(self) -> bool:
        return True

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return super().layout(shape) | {"totals": Slot((1,), TOTALS)}

    def distribution(self, x: Rows | None, allowed: Ints) -> Floats:
        return _distribution(self.arms, self.clock, allowed, self._uniform_pulls, self.memory)

    def issue(self, arm: int, x: Rows | None) -> None:
        super().issue(arm, x)
        if len(self.gaps):
            _charge_pull(self.totals, self.clock, self.gaps, self._uniform_pulls)

    def learn(self, feedback: Feedback) -> None:
        super().learn(feedback)
        if len(self.gaps):
            _credit_reward(self.totals, self.clock, len(self.gaps), self._uniform_pulls)

    def expected_bound(self) -> tuple[float, float]:
        _, bound, _, prompt_bound = self.totals.item()
        return bound, max(0.0, bound - prompt_bound)


def _min_gap(params: EpsilonGreedyParams) -> float:
    low, high = params.reward_range
    return params.min_gap or max((high - low) / 5, 1 / MAX_MAGNITUDE)


@subroutine
def _epsilon(uniform_pulls: float, arms: int, pull: float) -> float:
    return min(1.0, uniform_pulls * arms / max(1.0, pull))


@kernel
def _distribution(
    arms: Arms, clock: Clock, allowed: Ints, uniform_pulls: float, memory: float
) -> Floats:
    count = len(allowed)
    # A learner that forgets must never stop exploring.
    floor = min(1.0, sqrt(count / memory))
    epsilon = max(floor, _epsilon(uniform_pulls, count, clock[0].issued + 1))
    scores = recent_means(arms, allowed)
    for k in range(count):
        if arms[allowed[k]].weight == 0:
            scores[k] = -inf
    best = leader(arms, allowed, scores)
    # Arms with no reward yet take turns with the leader, so a silent one cannot take every pull.
    for k in range(count):
        arm = arms[allowed[k]]
        turn = k == best or arm.weight == 0
        scores[k] = -arm.waiting + (0.5 if arm.weight == 0 else 0.0) if turn else -inf
    probabilities = np.full(count, epsilon / count)
    probabilities[leader(arms, allowed, scores)] += 1 - epsilon
    return probabilities


@subroutine
def _pull_bound(gaps: Floats, epsilon: float, x: float) -> float:
    starved = 2 * exp(-x / 4)
    total = largest = misled = 0.0
    for gap in gaps:
        total += gap
        largest = max(largest, gap)
        misled += gap * min(1.0, starved + 2 * exp(-gap * gap * x / 2))
    return epsilon * total / len(gaps) + (1 - epsilon) * min(largest, misled)


@kernel
def _charge_pull(totals: Totals, clock: Clock, gaps: Floats, uniform_pulls: float) -> None:
    total = totals[0]
    epsilon = _epsilon(uniform_pulls, len(gaps), clock[0].issued)
    total.bound += _pull_bound(gaps, epsilon, total.x)
    total.prompt_bound += _pull_bound(gaps, epsilon, total.prompt_x)
    total.prompt_x += epsilon / (2 * len(gaps))


@kernel
def _credit_reward(totals: Totals, clock: Clock, arms: int, uniform_pulls: float) -> None:
    # A late round was drawn with an epsilon at least as large as the latest, so x errs safely.
    totals[0].x += _epsilon(uniform_pulls, arms, clock[0].issued) / (2 * arms)
