"""The SquareCB rule of Foster and Rakhlin, on an online logistic regression for each arm."""

from math import exp, sqrt

import numpy as np
from pydantic import Field

from regretless.learners.bandits.arms import Arms, BanditParams, Clock, leader
from regretless.learners.bandits.contextual_bandit import (
    ContextualBandit,
    encoded_width,
    fewest_tries,
)
from regretless.learners.base import Positive, Setup, Shape, Slot
from regretless.numerics.kernels import Columns, Floats, Ints, Matrix, kernel, subroutine
from regretless.numerics.rows import Rows

_DAMPING = 0.003  # or a feature's first gradient, however slight, would take a full step


class SquareCbParams(BanditParams):
    gamma: Positive = Field(10.0, description="how greedy to be: larger explores less")
    learning_rate: float = Field(1.0, gt=0, le=1e6, description="the regression's AdaGrad step")


class SquareCb(ContextualBandit[SquareCbParams]):
    """Give each arm 1 / (K + gamma sqrt(K t) gap), and the leader the rest.

    t counts the rewards learned, and gap is how far the arm's predicted reward lies below the
    leader's. The prediction is sigmoid(w.z) for the encoded context z, trained by AdaGrad on log
    loss. If the regression can express the true means, regret is of order sqrt(K T R) for a
    regression regret R; no number is reported.

    >>> learner = SquareCb(SquareCbParams(), Setup(arms=2))
    >>> learner.grow(Shape(width=1, choices=2))
    >>> learner.distribution(Rows.of([300.0]), np.arange(2)).tolist()
    [0.5, 0.5]
    """

    name = "square_cb"
    params_model = SquareCbParams
    detailed = 2**30

    weights: Matrix  # a row for each feature, a column for each arm
    squares: Matrix  # the summed squared gradients
    faded_at: Floats  # the round up to which half_life has been applied to a row of squares

    def __init__(self, params: SquareCbParams, setup: Setup) -> None:
        super().__init__(params, setup)
        # With m rounds in its sums, AdaGrad follows a change in about 10 sqrt(m) rounds. Sums
        # that faded at half_life itself would forget far sooner than asked, and be noisy.
        self._fading = exp(-1 / max(self.memory, (self.memory / 10) ** 2))
        # t stops here, so that a trailing arm is still tried often enough to be relearned.
        self._horizon = self.memory / 10

    @property
    def randomised(self) -> bool:
        return True

    def seconds_per_round(self) -> float:
        _, nonzeros = self.length.item()  # each adds about 1 to a row's squared length
        return super().seconds_per_round() + 3e-9 * float(nonzeros) * self.shape.choices

    def layout(self, shape: Shape) -> dict[str, Slot]:
        width = encoded_width(shape.width, self.detailed)
        return super().layout(shape) | {
            "weights": Slot((width, shape.choices)),
            "squares": Slot((width, shape.choices)),
            "faded_at": Slot((width if self.params.half_life else 0,)),
        }

    def distribution(self, x: Rows | None, allowed: Ints) -> Floats:
        counts = (self.arms, self.clock, self._horizon, float(self.params.gamma))
        return _distribution(self.weights, allowed, *self.encoded(x), *counts)

    def fit(self, arm: int, features: Columns, z: Floats, reward: float) -> None:
        if self.params.half_life:
            _fade(self.squares, self.faded_at, self.clock, features, self._fading)
        rate = float(self.params.learning_rate)
        _fit(self.weights, self.squares, arm, features, z, reward, rate)

    def restored(self) -> None:
        super().restored()
        if (self.squares < 0).any():
            raise ValueError("a sum of squared gradients is negative")


@subroutine
def _sigmoid(score: float) -> float:
    return 1 / (1 + exp(-score))


@kernel
def _distribution(
    weights: Matrix,
    allowed: Ints,
    features: Columns,
    z: Floats,
    arms: Arms,
    clock: Clock,
    horizon: float,
    gamma: float,
) -> Floats:
    count = len(allowed)
    scores = np.zeros(count)
    for i in range(len(z)):
        row, value = weights[features[i]], z[i]
        for k in range(count):
            scores[k] += row[allowed[k]] * value
    best = leader(arms, allowed, scores)
    top, fewest = _sigmoid(scores[best]), fewest_tries(arms)
    greed = gamma * sqrt(count * min(clock[0].rounds, horizon))
    probabilities = np.empty(count)
    others = 0.0
    for k in range(count):
        if k != best:
            arm = arms[allowed[k]]
            gap = top - _sigmoid(scores[k]) if arm.weight + arm.waiting >= fewest else 0.0
            probabilities[k] = 1 / (count + greed * gap)
            others += probabilities[k]
    probabilities[best] = 1 - others
    return probabilities


@kernel
def _fade(squares: Matrix, faded_at: Floats, clock: Clock, features: Columns, decay: float) -> None:
    for feature in features:
        kept = decay ** max(0.0, clock[0].rounds - faded_at[feature])
        faded_at[feature] = clock[0].rounds
        for arm in range(squares.shape[1]):
            squares[feature, arm] *= kept


@kernel
def _fit(
    weights: Matrix,
    squares: Matrix,
    arm: int,
    features: Columns,
    z: Floats,
    reward: float,
    rate: float,
) -> None:
    score = 0.0
    for i in range(len(z)):
        score += weights[features[i], arm] * z[i]
    error = _sigmoid(score) - reward
    for i in range(len(z)):
        gradient = error * z[i]
        squares[features[i], arm] += gradient * gradient
        weights[features[i], arm] -= rate * gradient / sqrt(_DAMPING + squares[features[i], arm])
