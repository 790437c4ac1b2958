"""The `features` of a session: what users may ask for, and the same with defaults filled in."""

import re
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Annotated, Any, Literal, get_args

import orjson
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from regretless.errors import InvalidConfig, show
from regretless.features.batch import DateOrder, Declared, Role
from regretless.features.embeddings import embedder
from regretless.learners.base import Listed, Needs
from regretless.limits import MIB, Limits

FEATURE_VERSION = 3
HASH_AFTER = 2**15
WINDOW_MB = 32
_FIELD_LISTS = ("text", "categories", "time", "ignore", "embed")
_SPAN = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,3})?)(s|m|min|h|d|w)")
_UNIT_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_MOST_WINDOWS = _MOST_AMOUNTS = 16

_FieldName = Annotated[str, Field(min_length=1, max_length=256)]


class WindowSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    by: _FieldName = Field(description="the field that names an entity, such as a card")
    over: str = Field(description="a span such as 30s, 10m, 1h, 7d or 4w")
    of: list[_FieldName] | None = Field(
        None, max_length=_MOST_AMOUNTS, description="fields of numbers to add up"
    )


class FeaturesSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    dimension: int | None = Field(None, ge=1, description="else the length of the first list")
    normalize: Literal["none", "unit"] | None = None
    intercept: bool | None = Field(None, description="append a constant 1 after normalising")
    text: Listed[str] | None = Field(None, description="fields split into lower-case words")
    categories: Listed[str] | None = Field(
        None, description="fields that are categories even when they hold numbers"
    )
    time: Listed[str] | None = Field(
        None, description="fields of ISO 8601 text or seconds since 1970"
    )
    ignore: Listed[str] | None = Field(None, description="fields that are not learned from")
    dates: DateOrder | None = Field(None, description="how to read a time such as 04/03/2025")
    hash_after: int | None = Field(
        None, ge=1, lt=2**30, description="past this many features, new ones share hashed columns"
    )
    infer: bool | None = Field(
        None, description="find prose, dates and numbers in fields that are not declared"
    )
    embed: Listed[str] | None = Field(
        None, description="text fields that a sentence-embedding model reads too"
    )
    embedding_model: str | None = Field(
        None, description="which of the server's embedding models; else its first"
    )
    windows: list[WindowSpec] | None = Field(
        None, max_length=_MOST_WINDOWS, description="features of what an entity has just done"
    )
    clock: _FieldName | None = Field(
        None, description="the field that holds an event's time, for windows; else its arrival"
    )
    window_mb: int | None = Field(None, ge=1, lt=2**20, description="the memory of each window")


@dataclass(frozen=True)
class Window:
    """The events that shared a value of the field `by` during the last span of time, `over`."""

    by: str
    over: str
    of: tuple[str, ...] = ()

    @property
    def seconds(self) -> float:
        """0 if `over` is no span."""
        span = _SPAN.fullmatch(self.over)
        return float(span[1]) * _UNIT_SECONDS[span[2]] if span else 0.0


@dataclass(frozen=True)
class Features:
    """How a session turns `x` into numbers.

    version: of the rules, which a session keeps for life because its weights belong to the
        features that they gave. Version 1 splits text only at spaces and punctuation, leaves names
        as they are spelled and drops nulls. Version 2 finds no prose, and gives no `Text`.
    """

    __pydantic_config__ = ConfigDict(extra="forbid", strict=True)

    dimension: Annotated[int, Field(ge=1)] | None = None
    normalize: Literal["none", "unit"] = "none"
    intercept: bool = False
    text: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    hash_after: Annotated[int, Field(ge=1, lt=2**30)] | None = None
    infer: bool = False
    dates: DateOrder | None = None
    windows: tuple[Window, ...] = ()
    clock: str | None = None
    window_mb: int = WINDOW_MB
    embed: tuple[str, ...] = ()
    embedding_model: str | None = None
    version: Annotated[int, Field(ge=1, le=FEATURE_VERSION)] = FEATURE_VERSION

    @property
    def names_fields(self) -> bool:
        """Whether a field is declared by name, which makes the session a named one."""
        return bool(self.roles or self.windows)

    @property
    def finds_prose(self) -> bool:
        return self.infer and self.version > 2

    @property
    def roles(self) -> dict[str, Role]:
        """Each declared field's role. `ignore` overrides the others.

        Unless they are listed, the clock is a time, a window's `by` is a category, and what is
        embedded is text.
        """
        amounts = {name for window in self.windows for name in window.of}
        roles: dict[str, Role] = {w.by: "categories" for w in self.windows if w.by not in amounts}
        roles.update(dict.fromkeys(self.embed, "text"))
        if self.clock is not None:
            roles[self.clock] = "time"
        return roles | {name: role for role in get_args(Role) for name in getattr(self, role)}

    def having(self, role: Role) -> list[str]:
        return [name for name, given in self.roles.items() if given == role]

    @property
    def windowed(self) -> frozenset[str]:
        """The fields that windows read, even if they are in `ignore`."""
        named = (name for window in self.windows for name in (window.by, *window.of, self.clock))
        return frozenset(filter(None, named))

    def adding(self, declared: Declared) -> "Features":
        lists: dict[str, Any] = {role: list(getattr(self, role)) for role in get_args(Role)}
        for name, role in declared.roles.items():
            lists[role].append(name)
        lists = {role: tuple(names) for role, names in lists.items()}
        return replace(self, **lists, dates=self.dates or declared.dates)

    def document(self) -> dict[str, Any]:
        """What users see, and may send again as a `FeaturesSpec`."""
        document: dict[str, Any] = orjson.loads(orjson.dumps(self))  # with lists for tuples
        del document["version"]
        return document

    def stored(self) -> dict[str, Any]:
        """The document with its version, for `from_stored`."""
        return self.document() | {"version": self.version}

    @staticmethod
    def from_stored(document: dict[str, Any]) -> "Features":
        """Checks types only, so that stricter rules for new sessions strand no old one."""
        return _STORED.validate_json(orjson.dumps(document))


_STORED = TypeAdapter(Features)


def resolve_features(
    spec: FeaturesSpec | None,
    needs: Needs,
    algorithm: str,
    limits: Limits,
    like: Features | None = None,
) -> Features:
    """The spec with the algorithm's defaults, or with those of the session that it is `like`.

    Raises `InvalidConfig` or `OverLimit`.
    """
    spec = spec or FeaturesSpec()
    normalize = spec.normalize or needs.normalize
    intercept = needs.intercept if spec.intercept is None else spec.intercept
    lists = {key: tuple(dict.fromkeys(getattr(spec, key) or ())) for key in _FIELD_LISTS}
    like = like or Features(
        hash_after=HASH_AFTER if needs.transforms and not needs.hashes else None,
        infer=needs.transforms,
    )
    hash_after = spec.hash_after or like.hash_after
    infer = like.infer if spec.infer is None else spec.infer
    declared = [f"features.{key}" for key, fields in lists.items() if fields]
    windows = _windows(spec, needs, algorithm, limits)
    declared += ["features.windows"] * bool(windows) + ["features.clock"] * (spec.clock is not None)
    if not needs.transforms:
        refused = declared + ["features.hash_after"] * bool(spec.hash_after)
        refused += ["features.infer"] * infer
        refused += ["features.normalize"] * (normalize != needs.normalize)
        refused += ["features.intercept"] * (intercept != needs.intercept)
        if refused:
            raise InvalidConfig(
                f"{algorithm} takes its inputs as they are; leave out {' and '.join(refused)}."
            )
    if needs.hashes:
        _refuse_scaling(spec, algorithm)
    dimension = _dimension(spec.dimension, intercept, needs, algorithm)
    if (dimension is not None or needs.dimension != "optional") and (declared or needs.names):
        raise InvalidConfig(
            "features.dimension or the params make this session positional, but "
            f"{' and '.join(declared) or 'params given by name'} can only go with named "
            "features; leave one out."
        )
    limits.enforce("max_features", dimension or 0, "features.dimension")
    if hash_after is not None:  # a field's name is hashed again with each of its words
        longest = max(map(len, lists["text"] + lists["embed"] + lists["time"]), default=0)
        limits.enforce("max_id_length", longest, "Characters in the name of a text or time field")
    _refuse_two_roles(lists)
    return Features(
        dimension=dimension,
        normalize=normalize,
        intercept=intercept,
        hash_after=hash_after,
        infer=infer,
        dates=spec.dates,
        windows=windows,
        clock=spec.clock,
        window_mb=spec.window_mb or WINDOW_MB,
        embedding_model=embedder(spec.embedding_model).identity if lists["embed"] else None,
        version=like.version,
        **lists,
    )


def _windows(
    spec: FeaturesSpec, needs: Needs, algorithm: str, limits: Limits
) -> tuple[Window, ...]:
    windows = [Window(w.by, w.over, tuple(dict.fromkeys(w.of or ()))) for w in spec.windows or ()]
    if windows and (needs.reads != "features" or needs.vector_field is not None):
        raise InvalidConfig(f"{algorithm} reads no events here; leave out features.windows.")
    for at, window in enumerate(windows):
        if not window.seconds:
            raise InvalidConfig(
                f"features.windows[{at}].over is {show(window.over)}; send a number above 0 and "
                "its unit, as in 30s, 10m, 1h, 7d or 4w."
            )
        if any((window.by, window.seconds) == (w.by, w.seconds) for w in windows[:at]):
            raise InvalidConfig(
                f"features.windows has two of {window.over} by {show(window.by)}; keep one, with "
                "every field in its of."
            )
    most = len(windows) * (spec.window_mb or WINDOW_MB) * MIB
    limits.enforce("max_model_bytes", most, "Bytes of full windows", "Lower features.window_mb")
    return tuple(windows)


def _refuse_scaling(spec: FeaturesSpec, algorithm: str) -> None:
    for setting in ("dimension", "normalize", "intercept", "hash_after"):
        if getattr(spec, setting) not in (None, getattr(Features(), setting)):
            raise InvalidConfig(
                f"{algorithm} scales and hashes its own features; leave out features.{setting}."
            )


def _dimension(declared: int | None, intercept: bool, needs: Needs, algorithm: str) -> int | None:
    if needs.width is not None:
        implied = needs.width - intercept
        if implied < 1 or declared not in (None, implied):
            raise InvalidConfig(
                f"params are for {needs.width} columns, but features.dimension"
                f"{' and the intercept' * intercept} make {(declared or 1) + intercept}."
            )
        return implied
    if declared is None and needs.dimension == "declared":
        raise InvalidConfig(f"{algorithm} needs features.dimension with these params; declare it.")
    return declared


def _refuse_two_roles(lists: dict[str, tuple[str, ...]]) -> None:
    """`ignore` is exempt: it overrides the others, so that a fork need only add to it."""
    for one, other in combinations(("text", "embed", "categories", "time"), 2):
        if other != "embed" and (both := set(lists[one]).intersection(lists[other])):
            raise InvalidConfig(
                f"{show(min(both))} is in both features.{one} and features.{other}; keep one."
            )
