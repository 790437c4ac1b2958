"""The counter of a bandit with no context, and which feedback voids which part of it."""

from math import log, sqrt
from typing import Annotated, ClassVar, TypeVar

import numpy as np
from pydantic import Field

from regretless.errors import InvalidConfig, show
from regretless.learners.bandits.arms import Arms, BanditParams, CountingBandit
from regretless.learners.base import Needs, Number, Setup, Tally
from regretless.learners.kinds import Caveat
from regretless.numerics.kernels import Floats, kernel

_RISK = 0.05  # that the interval ever misses

_VOIDS = {
    Caveat.RESTRICTED: "a pull allowed only some of the arms",
    Caveat.ARMS_CHANGED: "an arm was added or retired",
    Caveat.ELSEWHERE: "it learned from pulls made elsewhere",
    Caveat.UNANSWERED: "a round expired or was cancelled, which may have hidden a poor reward",
    Caveat.LATE: "pulls overlapped, and its theorem needs each reward before the next pull",
}


class PlainParams(BanditParams):
    means: Annotated[list[Number], Field(min_length=1, fail_fast=True)] | None = Field(
        None, description="each arm's true mean reward, in a simulation: makes the regret exact"
    )


Q = TypeVar("Q", bound=PlainParams)


class PlainBandit(CountingBandit[Q]):
    """Reports pseudo-regret: over the rounds learned from, the best mean less the pulled arm's."""

    theorem: ClassVar[str | None] = None  # the bound on expected regret, in words
    voided_by: ClassVar[Caveat] = (
        Caveat.RESTRICTED | Caveat.ARMS_CHANGED | Caveat.ELSEWHERE | Caveat.UNANSWERED
    )

    def __init__(self, params: Q, setup: Setup) -> None:
        super().__init__(params, setup)
        means = np.array(params.means or [], np.float64)
        self.gaps: Floats = (means.max(initial=self.low) - means) / self.span

    @classmethod
    def needs(cls, params: Q) -> Needs:
        return Needs(reads="nothing", transforms=False)

    @classmethod
    def complete(cls, params: Q, setup: Setup) -> Q:
        if params.means is not None and len(params.means) != setup.arms:
            raise InvalidConfig(
                f"params.means has {len(params.means)} values for {setup.arms} arms. "
                "Give one for each arm, in order."
            )
        low, high = params.reward_range
        for mean in params.means or []:
            if not low <= mean <= high:
                raise InvalidConfig(
                    f"params.means holds {show(mean)}, outside reward_range {show([low, high])}. "
                    "Correct the mean or widen the range."
                )
        return params

    def expected_bound(self) -> tuple[float, float | None]:
        """For rewards in [0, 1]: the theorem's bound, and the part owed to late feedback."""
        raise NotImplementedError

    @property
    def theorem_applies(self) -> bool:
        # As ints, because an IntFlag's own operators take a microsecond.
        return not (self.params.half_life or int(self.caveats) & int(self.voided_by))

    def tally(self) -> Tally:
        if len(self.gaps) != self.shape.choices:
            return self._estimated()
        regret = self.span * _pseudo_regret(self.arms, self.gaps)
        if not (self.theorem and self.theorem_applies):
            return Tally(regret=regret, regret_kind="exact", regret_against="best_fixed")
        bound, penalty = self.expected_bound()
        return Tally(
            regret=regret,
            regret_kind="exact",
            regret_against="best_fixed",
            bound=self.span * bound,
            bound_on="regret",
            bound_status="expected",
            delay_penalty=None if penalty is None else self.span * penalty,
        )

    def guarantee(self) -> str:
        sentences = [*self._about_regret(), *self._about_bound()]
        if self.caveats & (Caveat.RESTRICTED | Caveat.ARMS_CHANGED):
            sentences.append("Regret is against the best of all arms, even when not on offer.")
        if Caveat.DEFAULTED in self.caveats:
            sentences.append("An arm's mean is that of its rewards as settled, defaults included.")
        return " ".join(sentences)

    def _estimated(self) -> Tally:
        unanswered = Caveat.UNANSWERED in self.caveats
        regret, low, high = _estimate(self.arms, self.setup.arms, unanswered)
        return Tally(
            regret=self.span * regret,
            regret_kind="estimate",
            regret_against="best_fixed",
            regret_interval=None if self.params.half_life else (self.span * low, self.span * high),
        )

    def _about_regret(self) -> list[str]:
        if len(self.gaps) == self.shape.choices:
            return ["Regret is the exact pseudo-regret, given the declared means."]
        said = ["An added arm has no declared mean."] if self.params.means else []
        said.append("Regret is an estimate from the arms' sample means, and can err either way.")
        if self.params.half_life:
            return [*said, "It has no interval, because half_life says that the means change."]
        said.append(
            "With probability 95% regret_interval holds the true pseudo-regret at all times, if "
            "each arm's rewards are independent draws with a fixed mean."
        )
        if Caveat.UNANSWERED in self.caveats:
            said.append("It is widened to allow any reward for each pull that got none.")
        elif Caveat.LATE in self.caveats:
            said.append("It also assumes that delays do not depend on rewards.")
        if Caveat.ELSEWHERE in self.caveats:
            said.append("Pulls made elsewhere must be such draws too, reported whatever they paid.")
        return said

    def _about_bound(self) -> list[str]:
        if self.theorem is None:
            return ["No bound with a practical constant is known."]
        if not self.theorem_applies:
            reasons = [why for flag, why in _VOIDS.items() if flag & self.caveats & self.voided_by]
            if self.params.half_life:
                reasons.append("half_life discounts old rewards")
            return [f"There is no bound, because {'; and '.join(reasons)}."]
        if self.params.means is None:
            return [self.theorem, "Declare means to get exact regret beside that bound."]
        said = [self.theorem, "That bounds the average over runs; one run may exceed it."]
        if Caveat.LATE in self.caveats:
            said.append("delay_penalty assumes that delays depend on neither rewards nor arms.")
        return said


@kernel
def _pseudo_regret(arms: Arms, gaps: Floats) -> float:
    regret = 0.0
    for j in range(len(arms)):
        regret += arms[j].pulls * gaps[j]
    return regret


@kernel
def _estimate(arms: Arms, first_arms: int, unanswered: bool) -> tuple[float, float, float]:
    """The plug-in pseudo-regret and its interval, from Hoeffding limits on every mean."""
    lower, upper = np.zeros(len(arms)), np.ones(len(arms))
    best_mean = best_lower = best_upper = second_upper = 0.0
    for j in range(len(arms)):
        arm = arms[j]
        if arm.pulls > 0:
            n = arm.issued if unanswered else arm.pulls
            # Limits from one or two pulls span [0, 1] and cannot miss, which leaves two thirds
            # of the risk unspent. Added arms take ever smaller shares of that.
            added = max(0, j + 1 - first_arms)
            shares = max(first_arms, 2 * added * (added + 1))
            radius = sqrt(log(2 * shares * n * (n + 1) / _RISK) / (2 * n))
            lower[j] = max(0.0, arm.total / n - radius)
            upper[j] = min(1.0, (arm.total + (n - arm.pulls)) / n + radius)
            best_mean = max(best_mean, arm.total / arm.pulls)
        best_lower = max(best_lower, lower[j])
        second_upper = max(second_upper, min(best_upper, upper[j]))
        best_upper = max(best_upper, upper[j])
    estimate = low = high = 0.0
    for j in range(len(arms)):
        pulls = arms[j].pulls
        if pulls > 0:
            rival = second_upper if upper[j] == best_upper else best_upper
            estimate += pulls * (best_mean - arms[j].total / pulls)
            low += pulls * max(0.0, best_lower - upper[j])
            high += pulls * max(0.0, rival - lower[j])
    return estimate, low, high
