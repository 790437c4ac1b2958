"""The length of a vector that changes a few entries at a time, at the cost of those entries.

A plain running sum of squares fails twice: once an entry of 1e30 has come and gone, rounding has
wiped out all the others, and the square of 1e-200 is zero. So each sum carries its own rounding
error, and tiny entries are magnified into a second sum.
"""

from math import hypot, sqrt

from regretless.learners.base import Slot
from regretless.numerics.kernels import Columns, Floats, subroutine

SUMS = Slot((4,))  # the sum and its error, for ordinary entries and then for tiny ones
_TINY = 2.0**-400
_MAGNIFIER = 2.0**600


@subroutine
def two_sum(running: tuple[float, float], term: float) -> tuple[float, float]:
    """Add `term` to a total, and what that rounds away to the total's error (Knuth)."""
    total, error = running
    after = total + term
    taken = after - total
    return after, error + ((total - (after - taken)) + (term - taken))


@subroutine
def add_row(vector: Floats, sums: Floats, columns: Columns, x: Floats, sign: float) -> None:
    ordinary, tiny = (sums[0], sums[1]), (sums[2], sums[3])
    for k in range(len(columns)):
        before = vector[columns[k]]
        after = vector[columns[k]] = before + sign * x[k]
        for entry, direction in ((before, -1.0), (after, 1.0)):
            if abs(entry) >= _TINY:
                ordinary = two_sum(ordinary, direction * entry * entry)
            elif entry != 0:
                tiny = two_sum(tiny, direction * (entry * _MAGNIFIER) ** 2)
    sums[0], sums[1] = ordinary
    sums[2], sums[3] = tiny


@subroutine
def length(sums: Floats) -> float:
    ordinary, tiny = max(0.0, sums[0] + sums[1]), max(0.0, sums[2] + sums[3])
    return hypot(sqrt(ordinary), sqrt(tiny) / _MAGNIFIER)
