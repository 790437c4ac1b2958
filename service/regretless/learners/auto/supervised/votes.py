"""The votes of an example's neighbours: those in its leaves, and the latest few examples.

| Signal | Who votes | With a say that grows with |
| --- | --- | --- |
| FINE | the fine trees' leaves | how often they share its leaf |
| SHARP, SMOOTH | the nearest of those | nearness, steeply; their rank |
| COARSE, NEWER | the coarse trees' leaves | nothing; how new they are |
| LAGGED_VOTE | the same, less the last `LAG` rounds | how new they are |
| ALIKE, NEWEST | the fine leaves and the latest | nearness above all; newness above all |
| OF_LATEST | the latest | nearness, steeply |
"""

from math import exp, log
from typing import Any, NamedTuple

import numpy as np

from regretless.learners.auto.supervised import signals
from regretless.learners.auto.supervised.block import Dense, Singles
from regretless.learners.auto.supervised.trees import ALL, FINE_TREES, NONE, TREES, Trees
from regretless.numerics.kernels import Floats, Ints, Matrix, subroutine

LAG = 32
NEAREST = 16
UNIT = 4096  # distances are summed as integers, which is quick and the same in any order
NEIGHBOUR = np.dtype([("distance", float), ("example", np.int64)])
_FINE_VOTERS, _COARSE_VOTERS = 8, 48  # the most that are heard from one leaf
MOST_VOTERS = LAG + FINE_TREES * _FINE_VOTERS
_TRACE = 1e-9  # the share of a latest example that is in none of the leaves


class Ballot(NamedTuple):
    """Scratch space for one example's votes.

    votes: for each signal, the sum for each output, and then the total say.
    shares: by example, the say from the fine leaves; all 0 between uses.
    voters: the examples that have a share. nearest: the nearest of those, in order.
    """

    votes: Matrix
    shares: Floats
    voters: Ints
    nearest: Any


@subroutine
def _cast(votes: Matrix, signal: int, target: Any, say: float) -> None:
    say *= target.weight
    votes[signal, int(target.output)] += say * target.value
    votes[signal, votes.shape[1] - 1] += say


@subroutine
def hear_leaves(trees: Trees, leaves: Ints, skipped: int, now: int, ballot: Ballot) -> int:
    """Take the coarse leaves' votes, list the other voters, and return how many those are.
    The tree that is being rebuilt is `skipped`."""
    links, votes, shares, count = trees.links, ballot.votes, ballot.shares, 0
    example = trees.nodes[0, ALL].newest
    while example != NONE and count < LAG:
        ballot.voters[count], shares[example] = example, _TRACE
        example, count = links[example, ALL].older, count + 1
    for tree in range(TREES):
        leaf, fine = trees.nodes[leaves[tree], tree], tree < FINE_TREES
        example = leaf.newest
        most = 0 if tree == skipped else _FINE_VOTERS if fine else _COARSE_VOTERS
        size, newer, lagged = min(leaf.count, most), 1.0, 1.0
        for _ in range(size):
            if fine:
                if shares[example] == 0:
                    ballot.voters[count], count = example, count + 1
                shares[example] += 1 / size
            else:
                target = trees.targets[example]
                _cast(votes, signals.COARSE, target, 1 / (size + 4))
                _cast(votes, signals.NEWER, target, newer)
                newer *= 0.7
                if trees.arrivals[example] <= now - LAG:
                    _cast(votes, signals.LAGGED_VOTE, target, lagged)
                    lagged *= 0.7
            example = links[example, tree].older
    return count


@subroutine
def staleness(trees: Trees, leaves: Ints, skipped: int, now: int) -> float:
    """The age of a fine leaf's newest example, over what a random order would give a leaf of its
    size, as a geometric mean over the leaves."""
    total, count = 0.0, 0
    for tree in range(FINE_TREES):
        leaf = trees.nodes[leaves[tree], tree]
        if tree != skipped and leaf.count > 0:
            age = max(now + 1 - trees.arrivals[leaf.newest], 1)
            total, count = (
                total + log(age * (leaf.count + 1) / trees.nodes[0, ALL].count),
                count + 1,
            )
    return exp(total / max(count, 1))


@subroutine
def _distance(metric: Dense, x: Singles, rows: Dense, row: int) -> float:
    """Weighted L1. The metric has each column's weight, and the most that it may add."""
    assert rows.shape[1] >= len(x) and metric.shape[1] >= len(x) and len(metric) == 2
    total = np.int32(1)
    for column in range(len(x)):
        gap = abs(x[column] - rows[row, column]) * metric[0, column]
        total = np.int32(total + np.int32(gap if gap < metric[1, column] else metric[1, column]))
    return float(total)


@subroutine
def hear_neighbours(
    trees: Trees, count: int, metric: Dense, x: Singles, now: int, ballot: Ballot
) -> float:
    """Take the votes of those whom `hear_leaves` listed. Returns the mean deviation of the fine
    leaves' values from their vote, which means something for numbers only."""
    votes, shares, nearest, kept = ballot.votes, ballot.shares, ballot.nearest, 0
    for example in ballot.voters[:count]:
        target, age = trees.targets[example], max(now + 1 - trees.arrivals[example], 1)
        distance = _distance(metric, x, trees.x, example)
        nearness = 1 / (distance + UNIT / 100) ** 4
        _cast(votes, signals.ALIKE, target, nearness * nearness / (age + 1))
        _cast(votes, signals.OF_LATEST, target, nearness * nearness * (age <= LAG))
        _cast(votes, signals.NEWEST, target, nearness / (age * age))
        if shares[example] == _TRACE:
            continue
        _cast(votes, signals.FINE, target, shares[example])
        if kept < NEAREST or distance < nearest[kept - 1].distance:
            kept = min(kept + 1, NEAREST)
            place = kept - 1
            while place > 0 and nearest[place - 1].distance > distance:
                nearest[place] = nearest[place - 1]
                place -= 1
            nearest[place].distance, nearest[place].example = distance, example
    for rank, neighbour in enumerate(nearest[:kept]):
        target = trees.targets[neighbour.example]
        _cast(votes, signals.SHARP, target, (nearest[0].distance / neighbour.distance) ** 8)
        _cast(votes, signals.SMOOTH, target, 1 / (rank + 4))
    total, deviation = max(votes[signals.FINE, -1], 1e-300), 0.0
    for example in ballot.voters[:count]:
        target, share, shares[example] = trees.targets[example], shares[example], 0.0
        gap = abs(target.value - votes[signals.FINE, 0] / total)
        deviation += (share > _TRACE) * share * target.weight * gap
    return deviation / total
