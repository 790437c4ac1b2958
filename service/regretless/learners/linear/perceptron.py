"""Rosenblatt's perceptron."""

from typing import Any

import numpy as np
from pydantic import Field

from regretless.learners.base import Needs, PerFeature, Shape, Slot
from regretless.learners.kinds import Explanation, Lesson, Outcomes, Predictions
from regretless.learners.linear.contributions import explain_dot
from regretless.learners.linear.margin_bound import (
    TOTALS,
    MarginLearner,
    MarginParams,
    Totals,
    Weights,
    columns_of,
    comparator_score,
    count_error,
)
from regretless.numerics.kernels import Columns, Floats, Ints, Matrix, kernel
from regretless.numerics.prefetch import prefetch_row
from regretless.numerics.rows import Rows, dot, squared_norm


class PerceptronParams(MarginParams):
    comparator: Weights | None = Field(
        None,
        description="any weights, as a list with the intercept's last, or by feature name with "
        "0 for the rest and the intercept; the bound is proved against them",
    )


class Perceptron(MarginLearner[PerceptronParams]):
    """Start at w = 0 and, whenever y w.x <= 0, add y x.

    With X the largest |x| among those rounds, any u has M <= L + a/2 + sqrt(a^2/4 + a L), where
    a = X^2 |u|^2 and L is u's hinge loss on them. A unit-norm separator of margin gamma gives
    M <= (X / gamma)^2 (Novikoff, 1962).

    >>> from regretless.learners.base import Setup
    >>> from regretless.learners.kinds import labelled
    >>> learner = Perceptron(PerceptronParams(), Setup())
    >>> learner.grow(Shape(width=2, choices=2))
    >>> _ = learner.learn(Lesson(Rows.of([1, 2], [3, 0]), labelled(1, 0)))
    >>> learner.weights.tolist()
    [-2.0, 2.0]
    """

    name = "perceptron"
    params_model = PerceptronParams
    longest_step = "X^2"

    weights: Floats

    @classmethod
    def needs(cls, params: PerceptronParams) -> Needs:
        width, names = columns_of([params.comparator] if params.comparator else [])
        return Needs(labels="binary", width=width, names=names)

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"weights": Slot((shape.width,)), "totals": Slot((1,), TOTALS)}

    def predict(self, rows: Rows) -> Predictions:
        prediction, score = _predict(self.weights, *rows)
        return Predictions(prediction, score=score)

    def explain(self, rows: Rows) -> Explanation:
        return explain_dot(rows, self.weights, self.shape.intercept)

    def learn(self, lesson: Lesson) -> Outcomes:
        margin = self.params.margin or 0.0
        return Outcomes(
            _learn(self.weights, self.totals, self._comparator, margin, *lesson.rows, lesson.y)
        )

    def model(self) -> dict[str, Any]:
        return {"weights": PerFeature(self.weights)}

    def _declared(self) -> list[Weights]:
        return [self.params.comparator] if self.params.comparator else []


@kernel
def _predict(
    weights: Floats, indptr: Ints, indices: Columns, values: Floats
) -> tuple[Ints, Floats]:
    predictions, scores = np.empty(len(indptr) - 1, np.int64), np.empty(len(indptr) - 1)
    for i in range(len(scores)):
        scores[i] = dot(weights, indices, values, indptr[i], indptr[i + 1])
        predictions[i] = scores[i] > 0
    return predictions, scores


@kernel
def _learn(
    weights: Floats,
    totals: Totals,
    comparator: Matrix,
    margin: float,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    y: Ints,
) -> Ints:
    predictions = np.empty(len(y), np.int64)
    for i in range(len(y)):
        prefetch_row(weights, indptr, indices, i + 1)
        start, stop = indptr[i], indptr[i + 1]
        score = dot(weights, indices, values, start, stop)
        predictions[i] = score > 0
        sign = 2.0 * y[i] - 1.0
        if sign * score > 0:
            continue
        for k in range(start, stop):
            weights[indices[k]] += sign * values[k]
        count_error(totals, squared_norm(values, start, stop), sign * score, margin)
        if len(comparator):
            lead = sign * comparator_score(comparator, 0, indices, values, start, stop)
            totals[0].hinge += max(0.0, 1.0 - lead)
    return predictions
