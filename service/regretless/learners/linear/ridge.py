"""Online ridge regression, by QR updates."""

from math import ceil, exp2, sqrt
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from regretless.learners.base import (
    Needs,
    Params,
    PerFeature,
    Positive,
    RegretKind,
    Shape,
    Slot,
    Tally,
)
from regretless.learners.kinds import Explanation, Lesson, Outcomes, Predictions, Regressor
from regretless.learners.linear.contributions import explain_dot
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import (
    Columns,
    Cube,
    Floats,
    Ints,
    Matrix,
    kernel,
    record,
    subroutine,
)
from regretless.numerics.rows import Rows, dot

TOTALS = record("loss", "best_loss", "squared_targets", "next_refresh")
# The regret is summed round by round, as one huge target would cancel loss less best_loss to 0.
# `loss` is the part of the total that it covers, and `rounded` the losses whose rounding it holds.
REGRET = record("regret", "loss", "rounded")

_MOST_REFRESHES = 16  # a round; each costs as much as an example
_SWAMPING = 1e10  # losses this many times the regret leave it under six sound digits
_NONE = np.empty(0)


class RidgeParams(Params):
    l2: Positive = Field(1.0, description="the penalty on the squared norm of the weights")
    half_life: Annotated[float, Field(ge=1, le=MAX_MAGNITUDE)] | None = Field(
        None, description="rounds after which an example counts half; by default none fades"
    )


class Ridge(Regressor[RidgeParams]):
    """Serve the w that minimises l2 |w|^2 + sum weight (y - w.x)^2 over the rounds so far.

    Givens rotations fold each example into [z | R], where R is triangular,
    R'R = l2 I + sum x x' and R w = z. Nothing is squared or subtracted, so unscaled features
    keep their digits. What the rotations leave of y, squared, is the rise in that minimum, which
    makes the regret against the best regularised fit exact.

    With `half_life` a second factor fades and is the one served. Its penalty fades too, so a few
    columns a round have theirs topped up: it stays between l2 / 2 and l2, and directions that
    the data has left cannot wind up.

    >>> from regretless.learners.base import Setup
    >>> learner = Ridge(RidgeParams(l2=9.0), Setup())
    >>> learner.grow(Shape(width=1))
    >>> _ = learner.learn(Lesson(Rows.of([4]), np.array([25.0])))
    >>> learner.weights.tolist(), learner.tally().regret
    ([4.0], 400.0)
    """

    name = "ridge"
    params_model = RidgeParams
    audit = "ridge"
    promise = (
        "The regret is against a penalised rival: the squared error of the served predictions, "
        "less the least value of l2 |w|^2 plus squared error that any fixed w has on all the "
        "rounds. Only the rival pays that penalty, so regret against the best unpenalised w is "
        "higher, and far higher if l2 is too large for the features' units. A round's weight "
        "multiplies its squared error on both sides. No bound is claimed."
    )

    factors: Cube
    weights: Floats
    penalties: Floats
    totals: Any
    regret: Any

    @classmethod
    def needs(cls, params: RidgeParams) -> Needs:
        return Needs(intercept=True, weights=True)

    def layout(self, shape: Shape) -> dict[str, Slot]:
        fading = self.params.half_life is not None
        return {
            "factors": Slot((1 + fading, shape.width, 1 + shape.width)),
            "weights": Slot((shape.width,)),
            "penalties": Slot((shape.width * fading,), fill=self.params.l2),
            "totals": Slot((1,), TOTALS),
            "regret": Slot((1,), REGRET, optional=True),
        }

    def grow(self, shape: Shape) -> None:
        new = np.arange(self.shape.width, shape.width)
        super().grow(shape)
        self.factors[:, new, 1 + new] = sqrt(self.params.l2)

    def seconds_per_round(self) -> float:
        width = self.shape.width
        sweeps = 1 + (2 + ceil(width / self._half_life) if self._half_life else 0)
        return 1e-6 + 2e-9 * sweeps * width**2

    def restored(self) -> None:
        if (self.factors[:, :, 1:].diagonal(axis1=1, axis2=2) <= 0).any():
            raise ValueError("a factor is singular")
        if not 0 <= self.totals["next_refresh"][0] <= self.shape.width:
            raise ValueError("the next column to refresh does not exist")
        loss, best_loss, _, _ = self.totals.item()
        if self.regret["loss"][0] != loss:  # saved without this array
            self.regret[0] = loss - best_loss, loss, loss

    @property
    def _half_life(self) -> float:
        """0 for none. Keeping a shorter one's penalties topped up would cost width^3 a round."""
        wanted = self.params.half_life
        return max(float(wanted), self.shape.width / _MOST_REFRESHES) if wanted else 0.0

    def predict(self, rows: Rows) -> Predictions:
        predictions = predict_rows(self.weights, *rows)
        return Predictions(predictions, predictions.reshape(-1, 1))

    def explain(self, rows: Rows) -> Explanation:
        return explain_dot(rows, self.weights, self.shape.intercept)

    def learn(self, lesson: Lesson) -> Outcomes:
        predictions, losses = learn_rows(
            self.factors,
            self.weights,
            self.penalties,
            self.totals,
            self.regret,
            float(self.params.l2),
            self._half_life,
            *lesson.rows,
            lesson.y,
            _NONE if lesson.weights is None else lesson.weights,
            _NONE if lesson.ticket is None else lesson.ticket,
        )
        return Outcomes(predictions, losses)

    def tally(self) -> Tally:
        regret, loss, _ = self.regret.item()
        kind: RegretKind = "estimate" if self._swamped else "exact"
        return Tally(loss=loss, regret=regret, regret_kind=kind, regret_against="best_penalised")

    @property
    def _swamped(self) -> bool:
        regret, _, rounded = self.regret.item()
        return bool(rounded > _SWAMPING * abs(regret))

    def guarantee(self) -> str:
        said = [self.promise]
        if self._half_life:
            said.append(
                f"The served weights forget with a half-life of {self._half_life:g} rounds (never "
                f"less than the number of columns over {_MOST_REFRESHES}) while that w does not, "
                "so the regret turns negative when the world changes."
            )
        if self._swamped:
            said.append("The regret is an estimate, as losses far larger have rounded it.")
        return " ".join(said)

    def model(self) -> dict[str, Any]:
        return {"weights": PerFeature(self.weights)}


@kernel
def predict_rows(weights: Floats, indptr: Ints, indices: Columns, values: Floats) -> Floats:
    predictions = np.empty(len(indptr) - 1)
    for i in range(len(predictions)):
        predictions[i] = dot(weights, indices, values, indptr[i], indptr[i + 1])
    return predictions


@subroutine
def _fold_in(factor: Matrix, example: Floats) -> float:
    """Rotate [y | x] into [z | R], which zeroes `example`. Returns what was left of y."""
    for j in range(len(factor)):
        pivot, entry = factor[j, 1 + j], example[1 + j]
        if entry == 0:
            continue
        length = sqrt(pivot * pivot + entry * entry)
        cos, sin = pivot / length, entry / length
        factor[j, 1 + j], example[1 + j] = length, 0.0
        a, b = factor[j, 0], example[0]
        factor[j, 0], example[0] = cos * a + sin * b, cos * b - sin * a
        row, rest = factor[j, 2 + j :], example[2 + j :]
        for k in range(len(row)):
            a, b = row[k], rest[k]
            row[k], rest[k] = cos * a + sin * b, cos * b - sin * a
    residual, example[0] = example[0], 0.0
    return float(residual)


@subroutine
def _fade(
    factor: Matrix, penalties: Floats, example: Floats, l2: float, half_life: float, column: int
) -> int:
    """Age the factor a round and top up the penalties from `column` on. Returns the next one."""
    root, width = exp2(-0.5 / half_life), len(factor)
    for j in range(width):
        penalties[j] *= root * root
        factor[j, 0] *= root
        for k in range(1 + j, 1 + width):
            # Subnormal numbers are slow, and would never fade the rest of the way.
            factor[j, k] = factor[j, k] * root if abs(factor[j, k]) > 1e-290 else 0.0
    for _ in range(ceil(width / half_life)):
        column %= width
        example[1 + column] = sqrt(max(l2 - penalties[column], 0.0))
        penalties[column] = l2
        _fold_in(factor, example)
        column += 1
    return column


@subroutine
def _solve(factor: Matrix, weights: Floats, limit: float) -> None:
    for j in range(len(weights) - 1, -1, -1):
        remainder = factor[j, 0]
        for k in range(j + 1, len(weights)):
            remainder -= factor[j, 1 + k] * weights[k]
        weights[j] = min(max(remainder / factor[j, 1 + j], -limit), limit)


@kernel
def learn_rows(
    factors: Cube,
    weights: Floats,
    penalties: Floats,
    totals: Annotated[Any, TOTALS],
    regret: Annotated[Any, REGRET],
    l2: float,
    half_life: float,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    y: Floats,
    round_weights: Floats,
    served: Floats,
) -> tuple[Floats, Floats]:
    total, excess = totals[0], regret[0]
    predictions, losses = np.empty(len(y)), np.empty(len(y))
    example = np.zeros(1 + len(weights))
    for i in range(len(y)):
        predictions[i] = dot(weights, indices, values, indptr[i], indptr[i + 1])
        weight = round_weights[i] if len(round_weights) else 1.0
        root = sqrt(weight)
        losses[i] = (root * (y[i] - (served[0] if len(served) else predictions[i]))) ** 2
        total.loss += losses[i]
        total.squared_targets += weight * y[i] * y[i]
        if half_life > 0:
            column = int(total.next_refresh)
            total.next_refresh = _fade(factors[1], penalties, example, l2, half_life, column)
        for copy in range(len(factors)):
            example[0], empty = root * y[i], True
            for k in range(indptr[i], indptr[i + 1]):
                example[1 + indices[k]] = root * values[k]
                empty = empty and values[k] == 0
            residual = _fold_in(factors[copy], example)
            if copy == 0:
                total.best_loss += residual * residual
                excess.regret += losses[i] - residual * residual
                excess.rounded += 0.0 if empty else losses[i]
                excess.loss = total.loss
        # The minimiser does no worse than w = 0, so only rounding could take it past this limit.
        _solve(factors[-1], weights, sqrt(max(4 * total.squared_targets, 1.0) / l2))
    return predictions, losses
