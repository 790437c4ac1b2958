"""The server's replies: typed attributes over the JSON that was received."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, get_args, get_type_hints

Label = str | int | bool
Arm = str | int
Id = str | int
Access = Literal["read", "rounds", "all"]
BoundOn = Literal["model_errors", "regret"]
BoundStatus = Literal["proved", "conditional", "expected", "violated"]
Rival = Literal["best_fixed", "best_penalised", "best_per_round", "best_member", "baseline"]


class Reply(Mapping[str, Any]):
    """A read-only reply. `reply.key` is typed; `reply["key"]` and `dict(reply)` are plain JSON.

    A declared key that the server left out reads as `None`, and a key that a newer server added
    can be read like any other.
    """

    def __init__(self, document: Mapping[str, Any]) -> None:
        self._document = document

    def __getitem__(self, key: str) -> Any:
        return self._document[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._document)

    def __len__(self) -> int:
        return len(self._document)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *_declared(type(self)), *self._document})

    def __repr__(self) -> str:
        shown = (f"{key}={getattr(self, key)!r}" for key in self if self[key] is not None)
        return f"{type(self).__name__}({', '.join(shown)})"

    if not TYPE_CHECKING:  # Hidden from type checkers, so that they catch a misspelt attribute.

        def __getattr__(self, key):
            declared = _declared(type(self))
            if key.startswith("_") or (key not in declared and key not in self._document):
                raise AttributeError(f"{type(self).__name__} has no {key!r}")
            value, nested = self._document.get(key), declared.get(key)
            if nested is None or value is None:
                return value
            value = self.__dict__[key] = _wrapped(value, nested)
            return value


def _wrapped(value: Any, reply: type[Reply]) -> Any:
    if isinstance(value, list):
        return [_wrapped(item, reply) for item in value]
    return None if value is None else reply(value)


@cache
def _declared(reply: type) -> dict[str, type[Reply] | None]:
    """Each annotated key, with the class that wraps its value or its items, if any."""
    return {key: _reply_class(hint) for key, hint in get_type_hints(reply).items()}


def _reply_class(hint: Any) -> type[Reply] | None:
    if isinstance(hint, type) and issubclass(hint, Reply):
        return hint
    return next(filter(None, map(_reply_class, get_args(hint))), None)


class Counter(Reply):
    """How the learner has done so far. `bound` limits the key named by `bound_on`, and no other."""

    rounds: int
    mistakes: int | None
    model_errors: int | None
    loss: float | None
    reward: float | None
    regret: float | None
    regret_kind: Literal["exact", "upper_bound", "estimate"] | None
    regret_against: Rival | None
    regret_interval: list[float] | None
    bound: float | None
    bound_on: BoundOn | None
    bound_status: BoundStatus | None
    delay_penalty: float | None
    opened: int
    pending: int
    expired: int
    cancelled: int


class KnownField(Reply):
    """A field of `x`. Its `categories` are `partial` if it may have had others."""

    path: list[str]
    holds: Literal["number", "category", "text", "time", "list"]
    categories: list[str] | None
    partial: bool | None


class Columns(Reply):
    columns: dict[str, Literal["number", "category", "time"]]
    fields: list[KnownField]
    open_labels: bool
    counter: Counter


class CurvePoint(Counter):
    time: str


class Curve(Reply):
    points: list[CurvePoint]
    counter: Counter


class Algorithm(Reply):
    name: str
    kind: str
    params: dict[str, Any]
    guarantee: str
    preparing: bool


class SessionSummary(Reply):
    name: str
    algorithm: str
    kind: Literal["classifier", "regressor", "optimiser", "bandit", "ranker"]
    created_at: str
    following: str | None
    """A challenger's source."""
    lag: int | None
    """How many of its source's rounds a challenger has yet to learn from."""
    counter: Counter


class Quality(Reply):
    """The headline of a report's `recent`."""

    rounds: int
    metric: Literal["error_rate", "mae", "mean_loss", "mean_reward"]
    value: float | None
    baseline: float | None
    gain: "Estimate | None"
    drifting: bool
    warnings: int


class ListedSession(SessionSummary):
    updated_at: str
    quality: Quality | None


class SessionsPage(Reply):
    sessions: list[ListedSession]
    total: int
    next: str | None


class KeyEntry(Reply):
    id: str
    sessions: str
    access: Access
    note: str | None
    created_at: str


class NewKey(KeyEntry):
    key: str

    def __repr__(self) -> str:
        """Without the secret, since a repr may well be logged."""
        return super().__repr__().replace(repr(self.key), "...")


class SessionInfo(SessionSummary):
    params: dict[str, Any]
    labels: list[Label] | None
    arms: list[Arm] | None
    retired_arms: list[Arm] | None
    features: dict[str, Any]
    feedback: dict[str, Any]
    threshold: float | None
    seed: int
    history: dict[str, Any]
    guarantee: str
    followers: list[str] | None


class Played(Reply):
    """The reply to a verb. It has `warnings` if the call was accepted but is probably a slip."""

    warnings: list[str] | None
    counter: Counter


class Contribution(Reply):
    feature: str
    value: float
    absent: bool | None


class Explanation(Reply):
    """Contributions, largest first. Unless `approximate`, they add up with `base` to the score."""

    base: float
    contributions: list[Contribution]
    approximate: bool


class Prediction(Played):
    prediction: Any
    id: str | None
    score: float | None
    scores: list[float] | None
    probabilities: list[float] | None
    labels: list[Label] | None
    interval: list[float | None] | None
    """Low and high. An end is `None` if it is unbounded."""
    explanation: Explanation | None


class Update(Played):
    prediction: Any
    mistake: bool | None
    loss: float | None
    id: str | None


class Pull(Played):
    id: str
    arm: Arm
    probability: float


class Slot(Reply):
    """A candidate in a ranking. Its `probability` is given the slots before it."""

    id: Id
    probability: float
    score: float


class Ranking(Played):
    id: str
    ranking: list[Slot]


class Activation(Played):
    id: str


class Reward(Played):
    id: str
    arm: Arm
    """A ranker's reply has none."""
    status: Literal["learned", "held", "ignored"]
    learn_at: str | None


class RowError(Reply):
    """A row that `on_error="skip"` left out. `row` counts from 0, and a text's `line` from 1."""

    row: int
    line: int | None
    code: str
    detail: str


class Batch(Played):
    """The reply to a batch. Its subclasses hold a list for each field, unless `rows=False`."""

    count: int
    errors: list[RowError] | None


class Events(Batch):
    """Each field of the calls' replies is a list, with `None` for a call that has no such field."""

    id: list[Id | None] | None
    prediction: list[Any] | None
    probabilities: list[list[float] | None] | None
    labels: list[Label] | None
    mistake: list[bool | None] | None
    loss: list[float | None] | None
    arm: list[Arm | None] | None
    probability: list[float | None] | None
    status: list[str | None] | None


class PredictionBatch(Batch):
    prediction: list[Any]
    id: list[str | None] | None
    score: list[float] | None
    scores: list[list[float]] | None
    probabilities: list[list[float]] | None
    labels: list[Label] | None
    interval: list[list[float | None]] | None
    explanation: list[Explanation | None] | None


class UpdateBatch(Batch):
    prediction: list[Any]
    mistake: list[bool] | None
    loss: list[float] | None
    id: list[str | None] | None


class PullBatch(Batch):
    id: list[str]
    arm: list[Arm]
    probability: list[float]


class RankingBatch(Batch):
    id: list[str]
    ranking: list[list[Slot]]


class ActivationBatch(Batch):
    id: list[str]


class RewardBatch(Batch):
    id: list[str]
    arm: list[Arm]
    status: list[Literal["learned", "held", "ignored"]]
    learn_at: list[str | None] | None


class Cancellation(Reply):
    id: str
    status: str
    counter: Counter


class ArmSummary(Reply):
    arm: Arm
    pulls: int
    mean: float | None
    retired: bool


class Model(Reply):
    labels: list[Label] | None
    weights: Any
    average_weights: Any
    intercept: Any
    alive: int | None
    arms: list[ArmSummary] | None
    counter: Counter


class Round(Reply):
    """A round, with those inputs and outcomes that its kind of learner has.

    `status` comes from `open_rounds` and `find_round`. One that is not learned has no number.
    """

    round: int
    id: str | None
    opened_at: str
    learned_at: str
    status: Literal["learned", "open", "expired", "cancelled"] | None
    expires_at: str | None
    x: Any
    y: Any
    gradient: Any
    losses: Any
    prediction: Any
    mistake: bool | None
    loss: float | None
    arms: list[Arm] | None
    arm: Arm | None
    probability: float | None
    reward: float | None
    best_reward: float | None
    unit: str | None
    source: Literal["reward", "default", "elsewhere"] | None


class Audit(Reply):
    from_round: int
    to_round: int
    measure: Literal["loss", "mistakes"]
    loss: float
    model_errors: int | None
    comparator: dict[str, Any]
    regret: float
    regret_kind: Literal["exact", "lower_bound"]
    gap: float
    bound: float | None
    bound_on: BoundOn | None
    bound_status: BoundStatus | None
    explanation: str
    counter: Counter


class Estimate(Reply):
    value: float
    interval: list[float]


class Evaluation(Reply):
    from_round: int
    to_round: int
    ips: Estimate
    snips: Estimate
    effective_samples: float
    logged_value: float
    warnings: list[str]
    counter: Counter


class Difference(Estimate):
    """This session's loss less the other's; if `relative`, in units of the typical loss."""

    relative: bool


class Comparison(Reply):
    rounds: int
    measure: Literal["mistakes", "squared_error", "loss", "negative_reward"]
    loss: dict[str, float | None]
    """Each session's mean loss, by name."""
    difference: Difference
    better: str | None
    """`None` until a test that may be read at any time names one."""
    lag: int
    warnings: list[str]
    counter: Counter


class Erasure(Reply):
    erased: int
    complete: bool
    """False if rounds that are no longer kept may still have shaped the model."""
    followers: list[str]
    warnings: list[str]
    counter: Counter


class ClassMetrics(Reply):
    label: Label
    support: int
    precision: float | None
    recall: float | None


class Metrics(Reply):
    """Of what was served. Those that the kind of session lacks are `None`."""

    rounds: int
    error_rate: float | None
    baseline_error_rate: float | None
    log_loss: float | None
    auc: float | None
    average_precision: float | None
    classes: list[ClassMetrics] | None
    confusion: list[list[int]] | None
    mae: float | None
    rmse: float | None
    baseline_mae: float | None
    coverage: float | None
    mean_loss: float | None
    label_delay: int | None
    mean_reward: float | None
    gain: Estimate | None


class Drift(Reply):
    alarms: list[int]


class ArmMetrics(Reply):
    arm: Arm
    pulls: int
    mean: float | None
    interval: list[float]
    chance_best: float


class Confidence(Reply):
    """The recent rounds whose served class had at least the probability `cutoff`."""

    cutoff: float
    rounds: int
    share: float
    error_rate: float | None


class Stretch(Reply):
    """A regressor's error in the `rounds` that end with `round`."""

    round: int
    rounds: int
    mae: float
    baseline_mae: float


class Report(Reply):
    since_round: int
    lifetime: Metrics
    recent: Metrics
    drift: Drift
    warnings: list[str]
    confidence: list[Confidence] | None
    trend: list[Stretch] | None
    arms: list[ArmMetrics] | None
    winner: Arm | None
    basis: str | None
    personalised: Estimate | None
    units: int | None
    counter: Counter
