"""Logistic regression that needs no step size and no feature scaling."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from regretless.learners.base import Needs, Params, PerFeature, Setup, Shape, Slot, Tally
from regretless.learners.kinds import Classifier, Explanation, Lesson, Outcomes, Predictions
from regretless.learners.linear.contributions import explain_sum
from regretless.learners.linear.logistic_beliefs import BELIEFS
from regretless.learners.linear.logistic_rounds import (
    BLEND,
    STANDING_ROWS,
    TOTALS,
    learn_rows,
    predict_rows,
    score_terms,
)
from regretless.learners.linear.logistic_scaling import (
    AGE,
    CENTRE,
    FRONT_SEATS,
    HEADER,
    INTERCEPT,
    LAST_SEEN,
    MASS,
    OCCUPANT,
    PLACE,
    SCALE,
    SEAT_FIELDS,
    SEATS,
    SPREAD,
    SPREADS,
)
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import Cube, Matrix
from regretless.numerics.rows import Rows

_NONE = np.empty(0)


class LogisticParams(Params):
    half_life: Annotated[float, Field(ge=1, le=MAX_MAGNITUDE)] | None = Field(
        None, description="rounds after which an example counts half; by default none fades"
    )


class Logistic(Classifier[LogisticParams]):
    """Bayesian logistic regression, for two classes or more, on features standardised as they come.

    The weights have a Gaussian belief, revised after each label (see `beliefs`): its variances
    are the step sizes, and its covariances make the steps second-order among frequent features.
    Two beliefs, from a cautious prior and a bold one, run side by side. The served weights are
    their means, weighted by exp(-recent log loss) and tempered by their recent uncertainty, so
    the model stays linear and its probabilities are the softmax of its scores.

    No bound is claimed.

    >>> from regretless.learners.kinds import labelled
    >>> learner = Logistic(LogisticParams(), Setup())
    >>> learner.grow(Shape(width=2, choices=2, intercept=1))
    >>> years = Rows.of([2001, 1], [2019, 1], [2003, 1], [2017, 1])
    >>> _ = learner.learn(Lesson(years, labelled(0, 1, 0, 1)))
    >>> learner.predict(Rows.of([2002, 1], [2020, 1])).prediction.tolist()
    [0, 1]
    """

    name = "logistic"
    params_model = LogisticParams
    audit = "logistic"
    promise = (
        "No bound is claimed. The counter reports the mistakes and the log loss of the "
        "predictions as they were served, each made before its label was seen. A round's weight "
        "multiplies its loss; a mistake counts once."
    )

    table: Matrix
    seats: Matrix
    coupling: Cube
    standing: Matrix
    totals: Any

    def __init__(self, params: LogisticParams, setup: Setup) -> None:
        super().__init__(params, setup)
        self._half_life = float(params.half_life or 0)

    @classmethod
    def needs(cls, params: LogisticParams) -> Needs:
        return Needs(labels="open", intercept=True, unknowns=True, weights=True, probabilities=True)

    def layout(self, shape: Shape) -> dict[str, Slot]:
        lanes = BELIEFS * (shape.choices if shape.choices > 2 else 1)
        front = min(shape.width, FRONT_SEATS)
        return {
            "table": Slot((shape.width, HEADER + 2 * lanes)),
            "seats": Slot((min(shape.width, SEATS), SEAT_FIELDS)),
            "coupling": Slot((lanes, front, front)),
            "standing": Slot((STANDING_ROWS, BELIEFS)),
            "totals": Slot((1,), TOTALS),
        }

    def grow(self, shape: Shape) -> None:
        before = self.shape
        super().grow(shape)
        if shape.intercept != before.intercept:
            self.table[shape.intercept, [SCALE, MASS, PLACE]] = 1
            self.seats[0, [OCCUPANT, SPREAD]] = shape.intercept + 1, 1 / (SPREADS * INTERCEPT)
            self.seats[0, AGE] = 2  # never a newcomer
            self.totals["taken"] = 1
        if 0 < before.choices <= 2 < shape.choices:  # the shared vector becomes two
            first, second = slice(HEADER, HEADER + 2 * BELIEFS), HEADER + 2 * BELIEFS
            self.table[:, second : second + 2 * BELIEFS] = self.table[:, first]
            self.table[:, HEADER:second:2] *= -1
            self.coupling[BELIEFS : 2 * BELIEFS] = self.coupling[:BELIEFS]

    def restored(self) -> None:
        (seated,) = np.nonzero(self.table[:, PLACE] > 0)
        (held,) = np.nonzero(self.seats[:, OCCUPANT])
        places = set(zip(seated + 1, self.table[seated, PLACE], strict=True))
        if places != set(zip(self.seats[held, OCCUPANT], held + 1, strict=True)):
            raise ValueError("the columns and the seats disagree")
        if self.totals["taken"][0] != held.max(initial=-1) + 1:
            raise ValueError("the count of seats is wrong")
        certainties = self.table[:, HEADER + 1 :: 2]
        if certainties.min(initial=0) < 0 or certainties.max(initial=0) >= 1:
            raise ValueError("a variance is out of range")

    def predict(self, rows: Rows) -> Predictions:
        classes = self.shape.choices
        prediction, scores, log_chances = predict_rows(
            self.table, self.seats, self.standing, self.totals, self._half_life, classes, *rows
        )
        score = scores[:, 1] * 2 if classes == 2 else None
        return Predictions(prediction, log_chances, score, scores, np.exp(log_chances))

    def explain(self, rows: Rows) -> Explanation:
        """A centred column's part is measured from its centre, so an absent one can have one."""
        two = self.shape.choices == 2
        classes = np.ones(rows.size, np.int64) if two else self.predict(rows).prediction.clip(0)
        state = self.table, self.seats, self.standing, self.totals, self._half_life
        terms = Rows(*score_terms(*state, classes, *rows))
        return explain_sum(terms, lambda _, term: term * (2 if two else 1), self.shape.intercept)

    def seconds_per_round(self) -> float:
        lanes, front, _ = self.coupling.shape
        return 1e-6 + 1e-9 * float(lanes * (front**2 + 5 * self.totals["taken"][0]))

    def learn(self, lesson: Lesson) -> Outcomes:
        ticket = lesson.ticket
        predictions, losses, log_chances = learn_rows(
            self.table,
            self.seats,
            self.coupling,
            self.standing,
            self.totals,
            self._half_life,
            self.shape.intercept >= 0,
            *lesson.rows,
            lesson.y,
            _NONE if lesson.weights is None else lesson.weights,
            lesson.known,
            self.shape.choices,
            ticket is not None,
            _NONE if ticket is None else ticket,
        )
        return Outcomes(predictions, losses, np.exp(log_chances))

    def tally(self) -> Tally:
        _, errors, loss, _ = self.totals.item()
        return Tally(int(errors), loss)

    def guarantee(self) -> str:
        if self.setup.labels is not None:
            return self.promise
        return (
            f"{self.promise} A class that was unknown when the prediction was served is charged "
            "ln(n + 1), where n rounds had been learned when its label came."
        )

    def model(self) -> dict[str, Any]:
        table, (_, classes, intercept) = self.table, self.shape
        means = table[:, HEADER::2]
        seats = self.seats[self.seats[:, OCCUPANT] > 0]
        seated = seats[:, OCCUPANT].astype(np.int64) - 1
        if self._half_life:
            kept = np.exp2((table[:, [LAST_SEEN]] - self.totals["rounds"]) / self._half_life)
            kept[seated] = 1
            means = means * kept / (1 - (1 - kept) * table[:, HEADER + 1 :: 2])
        by_belief = means.reshape(len(table), means.shape[1] // BELIEFS, BELIEFS)
        standard = (by_belief * self.standing[BLEND]).sum(axis=2).T
        if classes <= 2:  # the shared vector: no class's, the first's, or the second's lead
            standard = standard * np.array([[], [-1.0], [2.0]][classes]).reshape(-1, 1)
        units = table[:, SCALE].copy()
        units[seated] = seats[:, SPREAD] * SPREADS
        units[units == 0] = np.inf
        with np.errstate(over="ignore", invalid="ignore"):  # a unit may be as small as 5e-324
            weights = standard / units
            if intercept >= 0:
                weights[:, intercept] -= standard[:, seated] @ (seats[:, CENTRE] / units[seated])
        weights = np.nan_to_num(weights) + 0.0
        return {"weights": PerFeature(weights[0] if classes == 2 else weights)}
