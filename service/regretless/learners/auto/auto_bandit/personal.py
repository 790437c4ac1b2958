"""Choosing an arm by its context, once the context has shown that it matters."""

from typing import Annotated, Any

import numpy as np

from regretless.learners.auto.auto_ranker.model import RewardModel
from regretless.learners.auto.auto_ranker.slates import explore
from regretless.learners.ranking import CATEGORY, ENTRY, KEY_MASK, Entries, Offer
from regretless.learners.stateful import Shape, Slot, Stateful
from regretless.numerics.kernels import Floats, Ints, kernel, record

# evidence: a CUSUM of log-likelihood ratios against the additive model.
# noise, rounds: the mean squared error, and of how many. used: 1 once the context has decided.
TEST = record("evidence", "noise", "rounds", "used")

# A false start costs little, and each pull that waits forgoes the whole gain, so the bar is low.
_CONVINCING = 1.5
_MOST_EVIDENCE = 30.0  # so that the verdict can follow a change
_MOST_A_ROUND = 0.5  # so that no one reward decides
# More arms leave more to gain, and more features more to go wrong. So evidence counts for more,
# up to a limit, where there are over this many arms for each feature.
_ARMS_PER_FEATURE, _MOST_HASTE = 2.0, 5.0
_NOISE_MEMORY = 1000.0
_ARM_FIELD = 13.0  # a key that no feature has


class PersonalPolicy(Stateful):
    """The ranker's model, with the arms as its candidates.

    A context that only raises or lowers every arm's reward is no reason to choose by it. So a
    second model, in which all arms share their crosses with the context, predicts the same rewards.
    The context is used while the first predicts them better.
    """

    test: Annotated[Any, TEST]

    def __init__(self, uniform_share: float) -> None:
        super().__init__()
        self._uniform_share = uniform_share
        self._make_models()

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"test": Slot((1,), TEST, optional=True)}

    @property
    def active(self) -> bool:
        """Whether a pull's context now decides its probabilities."""
        return bool(self.test.item()[0] > _CONVINCING)

    @property
    def used(self) -> bool:
        """Whether it ever has, so that the arms' plain means no longer compare like with like."""
        return bool(self.test.item()[3])

    @property
    def has_learned(self) -> bool:
        return bool(self.test.item()[2])

    def distribution(self, context: Entries, allowed: Ints) -> Floats:
        expected, optimistic, reach = self._crossed.estimate(_offer(context, allowed), 1)
        chances = np.empty(len(allowed))
        explore(expected[0], optimistic[0], reach, np.ones(len(allowed)), chances)
        return (1 - self._uniform_share) * chances + self._uniform_share / len(allowed)

    def learn(self, context: Entries, arm: int, reward: float, *, biased: bool) -> None:
        offer, models = _offer(context, np.array([arm])), (self._additive, self._crossed)
        additive, crossed = (model.estimate(offer, 1).expected.item() for model in models)
        for model in models:
            model.learn(offer, [0], [reward], biased=biased)
        # Halfway keeps three quarters of what true crosses gain, and a quarter of what idle ones
        # lose, so one field that matters shows sooner among many that do not.
        errors = (reward - additive) ** 2, (reward - (additive + crossed) / 2) ** 2
        evidence, noise, rounds, used = self.test.item()
        rounds = min(rounds + 1, _NOISE_MEMORY)
        noise += (min(sum(errors) / 2, rounds * noise or np.inf) - noise) / rounds
        haste = min(max(self.shape.choices / _ARMS_PER_FEATURE / len(context), 1.0), _MOST_HASTE)
        if noise:
            ratio = (errors[0] - errors[1]) / noise / 2
            evidence += haste * min(max(ratio, -_MOST_A_ROUND), _MOST_A_ROUND)
        evidence = min(max(evidence, 0.0), haste * _MOST_EVIDENCE)
        self.test[0] = evidence, noise, rounds, used or evidence > _CONVINCING

    def clear(self) -> None:
        """Forget all rewards, though not that contexts have decided pulls."""
        self._make_models()
        self.grow(self.shape)
        self.test[0] = 0, 0, 0, self.used

    def restored(self) -> None:
        if min(self.test.item()[1:]) < 0:
            raise ValueError("the test of the context is impossible")

    def _make_models(self) -> None:
        self.members["crossed"] = self._crossed = RewardModel()
        self.members["additive"] = self._additive = RewardModel(additive=True)


def _offer(context: Entries, arms: Ints) -> Offer:
    return Offer(*_with_arms(context, arms), contexts=1)


@kernel
def _with_arms(context: Entries, arms: Ints) -> tuple[Entries, Ints]:
    """Each arm is a candidate that has only an id."""
    entries, ends = np.zeros(len(context) + len(arms), ENTRY), np.zeros(len(arms) + 2, np.int64)
    for k in range(len(context)):
        entries[k] = context[k]
    ends[1] = len(context)
    for k in range(len(arms)):
        entry, ends[k + 2] = entries[len(context) + k], len(context) + k + 1
        entry.key = (arms[k] + 1) * 0x2545F4914F6CDD1D & KEY_MASK | 1
        entry.field, entry.kind, entry.share = _ARM_FIELD, CATEGORY, 1.0
    return entries, ends
