"""The LinUCB rule of Li, Chu, Langford and Schapire, with a ridge regression for each arm."""

from math import ceil, inf, sqrt

import numpy as np
from pydantic import Field

from regretless.learners.bandits.arms import Arms, BanditParams, leader
from regretless.learners.bandits.contextual_bandit import (
    ContextualBandit,
    encoded_width,
    fewest_tries,
)
from regretless.learners.base import Setup, Shape, Slot
from regretless.numerics.kernels import Columns, Cube, Floats, Ints, Matrix, kernel
from regretless.numerics.rows import Rows, dot


class LinUcbParams(BanditParams):
    alpha: float = Field(0.5, ge=0, le=1e6, description="how much to explore")
    l2: float = Field(1.0, ge=1e-3, le=1e6, description="the ridge penalty")


class LinUcb(ContextualBandit[LinUcbParams]):
    """Pull the arm with the largest w.z + alpha sqrt(z V^-1 z), for the encoded context z.

    Over an arm's rounds, V = l2 I + sum z z^T and w = V^-1 sum reward z. An arm's lead over the
    best prediction shrinks with its open pulls, so a burst is shared by arms that could be best.

    With half_life, each arm has two regressions that start afresh in turn, and the older one
    serves: an exact fit to the last one to two half-lives. Discounting V^-1 instead would blow it
    up along every direction that the contexts do not visit.

    >>> from regretless.learners.kinds import Feedback
    >>> learner = LinUcb(LinUcbParams(), Setup(arms=2))
    >>> learner.grow(Shape(width=1, choices=2))
    >>> learner.learn(Feedback(1, 0.5, Rows.of([300.0]), elsewhere=True))
    >>> learner.weights[:, 0].round(6).tolist()
    [0.0, 0.25]
    """

    name = "linucb"
    params_model = LinUcbParams
    detailed = 32  # a round costs the square of the encoded width

    weights: Matrix  # a row for each regression, an arm's side by side
    explained: Cube  # I / l2 less V^-1, so that a new column or arm starts at zero

    def __init__(self, params: LinUcbParams, setup: Setup) -> None:
        super().__init__(params, setup)
        self._period = ceil(params.half_life or 0)
        self._copies = 2 if self._period else 1

    @property
    def randomised(self) -> bool:
        return False

    def seconds_per_round(self) -> float:
        return super().seconds_per_round() + 2e-9 * self.explained.size

    def layout(self, shape: Shape) -> dict[str, Slot]:
        # In steps of up to an eighth, so that a new name seldom copies every matrix.
        width = encoded_width(shape.width, self.detailed)
        step = 1 << max(0, width.bit_length() - 4)
        room, models = -(-width // step) * step, shape.choices * self._copies
        own = {"weights": Slot((models, room)), "explained": Slot((models, room, room))}
        return super().layout(shape) | own

    def distribution(self, x: Rows | None, allowed: Ints) -> Floats:
        serving = (self._rounds() // self._period + 1) % 2 if self._period else 0
        model = (self.weights, self.explained, self._copies, serving)
        rates = float(self.params.alpha), 1 / self.params.l2
        return _distribution(*model, self.arms, allowed, *self.encoded(x), *rates)

    def fit(self, arm: int, features: Columns, z: Floats, reward: float) -> None:
        for model in range(arm * self._copies, (arm + 1) * self._copies):
            _fit(
                self.weights[model], self.explained[model], features, z, reward, 1 / self.params.l2
            )
        if self._period:
            periods, into_period = divmod(self._rounds(), self._period)
            if into_period == 0:
                self.weights[periods % 2 :: 2] = self.explained[periods % 2 :: 2] = 0.0

    def _rounds(self) -> int:
        return int(self.clock.item()[1])


@kernel
def _distribution(
    weights: Matrix,
    explained: Cube,
    copies: int,
    serving: int,
    arms: Arms,
    allowed: Ints,
    features: Columns,
    z: Floats,
    alpha: float,
    prior: float,
) -> Floats:
    scores = np.empty(len(allowed))
    best = -inf
    for k in range(len(allowed)):
        scores[k] = dot(weights[allowed[k] * copies + serving], features, z, 0, len(z))
        best = max(best, scores[k])
    fewest = fewest_tries(arms)
    for k in range(len(allowed)):
        arm, model = arms[allowed[k]], allowed[k] * copies + serving
        variance = 0.0
        for i in range(len(z)):
            row = explained[model, features[i]]
            own = (prior - row[features[i]]) * z[i]
            variance += z[i] * (own - 2 * dot(row, features, z, 0, i))
        behind = best - scores[k] if arm.weight > 0 else 0.0
        lead = alpha * sqrt(max(0.0, variance)) - behind
        answered = (1 + arm.weight) / (1 + arm.weight + arm.waiting)
        scores[k] = lead * answered if arm.weight + arm.waiting >= fewest else inf
    probabilities = np.zeros(len(allowed))
    probabilities[leader(arms, allowed, scores)] = 1.0
    return probabilities


@kernel
def _fit(
    weights: Floats, explained: Matrix, features: Columns, z: Floats, reward: float, prior: float
) -> None:
    """One Sherman-Morrison step."""
    gain = np.zeros(len(weights))  # V^-1 z
    for k in range(len(z)):
        row, value = explained[features[k]], z[k]
        for j in range(len(gain)):
            gain[j] -= row[j] * value
        gain[features[k]] += prior * value
    root = sqrt(1 + max(0.0, dot(gain, features, z, 0, len(z))))
    error = (reward - dot(weights, features, z, 0, len(z))) / root
    for i in range(len(gain)):
        gain[i] /= root
    for i in range(len(gain)):
        row, value = explained[i], gain[i]
        if value != 0:
            weights[i] += value * error
            for j in range(len(gain)):
                row[j] += value * gain[j]
