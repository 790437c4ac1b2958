"""The latest examples as dense rows, for the members that cannot work on sparse ones.

A column that keeps appearing gets one of `SLOTS` places in the row. The others, such as rare
words and ids, reach those members only through the linear member's forecast.
"""

from typing import Annotated

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.kernels import Columns, Floats, Ints, Matrix, kernel
from regretless.numerics.rows import Rows

Dense = Annotated[NDArray[np.float32], numba.float32[:, ::1]]
DenseCube = Annotated[NDArray[np.float32], numba.float32[:, :, ::1]]
Table = Annotated[NDArray[np.int64], numba.int64[:, ::1]]

CAPACITY = 8192  # round t is row t % CAPACITY
BLOCK = 128  # the most rounds between two refits
REACH = CAPACITY - BLOCK  # a block is stored before it is learned, so members look no further back
SLOTS = 256
# A dense row starts with the linear member's forecast and the latest target, then the slots.
LINEAR, LATEST, FIRST_SLOT = range(3)
# An example's target is VALUE in the output numbered OUTPUT: 1 for its class, or a number for
# output 0.
OUTPUT, VALUE, WEIGHT, TARGET_FIELDS = range(4)
MISSING = -(2.0**126)  # below every value, so that a tree can split it off

_RECURRENCE = 64  # a column earns a slot by appearing twice within this many rounds
_ABSENCE = 1024  # and loses it by staying away this long, or `_RECURRENCE` if slots are short
_EVICTIONS = 8  # at one refit
_SAMPLE = 128  # rows that the scales are taken from


def window_columns(shape: Shape) -> int:
    """The length of a dense row. It grows in steps, since each one copies the window."""
    return FIRST_SLOT + min(-(-shape.width // 16) * 16, SLOTS)


def targets(output: ArrayLike, value: ArrayLike, weight: Floats) -> Matrix:
    """Rows for `Window.targets`."""
    rows = np.empty((len(weight), TARGET_FIELDS))
    rows[:, OUTPUT], rows[:, VALUE], rows[:, WEIGHT] = output, value, weight
    return rows


def block_length(rounds: int) -> int:
    """Refits come at the multiples of this: often at first, then every `BLOCK` rounds."""
    return min(1 << max(rounds.bit_length() - 3, 0), BLOCK)


class Window(Stateful):
    """A ring of dense rows and their targets, with a centre and a scale for each column.

    Slots and scales change only in `refit`, at rounds fixed in advance, so members can learn a
    whole block at a time and still give the bits of single rounds.

    places: for each of the session's columns, its slot, or minus the round that last held it.
    occupants: for each slot, the session's column plus 1, or 0; and the round that last held it.
    scales: each column's centre, and the inverse of its unit, or 0 while it has never varied.
    counts: the rounds, and the slots in use. last: the latest target.
    """

    rows: Dense
    targets: Matrix
    places: Ints
    occupants: Table
    scales: Matrix
    counts: Ints
    last: Floats

    def layout(self, shape: Shape) -> dict[str, Slot]:
        columns = window_columns(shape)
        return {
            "rows": Slot((CAPACITY, columns), np.float32, grows=True),
            "targets": Slot((CAPACITY, TARGET_FIELDS), grows=True),
            "places": Slot((shape.width,), np.int64),
            "occupants": Slot((columns, 2), np.int64),
            "scales": Slot((columns, 2)),
            "counts": Slot((2,), np.int64),
            "last": Slot((1,)),
        }

    @property
    def rounds(self) -> int:
        return int(self.counts[0])

    @property
    def latest(self) -> float:
        return float(self.last[0])

    @property
    def used(self) -> int:
        """How many leading columns of a dense row were in use at the last refit."""
        return FIRST_SLOT + int(self.counts[1])

    def restored(self) -> None:
        (held,) = np.nonzero(self.occupants[:, 0])
        (placed,) = np.nonzero(self.places > 0)
        pairs = set(zip(self.places[placed], placed + 1, strict=True))
        if pairs != set(zip(held, self.occupants[held, 0], strict=True)):
            raise ValueError("the columns and the window's slots disagree")
        if self.rounds < 0 or not FIRST_SLOT <= self.used <= self.rows.shape[1]:
            raise ValueError("the window's counts are out of range")
        if not len(self.rows) == len(self.targets) == min(self.rounds, CAPACITY):
            raise ValueError("the window has the wrong length")
        outputs, weights = self.targets[:, OUTPUT], self.targets[:, WEIGHT]
        if ((outputs < 0) | (outputs >= max(self.shape.choices, 1)) | (weights <= 0)).any():
            raise ValueError("an example in the window has an impossible class or weight")

    def emptied(self) -> "Window":
        """A window without examples, whose slots and scales still suit the members' weights."""
        empty = Window()
        empty.grow(self.shape)
        empty.places[:], empty.scales[:] = self.places.clip(0), self.scales
        empty.occupants[:, 0], empty.counts[1] = self.occupants[:, 0], self.counts[1]
        return empty

    def read(self, rows: Rows, *, store: bool) -> Dense:
        """The rows in dense form. With `store` they also enter the ring, for `label` to finish."""
        if store and len(self.rows) < CAPACITY:
            self.extend("rows", self.rounds + rows.size)
            self.extend("targets", self.rounds + rows.size)
        return densify(self.rows, self.places, self.occupants, self.rounds, store, *rows)

    def label(self, dense: Dense, targets: Matrix, latest: float) -> None:
        self.last[0] = latest
        start = self.rounds % CAPACITY
        self.rows[start : start + len(dense), :FIRST_SLOT] = dense[:, :FIRST_SLOT]
        self.targets[start : start + len(dense)] = targets
        self.counts[0] += len(dense)

    def sample(self) -> Ints:
        """Some positions in the ring, closer together among the latest rounds."""
        size = min(len(self.rows), _SAMPLE)
        steps = np.arange(size)
        ages = steps + steps * steps * (len(self.rows) - size) // (size * size)
        return np.asarray((self.rounds - 1 - ages) % CAPACITY)

    def typical(self) -> Floats:
        """For each of the session's columns, its median if it has a slot, or else 0."""
        values = np.where(self.places > 0, self.scales[self.places.clip(0), 0], 0.0)
        if self.shape.intercept >= 0:
            values[self.shape.intercept] = 1.0
        return values

    def examples(self, positions: Ints) -> Rows:
        """These rows of the ring in the session's columns, less the features that have no slot."""
        dense = self.rows[positions, FIRST_SLOT:].astype(np.float64)
        rows, slots = np.nonzero(dense)
        values = np.where(dense == MISSING, np.nan, dense)[rows, slots]
        columns = (self.occupants[FIRST_SLOT + slots, 0] - 1).astype(np.int32)
        return Rows(np.searchsorted(rows, np.arange(len(positions) + 1)), columns, values)

    def refit(self) -> None:
        """Free idle slots and revise the scales."""
        occupants, last_seen = self.occupants.T
        (held,) = np.nonzero(occupants)
        patience = _RECURRENCE if len(held) == SLOTS else _ABSENCE
        idle = held[np.argsort(last_seen[held], kind="stable")[:_EVICTIONS]]
        idle = idle[last_seen[idle] < self.rounds - patience]
        if len(idle):
            self.places[occupants[idle] - 1] = 0
            self.rows[:, idle] = self.occupants[idle] = self.scales[idle] = 0
        self.counts[1] = held.max(initial=FIRST_SLOT - 1) + 1 - FIRST_SLOT
        used = self.used
        rescale(self.scales[:used], self.rows[self.sample(), :used].astype(np.float64))


def rescale(scales: Matrix, sample: Matrix) -> Ints:
    """Fit each column's centre and unit to a sample, and return the columns that changed.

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
    return changed


@kernel
def densify(
    ring: Dense,
    places: Ints,
    occupants: Table,
    first: int,
    store: bool,
    indptr: Ints,
    indices: Columns,
    values: Floats,
) -> Dense:
    dense = np.zeros((len(indptr) - 1, ring.shape[1]), np.float32)
    free = FIRST_SLOT
    for i in range(len(dense)):
        now, position = first + i + 1, (first + i) % CAPACITY
        if store:
            for slot in range(ring.shape[1]):
                ring[position, slot] = 0.0
        for k in range(indptr[i], indptr[i + 1]):
            column, value = indices[k], values[k] if values[k] == values[k] else MISSING
            slot = places[column]
            if slot > 0:
                dense[i, slot] = value
            if not store or value == 0:
                continue
            if slot <= 0:
                places[column] = -now
                if now > 1 and (slot == 0 or now + slot > _RECURRENCE):
                    continue
                while free < len(occupants) and occupants[free, 0] > 0:
                    free += 1
                if free == len(occupants):
                    continue
                slot = places[column] = free
            ring[position, slot] = value
            occupants[slot, 0], occupants[slot, 1] = column + 1, now
    return dense
