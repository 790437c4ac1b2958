"""What every learner has: params, needs, a state, and a tally."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    Self,
    TypeVar,
    cast,
    get_args,
)

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from regretless.learners.stateful import Shape as Shape
from regretless.learners.stateful import Slot as Slot
from regretless.learners.stateful import Stateful as Stateful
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
        return cast(Self, cls.model_construct(**values))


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
    hashes: it scales and hashes features itself, so it takes only the settings that name fields.
    texts: its rows come as `TextRows`. Any other learner gets an embedding as plain numbers.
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
    hashes: bool = False
    texts: bool = False


class Setup(NamedTuple):
    """What was fixed when the session was created.

    seed: the source of any randomness in the learner, whose generator belongs in its state.
    """

    labels: tuple[Label, ...] | None = None
    arms: int = 0
    dimension: int | None = None
    seed: int = 0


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


class TopFeatures(NamedTuple):
    """Some columns of a model with a value for each, for the session to name in this order.
    Whole values are classes, which it names too."""

    columns: NDArray[np.int64]
    values: NDArray[np.float64] | NDArray[np.int64]


P = TypeVar("P", bound=Params)


class Learner(Stateful, Generic[P]):
    """An algorithm and its state."""

    name: ClassVar[str]
    kind: ClassVar[Kind]
    params_model: ClassVar[type[Params]]
    promise: ClassVar[str]  # the guarantee in general, for the catalogue
    audit: ClassVar[str | None] = None  # the search for its comparator, in `history.audit`
    examples_kept: ClassVar[int] = 0  # how many of the latest rounds it holds copies of

    def __init__(self, params: P, setup: Setup) -> None:
        super().__init__()
        self.params = params
        self.setup = setup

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
    def tally(self) -> Tally:
        """Runs for every reply, so it must not cost the model's width."""

    @abstractmethod
    def guarantee(self) -> str:
        """What is promised now and on what assumptions, or what to declare to get a bound."""

    @abstractmethod
    def model(self) -> dict[str, Any]:
        """What has been learned, as JSON values and `PerFeature` arrays."""

    def forget_examples(self) -> None:
        """Drop any past examples that the model holds, for an erasure. Its weights stay."""

    def forget_word(self, field: str, word: str) -> None:
        """Drop what a learner of `Needs.texts` knows of a word by its spelling, for an erasure."""

    def seconds_per_round(self) -> float:
        """A rough cost of one round at the present shape, to keep long work off the event loop."""
        return 1e-6
