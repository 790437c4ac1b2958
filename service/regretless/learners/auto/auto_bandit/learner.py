"""The default bandit: Thompson sampling that needs no tuning, and explores until a test can end."""

from math import ceil, exp
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from regretless.learners.auto.auto_bandit.beliefs import posteriors
from regretless.learners.auto.auto_bandit.changes import LEVELS, MEMORY, Memories, remember
from regretless.learners.bandits.best_arm import chances_of_largest
from regretless.learners.bandits.plain_bandit import PlainBandit, PlainParams
from regretless.learners.bandits.regret import estimate_pseudo_regret
from regretless.learners.base import Listed, Needs, Number, Setup, Shape, Slot, Tally
from regretless.learners.kinds import Feedback
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import Floats, Ints, Matrix, kernel, record, subroutine
from regretless.numerics.rows import Rows

SEEN = record("lowest", "highest", "changes")

_UNIFORM = 0.05  # of pulls, so that a change in any arm is seen and the gain can be bounded
_RIVALS = 0.15  # the least share of the arms that trail but are not yet ruled out
_RULED_OUT = 9.0  # the log-likelihood ratio by which the report's test has usually ended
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

    The scale and spread of the rewards and a prior for all arms are learned (`beliefs`), and an
    arm's past is dropped when its mean changes (`changes`).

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

    memories: Memories
    blocks: Matrix
    beliefs: Matrix  # the Beta parameters in use: a row of each
    seen: Annotated[Any, SEEN]

    def __init__(self, params: AutoBanditParams, setup: Setup) -> None:
        super().__init__(params, setup)
        self._latest: tuple[bytes, Floats] | None = None  # a run of pulls shares one quadrature

    @classmethod
    def needs(cls, params: AutoBanditParams) -> Needs:
        return Needs(reads="nothing", transforms=False)

    @property
    def reward_limits(self) -> tuple[float, float]:
        if self._has_range:
            return self.reward_range
        lowest, highest, _ = self.seen.item()
        return (lowest, highest) if highest > lowest else (lowest, lowest + max(abs(lowest), 1))

    @property
    def randomised(self) -> bool:
        return True

    def seconds_per_round(self) -> float:
        return super().seconds_per_round() + 1e-5 * self.shape.choices

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return super().layout(shape) | {
            "memories": Slot((shape.choices,), MEMORY),
            "blocks": Slot((shape.choices, LEVELS)),
            "beliefs": Slot((2, shape.choices)),
            "seen": Slot((1,), SEEN),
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
            latest = self._latest = key, _explore(chances_of_largest(wins, losses), wins, losses)
        return latest[1].copy()

    def learn(self, feedback: Feedback) -> None:
        super().learn(feedback)
        arm, reward, (_, rounds) = feedback.arm, float(feedback.reward), self.clock.item()
        low, high, changes = self.seen.item() if rounds > 1 else (reward, reward, 0.0)
        low, high = min(low, reward), max(high, reward)
        issued, pulls = self.arms[arm].item()[:2]
        changes += remember(
            self.memories, self.blocks, arm, reward, issued - pulls, low, high - low
        )
        self.seen[0] = low, high, changes
        if rounds % ceil(self.shape.choices / _ARMS_PER_REWARD) == 0:
            self._refresh()

    def arm_table(self) -> dict[str, list[Any]]:
        counts, means = self.memories["count"].tolist(), self.memories["mean"].tolist()
        recent = [mean if count else None for count, mean in zip(counts, means, strict=True)]
        return super().arm_table() | {"recent_mean": recent}

    def model(self) -> dict[str, Any]:
        return {"changes": int(self.seen["changes"][0])}

    def guarantee(self) -> str:
        said = super().guarantee()
        if self.tally().regret_kind == "exact":
            return said
        if self.seen["changes"][0]:
            return (
                "An arm's mean has changed, so regret is a rough estimate from lifetime means, "
                "with no interval. The report's gain holds however the rewards change."
            )
        if self._has_range:
            return said
        return f"{said} With no reward_range, it assumes that no reward lies beyond those seen."

    def restored(self) -> None:
        super().restored()
        self._latest = None
        low, high, changes = self.seen.item()
        counts = np.array([self.memories[n] for n in ("count", "since", "peak", "burst")])
        if not (self.low <= low <= high <= self.high or (low, high) == (0, 0)) or not _within(
            (counts, 0, 2**53),
            (changes, 0, 2**53),
            (self.beliefs, 1, 1e17),
            (self.memories["mean"], -2 * MAX_MAGNITUDE, 2 * MAX_MAGNITUDE),
            (self.memories["spread"], 0, 1e80),
            (self.blocks, -1e40, 1e40),
        ):
            raise ValueError("the arms' beliefs are impossible")

    @property
    def _has_range(self) -> bool:
        return max(-self.low, self.high) < MAX_MAGNITUDE

    def _refresh(self) -> None:
        low, high, _ = self.seen.item()
        if high - low > 1e-100:
            self.beliefs[:] = posteriors(*_scaled(self.memories, low, high - low))
        else:  # every reward so far was the same, so no arm is ahead
            self.beliefs[:] = 1
        self._latest = None

    def _estimated(self) -> Tally:
        (low, high, changes), arms, span = self.seen.item(), self.evidence, self.span
        if not self._has_range:
            low, arms = min(low, 0.0), arms.copy()
            span = max(high, 0.0) - low or 1.0
            arms["total"] = (arms["earned"] - low * arms["pulls"]) / span
        regret, least, most = estimate_pseudo_regret(arms, self.setup.arms)
        return Tally(
            regret=span * regret,
            regret_kind="estimate",
            regret_against="best_fixed",
            regret_interval=None if changes else (span * least, span * most),
        )


def _within(*ranges: tuple[Any, float, float]) -> bool:
    return all(np.all((low <= values) & (values <= high)) for values, low, high in ranges)


@kernel
def _scaled(memories: Memories, low: float, span: float) -> tuple[Floats, Floats, Floats]:
    """Each arm's count, mean and spread, with the rewards seen mapped to [0, 1]."""
    counts, means, spreads = (
        np.empty(len(memories)),
        np.empty(len(memories)),
        np.empty(len(memories)),
    )
    for j in range(len(memories)):
        counts[j] = memories[j].count
        means[j] = min(1.0, max(0.0, (memories[j].mean - low) / span))
        spreads[j] = min(counts[j], memories[j].spread / span / span)
    return counts, means, spreads


@subroutine
def _moments(wins: float, losses: float) -> tuple[float, float]:
    """The mean and variance of a Beta distribution."""
    count = wins + losses
    return wins / count, wins * losses / (count * count * (count + 1))


@kernel
def _explore(chances: Floats, wins: Floats, losses: Floats) -> Floats:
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
            evidence = (best - mean) ** 2 / (2 * (best_variance + variance))
            evidence *= 1 - best  # the test bets on rewards alone, so high rates slow it
            doubts[k] = 1 / (1 + exp(min(evidence - _RULED_OUT, 50.0)))
            total += doubts[k]
            most = max(most, doubts[k])
    extra = max(0.0, _RIVALS * most - (1 - chances[leader]))
    for k in range(len(chances)):
        moved = -extra if k == leader else extra * doubts[k] / total
        chances[k] = (1 - _UNIFORM) * (chances[k] + moved) + _UNIFORM / len(chances)
    return chances
