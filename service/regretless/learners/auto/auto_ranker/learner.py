"""The default ranker, which needs no scaling and no tuning."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from regretless.learners.auto.auto_ranker import slates
from regretless.learners.auto.auto_ranker.model import RewardModel
from regretless.learners.auto.auto_ranker.products import MOST_CROSSES, MOST_SLOT_CROSSES
from regretless.learners.auto.auto_ranker.regret import BaselineRegret
from regretless.learners.base import Listed, Needs, Number, Params, Setup, Shape, Slot, Tally
from regretless.learners.ranking import Offer, Ranker, Rewards, Slate, Slots
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import Floats, Ints, Matrix, record

SEEN = record("lowest", "highest")  # of all rewards and 0

_SECONDS_PER_PRODUCT = 2e-8
_ANY_REWARD = [-MAX_MAGNITUDE, MAX_MAGNITUDE]
_ONE_SLOT = Slots(np.zeros(1, np.int64), np.zeros((0, 0)))


class AutoRankerParams(Params):
    reward_range: Listed[Number] = Field(
        _ANY_REWARD,
        min_length=2,
        max_length=2,
        description="a slot's lowest and highest reward; if absent, intervals use those so far",
    )

    @model_validator(mode="after")
    def _range_ascends(self) -> Self:
        low, high = self.reward_range
        if high - low < 1 / MAX_MAGNITUDE:
            raise ValueError("reward_range must be [low, high], with high at least 1e-30 above low")
        return self


class AutoRanker(Ranker[AutoRankerParams]):
    """Scores candidates by their expected reward, and explores where that is unsure."""

    name = "auto_ranker"
    params_model = AutoRankerParams
    promise = (
        "An estimate of regret against the candidates in the order sent, inside a 95% interval "
        "that holds at all times. It keeps some rounds for measuring, so there is no bound."
    )
    most_uniform_weight = 1 / slates.UNIFORM_SHARE

    seen: Annotated[Any, SEEN]

    def __init__(self, params: AutoRankerParams, setup: Setup) -> None:
        super().__init__(params, setup)
        self.members["rewards"] = self._rewards = RewardModel()
        self.members["regret"] = self._regret = BaselineRegret(1 / slates.BASELINE_SHARE)
        self._declared = params.reward_range != _ANY_REWARD

    @classmethod
    def needs(cls, params: AutoRankerParams) -> Needs:
        return Needs(hashes=True)

    @property
    def reward_range(self) -> tuple[float, float]:
        low, high = self.params.reward_range
        return float(low), float(high)

    @property
    def reward_limits(self) -> tuple[float, float]:
        if self._declared:
            return self.reward_range
        lowest, highest = self.seen.item()
        return (lowest, highest) if highest - lowest >= 1 / MAX_MAGNITUDE else (lowest, 1.0)

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"seen": Slot((1,), SEEN)}

    def seconds_per_round(self) -> float:
        return 5e-5

    def seconds_to_score(self, context: float, slots: list[float], candidate: float) -> float:
        products = min(context * candidate, MOST_CROSSES) + candidate
        products += sum(min(slot * candidate, MOST_SLOT_CROSSES) + candidate for slot in slots)
        return products * _SECONDS_PER_PRODUCT

    def predict(self, offer: Offer) -> tuple[Floats, Floats]:
        scores, chances = self._fill(offer, _ONE_SLOT, np.zeros(1), np.zeros(1, np.int64))
        return scores[0], chances[0]

    def draw(self, offer: Offer, slots: Slots, uniforms: Floats) -> Slate:
        shown = np.full(len(uniforms), -1)
        scores, chances = self._fill(offer, slots, uniforms, shown)
        cells = np.arange(len(shown)), shown
        return Slate(shown.tolist(), chances[cells].tolist(), scores[cells].tolist())

    def probabilities(self, offer: Offer, slots: Slots, shown: list[int]) -> list[float]:
        _, chances = self._fill(offer, slots, np.zeros(len(shown)), np.array(shown))
        return list(chances[np.arange(len(shown)), shown].tolist())

    def issue(self, weight: float, slots: int) -> int:
        return self._regret.issue(weight, slots)

    def abandon(self, weight: float, slots: int) -> None:
        self._regret.abandon(weight, slots)

    def learn(
        self, offer: Offer, shown: list[int], rewards: Rewards, weight: float, number: int
    ) -> None:
        self._regret.settle(rewards, weight, number)
        self._learn(offer, shown, rewards, biased=False)

    def learn_elsewhere(
        self, offer: Offer, shown: list[int], rewards: Rewards, *, randomised: bool
    ) -> None:
        self._learn(offer, shown, rewards, biased=not randomised)

    def tally(self) -> Tally:
        regret, interval = self._regret.estimate(*self.reward_limits)
        return Tally(
            regret=regret,
            regret_kind="estimate",
            regret_against="baseline",
            regret_interval=interval,
        )

    def guarantee(self) -> str:
        low, high = self.reward_limits
        assumed = (
            ""
            if self._declared
            else f" It takes every reward to lie in [{low:g}, {high:g}], as those so far do; "
            "params.reward_range declares the range."
        )
        return (
            "Regret is an estimate of what the candidates in the order sent would have earned, "
            "less what was earned, so below 0 is a gain. Its 95% interval holds at all times, and "
            f"allows any reward in a slot that got none.{assumed}"
        )

    def model(self) -> dict[str, Any]:
        return self._rewards.sizes()

    def _learn(self, offer: Offer, shown: list[int], rewards: Rewards, *, biased: bool) -> None:
        seen = [*self.seen.item(), *filter(None, rewards)]
        self.seen[0] = min(seen), max(seen)
        self._rewards.learn(offer, shown, rewards, biased=biased)

    def _fill(
        self, offer: Offer, slots: Slots, uniforms: Floats, shown: Ints
    ) -> tuple[Matrix, Matrix]:
        """The expected reward and the chance of each candidate in each slot."""
        estimates = self._rewards.estimate(offer, len(shown))
        return estimates.expected, slates.fill(*estimates, *slots, uniforms, shown)
