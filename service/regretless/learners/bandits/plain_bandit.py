"""The counter of a bandit with no context, and which feedback voids which part of it."""

from typing import Annotated, ClassVar, TypeVar

import numpy as np
from pydantic import Field

from regretless.errors import InvalidConfig, show
from regretless.learners.bandits.arms import Arms, BanditParams, CountingBandit
from regretless.learners.bandits.regret import (
    add_leads,
    estimate_pseudo_regret,
    place_bets,
    pseudo_regret,
    refutes,
    regret_limits,
)
from regretless.learners.base import Needs, Number, Setup, Shape, Slot, Tally
from regretless.learners.kinds import Caveat, Feedback
from regretless.numerics.kernels import Cube, Floats, Ints, Matrix
from regretless.numerics.means import STAKES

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
    """Reports regret against the best fixed arm, over every pull handed out, answered or not."""

    theorem: ClassVar[str | None] = None  # the bound on expected regret, in words
    voided_by: ClassVar[Caveat] = (
        Caveat.RESTRICTED | Caveat.ARMS_CHANGED | Caveat.ELSEWHERE | Caveat.UNANSWERED
    )

    refuted: Floats  # 1 for each declared mean that the rewards have ruled out
    bets: Cube
    leads: Floats
    orphans: Matrix  # for each arm, the count and the summed reward of `Feedback.orphan` rounds

    def __init__(self, params: Q, setup: Setup) -> None:
        super().__init__(params, setup)
        means = np.array(params.means or [], np.float64)
        self.gaps: Floats = (means.max(initial=self.low) - means) / self.span
        self._declared = [self.scaled(mean) for mean in means.tolist()]
        self._has_orphans = False

    @classmethod
    def needs(cls, params: Q) -> Needs:
        return Needs(reads="nothing", transforms=False)

    @property
    def personalises(self) -> bool:
        """Whether its next distribution may depend on the context. It must be settled before that
        context is seen, and the learner must have a `uniform_share`."""
        return False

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
    def means_move(self) -> bool:
        """Whether the session is meant for rewards that change, which its counter must allow."""
        return bool(self.params.half_life)

    @property
    def evidence(self) -> Arms:
        """The arms' counts, with orphans as pulls whose reward is unknown."""
        if not self._has_orphans:
            return self.arms
        arms, (count, earned) = self.arms.copy(), self.orphans.T
        arms["pulls"] -= count
        arms["earned"] -= earned
        arms["total"] = np.clip(arms["total"] - (earned - count * self.low) / self.span, 0, None)
        return arms

    @property
    def theorem_applies(self) -> bool:
        # As ints, because an IntFlag's own operators take a microsecond.
        return not (self.params.half_life or int(self.caveats) & int(self.voided_by))

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return super().layout(shape) | {
            "refuted": Slot((len(self.gaps),), optional=True),
            "bets": Slot((shape.choices * self.means_move, 2, STAKES), optional=True),
            "leads": Slot((shape.choices * bool(self.params.half_life),), optional=True),
            "orphans": Slot((shape.choices, 2), optional=True),
        }

    def learn(self, feedback: Feedback) -> None:
        super().learn(feedback)
        arm, reward = feedback.arm, self.scaled(float(feedback.reward))
        if feedback.orphan:
            self.orphans[arm] += 1, feedback.reward
            self._has_orphans = True
        if arm < len(self.gaps):
            self._check_mean(arm)
        if self.means_move and feedback.probability and not feedback.orphan:
            place_bets(self.bets, arm, reward, float(feedback.probability))
        if self.params.half_life:
            add_leads(self.leads, self.arms, arm, reward)

    def restored(self) -> None:
        super().restored()
        counts = self.orphans[:, 0]
        if not ((counts >= 0) & (counts <= self.arms["pulls"])).all():
            raise ValueError("the arms' orphans are impossible")
        self._has_orphans = bool(counts.any())
        for arm in range(len(self.gaps)):  # a state saved without `refuted` was never checked
            self._check_mean(arm)

    def tally(self) -> Tally:
        if not self._declared:
            return self._estimated()
        refuted = self._is_refuted
        if len(self.gaps) == self.shape.choices and not refuted:
            regret = self.span * pseudo_regret(self.arms, self.gaps)
            tally = Tally(regret=regret, regret_kind="exact", regret_against="best_fixed")
        else:
            tally = self._estimated()
        if len(self.gaps) == self.shape.choices and self.theorem and self.theorem_applies:
            bound, penalty = self.expected_bound()
            tally = tally._replace(
                bound=self.span * bound,
                bound_on="regret",
                bound_status="expected",
                delay_penalty=None if penalty is None else self.span * penalty,
            )
        return tally._replace(bound_status="violated") if refuted else tally

    def guarantee(self) -> str:
        sentences = [*self._about_regret(), *self._about_bound()]
        if self.caveats & (Caveat.RESTRICTED | Caveat.ARMS_CHANGED):
            sentences.append("Regret is against the best of all arms, even when not on offer.")
        if Caveat.DEFAULTED in self.caveats:
            sentences.append("An arm's mean is that of its rewards as settled, defaults included.")
        return " ".join(sentences)

    def chances_of_being_best(self, arms: Ints) -> Floats | None:
        """The learner's own beliefs, where they are better than those from lifetime means."""
        return None

    def moving_estimate(self) -> float | None:
        """For rewards in [0, 1]: an estimate of regret that allows for change, if there is one."""
        return float(self.leads.max()) if self.params.half_life else None

    @property
    def _is_refuted(self) -> bool:
        return bool(np.count_nonzero(self.refuted))

    def _check_mean(self, arm: int) -> None:
        if refutes(self.evidence, arm, self.setup.arms, self._declared[arm]):
            self.refuted[arm] = 1

    def _estimated(self) -> Tally:
        regret, low, high = estimate_pseudo_regret(self.evidence, self.setup.arms)
        if self.means_move:
            low, high = regret_limits(self.arms, self.bets, self.setup.arms)
            moving = self.moving_estimate()
            regret = min(max(regret if moving is None else moving, low), high)
        return Tally(
            regret=self.span * regret,
            regret_kind="estimate",
            regret_against="best_fixed",
            regret_interval=(self.span * low, self.span * high),
        )

    def _about_regret(self) -> list[str]:
        said = []
        if self._is_refuted:
            wrong = int(self.refuted.argmax())
            said.append(f"The rewards have ruled out the declared mean params.means[{wrong}].")
        elif len(self.gaps) == self.shape.choices:
            return ["Regret is the exact pseudo-regret of every pull, given the declared means."]
        elif self.params.means:
            said.append("An added arm has no declared mean.")
        if self.means_move:
            said.append(
                "Regret is an estimate, and can err far either way. With probability 95% "
                "regret_interval holds the true regret at all times, however the rewards change."
            )
        else:
            said.append(
                "Regret is an estimate from the arms' sample means, and can err either way. With "
                "probability 95% regret_interval holds the true pseudo-regret at all times, if "
                "each arm's rewards are independent draws with a fixed mean."
            )
        if self.unanswered:
            said.append(
                f"It is widened to allow any reward for the {self.unanswered:,} pulls that have "
                "none. If only successes are reported, set feedback.default_reward."
            )
        if self._has_orphans:
            said.append(
                f"The {int(self.orphans[:, 0].sum()):,} pulls drawn before the history begins may "
                "be a biased sample, so it allows any reward for each."
            )
        if Caveat.ELSEWHERE in self.caveats:
            said.append(
                "Pulls made elsewhere must be reported whatever they paid, with true probabilities."
            )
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
        if self._is_refuted:
            return ["The bound is for the declared means, so it no longer applies."]
        said = [self.theorem, "That bounds the average over runs; one run may exceed it."]
        if Caveat.LATE in self.caveats:
            said.append("delay_penalty assumes that delays depend on neither rewards nor arms.")
        return said
