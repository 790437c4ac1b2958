"""The shapes of replies about sessions, for the OpenAPI file.

Replies are written straight to JSON; the contract tests hold them to these shapes.
"""

from typing import Any, Literal

from pydantic import BaseModel, Field

from regretless.fields import Arm, Point, Time
from regretless.learners.base import Kind, Label
from regretless.session.counter import Counter


class Counted(BaseModel):
    counter: Counter


class Cancelled(Counted):
    id: str
    status: Literal["cancelled"]


class Quality(BaseModel):
    """The headline of a report's `recent`, as of at most 250 rounds ago."""

    rounds: int
    metric: str = Field(description="error_rate, mae, mean_loss or mean_reward")
    value: float | None
    baseline: float | None = Field(description="for rewards, an estimate of uniform choice's")
    drifting: bool = Field(description="whether these rounds raised an alarm")
    warnings: int = Field(description="how many the report has")


class SessionSummary(Counted):
    name: str
    algorithm: str
    kind: Kind
    created_at: Time
    following: str | None = Field(None, description="the session whose rounds this one receives")
    lag: int | None = Field(None, description="how many of those rounds it has yet to learn from")


class Features(BaseModel):
    dimension: int | None
    normalize: Literal["none", "unit"]
    intercept: bool
    text: list[str]
    categories: list[str]
    time: list[str]
    ignore: list[str]
    hash_after: int | None
    infer: bool


class Feedback(BaseModel):
    wait_seconds: float
    default_reward: float | None
    default_label: Label | float | None
    rewards: Literal["first", "sum"]


class History(BaseModel):
    max_mb: float


class Session(SessionSummary):
    followers: list[str] | None = Field(None, description="its challengers, where it has any")
    params: dict[str, Any]
    labels: list[Label] | None
    arms: list[Arm] | None
    retired_arms: list[Arm] | None
    features: Features
    feedback: Feedback
    threshold: float | None
    seed: int
    history: History
    guarantee: str


class ListedSession(SessionSummary):
    updated_at: Time = Field(description="of the last call that changed it")
    quality: Quality | None = Field(description="its report in brief")


class Sessions(BaseModel):
    sessions: list[ListedSession]
    total: int = Field(description="how many match the search, on all pages")
    next: str | None = Field(description="pass as `after` for the next page")


class ArmRecord(BaseModel):
    arm: Arm
    pulls: float
    mean: float | None
    retired: bool


class Model(Counted):
    labels: list[Label] | None = None
    weights: Point | list[Point] | None = None
    intercept: float | list[float] | None = None
    average_weights: Point | None = None
    alive: int | None = None
    arms: list[ArmRecord] | None = None


class Columns(Counted):
    columns: dict[str, Literal["number", "category", "time"]]
    open_labels: bool


class CurvePoint(Counter):
    time: Time


class Curve(Counted):
    points: list[CurvePoint]


class Algorithm(BaseModel):
    name: str
    kind: Kind
    params: dict[str, Any] = Field(description="a JSON schema")
    guarantee: str


class Algorithms(BaseModel):
    algorithms: list[Algorithm]


class Problem(BaseModel):
    type: str
    title: str
    status: int
    code: str
    detail: str
    row: int | None = Field(None, description="the round at fault in a batch, from 0")
    line: int | None = Field(None, description="the line at fault in a file, from 1")
    cause: str | None = Field(None, description="the detail without its row or line")
    limit: str | None = Field(None, description="the limit that was passed")
