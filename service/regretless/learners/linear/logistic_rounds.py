"""The compiled loops of `Logistic`: standardise a row, score it, revise the beliefs."""

from math import exp, log
from typing import Annotated, Any

import numpy as np

from regretless.learners.linear import logistic_beliefs, logistic_scaling
from regretless.learners.linear.logistic_beliefs import BELIEFS
from regretless.learners.linear.logistic_scaling import FRONT_SEATS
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

TOTALS = record("rounds", "errors", "loss", "taken")
# The rows of `standing`: each belief's recent log loss and kappa, and its factor in the blend.
_LOSS, _KAPPA, BLEND, STANDING_ROWS = range(4)

_LOSS_KEPT = 0.995  # a round, so that the belief that fell behind can lead again
_WORST_LOSS = 20.0  # so that no single round settles their contest
_HEAVIEST = 200.0  # the most rounds that a weighted one counts for in it: all that it remembers
_KAPPA_SHARE = 0.01  # the least that a round weighs in the recent kappa
_MEMORY = 10_000.0  # the most values that a scale or a centre rests on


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
