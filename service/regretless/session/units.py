"""Sticky units: the round that each visitor, account or device was given by its first pull.

A unit is kept under a hash of its name, among those last seen on the same day. So an entry is small
whatever the name, forgetting those who left is dropping a day, and a visit is logged once a day.
"""

import struct
from collections.abc import Iterator
from hashlib import blake2b
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.features.batch import Batch
from regretless.features.erasing import Where
from regretless.session.call import as_batch
from regretless.session.events import Event
from regretless.session.saved import require

AWAY_DAYS = 30
_SECONDS_A_DAY = 86_400
_DRAW = struct.Struct("<Id")  # the arm and its probability; the round's id follows
_BYTES_PER_UNIT = 160  # besides its packed assignment
_HANDED_OVER = ("key", "day", "id", "arm", "probability")
_AT_ONCE = 10_000  # so that a large table does not keep the GIL


class Assignment(NamedTuple):
    id: str
    arm: int
    probability: float


def unit_key(unit: str) -> int:
    """60 bits, which Python holds in its smallest integer but one."""
    return int.from_bytes(blake2b(unit.encode(), digest_size=8).digest()) >> 4


def erased_key(where: Where) -> int | None:
    """The key of the unit that an erasure names, if it names nothing else."""
    value, *others = where.values
    if others or value.field != "unit":
        return None
    return unit_key(value.given if isinstance(value.given, str) else value.spelled)


def day_of(time: float) -> int:
    return int(time // _SECONDS_A_DAY)


def handed_over_by(event: Event) -> Batch:
    """The rows of a `units` event that make the assignments of a logged pull or reward."""
    rows = zip(*map(event.batch.cells, ("unit", "source", "id", "arm", "probability")), strict=True)
    made = [
        (unit_key(unit), day_of(event.time), round_id, arm, probability or 1.0)
        for unit, source, round_id, arm, probability in rows
        if unit is not None and source in (None, "elsewhere")
    ]
    return as_batch(_HANDED_OVER, made) if made else Batch(0, {})


class Units:
    def __init__(self) -> None:
        self.nbytes = 0
        self._by_day: dict[int, dict[int, bytes]] = {}
        self._removed: dict[int, int] = {}  # by day; a dict keeps the room of what it has lost

    def __len__(self) -> int:
        return sum(map(len, self._by_day.values()))

    def count(self, today: int) -> int:
        """How many have not been away too long."""
        return sum(len(some) for day, some in self._by_day.items() if today - day <= AWAY_DAYS)

    def find(self, key: int, today: int) -> Assignment | None:
        day = self._last_seen(key)
        if day is None or today - day > AWAY_DAYS:
            return None
        return _unpacked(self._by_day[day][key])

    def assign(self, key: int, assignment: Assignment, today: int) -> None:
        self.remove(key)
        self._put(key, _DRAW.pack(*assignment[1:]) + assignment.id.encode(), today)

    def visit(self, key: int, today: int) -> bool:
        """Note that a unit has come back. True if that is news."""
        day = self._last_seen(key)
        if day is None or day >= today:
            return False
        self._put(key, self._take(key, day), today)
        return True

    def remove(self, key: int) -> bool:
        if (day := self._last_seen(key)) is not None:
            self._take(key, day)
        return day is not None

    def handed_over(self, arms: list[Any]) -> Iterator[Batch]:
        """The rows of `units` events that would give another session these units."""
        for day, some in sorted(self._by_day.items()):
            entries = ((key, _unpacked(packed)) for key, packed in some.items())
            while piece := list(islice(entries, _AT_ONCE)):
                rows = [(key, day, one.id, arms[one.arm], one.probability) for key, one in piece]
                yield as_batch(_HANDED_OVER, rows)

    def dump(self) -> dict[str, NDArray[Any]]:
        """In order of day and key, so that it does not matter how the calls were batched."""
        days = sorted((day, some) for day, some in self._by_day.items() if some)
        keys, lengths, pieces = [], [], []
        for _, some in days:
            keys.append(np.sort(np.fromiter(some, np.int64, len(some))))
            for start in range(0, len(some), _AT_ONCE):
                packed = [some[key] for key in keys[-1][start : start + _AT_ONCE].tolist()]
                lengths.append(np.fromiter(map(len, packed), np.uint16))
                pieces.append(np.frombuffer(b"".join(packed), np.uint8))
        if not days:
            return {}
        return {
            "days": np.array([(day, len(some)) for day, some in days], np.int64),
            "keys": np.concatenate(keys),
            "lengths": np.concatenate(lengths),
            "assignments": np.concatenate(pieces),
        }

    def restore(self, arrays: dict[str, NDArray[Any]]) -> None:
        if not arrays:
            return
        keys, data = arrays["keys"], arrays["assignments"].tobytes()
        ends = np.cumsum(np.append(0, arrays["lengths"]), dtype=np.int64)
        sizes, first = arrays["days"][:, 1], 0
        fits = (sizes > 0).all() and sizes.sum() == len(keys) == len(ends) - 1
        require(bool(fits and ends[-1] == len(data)), "the units do not fit")
        require(keys.dtype == arrays["days"].dtype == np.int64, "the units' keys are no integers")
        for day, size in arrays["days"].tolist():
            some = self._by_day[day] = {}
            for start in range(first, first + size, _AT_ONCE):
                stop = min(start + _AT_ONCE, first + size)
                packed = [data[a:b] for a, b in pairwise(ends[start : stop + 1].tolist())]
                some.update(zip(keys[start:stop].tolist(), packed, strict=True))
            first += size
        self.nbytes = len(data) + _BYTES_PER_UNIT * len(keys)

    def verify(self, arms: int) -> None:
        days = self._by_day
        require(not days or 0 <= min(days) <= max(days) <= min(days) + AWAY_DAYS, "bad unit days")
        require(len(set().union(*days.values())) == len(self), "a unit is kept twice")
        for packed in (packed for some in days.values() for packed in some.values()):
            require(len(packed) > _DRAW.size, "a unit has no round")
            _, arm, probability = _unpacked(packed)
            require(arm < arms and 0 < probability <= 1, "a unit's draw is impossible")

    def _last_seen(self, key: int) -> int | None:
        for day, some in reversed(self._by_day.items()):
            if key in some:
                return day
        return None

    def _put(self, key: int, packed: bytes, day: int) -> None:
        self._by_day.setdefault(day, {})[key] = packed
        self.nbytes += _BYTES_PER_UNIT + len(packed)
        if len(self._by_day[day]) == 1:
            latest = max(self._by_day)
            for past in [one for one in self._by_day if latest - one > AWAY_DAYS]:
                gone = self._by_day.pop(past)
                self._removed.pop(past, None)
                self.nbytes -= _BYTES_PER_UNIT * len(gone) + sum(map(len, gone.values()))

    def _take(self, key: int, day: int) -> bytes:
        some = self._by_day[day]
        packed = some.pop(key)
        self.nbytes -= _BYTES_PER_UNIT + len(packed)
        self._removed[day] = self._removed.get(day, 0) + 1
        if self._removed[day] > len(some):
            self._by_day[day], self._removed[day] = dict(some.items()), 0
        return packed


def _unpacked(packed: bytes) -> Assignment:
    return Assignment(packed[_DRAW.size :].decode(), *_DRAW.unpack_from(packed))
