"""What bandits with a context share: its encoding, and regret against each round's best arm.

The encoding does not depend on units. A non-zero value gives its *level*: the value over its
column's typical size. In the first `detailed` columns it also gives its *deviation* from the
column's centre, so that 2024 differs from 2025. Zeros give nothing, and a row costs its non-zeros.
Rows are then divided by one running length, so that a wide context weighs as much as a narrow one.
"""

from abc import abstractmethod
from math import log1p, sqrt
from typing import Annotated, Any, ClassVar

import numpy as np

from regretless.learners.bandits.arms import Arms, B, CountingBandit, recent_pulls
from regretless.learners.base import Needs, Shape, Slot, Tally
from regretless.learners.kinds import Feedback
from regretless.numerics.kernels import Columns, Floats, Ints, kernel, record, subroutine
from regretless.numerics.rows import Rows

# Of a column's non-zero values: size is their geometric mean magnitude, and spread their mean
# distance from centre. trust is how many more of them have agreed with size than not.
SCALE = record("seen", "trust", "size", "centre", "spread")
LENGTH = record("rows", "mean_square")
Scales = Annotated[Any, SCALE]
Length = Annotated[Any, LENGTH]

_CLIP = 6.0  # the most that one value can say
_WILD = 1000.0  # a value this many times too large or small votes against its column's scale
_MOST_TRUST = 50.0  # so a column that changes its units is followed after this many values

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


def encoded_width(width: int, detailed: int) -> int:
    return width + min(width, detailed)


@subroutine
def _in_units(value: float, unit: float) -> float:
    return min(max(value / unit, -_CLIP), _CLIP) if unit > 0 else 0.0


@subroutine
def _absorb(scales: Scales, column: int, value: float) -> None:
    scale, magnitude = scales[column], abs(value)
    if magnitude > scale.size * _WILD or magnitude * _WILD < scale.size:
        scale.trust -= 1
        if scale.trust <= 0:
            scale.seen = scale.trust = 1.0
            scale.size, scale.centre, scale.spread = magnitude, value, 0.0
        return
    scale.seen += 1
    scale.trust = min(scale.trust + 1, _MOST_TRUST)
    if magnitude != scale.size:
        scale.size *= (magnitude / scale.size) ** (1 / scale.seen)
    distance = value - scale.centre
    if scale.spread > 0:
        distance = _in_units(distance, scale.spread) * scale.spread
    scale.centre += distance / scale.seen
    scale.spread += (abs(distance) - scale.spread) / scale.seen


@kernel
def encode(
    scales: Scales,
    length: Length,
    detailed: int,
    intercept: int,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    observe: bool,
) -> tuple[Columns, Floats]:
    """The first row's features. With `observe`, the scales learn from the row beforehand."""
    features = np.empty(2 * (indptr[1] - indptr[0]), np.int32)
    z = np.empty(len(features))
    size, square, constant = 0, 0.0, -1
    for k in range(indptr[0], indptr[1]):
        column, value = int(indices[k]), values[k]
        if value == 0:
            continue
        features[size] = column + min(column, detailed)
        if column == intercept:
            constant, z[size] = size, 1.0
            size += 1
            continue
        if observe:
            _absorb(scales, column, value)
        scale = scales[column]
        z[size] = _in_units(value, scale.size if scale.size > 0 else abs(value))
        square += z[size] ** 2
        size += 1
        if column < detailed and scale.spread > 0:
            features[size] = 2 * column + 1
            z[size] = _in_units(value - scale.centre, scale.spread)
            square += z[size] ** 2
            size += 1
    typical = length[0]
    if observe:
        typical.rows += 1
        typical.mean_square += (square - typical.mean_square) / typical.rows
    shrink = 1 / sqrt(max(1.0, typical.mean_square))
    for k in range(size):
        if k != constant:
            z[k] *= shrink
    return features[:size], z[:size]
