"""Rounds that have been served and wait for feedback."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
import orjson
from pydantic import Field, PlainValidator, TypeAdapter

from regretless.errors import IdReused, Invalid, TooManyOpenRounds, show
from regretless.features.values import compact_json
from regretless.limits import Limits
from regretless.session.call import Call
from regretless.session.saved import STRICT, Count, Id, Time
from regretless.session.terms import Terms

_BYTES_PER_ROUND = 450
_SLACK = 1_000
_NO_WINDOWS = b"{}"
_DEFAULTS = ("default_label", "default_reward")
_SERVED = TypeAdapter(dict[str, float | None], config=STRICT)
_FLOATS = TypeAdapter(list[float], config=STRICT)

# Kept as bytes, which take a fraction of the memory of Python's objects.
Json = Annotated[bytes, PlainValidator(compact_json)]
Served = Annotated[bytes, PlainValidator(lambda v: compact_json(_SERVED.validate_python(v)))]
Numbers = Annotated[bytes, PlainValidator(lambda v: np.array(_FLOATS.validate_python(v)).tobytes())]


@dataclass(slots=True)
class OpenRound:
    """What every open round has. Each kind of session adds what it served.

    A round keeps the terms under which it was opened. It is saved as a JSON object of its fields,
    so a field that is added later needs a default. `x` is as it was given.
    """

    __pydantic_config__ = STRICT
    HOLD: ClassVar[tuple[str, ...]]  # the columns of a `hold` event

    id: Id
    opened_at: Time
    deadline: Time
    x: Json
    serial: int = field(default=0, kw_only=True)  # its place in the order of opening
    # How many rounds the session had opened before it, where its label's delay is reported.
    opened_before: Count | None = field(default=None, kw_only=True)
    # In a challenger: its own chance of what its source drew, over the source's.
    importance: Annotated[float, Field(ge=0)] | None = field(default=None, kw_only=True)
    windows: Served = field(default=_NO_WINDOWS, kw_only=True)  # its features, as served

    @property
    def nbytes(self) -> int:
        return self.size()

    def size(self) -> int:
        """The bytes of the fields that every open round has."""
        return _BYTES_PER_ROUND + len(self.id) + len(self.x) + len(self.windows) - len(_NO_WINDOWS)

    @property
    def answered(self) -> bool:
        """Whether it has had its feedback, which is held until the deadline."""
        return False

    @property
    def accumulates(self) -> bool:
        """Whether feedback under its id adds up, so that a repeat of the id is no retry."""
        return False

    @property
    def teaches_at_deadline(self) -> bool:
        return False

    def holding(self) -> tuple[Any, ...] | None:
        """The feedback that it holds, as a row of a `hold` event."""
        return None

    def terms(self, present: Terms) -> Terms:
        """The terms under which it was opened, given the session's present ones."""
        own = {name: getattr(self, name) for name in _DEFAULTS if hasattr(self, name)}
        if self.opened_at + present.wait_seconds != self.deadline:
            own["wait_seconds"] = self.deadline - self.opened_at
        return replace(present, rewards="sum" if self.accumulates else "first", **own)

    def features(self) -> Any:
        return orjson.loads(self.x)

    def to_json(self) -> bytes:
        shapes = _saved_fields(cast(Any, type(self)))
        saved = {name: _plain(getattr(self, name), shape) for name, shape in shapes}
        for optional in ("importance", "opened_before"):
            if saved[optional] is None:
                del saved[optional]
        if self.windows == _NO_WINDOWS:
            del saved["windows"]
        return compact_json(saved)

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        opened: Self = _adapter(cast(Any, cls)).validate_json(text)
        return opened


@cache
def _saved_fields(cls: Any) -> list[tuple[str, Any]]:
    return [(each.name, each.type) for each in fields(cls) if each.name != "serial"]


@cache
def _adapter(cls: Any) -> TypeAdapter[Any]:
    return TypeAdapter(cls)


def _plain(value: Any, shape: Any) -> Any:
    if shape is Json or shape is Served:
        return orjson.Fragment(value)
    return np.frombuffer(value).tolist() if shape is Numbers else value


R = TypeVar("R", bound=OpenRound)


class OpenRounds(Generic[R]):
    def __init__(self) -> None:
        self.nbytes = 0
        self._by_id: dict[str, R] = {}
        self._deadlines: list[tuple[float, int, str]] = []  # a heap; closed rounds leave it lazily
        self._serial = 0

    def __len__(self) -> int:
        return len(self._by_id)

    def __iter__(self) -> Iterator[R]:
        return iter(self._by_id.values())

    def get(self, round_id: str | None) -> R | None:
        return None if round_id is None else self._by_id.get(round_id)

    def settled_by(self, call: Call) -> dict[int, R]:
        """The open rounds that a call names, by row."""
        named = enumerate(call.ids or ())
        return {row: opened for row, round_id in named if (opened := self.get(round_id))}

    def ids_to_open(self, call: Call) -> list[str] | None:
        """The ids of the rounds that a prediction opens, if it opens any."""
        if call.ids is None:
            return None
        if None in call.ids:
            row = call.ids.index(None)
            raise Invalid("id is missing; give one in every row of the batch or in none.", row=row)
        ids = list(filter(None, call.ids))
        self.check_unused(ids)
        return ids

    def check_unused(self, ids: list[str]) -> None:
        for row, round_id in enumerate(ids):
            if round_id in self._by_id:
                detail = f"id {show(round_id)} belongs to an open round; use a new id."
                raise IdReused(detail, row=row)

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

    def add(self, opened: R) -> None:
        if opened.id in self._by_id:
            raise ValueError(f"the round {opened.id!r} is opened twice")
        opened.serial = self._serial = self._serial + 1
        self._by_id[opened.id] = opened
        self.nbytes += opened.nbytes
        heapq.heappush(self._deadlines, (opened.deadline, opened.serial, opened.id))

    def number(self, ids: list[str], first: int) -> None:
        for number, round_id in enumerate(ids, first):
            self._by_id[round_id].opened_before = number

    def set_importance(self, ids: list[str], weights: list[float]) -> None:
        for round_id, weight in zip(ids, weights, strict=True):
            self._by_id[round_id].importance = weight

    def set_windows(self, ids: list[str], served: list[Any]) -> None:
        for round_id, text in zip(ids, map(compact_json, served), strict=True):
            opened = self._by_id[round_id]
            self.nbytes += len(text) - len(opened.windows)
            opened.windows = text

    def close(self, opened: R) -> None:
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

    def peek_due(self, now: float, most: int) -> list[R]:
        """The rounds that `take_due` would give."""
        due = self.take_due(now, most)
        for opened in due:
            heapq.heappush(self._deadlines, (opened.deadline, opened.serial, opened.id))
        return due

    def take_due(self, now: float, most: int) -> list[R]:
        """Up to `most` rounds whose wait has ended, in deadline order. The caller closes them."""
        due: list[R] = []
        while (
            len(due) < most and (deadline := self.next_deadline()) is not None and deadline <= now
        ):
            due.append(self._by_id[heapq.heappop(self._deadlines)[2]])
        return due
