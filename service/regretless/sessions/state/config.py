"""What users ask for when they create a session, and the same with every default filled in."""

import re
import secrets
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from regretless.errors import InvalidConfig, UnknownField, show, show_all
from regretless.inputs.features.config import Features, resolve_features
from regretless.inputs.features.config import FeaturesSpec as FeaturesSpec
from regretless.inputs.vocabulary import Vocabulary
from regretless.learners.base import Label, Learner, Listed, Needs, Number, Params, Setup
from regretless.learners.registry import ALGORITHMS
from regretless.limits import MIB, Limits

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
# `check_name` enforces the pattern, in words.
Name = Annotated[str, Field(json_schema_extra={"pattern": f"^{NAME.pattern}$"})]
_FAULTS_READ = 1_000  # wording each takes a kilobyte
_DAY = 86_400.0
_Model = TypeVar("_Model", bound=BaseModel)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class FeedbackSpec(Strict):
    wait_seconds: float | None = Field(
        None, gt=0, le=3650 * _DAY, description="how long an open round waits for feedback"
    )
    default_reward: Number | None = Field(None, description="settles a pull whose wait has ended")


class HistorySpec(Strict):
    max_mb: float | None = Field(None, ge=0, le=1e9, description="MiB of past rounds to keep")


_NESTED: dict[str, type[BaseModel]] = {
    "features": FeaturesSpec,
    "feedback": FeedbackSpec,
    "history": HistorySpec,
}


class SessionSpec(Strict):
    model_config = ConfigDict(json_schema_extra={"examples": [{"algorithm": "perceptron"}]})

    name: Name | None = None
    algorithm: str | None = Field(None, description="needed to create; see /v1/algorithms")
    params: dict[str, Any] | None = None
    labels: Listed[Label] | None = Field(None, description="for two classes: negative, positive")
    arms: Listed[int | str] | int | None = Field(None, description="names, or a count")
    features: FeaturesSpec | None = None
    feedback: FeedbackSpec | None = None
    seed: int | None = Field(None, ge=0, lt=2**64)
    history: HistorySpec | None = None


@dataclass(frozen=True)
class Terms:
    """The settings that may change while a session lives."""

    wait_seconds: float
    default_reward: float | None = None
    max_mb: float = 256.0

    @property
    def history_bytes(self) -> float:
        return self.max_mb * MIB

    def document(self) -> dict[str, Any]:
        feedback = {"wait_seconds": self.wait_seconds, "default_reward": self.default_reward}
        return {"feedback": feedback, "history": {"max_mb": self.max_mb}}

    def changed(self, feedback: FeedbackSpec | None, history: HistorySpec | None) -> "Terms":
        """These terms with the fields that were sent. A null default reward removes it."""
        feedback = feedback or FeedbackSpec()
        removable = "default_reward" in feedback.model_fields_set
        return Terms(
            feedback.wait_seconds or self.wait_seconds,
            feedback.default_reward if removable else self.default_reward,
            self.max_mb if history is None or history.max_mb is None else history.max_mb,
        )


@dataclass(frozen=True)
class Config:
    """How a session was created. Resolving its `document` gives it back."""

    algorithm: str
    learner: type[Learner[Any]]
    params: Params
    needs: Needs
    setup: Setup
    arms: tuple[Label, ...] | None
    features: Features
    terms: Terms
    seed: int

    def document(self) -> dict[str, Any]:
        return {
            "algorithm": self.algorithm,
            "params": self.params.model_dump(mode="json", by_alias=True),
            "labels": None if self.setup.labels is None else list(self.setup.labels),
            "arms": None if self.arms is None else list(self.arms),
            "features": self.features.document(),
            "seed": self.seed,
            **self.terms.document(),
        }


def validate(model: type[_Model], fields: Any, prefix: str = "") -> _Model:
    """Validate with pydantic, and word the first fault without echoing the whole input."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        if error.error_count() > _FAULTS_READ:
            raise InvalidConfig(
                f"{prefix or 'The body'} has {error.error_count():,} faults; check it against "
                "the schema at /docs or /v1/algorithms."
            ) from None
        # The deepest fault is in the member of a union that the input came closest to.
        fault = max(error.errors(include_url=False), key=lambda fault: len(fault["loc"]))
    path = _path(fields, fault["loc"], prefix, keep_last=fault["type"] == "missing")
    if fault["type"] == "extra_forbidden":
        known = _known_fields(model, fault["loc"][:-1])
        listed = f"the known ones are {show_all(known)}" if known else "remove it"
        raise UnknownField(f"Unknown field {show(path)}; {listed}.")
    if fault["type"] == "missing":
        raise InvalidConfig(f"{path} is missing; send it.")
    reason = fault["msg"].removeprefix("Value error, ")
    got = "" if fault["type"] == "value_error" else f" (got {show(fault['input'])})"
    raise InvalidConfig(f"{path or 'The body'}: {reason}{got}.")


def _path(value: Any, location: tuple[int | str, ...], path: str, keep_last: bool) -> str:
    """The steps of pydantic's location that are in the input; the rest name union members."""
    for depth, step in enumerate(location, 1):
        if isinstance(value, list) and isinstance(step, int):
            value, path = value[step], f"{path}[{step}]"
        elif isinstance(value, dict) and (step in value or (keep_last and depth == len(location))):
            value, path = value.get(step), f"{path}.{step}" if path else str(step)
    return path


def _known_fields(model: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    owner = _NESTED.get(str(location[0])) if location else model
    return list(owner.model_fields) if owner else []


def check_name(name: str) -> str:
    if not NAME.fullmatch(name) or name == "import":
        raise InvalidConfig(
            f"name {show(name)} is not allowed: use up to 128 letters, digits, dots, underscores "
            'and hyphens, starting with a letter or digit, and not "import".'
        )
    return name


def resolve(spec: SessionSpec, limits: Limits) -> Config:
    algorithm = ALGORITHMS.get(spec.algorithm or "")
    if algorithm is None:
        fault = "is missing" if spec.algorithm is None else f"{show(spec.algorithm)} is unknown"
        raise InvalidConfig(f"algorithm {fault}; choose one of {', '.join(ALGORITHMS)}.")
    params = validate(algorithm.params_model, spec.params or {}, "params")
    needs = algorithm.needs(params)
    features = resolve_features(spec.features, needs, algorithm.name, limits)
    labels = _labels(spec.labels, needs, algorithm.name, limits)
    is_bandit = algorithm.kind == "bandit"
    if not is_bandit and spec.arms is not None:
        raise InvalidConfig(f"arms are for bandits, which {algorithm.name} is not; leave them out.")
    arms = _arms(spec.arms, limits) if is_bandit else None
    # Below 2^53, a drawn seed survives JavaScript's numbers.
    seed = secrets.randbits(53) if spec.seed is None else spec.seed
    setup = Setup(labels, len(arms or ()), features.dimension, seed, algorithm.revision)
    params = algorithm.complete(params, setup)
    terms = Terms(default_wait(algorithm)).changed(spec.feedback, spec.history)
    if terms.default_reward is not None and not (spec.feedback and spec.feedback.wait_seconds):
        raise needs_explicit_wait()
    learner = algorithm.variant(params)
    return Config(algorithm.name, learner, params, needs, setup, arms, features, terms, seed)


def default_wait(learner: type[Learner[Any]]) -> float:
    return _DAY if learner.kind == "bandit" else 30 * _DAY


def needs_explicit_wait() -> InvalidConfig:
    return InvalidConfig(
        "feedback.default_reward needs feedback.wait_seconds beside it, because every reward is "
        "then held for that long."
    )


def _labels(
    given: list[Label] | None, needs: Needs, algorithm: str, limits: Limits
) -> tuple[Label, ...] | None:
    if needs.labels == "none":
        if given is not None:
            raise InvalidConfig(f"{algorithm} predicts no classes here; leave out labels.")
        return None
    default = needs.default_labels or ((-1, 1) if needs.labels == "binary" else None)
    labels = default if given is None else tuple(given)
    if labels is None:
        if needs.labels == "declared":
            raise InvalidConfig(f"{algorithm} needs labels with these params; declare them.")
        return None
    if needs.labels == "binary" and len(labels) != 2:
        raise InvalidConfig(
            f"labels must be [negative, positive] for {algorithm}; for more classes use "
            "logistic or multiclass_perceptron."
        )
    if len(labels) < 2 and labels != default:
        raise InvalidConfig("labels must name at least two classes.")
    limits.enforce("max_classes", len(labels), "labels")
    return distinct(labels, "labels", limits)


def _arms(given: list[int | str] | int | None, limits: Limits) -> tuple[Label, ...]:
    count = given if isinstance(given, int) else len(given or ())
    if count < 1:
        raise InvalidConfig("A bandit needs arms: a list of names, or a count of at least 1.")
    limits.enforce("max_arms", count, "arms")
    return distinct(tuple(given if isinstance(given, list) else range(count)), "arms", limits)


def distinct(names: tuple[Label, ...], field: str, limits: Limits) -> tuple[Label, ...]:
    seen = Vocabulary()
    for name in names:
        limits.enforce("max_id_length", len(str(name)), f"Characters in one of {field}")
        if seen.find(name) is not None:
            raise InvalidConfig(f"{field} holds {show(name)} twice; list each once.")
        seen.add(name)
    return names
