"""Littlestone and Warmuth's weighted majority."""

from math import log, log1p
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from regretless.learners.base import Needs, Params, PerFeature, Shape, Slot, Tally
from regretless.learners.kinds import Classifier, Explanation, Lesson, Outcomes, Predictions
from regretless.learners.linear.contributions import explain_dot
from regretless.numerics.kernels import Columns, Floats, Ints, kernel, record, subroutine
from regretless.numerics.rows import Rows

TOTALS = record("errors", "served_mistakes", "fewest_mistakes")


class WeightedMajorityParams(Params):
    beta: float = Field(
        0.5, gt=0, lt=1, description="what a wrong expert's weight is multiplied by"
    )


class WeightedMajority(Classifier[WeightedMajorityParams]):
    """Follow the weighted vote, and multiply the weight of every wrong expert by beta.

    With N experts, the best of whom made m mistakes, on any stream
    M <= (ln N + m ln(1 / beta)) / ln(2 / (1 + beta)) (Littlestone and Warmuth, 1994).
    The state is each expert's count of mistakes, so no run of them can underflow every weight.

    >>> from regretless.learners.base import Setup
    >>> from regretless.learners.kinds import labelled
    >>> learner = WeightedMajority(WeightedMajorityParams(), Setup())
    >>> learner.grow(Shape(width=3, choices=2))
    >>> _ = learner.learn(Lesson(Rows.of([1, -1, -1]), labelled(1)))
    >>> learner.model()["weights"].values.tolist()
    [0.5, 0.25, 0.25]
    """

    name = "weighted_majority"
    params_model = WeightedMajorityParams
    audit = "votes"
    promise = (
        "On any stream, model errors are at most (ln N + m ln(1/beta)) / ln(2/(1+beta)), where "
        "the best of the N experts made m mistakes. The regret is the served mistakes less m."
    )

    mistakes: Floats
    totals: Any

    @classmethod
    def needs(cls, params: WeightedMajorityParams) -> Needs:
        return Needs(reads="votes", labels="binary", transforms=False)

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"mistakes": Slot((shape.width,)), "totals": Slot((1,), TOTALS)}

    def restored(self) -> None:
        if self.shape.width and self.mistakes.min() != self.totals["fewest_mistakes"][0]:
            raise ValueError("the best expert's mistakes disagree with the experts' counts")

    def predict(self, rows: Rows) -> Predictions:
        score = _scores(self.mistakes, self.totals, self.params.beta, *rows)
        positive = (score > 0).astype(np.int64)
        return Predictions(positive, positive.astype(np.float64).reshape(-1, 1), score)

    def explain(self, rows: Rows) -> Explanation:
        return explain_dot(rows, self.model()["weights"].values, -1)

    def learn(self, lesson: Lesson) -> Outcomes:
        served = -1 if lesson.ticket is None else int(lesson.ticket[0])
        beta = self.params.beta
        return Outcomes(_learn(self.mistakes, self.totals, beta, *lesson.rows, lesson.y, served))

    def tally(self) -> Tally:
        errors, served_mistakes, fewest = self.totals.item()
        beta = self.params.beta
        return Tally(
            int(errors),
            regret=served_mistakes - fewest,
            regret_kind="exact",
            regret_against="best_fixed",
            bound=(log(max(self.shape.width, 1)) - fewest * log(beta)) / -log1p((beta - 1) / 2),
            bound_on="model_errors",
            bound_status="proved",
        )

    def guarantee(self) -> str:
        if not self.shape.width:
            return self.promise
        fewest = int(self.totals["fewest_mistakes"][0])
        return f"{self.promise} Here N is {self.shape.width:,} and m is {fewest:,}."

    def seconds_per_round(self) -> float:
        return 1e-6 + 5e-8 * self.shape.width

    def model(self) -> dict[str, Any]:
        with np.errstate(under="ignore"):
            weights = self.params.beta ** (self.mistakes - self.totals["fewest_mistakes"])
            weights /= weights.sum()
        return {"weights": PerFeature(weights), "expert_mistakes": PerFeature(self.mistakes)}


@subroutine
def _vote(mistakes: Floats, fewest: float, beta: float, experts: Columns, votes: Floats) -> float:
    """The weighted mean of the votes."""
    positive = negative = 0.0
    for k in range(len(experts)):
        weight = beta ** (mistakes[experts[k]] - fewest)
        if votes[k] > 0:
            positive += weight
        else:
            negative += weight
    return (positive - negative) / (positive + negative) if positive != negative else 0.0


@kernel
def _scores(
    mistakes: Floats,
    totals: Annotated[Any, TOTALS],
    beta: float,
    indptr: Ints,
    indices: Columns,
    values: Floats,
) -> Floats:
    scores = np.empty(len(indptr) - 1)
    for i in range(len(scores)):
        row = slice(indptr[i], indptr[i + 1])
        scores[i] = _vote(mistakes, totals[0].fewest_mistakes, beta, indices[row], values[row])
    return scores


@kernel
def _learn(
    mistakes: Floats,
    totals: Annotated[Any, TOTALS],
    beta: float,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    y: Ints,
    served: int,
) -> Ints:
    total = totals[0]
    predictions = np.empty(len(y), np.int64)
    for i in range(len(y)):
        experts, votes = indices[indptr[i] : indptr[i + 1]], values[indptr[i] : indptr[i + 1]]
        predictions[i] = _vote(mistakes, total.fewest_mistakes, beta, experts, votes) > 0
        total.errors += predictions[i] != y[i]
        total.served_mistakes += (predictions[i] if served < 0 else served) != y[i]
        fewest = total.fewest_mistakes + 1
        for k in range(len(experts)):
            mistakes[experts[k]] += (votes[k] > 0) != y[i]
            fewest = min(fewest, mistakes[experts[k]])
        total.fewest_mistakes = fewest
    return predictions
