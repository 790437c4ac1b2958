"""Littlestone's Winnow."""

from math import log
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from regretless.learners.base import Needs, Params, PerFeature, Positive, Setup, Shape, Slot, Tally
from regretless.learners.kinds import Classifier, Explanation, Lesson, Outcomes, Predictions
from regretless.learners.linear.contributions import explain_sum
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import Columns, Floats, Ints, kernel, record, subroutine
from regretless.numerics.rows import Rows

TOTALS = record("errors", "saw_non_bit", "saw_unexplained")


class WinnowParams(Params):
    k: int | None = Field(
        None, ge=1, lt=2**31, description="a promise that the label is an OR of at most k bits"
    )
    alpha: float = Field(
        2.0, gt=1, le=MAX_MAGNITUDE, description="what a missed positive multiplies weights by"
    )
    theta: Positive | None = Field(
        None,
        description='the threshold; by default half the dimension, or all of it with "divide"',
    )
    demotion: Literal["zero", "divide"] = Field(
        "zero",
        description="whether a false positive zeroes the active weights or divides them by alpha, "
        "which can recover from a wrong label",
    )


class Winnow(Classifier[WinnowParams]):
    """Weights start at 1; predict positive when those of the bits that are on exceed theta.

    A missed positive multiplies them by alpha, and a false positive zeroes or divides them. If the
    label is an OR of k of the d bits, with p = k (1 + log_alpha theta) (Littlestone, 1988):

        zero:    M <= alpha p + d / theta
        divide:  M <= (alpha + 1) p + alpha d / ((alpha - 1) theta)

    >>> from regretless.learners.kinds import labelled
    >>> learner = Winnow(WinnowParams(theta=2), Setup(dimension=4))
    >>> learner.grow(Shape(width=4, choices=2))
    >>> _ = learner.learn(Lesson(Rows.of([1, 1, 0, 0], [0, 1, 1, 0]), labelled(1, 0)))
    >>> learner.weights.tolist()
    [2.0, 0.0, 0.0, 1.0]
    """

    name = "winnow"
    params_model = WinnowParams
    audit = "disjunctions"
    promise = (
        "With k, model errors grow as k log(dimension), conditional on the label being an OR of at "
        "most k bits."
    )

    weights: Floats
    powers: Floats  # of alpha, so that a weight which has underflowed can still come back
    totals: Any

    def __init__(self, params: WinnowParams, setup: Setup) -> None:
        super().__init__(params, setup)
        self._theta = _threshold(params, setup)
        self._bound = _mistake_bound(params, self._theta, setup.dimension or 0)

    @classmethod
    def needs(cls, params: WinnowParams) -> Needs:
        return Needs(labels="binary", dimension="declared", transforms=False)

    @classmethod
    def complete(cls, params: WinnowParams, setup: Setup) -> WinnowParams:
        return params.model_copy(update={"theta": _threshold(params, setup)})

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "weights": Slot((shape.width,), fill=1.0),
            "powers": Slot((shape.width,)),
            "totals": Slot((1,), TOTALS),
        }

    def predict(self, rows: Rows) -> Predictions:
        score = _scores(self.weights, self._theta, *rows)
        return Predictions((score > 0).astype(np.int64), score=score)

    def explain(self, rows: Rows) -> Explanation:
        return explain_sum(rows, lambda at, x: self.weights[at] * (x > 0), -1, -self._theta)

    def learn(self, lesson: Lesson) -> Outcomes:
        alpha, divide = self.params.alpha, self.params.demotion == "divide"
        predictions = _learn(
            self.weights,
            self.powers,
            self.totals,
            self._theta,
            alpha,
            divide,
            *lesson.rows,
            lesson.y,
        )
        return Outcomes(predictions)

    def tally(self) -> Tally:
        errors = int(self.totals.item()[0])
        if self._bound is None:
            return Tally(errors)
        return Tally(
            errors,
            bound=self._bound,
            bound_on="model_errors",
            bound_status="violated" if self._refutation(self._bound) else "conditional",
        )

    def guarantee(self) -> str:
        if self.params.k is None:
            return "There is no bound. To get one, declare k: the label is an OR of at most k bits."
        if self._bound is None:
            return "There is no bound, because the theorem needs theta to be at least 1 / alpha."
        promise = f"x holds bits and every label is one OR of at most {self.params.k} of them"
        if refutation := self._refutation(self._bound):
            return f"The bound no longer applies. It assumed that {promise}, but {refutation}."
        return (
            f"If {promise}, model_errors is at most {self._bound:.6g}, however long the stream. "
            "The stream can refute that promise but never confirm it."
        )

    def model(self) -> dict[str, Any]:
        return {"weights": PerFeature(self.weights), "threshold": self._theta}

    def _refutation(self, bound: float) -> str | None:
        errors, saw_non_bit, saw_unexplained = self.totals.item()
        if saw_non_bit:
            return "some x held a value other than 0 and 1 (any above 0 is read as 1)"
        if saw_unexplained:
            return "a positive example had no bit on that negative ones had not ruled out"
        return "there have been more errors than that allows" if errors > bound else None


def _threshold(params: WinnowParams, setup: Setup) -> float:
    return params.theta or (setup.dimension or 1) / (2 if params.demotion == "zero" else 1)


def _mistake_bound(params: WinnowParams, theta: float, bits: int) -> float | None:
    alpha = params.alpha
    if params.k is None or theta < 1 / alpha:
        return None
    promotions = params.k * max(0.0, 1 + log(theta, alpha))
    if params.demotion == "zero":
        return alpha * promotions + bits / theta
    return (alpha + 1) * promotions + alpha * bits / ((alpha - 1) * theta)


@subroutine
def _active_weight(
    weights: Floats, indices: Columns, values: Floats, start: int, stop: int
) -> float:
    total = 0.0
    for k in range(start, stop):
        if values[k] > 0:
            total += weights[indices[k]]
    return total


@kernel
def _scores(
    weights: Floats, theta: float, indptr: Ints, indices: Columns, values: Floats
) -> Floats:
    scores = np.empty(len(indptr) - 1)
    for i in range(len(scores)):
        scores[i] = _active_weight(weights, indices, values, indptr[i], indptr[i + 1]) - theta
    return scores


@kernel
def _learn(
    weights: Floats,
    powers: Floats,
    totals: Annotated[Any, TOTALS],
    theta: float,
    alpha: float,
    divide: bool,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    y: Ints,
) -> Ints:
    total = totals[0]
    predictions = np.empty(len(y), np.int64)
    for i in range(len(y)):
        start, stop = indptr[i], indptr[i + 1]
        for k in range(start, stop):
            if values[k] != 0 and values[k] != 1:
                total.saw_non_bit = 1
        active = _active_weight(weights, indices, values, start, stop)
        if y[i] == 1 and active < 1:  # a bit of the true OR is never demoted, so weighs at least 1
            total.saw_unexplained = 1
        predictions[i] = active > theta
        if predictions[i] == y[i]:
            continue
        total.errors += 1
        for k in range(start, stop):
            column = indices[k]
            if values[k] <= 0:
                continue
            if divide:
                powers[column] += 2 * y[i] - 1
                weights[column] = alpha ** powers[column]
            else:
                weights[column] *= alpha * y[i]
    return predictions
