"""The kernels of gradient boosting: bins, the growing of one tree in small steps, and forecasts.

A tree is complete, and numbered as a heap: node 1 is the root, and node n has the children 2n and
2n + 1. It grows a level at a time from histograms of gradients, as XGBoost's `hist` does. One
tree serves all classes: it is split on a random projection of their gradients (SketchBoost;
Iosipoi and Vakhrushev, 2022), and each leaf has a value for every class.
"""

from math import exp, log
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from regretless.learners.auto.supervised import signals
from regretless.learners.auto.supervised.block import MISSING, Dense, DenseCube, Singles, Targets
from regretless.learners.auto.supervised.draws import below
from regretless.numerics.bundles import bundle
from regretless.numerics.kernels import Columns, Cube, Floats, Ints, Matrix, kernel, subroutine

Codes = Annotated[NDArray[np.uint16], numba.uint16[::1]]

DEPTH = 6
LEAVES = 1 << DEPTH
HISTOGRAMS = LEAVES // 2
FIRST_TREES = 12  # their sum is a signal too, with which the stack can undo overfitting
TOP = 3e38  # the edge of a column's last bin

# A row goes right if its `column` is above the `cut`. An unknown value is read as `unknown`.
SPLIT = np.dtype([("column", np.int32), ("cut", np.float32), ("unknown", np.float32)])
BIN = np.dtype([(name, np.float32) for name in ("gradient", "hessian", "rows")])
# A row that is left out of a tree's sample has a hessian of 0.
ROW = np.dtype([("gradient", np.float32), ("hessian", np.float32), ("node", np.uint32)])
# A node of the tree that is growing. Its column has the bins from `first` to before `stop`, of
# which those up to `last_left` go left. `hint` is where in a row that column was last found.
# Its `histogram` is -1 if it will not be split, and `is_filled` from rows, not by subtraction.
NODE = np.dtype(
    [(name, np.int32) for name in ("first", "stop", "zero", "last_left", "hint")]
    + [(name, np.int32) for name in ("histogram", "is_filled")]
    + [(name, np.float32) for name in ("gradient", "hessian", "rows")]
)
# A sum of trees. It forecasts a number as centre + scale * score, or scale * exp(score).
MODEL = np.dtype(
    [(name, np.float64) for name in ("trees", "scored", "rate", "centre", "scale", "log_link")]
)
# The tree that is growing: its `level`, the `cursor` through its `rows` and then through the
# level's nodes, and the `key` of its random draws.
GROWTH = np.dtype([(name, np.int64) for name in ("level", "cursor", "rows", "key")])
_LEAF_SUMS, _SCORING, FINISHED = DEPTH, DEPTH + 1, DEPTH + 2  # the last levels

_FEWEST_ROWS = 6  # of the sample, in a leaf
_SHRINKAGE_ROWS = 8.0  # as if each leaf had these more, with no gradient
_CLASS_PENALTY = 1.0  # added to a leaf's hessian
_SAMPLED, _COLUMNS_TRIED = 60, 70  # percentages
_NEWS_RATE = 0.8
_LARGEST_STEP = 8.0  # in log-odds, before the learning rate


@bundle
class Bins(NamedTuple):
    """Column c has the bins from `starts[c]` to before `starts[c + 1]`, and 0 is in `zeros[c]`.
    A bin holds the values up to its edge. `codes` has the bin of each of the examples' entries,
    or bin 0 for a feature that has no column."""

    starts: Ints
    zeros: Ints
    edges: Singles
    codes: Codes


@bundle
class Tree(NamedTuple):
    """The tree that is growing, and all that it is grown from.

    ends, targets: the examples'. scores: by example and output, those of the model it joins.
    sums: by leaf, output, and then the gradient, the hessian or the squared gradient.
    splits, leaves: where the finished tree is written.
    """

    growth: Annotated[Any, GROWTH]
    model: Annotated[Any, MODEL]
    ends: Ints
    targets: Targets
    scores: Dense
    rows: Annotated[Any, ROW]
    nodes: Annotated[Any, NODE]
    histograms: Annotated[Any, BIN]
    sums: Cube
    splits: Annotated[Any, SPLIT]
    leaves: Dense


@kernel
def find_edges(ascending: Dense, most: int, bins: Bins) -> None:
    """Give each column about `most` bins with equal shares of its sample, which is a sorted row
    of `ascending`. A common value gets a bin to itself, and 0 is always an edge."""
    size, count = ascending.shape[1], 1
    for column in range(1, len(ascending)):
        sample, start, held = ascending[column], count, 0
        bins.starts[column] = start
        run = longest = 0
        for at in range(size):
            run = run + 1 if at and sample[at] == sample[at - 1] else 1
            longest = max(longest, run)
        step = (size - longest) // (most - 4) + 1  # the commonest value takes no more than one
        for at in range(size - 1):
            low, high = sample[at], sample[at + 1]
            held += 1
            common = sample[min(at + step, size - 1)] == high
            wanted = held >= step or common or low == MISSING or low == 0 or high == 0
            if low < high and wanted and count - start < most:
                middle = low if low in (MISSING, 0.0) else low / 2 + high / 2
                bins.edges[count], held = middle if middle < high else low, 0
                count += 1
        if count == start and sample[0] == 0:  # a flag that is too rare for the sample
            bins.edges[count] = 0
            count += 1
        bins.edges[count] = TOP
        count += 1
        bins.zeros[column] = _find_bin(bins.edges, start, count, np.float32(0))
    bins.starts[len(ascending) :] = count


@subroutine
def _find_bin(edges: Singles, first: int, stop: int, value: np.float32) -> int:
    size = stop - first
    while size > 1:
        half = size // 2
        first += half * (edges[first + half - 1] < value)
        size -= half
    return first


@kernel
def code_entries(bins: Bins, places: Ints, indices: Columns, values: Singles, first: int) -> None:
    """Find the bins of some of the examples' entries, which begin with number `first`."""
    for k in range(len(indices)):
        column = max(places[indices[k]], 0)
        start, stop = bins.starts[column], bins.starts[column + 1]
        binned = column > 0 and stop > start
        bins.codes[first + k] = _find_bin(bins.edges, start, stop, values[k]) if binned else 0


@subroutine
def _derivatives(model: Any, target: Any, scores: Dense, row: int, found: Matrix) -> None:
    """Write each output's negative gradient and its hessian in a row of `found`.

    The loss is log loss for classes, and for a number squared error or, with the log link,
    Tweedie's deviance of power 1.5. All are least at the expected value.
    """
    outputs, weight = len(found), target.weight
    if outputs == 2:
        p = 1 / (1 + exp(min(scores[row, 0] - scores[row, 1], 30.0)))
        found[1, 0] = weight * (target.output - p)
        found[0, 0] = -found[1, 0]
        found[0, 1] = found[1, 1] = weight * p * (1 - p)
    elif outputs > 2:
        total = 0.0
        for k in range(outputs):
            found[k, 0] = exp(np.float32(min(max(scores[row, k], -40.0), 40.0)))
            total += found[k, 0]
        for k in range(outputs):
            p = found[k, 0] * (1 / total)
            found[k, 0], found[k, 1] = weight * ((k == target.output) - p), weight * p * (1 - p)
    else:
        value = min(max((target.value - model.centre) / model.scale, -1e6), 1e6)
        if model.log_link:
            root = exp(min(max(scores[row, 0], -30.0), 30.0) / 2)
            found[0, 0], found[0, 1] = weight * (max(value, 0.0) / root - root), weight * root
        else:
            found[0, 0], found[0, 1] = weight * (value - scores[row, 0]), weight


@subroutine
def _start_rows(tree: Tree, first: int, stop: int, signs: Floats, found: Matrix) -> None:
    """Put these rows at the root, and give a sample of them their gradients."""
    root, key = tree.nodes[1], tree.growth[0].key
    for at in range(first, stop):
        row = tree.rows[at]
        row.node, row.gradient, row.hessian = 1, 0.0, 0.0
        if below(key + at, 100) < _SAMPLED:
            _derivatives(tree.model[0], tree.targets[at], tree.scores, at, found)
            gradient, hessian = 0.0, 1e-12
            for k in range(len(found)):
                gradient += signs[k] * found[k, 0]
                hessian += found[k, 1]
            row.gradient, row.hessian = gradient, hessian
            root.gradient += row.gradient
            root.hessian += row.hessian
            root.rows += 1


@subroutine
def _descend(tree: Tree, codes: Codes, first: int, stop: int) -> None:
    """Move these rows down one level."""
    for at in range(first, stop):
        row, start, end = tree.rows[at], tree.ends[at], tree.ends[at + 1]
        node = tree.nodes[row.node]
        code, hinted = node.zero, start + node.hint
        if hinted < end and node.first <= codes[hinted] < node.stop:
            code = codes[hinted]
        elif node.stop:
            for k in range(np.uint64(start), np.uint64(end)):
                if np.uint32(codes[k] - node.first) < np.uint32(node.stop - node.first):
                    code, node.hint = codes[k], np.int64(k) - start
                    break
        row.node = 2 * row.node + (code > node.last_left)


@subroutine
def _fill_histograms(tree: Tree, codes: Codes, size: int, first: int, stop: int) -> None:
    for at in range(first, stop):
        row = tree.rows[at]
        node, gradient, hessian = tree.nodes[row.node], row.gradient, row.hessian
        if node.is_filled * hessian > 0:
            offset = np.uint64(node.histogram * size)
            for k in range(np.uint64(tree.ends[at]), np.uint64(tree.ends[at + 1])):
                bin_ = tree.histograms[offset + codes[k]]
                bin_.gradient += gradient
                bin_.hessian += hessian
                bin_.rows += np.float32(1)


@subroutine
def _gain(gradient: float, hessian: float, rows: float, penalty: float) -> float:
    return (
        gradient
        * gradient
        * rows
        / (max(hessian, 1e-9) * (rows + _SHRINKAGE_ROWS) + penalty * rows)
    )


@subroutine
def _split(tree: Tree, bins: Bins, number: int) -> None:
    """Choose a node's split from its histogram, and prepare its children."""
    node, split, size = tree.nodes[number], tree.splits[number], bins.starts[-1]
    left, right = tree.nodes[2 * number], tree.nodes[2 * number + 1]
    node.first = node.stop = node.zero = node.last_left = node.hint = 0
    split.column, split.cut, split.unknown = 0, TOP, 0.0
    left.histogram = right.histogram = -1
    left.is_filled = right.is_filled = 0
    if node.histogram < 0:
        return
    histogram = tree.histograms[node.histogram * size : (node.histogram + 1) * size]
    if not node.is_filled:  # it has its parent's, and its sibling's bears their parent's number
        sibling = tree.histograms[number // 2 * size :]
        for at in range(size):
            histogram[at].gradient -= sibling[at].gradient
            histogram[at].hessian -= sibling[at].hessian
            histogram[at].rows -= sibling[at].rows
    penalty = _CLASS_PENALTY * (tree.scores.shape[1] > 1)
    best = _gain(node.gradient, node.hessian, node.rows, penalty)
    for column in range(1, len(bins.zeros)):
        first, stop = bins.starts[column], bins.starts[column + 1]
        draw = below(tree.growth[0].key - 1024 * number - column, 100)
        if stop - first < 2 or draw >= _COLUMNS_TRIED:
            continue
        # Rows list no zeros, so the bin of 0 has all that the others lack.
        absent = node.gradient, node.hessian, node.rows
        for bin_ in histogram[first:stop]:
            absent = absent[0] - bin_.gradient, absent[1] - bin_.hessian, absent[2] - bin_.rows
        gradient = hessian = rows = 0.0
        for at in range(first, stop - 1):
            bin_, is_zero = histogram[at], at == bins.zeros[column]
            gradient += bin_.gradient + absent[0] * is_zero
            hessian += bin_.hessian + absent[1] * is_zero
            rows += bin_.rows + absent[2] * is_zero
            if rows < _FEWEST_ROWS or not (bin_.rows or is_zero):
                continue
            if node.rows - rows < _FEWEST_ROWS:
                break
            gain = _gain(gradient, hessian, rows, penalty)
            gain += _gain(
                node.gradient - gradient, node.hessian - hessian, node.rows - rows, penalty
            )
            if gain > best:
                best, split.column, node.last_left = gain, column, at
                left.gradient, left.hessian, left.rows = gradient, hessian, rows
    if not split.column:
        return
    node.first, node.stop = bins.starts[split.column], bins.starts[split.column + 1]
    node.zero, split.cut = bins.zeros[split.column], bins.edges[node.last_left]
    right.gradient, right.hessian = node.gradient - left.gradient, node.hessian - left.hessian
    right.rows = node.rows - left.rows
    # Where no unknown value was seen, one goes the way of most rows.
    split.unknown = MISSING if bins.edges[node.first] == MISSING or left.rows > right.rows else TOP
    smaller, larger = (left, right) if left.rows < right.rows else (right, left)
    if number < HISTOGRAMS and larger.rows >= 2 * _FEWEST_ROWS:
        smaller.histogram, smaller.is_filled, larger.histogram = number, 1, node.histogram
        _clear(tree.histograms[number * size : (number + 1) * size])


@subroutine
def _clear(histogram: Any) -> None:
    for bin_ in histogram:
        bin_.gradient = bin_.hessian = bin_.rows = 0.0


@subroutine
def _sum_leaves(tree: Tree, first: int, stop: int, found: Matrix) -> None:
    for at in range(first, stop):
        leaf = tree.rows[at].node - LEAVES
        _derivatives(tree.model[0], tree.targets[at], tree.scores, at, found)
        tree.nodes[LEAVES + leaf].hint += 1
        for k in range(len(found)):
            tree.sums[leaf, k, 0] += found[k, 0]
            tree.sums[leaf, k, 1] += found[k, 1]
            tree.sums[leaf, k, 2] += found[k, 0] ** 2


@subroutine
def _set_leaves(tree: Tree) -> None:
    """Give each leaf a damped Newton step, and leave its sums at 0."""
    model, outputs = tree.model[0], tree.scores.shape[1]
    for leaf in range(LEAVES):
        rows, tree.nodes[LEAVES + leaf].hint = tree.nodes[LEAVES + leaf].hint, 0
        for k in range(outputs):
            gradient, hessian = tree.sums[leaf, k, 0], tree.sums[leaf, k, 1]
            # Gradients that agree are news, such as a new class, and get a longer step.
            agreement = gradient**2 / ((rows + _SHRINKAGE_ROWS) * tree.sums[leaf, k, 2] + 1e-300)
            rate = model.rate + (_NEWS_RATE - model.rate) * agreement**2 * (
                model.trees >= FIRST_TREES
            )
            tree.sums[leaf, k, 0] = tree.sums[leaf, k, 1] = tree.sums[leaf, k, 2] = 0.0
            step = gradient / (hessian * (1 + _SHRINKAGE_ROWS / max(rows, 1)) + 1e-300)
            if outputs > 1:
                step = gradient / (hessian + _CLASS_PENALTY) * (outputs - 1) / outputs
                step = min(max(step, -_LARGEST_STEP), _LARGEST_STEP)
            elif model.log_link:
                step = log(max(1 + step, 0.01))
            tree.leaves[leaf, k] = rate * step


@kernel
def grow_tree(tree: Tree, bins: Bins, credit: int) -> int:
    """Go on with the tree until it is finished or `credit` is spent, and return what is left.
    The unit of work is roughly a nanosecond."""
    growth, outputs, size = tree.growth[0], tree.scores.shape[1], bins.starts[-1]
    found, signs = np.zeros((outputs, 2)), np.ones(outputs)
    for k in range(outputs):
        signs[k] = 2 * (k if outputs == 2 else below(growth.key - k - 2**20, 2)) - 1
    entries = tree.ends[growth.rows] // growth.rows
    if growth.level == 0 and growth.cursor == 0:
        root = tree.nodes[1]
        root.gradient = root.hessian = root.rows = root.histogram = 0
        root.is_filled = 1
        _clear(tree.histograms[:size])
    while credit > 0 and growth.level < FINISHED:
        level, first = growth.level, growth.cursor
        stop = min(first + 256, growth.rows)
        if first < stop:
            if level == 0:
                _start_rows(tree, first, stop, signs, found)
            elif level <= _LEAF_SUMS:
                _descend(tree, bins.codes, first, stop)
            if level < _LEAF_SUMS:
                _fill_histograms(tree, bins.codes, size, first, stop)
            elif level == _LEAF_SUMS:
                _sum_leaves(tree, first, stop, found)
            for at in range(first, stop if level == _SCORING else first):
                for k in range(outputs):
                    tree.scores[at, k] += tree.leaves[tree.rows[at].node - LEAVES, k]
            growth.cursor = stop
            credit -= (stop - first) * (6 + entries // 3 + 3 * outputs // 2)
        elif level < _LEAF_SUMS and first - growth.rows < 1 << level:
            number = (1 << level) + first - growth.rows
            _split(tree, bins, number)
            growth.cursor += 1
            credit -= 4 * size * (tree.nodes[number].histogram >= 0)
        else:
            if level == _LEAF_SUMS:
                _set_leaves(tree)
            growth.level, growth.cursor = level + 1, 0
    return credit


@kernel
def add_trees(splits: Annotated[Any, SPLIT], leaves: DenseCube, x: Dense, scores: Dense) -> None:
    """Add some trees' values to the scores of dense rows. `splits` has `LEAVES` for each tree."""
    nodes = np.zeros(len(leaves), np.int64)
    for i in range(len(x)):
        _add_trees(splits, leaves, x[i], nodes, scores[i])


@subroutine
def _add_trees(splits: Any, leaves: DenseCube, x: Singles, nodes: Ints, scores: Singles) -> None:
    """The trees go down together, so that their loads overlap."""
    for tree in range(len(leaves)):
        nodes[tree] = 1
    for _ in range(DEPTH):
        for tree in range(len(leaves)):
            split = splits[tree * LEAVES + nodes[tree]]
            value = x[split.column]
            nodes[tree] += nodes[tree] + (
                (split.unknown if value == MISSING else value) > split.cut
            )
    for tree in range(len(leaves)):
        for k in range(len(scores)):
            scores[k] += leaves[tree, nodes[tree] - LEAVES, k]


@kernel
def forecast_trees(
    models: Annotated[Any, MODEL],
    start: Singles,
    splits: Annotated[Any, SPLIT],
    leaves: DenseCube,
    x: Dense,
    forecasts: Cube,
) -> None:
    """Write the forecasts of a model whose scores begin at `start`."""
    model, outputs = models[0], forecasts.shape[2]
    nodes, scores = np.zeros(len(leaves), np.int64), np.zeros(len(start), np.float32)
    early = min(FIRST_TREES, len(leaves))
    for i in range(len(x)):
        for k in range(len(start)):
            scores[k] = start[k]
        for signal, first, stop in (
            (signals.FIRST_TREES, 0, early),
            (signals.BOOSTED, early, len(leaves)),
        ):
            _add_trees(splits[first * LEAVES :], leaves[first:stop], x[i], nodes, scores)
            forecast, total = forecasts[i, signal], 0.0
            for k in range(outputs):
                linked = len(start) > 1 or model.log_link
                forecast[k] = exp(min(max(scores[k], -40.0), 40.0)) if linked else scores[k]
                total += forecast[k]
            for k in range(outputs):
                value = model.centre + model.scale * forecast[k]
                forecast[k] = forecast[k] / total if len(start) > 1 else value
