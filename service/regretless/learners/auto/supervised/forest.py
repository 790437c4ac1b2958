"""The forest member: trees find an example's neighbours in the window, and the neighbours vote."""

import numpy as np

from regretless.learners.auto.supervised import sheet
from regretless.learners.auto.supervised.draws import salted
from regretless.learners.auto.supervised.trees import (
    CHILD,
    COLUMN,
    DUE,
    JUDGES,
    MASK,
    MAX_NODES,
    NEWEST,
    NODE_FIELDS,
    ORIGIN,
    SIZE,
    TREE_FIELDS,
    TREES,
    Links,
    Trees,
    descend,
    insert,
    split,
)
from regretless.learners.auto.supervised.votes import (
    NEAREST,
    UNIT,
    Ballot,
    hear_leaves,
    hear_neighbours,
)
from regretless.learners.auto.supervised.window import (
    CAPACITY,
    FIRST_SLOT,
    REACH,
    Dense,
    DenseCube,
    Table,
    Window,
    window_columns,
)
from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.kernels import Cube, Floats, Ints, Matrix, kernel, subroutine

_WORK = 2000  # of rebuilding in a round, in visits to an example
_FARTHEST = 2.0  # units in one column; more adds no distance
_STRIDE = 7  # through the trees, so that fine and coarse ones take turns
_TREE, _CURSOR, _CREDIT = range(3)


class Forest(Stateful):
    """One tree after another is rebuilt from its root, a little in each round.

    metric: for `votes`; a column weighs more as the splits on it have gained more.
    rebuild: the tree that is being rebuilt, its next node, and the work that is overdrawn.
    """

    nodes: DenseCube
    links: Links
    extents: Table
    gains: Floats
    metric: Dense
    rebuild: Ints

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._key = salted(seed, "forest")

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "nodes": Slot((MAX_NODES, TREES, NODE_FIELDS), np.float32, grows=True),
            "links": Slot((CAPACITY, TREES), np.int16, grows=True),
            "extents": Slot((TREES, TREE_FIELDS), np.int64),
            "gains": Slot((window_columns(shape),)),
            "metric": Slot((2, window_columns(shape)), np.float32),
            "rebuild": Slot((3,), np.int64),
        }

    def restored(self) -> None:
        children, sizes = self.nodes[..., CHILD], self.extents[:, SIZE]
        columns = self.nodes[..., COLUMN][children > 0]
        if (
            (children >= len(self.nodes) - 1).any()
            or ((columns < 0) | (columns >= len(self.gains))).any()
            or ((sizes < 0) | (sizes > max(len(self.nodes) - 1, 0))).any()
            or not (0 <= self.rebuild[_TREE] < TREES and self.rebuild[_CURSOR] >= 0)
            or min(self.links.min(initial=0), self.gains.min(), self.metric.min()) < 0
        ):
            raise ValueError("the trees do not fit together")

    def refit(self, window: Window) -> None:
        self.gains *= 0.9
        gains = self.gains[FIRST_SLOT:]
        weights = UNIT * np.sqrt(gains / max(gains.max(initial=0), 1e-300) + 0.01)
        self.metric[0, FIRST_SLOT:] = np.minimum(weights * window.scales[FIRST_SLOT:, 1], 1e38)
        self.metric[1, FIRST_SLOT:] = _FARTHEST * weights

    def run(self, window: Window, dense: Dense, first: int, learn: bool, sheets: Cube) -> None:
        if learn and len(self.links) < CAPACITY:
            self.extend("links", window.rounds)
            self.extend("nodes", 2 * window.rounds + 1)
        run_forest(
            self.nodes, self.links, self.extents, self.gains, self.metric, self.rebuild,
            window.rows, window.targets, window.used, dense, first, sheets,
            max(self.shape.choices, 1), learn, self._key,
        )  # fmt: skip


@subroutine
def _learn(trees: Trees, leaves: Ints, rebuild: Ints, now: int, key: int) -> None:
    """Put round `now`'s example in every tree, and do one round's share of the rebuilding."""
    nodes, extents = trees.nodes, trees.extents
    for tree in range(TREES):
        if now == 0:
            extents[tree, ORIGIN] = -1
        if insert(trees, tree, leaves[tree], now):
            key += 1024
            split(trees, tree, leaves[tree], now, key)
    tree, node = rebuild[_TREE], rebuild[_CURSOR]
    if node > extents[tree, SIZE]:  # it is finished, so cut the next one back to a single leaf
        tree, node, origin = (tree + _STRIDE) % TREES, 0, max(now - REACH, -1)
        extents[tree, ORIGIN], extents[tree, SIZE] = origin, 0
        nodes[0, tree, CHILD], nodes[0, tree, NEWEST], nodes[0, tree, DUE] = 0, now - origin, 0
        for at in range(origin + 1, now + 1):
            trees.links[at & MASK, tree] = 1
    credit = min(rebuild[_CREDIT], 0) + _WORK
    while credit > 0 and node <= extents[tree, SIZE]:
        if nodes[node, tree, CHILD] <= 0 and nodes[node, tree, DUE] <= 0:
            key += 1024
            credit -= split(trees, tree, node, now, key)
        node, credit = node + 1, credit - 1
    rebuild[_TREE], rebuild[_CURSOR], rebuild[_CREDIT] = tree, node, credit


@kernel
def run_forest(
    nodes: DenseCube,
    links: Links,
    extents: Table,
    gains: Floats,
    metric: Dense,
    rebuild: Ints,
    rows: Dense,
    targets: Matrix,
    used: int,
    dense: Dense,
    first: int,
    sheets: Cube,
    choices: int,
    learn: bool,
    seed: int,
) -> None:
    votes, leaves = np.zeros((sheet.LAST, sheets.shape[2] + 1)), np.zeros(TREES, np.int64)
    ballot = Ballot(votes, np.zeros(len(rows)), np.zeros((NEAREST, 2)))
    scratch = np.empty(CAPACITY, np.int64), np.zeros((JUDGES, 4)), np.zeros((choices, 2))
    trees = Trees(nodes, links, extents, gains, rows, targets, used, *scratch)
    for i in range(len(dense)):
        now = first + i if learn else first
        if now > 0:
            descend(nodes, dense[i], leaves)
            count = hear_leaves(trees, leaves, rebuild[_TREE], now, ballot)
            hear_neighbours(trees, count, metric, dense[i], now, ballot)
        for kind in range(sheet.FINE, sheet.LAST):
            total = votes[kind, -1]
            for output in range(sheets.shape[2]):
                unheard = sheets[i, sheet.LINEAR, output]
                sheets[i, kind, output] = votes[kind, output] / total if total > 0 else unheard
                votes[kind, output] = 0.0
            votes[kind, -1] = 0.0
        if learn:
            _learn(trees, leaves, rebuild, now, seed + (now << 24))
