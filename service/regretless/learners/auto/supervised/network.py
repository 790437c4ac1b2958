"""The network member: two layers of ReLUs, trained on each example and on a few from the window."""

from math import exp
from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray

from regretless.learners.auto.supervised import sheet
from regretless.learners.auto.supervised.draws import below, salted
from regretless.learners.auto.supervised.window import (
    CAPACITY,
    MISSING,
    OUTPUT,
    REACH,
    VALUE,
    WEIGHT,
    Dense,
    Window,
    rescale,
    window_columns,
)
from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.kernels import Cube, Floats, Matrix, kernel, subroutine

Layers = Annotated[NDArray[np.float32], numba.float32[:, :, ::1]]

FAST, AVERAGED, COPIES = range(3)  # the weights that are trained, and the mean of them that serves
UNITS = 64
# The rows of the weights: the second layer's, the two biases, and then the first layer's.
_BIAS_2, _BIAS_1, _INPUTS = range(UNITS, UNITS + 3)
_FIRST, _SECOND, _TOP, _BACK_2, _BACK_1, _WORK_ROWS = range(6)
_REPLAYS = 8
_CLASS_RATE, _VALUE_RATE = 0.6, 0.2
_AVERAGED_ROUNDS = 200.0
_CLIP = 4.0  # units, of a standardised input


class Network(Stateful):
    """The output reads the sum of both layers. Steps are normalised, so no scale needs tuning."""

    weights: Layers
    heads: Layers
    target_scale: Matrix

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._key = salted(seed, "network")

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "weights": Slot((_INPUTS + window_columns(shape), COPIES, UNITS), np.float32),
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
            drawn[_INPUTS:] *= 0.3
            self.weights[held:] = drawn[held:]

    def refit(self, window: Window) -> None:
        if not self.shape.choices:
            rescale(self.target_scale, window.targets[window.sample(), VALUE : VALUE + 1])

    def run(self, window: Window, dense: Dense, first: int, learn: bool, sheets: Cube) -> None:
        run_network(
            self.weights, self.heads, self.target_scale[0], window.rows, window.targets,
            window.scales, window.used, dense, first, sheets, self.shape.choices > 0, learn,
            self._key,
        )  # fmt: skip


@subroutine
def _forward(
    weights: Layers, heads: Layers, copy: int, scales: Matrix, x: NDArray[np.float32],
    z: NDArray[np.float32], work: Dense, scores: Floats, classify: bool,
) -> None:  # fmt: skip
    """Fill in `z`, which is x standardised, the layers' rows of `work`, and the `scores`."""
    # Sizes that are asserted once need no check in the loops, which can then be vectorised.
    assert weights.shape[2] == heads.shape[2] == work.shape[1] == UNITS
    for unit in range(UNITS):
        work[_FIRST, unit] = weights[_BIAS_1, copy, unit]
        work[_SECOND, unit] = weights[_BIAS_2, copy, unit]
    for column in range(len(z)):
        value = (x[column] - scales[column, 0]) * scales[column, 1] if x[column] != MISSING else 0.0
        signal = z[column] = np.float32(min(max(value, -_CLIP), _CLIP))
        if signal != 0:
            for unit in range(UNITS):
                work[_FIRST, unit] += signal * weights[_INPUTS + column, copy, unit]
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
def _descend(
    weights: Layers, heads: Layers, z: NDArray[np.float32], work: Dense, errors: Floats, rate: float
) -> None:
    """Backpropagate after `_forward`. Each layer's step is divided by its input's squared norm."""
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
                weights[_INPUTS + column, FAST, unit] += step * work[_BACK_1, unit]


@subroutine
def _average(layers: Layers, count: int, share: np.float32) -> None:
    assert layers.shape[2] == UNITS
    for row in range(count):
        for unit in range(UNITS):
            layers[row, AVERAGED, unit] += share * (
                layers[row, FAST, unit] - layers[row, AVERAGED, unit]
            )


@kernel
def run_network(
    weights: Layers,
    heads: Layers,
    target_scale: Floats,
    rows: Dense,
    targets: Matrix,
    scales: Matrix,
    used: int,
    dense: Dense,
    first: int,
    sheets: Cube,
    classify: bool,
    learn: bool,
    seed: int,
) -> None:
    z, work = np.zeros(used, np.float32), np.zeros((_WORK_ROWS, UNITS), np.float32)
    errors, rate = np.zeros(len(heads)), _CLASS_RATE if classify else _VALUE_RATE
    centre, inverse = target_scale[0], target_scale[1]
    for i in range(len(dense)):
        scores = sheets[i, sheet.NETWORK]
        _forward(weights, heads, AVERAGED, scales, dense[i], z, work, scores, classify)
        if not classify:
            scores[0] = centre + (scores[0] / inverse if inverse > 0 else 0)
        if not learn:
            continue
        now = first + i
        for replay in range(_REPLAYS, -1, -1):
            age = below(seed + now * 16 + replay, min(now + 1, REACH)) if replay else 0
            row = (now - age) % CAPACITY
            _forward(weights, heads, FAST, scales, rows[row], z, work, errors, classify)
            for output in range(len(errors)):
                errors[output] = -errors[output]
            value = targets[row, VALUE]
            output = int(targets[row, OUTPUT])
            errors[output] += value if classify else (value - centre) * inverse
            errors[output] = min(max(errors[output], -1.0), 1.0)
            _descend(weights, heads, z, work, errors, rate * min(targets[row, WEIGHT], 4.0))
        share = np.float32(max(8 / (now + 8), 1 / _AVERAGED_ROUNDS))
        _average(weights, _INPUTS + used, share)
        _average(heads, len(heads), share)
