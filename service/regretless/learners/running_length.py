"""The length of a vector that changes a few entries at a time, at the cost of those entries.

A plain running sum of squares fails twice: once an entry of 1e30 has come and gone, rounding has
wiped out all the others, and the square of 1e-200 is zero. So each sum carries its own rounding
error, and tiny entries are magnified into a second sum.
"""

from math import hypot, sqrt

from regretless.learners.base import Slot
from regretless.learners.kernels import Floats, subroutine

SUMS = Slot((4,))  # the sum and its error, for ordinary entries and then for tiny ones
_TINY = 2.0**-400
_MAGNIFIER = 2.0**600


@subroutine
def accumulate(sums: Floats, at: int, term: float) -> None:
    """Add `term` to `sums[at]`, and what that rounds away to `sums[at + 1]` (Knuth's two-sum)."""
    before = sums[at]
    after = before + term
    taken = after - before
    sums[at] = after
    sums[at + 1] += (before - (after - taken)) + (term - taken)


@subroutine
def add_to_entry(vector: Floats, sums: Floats, column: int, term: float) -> None:
    _count_square(sums, vector[column], -1.0)
    vector[column] += term
    _count_square(sums, vector[column], 1.0)


@subroutine
def length(sums: Floats) -> float:
    ordinary, tiny = max(0.0, sums[0] + sums[1]), max(0.0, sums[2] + sums[3])
    return hypot(sqrt(ordinary), sqrt(tiny) / _MAGNIFIER)


@subroutine
def _count_square(sums: Floats, entry: float, sign: float) -> None:
    if abs(entry) >= _TINY:
        accumulate(sums, 0, sign * entry * entry)
    elif entry != 0:
        accumulate(sums, 2, sign * (entry * _MAGNIFIER) ** 2)
