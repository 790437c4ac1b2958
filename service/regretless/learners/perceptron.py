"""Rosenblatt's perceptron."""

from math import sqrt
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from regretless.learners.base import (
    Needs,
    Number,
    Params,
    PerFeature,
    Positive,
    Setup,
    Shape,
    Slot,
    Tally,
)
from regretless.learners.kernels import Columns, Floats, Ints, kernel, record
from regretless.learners.kinds import Classifier, Lesson, Outcomes, Predictions
from regretless.learners.rows import Rows, dot, squared_norm

TOTALS = record("errors", "largest_squared_norm", "comparator_hinge")


class PerceptronParams(Params):
    comparator: Annotated[list[Number], Field(min_length=1)] | None = Field(
        None, description="any weights, the intercept's last; the bound is proved against them"
    )
    margin: Positive | None = Field(
        None, description="a promise that some unit-norm separator has this margin"
    )

    @model_validator(mode="after")
    def _one_declaration(self) -> Self:
        if self.comparator is not None and self.margin is not None:
            raise ValueError("give comparator or margin, not both")
        return self


class Perceptron(Classifier[PerceptronParams]):
    """Start at w = 0 and, whenever y w.x <= 0, add y x.

    With X the largest |x| among those rounds, any u has M <= L + a/2 + sqrt(a^2/4 + a L), where
    a = X^2 |u|^2 and L is u's hinge loss on them. A unit-norm separator of margin gamma gives
    M <= (X / gamma)^2 (Novikoff, 1962).

    >>> from regretless.learners.kinds import labelled
    >>> learner = Perceptron(PerceptronParams(), Setup())
    >>> learner.grow(Shape(width=2, choices=2))
    >>> _ = learner.learn(Lesson(Rows.of([1, 2], [3, 0]), labelled(1, 0)))
    >>> learner.weights.tolist()
    [-2.0, 2.0]
    """

    name = "perceptron"
    params_model = PerceptronParams
    promise = (
        "Model errors are bounded against a declared comparator (proved) or margin (conditional)."
    )

    weights: Floats
    totals: Any

    def __init__(self, params: PerceptronParams, setup: Setup) -> None:
        super().__init__(params, setup)
        self._comparator = np.array(params.comparator or [], np.float64)
        self._comparator_squared_norm = float(self._comparator @ self._comparator)

    @classmethod
    def needs(cls, params: PerceptronParams) -> Needs:
        return Needs(labels="binary", width=len(params.comparator or []) or None)

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"weights": Slot((shape.width,)), "totals": Slot((1,), TOTALS)}

    def predict(self, rows: Rows) -> Predictions:
        score = _scores(self.weights, *rows)
        return Predictions((score > 0).astype(np.int64), score=score)

    def learn(self, lesson: Lesson) -> Outcomes:
        return Outcomes(_learn(self.weights, self.totals, self._comparator, *lesson.rows, lesson.y))

    def tally(self) -> Tally:
        errors, squared_radius, hinge = self.totals.item()
        if self.params.comparator is not None:
            a = squared_radius * self._comparator_squared_norm
            bound = hinge + a / 2 + sqrt(a) * sqrt(a / 4 + hinge)
            return Tally(int(errors), bound=bound, bound_on="model_errors", bound_status="proved")
        if self.params.margin is not None:
            bound = squared_radius / self.params.margin**2
            held = errors <= bound * (1 + 1e-9)
            return Tally(
                int(errors),
                bound=bound,
                bound_on="model_errors",
                bound_status="conditional" if held else "violated",
            )
        return Tally(int(errors))

    def guarantee(self) -> str:
        return self.promise

    def model(self) -> dict[str, Any]:
        return {"weights": PerFeature(self.weights)}


@kernel
def _scores(weights: Floats, indptr: Ints, indices: Columns, values: Floats) -> Floats:
    scores = np.empty(len(indptr) - 1)
    for i in range(len(scores)):
        scores[i] = dot(weights, indices, values, indptr[i], indptr[i + 1])
    return scores


@kernel
def _learn(
    weights: Floats,
    totals: Annotated[Any, TOTALS],
    comparator: Floats,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    y: Ints,
) -> Ints:
    total = totals[0]
    predictions = np.empty(len(y), np.int64)
    for i in range(len(y)):
        start, stop = indptr[i], indptr[i + 1]
        score = dot(weights, indices, values, start, stop)
        predictions[i] = score > 0
        sign = 2.0 * y[i] - 1.0
        if sign * score > 0:
            continue
        for k in range(start, stop):
            weights[indices[k]] += sign * values[k]
        total.errors += 1
        norm = squared_norm(values, start, stop)
        total.largest_squared_norm = max(total.largest_squared_norm, norm)
        if len(comparator):
            margin = sign * dot(comparator, indices, values, start, stop)
            total.comparator_hinge += max(0.0, 1.0 - margin)
    return predictions
