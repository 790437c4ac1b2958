"""The range of the rewards so far, less the few that lie far beyond all the others.

The *core* runs from the k-th lowest reward to the k-th highest. An outlier lies more than the
core's width outside it, and the fence stands at the farthest rewards that do not. k grows to 8 and
no further, so an amount that keeps occurring, however rarely, counts in full in the end.
"""

from typing import Annotated, Any

import numpy as np

from regretless.learners.stateful import Shape, Slot, Stateful
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import Matrix, kernel, record

KEPT = 8
EMPTY = -2 * MAX_MAGNITUDE
# `changes` counts the rewards that differed from the one before, so rare clicks are not outliers.
TALLY = record("changes", "last", "low", "high")
Tally = Annotated[Any, TALLY]

_FEWEST_CHANGES, _CHANGES_PER_RANK = 4, 20


class Fence(Stateful):
    """>>> fence = Fence()
    >>> fence.grow(Shape())
    >>> [fence.add(reward) for reward in (0.0, 1.0, 0.0, 1.0, 0.0, 5000.0)][-1], fence.limits
    (1.0, (0.0, 1.0))
    """

    tails: Matrix  # the highest rewards, and the negatives of the lowest, each descending
    tally: Tally

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"tails": Slot((2, KEPT), fill=EMPTY), "tally": Slot((1,), TALLY)}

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

    def add(self, reward: float) -> float:
        """Take in a reward, and return it capped at the fence as it then stands."""
        return _add(self.tails, self.tally, reward)

    def restored(self) -> None:
        (changes, _, low, high), (lowest, highest) = self.tally.item(), self.extremes
        in_range = ((self.tails >= EMPTY) & (self.tails <= MAX_MAGNITUDE)).all()
        ordered = lowest <= low <= high <= highest and (np.diff(self.tails) <= 0).all()
        if not (in_range and ordered and 0 <= changes <= 2**53):
            raise ValueError("the extremes of the rewards are impossible")


@kernel
def _add(tails: Matrix, tally: Tally, reward: float) -> float:
    now = tally[0]
    now.changes += tails[0, 0] != EMPTY and reward != now.last
    now.last = reward
    for side in range(2):
        value = -reward if side else reward
        for k in range(KEPT):
            if value > tails[side, k]:
                tails[side, k], value = value, tails[side, k]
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
