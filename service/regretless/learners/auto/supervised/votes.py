"""The votes of an example's neighbours: those in its leaves, and the latest few examples."""

import numpy as np
from numpy.typing import NDArray

from regretless.learners.auto.supervised.trees import FINE_TREES, MASK, NEWEST, ORIGIN, TREES, Trees
from regretless.learners.auto.supervised.window import OUTPUT, REACH, RESIDUAL, VALUE, WEIGHT
from regretless.numerics.kernels import Floats, Ints, Matrix, subroutine

from regretless.learners.auto.supervised.sheet import *

_FINE_VOTERS, _COARSE_VOTERS = 8, 48  # the most that are heard from one leaf
LATEST = 32
NEAREST = 16
_UNIT = np.float32(4096)


@subroutine
def vote(
    trees: Trees,
    leaves: Ints,
    skipped: int,
    metric,
    x: NDArray[np.float32],
    now: int,
    votes: Matrix,
    heard: Floats,
    near: Matrix,
) -> None:
    nodes, links, extents, _, rows, targets, used, found, _, _ = trees
    count, last = 0, votes.shape[1] - 1
    for at in range(now - 1, max(now - LATEST, 0) - 1, -1):
        found[_COARSE_VOTERS + count], heard[at & MASK] = at, 1e-9
        count += 1
    for tree in range(TREES):
        if tree == skipped:
            continue
        origin, fine = extents[tree, ORIGIN], tree < FINE_TREES
        at, size = origin + int(nodes[leaves[tree], tree, NEWEST]), 0
        while at > max(origin, now - REACH) and size < (_FINE_VOTERS if fine else _COARSE_VOTERS):
            found[size] = at
            size += 1
            at = at - links[at & MASK, tree] if links[at & MASK, tree] > 0 else origin
        share, fading = 1 / (size + (0.0 if fine else 4.0)), 1.0
        for j in range(size):
            row = found[j] & MASK
            if fine:
                if heard[row] == 0:
                    found[_COARSE_VOTERS + count] = found[j]
                    count += 1
                heard[row] += share
                continue
            output, weight = int(targets[row, OUTPUT]), targets[row, WEIGHT]
            votes[COARSE, output] += share * weight * targets[row, VALUE]
            votes[COARSE_RES, output] += share * weight * targets[row, RESIDUAL]
            votes[COARSE, last] += share * weight
            votes[NEWER, output] += fading * weight * targets[row, VALUE]
            votes[NEWER, last] += fading * weight
            fading *= 0.7
    assert rows.shape[1] >= used and len(x) >= used and metric.shape[1] >= used and len(metric) == 2
    kept = 0
    for j in range(count):
        at = found[_COARSE_VOTERS + j]
        row = at & MASK
        total = np.int32(1)
        for column in range(used):
            gap = abs(x[column] - rows[row, column]) * metric[0, column]
            total = np.int32(
                total + np.int32(gap if gap < metric[1, column] else metric[1, column])
            )
        distance = float(total)
        output, weight, share = int(targets[row, OUTPUT]), targets[row, WEIGHT], heard[row]
        value, age = targets[row, VALUE], now - at
        heard[row] = 0
        votes[FINE_RES, output] += share * weight * targets[row, RESIDUAL]
        inv = 1 / (distance + 40) ** 2
        inv *= inv
        for kind, say in (
            (FINE, share),
            (CLOSE, share**3),
            (NEWEST_, share / (age + 2.0) ** 2),
            (X1, inv / (age + 1)),
            (X2, inv * inv / (age + 1)),
            (X3, inv * inv * (age <= LATEST)),
            (X4, inv * share),
            (X5, inv / (age * age)),
        ):
            votes[kind, output] += say * weight * value
            votes[kind, last] += say * weight
        if share > 1e-8 and (kept < NEAREST or distance < near[kept - 1, 0]):
            kept = min(kept + 1, NEAREST)
            place = kept - 1
            while place > 0 and near[place - 1, 0] > distance:
                near[place, 0], near[place, 1] = near[place - 1, 0], near[place - 1, 1]
                place -= 1
            near[place, 0], near[place, 1] = distance, row
    for j in range(kept):
        row = int(near[j, 1])
        output, weight = int(targets[row, OUTPUT]), targets[row, WEIGHT]
        for kind, say in ((SHARP, (near[0, 0] / near[j, 0]) ** 8), (SMOOTH, 1 / (j + 4))):
            votes[kind, output] += say * weight * targets[row, VALUE]
            votes[kind, last] += say * weight
    votes[FINE_RES, last], votes[COARSE_RES, last] = votes[FINE, last], votes[COARSE, last]
