"""The shapes of the replies that are made from a session's log, for the OpenAPI file."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from regretless.api.schemas.shapes import Counted
from regretless.fields import Arm, Point, Time
from regretless.learners.base import Label


class Round(BaseModel):
    round: int = Field(description="from 1, in the order of learning")
    id: str | None
    opened_at: Time
    learned_at: Time
    x: Any = None
    y: Label | float | None = None
    gradient: Point | None = None
    losses: Point | None = None
    prediction: Label | float | None = None
    mistake: bool | None = None
    loss: float | None = None
    arms: list[Arm] | None = Field(None, description="those on offer, where it was not all")
    arm: Arm | None = None
    probability: float | None = None
    reward: float | None = None
    best_reward: float | None = None
    source: Literal["reward", "default", "elsewhere"] | None = None


class Rounds(Counted):
    rounds: list[Round]
    next: int | None = Field(description="pass as `after` for the next page")
    oldest_round: int = Field(description="where the kept history begins")


class Comparator(BaseModel):
    loss: float
    weights: Point | list[Point] | None = None
    intercept: float | list[float] | None = None
    labels: list[Label] | None = None
    hinge_loss: float | None = None
    norm: float | None = None
    expert: int | str | None = None
    hypothesis: int | None = None
    disjunction: list[int] | None = None


class Audit(Counted):
    from_round: int
    to_round: int
    measure: Literal["loss", "mistakes"] = Field(description="the unit of loss, regret and gap")
    loss: float = Field(description="of what was served in these rounds")
    model_errors: int | None
    comparator: Comparator
    regret: float = Field(description="loss less the comparator's")
    regret_kind: Literal["exact", "lower_bound"]
    gap: float = Field(description="how much more the regret against the very best can be")
    bound: float | None
    bound_on: Literal["model_errors", "regret"] | None
    bound_status: Literal["proved", "conditional", "expected", "violated"] | None
    explanation: str


class Estimate(BaseModel):
    value: float = Field(description="mean reward a round")
    interval: tuple[float, float] = Field(description="95%")


class Evaluation(Counted):
    from_round: int
    to_round: int
    ips: Estimate
    snips: Estimate
    effective_samples: float
    logged_value: float = Field(description="the mean reward that these rounds really earned")
    warnings: list[str]
