"""What every learner has: params, needs, a state of named arrays, and a tally."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import prod
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, ConfigDict, Field

from regretless.limits import MAX_MAGNITUDE

Label = bool | int | str
Kind = Literal["classifier", "regressor", "optimiser", "bandit"]
Number = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Positive = Annotated[float, Field(ge=1 / MAX_MAGNITUDE, le=MAX_MAGNITUDE)]

_Item = TypeVar("_Item")
Listed = Annotated[list[_Item], Field(fail_fast=True)]  # or a long bad list fills the memory


class Params(BaseModel):
    """An algorithm's params. Validating their JSON dump must give the same params again."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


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


class Setup(NamedTuple):
    """What was declared when the session was created."""

    labels: tuple[Label, ...] | None = None
    arms: int = 0
    dimension: int | None = None


class Shape(NamedTuple):
    """Columns, classes or arms, and which column holds the constant 1 (-1 for none)."""

    width: int = 0
    choices: int = 0
    intercept: int = -1


class Slot(NamedTuple):
    """One array of a learner's state. New entries start at `fill`."""

    shape: tuple[int, ...]
    dtype: DTypeLike = np.float64
    fill: float = 0.0


class Tally(NamedTuple):
    """The learner's part of the counter, in plain Python numbers that are all finite."""

    model_errors: int | None = None
    loss: float | None = None
    regret: float | None = None
    regret_kind: Literal["exact", "upper_bound", "estimate"] | None = None
    regret_against: Literal["best_fixed", "best_per_round"] | None = None
    regret_interval: tuple[float, float] | None = None
    bound: float | None = None
    bound_on: Literal["model_errors", "regret"] | None = None
    bound_status: Literal["proved", "conditional", "expected", "violated"] | None = None
    delay_penalty: float | None = None


class PerFeature(NamedTuple):
    """An array in a model whose last axis is the columns, for the session to name."""

    values: NDArray[np.float64]


P = TypeVar("P", bound=Params)


class Learner(ABC, Generic[P]):
    """An algorithm and its state.

    All that changes lives in the arrays that `layout` names, each an attribute of that name.
    Their shapes follow from the params and the `Shape` alone, which lets one piece of code
    grow, measure, save and check the state of every learner.
    """

    name: ClassVar[str]
    kind: ClassVar[Kind]
    params_model: ClassVar[type[Params]]
    promise: ClassVar[str]  # the guarantee in general, for the catalogue

    def __init__(self, params: P, setup: Setup) -> None:
        self.params = params
        self.setup = setup
        self.shape = Shape()
        self._buffers: dict[str, NDArray[Any]] = {}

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

    def footprint(self, shape: Shape) -> int:
        """The bytes that this learner would hold at `shape`."""
        slots = self.layout(shape).values()
        return sum(prod(slot.shape) * np.dtype(slot.dtype).itemsize for slot in slots)

    def grow(self, shape: Shape) -> None:
        """Make room. Called once before any round, and then whenever the shape changes."""
        for name, slot in self.layout(shape).items():
            buffer = self._buffers.get(name)
            if buffer is None:
                buffer = self._allocate(name, slot, slot.shape[0])
            elif len(buffer) < slot.shape[0] or buffer.shape[1:] != slot.shape[1:]:
                old = getattr(self, name)
                spare = len(old) * 3 // 2 if buffer.shape[1:] == slot.shape[1:] else 0
                buffer = self._allocate(name, slot, max(slot.shape[0], spare))
                kept = tuple(map(slice, map(min, old.shape, slot.shape)))
                buffer[kept] = old[kept]
            setattr(self, name, buffer[: slot.shape[0]])
        self.shape = shape

    def state(self) -> dict[str, NDArray[Any]]:
        """Writable views of the state, with records seen as plain floats."""
        arrays = {name: getattr(self, name) for name in self._buffers}
        return {name: a.view(np.float64) if a.dtype.names else a for name, a in arrays.items()}

    def restored(self) -> None:
        """Called once a saved state has been copied in. Raise `ValueError` if it is impossible."""

    def _allocate(self, name: str, slot: Slot, capacity: int) -> NDArray[Any]:
        buffer = self._buffers[name] = np.zeros((capacity, *slot.shape[1:]), slot.dtype)
        if slot.fill:
            buffer[...] = slot.fill
        return buffer
