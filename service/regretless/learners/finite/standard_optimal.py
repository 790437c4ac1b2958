"""Littlestone's Standard Optimal Algorithm, and the Littlestone dimension that it rests on.

A set has dimension at least r if some point splits off two parts of dimension at least r - 1.
That search is exponential, so its cost is settled in advance: the whole class is searched once
with no early exit. Searching a subset visits only the subset's share of those same sets, so it
never needs more room or time, and no later prediction can fail for cost.
"""

from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray

from regretless.errors import ClassTooLarge
from regretless.learners.base import Setup, Shape
from regretless.learners.finite.halving import Halving, TableParams
from regretless.numerics.kernels import Ints, kernel, subroutine

Bits = Annotated[NDArray[np.uint64], numba.uint64[::1]]
BitRows = Annotated[NDArray[np.uint64], numba.uint64[:, ::1]]

# In words intersected. Never lower these: a stored session repeats the search when it loads.
_BUDGET = 150_000_000
_LARGEST_SPLIT = 2_000_000
_OVERHEAD = 4  # looking at a part costs about this many words more than its own


class StandardOptimal(Halving):
    """Predict the label whose supporters have the largest Littlestone dimension.

    At most one label can keep the survivors' dimension, so each error lowers it, and
    M <= Ldim(C). No deterministic learner can promise less (Littlestone, 1988).

    >>> thresholds = [[int(point < cut) for point in range(7)] for cut in range(8)]
    >>> singletons = [[int(point == one) for point in range(8)] for one in range(8)]
    >>> for table in (thresholds, singletons):
    ...     learner = StandardOptimal(TableParams(hypotheses=table), Setup())
    ...     learner.grow(Shape(width=1, choices=2))
    ...     print(learner.tally().bound)
    3.0
    1.0
    """

    name = "standard_optimal"
    promise = (
        "At most the class's Littlestone dimension in model errors, the least that a deterministic "
        "learner can promise; proved while some hypothesis fits every label."
    )

    def __init__(self, params: TableParams, setup: Setup) -> None:
        super().__init__(params, setup)
        self._littlestone = Littlestone(self._table)

    def seconds_per_round(self) -> float:
        searches = self._littlestone.dimension > 1  # of no fixed length, so taken to be long
        return super().seconds_per_round() + 5e-3 * searches

    def footprint(self, shape: Shape) -> int:
        return super().footprint(shape) + self._littlestone.nbytes

    def _choose(self, opinions: Ints) -> int:
        votes = np.bincount(opinions)
        if votes[-1] < len(opinions):
            for depth in range(self._littlestone.dimension, 0, -1):
                for label in np.flatnonzero(votes >= 2**depth):
                    if self._littlestone.reaches(self._survivors[opinions == label], depth):
                        return int(label)
        return int(opinions.min())

    def _bound(self) -> int:
        return self._littlestone.dimension

    def _argument(self) -> str:
        return "the Littlestone dimension of the class, which each error lowers"


class Littlestone:
    """`table` holds each point's row of class indices, with a column per distinct hypothesis."""

    def __init__(self, table: NDArray[np.int64]) -> None:
        self._points, self._size = table.shape
        self._words = (self._size + 63) // 64
        self._split(table)
        self._room: dict[int, int] = {}  # for each depth, the most sets that a search can visit
        self.dimension = min(1, self._size - 1)

        everyone = self._pack(np.arange(self._size))
        visits = _BUDGET // max(1, len(self._parts) * (self._words + _OVERHEAD))
        while 2 ** (depth := self.dimension + 1) <= self._size and len(self._parts):
            room = min(visits, (len(self._parts) + 1) ** (depth - 2))
            found, visited = _search(self._parts, self._point_of, everyone, depth, room, True)
            if visited > room:
                raise self._too_costly()
            if not found:
                break
            visits -= visited
            self.dimension, self._room[depth] = depth, visited

    @property
    def nbytes(self) -> int:
        return int(self._parts.nbytes + self._point_of.nbytes)

    def reaches(self, members: Ints, depth: int) -> bool:
        """Whether these hypotheses have a dimension of at least `depth` <= `self.dimension`."""
        if len(members) < 2**depth or depth < 2:
            return bool(len(members) >= 2**depth)
        packed, room = self._pack(members), self._room[depth]
        return _search(self._parts, self._point_of, packed, depth, room, False)[0]

    def _split(self, table: NDArray[np.int64]) -> None:
        """Make a bit set of those who give each point each label, if both sides have two."""
        labels = int(table.max()) + 1
        keys = table + labels * np.arange(self._points)[:, None]
        distinct, counts = np.unique(keys, return_counts=True)
        useful = distinct[(counts >= 2) & (counts <= self._size - 2)]
        if len(useful) * (self._words + _OVERHEAD) > _LARGEST_SPLIT:
            raise self._too_costly()
        self._point_of = useful // labels
        self._parts = np.zeros((len(useful), self._words), np.uint64)
        _mark(self._parts, useful, keys.ravel(), np.searchsorted(useful, keys.ravel()), self._size)

    def _pack(self, members: Ints) -> Bits:
        flags = np.zeros(64 * self._words, np.bool_)
        flags[members] = True
        return np.packbits(flags, bitorder="little").view("<u8").astype(np.uint64)

    def _too_costly(self) -> ClassTooLarge:
        return ClassTooLarge(
            f"params.hypotheses: the Littlestone dimension of {self._size:,} hypotheses on "
            f"{self._points:,} points is too costly to compute. Use halving, which serves this "
            f"class with at most {self._size.bit_length() - 1} errors."
        )


@kernel
def _mark(parts: BitRows, useful: Ints, keys: Ints, places: Ints, size: int) -> None:
    for cell, part in enumerate(places):
        if part < len(useful) and useful[part] == keys[cell]:
            parts[part, cell % size // 64] |= np.uint64(1) << np.uint64(cell % size % 64)


@subroutine
def _count(word: np.uint64) -> int:
    """Set bits, in the form that compilers turn into one instruction."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count


@subroutine
def _find(slots: Ints, seen: BitRows, depths: Ints, sets: BitRows, depth: int) -> int:
    """The slot of a hash table that holds `sets[depth]` at that depth, or the free one for it."""
    code = np.uint64(depth)
    for word in range(sets.shape[1]):
        code = (code ^ sets[depth, word]) * np.uint64(0x9E3779B97F4A7C15)
        code = (code ^ code >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        code ^= code >> np.uint64(32)
    slot = int(np.int64(code % np.uint64(len(slots))))
    while slots[slot]:
        entry = slots[slot] - 1
        same = depths[entry] == depth
        for word in range(sets.shape[1]):
            same = same and seen[entry, word] == sets[depth, word]
        if same:
            break
        slot = (slot + 1) % len(slots)
    return slot


@kernel
def _search(
    parts: BitRows, point_of: Ints, members: Bits, top: int, room: int, exhaustive: bool
) -> tuple[bool, int]:
    """Whether `members` has dimension >= `top` >= 2, and the sets visited, giving up past `room`.

    A depth-first search with its own stack, indexed by the depth still to be found.
    """
    words = len(members)
    slots, seen = np.zeros(2 * room + 1, np.int64), np.empty((room, words), np.uint64)
    depths, answers = np.empty(room, np.int64), np.zeros(room, np.int64)
    sets = np.empty((top + 1, words), np.uint64)
    sizes, entries = np.zeros(top + 1, np.int64), np.zeros(top + 1, np.int64)
    cursors, good_points = np.zeros(top + 1, np.int64), np.zeros(top + 1, np.int64)
    if room == 0:
        return False, 1
    for word in range(words):
        sets[top, word] = members[word]
        sizes[top] += _count(members[word])
    depth, visited, good_points[top] = top, 1, -1

    while depth <= top:
        part = cursors[depth]
        if part == len(parts) or (answers[entries[depth]] and not exhaustive):
            depth += 1  # the parent looks at the same part again, and now finds its answer
            continue
        size, needed = 0, 1 << (depth - 1)
        for word in range(words):
            sets[depth - 1, word] = sets[depth, word] & parts[part, word]
            size += _count(sets[depth - 1, word])
        good = needed <= size <= sizes[depth] - needed
        if good and depth > 2:  # any two distinct hypotheses have dimension 1
            slot = _find(slots, seen, depths, sets, depth - 1)
            if not slots[slot]:
                if visited == room:
                    return False, room + 1
                depth -= 1
                for word in range(words):
                    seen[visited, word] = sets[depth, word]
                depths[visited], entries[depth], slots[slot] = depth, visited, visited + 1
                sizes[depth], cursors[depth], good_points[depth] = size, 0, -1
                visited += 1
                continue
            good = answers[slots[slot] - 1] == 1
        if good:
            if good_points[depth] == point_of[part]:
                answers[entries[depth]] = 1
            good_points[depth] = point_of[part]
        cursors[depth] += 1
    return answers[0] == 1, visited
