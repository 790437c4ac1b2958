"""The examples that a model keeps, as the sparse rows that it was given."""

from typing import Any

import numpy as np

from regretless.learners.auto.supervised.block import BLOCK, MISSING, TARGET, Singles
from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.kernels import Columns, Floats, Ints, kernel
from regretless.numerics.rows import Rows

MOST_ENTRIES = 2**21
_LONGEST_ROW = 4096  # entries; the rest of a longer one is not kept
_MOST_ROWS, _FEWEST_ROWS, _MOST_SCORES = 2**17, 2**13, 2**20
_RECENT = 8192  # rounds of the clock
_KEPT = 0.75  # of the rows, when they are thinned


def most_rows(shape: Shape) -> int:
    """Fewer where there are many classes, since boosting keeps a score for each row and class."""
    return min(max(_MOST_SCORES // max(shape.choices, 1), _FEWEST_ROWS), _MOST_ROWS)


class Examples(Stateful):
    """The first `count` rows of `ends` and `targets`, oldest first, and their entries.

    ends: where each row's entries end, after a first 0.
    """

    ends: Ints
    indices: Columns
    values: Singles
    targets: Any
    size: Ints

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "ends": Slot((_MOST_ROWS + 1,), np.int64, grows=True),
            "indices": Slot((MOST_ENTRIES,), np.int32, grows=True),
            "values": Slot((MOST_ENTRIES,), np.float32, grows=True),
            "targets": Slot((_MOST_ROWS,), TARGET, grows=True),
            "size": Slot((1,), np.int64),
        }

    def grow(self, shape: Shape) -> None:
        super().grow(shape)
        self.extend("ends", 1)

    def restored(self) -> None:
        count, targets = self.count, self.targets[: self.count]
        if not (0 <= count < len(self.ends) == len(self.targets) + 1):
            raise ValueError("the count of examples is out of range")
        lengths = np.diff(self.ends[: count + 1])
        if self.ends[0] or not self.ends[count] <= len(self.indices) == len(self.values):
            raise ValueError("the examples and their entries disagree")
        if ((lengths < 0) | (lengths > _LONGEST_ROW)).any() or self._overflows(0):
            raise ValueError("an example has an impossible length")
        if (
            len(self.indices)
            and not 0 <= self.indices.min() <= self.indices.max() < self.shape.width
        ):
            raise ValueError("an example has an unknown feature")
        unknown = (targets["output"] < 0) | (targets["output"] >= max(self.shape.choices, 1))
        if (unknown | (targets["weight"] < 0)).any():
            raise ValueError("an example has an impossible class or weight")

    @property
    def count(self) -> int:
        return int(self.size[0])

    def append(self, rows: Rows, targets: Any) -> None:
        count, stop = self.count, self.count + len(targets)
        lengths = np.minimum(rows.indptr[1:] - rows.indptr[:-1], _LONGEST_ROW)
        # Room comes in steps, which depend on the totals alone and so not on the batching.
        entries = -(-(int(self.ends[count]) + sum(lengths.tolist())) // 512) * 512
        if entries > len(self.indices):
            self.extend("indices", entries)
            self.extend("values", entries)
        if stop > len(self.targets):
            self.extend("targets", -(-stop // 64) * 64)
            self.extend("ends", len(self.targets) + 1)
        append_rows(self.ends[count:], self.indices, self.values, *rows)
        self.targets[count:stop] = targets
        self.size[0] = stop

    def rows(self, positions: Ints) -> Rows:
        """These examples, as they were given but for rounding."""
        return Rows(*take_rows(self.ends, self.indices, self.values, positions))

    def first_recent(self) -> int:
        """The position of the oldest recent example. Rows that came sorted are all of one age."""
        clocks = self.targets["clock"][: self.count]
        # `searchsorted` would copy the column.
        low, high = 0, len(clocks)
        oldest = int(clocks[-1]) - _RECENT if high else 0
        while oldest > 0 and low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if clocks[middle] < oldest else (low, middle)
        return low

    def sample(self, most: int, first: int = 0) -> Ints:
        """Up to `most` positions from `first` on, latest first, spread with no fixed period."""
        span = self.count - first
        steps = np.arange(min(most, span))
        ages = (steps + steps * 0.6180339887498949 % 1 * (span > 2 * most)) * max(span / most, 1)
        return self.count - 1 - ages.astype(np.int64)

    def rare_share(self) -> float:
        """The share of entries whose feature is in few rows, as most words are."""
        rows = self.rows(self.sample(128))
        counts = np.unique(rows.indices, return_counts=True)[1]
        return float(counts[counts <= 1 + rows.size // 10].sum() / max(counts.sum(), 1))

    def thin(self) -> Ints | None:
        """If another block might not fit, drop the rows of the earliest clock, which for sorted
        rows is a random choice. Returns the former positions of those that are left."""
        if not self._overflows(BLOCK):
            return None
        lengths = np.diff(self.ends[: self.count + 1])
        latest = np.argsort(self.targets["clock"][: self.count], kind="stable")[::-1]
        fitting = np.searchsorted(np.cumsum(lengths[latest]), _KEPT * MOST_ENTRIES)
        kept = np.sort(latest[: min(int(fitting), int(_KEPT * most_rows(self.shape)))])
        self.keep(kept)
        return kept

    def keep(self, positions: Ints) -> None:
        """Drop all examples but these, which ascend."""
        rows, targets = self.rows(positions), self.targets[positions]
        self.ends[:] = self.indices[:] = self.values[:] = self.targets[:] = 0
        append_rows(self.ends, self.indices, self.values, *rows)
        self.targets[: len(targets)], self.size[0] = targets, len(targets)

    def _overflows(self, more: int) -> bool:
        """Whether `more` rows might not fit. A new class may have lowered the number that do."""
        entries = int(self.ends[self.count]) + more * _LONGEST_ROW
        rows = most_rows(self.shape) if more else _MOST_ROWS
        return self.count + more > rows or entries > MOST_ENTRIES


@kernel
def append_rows(
    ends: Ints,
    kept_indices: Columns,
    kept_values: Singles,
    indptr: Ints,
    indices: Columns,
    values: Floats,
) -> None:
    for i in range(len(indptr) - 1):
        end = ends[i]
        for k in range(indptr[i], min(indptr[i + 1], indptr[i] + _LONGEST_ROW)):
            kept_indices[end] = indices[k]
            kept_values[end] = values[k] if values[k] == values[k] else MISSING
            end += 1
        ends[i + 1] = end


@kernel
def take_rows(
    ends: Ints, kept_indices: Columns, kept_values: Singles, positions: Ints
) -> tuple[Ints, Columns, Floats]:
    indptr = np.zeros(len(positions) + 1, np.int64)
    for i, row in enumerate(positions):
        indptr[i + 1] = indptr[i] + ends[row + 1] - ends[row]
    indices, values = np.empty(indptr[-1], np.int32), np.empty(indptr[-1])
    for i, row in enumerate(positions):
        for k in range(indptr[i + 1] - indptr[i]):
            value = kept_values[ends[row] + k]
            indices[indptr[i] + k] = kept_indices[ends[row] + k]
            values[indptr[i] + k] = np.nan if value == MISSING else value
    return indptr, indices, values
