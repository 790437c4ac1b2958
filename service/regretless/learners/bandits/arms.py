"""What every bandit shares: its reward range, its forgetting and its counts for each arm."""

from math import inf, log
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from regretless.learners.base import Listed, Number, Params, Positive, Setup, Shape, Slot
from regretless.learners.kinds import Bandit, Feedback
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import (
    Floats,
    Ints,
    allocating_subroutine,
    kernel,
    record,
    subroutine,
)
from regretless.numerics.rows import Rows

# issued counts pulls made elsewhere too; pulls counts those learned from. earned is their reward
# in the user's units, and total the same with the range mapped to [0, 1]. The last three fade
# with half_life: weight is pulls, recent is total, and waiting is issued less pulls.
ARM = record("issued", "pulls", "earned", "total", "weight", "recent", "waiting")
CLOCK = record("issued", "rounds")
Arms = Annotated[Any, ARM]
Clock = Annotated[Any, CLOCK]

_FORGOTTEN = 1e-9  # a weight below this becomes 0, long before a mean could turn into 0/0
_LARGEST_COUNT = 2.0**53


class BanditParams(Params):
    reward_range: Listed[Number] = Field(
        [0.0, 1.0], min_length=2, max_length=2, description="the lowest and highest reward"
    )
    half_life: Positive | None = Field(
        None, description="rounds after which a reward counts half, for a world that changes"
    )

    @model_validator(mode="after")
    def _range_ascends(self) -> Self:
        low, high = self.reward_range
        if high - low < 1 / MAX_MAGNITUDE:
            raise ValueError("reward_range must be [low, high], with high at least 1e-30 above low")
        return self


B = TypeVar("B", bound=BanditParams)


class CountingBandit(Bandit[B]):
    """Keeps the counts. Rules see rewards in [0, 1]; reports are in the user's units."""

    arms: Arms
    clock: Clock

    def __init__(self, params: B, setup: Setup) -> None:
        super().__init__(params, setup)
        self.low, self.high = map(float, params.reward_range)
        self.span = self.high - self.low
        half_life = params.half_life or inf
        self.decay: float = 0.5 ** (1 / half_life)
        self.memory = max(1.0, half_life / log(2))  # about the summed weight of all past rounds

    @property
    def reward_range(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def unanswered(self) -> int:
        """Pulls that still wait, expired or were cancelled."""
        issued, rounds = self.clock.item()
        return int(issued - rounds)

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"arms": Slot((shape.choices,), ARM), "clock": Slot((1,), CLOCK)}

    def seconds_per_round(self) -> float:
        return 1e-5 + 1e-7 * self.shape.choices

    def issue(self, arm: int, x: Rows | None) -> None:
        _count_pull(self.arms, self.clock, arm)

    def learn(self, feedback: Feedback) -> None:
        if feedback.elsewhere:
            _count_pull(self.arms, self.clock, feedback.arm)
        reward = float(feedback.reward)
        _count_reward(self.arms, self.clock, feedback.arm, reward, self.scaled(reward), self.decay)

    def scaled(self, reward: float) -> float:
        return (reward - self.low) / self.span

    def arm_table(self) -> dict[str, list[Any]]:
        table = {
            "pulls": self.arms["pulls"].astype(np.int64).tolist(),
            "mean": self._means("earned", "pulls", 0.0, 1.0),
        }
        if self.params.half_life:
            table["recent_mean"] = self._means("recent", "weight", self.low, self.span)
        return table

    def model(self) -> dict[str, Any]:
        return {}

    def restored(self) -> None:
        arms = self.arms
        counts = [arms[name] for name in arms.dtype.names if name != "earned"]
        counts.append(self.clock.view(np.float64))
        ordered = (
            (arms["total"] <= arms["pulls"])
            & (arms["pulls"] <= arms["issued"])
            & (arms["recent"] <= arms["weight"])
        )
        in_range = all(((count >= 0) & (count <= _LARGEST_COUNT)).all() for count in counts)
        if not (in_range and ordered.all()):
            raise ValueError("the arms' counts are impossible")

    def _means(self, total: str, count: str, low: float, span: float) -> list[Any]:
        pairs = zip(self.arms[total].tolist(), self.arms[count].tolist(), strict=True)
        return [low + span * (amount / n) if n else None for amount, n in pairs]


@kernel
def _count_pull(arms: Arms, clock: Clock, arm: int) -> None:
    arms[arm].issued += 1
    arms[arm].waiting += 1
    clock[0].issued += 1


@kernel
def _count_reward(
    arms: Arms, clock: Clock, arm: int, reward: float, scaled: float, decay: float
) -> None:
    pulled = arms[arm]
    pulled.waiting = max(0.0, pulled.waiting - 1)
    if decay < 1:
        for j in range(len(arms)):
            other = arms[j]
            kept = decay if other.weight * decay > _FORGOTTEN else 0.0
            other.weight *= kept
            other.recent *= kept
            other.waiting *= decay if other.waiting > _FORGOTTEN else 0.0
    pulled.pulls += 1
    pulled.earned += reward
    pulled.total += scaled
    pulled.weight += 1
    pulled.recent += scaled
    clock[0].rounds += 1


@subroutine
def leader(arms: Arms, allowed: Ints, scores: Floats) -> int:
    """The place in `allowed` of the top score. Ties: fewest pulls issued, then the first."""
    best = 0
    for k in range(1, len(allowed)):
        fewer = arms[allowed[k]].issued < arms[allowed[best]].issued
        if scores[k] > scores[best] or (scores[k] == scores[best] and fewer):
            best = k
    return best


@allocating_subroutine
def recent_means(arms: Arms, allowed: Ints) -> Floats:
    """Each allowed arm's mean. One with no reward yet is taken to be as good as the best."""
    means = np.zeros(len(allowed))
    best = 0.0
    for k in range(len(allowed)):
        arm = arms[allowed[k]]
        if arm.weight > 0:
            means[k] = arm.recent / arm.weight
            best = max(best, means[k])
    for k in range(len(allowed)):
        if arms[allowed[k]].weight == 0:
            means[k] = best
    return means


@subroutine
def recent_pulls(arms: Arms) -> float:
    """All pulls, answered or not, as faded by half_life."""
    total = 0.0
    for j in range(len(arms)):
        total += arms[j].weight + arms[j].waiting
    return total
