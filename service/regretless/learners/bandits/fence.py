"""The range of the rewards so far, less the few that lie far beyond all the others.

The *core* runs from the k-th lowest reward to the k-th highest. An outlier lies more than the
core's width outside it, and the fence stands at the farthest rewards that do not. k grows to 8 and
no further, so an amount that keeps occurring, however rarely, counts in full in the end.

Extremes that all came in one spell, as in an outage, *lapse* after a far longer calm.
"""

from typing import Annotated, Any

import numpy as np

from regretless.learners.stateful import Shape, Slot, Stateful
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import Matrix, kernel, record, subroutine

KEPT = 8
EMPTY = -2 * MAX_MAGNITUDE
# `changes` counts the rewards that differed from the one before, so rare clicks are not outliers.
TALLY = record("changes", "last", "low", "high")
Tally = Annotated[Any, TALLY]

# The rewards so far, how many of them came before the present calm, and how often extremes lapsed.
SPELLS = record("rewards", "before_calm", "lapses")
Spells = Annotated[Any, SPELLS]

_FEWEST_CHANGES, _CHANGES_PER_RANK = 4, 20
_CALMER = 10.0  # rewards are calm while their range is this much narrower than the fence
# A calm must be this long, and this many times as long as the spell. Each lapse makes the next
# wait as many times longer again, so that spells which recur come to count in full.
_SHORTEST_CALM, _PATIENCE = 500, 8.0


class Fence(Stateful):
    """>>> fence = Fence()
    >>> fence.grow(Shape())
    >>> [fence.add(reward) for reward in (0.0, 1.0, 0.0, 1.0, 0.0, 5000.0)][-1], fence.limits
    (1.0, (0.0, 1.0))
    """

    tails: Matrix  # the highest rewards, and the negatives of the lowest, each descending
    tally: Tally
    places: Matrix  # of the tails among all rewards, from 1; 0 where that is unknown
    calm: Matrix  # the tails of the present calm
    spells: Spells

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "tails": Slot((2, KEPT), fill=EMPTY),
            "tally": Slot((1,), TALLY),
            "places": Slot((2, KEPT), optional=True),
            "calm": Slot((2, KEPT), fill=EMPTY, optional=True),
            "spells": Slot((1,), SPELLS, optional=True),
        }

    @property
    def limits(self) -> tuple[float, float]:
        _, _, low, high = self.tally.item()
        return low, high

    @property
    def extremes(self) -> tuple[float, float]:
        """The lowest and highest rewards, or zeros before the first."""
        highest, lowest = self.tails[:, 0].tolist()
        return (0.0, 0.0) if highest == EMPTY else (-lowest, highest)

    @property
    def outliers(self) -> int:
        low, high = self.limits
        return int(np.count_nonzero(self.tails > [[high], [-low]]))

    @property
    def lapses(self) -> float:
        return float(self.spells.item()[2])

    def add(self, reward: float) -> float:
        """Take in a reward, and return it capped at the fence as it then stands."""
        return _add(self.tails, self.tally, self.places, self.calm, self.spells, reward)

    def restored(self) -> None:
        (changes, _, low, high), (lowest, highest) = self.tally.item(), self.extremes
        in_range = ((self.tails >= EMPTY) & (self.tails <= MAX_MAGNITUDE)).all()
        ordered = lowest <= low <= high <= highest and (np.diff(self.tails) <= 0).all()
        ordered = ordered and (self.calm <= self.tails[:, :1]).all() and self.calm.min() >= EMPTY
        counts = np.concatenate([[changes], self.spells.item(), self.places.ravel()])
        ordered = ordered and (np.diff(self.calm) <= 0).all()
        if not (in_range and ordered and ((counts >= 0) & (counts <= 2**53)).all()):
            raise ValueError("the extremes of the rewards are impossible")


@subroutine
def _insert(tails: Matrix, side: int, value: float) -> int:
    """Returns its rank, which is `KEPT` if it is not kept."""
    rank = KEPT
    while rank and value > tails[side, rank - 1]:
        rank -= 1
        if rank + 1 < KEPT:
            tails[side, rank + 1] = tails[side, rank]
        tails[side, rank] = value
    return rank


@subroutine
def _has_lapsed(tails: Matrix, places: Matrix, calm: Matrix, spells: Any) -> bool:
    length, wariness = spells.rewards - spells.before_calm, _PATIENCE**spells.lapses
    if length < _SHORTEST_CALM * wariness or calm[0, KEPT - 1] + calm[1, KEPT - 1] <= 0:
        return False
    first, last, width = np.inf, 0.0, calm[0, 0] + calm[1, 0]
    for side in range(2):
        for k in range(1, KEPT):  # the first may be left from an earlier spell
            if tails[side, k] > calm[side, 0] + width:
                first, last = min(first, places[side, k]), max(last, places[side, k])
    return bool(0 < first <= last and length > _PATIENCE * wariness * (last - first))


@kernel
def _add(
    tails: Matrix, tally: Tally, places: Matrix, calm: Matrix, spells: Spells, reward: float
) -> float:
    now, so_far = tally[0], spells[0]
    now.changes += tails[0, 0] != EMPTY and reward != now.last
    now.last = reward
    so_far.rewards += 1
    for side in range(2):
        value, place = -reward if side else reward, so_far.rewards
        _insert(calm, side, value)
        for k in range(_insert(tails, side, value), KEPT):
            places[side, k], place = place, places[side, k]
    if _CALMER * (calm[0, 0] + calm[1, 0]) > now.high - now.low:
        calm[:], so_far.before_calm = EMPTY, so_far.rewards
    elif _has_lapsed(tails, places, calm, so_far):
        so_far.lapses += 1
        for side in range(2):
            for k in range(1, KEPT):  # the lowest and highest of all stay, for the intervals
                tails[side, k], places[side, k] = calm[side, k - 1], 0.0
    rank = 0
    if now.changes >= _FEWEST_CHANGES:
        rank = min(KEPT - 1, 1 + int(now.changes) // _CHANGES_PER_RANK)
    while rank and tails[0, rank] + tails[1, rank] <= 0:
        rank -= 1
    core = tails[0, rank] + tails[1, rank]
    for k in range(rank, -1, -1):
        if tails[0, k] <= tails[0, rank] + core:
            now.high = tails[0, k]
        if tails[1, k] <= tails[1, rank] + core:
            now.low = -tails[1, k]
    return float(min(max(reward, now.low), now.high))
