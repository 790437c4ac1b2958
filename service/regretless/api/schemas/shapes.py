"""The shapes of requests and replies, for the OpenAPI file.

Rounds are checked by `inputs`, the same way for every format, and replies are written straight
to JSON; the contract tests hold both to these shapes.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from regretless.learners.base import Kind, Label, Number
from regretless.sessions.state.config import Strict
from regretless.sessions.state.counter import Counter

Id = Annotated[str, Field(min_length=1)] | int
Arm = int | str
Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
Vector = list[Number] | dict[str, Number]
X = Annotated[
    list[Number | Label] | dict[str, Number | bool | str | None] | int,
    Field(
        description="a list of numbers or its sparse form, named features, experts' votes, "
        "or a point's index"
    ),
]
Point = list[float] | dict[str, float]


def _example(**fields: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Predict(Strict):
    model_config = _example(x=[1, 2])

    x: X | None = None
    id: Id | None = Field(None, description="opens a round that an update settles later")


class Update(Strict):
    model_config = _example(x=[1, 2], y=1)

    x: X | None = Field(None, description="may be left out when settling an open round")
    y: Label | Number | None = None
    id: Id | None = None
    gradient: Vector | None = Field(None, description="gradient_descent with linear loss")
    losses: Vector | None = Field(None, description="hedge: each expert's loss")


class Pull(Strict):
    model_config = _example(id="visit-1")

    id: Id | None = Field(None, description="generated if absent")
    arms: list[Arm] | None = Field(None, description="those allowed now")
    x: X | None = None


class Reward(Strict):
    model_config = _example(id="visit-1", reward=1)

    reward: Number
    id: Id | None = None
    best_reward: Number | None = Field(None, description="what the best arm would have paid")
    arm: Arm | None = Field(None, description="for a pull made elsewhere")
    x: X | None = None
    probability: Annotated[float, Field(gt=0, le=1)] | None = None
    time: Time | float | None = None


class Counted(BaseModel):
    counter: Counter


class Predicted(Counted):
    prediction: Label | float | Point | None
    id: Id | None
    labels: list[Label] | None = None
    score: float | None = None
    scores: list[float] | None = None
    probabilities: list[float] | None = None


class Updated(Counted):
    prediction: Label | float | Point | None = Field(description="as served, before learning")
    id: Id | None
    mistake: bool | None = None
    loss: float | None = None


class Pulled(Counted):
    id: Id
    arm: Arm
    probability: float


class Rewarded(Counted):
    id: Id | None
    arm: Arm
    status: Literal["learned", "held"]
    learn_at: Time | None


def _each_as_list(model: type[BaseModel], *once: str) -> dict[str, Any]:
    return {
        name: (field.annotation if name in once else list[field.annotation] | None, None)  # type: ignore[name-defined]
        for name, field in model.model_fields.items()
        if name != "counter"
    }


def batch_of(request: type[BaseModel]) -> type[BaseModel]:
    count = (Annotated[int, Field(ge=0)] | None, Field(None, description="if no field is given"))
    fields: dict[str, Any] = _each_as_list(request) | {"count": count}
    return create_model(f"{request.__name__}Batch", __base__=Strict, **fields)


def replies_of(reply: type[BaseModel]) -> type[BaseModel]:
    fields: dict[str, Any] = _each_as_list(reply, "labels") | {"count": (int, ...)}
    return create_model(f"{reply.__name__}Batch", __base__=Counted, **fields)


class Cancelled(Counted):
    id: str
    status: Literal["cancelled"]


class SessionSummary(Counted):
    name: str
    algorithm: str
    kind: Kind
    created_at: Time


class Features(BaseModel):
    dimension: int | None
    normalize: Literal["none", "unit"]
    intercept: bool
    text: list[str]


class Feedback(BaseModel):
    wait_seconds: float
    default_reward: float | None


class History(BaseModel):
    max_mb: float


class Session(SessionSummary):
    following: str | None = Field(None, description="the session whose rounds this one receives")
    lag: int | None = Field(None, description="how many of those rounds it has yet to learn from")
    params: dict[str, Any]
    labels: list[Label] | None
    arms: list[Arm] | None
    retired_arms: list[Arm] | None
    features: Features
    feedback: Feedback
    seed: int
    history: History
    guarantee: str


class ListedSession(SessionSummary):
    updated_at: Time = Field(description="of the last call that changed it")
    quality: dict[str, Any] | None = Field(description="its report in brief")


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
    limit: str | None = Field(None, description="the limit that was passed")
