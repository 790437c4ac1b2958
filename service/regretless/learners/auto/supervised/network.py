"""The network member: two layers of ReLUs, trained on each example and on a few kept ones."""

from math import exp
from typing import NamedTuple

import numpy as np

from regretless.learners.auto.supervised import signals
from regretless.learners.auto.supervised.block import (
    MISSING,
    Block,
    Dense,
    DenseCube,
    Member,
    Singles,
)
from regretless.learners.auto.supervised.columns import dense_width, is_review, rescale
from regretless.learners.auto.supervised.examples import Examples
from regretless.learners.base import Shape, Slot
from regretless.numerics.bundles import bundle
from regretless.numerics.kernels import Cube, Floats, Matrix, kernel, subroutine

FAST, AVERAGED, COPIES = range(3)  # the weights that are trained, and the mean of them that serves
UNITS = 64
# The rows of the weights: the second layer's, the two biases, and then the first layer's.
_BIAS_2, _BIAS_1, INPUTS = range(UNITS, UNITS + 3)
_FIRST, _SECOND, _TOP, _BACK_2, _BACK_1, _WORK_ROWS = range(6)
_CLASS_RATE, _VALUE_RATE = 0.6, 0.2
_AVERAGED_ROUNDS = 200.0
_CLIP = 4.0  # units, of a standardised input
_LARGEST_ERROR = 3.0  # units of the target, in one step


@bundle
class Layers(NamedTuple):
    """weights, heads: by source or by output, then copy, then unit.
    target_scale: a number's centre, and the inverse of its unit."""

    weights: DenseCube
    heads: DenseCube
    target_scale: Floats


class Network(Member):
    """The output reads the sum of both layers. Steps are normalised, so no scale needs tuning.

    It learns in `train` alone, where a block's rows are mixed with kept ones.
    """

    weights: DenseCube
    heads: DenseCube
    target_scale: Matrix

    def __init__(self, examples: Examples, key: int) -> None:
        super().__init__()
        self._examples, self._key = examples, key

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "weights": Slot((INPUTS + dense_width(shape), COPIES, UNITS), np.float32),
            "heads": Slot((max(shape.choices, 1), COPIES, UNITS), np.float32),
            "target_scale": Slot((1, 2)),
        }

    def grow(self, shape: Shape) -> None:
        held = len(getattr(self, "weights", ()))
        super().grow(shape)
        if len(self.weights) > held:
            raw = np.random.PCG64(self._key).random_raw((len(self.weights), 1, UNITS))
            drawn = raw / 2.0**63 - 1
            drawn[:_BIAS_1] *= 0.2
            drawn[_BIAS_1] *= 0.5
            drawn[INPUTS:] *= 0.3
            self.weights[held:] = drawn[held:]

    def refit(self, rounds: int) -> None:
        if not self.shape.choices and is_review(rounds):
            sample = self._examples.sample(512, self._examples.first_recent())
            rescale(self.target_scale, self._examples.targets["value"][sample, None])

    def run(self, block: Block, forecasts: Cube) -> None:
        forecast_network(self._layers(), block, forecasts)

    def train(self, block: Block, new_rounds: int) -> None:
        """Take a step on each row, and move the served weights as far as `new_rounds` warrant."""
        share = 1 - (1 - max(8 / (block.rounds + 7), 1 / _AVERAGED_ROUNDS)) ** new_rounds
        train_network(self._layers(), block, share)

    def _layers(self) -> Layers:
        return Layers(self.weights, self.heads, self.target_scale[0])


@subroutine
def _standardise(block: Block, row: int, z: Singles) -> None:
    for column in range(len(z)):
        value, centre, inverse = (
            block.x[row, column],
            block.scales[column, 0],
            block.scales[column, 1],
        )
        z[column] = 0.0 if value == MISSING else min(max((value - centre) * inverse, -_CLIP), _CLIP)


@subroutine
def _forward(
    layers: Layers, copy: int, z: Singles, work: Dense, scores: Floats, classify: bool
) -> None:
    """Fill in the layers' rows of `work`, and the `scores`, for the standardised row `z`."""
    weights, heads = layers.weights, layers.heads
    # Sizes that are asserted once need no check in the loops, which can then be vectorised.
    assert weights.shape[2] == heads.shape[2] == work.shape[1] == UNITS
    for unit in range(UNITS):
        work[_FIRST, unit] = weights[_BIAS_1, copy, unit]
        work[_SECOND, unit] = weights[_BIAS_2, copy, unit]
    for column in range(len(z)):
        signal = z[column]
        if signal != 0:
            for unit in range(UNITS):
                work[_FIRST, unit] += signal * weights[INPUTS + column, copy, unit]
    for source in range(UNITS):
        signal = work[_FIRST, source] = max(work[_FIRST, source], np.float32(0))
        if signal > 0:
            for unit in range(UNITS):
                work[_SECOND, unit] += signal * weights[source, copy, unit]
    for unit in range(UNITS):
        work[_TOP, unit] = max(work[_SECOND, unit], np.float32(0)) + work[_FIRST, unit]
    work[_TOP, 0] = 1
    top = -1e300
    for output in range(len(scores)):
        even = odd = np.float32(0)
        for unit in range(0, UNITS, 2):
            even += heads[output, copy, unit] * work[_TOP, unit]
            odd += heads[output, copy, unit + 1] * work[_TOP, unit + 1]
        scores[output] = even + odd
        top = max(top, scores[output])
    if classify:
        total = 0.0
        for output in range(len(scores)):
            scores[output] = exp(scores[output] - top)
            total += scores[output]
        for output in range(len(scores)):
            scores[output] /= total


@subroutine
def _descend(layers: Layers, z: Singles, work: Dense, errors: Floats, rate: float) -> None:
    """Backpropagate after `_forward`. Each layer's step is divided by its input's squared norm."""
    weights, heads = layers.weights, layers.heads
    assert weights.shape[2] == heads.shape[2] == work.shape[1] == UNITS
    top = first = inputs = 1.0
    for unit in range(UNITS):
        top += work[_TOP, unit] ** 2
        first += work[_FIRST, unit] ** 2
        work[_BACK_1, unit] = 0
    for column in range(len(z)):
        inputs += z[column] ** 2
    for output in range(len(errors)):
        error, step = np.float32(errors[output]), np.float32(rate * errors[output] / top)
        if abs(error) > 1e-4:
            for unit in range(UNITS):
                work[_BACK_1, unit] += error * heads[output, FAST, unit]
                heads[output, FAST, unit] += step * work[_TOP, unit]
    work[_BACK_1, 0] = 0
    for unit in range(UNITS):
        work[_BACK_2, unit] = work[_BACK_1, unit] if work[_SECOND, unit] > 0 else np.float32(0)
    for source in range(UNITS + 1):
        signal = work[_FIRST, source] if source < UNITS else np.float32(1)
        if signal <= 0:
            work[_BACK_1, source] = 0
            continue
        if source < UNITS:
            a = b = np.float32(0)
            for unit in range(0, UNITS, 2):
                a += weights[source, FAST, unit] * work[_BACK_2, unit]
                b += weights[source, FAST, unit + 1] * work[_BACK_2, unit + 1]
            work[_BACK_1, source] += a + b
        step = np.float32(rate * signal / first)
        for unit in range(UNITS):
            weights[source, FAST, unit] += step * work[_BACK_2, unit]
    for column in range(-1, len(z)):
        step = np.float32(rate * (z[column] if column >= 0 else 1) / inputs)
        if step != 0:
            for unit in range(UNITS):
                weights[INPUTS + column, FAST, unit] += step * work[_BACK_1, unit]


@subroutine
def _average(layers: DenseCube, count: int, share: np.float32) -> None:
    assert layers.shape[2] == UNITS
    for row in range(count):
        for unit in range(UNITS):
            layers[row, AVERAGED, unit] += share * (
                layers[row, FAST, unit] - layers[row, AVERAGED, unit]
            )


@kernel
def forecast_network(layers: Layers, block: Block, forecasts: Cube) -> None:
    z, work = np.zeros(len(block.scales), np.float32), np.zeros((_WORK_ROWS, UNITS), np.float32)
    centre, inverse = layers.target_scale[0], layers.target_scale[1]
    for i in range(len(block.x)):
        scores = forecasts[i, signals.NETWORK]
        _standardise(block, i, z)
        _forward(layers, AVERAGED, z, work, scores, block.classify)
        if not block.classify:
            scores[0] = centre + (scores[0] / inverse if inverse > 0 else 0)


@kernel
def train_network(layers: Layers, block: Block, share: float) -> None:
    z, work = np.zeros(len(block.scales), np.float32), np.zeros((_WORK_ROWS, UNITS), np.float32)
    errors, rate = np.zeros(len(layers.heads)), _CLASS_RATE if block.classify else _VALUE_RATE
    centre, inverse = layers.target_scale[0], layers.target_scale[1]
    for i, target in enumerate(block.targets):
        _standardise(block, i, z)
        _forward(layers, FAST, z, work, errors, block.classify)
        for k in range(len(errors)):
            errors[k] = -errors[k]
        k = int(target.output)
        errors[k] += target.value if block.classify else (target.value - centre) * inverse
        errors[k] = min(max(errors[k], -_LARGEST_ERROR), _LARGEST_ERROR)
        _descend(layers, z, work, errors, rate * min(target.weight, 4.0))
    _average(layers.weights, INPUTS + len(z), np.float32(share))
    _average(layers.heads, len(layers.heads), np.float32(share))
