"""The additive member: corrects the linear forecast by a weight for each bin of each column.

That learns a curve for every feature, and a table for every pair where there are few, from all of
the stream and not only the window. Each weight has its own Kalman filter, in a hashed table.
"""

from math import exp, floor, log

import numpy as np
from numpy.typing import NDArray

from regretless.learners.auto.supervised import sheet
from regretless.learners.auto.supervised.draws import mixed
from regretless.learners.auto.supervised.window import (
    CAPACITY,
    FIRST_SLOT,
    MISSING,
    OUTPUT,
    VALUE,
    WEIGHT,
    Dense,
    Table,
    Window,
)
from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.kernels import Cube, Floats, Ints, Matrix, kernel, subroutine

_MEAN, _PRECISION = range(2)
_MOST_ROWS, _ROWS_PER_ROUND = 2**17, 256
_PRIOR, _PAIR_PRIOR = 0.14, 0.25  # variances, in log-odds or relative to the target's noise
_SHARED_BY = 10  # with more columns than this, they share as many columns' prior
_MOST_PAIRED = 600  # pairs times outputs
_MOST_PRECISION = 500.0  # so that a weight can still drift
_TRUST = 0.8  # in the linear member's log-odds
_HUBER = 4.0


class Additive(Stateful):
    """table: each weight's mean, and the precision that examples have added to its prior."""

    table: Dense
    error: Floats  # a regressor's recent mean absolute error

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"table": Slot((_MOST_ROWS, 2), np.float32, grows=True), "error": Slot((1,))}

    def grow(self, shape: Shape) -> None:
        super().grow(shape)
        self.extend("table", _ROWS_PER_ROUND)

    def restored(self) -> None:
        if len(self.table).bit_count() != 1 or self.table[:, _PRECISION].min() < 0:
            raise ValueError("the additive member's table is impossible")

    def refit(self, window: Window) -> None:
        """A table that doubles starts with two copies of itself, so every key keeps its weight."""
        while (rows := len(self.table)) < min(window.rounds * _ROWS_PER_ROUND, _MOST_ROWS):
            self.extend("table", 2 * rows)
            self.table[rows:] = self.table[:rows]

    def run(self, window: Window, dense: Dense, first: int, learn: bool, sheets: Cube) -> None:
        run_additive(
            self.table, self.error, window.occupants, window.scales, window.targets, window.used,
            dense, first, sheets, self.shape.choices > 0, learn,
        )  # fmt: skip


@subroutine
def _find_bins(
    occupants: Table,
    scales: Matrix,
    x: NDArray[np.float32],
    outputs: int,
    keys: Ints,
    priors: Floats,
    paired: Ints,
) -> int:
    """Fill in the keys of x's bins and their priors, and return how many there are."""
    count = columns = 0
    for slot in range(FIRST_SLOT, len(x)):
        value, column, inverse = float(x[slot]), occupants[slot, 0], scales[slot, 1]
        if value == 0:
            continue
        # A whole number may be a code, so it has a bin to itself.
        paired[columns] = mixed(column, int(min(max(value, -1e15), 1e15)))
        if value == floor(value) or inverse == 0:
            keys[count] = paired[columns]
            count += 1
        if value != 1 and value != MISSING and inverse > 0:
            z = min(max((value - scales[slot, 0]) * inverse, -8.0), 8.0)
            scale = mixed(-column, int(1000 * log(inverse)))  # other bins when it changes
            paired[columns] = keys[count] = mixed(scale, floor(z))
            keys[count + 1] = mixed(scale, 100 + floor(4 * z + 0.3))
            count += 2
        columns += 1
    for at in range(count):
        priors[at] = _PRIOR * min(1.0, _SHARED_BY / columns)
    if columns * (columns - 1) // 2 * outputs <= _MOST_PAIRED:
        for first in range(columns):
            for second in range(first):
                keys[count] = mixed(paired[first], paired[second])
                priors[count] = _PAIR_PRIOR / columns
                count += 1
    return count


@kernel
def run_additive(
    table: Dense,
    error: Floats,
    occupants: Table,
    scales: Matrix,
    targets: Matrix,
    used: int,
    dense: Dense,
    first: int,
    sheets: Cube,
    classify: bool,
    learn: bool,
) -> None:
    outputs, mask = sheets.shape[2], len(table) - 1
    keys, priors = np.zeros(3 * used + _MOST_PAIRED, np.int64), np.zeros(3 * used + _MOST_PAIRED)
    paired, variances = np.zeros(used, np.int64), np.zeros(outputs)
    for i in range(len(dense)):
        count = _find_bins(
            occupants, scales, dense[i, :used], max(outputs, 1), keys, priors, paired
        )
        forecasts, total = sheets[i, sheet.ADDITIVE], 0.0
        for output in range(outputs):
            shift = variances[output] = 0.0
            for at in range(count):
                row = (keys[at] + output) & mask
                shift += table[row, _MEAN]
                variances[output] += priors[at] / (1 + priors[at] * table[row, _PRECISION])
            linear = sheets[i, sheet.LINEAR, output]
            if classify:
                forecasts[output] = (linear + 1e-6) ** _TRUST * exp(min(max(shift, -50.0), 50.0))
            else:
                forecasts[output] = linear + shift
            total += forecasts[output]
        for output in range(outputs if classify else 0):
            forecasts[output] /= total
        target = targets[(first + i) % CAPACITY] if learn else variances
        for output in range(outputs if learn else 0):
            if classify:
                miss = (output == target[OUTPUT]) - forecasts[output]
                curvature = 2 * forecasts[output] * (1 - forecasts[output])
            else:
                miss, curvature = (target[VALUE] - forecasts[0]) * (first + i > 0), 1.0
                miss = min(max(miss, -_HUBER * error[0]), _HUBER * error[0]) if error[0] else miss
                error[0] += max(1 / (first + i + 1), 0.02) * (abs(miss) - error[0])
            if classify and abs(miss) < 1e-3:
                continue
            # A heavy round counts as several, but cannot step past its own target.
            bend = max(curvature, (target[WEIGHT] > 1) * 0.25)
            copies = target[WEIGHT] / (1 + target[WEIGHT] * bend * variances[output])
            for at in range(count):
                row = (keys[at] + output) & mask
                precision = table[row, _PRECISION]
                table[row, _MEAN] += copies * miss * priors[at] / (1 + priors[at] * precision)
                table[row, _PRECISION] = min(precision + copies * curvature, _MOST_PRECISION)
