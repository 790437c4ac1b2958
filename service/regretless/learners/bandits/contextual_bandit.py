"""What bandits with a context share: its encoding, and regret against each round's best arm."""

from abc import abstractmethod
from math import log1p
from typing import Any, ClassVar

import numpy as np

from regretless.learners.bandits.arms import Arms, B, CountingBandit, recent_pulls
from regretless.learners.bandits.contexts import LENGTH, SCALE, Length, Scales, encode
from regretless.learners.base import Needs, Shape, Slot, Tally
from regretless.learners.kinds import Feedback
from regretless.numerics.kernels import Columns, Floats, record, subroutine
from regretless.numerics.rows import Rows

TOTALS = record("regret", "without_best")

_NO_CONTEXT = Rows.of([0.0])
_LARGEST_STATE = 1e100  # far above what learning reaches, and far below overflow


class ContextualBandit(CountingBandit[B]):
    promise = (
        "Regret against each round's best arm: exact if every pull's reward brings best_reward, "
        "otherwise an upper bound. No theorem's bound is reported."
    )
    detailed: ClassVar[int]  # how many columns are encoded by their deviation too

    scales: Scales
    length: Length
    totals: Any

    @classmethod
    def needs(cls, params: B) -> Needs:
        return Needs(intercept=True)

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return super().layout(shape) | {
            "scales": Slot((shape.width,), SCALE),
            "length": Slot((1,), LENGTH),
            "totals": Slot((1,), TOTALS),
        }

    @abstractmethod
    def fit(self, arm: int, features: Columns, z: Floats, reward: float) -> None:
        """Learn a reward in [0, 1]. The round is already counted."""

    def encoded(self, x: Rows | None, observe: bool = False) -> tuple[Columns, Floats]:
        row = _NO_CONTEXT if x is None else x
        return encode(self.scales, self.length, self.detailed, self.shape.intercept, *row, observe)

    def learn(self, feedback: Feedback) -> None:
        super().learn(feedback)
        self.fit(feedback.arm, *self.encoded(feedback.x, True), self.scaled(feedback.reward))
        regret, without_best = self.totals.item()
        best = feedback.best_reward
        if best is None or best < feedback.reward:  # the best arm pays no less than this one did
            best, without_best = self.high, without_best + 1
        self.totals[0] = regret + (best - feedback.reward), without_best

    def tally(self) -> Tally:
        (regret, without_best), unanswered = self.totals.item(), self.unanswered
        return Tally(
            regret=regret + self.span * unanswered,
            regret_kind="upper_bound" if without_best or unanswered else "exact",
            regret_against="best_per_round",
        )

    def guarantee(self) -> str:
        _, without_best = self.totals.item()
        regret = "Regret is the sum of best_reward less reward, exact while each pull has both."
        if without_best or self.unanswered:
            regret = (
                "Regret is an upper bound. The top of reward_range stands in for a best_reward "
                f"that is missing or under the reward ({int(without_best):,} so far), and a pull "
                f"with no reward is charged the whole range ({self.unanswered:,} so far)."
            )
        return (
            f"{regret} There is no bound, because the theorems assume that the model can "
            "express the true mean rewards, which no stream can confirm."
        )

    def restored(self) -> None:
        super().restored()
        for values in self.state().values():
            if np.abs(values).max(initial=0.0) > _LARGEST_STATE:
                raise ValueError("the model holds a number that learning cannot reach")
        if (self.scales["seen"] < 0).any() or self.length["rows"][0] < 0:
            raise ValueError("the features' counts are impossible")
        if self.totals["regret"][0] < 0:  # saved when a best_reward under the reward was believed
            rounds = self.clock["rounds"][0]
            self.totals[0] = self.span * max(0.0, rounds - self.arms["total"].sum()), rounds


@subroutine
def fewest_tries(arms: Arms) -> float:
    """An arm with fewer pulls is tried whatever its model says, so that a late one has a chance."""
    return log1p(recent_pulls(arms))
