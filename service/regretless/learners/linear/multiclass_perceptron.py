"""The multiclass perceptron, by Kesler's construction."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator

from regretless.errors import InvalidConfig
from regretless.learners.base import Needs, PerFeature, Setup, Shape, Slot
from regretless.learners.kinds import Explanation, Lesson, Outcomes, Predictions
from regretless.learners.linear.contributions import explain_sum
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
from regretless.numerics.kernels import Columns, Floats, Ints, Matrix, kernel, subroutine
from regretless.numerics.rows import Rows, squared_norm


class MulticlassPerceptronParams(MarginParams):
    comparator: Annotated[list[Weights], Field(min_length=1, fail_fast=True)] | None = Field(
        None,
        description="any weights, a row for each label, as lists with the intercept's last or by "
        "feature name; the bound is proved against them",
    )

    @field_validator("comparator")
    @classmethod
    def _rows_alike(cls, rows: list[Weights] | None) -> list[Weights] | None:
        if len({len(row) if isinstance(row, list) else None for row in rows or []}) > 1:
            raise ValueError("the rows must all be lists of one length, or all be objects")
        return rows


class MulticlassPerceptron(MarginLearner[MulticlassPerceptronParams]):
    """Predict the class whose weights score highest; on a mistake, move x from it to the true one.

    That is a perceptron step of length sqrt(2) |x| on the whole matrix, so a matrix of unit
    Frobenius norm whose true class always leads by gamma gives M <= 2 (X / gamma)^2, and the
    perceptron's hinge-loss bound holds with a = 2 X^2 |U|^2.

    >>> from regretless.learners.kinds import labelled
    >>> learner = MulticlassPerceptron(MulticlassPerceptronParams(), Setup())
    >>> learner.grow(Shape(width=2, choices=3))
    >>> _ = learner.learn(Lesson(Rows.of([1, 2]), labelled(2), known=3))
    >>> learner.model()["weights"].values.tolist()
    [[-1.0, -2.0], [0.0, 0.0], [1.0, 2.0]]
    """

    name = "multiclass_perceptron"
    params_model = MulticlassPerceptronParams
    promise = f"{MarginLearner.promise} Either needs declared labels."
    longest_step = "2 X^2"

    weights: Matrix  # a row for each feature

    @classmethod
    def needs(cls, params: MulticlassPerceptronParams) -> Needs:
        if params.comparator is None and params.margin is None:
            return Needs(labels="open")
        width, names = columns_of(params.comparator or [])
        return Needs(labels="declared", width=width, names=names)

    @classmethod
    def complete(
        cls, params: MulticlassPerceptronParams, setup: Setup
    ) -> MulticlassPerceptronParams:
        labels = len(setup.labels or ())
        if params.comparator is not None and len(params.comparator) != labels:
            raise InvalidConfig(
                f"params.comparator has {len(params.comparator)} rows for {labels} labels. "
                "Give one row for each label, in the same order."
            )
        return params

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"weights": Slot((shape.width, shape.choices)), "totals": Slot((1,), TOTALS)}

    def predict(self, rows: Rows) -> Predictions:
        prediction, scores = _predict(self.weights, *rows)
        return Predictions(prediction, scores=scores)

    def explain(self, rows: Rows) -> Explanation:
        if not self.shape.choices:
            return explain_sum(rows, lambda _, x: 0 * x, self.shape.intercept)
        chosen = (
            np.ones(rows.size, int) if self.shape.choices == 2 else self.predict(rows).prediction
        )
        label = np.repeat(chosen, np.diff(rows.indptr))
        return explain_sum(rows, lambda at, x: self.weights[at, label] * x, self.shape.intercept)

    def learn(self, lesson: Lesson) -> Outcomes:
        margin, known = self.params.margin or 0.0, lesson.known
        return Outcomes(
            _learn(
                self.weights, self.totals, self._comparator, margin, known, *lesson.rows, lesson.y
            )
        )

    def guarantee(self) -> str:
        if self.setup.labels is None:
            return (
                "No bound holds while classes may still appear. Declare labels, and either "
                "comparator (a proved bound on model_errors) or margin (a conditional one)."
            )
        return super().guarantee()

    def seconds_per_round(self) -> float:
        return 1e-6 + 2e-8 * self.shape.choices

    def model(self) -> dict[str, Any]:
        return {"weights": PerFeature(self.weights.T)}

    def _declared(self) -> list[Weights]:
        return self.params.comparator or []


@subroutine
def _best_class(
    weights: Matrix, scores: Floats, indices: Columns, values: Floats, start: int, stop: int
) -> int:
    """Fill in `scores` and return the first of the highest, or -1 if there is no class."""
    scores[:] = 0.0
    for k in range(start, stop):
        row, value = weights[indices[k]], values[k]
        for label in range(len(scores)):
            scores[label] += row[label] * value
    best = -1
    for label in range(len(scores)):
        if best < 0 or scores[label] > scores[best]:
            best = label
    return best


@kernel
def _predict(
    weights: Matrix, indptr: Ints, indices: Columns, values: Floats
) -> tuple[Ints, Matrix]:
    size = len(indptr) - 1
    predictions, scores = np.empty(size, np.int64), np.empty((size, weights.shape[1]))
    for i in range(size):
        predictions[i] = _best_class(weights, scores[i], indices, values, indptr[i], indptr[i + 1])
    return predictions, scores


@kernel
def _learn(
    weights: Matrix,
    totals: Totals,
    comparator: Matrix,
    margin: float,
    known: int,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    y: Ints,
) -> Ints:
    predictions, scores = np.empty(len(y), np.int64), np.zeros(weights.shape[1])
    for i in range(len(y)):
        start, stop, truth = indptr[i], indptr[i + 1], y[i]
        guess = predictions[i] = _best_class(weights, scores[:known], indices, values, start, stop)
        if guess == truth:
            continue
        for k in range(start, stop):
            weights[indices[k], truth] += values[k]
        squared_step, overlap = squared_norm(values, start, stop), 0.0
        if guess >= 0:
            for k in range(start, stop):
                weights[indices[k], guess] -= values[k]
            squared_step, overlap = 2 * squared_step, scores[truth] - scores[guess]
        count_error(totals, squared_step, overlap, margin)
        if len(comparator):
            own, hinge = comparator_score(comparator, truth, indices, values, start, stop), 0.0
            for rival in range(len(comparator)):
                if rival != truth:
                    lead = own - comparator_score(comparator, rival, indices, values, start, stop)
                    hinge = max(hinge, 1.0 - lead)
            totals[0].hinge += hinge
    return predictions
