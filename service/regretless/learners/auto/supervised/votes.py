"""The votes of an example's neighbours: those in its leaves, and the latest few examples.

| Row of the sheet | Who votes | With a say that grows with |
| --- | --- | --- |
| FINE | the fine trees' leaves | how often they share its leaf |
| COARSE, NEWER | the coarse trees' leaves | nothing; how new they are |
| SHARP, SMOOTH | the nearest of the fine leaves' | nearness, steeply; their rank |
| ALIKE, TIMELY | the fine leaves and the latest | nearness above all; newness above all |
| OF_LATEST | the latest | nearness, steeply |
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.learners.auto.supervised import sheet
from regretless.learners.auto.supervised.trees import FINE_TREES, MASK, NEWEST, ORIGIN, TREES, Trees
from regretless.learners.auto.supervised.window import OUTPUT, REACH, VALUE, WEIGHT, Dense
from regretless.numerics.kernels import Floats, Ints, Matrix, subroutine

NEAREST = 16
UNIT = 4096  # distances are summed as integers, which is quick and the same in any order
_LATEST = 32
_FINE_VOTERS, _COARSE_VOTERS = 8, 48  # the most that are heard from one leaf


class Ballot(NamedTuple):
    """Scratch space for one example's votes.

    votes: for each row of the sheet, the sum for each output, and then the total say.
    shares: by position in the window, the say from the fine leaves; all 0 between uses.
    nearest: distances in ascending order, each with its example's position.
    """

    votes: Matrix
    shares: Floats
    nearest: Matrix


@subroutine
def _cast(votes: Matrix, kind: int, targets: Matrix, row: int, say: float) -> None:
    say *= targets[row, WEIGHT]
    votes[kind, int(targets[row, OUTPUT])] += say * targets[row, VALUE]
    votes[kind, votes.shape[1] - 1] += say


@subroutine
def hear_leaves(trees: Trees, leaves: Ints, skipped: int, now: int, ballot: Ballot) -> int:
    """Take the coarse leaves' votes. List the other voters after `_COARSE_VOTERS` places in
    `trees.members`, and return how many they are. The tree that is being rebuilt is `skipped`."""
    found, links, shares, count = trees.members, trees.links, ballot.shares, 0
    for at in range(now - 1, max(now - _LATEST, 0) - 1, -1):
        found[_COARSE_VOTERS + count], shares[at & MASK] = at, 1e-9
        count += 1
    for tree in range(TREES):
        origin, fine = trees.extents[tree, ORIGIN], tree < FINE_TREES
        at, size = origin + int(trees.nodes[leaves[tree], tree, NEWEST]), 0
        most = 0 if tree == skipped else _FINE_VOTERS if fine else _COARSE_VOTERS
        while at > max(origin, now - REACH) and size < most:
            found[size] = at
            size += 1
            at = at - links[at & MASK, tree] if links[at & MASK, tree] > 0 else origin
        fading = 1.0
        for j in range(size):
            row = found[j] & MASK
            if fine:
                if shares[row] == 0:
                    found[_COARSE_VOTERS + count] = found[j]
                    count += 1
                shares[row] += 1 / size
            else:
                _cast(ballot.votes, sheet.COARSE, trees.targets, row, 1 / (size + 4))
                _cast(ballot.votes, sheet.NEWER, trees.targets, row, fading)
                fading *= 0.7
    return count


@subroutine
def _distance(metric: Dense, x: NDArray[np.float32], rows: Dense, row: int, used: int) -> float:
    """Weighted L1. The metric has each column's weight, and the most that it may add."""
    assert rows.shape[1] >= used and len(x) >= used and metric.shape[1] >= used and len(metric) == 2
    total = np.int32(1)
    for column in range(used):
        gap = abs(x[column] - rows[row, column]) * metric[0, column]
        total = np.int32(total + np.int32(gap if gap < metric[1, column] else metric[1, column]))
    return float(total)


@subroutine
def hear_neighbours(
    trees: Trees, count: int, metric: Dense, x: NDArray[np.float32], now: int, ballot: Ballot
) -> None:
    """Take the votes of those whom `hear_leaves` listed."""
    (votes, shares, nearest), targets, kept = ballot, trees.targets, 0
    for j in range(count):
        at = trees.members[_COARSE_VOTERS + j]
        row, age = at & MASK, now - at
        distance, share = _distance(metric, x, trees.rows, row, trees.used), shares[row]
        shares[row] = 0
        nearness = 1 / (distance + UNIT / 100) ** 4
        _cast(votes, sheet.FINE, targets, row, share)
        _cast(votes, sheet.ALIKE, targets, row, nearness * nearness / (age + 1))
        _cast(votes, sheet.OF_LATEST, targets, row, nearness * nearness * (age <= _LATEST))
        _cast(votes, sheet.TIMELY, targets, row, nearness / (age * age))
        if share > 1e-8 and (kept < NEAREST or distance < nearest[kept - 1, 0]):
            kept = min(kept + 1, NEAREST)
            place = kept - 1
            while place > 0 and nearest[place - 1, 0] > distance:
                nearest[place, 0], nearest[place, 1] = nearest[place - 1, 0], nearest[place - 1, 1]
                place -= 1
            nearest[place, 0], nearest[place, 1] = distance, row
    for j in range(kept):
        row = int(nearest[j, 1])
        _cast(votes, sheet.SHARP, targets, row, (nearest[0, 0] / nearest[j, 0]) ** 8)
        _cast(votes, sheet.SMOOTH, targets, row, 1 / (j + 4))
