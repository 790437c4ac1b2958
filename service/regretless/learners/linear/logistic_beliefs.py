"""Gaussian beliefs about logistic weights, updated by assumed-density filtering.

There is one belief for each of `PRIORS`, each with a weight vector for every class; two classes
share one vector, which the first takes negated. Vector v's belief under prior e is *lane*
v * len(PRIORS) + e. A lane holds two numbers in each column's row of the table: the weight's
mean, and its certainty, 1 - variance / prior. `coupling[lane]` holds the covariances between
front seats, as shares of the prior and with a zero diagonal; all others are taken to be 0.
"""

from math import exp, exp2, log, pi, sqrt

from regretless.learners.linear.logistic_scaling import AGE, HEADER, LAST_SEEN, PLACE
from regretless.numerics.kernels import Columns, Cube, Floats, Matrix, subroutine

PRIORS = (0.5, 32.0)  # a weight's variance before any evidence: cautious, and bold
BELIEFS = len(PRIORS)
_MOST_CERTAIN = 1 - 1e-12


@subroutine
def blended_scores(
    table: Matrix,
    blend: Floats,
    now: float,
    half_life: float,
    columns: Columns,
    z: Floats,
    scores: Floats,
) -> None:
    """Each class's score after round `now`, with the beliefs weighted by `blend`."""
    vectors = (table.shape[1] - HEADER) // (2 * BELIEFS)
    for vector in range(vectors):
        scores[vector] = 0.0
    for i in range(len(columns)):
        column = columns[i]
        if column < 0:
            continue
        kept = 1.0
        if half_life > 0 and table[column, PLACE] <= 0:
            kept = exp2((table[column, LAST_SEEN] - now) / half_life)
        for vector in range(vectors):
            for belief in range(BELIEFS):
                field = HEADER + 2 * (vector * BELIEFS + belief)
                mean = table[column, field]
                if kept < 1:
                    mean *= kept / (1 - (1 - kept) * table[column, field + 1])
                scores[vector] += blend[belief] * mean * z[i]
    if vectors == 1:
        scores[0], scores[1] = -scores[0], scores[0]


@subroutine
def fade(table: Matrix, columns: Columns, now: float, half_life: float) -> None:
    """Discount these columns' evidence, so that their beliefs relax towards the prior.

    Each fades by one round, and one without a seat also by those that it missed up to `now`.
    """
    for column in columns:
        if column < 0:
            continue
        missed = now - table[column, LAST_SEEN] if table[column, PLACE] <= 0 else 0.0
        kept = exp2(-(1 + missed) / half_life)
        for field in range(HEADER, table.shape[1], 2):
            factor = kept / (1 - (1 - kept) * table[column, field + 1])
            table[column, field] *= factor
            table[column, field + 1] *= factor


@subroutine
def uncouple_newcomers(coupling: Cube, seats: Matrix, taken: int) -> None:
    """Forget the covariances of the front seats that have just been freed or begun afresh."""
    for seat in range(min(taken, coupling.shape[1])):
        if seats[seat, AGE] <= 1:
            for lane in range(len(coupling)):
                for other in range(coupling.shape[1]):
                    coupling[lane, seat, other] = coupling[lane, other, seat] = 0.0


@subroutine
def log_softmax(scores: Floats) -> None:
    top = scores[0]
    for score in scores:
        top = max(top, score)
    total = 0.0
    for score in scores:
        total += exp(score - top)
    for k in range(len(scores)):
        scores[k] = scores[k] - top - log(total)


@subroutine
def revise(
    table: Matrix,
    coupling: Cube,
    belief: int,
    front: int,
    columns: Columns,
    z: Floats,
    y: int,
    weight: float,
    work: Matrix,
) -> tuple[float, float]:
    """Condition one belief on the label. Returns its log loss and its moderation, kappa.

    With m the mean scores and s^2 the variance of the true class's lead over its best rival,
    the label has about the chance p = softmax(kappa m), kappa = (1 + pi s^2 / 8)^(-1/2) (MacKay).
    Matching moments then adds kappa (y - p) S z to a class's mean and takes
    kappa^2 p (1 - p) S z z' S from its covariance S. A `weight` scales both as it would for that
    many copies of a Gaussian observation.

    `work` has a row for each vector, for the front seats' part of S z, and two more.
    """
    prior, vectors = PRIORS[belief], len(coupling) // BELIEFS
    classes = max(vectors, 2)
    scores, variances = work[vectors, :classes], work[vectors + 1]
    # Sizes that are asserted once need no check in the loops, which can then be vectorised.
    assert front <= coupling.shape[2] and front <= work.shape[1]
    for vector in range(vectors):
        lane = vector * BELIEFS + belief
        field = HEADER + 2 * lane
        score = variance = 0.0
        for i in range(len(columns)):
            if columns[i] >= 0:
                score += table[columns[i], field] * z[i]
                variance += (1 - table[columns[i], field + 1]) * z[i] * z[i]
        for i in range(front):
            work[vector, i] = 0.0
        for i in range(front):
            value = z[i]
            for j in range(front if value != 0 else 0):
                work[vector, j] += coupling[lane, i, j] * value
        for i in range(front):
            variance += work[vector, i] * z[i]
        scores[vector], variances[vector] = score, prior * max(variance, 0.0)
    if vectors == 1:
        scores[0], scores[1], variances[1] = -scores[0], scores[0], variances[0]

    rival = 1 if y == 0 else 0
    for k in range(classes):
        if k != y and scores[k] > scores[rival]:
            rival = k
    kappa = 1 / sqrt(1 + pi / 8 * (variances[y] + variances[rival]))
    for k in range(classes):
        scores[k] *= kappa
    log_softmax(scores)

    for vector in range(vectors):
        lane, k = vector * BELIEFS + belief, vector if vectors > 1 else 1
        field = HEADER + 2 * lane
        p = exp(scores[k])
        step = prior * kappa * ((y == k) - p)
        curvature = kappa * kappa * p * (1 - p) * (1 if vectors > 1 else 2)
        # A third class may be far less certain than the two that set kappa: keep S positive.
        shrink = prior * curvature / max(1.0, curvature * variances[k] / 0.9)
        copies = weight / (1 + (weight - 1) * shrink / prior * variances[k])
        step, shrink = step * copies, shrink * copies
        for i in range(len(columns)):
            column = columns[i]
            if column < 0:
                continue
            certainty = table[column, field + 1]
            gain = (1 - certainty) * z[i]
            if i < front:
                gain = work[vector, i] = gain + work[vector, i]
            table[column, field] += step * gain
            table[column, field + 1] = min(certainty + shrink * gain * gain, _MOST_CERTAIN)
        for i in range(front):
            gain = work[vector, i]
            for j in range(front):
                coupling[lane, i, j] -= shrink * (gain * work[vector, j])
            coupling[lane, i, i] = 0.0
    return -scores[y], kappa
