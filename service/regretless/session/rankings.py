"""A ranker's rounds, open and whole."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import orjson
from pydantic import Field

from regretless.session.pending import Json, Numbers, OpenRound
from regretless.session.saved import Count

BYTES_PER_SLOT = 100
Held = list[float | None]  # a reward for each slot, None where there is none


@dataclass(slots=True)
class OpenRanking(OpenRound):
    """A slate that waits for its rewards. `candidates` and `slots` are as they were given.

    shown: for each slot, a position among the candidates.
    baseline_weight, uniform_weight: that policy's chance of this slate, over the chance it had.
    number, ticket: what the learner and the report asked to have back. They hear of a deferred
        round only once it is activated, and until then its number is 0.
    held: the rewards so far.
    """

    HOLD = ("id", "rewards", "active")

    candidates: Json
    slots: Json
    shown: list[Count]
    probabilities: list[Annotated[float, Field(gt=0, le=1)]]
    baseline_weight: float
    uniform_weight: float
    default_reward: float | None = None
    summed: bool = False
    held: Held | None = None
    number: Count = 0
    ticket: Numbers = b""

    @property
    def nbytes(self) -> int:
        slots = len(self.slots) + BYTES_PER_SLOT * len(self.shown)
        return self.size() + len(self.candidates) + slots

    @property
    def active(self) -> bool:
        return self.number > 0

    @property
    def answered(self) -> bool:
        return self.active and self.held is not None

    @property
    def accumulates(self) -> bool:
        return self.summed

    @property
    def teaches_at_deadline(self) -> bool:
        return self.answered or (self.active and self.default_reward is not None)

    def holding(self) -> tuple[Any, ...] | None:
        return None if self.held is None else (self.id, self.held, self.active)

    def request(self) -> tuple[Any, Any, Any]:
        """The `x`, `candidates` and `slots` that opened it."""
        return self.features(), orjson.loads(self.candidates), orjson.loads(self.slots)


class Ranked(NamedTuple):
    """A ranker's whole round, as it is logged.

    `source` is "default" if no slot got a reward. A ranking that was shown "elsewhere" may lack an
    id and probabilities.
    """

    id: str | None
    opened_at: float
    x: Any
    candidates: list[dict[str, Any]]
    slots: Any
    shown: list[int]
    probabilities: Any
    rewards: Held
    source: Literal["reward", "default", "elsewhere"]
    windows: dict[str, float | None] | None = None

    @property
    def reward(self) -> float:
        """The sum over the slots that have one."""
        return sum(filter(None, self.rewards), 0.0)
