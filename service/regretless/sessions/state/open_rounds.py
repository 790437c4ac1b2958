"""Rounds that have been served and wait for feedback."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from regretless.errors import TooManyOpenRounds
from regretless.limits import Limits

_BYTES_PER_ROUND = 450
_SLACK = 1_000


@dataclass(slots=True)
class OpenRound:
    """A round keeps the deadline and default reward under which it was opened.

    x: as it was given, in JSON.
    served: the index of the class or arm, a regressor's value, or None for an optimiser.
    ticket: the float64s that the learner asked to have back.
    available: the arms that could be drawn: their indices, or a count where it was all of them.
    held: a reward and best reward that came early and wait for the deadline.
    """

    id: str
    opened_at: float
    deadline: float
    x: bytes
    served: Any
    ticket: bytes = b""
    probability: float | None = None
    available: int | list[int] | None = None
    default_reward: float | None = None
    held: tuple[float, float | None] | None = None
    serial: int = 0

    @property
    def nbytes(self) -> int:
        listed = 8 * len(self.available) if isinstance(self.available, list) else 0
        return _BYTES_PER_ROUND + len(self.id) + len(self.x) + len(self.ticket) + listed

    def features(self) -> Any:
        return orjson.loads(self.x)


class OpenRounds:
    def __init__(self) -> None:
        self.nbytes = 0
        self._by_id: dict[str, OpenRound] = {}
        self._deadlines: list[tuple[float, int, str]] = []  # a heap; closed rounds leave it lazily
        self._serial = 0

    def __len__(self) -> int:
        return len(self._by_id)

    def __iter__(self) -> Iterator[OpenRound]:
        return iter(self._by_id.values())

    def get(self, round_id: str | None) -> OpenRound | None:
        return None if round_id is None else self._by_id.get(round_id)

    def check_room(self, count: int, payload_bytes: int, limits: Limits) -> None:
        wanted = {
            "max_open_rounds": len(self) + count,
            "max_open_bytes": self.nbytes + count * _BYTES_PER_ROUND + payload_bytes,
        }
        for limit, amount in wanted.items():
            if amount > getattr(limits, limit):
                raise TooManyOpenRounds(
                    f"{len(self):,} rounds are open, and {count:,} more would pass "
                    f"REGRETLESS_{limit.upper()} ({getattr(limits, limit):,}). Settle or cancel "
                    "some, shorten feedback.wait_seconds, or raise the limit.",
                    limit=limit,
                )

    def add(self, opened: OpenRound) -> None:
        if opened.id in self._by_id:
            raise ValueError(f"the round {opened.id!r} is opened twice")
        opened.serial = self._serial = self._serial + 1
        self._by_id[opened.id] = opened
        self.nbytes += opened.nbytes
        heapq.heappush(self._deadlines, (opened.deadline, opened.serial, opened.id))

    def close(self, opened: OpenRound) -> None:
        del self._by_id[opened.id]
        self.nbytes -= opened.nbytes
        if len(self._deadlines) > 2 * len(self._by_id) + _SLACK:
            self._deadlines = [(r.deadline, r.serial, r.id) for r in self]
            heapq.heapify(self._deadlines)

    def next_deadline(self) -> float | None:
        while self._deadlines:
            deadline, serial, round_id = self._deadlines[0]
            opened = self._by_id.get(round_id)
            if opened is not None and opened.serial == serial:
                return deadline
            heapq.heappop(self._deadlines)
        return None

    def take_due(self, now: float, most: int) -> list[OpenRound]:
        """Up to `most` rounds whose wait has ended, in deadline order. The caller closes them."""
        due: list[OpenRound] = []
        while (
            len(due) < most and (deadline := self.next_deadline()) is not None and deadline <= now
        ):
            due.append(self._by_id[heapq.heappop(self._deadlines)[2]])
        return due
