"""The boosted member: gradient-boosted trees on all the kept examples, a little work each block."""

from typing import Any

import numpy as np

from regretless.learners.auto.supervised import boosted_trees, signals
from regretless.learners.auto.supervised.block import Block, Dense, DenseCube, Member
from regretless.learners.auto.supervised.boosted_trees import (
    BIN,
    FINISHED,
    GROWTH,
    HISTOGRAMS,
    LEAVES,
    MODEL,
    NODE,
    ROW,
    SPLIT,
    Bins,
    Tree,
)
from regretless.learners.auto.supervised.columns import SLOTS, DenseColumns, dense_width
from regretless.learners.auto.supervised.examples import MOST_ENTRIES, Examples, most_rows
from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.kernels import Cube, Ints

TREES = 128  # of a model when it retires; it begins to serve with half as many
_WORK = 400_000  # in a block, in the units of `grow_tree`
_HASTE = 3  # times as much while rows come sorted or move, since each is then news
_TREE_WORK = 80_000  # what a tree costs before any row
_FEWEST_ROWS, _ROWS_PER_CLASS, _MOST_CLASSES = 64, 16, 160
_ALL_BINS, _MOST_BINS = 8192, 255
_SAMPLED_VALUES = 2**18  # from which the bins are found
_CHUNK = 256  # rows that are coded or scored at a time
_ROWS_PER_BIN = 48

# `serving` and `growing` number a model. `coded` examples have bins, which were found when there
# were `binned`. `credit` is the work that is overdrawn.
PLAN = np.dtype(
    [(name, np.int64) for name in ("serving", "growing", "coded", "binned", "credit", "grown")]
)


def _outputs(shape: Shape) -> int:
    return max(shape.choices, 1) if shape.choices <= _MOST_CLASSES else 0


class Model(Stateful):
    """A sum of trees, and its scores on the first `scored` examples.

    start: the scores before any tree.
    """

    model: Any
    start: Any
    splits: Any
    leaves: DenseCube
    scores: Dense

    def layout(self, shape: Shape) -> dict[str, Slot]:
        outputs = _outputs(shape)
        return {
            "model": Slot((1,), MODEL),
            "start": Slot((max(outputs, 1),), np.float32),
            "splits": Slot((TREES * LEAVES,), SPLIT, grows=True),
            "leaves": Slot((TREES if outputs else 0, LEAVES, outputs or 1), np.float32, grows=True),
            "scores": Slot(
                (most_rows(shape) if outputs else 0, outputs or 1), np.float32, grows=True
            ),
        }

    def restored(self) -> None:
        columns = self.splits["column"]
        if not (
            0 <= self.trees <= len(self.leaves) <= len(self.splits) // LEAVES
            and 0 <= self.scored <= len(self.scores)
            and 0 <= columns.min(initial=0) <= columns.max(initial=0) < dense_width(self.shape)
        ):
            raise ValueError("the boosted trees do not fit together")

    @property
    def trees(self) -> int:
        return int(self.model.item()[0])

    @property
    def scored(self) -> int:
        return int(self.model.item()[1])

    def begin(self, targets: Any) -> None:
        """Start again with no tree, from the mean of these targets."""
        # More rows bear longer steps, as the number of trees is fixed.
        rate = min(max(0.1 * (len(targets) / 4000) ** 0.25, 0.04), 0.3)
        rate *= min(max(self.shape.choices / 2, 1) ** 0.5, 0.5 / rate)  # classes share the trees
        self.model[0], self.start[:] = (0, 0, rate, 0.0, 1.0, False), 0
        values, weights = targets["value"], targets["weight"]
        if self.shape.choices:
            counts = np.bincount(targets["output"].astype(np.int64), weights, len(self.start))
            self.start[:] = np.log((counts / counts.sum() * len(targets) + 0.5) / len(targets))
            return
        mean = (values * weights).sum() / weights.sum()
        # Amounts tend to vary by factors. Where most are 0, their logarithm would be overfitted.
        log_link = values.min() >= 0 and np.count_nonzero(values) > len(values) / 2
        scale = mean if log_link else np.abs(values - mean).mean()
        self.model[0] = 0, 0, rate, 0.0 if log_link else mean, max(scale, 1e-300), log_link

    def score(self, x: Dense) -> None:
        """Score the next examples, given their dense rows."""
        scores = self.scores[self.scored : self.scored + len(x)]
        scores[:] = self.start
        boosted_trees.add_trees(self.splits, self.leaves[: self.trees], x, scores)
        self.model["scored"] += len(x)


class Boosting(Member):
    """Two models take turns to gain a tree. The older one serves, and at `TREES` trees it starts
    again from none while the other takes over. So no refit is ever waited for, and the model that
    serves has always just been corrected on the latest examples.
    """

    plan: Any
    growth: Any
    starts: Ints
    zeros: Ints
    edges: Any
    codes: Any
    rows: Any
    nodes: Any
    histograms: Any
    sums: Cube

    def __init__(self, examples: Examples, columns: DenseColumns, key: int) -> None:
        super().__init__()
        self._examples, self._columns, self._key = examples, columns, key
        self._models = Model(), Model()
        self.members |= {"first": self._models[0], "second": self._models[1]}

    def layout(self, shape: Shape) -> dict[str, Slot]:
        bins = min(_ALL_BINS, _MOST_BINS * dense_width(shape)) + 2 * SLOTS
        return {
            "plan": Slot((1,), PLAN),
            "growth": Slot((1,), GROWTH, fill=FINISHED),
            "starts": Slot((SLOTS + 2,), np.int64),
            "zeros": Slot((dense_width(shape),), np.int64),
            "edges": Slot((bins,), np.float32, grows=True),
            "codes": Slot((MOST_ENTRIES,), np.uint16, grows=True),
            "rows": Slot((most_rows(shape),), ROW, grows=True),
            "nodes": Slot((2 * LEAVES,), NODE, grows=True),
            "histograms": Slot((HISTOGRAMS * bins,), BIN, grows=True),
            "sums": Slot((LEAVES, _outputs(shape) or 1, 3), grows=True),
        }

    def grow(self, shape: Shape) -> None:
        known = self.shape.choices
        super().grow(shape)
        if shape.choices > known:
            for model in self._models:
                model.start[known:] = -np.log(self._examples.count + 1)
                model.model["trees"] *= _outputs(shape) > 0
            self.renumber()

    def restored(self) -> None:
        serving, growing, coded, _, credit, _ = self.plan.item()
        level, cursor, rows, _ = self.growth.item()
        count, nodes, bins = self._examples.count, self.nodes, int(self.starts[-1])
        sound = {serving, growing} <= {0, 1} and 0 <= coded <= count and -(2**31) < credit <= 0
        sound &= 0 <= level <= FINISHED and 0 <= self.starts.min() <= self.starts.max() == bins
        sound &= bins <= min(len(self.edges), len(self.histograms) // HISTOGRAMS)
        if sound and level < FINISHED:
            model = self._models[growing]
            sound = (
                0 < rows <= min(count, len(self.rows), len(model.scores))
                and cursor >= 0
                and len(nodes) == 2 * len(self.sums) == 2 * LEAVES
                and model.trees < len(model.leaves)
                and self._examples.ends[rows] <= len(self.codes)
                and self.codes[: self._examples.ends[coded]].max(initial=0) < bins
                and self.rows["node"].max() < len(nodes)
                and nodes["histogram"].max() < HISTOGRAMS
                and nodes["hint"].min() >= 0
            )
        if not sound:
            raise ValueError("the growing tree does not fit its examples")

    def renumber(self) -> None:
        """Give up the growing tree and all that is noted by example, as those have changed."""
        self.growth["level"], self.plan["coded"] = FINISHED, 0
        self.nodes[:] = self.sums[:] = 0
        for model in self._models:
            model.model["scored"] = 0

    def run(self, block: Block, forecasts: Cube) -> None:
        model = self._models[self.plan.item()[0]]
        if trees := model.trees:
            boosted_trees.forecast_trees(
                model.model, model.start, model.splits, model.leaves[:trees], block.x, forecasts
            )
        else:
            forecasts[:, signals.BOOSTED] = forecasts[:, signals.FINE]
            forecasts[:, signals.FIRST_TREES] = forecasts[:, signals.COARSE]

    def work(self, *, in_haste: bool) -> None:
        """Do one block's share of the fitting."""
        classes, plan = self.shape.choices, self.plan[0]
        fewest = max(_FEWEST_ROWS, _ROWS_PER_CLASS * classes)
        if self._examples.count < fewest or classes == 1 or classes > _MOST_CLASSES:
            return
        credit = int(plan["credit"]) + _WORK * (_HASTE if in_haste else 1)
        while credit > 0:
            if self.growth.item()[0] == FINISHED:
                credit -= self._begin_tree()
            model, rows = self._models[plan["growing"]], self.growth.item()[2]
            if plan["coded"] < rows:
                credit -= self._code(min(int(plan["coded"]) + _CHUNK, rows))
            elif model.scored < rows:
                positions = np.arange(model.scored, min(model.scored + _CHUNK, rows))
                model.score(self._columns.read(self._examples.rows(positions)))
                credit -= len(positions) * model.trees * (12 + classes // 2)
            else:
                credit = boosted_trees.grow_tree(self._tree(model), self._bins(), credit)
                model.model["trees"] += self.growth.item()[0] == FINISHED
        plan["credit"] = credit

    def _begin_tree(self) -> int:
        """Choose the model that gains the next tree, and make room. Returns the work done."""
        plan, count, work = self.plan[0], self._examples.count, _TREE_WORK
        if self._models[plan["serving"]].trees == TREES:
            self._models[plan["serving"]].model["trees"] = 0
            plan["serving"], plan["binned"] = 1 - plan["serving"], 0
        older, younger = self._models[plan["serving"]], self._models[1 - plan["serving"]]
        behind = older.trees - younger.trees > TREES // 2
        plan["growing"] = plan["serving"] ^ behind
        model = younger if behind else older
        if not model.trees:
            model.begin(self._examples.targets[:count])
        if abs(count - plan["binned"]) > count // 16:
            work += self._find_bins()
        plan["grown"] += 1
        self.growth[0] = 0, 0, count, self._key + (int(plan["grown"]) << 24)
        model.extend("splits", (model.trees + 1) * LEAVES)
        model.extend("leaves", model.trees + 1)
        model.extend("scores", len(self._examples.targets))
        self.extend("nodes", 2 * LEAVES)
        self.extend("sums", LEAVES)
        self.extend("rows", len(self._examples.targets))
        self.extend("codes", len(self._examples.indices))
        return work

    def _find_bins(self) -> int:
        examples, used = self._examples, int(self._columns.used[0])
        positions = examples.sample(min(_SAMPLED_VALUES // used, 4096))
        ascending = np.ascontiguousarray(self._columns.read(examples.rows(positions))[:, :used].T)
        ascending.sort()
        varied = int((np.count_nonzero(np.diff(ascending), axis=1) > 1).sum())
        most = min(
            max(examples.count // _ROWS_PER_BIN, 16), _MOST_BINS - 1, _ALL_BINS // (varied + 1) - 1
        )
        self.extend("edges", (most + 1) * varied + 2 * (used - varied) + 1)
        boosted_trees.find_edges(ascending, most, self._bins())
        self.extend("histograms", HISTOGRAMS * int(self.starts[-1]))
        self.plan["binned"], self.plan["coded"] = examples.count, 0
        return 8 * ascending.size

    def _code(self, stop: int) -> int:
        """Find the bins of the next examples, up to `stop`. Returns the work done."""
        examples = self._examples
        first, last = int(examples.ends[self.plan["coded"][0]]), int(examples.ends[stop])
        indices, values = examples.indices[first:last], examples.values[first:last]
        boosted_trees.code_entries(self._bins(), self._columns.places, indices, values, first)
        self.plan["coded"] = stop
        return 8 * (last - first)

    def _bins(self) -> Bins:
        return Bins(self.starts, self.zeros, self.edges, self.codes)

    def _tree(self, model: Model) -> Tree:
        return Tree(
            growth=self.growth,
            model=model.model,
            ends=self._examples.ends,
            targets=self._examples.targets,
            scores=model.scores,
            rows=self.rows,
            nodes=self.nodes,
            histograms=self.histograms,
            sums=self.sums,
            splits=model.splits[model.trees * LEAVES :],
            leaves=model.leaves[model.trees],
        )
