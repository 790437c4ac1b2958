"""The additive member: corrects the linear forecast by a weight for each bin of each column.

That learns a curve for every feature, and a table for every pair where there are few, from all of
the stream and not only the kept rows. Each weight has its own Kalman filter, in a hashed table.
"""

from math import exp, floor, log
from typing import Annotated, Any

import numpy as np

from regretless.learners.auto.supervised import signals
from regretless.learners.auto.supervised.block import MISSING, Block, Member, Singles
from regretless.learners.auto.supervised.columns import DenseColumns, Occupants
from regretless.learners.auto.supervised.draws import mixed
from regretless.learners.base import Shape, Slot
from regretless.numerics.kernels import Cube, Ints, Matrix, kernel, subroutine

# What a bin adds, and the precision that examples have added to its prior.
WEIGHT = np.dtype([("shift", np.float32), ("precision", np.float32)])
_BIN = np.dtype([("key", np.int64), ("prior", float)])

_MOST_ROWS, _ROWS_PER_ROUND = 2**17, 256
_PRIOR, _PAIR_PRIOR = 0.14, 0.25  # variances, in log-odds or relative to the target's noise
_SHARED_BY = 10  # with more columns than this, they share as many columns' prior
_MOST_PAIRED = 600  # pairs times outputs
_MOST_PRECISION = 500.0  # so that a weight can still drift
_TRUST = 0.8  # in the linear member's log-odds


class Additive(Member):
    table: Any

    def __init__(self, columns: DenseColumns) -> None:
        super().__init__()
        self._columns = columns

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"table": Slot((_MOST_ROWS,), WEIGHT, grows=True)}

    def grow(self, shape: Shape) -> None:
        super().grow(shape)
        self.extend("table", _ROWS_PER_ROUND)

    def restored(self) -> None:
        if len(self.table).bit_count() != 1 or self.table["precision"].min() < 0:
            raise ValueError("the additive member's table is impossible")

    def refit(self, rounds: int) -> None:
        """A table that doubles starts with two copies of itself, so every key keeps its weight."""
        while (rows := len(self.table)) < min(rounds * _ROWS_PER_ROUND, _MOST_ROWS):
            self.extend("table", 2 * rows)
            self.table[rows:] = self.table[:rows]

    def doubt(self) -> None:
        """Let every weight move again as freely as at first."""
        self.table["precision"] = 0

    def run(self, block: Block, forecasts: Cube) -> None:
        run_additive(self.table, self._columns.occupants, block, forecasts)


@subroutine
def _find_bins(
    occupants: Occupants, scales: Matrix, x: Singles, outputs: int, bins: Any, paired: Ints
) -> int:
    """Fill in x's bins, and return how many there are."""
    count = columns = 0
    for column in range(1, len(scales)):
        value, feature, inverse = (
            float(x[column]),
            int(occupants[column].feature),
            scales[column, 1],
        )
        if value == 0:
            continue
        # A whole number may be a code, so it has a bin to itself.
        paired[columns] = mixed(feature, int(min(max(value, -1e15), 1e15)))
        if value == floor(value) or inverse == 0:
            bins[count].key = paired[columns]
            count += 1
        if value != 1 and value != MISSING and inverse > 0:
            z = min(max((value - scales[column, 0]) * inverse, -8.0), 8.0)
            scale = mixed(-feature, int(1000 * log(inverse)))  # other bins when it changes
            paired[columns] = bins[count].key = mixed(scale, floor(z))
            bins[count + 1].key = mixed(scale, 100 + floor(4 * z + 0.3))
            count += 2
        columns += 1
    for bin_ in bins[:count]:
        bin_.prior = _PRIOR * min(1.0, _SHARED_BY / columns)
    if columns * (columns - 1) // 2 * outputs <= _MOST_PAIRED:
        for first in range(columns):
            for second in range(first):
                bins[count].key = mixed(paired[first], paired[second])
                bins[count].prior = _PAIR_PRIOR / columns
                count += 1
    return count


@kernel
def run_additive(
    table: Annotated[Any, WEIGHT], occupants: Occupants, block: Block, forecasts: Cube
) -> None:
    outputs, mask, used = forecasts.shape[2], len(table) - 1, len(block.scales)
    room, paired = np.empty(3 * used + _MOST_PAIRED, _BIN), np.zeros(used, np.int64)
    variances = np.zeros(outputs)
    for i in range(len(block.x)):
        bins = room[
            : _find_bins(occupants, block.scales, block.x[i], max(outputs, 1), room, paired)
        ]
        forecast, total = forecasts[i, signals.ADDITIVE], 0.0
        for k in range(outputs):
            shift = variances[k] = 0.0
            for bin_ in bins:
                weight = table[(bin_.key + k) & mask]
                shift += weight.shift
                variances[k] += bin_.prior / (1 + bin_.prior * weight.precision)
            linear = forecasts[i, signals.LINEAR, k]
            if block.classify:
                forecast[k] = (linear + 1e-6) ** _TRUST * exp(min(max(shift, -50.0), 50.0))
            else:
                forecast[k] = linear + shift
            total += forecast[k]
        for k in range(outputs if block.classify else 0):
            forecast[k] /= total
        for k in range(outputs if len(block.targets) else 0):
            target = block.targets[i]
            miss, curvature = (target.value - forecast[0]) * (block.rounds + i > 0), 1.0
            if block.classify:
                miss = (k == target.output) - forecast[k]
                curvature = 2 * forecast[k] * (1 - forecast[k])
                if abs(miss) < 1e-3:
                    continue
            # A heavy round counts as several, but cannot step past its own target.
            bend = max(curvature, (target.weight > 1) * 0.25)
            copies = target.weight / (1 + target.weight * bend * variances[k])
            for bin_ in bins:
                weight = table[(bin_.key + k) & mask]
                weight.shift += copies * miss * bin_.prior / (1 + bin_.prior * weight.precision)
                weight.precision = min(weight.precision + copies * curvature, _MOST_PRECISION)
