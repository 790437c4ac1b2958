"""Logistic regression that needs no step size and no feature scaling."""

from math import exp, log
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from regretless.learners.base import Needs, Params, PerFeature, Setup, Shape, Slot, Tally
from regretless.learners.kinds import Classifier, Explanation, Lesson, Outcomes, Predictions
from regretless.learners.linear import logistic_beliefs, logistic_scaling
from regretless.learners.linear.contributions import explain_sum
from regretless.learners.linear.logistic_beliefs import BELIEFS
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
from regretless.numerics.kernels import (
    Columns,
    Cube,
    Floats,
    Ints,
    Matrix,
    allocating_subroutine,
    kernel,
    record,
    subroutine,
)
from regretless.numerics.rows import Rows

TOTALS = record("rounds", "errors", "loss", "taken")
# The rows of `standing`: each belief's recent log loss and kappa, and its factor in the blend.
_LOSS, _KAPPA, BLEND, STANDING_ROWS = range(4)

_LOSS_KEPT = 0.995  # a round, so that the belief that fell behind can lead again
_WORST_LOSS = 20.0  # so that no single round settles their contest
_HEAVIEST = 200.0  # the most rounds that a weighted one counts for in it: all that it remembers
_KAPPA_SHARE = 0.01  # the least that a round weighs in the recent kappa
_MEMORY = 10_000.0  # the most values that a scale or a centre rests on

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
        "multiplies its loss; a mistake counts once. A class that was unknown when the prediction "
        "was served is charged ln(n + 1), where n rounds had been learned when its label came."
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
        return self.promise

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


@allocating_subroutine
def _entries(seats: Matrix, indptr: Ints) -> tuple[Columns, Floats]:
    """Room for the standardised form of any of these rows."""
    longest = 0
    for i in range(len(indptr) - 1):
        longest = max(longest, indptr[i + 1] - indptr[i])
    return np.empty(len(seats) + longest, np.int32), np.empty(len(seats) + longest)


@subroutine
def _decide(scores: Floats) -> int:
    """The first best class, or -1 of none. Turns the scores into log probabilities."""
    if len(scores) == 0:
        return -1
    best = 0
    for k in range(len(scores)):
        if scores[k] > scores[best]:
            best = k
    logistic_beliefs.log_softmax(scores)
    return best


@kernel
def predict_rows(
    table: Matrix,
    seats: Matrix,
    standing: Matrix,
    totals: Annotated[Any, TOTALS],
    half_life: float,
    classes: int,
    indptr: Ints,
    indices: Columns,
    values: Floats,
) -> tuple[Ints, Matrix, Matrix]:
    count, taken, now = len(indptr) - 1, int(totals[0].taken), totals[0].rounds
    predictions = np.empty(count, np.int64)
    scores, log_chances = np.empty((count, classes)), np.empty((count, classes))
    columns, z = _entries(seats, indptr)
    row_scores = np.empty(max(classes, 2))
    for i in range(count):
        row = slice(indptr[i], indptr[i + 1])
        size = logistic_scaling.standardise(
            table, seats, taken, indices[row], values[row], columns, z
        )
        logistic_beliefs.blended_scores(
            table, standing[BLEND], now, half_life, columns[:size], z, row_scores
        )
        for k in range(classes):
            scores[i, k] = log_chances[i, k] = row_scores[k] + 0.0
        predictions[i] = _decide(log_chances[i])
    return predictions, scores, log_chances


@kernel
def score_terms(
    table: Matrix,
    seats: Matrix,
    standing: Matrix,
    totals: Annotated[Any, TOTALS],
    half_life: float,
    classes: Ints,
    indptr: Ints,
    indices: Columns,
    values: Floats,
) -> tuple[Ints, Columns, Floats]:
    """Sparse rows of each column's part in the score of row i's `classes[i]`."""
    taken, now = int(totals[0].taken), totals[0].rounds
    room = len(classes) * taken + indptr[-1] - indptr[0]
    starts = np.zeros(len(classes) + 1, np.int64)
    listed, terms = np.empty(room, np.int32), np.empty(room)
    columns, z = _entries(seats, indptr)
    scores, filled = np.empty(table.shape[1]), 0
    for i in range(len(classes)):
        row = slice(indptr[i], indptr[i + 1])
        size = logistic_scaling.standardise(
            table, seats, taken, indices[row], values[row], columns, z
        )
        for k in range(size):
            if columns[k] >= 0:
                logistic_beliefs.blended_scores(
                    table, standing[BLEND], now, half_life, columns[k : k + 1], z[k:], scores
                )
                listed[filled], terms[filled] = columns[k], scores[classes[i]]
                filled += 1
        starts[i + 1] = filled
    return starts, listed, terms


@kernel
def learn_rows(
    table: Matrix,
    seats: Matrix,
    coupling: Cube,
    standing: Matrix,
    totals: Annotated[Any, TOTALS],
    half_life: float,
    centred: bool,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    y: Ints,
    weights: Floats,
    known: int,
    classes: int,
    late: bool,
    ticket: Floats,
) -> tuple[Ints, Floats, Matrix]:
    """Each round's prediction, and the loss and log probabilities of what was served."""
    total, vectors = totals[0], len(coupling) // BELIEFS
    memory = min(max(4 * half_life, 100.0), _MEMORY) if half_life > 0 else _MEMORY
    predictions, losses = np.empty(len(y), np.int64), np.empty(len(y))
    log_chances = np.empty((len(y), classes))
    columns, z = _entries(seats, indptr)
    work = np.empty((vectors + 2, max(vectors, FRONT_SEATS)))
    scores, blend = work[vectors], standing[BLEND]
    served = ticket if late else scores[:known]
    for i in range(len(y)):
        row_indices, row_values = (
            indices[indptr[i] : indptr[i + 1]],
            values[indptr[i] : indptr[i + 1]],
        )
        taken = int(total.taken)
        size = logistic_scaling.standardise(
            table, seats, taken, row_indices, row_values, columns, z
        )
        logistic_beliefs.blended_scores(
            table, blend, total.rounds, half_life, columns[:size], z, scores
        )
        predictions[i] = _decide(scores[:known])
        losses[i] = 0.0 - served[y[i]] if y[i] < len(served) else log(total.rounds + 1)
        weight = weights[i] if len(weights) else 1.0
        losses[i] *= weight
        for k in range(classes):
            log_chances[i, k] = served[k] if k < len(served) else -np.inf
        total.errors += predictions[i] != y[i]
        total.loss += losses[i]

        if half_life > 0:
            logistic_beliefs.fade(table, columns[:size], total.rounds, half_life)
        total.rounds += 1
        now = total.rounds
        taken = logistic_scaling.observe(
            table, seats, taken, now, memory, row_indices, row_values, z
        )
        total.taken = logistic_scaling.recentre(table, seats, taken, now, memory, centred, z)
        logistic_beliefs.uncouple_newcomers(coupling, seats, taken)
        taken = int(total.taken)
        size = logistic_scaling.standardise(
            table, seats, taken, row_indices, row_values, columns, z
        )
        front = min(taken, FRONT_SEATS)
        for belief in range(BELIEFS):
            # A heavy round is learned in parts that double, as one long step would overshoot.
            done = loss = kappa = 0.0
            while done < weight:
                part = min(weight - done, max(done, 1.0))
                found = logistic_beliefs.revise(
                    table, coupling, belief, front, columns[:size], z, y[i], part, work
                )
                if done == 0:
                    loss, kappa = found
                done += part
            loss = min(weight, _HEAVIEST) * min(loss, _WORST_LOSS)
            standing[_LOSS, belief] = _LOSS_KEPT * standing[_LOSS, belief] + loss
            share = max(3 / (now + 2), _KAPPA_SHARE)
            standing[_KAPPA, belief] += share * (kappa - standing[_KAPPA, belief])
            blend[belief] = -standing[_LOSS, belief]
        logistic_beliefs.log_softmax(blend)
        for belief in range(BELIEFS):
            blend[belief] = exp(blend[belief]) * standing[_KAPPA, belief]
    return predictions, losses, log_chances
