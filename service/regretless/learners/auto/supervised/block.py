"""What a member is given, and what it must do."""

from abc import abstractmethod
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from regretless.learners.base import Stateful
from regretless.numerics.bundles import bundle
from regretless.numerics.kernels import Cube, Floats, Matrix, record

Singles = Annotated[NDArray[np.float32], numba.float32[::1]]
Dense = Annotated[NDArray[np.float32], numba.float32[:, ::1]]
DenseCube = Annotated[NDArray[np.float32], numba.float32[:, :, ::1]]

# A target is a `value` in one `output`: 1 for a class, or a number for output 0. The `clock`
# counts rounds, but stands still while they come sorted, and then has a random fraction.
# A `weight` of 0 withholds it from the members.
TARGET = record("output", "value", "weight", "clock")
Targets = Annotated[Any, TARGET]
NO_TARGETS = np.empty(0, TARGET)

MISSING = -(2.0**126)  # in a dense row: below every value, so that a tree can split it off
BLOCK = 8  # the most rounds between two refits


def block_length(rounds: int) -> int:
    """Refits come at the multiples of this: after every round at first, then every `BLOCK`."""
    return min(1 << max(rounds.bit_length() - 3, 0), BLOCK)


@bundle
class Block(NamedTuple):
    """Rounds with no refit between them.

    x: their dense rows, of which the first `len(scales)` columns are in use.
    targets: one for each row, or none if the rows are only to be forecast.
    scales: each column's centre, and the inverse of its unit, or 0 while it has never varied.
    rounds: how many were learned before these.
    is_sorted: whether the targets have been coming in sorted order.
    """

    x: Dense
    targets: Targets
    scales: Matrix
    rounds: int
    classify: bool
    is_sorted: bool


@bundle
class Judgement(NamedTuple):
    """Rounds for a mixture, which has none to learn from if it is only to forecast.

    targets: as the members learned them. y, weights: as they were given.
    is_late: the forecasts are a ticket's, and hold what was served.
    is_judged: false for rows that came sorted, which say nothing of the members' merits.
    """

    targets: Targets
    y: Floats
    weights: Floats
    is_late: bool
    is_judged: bool


class Member(Stateful):
    """A part that writes some of the signals.

    It may change in two places only: in `run`, round by round, and in `refit`, which comes at
    rounds that are fixed in advance. So a batch leaves the same bits as single rounds do.
    """

    @abstractmethod
    def run(self, block: Block, forecasts: Cube) -> None:
        """Write each round's signals, and then learn its target if it has one."""

    def refit(self, rounds: int) -> None:
        """Do the work that is due after a block, which ended with this round."""
