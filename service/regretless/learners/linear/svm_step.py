"""The compiled loops of `Svm`: the Pegasos step, its regret certificate and the running average."""

from math import sqrt
from typing import Annotated, Any

import numpy as np

from regretless.learners.linear.running_length import add_row, length
from regretless.learners.linear.scaled_ball import Flags, Scale, project_step, shrink_and_add
from regretless.numerics.kernels import Columns, Floats, Ints, Matrix, kernel, record, subroutine
from regretless.numerics.prefetch import prefetch_row
from regretless.numerics.rows import dot, squared_norm

TOTALS = record("rounds", "errors", "violations", "loss", "best_loss", "bound", "drift")
# The loss of the average where it is served, and how many rounds that covers. With A the sum of
# the past iterates, `square` is l2 |A|^2 and `overlap` is l2 A.w, which cost a round nothing more.
AVERAGE = record("rounds", "loss", "square", "overlap")
Average = Annotated[Any, AVERAGE]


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
