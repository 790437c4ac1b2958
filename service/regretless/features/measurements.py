"""Reads a measurement that is left out as unknown, where 0 would be absurd.

A name that is left out is 0, as it must be for words, flags and counts. A field such as air
pressure is nearly always there, and never near 0. Its absence is a missing value.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.bundles import bundle
from regretless.numerics.kernels import Columns, Floats, Ints, kernel, record, subroutine
from regretless.numerics.rows import Rows

# The `count`, `mean` and summed squared `deviations` of a column's values (Welford), the round it
# `first` had one, whether it `was_one`, and its `place` from 1 among the candidates, or 0.
COLUMN = record("count", "mean", "deviations", "first", "was_one", "place")
TOTALS = record("rounds", "candidates")

_WATCHED = 4096  # the first columns; a field that is nearly always there comes early
_FEWEST, _FEWEST_IF_LATE, _ESTABLISHED = 5, 32, 1000  # values
_OFTEN = 0.6  # of the rounds since its first
_FAR = 3.0  # standard deviations from the mean to 0


@bundle
class Watch(NamedTuple):
    """`candidates` lists the columns that have at some time looked like measurements."""

    columns: Annotated[Any, COLUMN]
    candidates: Ints
    totals: Annotated[Any, TOTALS]


class Measurements(Stateful):
    """Its rows must have an entry for each 0 that was sent, which is a value like any other."""

    columns: Any
    candidates: Ints
    totals: Any

    def layout(self, shape: Shape) -> dict[str, Slot]:
        watched = min(shape.width, _WATCHED)
        return {
            "columns": Slot((watched,), COLUMN, optional=True),
            "candidates": Slot((watched,), np.int64, optional=True),
            "totals": Slot((1,), TOTALS, optional=True),
        }

    def restored(self) -> None:
        (listed,) = np.nonzero(self.columns["place"])
        places = dict(zip(self.columns["place"][listed], listed, strict=True))
        count = int(self.totals["candidates"][0])
        if count != len(listed) or places != dict(enumerate(self.candidates[:count], 1)):
            raise ValueError("the columns and the list of measurements disagree")

    def completed(self, rows: Rows, *, learn: bool) -> Rows:
        """The rows less their zeros, and with a NaN for each measurement that they lack."""
        return Rows(*complete_rows(Watch(self.columns, self.candidates, self.totals), learn, *rows))


@subroutine
def _is_measured(column: Any, rounds: float) -> bool:
    """A count that is usually 1 may be far from 0 as well, so a column that was 1 never is."""
    enough = _FEWEST if column.first < _FEWEST else _FEWEST_IF_LATE
    often = column.count >= min(_OFTEN * (rounds - column.first), _ESTABLISHED)
    far = column.deviations > 0 and column.mean**2 * column.count > _FAR**2 * column.deviations
    return bool(column.count >= enough and often and far and not column.was_one)


@subroutine
def _observe(watch: Watch, index: int, value: float) -> None:
    column, total = watch.columns[index], watch.totals[0]
    if not column.count:
        column.first = total.rounds
    gap = value - column.mean
    column.count += 1
    column.mean += gap / column.count
    column.deviations += gap * (value - column.mean)
    column.was_one = max(column.was_one, 1.0 * (value == 1))
    if not column.place and _is_measured(column, total.rounds):
        watch.candidates[int(total.candidates)] = index
        total.candidates += 1
        column.place = total.candidates


@kernel
def complete_rows(
    watch: Watch, learn: bool, indptr: Ints, indices: Columns, values: Floats
) -> tuple[Ints, Columns, Floats]:
    total, watched = watch.totals[0], len(watch.columns)
    ends, last_rows = np.zeros(len(indptr), np.int64), np.zeros(watched, np.int64)
    room = indptr[-1] - indptr[0] + int(total.candidates)
    new_indices, new_values, end = np.empty(room, np.int32), np.empty(room), 0
    for i in range(1, len(indptr)):
        first, stop = indptr[i - 1], indptr[i]
        if end + stop - first + int(total.candidates) > room:
            room = 2 * room + int(total.candidates)
            more_indices, more_values = np.empty(room, np.int32), np.empty(room)
            for k in range(end):
                more_indices[k], more_values[k] = new_indices[k], new_values[k]
            new_indices, new_values = more_indices, more_values
        for k in range(first, stop):
            if indices[k] < watched:
                last_rows[indices[k]] = i
            if values[k] != 0:
                new_indices[end], new_values[end] = indices[k], values[k]
                end += 1
        for index in watch.candidates[: int(total.candidates)]:
            if last_rows[index] != i and _is_measured(watch.columns[index], total.rounds):
                new_indices[end], new_values[end] = index, np.nan
                end += 1
        ends[i] = end
        for k in range(first, stop if learn else first):
            if indices[k] < watched and values[k] == values[k]:
                _observe(watch, indices[k], values[k])
        total.rounds += learn
    return ends, new_indices[:end], new_values[:end]
