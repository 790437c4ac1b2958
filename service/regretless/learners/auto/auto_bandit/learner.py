"""The default bandit: Thompson sampling that needs no tuning, and explores until a test can end."""

from math import ceil, exp
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from regretless.learners.auto.auto_bandit.means import ArmMeans
from regretless.learners.auto.auto_bandit.personal import PersonalPolicy
from regretless.learners.bandits.best_arm import chances_of_largest
from regretless.learners.bandits.fence import Fence
from regretless.learners.bandits.plain_bandit import PlainBandit, PlainParams
from regretless.learners.bandits.regret import estimate_pseudo_regret
from regretless.learners.base import Listed, Needs, Number, Setup, Shape, Slot, Tally
from regretless.learners.kinds import Feedback
from regretless.learners.ranking import Entries
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import Floats, Ints, Matrix, kernel, record, subroutine
from regretless.numerics.rows import Rows

# alertness is as `ArmMeans.believe` gave it, and widest the fence's span since the means began.
WATCH = record("alertness", "widest")

_UNIFORM = 0.05  # of pulls, so that a change in any arm is seen and the gain can be bounded
# The least share of the arms that trail but are not yet ruled out. A test of few arms can end soon,
# so it gets more.
_RIVALS, _FEW_RIVALS = 0.15, 0.07
_TESTABLE = 32  # with more such rivals the test is far from its end, so their share shrinks
_ALERT_RIVALS = 0.33  # and of all that trail, just after the level of the rewards has shifted
_RULED_OUT = 9.0  # the log-likelihood ratio by which the report's test has usually ended
_NARROWED = 10.0  # a fence this much narrower shows that the first rewards held an outlier
# A jackpot is capped until it has recurred, so its arm gets a trial: this share of the pulls, until
# its own have tripled and grown by 100 more.
_TRIAL_SHARE, _TRIAL_GROWTH, _TRIAL_PULLS = 0.5, 3, 100
_RAREST = 1e-6  # the least probability by which a logged pull is weighed
_LEAST_SPAN = 1e-100
_ARMS_PER_REWARD = 16  # with more arms, beliefs are refreshed only every few rewards


class AutoBanditParams(PlainParams):
    reward_range: Listed[Number] = Field(
        [-MAX_MAGNITUDE, MAX_MAGNITUDE],
        min_length=2,
        max_length=2,
        description="the lowest and highest reward; by default intervals use those seen so far",
    )
    half_life: ClassVar[None] = None  # type: ignore[misc]  # changes are detected instead


class AutoBandit(PlainBandit[AutoBanditParams]):
    """Pull each arm with the chance that it is best, but keep testing the leader's rivals.

    The scale and spread of the rewards and a prior for all arms are learned (`beliefs`), outliers
    are capped (`Fence`), and the arms are compared at like times (`ArmMeans`). While contexts
    prove to matter, `PersonalPolicy` decides the pulls that have one.

    >>> learner = AutoBandit(AutoBanditParams(), Setup(arms=2))
    >>> learner.grow(Shape(choices=2))
    >>> for arm, reward in [(0, 480.0), (1, 700.0), (0, 520.0), (1, 660.0)] * 25:
    ...     learner.learn(Feedback(arm, reward, elsewhere=True))
    >>> learner.distribution(None, np.arange(2)).round(3).tolist()
    [0.025, 0.975]
    """

    name = "auto_bandit"
    params_model = AutoBanditParams
    promise = (
        "With declared means, exact pseudo-regret; otherwise an estimate inside a 95% interval. "
        "It keeps 5% of pulls for exploring, so regret has no sublinear bound."
    )
    uniform_share = _UNIFORM

    beliefs: Matrix  # the Beta parameters in use: a row of each
    watch: Annotated[Any, WATCH]
    trials: Floats  # for each arm, its number of pulls at which its trial ends
    logged: Floats  # 1 once it has been told of a pull that another system made

    def __init__(self, params: AutoBanditParams, setup: Setup) -> None:
        super().__init__(params, setup)
        self.members["fence"] = self._fence = Fence()
        self.members["means"] = self._arm_means = ArmMeans()
        self.members["personal"] = self._personal = PersonalPolicy(_UNIFORM)
        self._latest: tuple[bytes, Floats] | None = None  # a run of pulls shares one quadrature

    @classmethod
    def needs(cls, params: AutoBanditParams) -> Needs:
        return Needs(hashes=True)

    @property
    def reward_limits(self) -> tuple[float, float]:
        if self._has_range:
            return self.reward_range
        lowest, highest = self._fence.extremes
        return (lowest, highest) if highest > lowest else (lowest, lowest + max(abs(lowest), 1))

    @property
    def randomised(self) -> bool:
        return True

    @property
    def personalises(self) -> bool:
        return self._personal.active

    def seconds_per_round(self) -> float:
        return super().seconds_per_round() + 1e-5 * self.shape.choices

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return super().layout(shape) | {
            "beliefs": Slot((2, shape.choices)),
            "watch": Slot((1,), WATCH),
            "trials": Slot((shape.choices,), optional=True),
            "logged": Slot((1,), optional=True),
        }

    def grow(self, shape: Shape) -> None:
        added = shape.choices != self.shape.choices
        super().grow(shape)
        if added:
            self._refresh()

    def distribution(self, x: Rows | None, allowed: Ints) -> Floats:
        key, latest = allowed.tobytes(), self._latest
        if latest is None or latest[0] != key:
            wins, losses = self.beliefs[0][allowed], self.beliefs[1][allowed]
            chances = chances_of_largest(wins, losses)
            alertness = self.watch["alertness"].item()
            if (self.trials > self.evidence["pulls"]).any():
                chances = self._with_trials(chances, allowed)
            latest = self._latest = key, _explore(chances, wins, losses, alertness)
        return latest[1].copy()

    def chances_of_being_best(self, arms: Ints) -> Floats:
        return chances_of_largest(self.beliefs[0][arms], self.beliefs[1][arms])

    def learn(self, feedback: Feedback) -> None:
        super().learn(feedback)
        arm, reward, probability = feedback.arm, float(feedback.reward), feedback.probability
        if feedback.elsewhere and not feedback.orphan:
            self.logged[0] = 1
        lowest, highest = self._fence.limits
        if reward - highest > highest - lowest and reward != 1 and not self._has_range:  # no click
            self.trials[arm] = _TRIAL_GROWTH * self.evidence["pulls"][arm] + _TRIAL_PULLS
        lapses = self._fence.lapses
        capped = self._fence.add(reward)
        reward = reward if self._has_range else capped
        (low, span), (alertness, widest) = self._scale, self.watch.item()
        lapsed = self._fence.lapses > lapses and not self._has_range
        if misled := lapsed or span * _NARROWED < widest:
            self._arm_means.clear()
            self._personal.clear()
        if span > widest or misled:
            self.watch[0] = alertness, span
        if (not feedback.elsewhere or feedback.orphan) and not self.personalises:
            self._arm_means.add(arm, reward, 1.0, low, span)
        elif probability is None or probability == 1:
            self._arm_means.add_hint(arm, reward)
        else:
            weight = 1 / (self.shape.choices * max(probability, _RAREST))
            self._arm_means.add(arm, reward, weight, low, span)
        if self.clock.item()[1] % ceil(self.shape.choices / _ARMS_PER_REWARD) == 0:
            self._refresh()

    def learn_context(self, context: Entries, feedback: Feedback) -> None:
        """Call it after `learn`, for a pull that had a context."""
        low, high = self.reward_range if self._has_range else self._fence.limits
        capped = min(max(float(feedback.reward), low), high)
        self._personal.learn(context, feedback.arm, capped, biased=feedback.probability is None)

    def arm_table(self) -> dict[str, list[Any]]:
        return super().arm_table() | {"recent_mean": self._arm_means.present(*self._scale)}

    def model(self) -> dict[str, Any]:
        changes, shifts = self._arm_means.counts.item()
        return {"changes": int(changes), "shifts": int(shifts), "uses_context": self.personalises}

    def guarantee(self) -> str:
        said = super().guarantee()
        if self.tally().regret_kind == "exact":
            return said
        if self._personal.used:
            return (
                "Contexts have decided pulls, so the arms' means give no regret. The report's "
                "personalised gives the gain over the best arm, with a 95% interval."
            )
        if self._has_moved:
            return (
                "The arms' means have changed, so regret is a rough estimate from lifetime means, "
                "with no interval. The report's gain holds however the rewards change."
            )
        if self.logged.item():
            return (
                "Pulls made elsewhere may be a biased sample, so regret is a rough estimate from "
                "the arms' plain means, with no interval."
            )
        if self._has_range:
            return said
        return f"{said} With no reward_range, it assumes that no reward lies beyond those seen."

    def restored(self) -> None:
        super().restored()
        self._latest = None
        (low, high), (alertness, _) = self._fence.extremes, self.watch.item()
        in_range = self.low <= low <= high <= self.high or (low, high) == (0, 0)
        believable = ((self.beliefs >= 1) & (self.beliefs <= 1e17)).all()
        if not (in_range and believable and 0 <= alertness <= 1):
            raise ValueError("the arms' beliefs are impossible")

    @property
    def _has_range(self) -> bool:
        return max(-self.low, self.high) < MAX_MAGNITUDE

    @property
    def _has_moved(self) -> bool:
        return any(self._arm_means.counts.item())

    @property
    def _scale(self) -> tuple[float, float]:
        """The least reward that the means may hold, and the span from there to the greatest."""
        low, high = self._fence.extremes if self._has_range else self._fence.limits
        return low, max(high - low, _LEAST_SPAN)

    def _with_trials(self, chances: Floats, allowed: Ints) -> Floats:
        """Move chances to the arms on trial that would lead with two more jackpots, uncapped."""
        arms = self.evidence[allowed]
        pulls = np.maximum(arms["pulls"], 1)
        excess = self._fence.extremes[1] - self._fence.limits[1]
        means, leader = arms["earned"] / pulls, chances.argmax()
        tried = (self.trials[allowed] > pulls) & (means + 2 * excess / pulls > means[leader])
        tried[leader] = False
        if not tried.any():
            return chances
        return np.asarray((1 - _TRIAL_SHARE) * chances + _TRIAL_SHARE * tried / tried.sum())

    def _refresh(self) -> None:
        low, span = self._scale
        if span > _LEAST_SPAN:
            self.watch["alertness"] = self._arm_means.believe(self.beliefs, low, span)
        else:  # every reward so far was the same, so no arm is ahead
            self.beliefs[:] = 1
        self._latest = None

    def _estimated(self) -> Tally:
        if self._personal.used:
            return Tally()
        (low, high), arms, span = self._fence.extremes, self.evidence, self.span
        if not self._has_range:
            low, arms = min(low, 0.0), arms.copy()
            span = max(high, 0.0) - low or 1.0
            arms["total"] = (arms["earned"] - low * arms["pulls"]) / span
        regret, least, most = estimate_pseudo_regret(arms, self.setup.arms)
        doubtful = self._has_moved or self.logged.item()
        return Tally(
            regret=span * regret,
            regret_kind="estimate",
            regret_against="best_fixed",
            regret_interval=None if doubtful else (span * least, span * most),
        )


@subroutine
def _moments(wins: float, losses: float) -> tuple[float, float]:
    """The mean and variance of a Beta distribution."""
    count = wins + losses
    return wins / count, wins * losses / (count * count * (count + 1))


@kernel
def _explore(chances: Floats, wins: Floats, losses: Floats, alertness: float) -> Floats:
    """Plain Thompson sampling drops a rival long before a test could rule it out."""
    leader = 0
    for k in range(len(chances)):
        if chances[k] > chances[leader]:
            leader = k
    doubts = np.zeros(len(chances))
    best, best_variance = _moments(wins[leader], losses[leader])
    total = most = 0.0
    for k in range(len(chances)):
        if k != leader:
            mean, variance = _moments(wins[k], losses[k])
            # The test supposes the arms equal, and rare clicks then vary as much as the leader's.
            variance *= max(1.0, best * (1 - best) / (mean * (1 - mean)))
            evidence = (best - mean) ** 2 / (2 * (best_variance + variance))
            doubts[k] = 1 / (1 + exp(min(evidence - _RULED_OUT, 50.0)))
            doubts[k] = max(doubts[k], alertness)
            total += doubts[k]
            most = max(most, doubts[k])
    share = (_RIVALS + _FEW_RIVALS / max(1, len(chances) - 1)) * _TESTABLE / max(_TESTABLE, total)
    wanted = max(share * most, _ALERT_RIVALS * min(alertness, most))
    extra = max(0.0, wanted - (1 - chances[leader]))
    for k in range(len(chances)):
        moved = -extra if k == leader else extra * doubts[k] / total
        chances[k] = (1 - _UNIFORM) * (chances[k] + moved) + _UNIFORM / len(chances)
    return chances
