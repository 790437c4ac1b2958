"""Randomised decision trees whose leaves list the forest's examples, newest first.

A tree stores no counts or means, so its size does not depend on the number of classes, and an
example stops counting when it is replaced. The one operation is to split a leaf. It serves both
to grow a tree as examples arrive and to rebuild one from its root, a few leaves a round.
"""

from typing import Annotated, Any, NamedTuple

import numba
import numpy as np

from regretless.learners.auto.supervised.block import Dense, Singles, Targets
from regretless.learners.auto.supervised.draws import below
from regretless.numerics.bundles import bundle
from regretless.numerics.kernels import Floats, Ints, Matrix, subroutine

CAPACITY = 8192  # examples
FINE_TREES, TREES = 16, 20  # the rest are coarse, for noisy targets
ALL = TREES  # one more tree, which is never split, so that its root lists every example
MAX_NODES = 2 * CAPACITY
MAX_DEPTH = 40  # or a trend would grow a chain as long as the forest's memory
JUDGES = 64  # the most examples that a cut is tried on
NONE = 0  # examples are numbered from 1, so that a list of zeros is empty

# A branch compares its `column` with its `cut`, and its right `child` follows the left one. A leaf
# has no child. It has a `count` of examples, the `newest`, and how many more make a split `due`.
NODE = np.dtype(
    [(name, np.int16) for name in ("child", "column", "newest", "count", "due", "depth")]
    + [("cut", np.float32)]
)
LINK = np.dtype([(name, np.int16) for name in ("leaf", "newer", "older")])
JUDGE = np.dtype(
    [("example", np.int64), ("output", np.int64), ("weight", float), ("amount", float)]
)

_FINE_LEAF, _COARSE_LEAF = 2, 48  # the fewest examples that are split
_PRIMES = (263, 541, 769, 997, 1223, 1489, 1733, 1999)  # as strides, each visits every column


@bundle
class Trees(NamedTuple):
    """nodes: by node, then tree. links: by example, then tree. sizes: each tree's last node.
    gains: what the splits on each column have gained. arrivals: each example's round."""

    nodes: Annotated[Any, numba.from_dtype(NODE)[:, ::1]]
    links: Annotated[Any, numba.from_dtype(LINK)[:, ::1]]
    sizes: Ints
    gains: Floats
    x: Dense
    targets: Targets
    arrivals: Ints


class Scratch(NamedTuple):
    """`sums` has two zeros for each output between uses. Columns from `used` on are all 0."""

    members: Ints
    judges: Any
    sums: Matrix
    used: int


@subroutine
def differ(targets: Targets, first: int, second: int) -> bool:
    a, b = targets[first], targets[second]
    return bool((a.output != b.output) | (a.value != b.value))


@subroutine
def link(nodes: Any, links: Any, tree: int, leaf: int, example: int) -> None:
    """Make an example the newest of a leaf."""
    node, own = nodes[leaf, tree], links[example, tree]
    own.leaf, own.newer, own.older = leaf, NONE, node.newest
    links[node.newest, tree].newer = example
    node.newest, node.count, node.due = example, node.count + 1, max(node.due - 1, 0)


@subroutine
def unlink(nodes: Any, links: Any, tree: int, example: int) -> None:
    own = links[example, tree]
    links[own.older, tree].newer = own.newer
    nodes[own.leaf, tree].count -= 1
    if own.newer == NONE:
        nodes[own.leaf, tree].newest = own.older
    else:
        links[own.newer, tree].older = own.older


@subroutine
def descend(nodes: Any, x: Singles, leaves: Ints) -> None:
    """Find x's leaf in every tree. They go down together, so that their cache misses overlap."""
    for tree in range(TREES):
        leaves[tree] = 0
    for _ in range(MAX_DEPTH):
        arrived = True
        for tree in range(TREES):
            node = nodes[leaves[tree], tree]
            if node.child:
                leaves[tree], arrived = node.child + (x[node.column] > node.cut), False
        if arrived:
            break


@subroutine
def split(trees: Trees, scratch: Scratch, tree: int, leaf: int, key: int) -> int:
    """Split a leaf if it is large and mixed enough. Returns the work done.

    The best of a few random cuts wins, by the fall in squared error, which for classes is the
    Gini impurity.
    """
    node, child, members = trees.nodes[leaf, tree], trees.sizes[tree] + 1, scratch.members
    if node.depth >= MAX_DEPTH or child + 2 > len(trees.nodes):
        return 1
    count, odd, example = 0, NONE, node.newest
    while example != NONE:
        members[count] = example
        count += 1
        if odd == NONE and differ(trees.targets, example, node.newest):
            odd = example
        example = trees.links[example, tree].older
    smallest = _FINE_LEAF if tree < FINE_TREES else _COARSE_LEAF
    # If no cut is found, wait for more examples, so that a leaf of duplicates stays cheap.
    node.due = max(smallest - count, count // 8 if odd != NONE else 0)
    if count < smallest or odd == NONE:
        return count + 16

    judges = scratch.judges[: min(count, JUDGES)]
    base = trees.targets[odd].value if len(scratch.sums) == 1 else 0.0
    for j, judge in enumerate(judges):
        judge.example = members[j * count // len(judges)]
        target = trees.targets[judge.example]
        judge.output, judge.weight = int(target.output), target.weight
        judge.amount = target.weight * (target.value - base)
    tries = 2 + int(1.5 * scratch.used**0.5)
    tries = min(tries, count) if tree < FINE_TREES else 2 * tries
    best = -1.0
    for draw in range(key, key + 8 * tries, 8):
        column, cut = _draw_cut(trees.x, trees.targets, members[:count], odd, scratch.used, draw)
        gain = _gain(trees.x, judges, scratch.sums, column, cut) if column >= 0 else -1.0
        if gain > best:
            best, node.column, node.cut = gain, column, cut
    if best >= 0:
        if count >= _COARSE_LEAF:
            trees.gains[node.column] += best * count / len(judges)
        node.child, trees.sizes[tree] = child, child + 1
        for side in range(2):
            new = trees.nodes[child + side, tree]
            new.child, new.newest, new.count = 0, NONE, 0
            new.due, new.depth = smallest, node.depth + 1
        for j in range(count - 1, -1, -1):
            right = trees.x[members[j], node.column] > node.cut
            link(trees.nodes, trees.links, tree, child + right, members[j])
    return 2 * count + tries * (len(judges) + 16)


@subroutine
def _draw_cut(
    x: Dense, targets: Targets, members: Ints, odd: int, used: int, key: int
) -> tuple[int, np.float32]:
    """A cut between two examples with different targets, in a column where they differ, or else
    column -1. So it needs no scale, and is never wasted on a constant."""
    a, b = members[below(key, len(members))], members[below(key + 1, len(members))]
    for other in (members[below(key + 2, len(members))], np.int64(odd), members[0]):
        if not differ(targets, a, b):
            b = other
    column, step = below(key + 3, used), _PRIMES[below(key + 4, len(_PRIMES))] % used
    for _ in range(used):
        if x[a, column] != x[b, column]:
            low, high = min(x[a, column], x[b, column]), max(x[a, column], x[b, column])
            cut = np.float32(low + (high - low) * (below(key + 5, 1024) + 0.5) / 1024)
            return column, cut if cut < high else low
        column += step - used if column + step >= used else step
    return -1, np.float32(0)


@subroutine
def _gain(x: Dense, judges: Any, sums: Matrix, column: int, cut: np.float32) -> float:
    gain = weight = share = 0.0
    for judge in judges:
        right = int(x[judge.example, column] > cut)
        sums[judge.output, right] += judge.amount
        weight, share = weight + judge.weight, share + judge.weight * right
    share /= weight
    for j in range(min(len(judges), len(sums))):
        output = judges[j].output if len(judges) < len(sums) else j
        gain += (sums[output, 1] * (1 - share) - sums[output, 0] * share) ** 2
        sums[output, 0] = sums[output, 1] = 0.0
    return gain / (weight * max(share * (1 - share), 1e-9))
