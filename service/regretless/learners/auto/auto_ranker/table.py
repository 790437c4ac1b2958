"""A hash table in an array of records, which evicts rather than outgrow its cap.

Every record starts with `key`, a positive integer below 2^52 (0 marks a free row), and `worth`.
A key lives within a few rows of its home. When those are full, the least worthy makes way, so a
newcomer starts from nothing and never inherits what was learned of another.
"""

from typing import Any

import numpy as np

from regretless.learners.ranking import KEY_MASK
from regretless.learners.stateful import Stateful
from regretless.numerics.kernels import Matrix, kernel, subroutine

_PROBES = 16
_FEWEST_ROWS = 256


@subroutine
def pair(first: float, second: float) -> float:
    """The key of two keys together."""
    mixed = (int(first) ^ (int(second) << 11)) * 0x2545F4914F6CDD1D + int(second)
    return float((((mixed ^ (mixed >> 29)) * 0x1B03738712FAD5C9) >> 11 & KEY_MASK) | 1)


@subroutine
def find(table: Any, key: float) -> int:
    """The row that holds `key`, or -1. The table's length is a power of two."""
    home, last = int(key) >> 1, len(table) - 1
    for probe in range(min(_PROBES, len(table))):
        row = (home + probe) & last
        if table[row].key == key:
            return row
        if table[row].key == 0:
            break
    return -1


@subroutine
def vacancy(table: Any, key: float) -> int:
    """The row for a new key: the first that is free, or else the least worthy."""
    home, last = int(key) >> 1, len(table) - 1
    weakest = home & last
    for probe in range(_PROBES):
        row = (home + probe) & last
        if table[row].key == 0:
            return row
        if table[row].worth < table[weakest].worth:
            weakest = row
    return weakest


def make_room(owner: Stateful, name: str, held: float) -> None:
    """Keep the growing array `name` at most half full, until it has its most rows."""
    table = getattr(owner, name)
    if 2 * held < len(table) or len(table) == owner.most_rows(name):
        return
    old = table.copy()
    owner.extend(name, max(4 * len(old), _FEWEST_ROWS))
    new, width = getattr(owner, name), len(old.dtype.names)
    new[:] = 0
    _rehash(old.view(np.float64).reshape(-1, width), new.view(np.float64).reshape(-1, width))


@kernel
def _rehash(old: Matrix, new: Matrix) -> None:
    """Move the records into a longer table, which is empty. Both are seen as plain floats."""
    for source in range(len(old)):
        if old[source, 0] != 0:
            for probe in range(_PROBES):
                row = ((int(old[source, 0]) >> 1) + probe) & (len(new) - 1)
                if new[row, 0] == 0:
                    for column in range(old.shape[1]):
                        new[row, column] = old[source, column]
                    break
