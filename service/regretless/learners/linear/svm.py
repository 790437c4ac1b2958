"""The online linear support vector machine."""

from math import sqrt
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from regretless.learners.base import Needs, Params, PerFeature, Positive, Shape, Slot, Tally
from regretless.learners.kinds import Classifier, Explanation, Lesson, Outcomes, Predictions
from regretless.learners.linear.contributions import explain_dot
from regretless.learners.linear.running_length import SUMS, add_row, length
from regretless.learners.linear.scaled_ball import (
    Flags,
    Scale,
    ball_layout,
    check_ball,
    project_step,
    shrink_and_add,
)
from regretless.numerics.kernels import Columns, Floats, Ints, Matrix, kernel, record, subroutine
from regretless.numerics.prefetch import prefetch_row
from regretless.numerics.rows import Rows, dot, squared_norm

TOTALS = record("rounds", "errors", "violations", "loss", "best_loss", "bound", "drift")
# The loss of the average where it is served, and how many rounds that covers. With A the sum of
# the past iterates, `square` is l2 |A|^2 and `overlap` is l2 A.w, which cost a round nothing more.
AVERAGE = record("rounds", "loss", "square", "overlap")
Average = Annotated[Any, AVERAGE]

_ON_TIME = np.empty(0)


class SvmParams(Params):
    l2: Positive = Field(0.001, description="lambda, the weight of |w|^2 / 2 in the loss")
    shrink: Literal["always", "on_violation"] = Field(
        "always",
        description="shrink the weights every round (Pegasos), or only when the margin is under 1, "
        "which has no bound",
    )
    serve: Literal["last", "average"] = Field(
        "last", description="predict with the latest weights, or the mean of those of all rounds"
    )


class Svm(Classifier[SvmParams]):
    """Pegasos (Shalev-Shwartz, Singer and Srebro, 2007).

    Round t costs f(w) = l2 |w|^2 / 2 + max(0, 1 - y w.x). Step against its gradient g at the rate
    1 / (l2 t), then project onto the ball of radius 1 / sqrt(l2). The regret in f is at most the
    sum of |g|^2 / (2 l2 t).

    The regret reported is a certificate. Each hinge is replaced by its linear piece at the
    weights played, which can only flatter the comparator, and whose sum has a closed minimum.

    >>> from regretless.learners.base import Setup
    >>> from regretless.learners.kinds import labelled
    >>> learner = Svm(SvmParams(l2=1.0), Setup())
    >>> learner.grow(Shape(width=2, choices=2))
    >>> _ = learner.learn(Lesson(Rows.of([1, 0], [0, 1]), labelled(1, 0)))
    >>> learner.model()["weights"].values.tolist()
    [0.5, -0.5]
    """

    name = "svm"
    params_model = SvmParams
    audit = "svm"
    earlier_ticket_length = 2  # it did not describe the average
    promise = (
        "Regret in the regularised hinge loss grows as the logarithm of the rounds, on any stream "
        "(proved, with shrink always and serve last)."
    )

    unscaled: Floats
    past: Floats
    live: Columns
    is_live: Flags
    scale: Any
    violators: Floats  # the sum of y x over rounds with a margin under 1
    violators_length: Floats
    totals: Any
    average: Any

    @classmethod
    def needs(cls, params: SvmParams) -> Needs:
        return Needs(labels="binary", normalize="unit")

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            **dict.fromkeys(("unscaled", "past", "violators"), Slot((shape.width,))),
            **ball_layout(shape.width),
            "violators_length": SUMS,
            "totals": Slot((1,), TOTALS),
            "average": Slot((1,), AVERAGE, optional=True),
        }

    def restored(self) -> None:
        check_ball(self.live, self.is_live, self.scale)
        if self.totals["rounds"][0] < 0:
            raise ValueError("the count of rounds is negative")

    def predict(self, rows: Rows) -> Predictions:
        averaged = self.params.serve == "average"
        prediction, tickets, score = predict_rows(
            self.unscaled, self.past, self.scale, self.totals, self.average, averaged, *rows
        )
        return Predictions(prediction, tickets, score)

    def explain(self, rows: Rows) -> Explanation:
        served = "average_weights" if self.params.serve == "average" else "weights"
        return explain_dot(rows, self.model()[served].values, self.shape.intercept)

    def learn(self, lesson: Lesson) -> Outcomes:
        params = self.params
        predictions = learn_rows(
            self.unscaled,
            self.past,
            self.live,
            self.is_live,
            self.scale,
            self.violators,
            self.violators_length,
            self.totals,
            self.average,
            params.l2,
            params.shrink == "always",
            params.serve == "average",
            _ON_TIME if lesson.ticket is None else lesson.ticket,
            *lesson.rows,
            lesson.y,
        )
        return Outcomes(predictions)

    def tally(self) -> Tally:
        _, errors, _, loss, best_loss, bound, drift = self.totals.item()
        if self._loss_unknown:
            return Tally(int(errors))
        averaged = self.params.serve == "average"
        loss = float(self.average["loss"][0]) if averaged else loss
        bounded = self.params.shrink == "always" and not averaged
        return Tally(
            model_errors=int(errors),
            loss=loss,
            regret=loss - best_loss,
            regret_kind="upper_bound",
            regret_against="best_fixed",
            bound=bound + drift if bounded else None,
            bound_on="regret" if bounded else None,
            bound_status="proved" if bounded else None,
            delay_penalty=drift if bounded else None,
        )

    @property
    def _loss_unknown(self) -> bool:
        """Whether an average was served on rounds that were saved without its loss."""
        return self.params.serve == "average" and self.average.item()[0] != self.totals.item()[0]

    def guarantee(self) -> str:
        if self._loss_unknown:
            return (
                "There is no loss or regret, because the loss of the average that was served was "
                "not recorded on this session's early rounds. A fork with from_round has both."
            )
        text = (
            "The regret shown is an upper bound on how much more loss the session has had than the "
            "best fixed weights in hindsight. That loss is the hinge loss plus the l2 penalty, not "
            "a count of mistakes."
        )
        if self.params.serve == "average":
            return (
                f"{text} There is no bound: the average is slow to follow a stream that changes, "
                'so its regret can grow linearly. Use serve "last" to get one.'
            )
        if self.params.shrink != "always":
            return (
                f"{text} There is no bound: when the weights shrink only on a violation, regret "
                'can grow linearly. Use shrink "always" to get one.'
            )
        return (
            f"{text} On any stream the regret stays under the bound, which grows as the logarithm "
            "of the rounds while inputs are bounded, and allows for labels that came late."
        )

    def model(self) -> dict[str, Any]:
        factor, factor_sum, _, _ = self.scale.item()
        rounds = max(1.0, self.totals["rounds"][0])
        return {
            "weights": PerFeature(factor * self.unscaled),
            "average_weights": PerFeature((self.past + factor_sum * self.unscaled) / rounds),
        }


@subroutine
def _average_fill(average: Average, rounds: float) -> float:
    """l2 |w|^2 for the average, which lies in the ball too."""
    return float(min(1.0, max(0.0, average[0].square / max(1.0, rounds) ** 2)))


@subroutine
def _average_score(
    unscaled: Floats, past: Floats, scale: Scale, rounds: float, indices: Columns, values: Floats
) -> float:
    score = 0.0
    for k in range(len(indices)):
        score += (past[indices[k]] + scale[0].factor_sum * unscaled[indices[k]]) * values[k]
    return score / max(1.0, rounds)


@kernel
def predict_rows(
    unscaled: Floats,
    past: Floats,
    scale: Scale,
    totals: Annotated[Any, TOTALS],
    average: Average,
    averaged: bool,
    indptr: Ints,
    indices: Columns,
    values: Floats,
) -> tuple[Ints, Matrix, Floats]:
    """A ticket is the score and l2 |w|^2 of the iterate, then of the average if that is served."""
    size = len(indptr) - 1
    predictions, scores = np.empty(size, np.int64), np.empty(size)
    tickets = np.empty((size, 4 if averaged else 2))
    for i in range(size):
        start, stop = indptr[i], indptr[i + 1]
        score = scale[0].factor * dot(unscaled, indices, values, start, stop)
        tickets[i, 0], tickets[i, 1] = score, scale[0].fill
        if averaged:
            columns, x = indices[start:stop], values[start:stop]
            score = _average_score(unscaled, past, scale, totals[0].rounds, columns, x)
            tickets[i, 2], tickets[i, 3] = score, _average_fill(average, totals[0].rounds)
        predictions[i], scores[i] = score > 0, score
    return predictions, tickets, scores


@kernel
def learn_rows(
    unscaled: Floats,
    past: Floats,
    live: Columns,
    is_live: Flags,
    scale: Scale,
    violators: Floats,
    violators_length: Floats,
    totals: Annotated[Any, TOTALS],
    average: Average,
    l2: float,
    always_shrink: bool,
    averaged: bool,
    ticket: Floats,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    y: Ints,
) -> Ints:
    total, mean, now, radius = totals[0], average[0], scale[0], 1 / sqrt(l2)
    predictions = np.empty(len(y), np.int64)
    for i in range(len(y)):
        prefetch_row(unscaled, indptr, indices, i + 1)
        prefetch_row(past, indptr, indices, i + 1)
        prefetch_row(violators, indptr, indices, i + 1)
        start, stop = indptr[i], indptr[i + 1]
        columns, x = indices[start:stop], values[start:stop]
        score = now.factor * dot(unscaled, indices, values, start, stop)
        predictions[i], sign, summed_score = score > 0, 2.0 * y[i] - 1.0, 0.0
        if averaged:
            served = _average_score(unscaled, past, scale, total.rounds, columns, x)
            fill = _average_fill(average, total.rounds)
            predictions[i], summed_score = served > 0, served * total.rounds + score
            if len(ticket) == 4:
                served, fill = ticket[2], ticket[3]
            mean.rounds += len(ticket) != 2  # such a ticket does not say what was served
            mean.loss += fill / 2 + max(0.0, 1 - sign * served)
            mean.square += 2 * mean.overlap + now.fill
            mean.overlap += now.fill
        total.errors += predictions[i] != y[i]
        total.rounds += 1
        now.factor_sum += now.factor

        margin = sign * score
        loss = now.fill / 2 + max(0.0, 1 - margin)
        served_loss = ticket[1] / 2 + max(0.0, 1 - sign * ticket[0]) if len(ticket) else loss
        total.loss += served_loss
        total.drift += served_loss - loss

        rate, squared_x, squared_gradient = 0.0, 0.0, l2 * now.fill
        if margin < 1:
            rate, squared_x = 1 / (l2 * total.rounds), squared_norm(values, start, stop)
            squared_gradient = max(0.0, squared_gradient - 2 * l2 * margin + squared_x)
            total.violations += 1
            add_row(violators, violators_length, columns, x, sign)
        total.bound += squared_gradient / (2 * l2 * total.rounds)

        if margin < 1 or always_shrink:
            keep = 1 - 1 / total.rounds
            back = project_step(scale, keep, rate * sqrt(squared_x), rate * margin, radius)
            keep, rate = back * keep, back * rate * sign
            shrink_and_add(unscaled, past, live, is_live, scale, keep, rate, columns, x)
            if averaged:
                mean.overlap = keep * mean.overlap + l2 * rate * summed_score

    # The comparator points along the violators' sum, as far as pays or the ball allows.
    pull, curvature = length(violators_length), l2 * max(1.0, total.rounds)
    reach = min(radius, pull / curvature)
    total.best_loss = total.violations + reach * (curvature * reach / 2 - pull)
    return predictions
