"""The shapes of the replies that are made from a session's log, for the OpenAPI file."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from regretless.fields import Arm, Point, Time
from regretless.learners.base import Label
from regretless.server.api.schemas.shapes import Counted


class Round(BaseModel):
    round: int | None = Field(None, description="once learned: from 1, in the order of learning")
    id: str | None
    status: Literal["learned", "open", "expired", "cancelled"] | None = Field(
        None, description="in a listing of open rounds, or by id"
    )
    opened_at: Time | None = Field(description="null if it ended unanswered, and that is trimmed")
    learned_at: Time | None = None
    expires_at: Time | None = Field(None, description="while it is open")
    ended_at: Time | None = Field(None, description="if it expired or was cancelled")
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
    next: int | str | None = Field(description="pass as `after` for the next page")
    oldest_round: int = Field(description="where the kept history begins")


class Difference(BaseModel):
    value: float = Field(description="this session's mean loss less the other's")
    interval: tuple[float, float] = Field(description="95%, however often it is read")
    relative: bool = Field(description="in units of the typical loss, where losses are unbounded")


class Comparison(Counted):
    rounds: int = Field(description="on which both have been scored")
    measure: Literal["mistakes", "squared_error", "loss", "negative_reward"]
    loss: dict[str, float | None] = Field(description="each session's mean, by name")
    difference: Difference
    better: str | None = Field(description="a name, once the interval leaves out 0")
    lag: int = Field(description="the source's rounds that the challenger has yet to learn from")
    warnings: list[str]


class Erased(Counted):
    erased: int = Field(description="rounds removed: learned, open, expired or cancelled")
    complete: bool = Field(description="false if rounds no longer kept may have shaped weights")
    followers: list[str] = Field(description="that were erased with it")
    warnings: list[str]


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
