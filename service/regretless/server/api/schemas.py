"""The shapes of requests and replies, for the OpenAPI file.

Replies are written straight to JSON; the contract tests hold them to these shapes.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from regretless import fields
from regretless.features.batch import DateOrder
from regretless.fields import VERBS, Arm, Point, Time, Verb
from regretless.learners.base import Kind, Label
from regretless.reports.classifier import MOST_CONFUSED
from regretless.reports.drift import MOST_ALARMS
from regretless.server.api.grants import Access
from regretless.session.counter import Counter
from regretless.session.validation import Strict

_COUNT = Annotated[int, Field(ge=0)] | None, Field(None, description="if no field is given")
_WARNINGS = list[str] | None, Field(None, description="accepted, but probably a slip")


class Counted(BaseModel):
    counter: Counter


class Cancelled(Counted):
    id: str
    status: Literal["cancelled"]


class RowError(BaseModel):
    row: int = Field(description="its position in the request, from 0")
    line: int | None = Field(None, description="in a text file, from 1")
    code: str
    detail: str


_ERRORS = list[RowError] | None, Field(None, description="with on_error=skip, the rows left out")


class Gain(BaseModel):
    value: float = Field(description="reward a round, less that of the baseline")
    interval: tuple[float, float] = Field(description="95%")


class Quality(BaseModel):
    """The headline of a report's `recent`, as of at most 250 rounds ago."""

    rounds: int
    metric: str = Field(description="error_rate, mae, mean_loss or mean_reward")
    value: float | None
    baseline: float | None = Field(description="for rewards, an estimate of uniform choice's")
    gain: Gain | None = Field(None, description="for rewards, over the session's whole life")
    drifting: bool = Field(description="whether these rounds raised an alarm")
    warnings: int = Field(description="how many the report has")


class SessionSummary(Counted):
    name: str
    algorithm: str
    kind: Kind
    created_at: Time
    following: str | None = Field(None, description="the session whose rounds this one receives")
    lag: int | None = Field(None, description="how many of those rounds it has yet to learn from")


class Window(BaseModel):
    by: str
    over: str
    of: list[str]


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
    dates: DateOrder | None
    windows: list[Window]
    clock: str | None
    window_mb: int
    embed: list[str]
    embedding_model: str | None = Field(description="its name, and after @ a digest of its files")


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


class KnownField(BaseModel):
    path: list[str] = Field(description="its name, after those of the objects that hold it")
    holds: Literal["number", "category", "text", "time", "list"]
    categories: list[str] | None = Field(None, description="the first 1,000")
    partial: bool | None = Field(None, description="whether it may have had others")


class Columns(Counted):
    columns: dict[str, Literal["number", "category", "time"]]
    fields: list[KnownField] = Field(description="the first 100 that were learned, nested too")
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
    preparing: bool = Field(description="whether calls are waiting for it to be compiled")


class Algorithms(BaseModel):
    algorithms: list[Algorithm]


class KeyEntry(BaseModel):
    id: str
    sessions: str = Field(description="a name, or a prefix followed by *")
    access: Access
    note: str | None
    created_at: Time


class NewKey(KeyEntry):
    key: str = Field(description="the secret, shown this once")


class Keys(BaseModel):
    keys: list[KeyEntry]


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


class ClassMetrics(BaseModel):
    label: Label
    support: int = Field(description="rounds that had this label")
    precision: float | None = Field(description="null if it was never served")
    recall: float | None


class Metrics(BaseModel):
    """Of what was served. Each kind of session has its own keys; null means nothing to measure."""

    rounds: int
    error_rate: float | None = None
    baseline_error_rate: float | None = Field(None, description="of always the commonest label")
    log_loss: float | None = None
    auc: float | None = Field(None, description="under the ROC curve, with two classes")
    average_precision: float | None = Field(None, description="of the second of two classes")
    classes: list[ClassMetrics] | None = None
    confusion: list[list[int]] | None = Field(
        None, description=f"by true class, then served; up to {MOST_CONFUSED} classes"
    )
    mae: float | None = None
    rmse: float | None = None
    baseline_mae: float | None = Field(None, description="of predicting the mean so far")
    coverage: float | None = Field(None, description="the share of intervals that held the target")
    mean_loss: float | None = None
    label_delay: int | None = Field(
        None, description="the median of the rounds opened between a prediction and its label"
    )
    mean_reward: float | None = None
    gain: Gain | None = None


class Drift(BaseModel):
    alarms: list[int] = Field(description=f"the latest {MOST_ALARMS} rounds that raised one")


class ArmMetrics(BaseModel):
    arm: Arm
    pulls: int = Field(description="those rewarded")
    mean: float | None
    interval: tuple[float, float] = Field(description="95%, however often it is read")
    chance_best: float = Field(description="a Bayesian estimate; stop a test by `winner` instead")


class Confidence(BaseModel):
    cutoff: float = Field(description="of the probability of the class that was served")
    rounds: int = Field(description="the recent ones at or above it")
    share: float
    error_rate: float | None


class Stretch(BaseModel):
    round: int = Field(description="its last")
    rounds: int
    mae: float
    baseline_mae: float


class Report(Counted):
    since_round: int = Field(description="above 1 for a session older than its report")
    lifetime: Metrics
    recent: Metrics
    drift: Drift
    warnings: list[str]
    confidence: list[Confidence] | None = Field(None, description="of a classifier")
    trend: list[Stretch] | None = Field(None, description="of a regressor's last 10,000 rounds")
    arms: list[ArmMetrics] | None = None
    winner: Arm | None = Field(None, description="null until the test names one")
    personalised: Gain | None = Field(
        None, description="auto_bandit with contexts: reward a pull, less that of the best arm"
    )
    basis: str | None = Field(None, description="what that test compares, and what it rests on")
    units: int | None = Field(None, description="how many a bandit keeps on their arms")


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
    unit: str | None = None
    candidates: list[dict[str, Any]] | None = None
    slots: int | list[dict[str, Any]] | None = None
    ranking: list[dict[str, Any]] | None = Field(None, description="each id, with its probability")
    rewards: list[float | None] | None = None
    source: Literal["reward", "default", "elsewhere"] | None = None


class Rounds(Counted):
    rounds: list[Round]
    next: int | str | None = Field(description="pass as `after` for the next page")
    total: int | None = Field(None, description="on all pages, of open rounds or of a search")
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
    penalty: float | None = Field(None, description="what the learner's regulariser charges it")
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
    regret_against: Literal["best_fixed", "best_penalised"]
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


def request_of(verb: Verb, *, batch: bool = False) -> type[BaseModel]:
    takes, example = VERBS[verb].takes, VERBS[verb].example
    shapes = {name: _shape(field, batch) for name, field in takes.items()}
    if batch:
        shapes["count"] = _COUNT
        example = {name: [value, value] for name, value in example.items()}
        if "id" in example:  # or it would be taken for a retry of the single call's example
            example["id"] = ["visit-2", "visit-3"]
    config = Strict.model_config | ConfigDict(json_schema_extra={"examples": [example]})
    return create_model(_title(verb.title(), batch), __config__=config, **shapes)


def reply_of(verb: Verb, *, batch: bool = False) -> type[BaseModel]:
    shapes = {name: _shape(field, batch) for name, field in VERBS[verb].gives.items()}
    shapes["warnings"] = _WARNINGS
    if verb == "predict":
        shapes["labels"] = list[Label] | None, None
    if batch:
        shapes |= {"count": (int, ...), "errors": _ERRORS}
    return create_model(_title(VERBS[verb].reply, batch), __base__=Counted, **shapes)


def log_reply() -> type[BaseModel]:
    """Every verb's fields, with null in the rows of other verbs."""
    types: dict[str, Any] = {}
    for signature in VERBS.values():
        for name, field in signature.gives.items():
            types[name] = types.get(name, field.type) | field.type | None
    shapes: dict[str, Any] = {"count": (int, ...), "errors": _ERRORS}
    for name in types:
        each: Any = types[name]
        shapes[name] = list[each] | None, None
    shapes |= {"labels": (list[Label] | None, None), "warnings": _WARNINGS}
    return create_model("Events", __base__=Counted, **shapes)


def _title(name: str, batch: bool) -> str:
    return f"{name}Batch" if batch else name


def _shape(field: fields.Field, batch: bool) -> Any:
    if field.always and not batch:
        return field.type, Field(description=field.description)
    each: Any = field.type | None  # in a batch, that of a row which was skipped
    return (list[each] | None if batch else each), Field(None, description=field.description)
