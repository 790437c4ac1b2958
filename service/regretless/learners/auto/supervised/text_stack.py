"""Joins what text says to the linear member's forecast, which it replaces on rows that have text.

A Kalman filter learns how far to trust each score, from forecasts made before the label was known.
Its weights are shared by all classes, so a few dozen labels calibrate it.
"""

from math import exp, expm1, log, sqrt
from typing import Annotated, Any

import numpy as np

from regretless.learners.auto.supervised import signals
from regretless.learners.auto.supervised import text_model as scored
from regretless.learners.auto.supervised.block import TARGET, Block, Targets
from regretless.learners.auto.supervised.columns import DenseColumns
from regretless.learners.auto.supervised.kalman import Filter, Filters, condition, project
from regretless.learners.auto.supervised.text_model import TextModel
from regretless.learners.base import Shape, Slot
from regretless.learners.texts import texts_of
from regretless.numerics.kernels import Cube, Floats, Ints, Matrix, kernel, record
from regretless.numerics.rows import Rows

# Besides its scores, a class has the linear member's log probability, and whether it has no text.
_LINEAR, _UNSEEN = scored.SCORES, scored.SCORES + 1
# Each input's weight at the start, and the standard deviation of that guess.
_CLASS_PRIOR = {
    scored.MARGIN: (5.0, 2.0),
    scored.CENTROID: (6.0, 3.0),
    scored.NEAREST: (2.0, 2.0),
    scored.EMBEDDED_CENTROID: (4.0, 3.0),
    scored.EMBEDDED_NEAREST: (5.0, 3.0),
    scored.SUPPORT: (-0.2, 0.4),
    _LINEAR: (0.2, 0.25),
    _UNSEEN: (0.0, 1.0),
}
# A number's inputs are these scores for each output, and then the line's distance from the level.
_VALUE_SCORES = (scored.MARGIN, scored.NEAREST, scored.EMBEDDED_NEAREST)
_VALUE_PRIOR = [(0.15, 0.3)] * (len(_VALUE_SCORES) * scored.VALUE_OUTPUTS) + [(-0.3, 0.4)]

# The targets' fading mean, and the forecasts' fading mean squared error.
LEVEL = record("rounds", "mean", "square")

_WANDER, _FADING = 1e-5, 2e-3
_FEWEST_TO_LEAVE_OUT = 4  # texts of a class; with fewer, what is left understates it
_NEGLIGIBLE = 1e-4  # a class's probability


class TextStack(Filters):
    """entries: how many the rows with text have had, and how many of those were words."""

    level: Any
    entries: Ints

    def __init__(
        self, columns: DenseColumns, key: int, *, classify: bool, open_labels: bool
    ) -> None:
        means, deviations = np.array([*_CLASS_PRIOR.values()] if classify else _VALUE_PRIOR).T
        super().__init__(Filter(means.copy(), np.diag(deviations**2)), count=1)
        self._columns, self._open_labels = columns, open_labels
        self.model = self.members["model"] = TextModel(key)

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return super().layout(shape) | {"level": Slot((1,), LEVEL), "entries": Slot((2,), np.int64)}

    def restored(self) -> None:
        super().restored()
        if min(self.level["rounds"][0], self.level["square"][0]) < 0:
            raise ValueError("a count or a mean squared error is negative")

    def observe(self, rows: Rows) -> None:
        """Take note of rows that are about to be learned.

        Their words get no dense columns, where hundreds would drown a table's few features. Those
        of a string that keeps coming are let in later, since that is a category with a long name.
        """
        for i, text in enumerate(texts_of(rows)):
            if text is not None:
                words = list({column for passage in text.passages for column in passage.columns})
                self._columns.bar(words)
                others = rows.indptr[i + 1] - rows.indptr[i] - (self.shape.intercept >= 0)
                self.entries += others, len(words)

    @property
    def share_of_words(self) -> float:
        return float(self.entries[1] / max(self.entries[0], 1))

    def run(self, rows: Rows, block: Block, forecasts: Cube) -> None:
        """As `Member.run`, after the linear member."""
        for i, text in enumerate(texts_of(rows)):
            vector = text and self.model.terms.vector(text)
            if not (vector and len(vector.keys)):
                continue
            scores, products = self.model.score(vector)
            targets = block.targets[i : i + 1]
            belief = self.at(0, to_learn=len(targets) > 0)
            # Forecasts of rows that come sorted say nothing of how good the scores are.
            judged = targets[: 0 if block.is_sorted else 1]
            from_level = from_line = 0.0
            if block.classify:
                stack_classes(belief, scores, forecasts[i], judged)
                if self._open_labels:
                    allow_for_new_classes(scores[scored.SUPPORT], forecasts[i, signals.LINEAR])
            else:
                from_level, from_line = stack_value(
                    belief, self.level, scores, forecasts[i], targets, len(judged) > 0
                )
            for output, _, weight, _ in targets[targets["weight"] > 0].tolist():
                self.model.learn(vector, products, (output, weight, from_level, from_line))
                for passage in vector.repeated:
                    self._columns.admit(passage.columns)
                if block.is_sorted and block.classify and self.model.count:
                    self._learn_from_left_out(belief)

    def _learn_from_left_out(self, belief: Filter) -> None:
        """Examples that come class by class calibrate it this way, among the classes so far."""
        scores, label, weight = self.model.score_left_out()
        (known,) = np.nonzero(scores[scored.SUPPORT])
        if scores[scored.SUPPORT, label] > log(_FEWEST_TO_LEAVE_OUT + 0.5):
            target = np.array([(known.searchsorted(label), 1, weight, 0)], TARGET)
            forecast = np.zeros((signals.LINEAR + 1, len(known)))
            stack_classes(belief, np.ascontiguousarray(scores[:, known]), forecast, target)


@kernel
def stack_classes(belief: Filter, scores: Matrix, forecast: Matrix, targets: Targets) -> None:
    """A softmax regression, with a Newton step for the target if there is one."""
    classes, size = forecast.shape[1], len(belief.weights)
    z, p = np.zeros((classes, size)), np.zeros(classes)
    top, total = -1e300, 0.0
    for k in range(classes):
        for j in range(scored.SCORES):
            z[k, j] = scores[j, k]
        z[k, _LINEAR] = log(forecast[signals.LINEAR, k] + 1e-3 / classes)
        z[k, _UNSEEN] = scores[scored.SUPPORT, k] == 0
        for j in range(size):
            p[k] += belief.weights[j] * z[k, j]
        top = max(top, p[k])
    for k in range(classes):
        p[k] = exp(p[k] - top) + 1e-12
        total += p[k]
    mean, centred, gain = np.zeros(size), np.zeros(size), np.zeros(size)
    for k in range(classes):
        p[k] = forecast[signals.LINEAR, k] = p[k] / total
        for j in range(size):
            mean[j] += p[k] * z[k, j]
    if not len(targets) or targets[0].output >= classes:
        return
    label, weight = int(targets[0].output), targets[0].weight
    for k in range(classes):
        # The true class has at least the curvature that bounds the step to about its error.
        curvature = weight * (max(p[k], (1 - p[k]) / 16) if k == label else p[k])
        if curvature > _NEGLIGIBLE:
            for j in range(size):
                centred[j] = z[k, j] - mean[j]
            shrink = 1 / (1 / curvature + 1.001 * project(belief.covariance, centred, gain))
            condition(belief.weights, belief.covariance, gain, 0.0, shrink, 0.0)
    for j in range(size):
        centred[j] = z[label, j] - mean[j]
    project(belief.covariance, centred, gain)
    condition(belief.weights, belief.covariance, gain, weight, 0.0, _WANDER)


@kernel
def allow_for_new_classes(support: Floats, probabilities: Floats) -> None:
    """While classes keep appearing, any answer may be wrong for that alone. The chance of it is
    about the share of texts that are alone in their class (Good, 1953), and is spread evenly."""
    texts = alone = 0.0
    for k in range(len(probabilities)):
        count = round(expm1(support[k]))
        texts, alone = texts + count, alone + (count == 1)
    chance = alone / (texts + 2)
    for k in range(len(probabilities)):
        probabilities[k] += chance * (1 / len(probabilities) - probabilities[k])


@kernel
def stack_value(
    belief: Filter,
    levels: Annotated[Any, LEVEL],
    scores: Matrix,
    forecast: Matrix,
    targets: Targets,
    is_judged: bool,
) -> tuple[float, float]:
    """A linear regression. Returns the target's distances from the level and from the line."""
    level, line = levels[0], forecast[signals.LINEAR, 0]
    z, gain, shift = np.zeros(len(belief.weights)), np.zeros(len(belief.weights)), 0.0
    for j, score in enumerate(_VALUE_SCORES):
        for k in range(scored.VALUE_OUTPUTS):
            z[j * scored.VALUE_OUTPUTS + k] = scores[score, k]
    z[-1] = line - level.mean if level.rounds else 0.0
    for j in range(len(z)):
        shift += belief.weights[j] * z[j]
    forecast[signals.LINE, 0] += shift
    low, high = forecast[signals.FLOOR, 0], forecast[signals.CEILING, 0]
    forecast[signals.LINEAR, 0] = min(max(line + shift, low), high)
    if not len(targets):
        return 0.0, 0.0
    value, miss = targets[0].value, targets[0].value - line - shift
    level.rounds += 1
    level.mean += max(1 / level.rounds, _FADING) * (value - level.mean)
    if level.rounds == 1:
        return 0.0, 0.0
    level.square += max(2 / level.rounds, 10 * _FADING) * (miss * miss - level.square)
    unit = sqrt(level.square)
    if is_judged and unit > 1e-100:
        for j in range(len(z)):
            z[j] = min(max(z[j] / unit, -1e3), 1e3)
        inverse = 1 / (1 / targets[0].weight + 1.001 * project(belief.covariance, z, gain))
        condition(belief.weights, belief.covariance, gain, miss / unit * inverse, inverse, _WANDER)
    return value - level.mean, value - line
