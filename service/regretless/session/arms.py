"""A bandit's rounds, open and whole, and the forms in which they list the arms on offer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import ConfigDict, Field
from typing_extensions import TypedDict

from regretless.learners.base import Listed
from regretless.session.pending import Numbers, OpenRound
from regretless.session.saved import Count, Id
from regretless.session.validation import Strict


class ArmsPatch(Strict):
    model_config = ConfigDict(json_schema_extra={"examples": [{"add": ["green"]}]})

    add: Listed[int | str] | None = Field(None, description="new arms, or retired ones to revive")
    retire: Listed[int | str] | None = Field(None, description="their open rounds still settle")


class AllBut(TypedDict):
    first: Count
    but: list[Count]


# The arms that a pull could draw: how many, where it was all of them; their indices; or, so that
# one retired arm among thousands costs little, the first so many but for some.
Available = Count | list[Count] | AllBut


def offered(available: Available) -> Sequence[int]:
    """The indices of the available arms, ascending."""
    if isinstance(available, dict):
        return tuple(sorted(set(range(available["first"])).difference(available["but"])))
    return range(available) if isinstance(available, int) else tuple(available)


def listed_arms(available: Available) -> int:
    return 0 if isinstance(available, int) else len(_indices(available))


def _indices(available: list[int] | AllBut) -> list[int]:
    return available["but"] if isinstance(available, dict) else available


@dataclass(slots=True)
class OpenPull(OpenRound):
    """A pull that waits for its reward.

    held: a reward and best reward that came early and wait for the deadline.
    summed: further rewards add to the one that is held.
    ticket: what the report asked to have back.
    """

    HOLD = ("id", "reward", "best_reward")

    arm: Count
    probability: Annotated[float, Field(gt=0, le=1)]
    available: Available
    default_reward: float | None = None
    summed: bool = False
    held: tuple[float, float | None] | None = None
    ticket: Numbers = b""
    unit: Id | None = None

    @property
    def nbytes(self) -> int:
        own = 8 * listed_arms(self.available) + len(self.ticket) + len(self.unit or "")
        return self.size() + own

    @property
    def answered(self) -> bool:
        return self.held is not None

    @property
    def accumulates(self) -> bool:
        return self.summed

    @property
    def teaches_at_deadline(self) -> bool:
        return self.default_reward is not None

    def holding(self) -> tuple[Any, ...] | None:
        return self.held and (self.id, *self.held)


class Rewarded(NamedTuple):
    """A bandit's whole round, as it is logged."""

    id: str | None
    opened_at: float
    x: Any
    available: Available | None
    arm: Any
    probability: float | None
    reward: float
    best_reward: float | None
    source: Literal["reward", "default", "elsewhere"]
    unit: str | None
