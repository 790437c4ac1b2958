"""The expected reward of a candidate in a context, for rewards of any size and sign."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from regretless.learners.auto.auto_ranker.exposure import Exposure
from regretless.learners.auto.auto_ranker.products import of_placing
from regretless.learners.auto.auto_ranker.regression import Amount, Chance
from regretless.learners.auto.auto_ranker.scales import SCALE, Scales, observe
from regretless.learners.auto.auto_ranker.table import make_room
from regretless.learners.auto.auto_ranker.terms import Expanded, expand
from regretless.learners.auto.auto_ranker.whitening import Whitening
from regretless.learners.ranking import Offer, Rewards
from regretless.learners.stateful import Shape, Slot, Stateful
from regretless.numerics.kernels import Matrix, record

CLOCK = record("rounds", "scales")  # those learned from, and those held

OPTIMISM = 0.7  # standard deviations
_MOST_SCALES, _MOST_WEIGHTS = 2**14, 2**19


class Estimates(NamedTuple):
    """For each slot (a row) and candidate. `optimistic` is never below `expected`.

    reach: how far a mean may be off for want of a rare, large gain. No variance shows that before
        the first one comes, so with amounts every candidate needs trying for longer.
    """

    expected: Matrix
    optimistic: Matrix
    reach: float


class RewardModel(Stateful):
    """A hurdle model: the chance of a gain times its size, less the same for a loss.

    The chance of a sale and its amount depend on different things, and apart each is much less
    noisy than their product. Clicks need only the first regression, and ratings only the second.

    If it is `additive`, a context moves all candidates that have only an id alike.
    """

    scales: Scales
    clock: Annotated[Any, CLOCK]

    def __init__(self, *, additive: bool = False) -> None:
        super().__init__()
        self._additive, most = additive, _MOST_WEIGHTS // 8 if additive else _MOST_WEIGHTS
        self.members["whitening"] = self._whitening = Whitening()
        self.members["exposure"] = self._exposure = Exposure()
        self.members["gains"] = self._gains = Chance(most, eager=True)
        self.members["gain"] = self._gain = Amount(most // 2)
        self.members["losses"] = self._losses = Chance(most // 4)  # given no gain
        self.members["loss"] = self._loss = Amount(most // 4)

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "scales": Slot((_MOST_SCALES,), SCALE, grows=True, optional=True),
            "clock": Slot((1,), CLOCK, optional=True),
        }

    def estimate(self, offer: Offer, slots: int) -> Estimates:
        terms = self._expand(offer)
        gains = self._gains.predict(terms, slots, OPTIMISM)
        values = np.empty((2, slots, len(offer.ends) - 1 - offer.contexts))
        values[:] = gains * self._gain.predict(terms, slots, OPTIMISM)
        if self._loss.fit.item()[0]:
            losses = (1 - gains) * self._losses.predict(terms, slots, -OPTIMISM)
            values -= losses * self._loss.predict(terms, slots, -OPTIMISM)
        rounds = max(self._gains.fit.item()[0], 1)
        return Estimates(values[0], values[1], self._gain.hidden_total(rounds) / rounds)

    def learn(
        self, offer: Offer, shown: list[int], rewards: Rewards, *, biased: bool = False
    ) -> None:
        """A reward of None teaches nothing. `biased` says that the choice may have rested on
        things that the offer does not show."""
        rounds, held = self.clock.item()
        make_room(self, "scales", held)
        self.clock[0] = rounds + 1, held + observe(self.scales, offer.entries, rounds)
        self._whitening.observe(self.scales, offer.entries[: offer.ends[1]])
        terms = self._expand(offer)
        self._exposure.observe(offer)  # only now, as it had not been counted when it was ranked
        for slot, (candidate, reward) in enumerate(zip(shown, rewards, strict=True)):
            if reward is None:
                continue
            products = of_placing(*terms, slot, candidate)
            self._gains.learn(products, float(reward > 0), biased=biased)
            if reward <= 0:
                self._losses.learn(products, float(reward < 0), biased=biased)
            if reward:
                amount = self._gain if reward > 0 else self._loss
                amount.learn(products, abs(reward), biased=biased)

    def sizes(self) -> dict[str, int]:
        regressions = self._gains, self._gain, self._losses, self._loss
        return {
            "weights_held": sum(int(each.fit["held"][0]) for each in regressions),
            "most_weights": sum(each.most_weights for each in regressions),
        }

    def restored(self) -> None:
        if len(self.scales).bit_count() > 1 or min(self.clock.item()) < 0:
            raise ValueError("the numbers' scales are impossible")

    def _expand(self, offer: Offer) -> Expanded:
        whitening = self._whitening.keys, self._whitening.transform
        exposures = self._exposure.relative(offer)
        terms, ends = expand(self.scales, *whitening, exposures, offer.entries, offer.ends)
        return Expanded(terms, ends, offer.contexts, self._additive)
