"""The forest member: trees find an example's neighbours in the window, and the neighbours vote."""

import numpy as np

from regretless.learners.auto.supervised.draws import salted
from regretless.learners.auto.supervised.trees import *
from regretless.learners.auto.supervised.votes import NEAREST, vote
from regretless.learners.auto.supervised.sheet import FINE, FINE_RES, LAST, LINEAR
from regretless.learners.auto.supervised.window import (
    CAPACITY,
    FIRST_SLOT,
    REACH,
    Dense,
    Window,
    window_columns,
)
from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.kernels import Cube, Floats, Ints, Matrix, kernel

_WORK = 2000  # of rebuilding in a round, in visits to an example
POW, CAP = 0.5, 2.0
_TREE, _CURSOR, _CREDIT = range(3)


class Forest(Stateful):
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

    def refit(self, window: Window) -> None:
        self.gains *= 0.9
        gains = self.gains[FIRST_SLOT:]
        weights = 4096 * (gains / max(gains.max(initial=0), 1e-300) + 0.01) ** POW
        self.metric[0, FIRST_SLOT:] = np.minimum(weights * window.scales[FIRST_SLOT:, 1], 1e38)
        self.metric[1, FIRST_SLOT:] = CAP * weights

    def run(self, window: Window, dense: Dense, first: int, learn: bool, sheets: Cube) -> None:
        if learn and len(self.links) < CAPACITY:
            self.extend("links", window.rounds)
            self.extend("nodes", 2 * window.rounds + 1)
        run_forest(
            self.nodes, self.links, self.extents, self.gains, self.metric, self.rebuild,
            window.rows, window.targets, window.used, dense, first, sheets,
            max(self.shape.choices, 1), learn, self._key, _WORK,
        )  # fmt: skip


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
    work: int,
) -> None:
    votes = np.zeros((LAST, sheets.shape[2] + 1))
    members, leaves = np.empty(CAPACITY, np.int64), np.zeros(TREES, np.int64)
    heard, near = np.zeros(len(rows)), np.zeros((NEAREST, 2))
    judges, sums = np.zeros((JUDGES, 4)), np.zeros((choices, 2))
    trees = Trees(nodes, links, extents, gains, rows, targets, used, members, judges, sums)
    for i in range(len(dense)):
        now = first + i if learn else first
        if now > 0:
            descend(nodes, dense[i], leaves)
            vote(trees, leaves, rebuild[_TREE], metric, dense[i], now, votes, heard, near)
        for kind in range(FINE, LAST):
            total = votes[kind, -1]
            for output in range(sheets.shape[2]):
                empty = sheets[i, LINEAR, output] if kind < FINE_RES else 0.0
                sheets[i, kind, output] = votes[kind, output] / total if total > 0 else empty
                votes[kind, output] = 0.0
            votes[kind, -1] = 0.0
        if not learn:
            continue
        key = seed + (now << 24)
        for tree in range(TREES):
            if now == 0:
                extents[tree, ORIGIN] = -1
            if insert(trees, tree, leaves[tree], now):
                key += 1024
                split(trees, tree, leaves[tree], now, key)
        tree, node = rebuild[_TREE], rebuild[_CURSOR]
        if node > extents[tree, SIZE]:
            tree, node, origin = (tree + 7) % TREES, 0, max(now - REACH, -1)
            extents[tree, ORIGIN], extents[tree, SIZE] = origin, 0
            nodes[0, tree, CHILD], nodes[0, tree, NEWEST], nodes[0, tree, DUE] = 0, now - origin, 0
            for at in range(origin + 1, now + 1):
                links[at & MASK, tree] = 1
        credit = min(rebuild[_CREDIT], 0) + work
        while credit > 0 and node <= extents[tree, SIZE]:
            if nodes[node, tree, CHILD] <= 0 and nodes[node, tree, DUE] <= 0:
                key += 1024
                credit -= split(trees, tree, node, now, key)
            node, credit = node + 1, credit - 1
        rebuild[_TREE], rebuild[_CURSOR], rebuild[_CREDIT] = tree, node, credit
