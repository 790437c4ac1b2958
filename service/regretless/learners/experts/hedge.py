"""AdaHedge: exponential weights that tune their own rate."""

from math import exp, inf, log
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from regretless.learners.base import Needs, Params, PerFeature, Shape, Slot, Tally
from regretless.learners.kinds import (
    Explanation,
    Lesson,
    Optimiser,
    Outcomes,
    Predictions,
    Regressor,
)
from regretless.learners.linear.contributions import explain_dot
from regretless.numerics.kernels import (
    Columns,
    Floats,
    Ints,
    allocating_subroutine,
    kernel,
    record,
    subroutine,
)
from regretless.numerics.rows import Rows

TOTALS = record("loss", "best_loss", "regret", "gap", "drift")


class HedgeParams(Params):
    loss: Literal["squared", "absolute"] = Field(
        "squared", description="how a forecast is charged for its distance from y"
    )


class Hedge(Regressor[HedgeParams], Optimiser[HedgeParams]):
    """Weigh expert i by exp(-eta L_i), L_i being its total loss, and serve the mean forecast.

    The rate is eta = ln N / Q. Q sums the mixability gaps p.l + ln(p.exp(-eta l)) / eta, and
    while it is 0 the leaders share the weight. For losses of any sign and scale the regret is at
    most 2 Q (de Rooij, van Erven, Grunwald and Koolen, 2014); by convexity the mean forecast
    loses no more than p.l. A late round adds its drift: the served loss less the current one.

    The state is how far each expert is `behind` the leader, which keeps small differences exact
    beside large totals and lets a weight that has underflowed come back.

    >>> from regretless.learners.base import Setup
    >>> learner = Hedge(HedgeParams(), Setup())
    >>> learner.grow(Shape(width=2))
    >>> learner.step(np.array([0.0, 1.0]), None)
    0.5
    >>> learner.point().round(6).tolist(), learner.tally().bound
    ([0.8, 0.2], 1.0)
    """

    name = "hedge"
    kind: ClassVar[Any] = "regressor"
    params_model = HedgeParams
    audit = "forecasts"
    promise = (
        "The regret is exact: the loss of what was served, less that of the best expert. On any "
        "stream, at any scale, it is at most twice the summed mixability gaps, plus the delay "
        "penalty when feedback is late."
    )

    behind: Floats
    totals: Any

    @classmethod
    def needs(cls, params: HedgeParams) -> Needs:
        return Needs(reads="forecasts", vector_field="losses", transforms=False)

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"behind": Slot((shape.width,)), "totals": Slot((1,), TOTALS)}

    def restored(self) -> None:
        if self.totals["gap"][0] < 0 or (self.shape.width and self.behind.min() != 0):
            raise ValueError("the gap is negative or no expert leads")

    def predict(self, rows: Rows) -> Predictions:
        predictions = _predict(self.behind, self.totals, *rows)
        return Predictions(predictions, predictions.reshape(-1, 1))

    def explain(self, rows: Rows) -> Explanation:
        return explain_dot(rows, self.point(), -1)

    def learn(self, lesson: Lesson) -> Outcomes:
        squared = self.params.loss == "squared"
        served = np.empty(0) if lesson.ticket is None else lesson.ticket
        return Outcomes(*_learn(self.behind, self.totals, squared, *lesson.rows, lesson.y, served))

    def point(self) -> Floats:
        return _point(self.behind, self.totals)

    def step(self, vector: Floats, served: Floats | None) -> float:
        return _step(self.behind, self.totals, vector, np.empty(0) if served is None else served)

    def tally(self) -> Tally:
        loss, _, regret, gap, drift = self.totals.item()
        return Tally(
            loss=loss,
            regret=regret,
            regret_kind="exact",
            regret_against="best_fixed",
            bound=2 * gap + drift,
            bound_on="regret",
            bound_status="proved",
            delay_penalty=drift,
        )

    def guarantee(self) -> str:
        return f"{self.promise} Forecasts are charged their {self.params.loss} error."

    def seconds_per_round(self) -> float:
        return 1e-6 + 5e-8 * self.shape.width

    def model(self) -> dict[str, Any]:
        return {
            "weights": PerFeature(self.point()),
            "expert_losses": PerFeature(self.behind + self.totals["best_loss"]),
        }


@subroutine
def _weigh(behind: Floats, gap: float, weights: Floats) -> float:
    """Fill in the weights, and return their sum before normalising, which is at least 1."""
    total, log_experts = 0.0, log(max(len(behind), 1))
    for j in range(len(behind)):
        if gap > 0 and behind[j] > 0:
            weights[j] = exp(-log_experts * (behind[j] / gap))
        else:
            weights[j] = behind[j] == 0
        total += weights[j]
    for j in range(len(behind)):
        weights[j] /= total
    return total


@subroutine
def _mean(weights: Floats, values: Floats) -> float:
    """The weighted mean, which rounding may not take outside the values' range."""
    mean, low, high = 0.0, inf, -inf
    for j in range(len(weights)):
        mean += weights[j] * values[j]
        low, high = min(low, values[j]), max(high, values[j])
    return min(max(mean, low), high) if len(weights) else 0.0


@subroutine
def _spread_out(experts: Columns, values: Floats, forecasts: Floats) -> None:
    forecasts[:] = 0.0
    for k in range(len(experts)):
        forecasts[experts[k]] = values[k]


@allocating_subroutine
def _settle(
    behind: Floats, totals: Any, weights: Floats, losses: Floats, current: float, served: float
) -> None:
    """Charge a round in which the present weights lost `current`. Overwrites `weights`."""
    total = totals[0]
    total.loss += served
    if len(losses) == 0:
        return
    mass = _weigh(behind, total.gap, weights)
    # The mean forecast, once rounded, can lose more than p.l; the gap then has to cover that.
    expected = max(_mean(weights, losses), current)
    least, lead = losses.min(), inf
    for j in range(len(behind)):
        behind[j] += losses[j] - least
        lead = min(lead, behind[j])
    for j in range(len(behind)):
        behind[j] -= lead
    mix = lead
    if total.gap > 0 and len(behind) > 1:
        mix -= total.gap * log(_weigh(behind, total.gap, weights) / mass) / log(len(behind))
    total.gap += max(expected - least - mix, 0.0)
    total.best_loss += least + lead
    total.regret += served - least - lead
    total.drift += served - current


@kernel
def _point(behind: Floats, totals: Annotated[Any, TOTALS]) -> Floats:
    weights = np.empty(len(behind))
    _weigh(behind, totals[0].gap, weights)
    return weights


@kernel
def _step(behind: Floats, totals: Annotated[Any, TOTALS], losses: Floats, served: Floats) -> float:
    weights = np.empty(len(behind))
    _weigh(behind, totals[0].gap, weights)
    current = _mean(weights, losses)
    loss = _mean(served, losses) if len(served) else current
    _settle(behind, totals, weights, losses, current, loss)
    return loss


@kernel
def _predict(
    behind: Floats, totals: Annotated[Any, TOTALS], indptr: Ints, indices: Columns, values: Floats
) -> Floats:
    predictions = np.empty(len(indptr) - 1)
    weights, forecasts = np.empty(len(behind)), np.empty(len(behind))
    _weigh(behind, totals[0].gap, weights)
    for i in range(len(predictions)):
        row = slice(indptr[i], indptr[i + 1])
        _spread_out(indices[row], values[row], forecasts)
        predictions[i] = _mean(weights, forecasts)
    return predictions


@subroutine
def _charge(error: float, squared: bool) -> float:
    return error * error if squared else abs(error)


@kernel
def _learn(
    behind: Floats,
    totals: Annotated[Any, TOTALS],
    squared: bool,
    indptr: Ints,
    indices: Columns,
    values: Floats,
    y: Floats,
    served: Floats,
) -> tuple[Floats, Floats]:
    predictions, charged = np.empty(len(y)), np.empty(len(y))
    weights, forecasts, losses = np.empty(len(behind)), np.empty(len(behind)), np.empty(len(behind))
    for i in range(len(y)):
        row = slice(indptr[i], indptr[i + 1])
        _spread_out(indices[row], values[row], forecasts)
        _weigh(behind, totals[0].gap, weights)
        predictions[i] = _mean(weights, forecasts)
        for j in range(len(behind)):
            losses[j] = _charge(forecasts[j] - y[i], squared)
        current = _charge(predictions[i] - y[i], squared)
        charged[i] = _charge(served[0] - y[i], squared) if len(served) else current
        _settle(behind, totals, weights, losses, current, charged[i])
    return predictions, charged
