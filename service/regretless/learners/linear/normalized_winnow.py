"""Winnow with weights that sum to 1, for real inputs."""

from math import copysign, exp, inf, isfinite, log, log1p, sinh
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from regretless.learners.base import Needs, Params, PerFeature, Positive, Setup, Shape, Slot, Tally
from regretless.learners.kinds import Classifier, Explanation, Lesson, Outcomes, Predictions
from regretless.learners.linear.contributions import explain_sum
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import Columns, Floats, Ints, kernel, record, subroutine
from regretless.numerics.rows import Rows

TOTALS = record("errors", "largest_entry", "saw_non_bit", "exceeded")


class NormalizedWinnowParams(Params):
    k: int | None = Field(
        None,
        ge=1,
        lt=2**31,
        description="a promise that the label is an OR of at most k bits; it sets norm, margin and "
        "max_abs, and appends a constant -1 to x",
    )
    norm: Positive | None = Field(
        None, description="the largest sum of the non-negative weights promised to fit"
    )
    margin: Positive | None = Field(
        None, description="the least y u.x that those weights u are promised to have"
    )
    max_abs: Positive | None = Field(None, description="the largest magnitude of an entry of x")
    eta: float | None = Field(
        None, gt=0, le=MAX_MAGNITUDE, description="the rate; by default margin / (norm max_abs^2)"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = self.norm, self.margin, self.max_abs
        if self.k is None and None in given:
            raise ValueError("give norm, margin and max_abs, or k alone for a disjunction")
        if any(value not in (None, used) for value, used in zip(given, self.promised, strict=True)):
            raise ValueError("k sets norm, margin and max_abs; give k or those, not both")
        norm, margin, max_abs = self.promised
        if margin > norm * max_abs:
            raise ValueError("no weights can have a margin above norm times max_abs")
        return self

    @property
    def promised(self) -> tuple[float, float, float]:
        if self.k is not None:
            return 2.0 * self.k + 1, 1.0, 1.0
        return self.norm or 1.0, self.margin or 1.0, self.max_abs or 1.0

    @property
    def default_eta(self) -> float:
        norm, margin, max_abs = self.promised
        return min(MAX_MAGNITUDE, margin / (norm * max_abs**2))


class NormalizedWinnow(Classifier[NormalizedWinnowParams]):
    """Start with equal weights. When y w.x <= 0, multiply each by exp(eta y x_i) and renormalise.

    If some u >= 0 with |u|_1 <= W has y u.x >= gamma, and no entry of x exceeds X, then on n
    features M <= ln n / (eta gamma / W - ln cosh(eta X)), which at the default rate is at most
    2 (X W / gamma)^2 ln n. An OR of k bits fits (x, -1) with W = 2k + 1 and gamma = X = 1.

    >>> from regretless.learners.kinds import labelled
    >>> learner = NormalizedWinnow(NormalizedWinnowParams(k=1, eta=log(2)), Setup(dimension=2))
    >>> learner.grow(Shape(width=2, choices=2))
    >>> _ = learner.learn(Lesson(Rows.of([1, 0]), labelled(1)))
    >>> [round(7 * weight, 9) for weight in learner.model()["weights"]]
    [4.0, 2.0, 1.0]
    """

    name = "normalized_winnow"
    params_model = NormalizedWinnowParams
    audit = "disjunctions"
    promise = (
        "Model errors grow as the logarithm of the dimension, conditional on a declared margin of "
        "non-negative weights, or on the label being an OR of at most k bits."
    )

    log_weights: Floats  # not normalised, so that learning costs only the non-zeros
    totals: Any

    def __init__(self, params: NormalizedWinnowParams, setup: Setup) -> None:
        super().__init__(params, setup)
        self._eta = params.eta or params.default_eta
        self._appends = params.k is not None
        self._normaliser: tuple[float, float] | None = None

    @classmethod
    def needs(cls, params: NormalizedWinnowParams) -> Needs:
        return Needs(labels="binary", dimension="declared", transforms=params.k is None)

    @classmethod
    def complete(cls, params: NormalizedWinnowParams, setup: Setup) -> NormalizedWinnowParams:
        filled = dict(zip(("norm", "margin", "max_abs"), params.promised, strict=True))
        return params.model_copy(update={**filled, "eta": params.eta or params.default_eta})

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"log_weights": Slot((shape.width + self._appends,)), "totals": Slot((1,), TOTALS)}

    def grow(self, shape: Shape) -> None:
        super().grow(shape)
        norm, margin, max_abs = self.params.promised
        entropy = log(max(1, len(self.log_weights)))
        # The familiar closed form is a little looser than the general one, at its own rate only.
        closed = 2 * (max_abs * norm / margin) ** 2 * entropy
        floor = closed if self._eta == self.params.default_eta else 0.0
        self._terms = np.array([entropy, self._eta, margin / norm, max_abs, floor])
        self._normaliser = None

    def restored(self) -> None:
        self._normaliser = None

    def predict(self, rows: Rows) -> Predictions:
        if self._normaliser is None:
            self._normaliser = _normaliser(self.log_weights)
        peak, total = self._normaliser
        score = _scores(self.log_weights, self._appends, peak, total, *rows)
        return Predictions((score > 0).astype(np.int64), score=score)

    def explain(self, rows: Rows) -> Explanation:
        weights = self._weights()
        offset = -weights[-1] if self._appends else 0.0
        return explain_sum(rows, lambda at, x: weights[at] * x, self.shape.intercept, offset)

    def learn(self, lesson: Lesson) -> Outcomes:
        predictions, changed = _learn(
            self.log_weights, self.totals, self._terms, self._appends, *lesson.rows, lesson.y
        )
        if changed:
            self._normaliser = None
        return Outcomes(predictions)

    def tally(self) -> Tally:
        errors, largest_entry, _, _ = self.totals.item()
        declared = _bound(self._terms, 0.0)
        if not isfinite(declared):
            return Tally(int(errors))
        bound = _bound(self._terms, largest_entry)
        return Tally(
            int(errors),
            bound=bound if isfinite(bound) else declared,
            bound_on="model_errors",
            bound_status="violated" if self._refutation(bound) else "conditional",
        )

    def guarantee(self) -> str:
        norm, margin, max_abs = self.params.promised
        if not isfinite(_bound(self._terms, 0.0)):
            return (
                "There is no bound at this eta: eta margin / norm must exceed "
                "ln cosh(eta max_abs). Leave eta out to get one."
            )
        largest_entry = self.totals.item()[1]
        promise = (
            f"x holds bits and every label is one OR of at most {self.params.k} of them"
            if self._appends
            else f"some non-negative weights summing to at most {norm:g} have the margin "
            f"{margin:g} on every round, and x has no entry beyond {max_abs:g}"
        )
        bound = _bound(self._terms, largest_entry)
        if refutation := self._refutation(bound):
            return f"The bound no longer applies. It assumed that {promise}, but {refutation}."
        text = f"If {promise}, model_errors is at most {_bound(self._terms, 0.0):.6g}."
        if largest_entry > max_abs:
            text += f" Entries have reached {largest_entry:g}, which makes the bound {bound:.6g}."
        return f"{text} The stream can refute that promise but never confirm it."

    def model(self) -> dict[str, Any]:
        """With `k` there is one weight more than columns: the last is that of the constant -1."""
        weights = self._weights()
        return {"weights": weights.tolist() if self._appends else PerFeature(weights)}

    def seconds_per_round(self) -> float:
        return 1e-6 + 1e-8 * self.shape.width  # the first score after an error sums every weight

    def _weights(self) -> Floats:
        peak, total = _normaliser(self.log_weights)
        return np.exp(self.log_weights - peak) / total

    def _refutation(self, bound: float) -> str | None:
        _, largest_entry, saw_non_bit, exceeded = self.totals.item()
        if saw_non_bit:
            return "some x held a value other than 0 and 1"
        if not isfinite(bound):
            return f"entries have reached {largest_entry:g}, too large for any bound at this eta"
        return "there have been more errors than that allows" if exceeded else None


@kernel
def _bound(terms: Floats, largest_entry: float) -> float:
    """Infinite where an error need not bring the weights any closer to the promised ones."""
    entropy, eta, relative_margin, max_abs, floor = terms[0], terms[1], terms[2], terms[3], terms[4]
    z = eta * max(max_abs, largest_entry)
    log_cosh = log1p(2 * sinh(z / 2) ** 2) if z < 40 else z - log(2.0)  # accurate near 0 too
    progress = eta * relative_margin - log_cosh
    return max(floor, entropy / progress) if progress > 0 else inf


@kernel
def _normaliser(log_weights: Floats) -> tuple[float, float]:
    """The largest log weight, and the sum of the weights in units of the largest."""
    peak, total = -inf, 0.0
    for log_weight in log_weights:
        peak = max(peak, log_weight)
    for log_weight in log_weights:
        total += exp(log_weight - peak)
    return peak, total


@subroutine
def _relative_score(
    log_weights: Floats, appends: bool, indices: Columns, values: Floats
) -> tuple[float, float]:
    """The score in units of the largest weight that x meets, so its sign survives underflow."""
    peak = log_weights[-1] if appends else -inf
    for k in range(len(indices)):
        if values[k] != 0:
            peak = max(peak, log_weights[indices[k]])
    score = 0.0
    for k in range(len(indices)):
        if values[k] != 0:
            score += exp(log_weights[indices[k]] - peak) * values[k]
    if appends:
        score -= exp(log_weights[-1] - peak)
    return score, peak


@kernel
def _scores(
    log_weights: Floats,
    appends: bool,
    peak: float,
    total: float,
    indptr: Ints,
    indices: Columns,
    values: Floats,
) -> Floats:
    scores = np.zeros(len(indptr) - 1)
    for i in range(len(scores)):
        start, stop = indptr[i], indptr[i + 1]
        score, unit = _relative_score(log_weights, appends, indices[start:stop], values[start:stop])
        if score != 0:
            scores[i] = copysign(max(5e-324, abs(score) * exp(unit - peak) / total), score)
    return scores


@kernel
def _learn(
    log_weights: Floats,
    totals: Annotated[Any, TOTALS],
    terms: Floats,
    appends: bool,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    y: Ints,
) -> tuple[Ints, bool]:
    total, eta, changed = totals[0], terms[1], False
    predictions = np.empty(len(y), np.int64)
    for i in range(len(y)):
        columns, x = indices[indptr[i] : indptr[i + 1]], values[indptr[i] : indptr[i + 1]]
        for value in x:
            if appends and value != 0 and value != 1:
                total.saw_non_bit = 1
        score, _ = _relative_score(log_weights, appends, columns, x)
        predictions[i] = score > 0
        sign = 2.0 * y[i] - 1.0
        if sign * score > 0:
            continue
        changed = True
        for k in range(len(columns)):
            log_weights[columns[k]] += eta * sign * x[k]
            total.largest_entry = max(total.largest_entry, abs(x[k]))
        if appends:
            log_weights[-1] -= eta * sign
        total.errors += 1
        if total.errors > _bound(terms, total.largest_entry) * (1 + 1e-9):
            total.exceeded = 1
    return predictions, changed
