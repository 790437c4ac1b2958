"""The default ranker, which needs no scaling and no tuning."""

from math import log, nan
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from regretless.learners.auto.auto_ranker import slates
from regretless.learners.auto.auto_ranker.products import MOST_CROSSES, MOST_SLOT_CROSSES
from regretless.learners.auto.auto_ranker.regression import (
    FIT,
    GROUPS,
    PRIORS,
    WEIGHT,
    Fit,
    Priors,
    Weights,
    learn,
    score,
)
from regretless.learners.auto.auto_ranker.regret import BaselineRegret
from regretless.learners.auto.auto_ranker.table import rehash
from regretless.learners.auto.auto_ranker.terms import SCALE, Scales, observe
from regretless.learners.base import Listed, Needs, Number, Params, Setup, Shape, Slot, Tally
from regretless.learners.ranking import Offer, Ranker, Rewards, Slate, Slots
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import Floats, Ints, Matrix, record

# lowest, highest: of all rewards and 0. low, high: the rewards that the model takes as 0 and 1.
SEEN = record("lowest", "highest", "low", "high", "count", "nonzero", "mean")

_TABLES = {"weights": (WEIGHT, 2**19), "scales": (SCALE, 2**14)}  # each with its most rows
_FEWEST_ROWS = 256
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
    """Scores candidates by a Bayesian regression, and explores where that is unsure."""

    name = "auto_ranker"
    params_model = AutoRankerParams
    promise = (
        "An estimate of regret against the candidates in the order sent, inside a 95% interval "
        "that holds at all times. It keeps some rounds for measuring, so there is no bound."
    )
    kernel_modules = ("regretless.learners.auto.auto_ranker",)
    most_uniform_weight = 1 / slates.UNIFORM_SHARE

    weights: Weights
    priors: Priors
    scales: Scales
    fit: Fit
    seen: Annotated[Any, SEEN]

    def __init__(self, params: AutoRankerParams, setup: Setup) -> None:
        super().__init__(params, setup)
        self.members["regret"] = self._regret = BaselineRegret(
            1 / slates.BASELINE_SHARE, 1 / slates.LONG_BASELINE_SHARE
        )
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
        lowest, highest = self.seen.item()[:2]
        return (lowest, highest) if highest - lowest >= 1 / MAX_MAGNITUDE else (lowest, 1.0)

    def layout(self, shape: Shape) -> dict[str, Slot]:
        tables = {name: Slot((most,), row, grows=True) for name, (row, most) in _TABLES.items()}
        totals = {"fit": Slot((1,), FIT), "seen": Slot((1,), SEEN)}
        return tables | {"priors": Slot((GROUPS,), PRIORS)} | totals

    def grow(self, shape: Shape) -> None:
        super().grow(shape)
        for name in _TABLES:
            self.extend(name, _FEWEST_ROWS)

    def seconds_per_round(self) -> float:
        return 5e-5

    def seconds_to_score(self, context: float, slots: list[float], candidate: float) -> float:
        products = min(context * candidate, MOST_CROSSES) + candidate
        products += sum(min(slot * candidate, MOST_SLOT_CROSSES) + candidate for slot in slots)
        return products * _SECONDS_PER_PRODUCT

    def predict(self, offer: Offer) -> tuple[Floats, Floats]:
        scores, chances = self._fill(offer, _ONE_SLOT, np.zeros(1), np.zeros(1, np.int64))
        return self._expected(scores[0]), chances[0]

    def draw(self, offer: Offer, slots: Slots, uniforms: Floats) -> Slate:
        shown = np.full(len(uniforms), -1)
        scores, chances = self._fill(offer, slots, uniforms, shown)
        cells = np.arange(len(shown)), shown
        return Slate(
            shown.tolist(), chances[cells].tolist(), self._expected(scores[cells]).tolist()
        )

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
        targets = np.array([nan if reward is None else self._target(reward) for reward in rewards])
        self.fit["scales"] += observe(self.scales, offer.entries, self.fit.item()[0])
        learn(self.weights, self.priors, self.scales, self.fit, *offer, np.array(shown), targets)
        for name in _TABLES:
            self._make_room(name)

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
        return {"weights_held": int(self.fit["weights"][0]), "most_weights": _TABLES["weights"][1]}

    def restored(self) -> None:
        for name in _TABLES:
            if len(getattr(self, name)).bit_count() != 1:
                raise ValueError(f"{name} has an impossible length")

    def _fill(
        self, offer: Offer, slots: Slots, uniforms: Floats, shown: Ints
    ) -> tuple[Matrix, Matrix]:
        scores, spreads = score(
            self.weights, self.priors, self.scales, self.fit, *offer, len(shown)
        )
        return scores, slates.fill(scores, spreads, *slots, uniforms, shown)

    def _expected(self, scores: Floats) -> Floats:
        low, high = self.seen.item()[2:4]
        return np.asarray(low + (high - low) * (0.5 + 0.5 * np.tanh(scores / 2)))

    def _target(self, reward: float) -> float:
        """A reward as a number from 0 to 1, in a range that grows to hold it."""
        lowest, highest, low, high, count, nonzero, mean = self.seen.item()
        lowest, highest, old = min(lowest, reward), max(highest, reward), (low, high)
        low, high = min(low, reward), max(high, reward)
        if (low, high) != old and old[0] < mean < old[1]:
            odds = log(mean - low) - log(high - mean)
            self.fit["offset"] += odds - log(mean - old[0]) + log(old[1] - mean)
        mean += (reward - mean) / min(count + 1, 4096)
        self.seen[0] = lowest, highest, low, high, count + 1, nonzero + (reward != 0), mean
        return float((reward - low) / (high - low)) if high > low else 0.0

    def _make_room(self, name: str) -> None:
        """Keep a table at most half full, until it has its most rows."""
        table, wanted = getattr(self, name), 2 * self.fit[name][0]
        if len(table) < wanted and len(table) < _TABLES[name][1]:
            old = table.copy()
            self.extend(name, 4 * len(old))
            new = getattr(self, name)
            new[:] = 0
            rehash(*(rows.view(np.float64).reshape(len(rows), -1) for rows in (old, new)))
