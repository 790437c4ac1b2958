"""Online projected gradient descent."""

from math import sqrt
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from regretless.learners.base import (
    Learner,
    Needs,
    Number,
    Params,
    PerFeature,
    Positive,
    Setup,
    Shape,
    Slot,
    Tally,
)
from regretless.learners.kinds import (
    Classifier,
    Explanation,
    Lesson,
    Optimiser,
    Outcomes,
    Predictions,
    Regressor,
)
from regretless.learners.linear.contributions import explain_dot
from regretless.learners.linear.descent_step import (
    DOMAINS,
    LOSSES,
    SETTINGS,
    TOTALS,
    current_point,
    descend,
    score_rows,
)
from regretless.learners.linear.running_length import SUMS
from regretless.learners.linear.scaled_ball import Flags, ball_layout, check_ball
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import Columns, Floats, Matrix
from regretless.numerics.rows import Rows

_Side = Number | Annotated[list[Number], Field(min_length=1, fail_fast=True)]

_ON_TIME = np.empty(0)


class Ball(Params):
    type: Literal["ball"]
    radius: Positive = Field(1.0, description="the largest Euclidean norm of a point")

    def diameter(self, width: int) -> float:
        return 2 * self.radius


class Box(Params):
    type: Literal["box"]
    low: _Side = Field(description="the least value of every coordinate, or of each")
    high: _Side = Field(description="the greatest value of every coordinate, or of each")

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if len({len(side) for side in (self.low, self.high) if isinstance(side, list)}) > 1:
            raise ValueError("low and high must have the same length")
        low, high = self.sides()
        if (low > high).any():
            raise ValueError("low must not be above high in any coordinate")
        if (high - low).max() < 1 / MAX_MAGNITUDE:
            raise ValueError("high must be above low in some coordinate, by at least 1e-30")
        return self

    @property
    def width(self) -> int | None:
        """The number of coordinates, if a list fixes it."""
        return next((len(side) for side in (self.low, self.high) if isinstance(side, list)), None)

    def sides(self) -> Matrix:
        """The rows low and high, with one column if every coordinate is alike."""
        return np.array(np.broadcast_arrays(np.atleast_1d(self.low), self.high), np.float64)

    def diameter(self, width: int) -> float:
        low, high = self.sides()
        return sqrt(np.square(high - low).sum() * (1 if self.width else width))


class Simplex(Params):
    type: Literal["simplex"]

    def diameter(self, width: int) -> float:
        return sqrt(2)


Domain = Annotated[Ball | Box | Simplex, Field(discriminator="type")]


class GradientDescentParams(Params):
    domain: Domain = Field(
        Ball(type="ball"), description="where the point may lie; it starts at the centre"
    )
    loss: Literal["linear", "squared", "absolute", "hinge", "logistic"] = Field(
        "linear", description='with "linear", an update gives the gradient of any convex cost'
    )
    eta: Positive | None = Field(None, description="a fixed rate, in place of the adaptive one")
    max_gradient: Positive | None = Field(
        None, description="the largest norm of a gradient; with horizon it sets a fixed rate"
    )
    horizon: int | None = Field(None, ge=1, le=10**15, description="the number of rounds planned")

    @model_validator(mode="after")
    def _one_rate(self) -> Self:
        if (self.max_gradient is None) != (self.horizon is None):
            raise ValueError("give max_gradient and horizon together, or neither to adapt the rate")
        if self.eta is not None and self.horizon is not None:
            raise ValueError("give eta, or max_gradient and horizon, not both")
        return self


class _Descent(Learner[GradientDescentParams]):
    """What every loss shares. The loss decides which kind of learner wraps it."""

    name = "gradient_descent"
    params_model = GradientDescentParams
    audit = "descent"
    promise = (
        "Regret against the best fixed point of the domain is at most 1.5 times its diameter times "
        "the root of the summed squared gradients, on any stream (proved)."
    )

    stored: Floats
    live: Columns
    is_live: Flags
    scale: Any
    gradient_sum: Floats
    sums: Floats
    totals: Any

    def __init__(self, params: GradientDescentParams, setup: Setup) -> None:
        super().__init__(params, setup)
        domain = params.domain
        self._sides = domain.sides() if isinstance(domain, Box) else np.zeros((2, 1))

    @classmethod
    def variant(cls, params: GradientDescentParams) -> type[Learner[GradientDescentParams]]:
        if params.loss == "linear":
            return GradientDescent
        return DescentClassifier if params.loss in ("hinge", "logistic") else DescentRegressor

    @classmethod
    def needs(cls, params: GradientDescentParams) -> Needs:
        domain, linear = params.domain, params.loss == "linear"
        # Only a ball keeps its centre and its diameter as coordinates are added.
        may_grow = isinstance(domain, Ball) and not linear
        return Needs(
            labels="binary" if cls.variant(params) is DescentClassifier else "none",
            dimension="optional" if may_grow else "positional",
            width=domain.width if isinstance(domain, Box) else None,
            transforms=not linear,
            vector_field="gradient" if linear else None,
            probabilities=params.loss == "logistic",
        )

    def layout(self, shape: Shape) -> dict[str, Slot]:
        domain = self.params.domain
        centre = 1 / max(1, shape.width) if isinstance(domain, Simplex) else 0.0
        return {
            "stored": Slot((shape.width,), fill=centre),
            **ball_layout(shape.width if isinstance(domain, Ball) else 0),
            "gradient_sum": Slot((shape.width,)),
            "sums": SUMS,
            "totals": Slot((1,), TOTALS),
        }

    def grow(self, shape: Shape) -> None:
        super().grow(shape)
        params = self.params
        self._diameter = params.domain.diameter(max(1, shape.width))
        self._eta = params.eta
        if params.max_gradient and params.horizon:
            self._eta = self._diameter / (params.max_gradient * sqrt(params.horizon))
        codes = DOMAINS[params.domain.type], LOSSES[params.loss]
        self._settings = np.array([(*codes, self._diameter, self._eta or 0.0)], SETTINGS)

    def seconds_per_round(self) -> float:
        visits_every_column = self.params.domain.type == "simplex" or self.params.loss == "linear"
        return 1e-6 + 3e-8 * self.shape.width * visits_every_column

    def restored(self) -> None:
        check_ball(self.live, self.is_live, self.scale)

    def tally(self) -> Tally:
        errors, loss, played, best, drift, root = self.totals.item()
        diameter, eta = self._diameter, self._eta
        bound = diameter**2 / (2 * eta) + eta * root * root / 2 if eta else 1.5 * diameter * root
        return Tally(
            model_errors=int(errors) if self.kind == "classifier" else None,
            loss=loss,
            regret=played - best + drift,
            regret_kind="exact" if self.kind == "optimiser" else "upper_bound",
            regret_against="best_fixed",
            bound=bound + drift,
            bound_on="regret",
            bound_status="proved",
            delay_penalty=drift,
        )

    def guarantee(self) -> str:
        meaning = (
            "is exact for costs linear in the point, and an upper bound for any convex costs with "
            "these gradients"
            if self.kind == "optimiser"
            else f"is that of the {self.params.loss} loss's tangents, never below the true one"
        )
        bound = (
            f"D^2 / (2 eta) + eta S / 2 with eta = {self._eta:.6g}"
            if self._eta
            else "1.5 D sqrt(S)"
        )
        return (
            f"Regret, against the best fixed point of the {self.params.domain.type}, {meaning}. "
            f"On any stream it is at most {bound}, where D = {self._diameter:.6g} is the diameter "
            "and S sums the squared norms of the gradients, plus delay_penalty for late feedback."
        )

    def model(self) -> dict[str, Any]:
        return {"weights": PerFeature(self.point())}

    def point(self) -> Floats:
        return current_point(self.stored, self.scale, self._sides, self._settings)

    def explain(self, rows: Rows) -> Explanation:
        return explain_dot(rows, self.point(), self.shape.intercept)

    def _scores(self, rows: Rows) -> Floats:
        return score_rows(self.stored, self.scale, self._sides, self._settings, *rows)

    def _descend(self, rows: Rows, y: Floats, ticket: Floats | None) -> tuple[Floats, Floats]:
        return descend(
            self.stored,
            self.scale,
            self._sides,
            self._settings,
            self.live,
            self.is_live,
            self.gradient_sum,
            self.sums,
            self.totals,
            _ON_TIME if ticket is None else ticket,
            *rows,
            y,
        )


class GradientDescent(_Descent, Optimiser[GradientDescentParams]):
    """Step against the gradient g and project back onto a convex set of diameter D.

    With S the sum of |g|^2 so far, the rate D / sqrt(S) has regret at most 1.5 D sqrt(S) at all
    times, and a fixed rate eta at most D^2 / (2 eta) + eta S / 2 (Zinkevich, 2003).

    >>> params = GradientDescentParams(domain=Box(type="box", low=0, high=1))
    >>> learner = GradientDescent(params, Setup(dimension=1))
    >>> learner.grow(Shape(width=1))
    >>> learner.step(np.array([2.0]), None), learner.point().tolist()
    (1.0, [0.0])
    >>> learner.tally().regret, learner.tally().bound
    (1.0, 3.0)
    """

    def step(self, vector: Floats, served: Floats | None) -> float:
        size = len(vector)
        row = Rows(np.array([0, size]), np.arange(size, dtype=np.int32), vector)
        # A running sum adds in the kernel's order, so an unmoved point has no drift at all.
        ticket = None if served is None else np.cumsum(served * vector)[-1:]
        return float(self._descend(row, np.zeros(1), ticket)[1][0])


class DescentRegressor(_Descent, Regressor[GradientDescentParams]):
    """Gradient descent on (w.x - y)^2 or |w.x - y|."""

    def predict(self, rows: Rows) -> Predictions:
        score = self._scores(rows)
        return Predictions(score, tickets=score[:, None].copy())

    def learn(self, lesson: Lesson) -> Outcomes:
        return Outcomes(*self._descend(lesson.rows, lesson.y, lesson.ticket))


class DescentClassifier(_Descent, Classifier[GradientDescentParams]):
    """Gradient descent on max(0, 1 - y w.x) or ln(1 + exp(-y w.x))."""

    def predict(self, rows: Rows) -> Predictions:
        score = self._scores(rows)
        return Predictions(
            (score > 0).astype(np.int64),
            tickets=score[:, None].copy(),
            score=score,
            probabilities=_probabilities(score) if self.params.loss == "logistic" else None,
        )

    def learn(self, lesson: Lesson) -> Outcomes:
        score, loss = self._descend(lesson.rows, 2.0 * lesson.y - 1.0, lesson.ticket)
        served = score if lesson.ticket is None else lesson.ticket
        probabilities = _probabilities(served) if self.params.loss == "logistic" else None
        return Outcomes((score > 0).astype(np.int64), loss, probabilities)


def _probabilities(score: Floats) -> Matrix:
    with np.errstate(under="ignore"):
        both: Matrix = np.exp(-np.logaddexp(0.0, np.stack([score, -score], axis=1)))
    return both
