"""The counter that every reply carries, its totals, and its curve over a session's life."""

from dataclasses import dataclass
from typing import Any, Literal

import orjson
from typing_extensions import TypedDict

from regretless.features.values import compact_json
from regretless.learners.base import BoundStatus, RegretKind, Rival
from regretless.session.saved import STRICT, Count, Time


class Counter(TypedDict):
    """Always has every key, null where one does not apply."""

    rounds: int
    mistakes: int | None
    model_errors: int | None
    loss: float | None
    reward: float | None
    regret: float | None
    regret_kind: RegretKind | None
    regret_against: Rival | None
    regret_interval: tuple[float, float] | None
    bound: float | None
    bound_on: Literal["model_errors", "regret"] | None
    bound_status: BoundStatus | None
    delay_penalty: float | None
    opened: int
    pending: int
    expired: int
    cancelled: int


COUNTER_KEYS = tuple(Counter.__annotations__)

# What happened, as opposed to what a release concludes from it, which a later one may correct.
FACTS = (
    *("rounds", "mistakes", "model_errors", "reward"),
    *("opened", "pending", "expired", "cancelled"),
)


@dataclass(slots=True)
class Totals:
    """The session's part of the counter. The learner's is its `Tally`."""

    __pydantic_config__ = STRICT

    rounds: Count = 0
    mistakes: Count = 0
    reward: float = 0.0
    expired: Count = 0
    cancelled: Count = 0
    learned_at: Time = 0.0


MAX_POINTS = 1_000
CURVE_KEYS = ("time", *COUNTER_KEYS)


def stride(rounds: int) -> int:
    """The power of two whose multiples are kept, leaving one point free for the present."""
    return 1 << (rounds // MAX_POINTS).bit_length()


class Curve:
    """Holds the counter at every multiple of `stride(rounds)`, however the rounds were batched."""

    def __init__(self, rounds: int = 0, lines: bytes = b"") -> None:
        """`lines` are points, each a JSON list of the values for `CURVE_KEYS`."""
        self.stride = stride(rounds)
        self._points = lines.splitlines()  # JSON takes a third of the memory of Python's floats
        if len(self._points) != rounds // self.stride:
            raise ValueError("the curve does not fit the number of rounds")

    @property
    def nbytes(self) -> int:
        return len(self._points) * (len(self._points[-1]) + 40) if self._points else 0

    def make_room(self, rounds: int) -> None:
        """Thin out to the points that will be left once the session has this many rounds."""
        while rounds >= self.stride * MAX_POINTS:
            self.stride *= 2
            self._points = self._points[1::2]

    def add(self, time: float, counter: Counter) -> None:
        self._points.append(compact_json([time, *counter.values()]))

    def points(self) -> list[dict[str, Any]]:
        return [dict(zip(CURVE_KEYS, orjson.loads(point), strict=True)) for point in self._points]

    def lines(self) -> bytes:
        return b"\n".join(self._points)
