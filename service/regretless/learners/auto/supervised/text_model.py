"""What is learned from text alone: a linear model, and the latest texts to compare a new one with.

The linear model is a support vector machine with the squared hinge loss for classes, and ridge
regression for numbers. Both are fitted to the kept texts by dual coordinate descent (Hsieh and
others, 2008), a few steps a round, so their order hardly matters.
"""

from math import exp, log1p, sqrt
from typing import Annotated, Any, NamedTuple

import numpy as np

from regretless.learners.auto.supervised.block import Dense, Singles
from regretless.learners.auto.supervised.draws import below, draw_between
from regretless.learners.auto.supervised.terms import (
    MOST_TERMS,
    UNKNOWN,
    Terms,
    Vector,
)
from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.bundles import bundle
from regretless.numerics.kernels import Columns, Floats, Ints, Matrix, kernel, record, subroutine

# The rows of a text's scores, each by output: the linear model's; the cosines to a class's centroid
# and to its nearest text, by terms and by embedding; and the logarithm of 1 + its number of texts.
MARGIN, CENTROID, NEAREST, EMBEDDED_CENTROID, EMBEDDED_NEAREST, SUPPORT, SCORES = range(7)
# A number has two outputs: its distance from the targets' level, and from the linear forecast.
# For it the "nearest" scores are means over the nearest texts, and the others are unused.
FROM_LEVEL, FROM_LINE, VALUE_OUTPUTS = range(3)

# A kept text's entries run from `start` to `stop`, with those of its embedding from `split`. Its
# `affinity` is its product with itself, and twice with each later text of its class. A class's
# affinities add up to its centroid's squared length, even once its oldest texts have gone.
KEPT = record(
    "start", "split", "stop", "output", "weight", "from_level", "from_line",
    "affinity", "embedded_affinity",
)  # fmt: skip

_MOST_TEXTS, _MOST_DUALS, _MOST_WEIGHTS = 4096, 2**20, 2**23
_MOST_ENTRIES = 3 * 2**19
_NO_TEXT = -1
_REPLAYS = 8  # kept texts for each new one
_SHARPNESS = 20.0  # of the kernel on cosines
_CLASS_PENALTY, _VALUE_PENALTY = 0.25, 0.5  # beside a text's squared length of 1


@bundle
class Fit(NamedTuple):
    """weights: by term and output. duals: by kept text and output, from which the weights follow.
    rows, values: the kept texts' entries."""

    weights: Dense
    duals: Dense
    kept: Annotated[Any, KEPT]
    rows: Columns
    values: Singles


def _outputs(shape: Shape) -> int:
    """It grows in steps, since each one copies the weights."""
    return max(-(-shape.choices // 8) * 8 if shape.choices > 2 else 0, VALUE_OUTPUTS)


def _most_terms(shape: Shape) -> int:
    return min(_MOST_WEIGHTS // _outputs(shape), MOST_TERMS)


def _most_texts(shape: Shape) -> int:
    return min(max(_MOST_DUALS // _outputs(shape), 4), _MOST_TEXTS)


class TextModel(Stateful):
    """It holds nothing until the first text. A text that is dropped stays in the weights."""

    weights: Dense
    duals: Dense
    kept: Any
    rows: Columns
    values: Singles
    size: Ints

    def __init__(self, key: int) -> None:
        super().__init__()
        self._key = key
        self.terms = self.members["terms"] = Terms()

    def layout(self, shape: Shape) -> dict[str, Slot]:
        texts, outputs = _most_texts(shape), _outputs(shape)
        return {
            "weights": Slot((_most_terms(shape), outputs), np.float32, grows=True),
            "duals": Slot((texts, outputs), np.float32, grows=True),
            "kept": Slot((texts,), KEPT, grows=True),
            "rows": Slot((_MOST_ENTRIES,), np.int32, grows=True),
            "values": Slot((_MOST_ENTRIES,), np.float32, grows=True),
            "size": Slot((1,), np.int64),
        }

    def grow(self, shape: Shape) -> None:
        if self._slots and shape.choices > self.shape.choices:
            self._make_room(shape, entries=0)  # more classes leave room for fewer terms and texts
        super().grow(shape)

    def restored(self) -> None:
        kept, terms = self.kept[: self.count], self.terms.count
        if not (0 <= self.count <= len(self.kept) == len(self.duals)) or terms > len(self.weights):
            raise ValueError("the count of texts or terms is out of range")
        edges = np.c_[kept["start"], kept["split"], kept["stop"]].ravel()
        if (np.diff(edges, prepend=0, append=len(self.rows)) < 0).any():
            raise ValueError("the texts and their entries disagree")
        known = (self.rows >= 0) & (self.rows < max(len(self.weights), 1))
        if len(self.rows) != len(self.values) or not known.all():
            raise ValueError("a text has an unknown term")
        unknown = (kept["output"] < 0) | (kept["output"] >= max(self.shape.choices, 1))
        if (unknown | (kept["weight"] <= 0)).any():
            raise ValueError("a text has an impossible class or weight")

    @property
    def count(self) -> int:
        return int(self.size[0])

    @property
    def entries(self) -> int:
        return int(self.kept[self.count - 1]["stop"]) if self.count else 0

    def score(self, vector: Vector) -> tuple[Matrix, Matrix]:
        """A text's scores, and its products with each kept text: by terms, and by embedding."""
        outputs, classify = self.shape.choices or VALUE_OUTPUTS, self.shape.choices > 0
        entries = vector.rows, vector.values, vector.split
        return score_text(self._fit(), *entries, outputs, classify, _NO_TEXT)

    def score_left_out(self) -> tuple[Matrix, int, float]:
        """A kept text's scores, about as they would be without it; its class; and its weight."""
        (i,) = draw_between(self._key - int(self.terms.totals[1]), 0, self.count, 1).tolist()
        start, split, stop, label = map(int, self.kept[i].item()[:4])
        entries = self.rows[start:stop], self.values[start:stop], split - start
        scores, _ = score_text(self._fit(), *entries, self.shape.choices, True, i)
        return scores, label, float(self.kept[i]["weight"])

    def learn(self, vector: Vector, products: Matrix, target: tuple[float, ...]) -> None:
        """`target` is its output, weight, `from_level` and `from_line`."""
        entries = len(vector.keys)
        if 2 * entries > _most_terms(self.shape):  # only with thousands of classes
            return
        self._make_room(self.shape, entries)
        self.terms.add(vector)
        count, start = self.count, self.entries
        # Room comes in steps, so that it is seldom made.
        self.extend("weights", len(self.terms.table))
        for name in ("rows", "values"):
            self.extend(name, -(-(start + entries) // 1024) * 1024)
        for name in ("kept", "duals"):
            self.extend(name, count // 16 * 16 + 16)
        self.rows[start : start + entries] = vector.rows
        self.values[start : start + entries] = vector.values
        self.kept[count] = start, start + vector.split, start + entries, *target, 0, 0
        self.size[0] += 1
        key = self._key + int(self.terms.totals[1]) * _REPLAYS
        learn_text(self._fit(), products[len(products) - count :], self.shape.choices, key)

    def keep_latest(self, count: int) -> None:
        first, stop = max(self.count - count, 0), self.count
        end = self.entries
        start = int(self.kept[first]["start"]) if first < stop else end
        for array in (self.rows, self.values):
            _keep(array, slice(start, end))
        for array in (self.kept, self.duals):
            _keep(array, slice(first, stop))
        self.size[0] = stop - first
        for edge in ("start", "split", "stop"):
            self.kept[edge][: self.count] -= start

    def doubt(self) -> None:
        """Let what has been learned count for less, after a change of concept."""
        self.weights *= 0.5
        self.duals *= 0.5

    def keep_terms(self, rows: Ints) -> None:
        """Drop all terms but those of these rows, with their weights and their entries' values."""
        moved = np.full(max(len(self.weights), 1), UNKNOWN, np.int32)
        moved[rows] = np.arange(len(rows))
        self.values[moved[self.rows] == UNKNOWN] = 0
        self.rows[:] = np.maximum(moved[self.rows], 0)
        _keep(self.weights, rows)
        self.terms.keep(rows)

    def _make_room(self, shape: Shape, entries: int) -> None:
        if self.terms.count + entries > _most_terms(shape):
            self.keep_terms(self.terms.commonest(_most_terms(shape) // 2))
        while self.count >= _most_texts(shape) or self.entries + entries > _MOST_ENTRIES:
            self.keep_latest(self.count * 7 // 8)

    def _fit(self) -> Fit:
        return Fit(self.weights, self.duals, self.kept[: self.count], self.rows, self.values)


def _keep(array: Any, rows: slice | Ints) -> None:
    """Move these rows to the front, and clear the rest."""
    kept = array[rows].copy()
    array[:] = 0
    array[: len(kept)] = kept


@subroutine
def _margins(weights: Dense, rows: Columns, values: Singles, margins: Singles) -> None:
    # A size that is asserted once needs no check in the loop, which can then be vectorised.
    assert weights.shape[1] == len(margins)
    for k in range(len(margins)):
        margins[k] = 0
    for j, row in enumerate(rows):
        value = values[j]
        if row != UNKNOWN:
            for k in range(len(margins)):
                margins[k] += value * weights[row, k]


@subroutine
def _product(dense: Singles, rows: Columns, values: Singles) -> float:
    even = odd = np.float32(0)
    for j in range(0, len(rows) - 1, 2):
        even += dense[np.uint32(rows[j])] * values[j]
        odd += dense[np.uint32(rows[j + 1])] * values[j + 1]
    return float(even + odd + (dense[rows[-1]] * values[-1] if len(rows) % 2 else 0))


@subroutine
def _compare_with_classes(kept: Any, products: Matrix, scores: Matrix, squares: Matrix) -> None:
    for i in range(len(kept)):
        k = int(kept[i].output)
        scores[CENTROID, k] += products[i, 0]
        scores[NEAREST, k] = max(scores[NEAREST, k], products[i, 0])
        scores[EMBEDDED_CENTROID, k] += products[i, 1]
        scores[EMBEDDED_NEAREST, k] = max(scores[EMBEDDED_NEAREST, k], products[i, 1])
        scores[SUPPORT, k] += 1
        squares[k, 0] += kept[i].affinity
        squares[k, 1] += kept[i].embedded_affinity
    for k in range(len(squares)):
        scores[CENTROID, k] /= sqrt(max(squares[k, 0], 0.1))
        scores[EMBEDDED_CENTROID, k] /= sqrt(max(squares[k, 1], 0.1))
        scores[SUPPORT, k] = log1p(scores[SUPPORT, k])


@subroutine
def _leave_out(fit: Fit, i: int, products: Matrix, scores: Matrix, squares: Matrix) -> None:
    """Take a kept text's own part from its margins, its products and its centroid's length."""
    label = int(fit.kept[i].output)
    for k in range(len(squares)):
        scores[MARGIN, k] -= fit.duals[i, k] * (products[i, 0] + products[i, 1])
    for part in range(2):
        squares[label, part] -= products[i, part] > 0
        products[i, part] = 0
        for other in range(len(fit.kept)):
            squares[label, part] -= 2 * products[other, part] * (fit.kept[other].output == label)


@subroutine
def _average_nearest(kept: Any, cosines: Floats, means: Floats) -> None:
    """A kernel mean, in which the nearest text counts 1. It is drawn to 0 if even that is far."""
    nearest = 0.0
    for cosine in cosines:
        nearest = max(nearest, cosine)
    if nearest == 0:
        return
    total = max(1 - nearest, 1e-3)
    for i, cosine in enumerate(cosines):
        weight = kept[i].weight * exp(_SHARPNESS * (cosine - nearest))
        means[FROM_LEVEL] += weight * kept[i].from_level
        means[FROM_LINE] += weight * kept[i].from_line
        total += weight
    for k in range(len(means)):
        means[k] /= total


@kernel
def score_text(
    fit: Fit,
    rows: Columns,
    values: Singles,
    split: int,
    outputs: int,
    classify: bool,
    left_out: int,
) -> tuple[Matrix, Matrix]:
    scores, products = np.zeros((SCORES, outputs)), np.zeros((len(fit.kept), 2))
    margins = np.zeros(fit.weights.shape[1], np.float32)
    _margins(fit.weights, rows, values, margins)
    for k in range(outputs):
        scores[MARGIN, k] = margins[k]
    dense = np.zeros(len(fit.weights), np.float32)
    for j, row in enumerate(rows):
        if row != UNKNOWN:
            dense[row] = values[j]
    for i, text in enumerate(fit.kept):
        start, middle, stop = int(text.start), int(text.split), int(text.stop)
        products[i, 0] = _product(dense, fit.rows[start:middle], fit.values[start:middle])
        if split < len(rows):
            products[i, 1] = _product(dense, fit.rows[middle:stop], fit.values[middle:stop])
    squares = np.zeros((outputs, 2))
    if left_out != _NO_TEXT:
        _leave_out(fit, left_out, products, scores, squares)
    if classify:
        _compare_with_classes(fit.kept, products, scores, squares)
    else:
        _average_nearest(fit.kept, products[:, 0], scores[NEAREST])
        _average_nearest(fit.kept, products[:, 1], scores[EMBEDDED_NEAREST])
    return scores, products


@subroutine
def _descend(fit: Fit, i: int, classes: int, steps: Singles) -> None:
    """Set one kept text's duals to their best values, given all the others.

    A text's own class should score at least 1 and each other at most 0, so a new class starts out
    right for all earlier texts.
    """
    text, weights = fit.kept[i], fit.weights
    rows = fit.rows[int(text.start) : int(text.stop)]
    values = fit.values[int(text.start) : int(text.stop)]
    _margins(weights, rows, values, steps)
    square = 2.0 if text.split < text.stop else 1.0  # no less than its squared length
    penalty = square * (_CLASS_PENALTY if classes else _VALUE_PENALTY) / text.weight
    for k in range(len(steps)):
        is_own, old = k == text.output, fit.duals[i, k]
        target = is_own if classes else text.from_line if k == FROM_LINE else text.from_level
        dual = old + (target - steps[k] - penalty * old) / (square + penalty)
        if classes:
            dual = max(dual, 0.0) if is_own else min(dual, 0.0)
        fit.duals[i, k], steps[k] = dual, dual - old
    assert weights.shape[1] == len(steps)
    for j, row in enumerate(rows):
        value = values[j]
        for k in range(len(steps)):
            weights[row, k] += value * steps[k]


@kernel
def learn_text(fit: Fit, products: Matrix, classes: int, key: int) -> None:
    """Take in the last of the kept texts, whose `products` with the others are given."""
    last = len(fit.kept) - 1
    new = fit.kept[last]
    new.affinity, new.embedded_affinity = new.start < new.split, new.split < new.stop
    for i in range(last):
        if fit.kept[i].output == new.output:
            fit.kept[i].affinity += 2 * products[i, 0]
            fit.kept[i].embedded_affinity += 2 * products[i, 1]
    steps = np.zeros(fit.weights.shape[1], np.float32)
    _descend(fit, last, classes, steps)
    for replay in range(_REPLAYS):
        _descend(fit, below(key + replay, last + 1), classes, steps)
