"""What every learner has: params, needs, a state of named arrays, and a tally."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar, get_args

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, ConfigDict, Field

from regretless.limits import MAX_MAGNITUDE

Label = bool | int | str
Kind = Literal["classifier", "regressor", "optimiser", "bandit", "ranker"]
Number = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Positive = Annotated[float, Field(ge=1 / MAX_MAGNITUDE, le=MAX_MAGNITUDE)]

_Item = TypeVar("_Item")
Listed = Annotated[list[_Item], Field(fail_fast=True)]  # or a long bad list fills the memory


class Params(BaseModel):
    """An algorithm's params. Validating their JSON dump must give the same params again."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @classmethod
    def stored(cls, document: dict[str, Any]) -> Self:
        """From their JSON dump, unchecked, since a check added later must not strand a session."""
        values = dict(document)
        for name, field in cls.model_fields.items():
            for option in get_args(field.annotation) if field.discriminator else ():
                tag = str(field.discriminator)
                if document[name][tag] in get_args(option.model_fields[tag].annotation):
                    values[name] = option.stored(document[name])
        return cls.model_construct(**values)


@dataclass(frozen=True)
class Needs:
    """What a session must give a learner with these params.

    reads: what `x` is. "features" may be sparse, normalised and extended at any time.
        "forecasts" and "votes" hold every expert each round, votes as -1 or +1. A "point" is a
        row whose one entry is the index, in column 0. "nothing" is only logged.
    labels: "binary" is [negative, positive]; "open" may be declared or grow as they appear.
    dimension: "positional" refuses named features; "declared" also needs it at creation.
    width, names: columns that the params fix, the intercept counted in `width`; `names`
        become columns 0, 1, ... of a named session.
    normalize, intercept: the defaults; with `transforms` false nothing else is allowed.
    vector_field: the field that an optimiser's update carries in place of x and y.
    unknowns: an explicit null arrives as a NaN entry, where the session's reading allows it.
    weights: an update may carry a `weight`.
    probabilities: `Predictions` and `Outcomes` both have them, so a threshold can be set.
    salted: its draws are not those of `numpy.random.default_rng(seed)`.
    auto: times are recognised, numbers in strings are read and new features are hashed unasked.
    """

    reads: Literal["features", "forecasts", "votes", "point", "nothing"] = "features"
    labels: Literal["none", "binary", "open", "declared"] = "none"
    default_labels: tuple[Label, ...] | None = None
    dimension: Literal["optional", "positional", "declared"] = "optional"
    width: int | None = None
    names: tuple[str, ...] = ()
    normalize: Literal["none", "unit"] = "none"
    intercept: bool = False
    transforms: bool = True
    vector_field: Literal["gradient", "losses"] | None = None
    unknowns: bool = False
    weights: bool = False
    probabilities: bool = False
    salted: bool = False
    auto: bool = False


class Setup(NamedTuple):
    """What was fixed when the session was created.

    seed: the source of any randomness in the learner, whose generator belongs in its state.
    revision: which of the algorithm's rules this session follows; see `Learner.revision`.
    """

    labels: tuple[Label, ...] | None = None
    arms: int = 0
    dimension: int | None = None
    seed: int = 0
    revision: int = 1


class Shape(NamedTuple):
    """Columns, classes or arms, and which column holds the constant 1 (-1 for none)."""

    width: int = 0
    choices: int = 0
    intercept: int = -1


class Slot(NamedTuple):
    """One array of a learner's state. New entries start at `fill`.

    grows: the array starts with no rows, and `Learner.extend` adds them, up to `shape[0]`.
    optional: it is newer than the algorithm, so a saved state may lack it. It then stays at `fill`.
    """

    shape: tuple[int, ...]
    dtype: DTypeLike = np.float64
    fill: float = 0.0
    grows: bool = False
    optional: bool = False


RegretKind = Literal["exact", "upper_bound", "estimate"]
Rival = Literal["best_fixed", "best_penalised", "best_per_round", "best_member", "baseline"]
BoundStatus = Literal["proved", "conditional", "expected", "violated"]


class Tally(NamedTuple):
    """The learner's part of the counter, in plain Python numbers that are all finite."""

    model_errors: int | None = None
    loss: float | None = None
    regret: float | None = None
    regret_kind: RegretKind | None = None
    regret_against: Rival | None = None
    regret_interval: tuple[float, float] | None = None
    bound: float | None = None
    bound_on: Literal["model_errors", "regret"] | None = None
    bound_status: BoundStatus | None = None
    delay_penalty: float | None = None


class PerFeature(NamedTuple):
    """An array in a model whose last axis is the columns, for the session to name."""

    values: NDArray[np.float64]


P = TypeVar("P", bound=Params)


class Learner(ABC, Generic[P]):
    """An algorithm and its state.

    All that changes lives in the arrays that `layout` names, each an attribute of that name,
    or in `members`: other learners, which share this one's `Shape`. That lets one piece of code
    grow, measure, save and check the state of every learner.
    """

    name: ClassVar[str]
    kind: ClassVar[Kind]
    params_model: ClassVar[type[Params]]
    promise: ClassVar[str]  # the guarantee in general, for the catalogue
    # The latest rules. A change to what is learned raises it, and keeps the old rules for the
    # sessions whose `setup.revision` is lower.
    revision: ClassVar[int] = 1
    audit: ClassVar[str | None] = None  # the search for its comparator, in `history.audit`

    def __init__(self, params: P, setup: Setup) -> None:
        self.params = params
        self.setup = setup
        self.shape = Shape()
        self.members: dict[str, Learner[Any]] = {}
        self._slots: dict[str, Slot] = {}
        self._buffers: dict[str, NDArray[Any]] = {}
        self._spare_bytes = 0

    @classmethod
    def variant(cls, params: P) -> "type[Learner[P]]":
        """The class that serves these params, where they decide the learner's kind."""
        return cls

    @classmethod
    def complete(cls, params: P, setup: Setup) -> P:
        """The params with the defaults that depend on the session. Raises `InvalidConfig`."""
        return params

    @classmethod
    @abstractmethod
    def needs(cls, params: P) -> Needs: ...

    @abstractmethod
    def layout(self, shape: Shape) -> dict[str, Slot]:
        """The state's arrays. Growth is cheap along the first axis, so features go there."""

    @abstractmethod
    def tally(self) -> Tally:
        """Runs for every reply, so it must not cost the model's width."""

    @abstractmethod
    def guarantee(self) -> str:
        """What is promised now and on what assumptions, or what to declare to get a bound."""

    @abstractmethod
    def model(self) -> dict[str, Any]:
        """What has been learned, as JSON values and `PerFeature` arrays."""

    def seconds_per_round(self) -> float:
        """A rough cost of one round at the present shape, to keep long work off the event loop."""
        return 1e-6

    def footprint(self, shape: Shape) -> int:
        """The most bytes that this learner can come to hold at `shape`. Limits apply to this."""
        slots = self.layout(shape).values()
        own = sum(prod(slot.shape) * np.dtype(slot.dtype).itemsize for slot in slots)
        return own + sum(member.footprint(shape) for member in self.members.values())

    @property
    def spare_bytes(self) -> int:
        """The part of the footprint that growing arrays have not yet taken."""
        return self._spare_bytes + sum(member.spare_bytes for member in self.members.values())

    def grow(self, shape: Shape) -> None:
        """Make room. Called once before any round, and then whenever the shape changes."""
        self._slots = self.layout(shape)
        for name, slot in self._slots.items():
            held = len(getattr(self, name)) if name in self._buffers else 0
            self._resize(name, slot, min(held, slot.shape[0]) if slot.grows else slot.shape[0])
        self._count_spare()
        for member in self.members.values():
            member.grow(shape)
        self.shape = shape

    def extend(self, name: str, rows: int) -> None:
        """Give a growing array at least this many rows, or as many as its cap allows.

        Its length is saved, so ask for one that does not depend on how rounds were batched.
        """
        slot = self._slots[name]
        if (rows := min(rows, slot.shape[0])) > len(getattr(self, name)):
            self._resize(name, slot, rows)
            self._count_spare()

    def state(self) -> dict[str, NDArray[Any]]:
        """Writable views of the state, with records seen as plain floats."""
        arrays = {name: _plain(getattr(self, name)) for name in self._buffers}
        for title, member in self.members.items():
            arrays |= {f"{title}.{name}": array for name, array in member.state().items()}
        return arrays

    def load(self, saved: Mapping[str, NDArray[Any]]) -> None:
        """Copy in what `state` gave at this shape. Raises `ValueError` if it is impossible."""
        rest = dict(saved)
        for name, slot in self._slots.items():
            if (array := rest.pop(name, None)) is None:
                if slot.optional:
                    continue
                raise ValueError(f"the model lacks the array {name}")
            if slot.grows and array.ndim:
                self.extend(name, array.nbytes // max(1, _row_bytes(slot)) or len(array))
            target = _plain(getattr(self, name))
            if (array.shape, array.dtype) != (target.shape, target.dtype):
                raise ValueError(f"{name} does not fit")
            if not np.isfinite(array).all():
                raise ValueError(f"{name} holds NaN or infinity")
            target[...] = array
        for title, member in self.members.items():
            names = [name for name in rest if name.startswith(f"{title}.")]
            member.load({name.removeprefix(f"{title}."): rest.pop(name) for name in names})
        if rest:
            raise ValueError("the model has other arrays")
        self.restored()

    def restored(self) -> None:
        """Called once a saved state has been copied in. Raise `ValueError` if it is impossible."""

    def _resize(self, name: str, slot: Slot, rows: int) -> None:
        buffer = self._buffers.get(name)
        if buffer is None:
            buffer = self._allocate(name, slot, rows)
        elif len(buffer) < rows or buffer.shape[1:] != slot.shape[1:]:
            old = getattr(self, name)
            ahead = len(old) * 3 // 2 if buffer.shape[1:] == slot.shape[1:] else 0
            capacity = max(rows, min(ahead, slot.shape[0]) if slot.grows else ahead)
            buffer = self._allocate(name, slot, capacity)
            kept = tuple(map(slice, map(min, old.shape, (rows, *slot.shape[1:]))))
            buffer[kept] = old[kept]
        setattr(self, name, buffer[:rows])

    def _allocate(self, name: str, slot: Slot, capacity: int) -> NDArray[Any]:
        buffer = self._buffers[name] = np.zeros((capacity, *slot.shape[1:]), slot.dtype)
        if slot.fill:
            buffer[...] = slot.fill
        return buffer

    def _count_spare(self) -> None:
        growing = ((name, slot) for name, slot in self._slots.items() if slot.grows)
        self._spare_bytes = sum(
            (slot.shape[0] - len(getattr(self, name))) * _row_bytes(slot) for name, slot in growing
        )


def _row_bytes(slot: Slot) -> int:
    return prod(slot.shape[1:]) * np.dtype(slot.dtype).itemsize


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(np.float64) if array.dtype.names else array
