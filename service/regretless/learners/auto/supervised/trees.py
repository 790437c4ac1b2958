"""Randomised decision trees whose leaves list the window's examples, newest first.

A tree stores no counts or means, so its size does not depend on the number of classes, and an
example stops counting when it leaves the window. The one operation is to split a leaf. It serves
both to grow a tree as examples arrive and to rebuild one from its root, a few leaves a round.
"""

from typing import Annotated, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from regretless.learners.auto.supervised.draws import below
from regretless.learners.auto.supervised.window import (
    CAPACITY,
    OUTPUT,
    REACH,
    VALUE,
    WEIGHT,
    Dense,
    DenseCube,
    Table,
)
from regretless.numerics.kernels import Floats, Ints, Matrix, subroutine

Links = Annotated[NDArray[np.int16], numba.int16[:, ::1]]

# A branch has the number of its left CHILD, which the right one follows, and the COLUMN that it
# compares with its CUT. A leaf has minus its depth, the round of its NEWEST example (counted from
# the tree's ORIGIN; 0 for none), and how many more examples must come before a split is DUE.
CHILD, COLUMN, CUT, NODE_FIELDS = range(4)
NEWEST, DUE = COLUMN, CUT
# A tree's ORIGIN is the round before its oldest example, and its SIZE the number of its last node.
ORIGIN, SIZE, TREE_FIELDS = range(3)

FINE_TREES, TREES = 16, 24  # the rest are coarse, for noisy targets
MAX_NODES = 2 * CAPACITY
MAX_DEPTH = 40  # or a trend would grow a chain as long as the window
JUDGES = 64  # the most examples that a cut is tried on
MASK = CAPACITY - 1
_FINE_LEAF, _COARSE_LEAF = 2, 48  # the fewest examples that are split
_PRIMES = (263, 541, 769, 997, 1223, 1489, 1733, 1999)  # as strides, each visits every column


class Trees(NamedTuple):
    """All that the trees' subroutines work on.

    nodes: by node, then tree.
    links: by position in the window, then tree: how many rounds earlier the leaf's next example
        came, or 0 for none.
    gains: what the splits on each column have gained.
    rows, targets, used: the window's.
    members, judges, sums: scratch space. `sums` has two zeros for each output between uses.
    """

    nodes: DenseCube
    links: Links
    extents: Table
    gains: Floats
    rows: Dense
    targets: Matrix
    used: int
    members: Ints
    judges: Matrix
    sums: Matrix


@subroutine
def split(trees: Trees, tree: int, leaf: int, now: int, key: int) -> int:
    """Split a leaf if it is large and mixed enough, after round `now`. Returns the work done.

    A candidate cut lies between two examples with different targets, in a column where they
    differ, so it needs no scale and is never wasted on a constant. The best of a few wins, by
    the fall in squared error, which for classes is the Gini impurity.
    """
    nodes, links, extents, gains, rows, targets, used, members, judges, sums = trees
    child, depth = extents[tree, SIZE] + 1, -nodes[leaf, tree, CHILD]
    if depth >= MAX_DEPTH or child + 2 > min(2 * now + 3, MAX_NODES):
        return 1
    origin, count, odd = extents[tree, ORIGIN], 0, -1
    at = origin + int(nodes[leaf, tree, NEWEST])
    first = at & MASK
    while at > max(origin, now - REACH):
        members[count], row = at, at & MASK
        count += 1
        if odd < 0 and (
            targets[row, OUTPUT] != targets[first, OUTPUT]
            or targets[row, VALUE] != targets[first, VALUE]
        ):
            odd = row
        at = at - links[row, tree] if links[row, tree] > 0 else origin
    smallest = _FINE_LEAF if tree < FINE_TREES else _COARSE_LEAF
    # If no cut is found, wait for more examples, so that a leaf of duplicates stays cheap.
    nodes[leaf, tree, DUE] = max(smallest - count, count // 8 if odd >= 0 else 0)
    if count < smallest or odd < 0:
        return count + 16

    size, weight = min(count, JUDGES), 0.0
    base = targets[first, VALUE] if len(sums) == 1 else 0.0
    for j in range(size):
        row = members[j * count // size] & MASK
        judges[j, 0], judges[j, 1], judges[j, 2] = row, targets[row, OUTPUT], targets[row, WEIGHT]
        judges[j, 3] = targets[row, WEIGHT] * (targets[row, VALUE] - base)
        weight += targets[row, WEIGHT]
    tries = 2 + int(1.5 * used**0.5)
    tries = min(tries, count) if tree < FINE_TREES else 2 * tries
    best, best_column, best_cut = -1.0, -1, np.float32(0)
    for draw in range(key, key + 8 * tries, 8):
        a, b = members[below(draw, count)] & MASK, members[below(draw + 1, count)] & MASK
        for other in (members[below(draw + 2, count)] & MASK, odd, first):
            if targets[a, OUTPUT] == targets[b, OUTPUT] and targets[a, VALUE] == targets[b, VALUE]:
                b = other
        column, step = below(draw + 3, used), _PRIMES[below(draw + 4, len(_PRIMES))] % used
        for _ in range(used):
            if rows[a, column] != rows[b, column]:
                break
            column += step - used if column + step >= used else step
        low, high = min(rows[a, column], rows[b, column]), max(rows[a, column], rows[b, column])
        if low == high:
            continue
        cut = np.float32(low + (high - low) * (below(draw + 5, 1024) + 0.5) / 1024)
        cut = cut if cut < high else low

        gain = share = 0.0
        for j in range(size):
            right = int(rows[int(judges[j, 0]), column] > cut)
            sums[int(judges[j, 1]), right] += judges[j, 3]
            share += judges[j, 2] * right
        share /= weight
        for j in range(min(size, len(sums))):
            output = int(judges[j, 1]) if size < len(sums) else j
            gain += (sums[output, 1] * (1 - share) - sums[output, 0] * share) ** 2
            sums[output, 0] = sums[output, 1] = 0.0
        gain /= weight * max(share * (1 - share), 1e-9)
        if gain > best:
            best, best_column, best_cut = gain, column, cut
    work = 2 * count + tries * (size + 16)
    if best_column < 0:
        return work

    if count >= _COARSE_LEAF:
        gains[best_column] += best * count / size
    extents[tree, SIZE] += 2
    nodes[leaf, tree, CHILD], nodes[leaf, tree, COLUMN] = child, best_column
    nodes[leaf, tree, CUT] = best_cut
    for node in range(child, child + 2):
        nodes[node, tree, CHILD], nodes[node, tree, NEWEST] = -depth - 1, 0
        nodes[node, tree, DUE] = smallest
    for j in range(count - 1, -1, -1):
        at = members[j]
        node = child + (rows[at & MASK, best_column] > best_cut)
        newest = int(nodes[node, tree, NEWEST])
        links[at & MASK, tree] = at - origin - newest if newest else 0
        nodes[node, tree, NEWEST] = at - origin
        nodes[node, tree, DUE] -= 1
    return work


@subroutine
def descend(nodes: DenseCube, x: NDArray[np.float32], leaves: Ints) -> None:
    """Find x's leaf in every tree. They go down together, so that their cache misses overlap."""
    for tree in range(TREES):
        leaves[tree] = 0
    for _ in range(MAX_DEPTH):
        arrived = True
        for tree in range(TREES):
            node = leaves[tree]
            if nodes[node, tree, CHILD] > 0:
                right = x[int(nodes[node, tree, COLUMN])] > nodes[node, tree, CUT]
                leaves[tree] = int(nodes[node, tree, CHILD]) + right
                arrived = False
        if arrived:
            break


@subroutine
def insert(trees: Trees, tree: int, leaf: int, now: int) -> bool:
    """Put round `now`'s example in its leaf, and say whether to try a split."""
    nodes, targets, row = trees.nodes, trees.targets, now & MASK
    place, newest = now - trees.extents[tree, ORIGIN], int(nodes[leaf, tree, NEWEST])
    step = place - newest if newest > 0 and place - newest < REACH else 0
    trees.links[row, tree], nodes[leaf, tree, NEWEST] = step, place
    nodes[leaf, tree, DUE] -= 1
    before = (now - step) & MASK
    return bool(
        (nodes[leaf, tree, DUE] <= 0)
        & (
            (targets[before, OUTPUT] != targets[row, OUTPUT])
            | (targets[before, VALUE] != targets[row, VALUE])
        )
    )
