"""Dense rows, for the members that cannot work on sparse ones.

A feature that keeps appearing gets one of `SLOTS` columns. The others, such as rare words and
ids, are left to the members that read sparse rows. Column 0 is never given out.
"""

from typing import Annotated, Any

import numpy as np

from regretless.learners.auto.supervised.block import MISSING, Dense, Singles
from regretless.learners.auto.supervised.examples import Examples
from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.kernels import Columns, Floats, Ints, Matrix, kernel, record, subroutine
from regretless.numerics.rows import Rows

SLOTS = 256
# A column's `feature` plus 1, or 0 if it is free; the round it was last `seen`; and its range.
# It has moved one way in so many `steps`, negative if down, `since` a round, to its `last` value.
OCCUPANT = record("feature", "seen", "low", "high", "steps", "since", "last")
Occupants = Annotated[Any, OCCUPANT]

_RECURRENCE = 64  # a feature earns a column by appearing twice within this many rounds
_ABSENCE = 1024  # and loses it by staying away this long, if columns are short
_SORTED_STEPS, _SORTED_ROUNDS = 6, 256  # in one direction, which show that a column is sorted
_BEHIND = 0.03  # of a sorted column's range
_BARRED = -(2**62)  # as a place
_EVICTIONS = 8  # at one time
_SAMPLE = 128  # rows that the scales are taken from


def dense_width(shape: Shape) -> int:
    """The length of a dense row. It grows in steps, since each one copies the forest's rows."""
    return 1 + min(-(-shape.width // 16) * 16, SLOTS)


def is_review(rounds: int) -> bool:
    """Whether scales are revised after this round: often at first, then every 128 rounds."""
    return rounds % min(1 << max(rounds.bit_length() - 3, 0), 128) == 0


class DenseColumns(Stateful):
    """Which feature has which column, and each column's scale. They change between blocks only.

    places: for each feature, its column, or else minus the round that last held it.
    scales: as in `Block`.
    used: how many leading columns are in use.
    """

    places: Ints
    occupants: Any
    scales: Matrix
    used: Ints

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "places": Slot((shape.width,), np.int64),
            "occupants": Slot((dense_width(shape),), OCCUPANT),
            "scales": Slot((dense_width(shape), 2)),
            "used": Slot((1,), np.int64, fill=1),
        }

    def restored(self) -> None:
        features = self.occupants["feature"]
        (held,), (placed,) = np.nonzero(features), np.nonzero(self.places > 0)
        pairs = set(zip(self.places[placed], placed + 1, strict=True))
        if pairs != set(zip(held, features[held], strict=True)):
            raise ValueError("the features and their dense columns disagree")
        if not held.max(initial=0) < self.used[0] <= len(features):
            raise ValueError("the count of dense columns is out of range")

    def scales_in_use(self) -> Matrix:
        return self.scales[: self.used[0]]

    def read(self, rows: Rows) -> Dense:
        return densify(self.places, len(self.occupants), *rows)

    def observe(self, rows: Rows, rounds: int) -> None:
        """Hand out columns to the features of these rows, which came after `rounds` others."""
        self.used[0] = observe_rows(self.places, self.occupants, self.used[0], rounds, *rows)

    def bar(self, features: list[int]) -> None:
        """Keep those of these features that are new from earning a column."""
        self.places[[one for one in features if one >= 0 and not self.places[one]]] = _BARRED

    def admit(self, features: list[int]) -> None:
        self.places[[one for one in features if one >= 0 and self.places[one] == _BARRED]] = -1

    def forget_ranges(self) -> None:
        self.occupants["steps"] = self.occupants["last"] = 0
        self.occupants["low"], self.occupants["high"] = -MISSING, MISSING

    def review(self, examples: Examples, rounds: int) -> Ints:
        """Revise the scales, and free some idle columns if none is free. Returns those."""
        idle = np.empty(0, np.int64)
        if np.count_nonzero(self.occupants["feature"]) == SLOTS:
            seen = self.occupants["seen"]
            idle = 1 + np.argsort(seen[1:], kind="stable")[:_EVICTIONS]
            idle = idle[seen[idle] < rounds - min(_ABSENCE, _RECURRENCE + rounds // 8)]
            self.places[self.occupants["feature"][idle].astype(np.int64) - 1] = 0
            self.occupants[idle] = self.scales[idle] = 0
        sample = self.read(examples.rows(examples.sample(_SAMPLE, examples.first_recent())))
        rescale(self.scales_in_use(), sample[:, : self.used[0]].astype(np.float64))
        return idle


def rescale(scales: Matrix, sample: Matrix) -> None:
    """Fit each column's centre and unit to a sample.

    The centre is the median. The unit is sum d^2 / sum |d| over the deviations d from it, with
    outliers clipped: zeros do not move that, so a rare flag and a common one both get 1. A scale
    is kept until it is clearly wrong, because members have to adjust to each change.
    """
    size, columns = len(sample), np.arange(sample.shape[1])
    missing = sample == MISSING
    absent = missing.sum(axis=0)
    centres = np.sort(sample, axis=0)[np.minimum((size - 1 + absent + 1) // 2, size - 1), columns]
    deviations = np.sort(np.where(missing, 0.0, np.abs(sample - centres)), axis=0)
    varied = np.count_nonzero(deviations, axis=0)
    deviations = np.minimum(deviations, 4 * deviations[size - 1 - (varied + 2) // 5, columns])
    inverses = deviations.sum(axis=0) / np.maximum((deviations**2).sum(axis=0), 1e-300)
    old_centres, old_inverses = scales.T
    stale = (inverses > 1.5 * old_inverses) | (old_inverses > 1.5 * inverses)
    stale |= np.abs(centres - old_centres) * inverses > 1.25
    (changed,) = np.nonzero(stale & (varied > 0))
    scales[changed, 0], scales[changed, 1] = centres[changed], inverses[changed]


@subroutine
def is_behind(occupants: Occupants, x: Singles, rounds: int) -> bool:
    """Whether the rows have been coming sorted by some column, and are long past this one."""
    for column in range(1, len(x)):
        occupant = occupants[column]
        if abs(occupant.steps) >= _SORTED_STEPS and rounds - occupant.since >= _SORTED_ROUNDS:
            back = (occupant.last - x[column]) * np.sign(occupant.steps)
            if x[column] != MISSING and back > _BEHIND * (occupant.high - occupant.low):
                return True
    return False


@kernel
def densify(places: Ints, width: int, indptr: Ints, indices: Columns, values: Floats) -> Dense:
    dense = np.zeros((len(indptr) - 1, width), np.float32)
    for i in range(len(dense)):
        for k in range(indptr[i], indptr[i + 1]):
            if places[indices[k]] > 0:
                dense[i, places[indices[k]]] = values[k] if values[k] == values[k] else MISSING
    return dense


@kernel
def observe_rows(
    places: Ints,
    occupants: Occupants,
    used: int,
    rounds: int,
    indptr: Ints,
    indices: Columns,
    values: Floats,
) -> int:
    free, x = 1, np.zeros(len(occupants))
    for i in range(len(indptr) - 1):
        now = rounds + i + 1
        for k in range(indptr[i], indptr[i + 1]):
            feature, place = indices[k], places[indices[k]]
            if values[k] != 0 and _BARRED < place <= 0:
                places[feature] = -now
                patience = _ABSENCE if used <= SLOTS // 2 else _RECURRENCE
                while free < len(occupants) and occupants[free].feature > 0:
                    free += 1
                if free < len(occupants) and (now == 1 or 0 < -place >= now - patience):
                    place = places[feature] = free
                    used = max(used, free + 1)
                    occupants[place].feature = feature + 1
                    occupants[place].low, occupants[place].high = -MISSING, MISSING
            if values[k] != 0 and place > 0:
                x[place], occupants[place].seen = np.float32(values[k]), now
        for column in range(1, used):
            occupant, value, x[column] = occupants[column], x[column], 0.0
            if value == value:
                occupant.low, occupant.high = min(occupant.low, value), max(occupant.high, value)
            if value == value and value != occupant.last:
                step = 1.0 if value > occupant.last else -1.0
                if step * occupant.steps <= 0:
                    occupant.steps, occupant.since = 0.0, now
                occupant.steps, occupant.last = occupant.steps + step, value
    return used
