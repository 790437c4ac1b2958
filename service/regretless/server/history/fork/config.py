"""What a fork is asked for: the request, the configuration that it gets and the rounds it takes."""

from dataclasses import asdict
from typing import Annotated, Any, NamedTuple, Self

from pydantic import ConfigDict, Field, model_validator

from regretless.errors import CannotReplay, Invalid
from regretless.features.config import FeaturesSpec
from regretless.fields import verbs_of
from regretless.learners.base import Label, Listed, Needs, Params
from regretless.learners.registry import ALGORITHMS
from regretless.limits import MAX_MAGNITUDE, Limits
from regretless.server.history.log_view import LogView
from regretless.server.store.records import Mark
from regretless.session.config import Config, Name, SessionSpec, resolve
from regretless.session.events import Event, learned
from regretless.session.validation import Strict, validate

RoundNumber = Annotated[int, Field(ge=1, lt=2**62)]
Correction = Label | float | list[float | None] | dict[str, float]
_Digits = Annotated[str, Field(pattern="^[1-9][0-9]{0,17}$")]
_FACTS_OF_THE_WORLD = ("reward_range", "means")
_ANY_REWARD = [-MAX_MAGNITUDE, MAX_MAGNITUDE]


class Fork(Strict):
    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "rival", "follow": True}]})

    name: Name | None = None
    from_round: RoundNumber | None = Field(None, description="start untrained at this round")
    at_round: int | None = Field(None, ge=0, lt=2**62, description="stop after this round")
    drop: Listed[RoundNumber] | None = Field(None, description="rounds to leave out")
    drop_ids: Listed[str | int] | None = Field(None, description="the same, by id")
    drop_between: Annotated[list[str | float], Field(min_length=2, max_length=2)] | None = Field(
        None, description="the same, by when they were learned: two times, both included"
    )
    relabel: dict[str, Correction] | None = Field(None, description="labels or rewards, by id")
    relabel_rounds: dict[_Digits, Correction] | None = Field(
        None, description="the same, by round number"
    )
    algorithm: str | None = None
    params: dict[str, Any] | None = Field(
        None, description="for the same algorithm, laid over the session's own"
    )
    labels: Listed[Label] | None = None
    features: FeaturesSpec | None = Field(None, description="laid over the session's own")
    replace: bool | None = Field(None, description="catch up, then take this session's name")
    keep_as: Name | None = Field(None, description="a name for the session that is replaced")
    follow: bool | None = Field(None, description="go on receiving this session's rounds")

    @property
    def live(self) -> bool:
        """Whether the fork goes on with its source's traffic."""
        return bool(self.replace or self.follow)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.replace and self.follow:
            raise ValueError("send replace or follow; to do both in turn, follow and then promote")
        if self.replace and self.name is not None:
            raise ValueError("with replace the fork takes this session's name, so leave out name")
        if self.keep_as is not None and not self.replace:
            raise ValueError("keep_as names the session that is replaced, so it needs replace")
        return self


def configure(kept: LogView, fork: Fork, limits: Limits) -> Config:
    """The source's own `Config`, the very object, unless the fork asks for something else."""
    source = kept.config
    if (fork.algorithm, fork.params, fork.labels, fork.features) == (None,) * 4:
        return source
    document = source.document()
    if fork.algorithm in (None, source.algorithm):
        document["params"] |= fork.params or {}
    else:
        document |= _for_another_algorithm(kept, str(fork.algorithm), fork.params or {})
    if fork.features is not None:
        document["features"] |= fork.features.model_dump(exclude_none=True)
    if fork.labels is not None:
        document["labels"] = fork.labels
    config = resolve(validate(SessionSpec, document), limits, like=source)
    return source if config.document() == source.document() else config


def with_dimension(config: Config, dimension: int | None, limits: Limits) -> Config:
    """For a fork without the round that fixed the dimension: sparse rounds must stay positional."""
    document = config.document()
    if not _has_columns(config.needs) or config.features.dimension is not None:
        return config
    document["features"]["dimension"] = dimension
    return resolve(validate(SessionSpec, document), limits, like=config)


def _for_another_algorithm(kept: LogView, name: str, given: dict[str, Any]) -> dict[str, Any]:
    """Keeps what describes the data, and leaves behind what were the old algorithm's defaults."""
    source, algorithm = kept.config, ALGORITHMS.get(name)
    if algorithm is None:
        return {"algorithm": name}  # which `resolve` refuses, listing the known ones
    if (verbs := verbs_of(algorithm.kind)) != (logged := verbs_of(source.learner.kind)):
        raise CannotReplay(
            f"{name} cannot read the history of {source.algorithm}: its rounds are {verbs[0]}s, "
            f"and those were {logged[0]}s. Choose one of the same sort."
        )
    shared = source.params.model_dump(include=set(_FACTS_OF_THE_WORLD))
    if shared.get("reward_range") == _ANY_REWARD and "reward_range" not in given:
        shared["reward_range"] = _range_for(kept, algorithm.params_model)
    params = {k: v for k, v in shared.items() if k in algorithm.params_model.model_fields} | given
    needs = algorithm.needs(validate(algorithm.params_model, params, "params"))
    return {
        "algorithm": name,
        "params": params,
        "labels": _labels(kept, needs),
        "features": _features(kept, needs),
        "threshold": source.terms.threshold if needs.probabilities else None,
    }


def _range_for(kept: LogView, params: type[Params]) -> list[float]:
    """For a source that declared no range of rewards: the algorithm's default, if those seen fit.

    Otherwise one of twice their size, since a learner that scales by a vast range learns nothing.
    """
    low, high = params.model_fields["reward_range"].default
    lowest, highest = kept.reward_limits or (low, high)
    if low <= lowest and highest <= high:
        return [low, high]
    return [max(-MAX_MAGNITUDE, min(0.0, 2 * lowest)), min(MAX_MAGNITUDE, max(0.0, 2 * highest))]


def _labels(kept: LogView, needs: Needs) -> list[Label] | None:
    declared, seen = kept.config.setup.labels, kept.labels.values
    if needs.labels == "none" or declared is not None:
        return None if needs.labels == "none" else list(declared or ())
    if needs.labels == "open" or len(seen) < 2:
        return None
    return sorted(seen, key=lambda label: (type(label).__name__, label))


def _has_columns(needs: Needs) -> bool:
    return needs.reads not in ("point", "nothing") and not needs.hashes


def _features(kept: LogView, needs: Needs) -> dict[str, Any]:
    source = kept.config
    chosen: dict[str, Any] = {}
    if _has_columns(needs):
        declared = needs.dimension != "optional"
        chosen["dimension"] = kept.dimension if declared else source.features.dimension
    if needs.transforms:
        for field in ("text", "categories", "time", "ignore", "embed"):
            chosen[field] = list(getattr(source.features, field))
        document = source.features.document()
        carried = "dates", "windows", "clock", "window_mb", "embedding_model"
        chosen |= {key: document[key] for key in carried}
        for field in () if needs.hashes else ("normalize", "intercept"):
            if (value := asdict(source.features)[field]) != getattr(source.needs, field):
                chosen[field] = value
    return chosen


class Span(NamedTuple):
    """The fork is to know the rounds from `first` to `last`, and reads the log from `start`.

    open_ended: it takes what came after `last` too, less the rounds that were learned.
    """

    start: Mark
    first: int
    last: int
    open_ended: bool

    @classmethod
    def of(cls, source: LogView, request: Fork, reconfigured: bool) -> "Span":
        first = request.from_round or 1
        last = source.latest if request.at_round is None else request.at_round
        if request.from_round is not None and first != max(source.oldest, source.latest + 1):
            source.require(first, "from_round")
        if reconfigured and first < source.oldest:
            raise source.trimmed(
                "Another algorithm or params needs round 1",
                "give from_round to start untrained there",
            )
        if last != source.oldest - 1:
            source.require(last, "at_round")
        both = request.at_round is not None and request.from_round
        if last < first - 1 or (last < first and both):
            raise Invalid(
                f"at_round {last} is before from_round {first}; swap them or leave one out."
            )
        named = {"drop": request.drop, "relabel_rounds": request.relabel_rounds}
        for field, numbers in named.items():
            for number in map(int, numbers or ()):
                source.require(number, field)
                if not first <= number <= last:
                    raise Invalid(
                        f"{field} names round {number}, outside the fork's {first} to {last}."
                    )
        # The latest place that precedes all that followed the round before the first.
        start = max([source.starts[0], *(s for s in source.starts if s.rounds < first - 1)])
        return cls(start, first, last, request.live or last == source.latest)

    def rows(self, event: Event) -> range:
        """The rows of an event that are neither too early nor too late."""
        count, early = event.batch.count, self.first - 1 - event.rounds
        room = count if self.open_ended else self.last - event.rounds
        if learned(event):
            return range(min(count, max(0, early)), min(count, max(0, room)))
        if early > 0:
            return range(count, count)
        return range(count if room > 0 else 0)
