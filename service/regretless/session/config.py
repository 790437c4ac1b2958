"""What users ask for when they create a session, and the same with every default filled in."""

import re
import secrets
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from regretless.errors import InvalidConfig, show
from regretless.features.config import Features, FeaturesSpec, resolve_features
from regretless.features.vocabulary import Vocabulary
from regretless.fields import Verb, verbs_of
from regretless.learners.base import Label, Learner, Listed, Needs, Params, Setup
from regretless.learners.registry import ALGORITHMS
from regretless.limits import Limits
from regretless.session import upgrades
from regretless.session.terms import (
    FeedbackSpec,
    HistorySpec,
    Terms,
    Threshold,
    needs_explicit_wait,
)
from regretless.session.validation import Strict, validate

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
# `check_name` enforces the pattern, in words.
Name = Annotated[str, Field(json_schema_extra={"pattern": f"^{NAME.pattern}$"})]


class SessionSpec(Strict):
    model_config = ConfigDict(json_schema_extra={"examples": [{"algorithm": "perceptron"}]})

    name: Name | None = None
    algorithm: str | None = Field(None, description="needed to create; see /v1/algorithms")
    params: dict[str, Any] | None = None
    labels: Listed[Label] | None = Field(None, description="for two classes: negative, positive")
    arms: Listed[int | str] | int | None = Field(None, description="names, or a count")
    features: FeaturesSpec | None = None
    feedback: FeedbackSpec | None = None
    threshold: Threshold = None
    seed: int | None = Field(None, ge=0, lt=2**64)
    history: HistorySpec | None = None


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

    @property
    def feedback_verb(self) -> Verb:
        """The verb from which the session learns."""
        return "reward" if "reward" in verbs_of(self.learner.kind) else "update"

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

    def stored(self) -> dict[str, Any]:
        """The document with the version of its features."""
        return self.document() | {"features": self.features.stored()}

    @classmethod
    def from_stored(cls, document: dict[str, Any]) -> "Config":
        """The inverse of `stored`. It checks nothing, so that no later check strands a session."""
        document = upgrades.config(document)
        name, seed = document["algorithm"], document["seed"]
        if (algorithm := ALGORITHMS.get(name)) is None:
            raise ValueError(f"the algorithm {show(name)} needs a newer release")
        params = algorithm.params_model.stored(document["params"])
        features = Features.from_stored(document["features"])
        labels, arms = (document[key] and tuple(document[key]) for key in ("labels", "arms"))
        setup = Setup(labels, len(arms or ()), features.dimension, seed)
        learner, needs = algorithm.variant(params), algorithm.needs(params)
        return cls(name, learner, params, needs, setup, arms, features, Terms.of(document), seed)

    @classmethod
    def from_import(cls, document: dict[str, Any], limits: Limits) -> "Config":
        """The same for a document from outside, which must pass as a new session's would."""
        asked = dict(upgrades.config(document))
        asked["features"] = {k: v for k, v in dict(asked["features"]).items() if k != "version"}
        spec = validate(SessionSpec, asked)
        validate(getattr(ALGORITHMS.get(asked["algorithm"]), "params_model", Params), spec.params)
        return resolve(spec, limits, like=cls.from_stored(document))


def check_name(name: str) -> str:
    if not NAME.fullmatch(name) or name == "import":
        raise InvalidConfig(
            f"name {show(name)} is not allowed: use up to 128 letters, digits, dots, underscores "
            'and hyphens, starting with a letter or digit, and not "import".'
        )
    return name


def resolve(spec: SessionSpec, limits: Limits, like: Config | None = None) -> Config:
    """Fill in the defaults. With the same algorithm as `like`, features are read as there."""
    algorithm = ALGORITHMS.get(spec.algorithm or "")
    if algorithm is None:
        fault = "is missing" if spec.algorithm is None else f"{show(spec.algorithm)} is unknown"
        raise InvalidConfig(f"algorithm {fault}; choose one of {', '.join(ALGORITHMS)}.")
    params = validate(algorithm.params_model, spec.params or {}, "params")
    needs = algorithm.needs(params)
    kept = like.features if like is not None and like.algorithm == algorithm.name else None
    features = resolve_features(spec.features, needs, algorithm.name, limits, like=kept)
    labels = _labels(spec.labels, needs, algorithm.name, limits)
    is_bandit = algorithm.kind == "bandit"
    if not is_bandit and spec.arms is not None:
        raise InvalidConfig(f"arms are for bandits, which {algorithm.name} is not; leave them out.")
    arms = _arms(spec.arms, limits) if is_bandit else None
    # Below 2^53, a drawn seed survives JavaScript's numbers.
    seed = secrets.randbits(53) if spec.seed is None else spec.seed
    setup = Setup(labels, len(arms or ()), features.dimension, seed)
    params = algorithm.complete(params, setup)
    terms = Terms.default(algorithm.kind).changed(spec.feedback, spec.history)
    terms = replace(terms, threshold=spec.threshold)
    if terms.default_reward is not None and not (spec.feedback and spec.feedback.wait_seconds):
        raise needs_explicit_wait()
    learner = algorithm.variant(params)
    return Config(algorithm.name, learner, params, needs, setup, arms, features, terms, seed)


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
