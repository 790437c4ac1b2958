"""Windows: what an entity, such as a card, has just done, as features of its next event.

A window keeps a history for each key, which is a value of its field `by`. A history is a flat
array of entries in order of time. An entry is `time, count`, then `sum, known` for each field in
`of`. It stands for one event, or for several in the history of a very busy key.

Histories are replaced and never changed, so a `Draft` can work through a batch, each row seeing
the rows before it, and leave the window as it was if the batch is refused.
"""

from array import array
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC
from itertools import islice
from math import fsum, log1p
from typing import Any, TypeAlias

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import TypeAdapter

from regretless.errors import Invalid, show
from regretless.features.batch import Batch
from regretless.features.config import Features, Window
from regretless.features.dates import iso_text
from regretless.features.erasing import Where, values_at
from regretless.features.events import category_of, read_numeral
from regretless.features.times import read_moment
from regretless.features.values import NUMBER_TYPES, describe, is_number
from regretless.features.words import composed
from regretless.limits import MAX_MAGNITUDE, MIB, UNLIMITED, Limits

Served = dict[str, float | None]  # one event's window features, by name
History: TypeAlias = "array[float]"

MOST_ENTRIES = 4_096  # in a history
_NEWEST_UNMERGED = 1_024
_CELLS_IN_A_SPAN = 512  # the resolution of a history that has had too many entries
_SPARE_ENTRIES = 16  # kept from before the last two spans, for events that come very late
_TICKS = 1e6  # times are whole microseconds, so that the edge of a span is exact
_LONG_AGO = log1p(10 * 365 * 86_400)  # the feature of a key that has no earlier event
_FEWEST_FOR_NUMPY = 128  # entries
_BYTES_PER_KEY = 360
_FEWEST_ROUNDS = 200  # before a field that has never come is taken for a slip
_KEYS_SEARCHED = 1_000  # the most recent, for an amount that has never come
_FEWEST_LATE, _MOST_LATE_SHARE = 5, 0.1  # of a history's events, before it counts as unsorted
_KEYS = TypeAdapter(list[str])


class Histories:
    """One window's histories, from the least to the most recently joined key.

    crowded: how many keys have had to make way while their last event was still in the span.
    """

    def __init__(self, window: Window, features: Features) -> None:
        self.window = window
        self.span = float(round(window.seconds * _TICKS))
        self.width = 2 + 2 * len(window.of)
        self.budget = features.window_mb * MIB
        # What two sessions must agree on for one to take over the other's histories.
        self.identity = orjson.dumps([window.by, self.span, window.of, features.clock]).decode()
        self.by_key: OrderedDict[str, History] = OrderedDict()
        self.nbytes = 0
        self.crowded = 0
        stem = f"{window.by}@{window.over}"
        self.count_name, self.since_name = f"{stem}.count", f"{window.by}@log_seconds_since"
        self._amounts = [  # each field's place in an entry, and its two features
            (2 + 2 * at, f"{stem}.{field}_sum", f"{stem}.{field}_over_mean")
            for at, field in enumerate(window.of)
        ]

    @property
    def names(self) -> list[str]:
        amounts = (name for _, *names in self._amounts for name in names)
        return [self.count_name, self.since_name, *amounts]

    def describe(self, history: History, own: list[float], served: Served) -> int:
        """Put the features of an event in `served`, and return its place in the history.

        `own` is the event as an entry. An earlier event counts if it is less than a span before it,
        or at the same time.
        """
        width, time = self.width, own[0]
        stop = self._count_until(history, time)
        start = self._count_until(history, time - self.span)
        recent = history[start * width : stop * width]
        served[self.count_name] = _total(recent, 1, width)
        since = log1p((time - history[(stop - 1) * width]) / _TICKS) if stop else _LONG_AGO
        served[self.since_name] = since if since < _LONG_AGO else _LONG_AGO
        for at, sum_name, ratio_name in self._amounts:
            total = _total(recent, at, width)
            served[sum_name] = _bounded(total)
            if total and own[at + 1]:
                served[ratio_name] = _bounded(own[at] * _total(recent, at + 1, width) / total)
        return stop

    def joined(self, history: History, place: int, own: list[float]) -> History:
        """A copy of the history with one more entry, and without those that are too old."""
        width, first = self.width, 0
        if place > _SPARE_ENTRIES:
            # By this event's time and not the newest, so one wrong clock cannot empty it for good.
            first = max(0, self._count_until(history, own[0] - 2 * self.span) - _SPARE_ENTRIES)
        joined = history[first * width : place * width] + array("d", own)
        if place * width < len(history):
            joined = joined + history[place * width :]  # `+=` would leave spare room
        return self._coarser(joined) if len(joined) > MOST_ENTRIES * width else joined

    def forget_from(self, time: float) -> None:
        """Drop every entry at or after this time."""
        for key, history in list(self.by_key.items()):
            self.by_key[key] = history[: self._count_until(history, time - 1) * self.width]
            if not self.by_key[key]:
                del self.by_key[key]
        self.nbytes = sum(map(_bytes, self.by_key, self.by_key.values()))

    def unseen_amounts(self) -> Iterator[str]:
        """The fields in `of` that no event of the most recent keys has had a number in."""
        for at, field in enumerate(self.window.of):
            recent = islice(reversed(self.by_key.values()), _KEYS_SEARCHED)
            if self.by_key and not any(any(one[3 + 2 * at :: self.width]) for one in recent):
                yield field

    def _count_until(self, history: History, time: float) -> int:
        """How many entries are no later than this."""
        if not history or time < history[0]:
            return 0
        if time >= history[-self.width]:
            return len(history) // self.width
        return bisect_right(memoryview(history)[:: self.width], time)

    def _coarser(self, history: History) -> History:
        """Merge the older entries that share a cell of time, each group at its latest time."""
        entries = np.frombuffer(history).reshape(-1, self.width)
        older, newer = entries[:-_NEWEST_UNMERGED], entries[-_NEWEST_UNMERGED:]
        cells = older[:, 0] // (self.span / _CELLS_IN_A_SPAN)
        starts = np.flatnonzero(np.diff(cells, prepend=-np.inf))
        merged = np.add.reduceat(older, starts)
        merged[:, 0] = np.maximum.reduceat(older[:, 0], starts)
        # Only events that come in reverse order leave too many, and then the latest are useless.
        kept = np.concatenate((merged, newer))[: MOST_ENTRIES - _NEWEST_UNMERGED]
        return array("d", kept.tobytes())

    def dump(self) -> dict[str, NDArray[Any]]:
        histories = self.by_key.values()
        return {
            "keys": np.frombuffer(orjson.dumps(list(self.by_key)), np.uint8),
            "lengths": np.fromiter(map(len, histories), np.int64, len(histories)),
            "entries": np.frombuffer(b"".join(histories)),
            "crowded": np.array([self.crowded]),
        }

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Take on an untrusted `dump`. Raises `ValueError` or `LookupError`."""
        keys, lengths = _KEYS.validate_json(arrays["keys"].tobytes()), arrays["lengths"]
        values = arrays["entries"].astype(float, casting="equiv")
        entries, ends = values.reshape(-1, self.width), np.cumsum(lengths, dtype=np.int64)
        falls = (np.flatnonzero(np.diff(entries[:, 0]) < 0) + 1) * self.width
        if not (
            ((lengths > 0) & (lengths <= MOST_ENTRIES * self.width)).all()
            and not (lengths % self.width).any()
            and lengths.sum() == len(values)
            and np.isin(falls, ends).all()
            and (np.abs(values) <= MAX_MAGNITUDE**2).all()
        ):
            raise ValueError("a window's histories do not fit together")
        whole = array("d", values.tobytes())
        for key, length, end in zip(keys, lengths.tolist(), ends.tolist(), strict=True):
            self.by_key[key] = whole[end - length : end]
        self.nbytes = sum(map(_bytes, self.by_key, self.by_key.values()))
        self.crowded = int(arrays["crowded"].item())
        if self.nbytes > self.budget:
            raise ValueError("a window is larger than features.window_mb")


class Draft:
    """Changes to a window, which take effect on `commit`. It is dropped if its call is refused."""

    __slots__ = ("_changed", "_crowded", "_gone", "_nbytes", "_oldest", "histories")

    def __init__(self, histories: Histories) -> None:
        self.histories = histories
        self._nbytes, self._crowded = histories.nbytes, histories.crowded
        self._changed: OrderedDict[str, History] = OrderedDict()
        self._gone: set[str] = set()  # the window's own keys that have changed or made way
        self._oldest: Iterator[str] | None = None

    def get(self, key: str) -> History:
        if key in self._changed:
            return self._changed[key]
        return _EMPTY if key in self._gone else self.histories.by_key.get(key, _EMPTY)

    def replace(self, key: str, before: History, history: History) -> None:
        """Make this the most recent key. `before` is what `get` gave."""
        if not before:
            self._nbytes += _bytes(key, _EMPTY)
        elif self._changed.pop(key, None) is None:
            self._gone.add(key)
        self._changed[key] = history
        self._nbytes += 8 * (len(history) - len(before))
        while self._nbytes > self.histories.budget:
            self._evict(now=history[-self.histories.width])

    def commit(self) -> None:
        histories = self.histories
        for key in self._gone:
            del histories.by_key[key]
        for key, history in self._changed.items():
            histories.by_key[key] = history
        histories.nbytes, histories.crowded = self._nbytes, self._crowded

    def _evict(self, now: float) -> None:
        histories = self.histories
        self._oldest = self._oldest or (key for key in histories.by_key if key not in self._gone)
        if (key := next(self._oldest, None)) is None:
            key, history = self._changed.popitem(last=False)
        else:
            history = histories.by_key[key]
            self._gone.add(key)
        self._nbytes -= _bytes(key, history)
        self._crowded += history[-histories.width] > now - histories.span


class Windows:
    """All the windows of a session. `names` are the features that they give.

    scored: in a copy that scores a file, how many of its rows have joined. Otherwise None.
    """

    def __init__(self, features: Features) -> None:
        self.scored: int | None = None
        self.each = [Histories(window, features) for window in features.windows]
        self.names = list(dict.fromkeys(name for one in self.each for name in one.names))

    @property
    def nbytes(self) -> int:
        return sum(one.nbytes for one in self.each) if self.each else 0

    def own(self, served: Served | None) -> Served:
        """What was served, perhaps by a session with other windows, as these windows' features."""
        return {name: served.get(name) if served else None for name in self.names}

    def handed_over(self) -> Iterator[Batch]:
        """The histories, for `take_over`. Each key is in an x, where an erasure will find it."""
        for one in self.each:
            if count := len(one.by_key):
                xs = [{one.window.by: key} for key in one.by_key]
                histories = [history.tolist() for history in one.by_key.values()]
                yield Batch(
                    count, {"window": [one.identity] * count, "x": xs, "history": histories}
                )

    def take_over(self, batch: Batch) -> Batch:
        """Add another session's histories of the windows that this one has too. Returns those."""
        rows: list[int] = []
        identities, xs, histories = map(batch.cells, ("window", "x", "history"))
        for one in self.each:
            draft = Draft(one)
            for row in (row for row, name in enumerate(identities) if name == one.identity):
                key = xs[row][one.window.by]
                draft.replace(key, draft.get(key), array("d", histories[row]))
                rows.append(row)
            draft.commit()
        return batch.select(rows)

    def erase(self, where: Where) -> bool:
        """Drop the history of a key that is the value. Returns whether there was one."""
        value, found = where.values[0], False
        for one in self.each if where.own_endings() else ():
            if composed(one.window.by) == value.field:
                for key in list(filter(value.equals, one.by_key)):
                    one.nbytes -= _bytes(key, one.by_key.pop(key))
                    found = True
        return found

    def warnings(self, rounds: int) -> Iterator[str]:
        for one in self.each:
            by, over = show(one.window.by), one.window.over
            if rounds >= _FEWEST_ROUNDS and not one.by_key:
                yield f"No event has had the field {by}, so its window of {over} tells nothing."
            for field in one.unseen_amounts() if rounds >= _FEWEST_ROUNDS else ():
                yield (
                    f"No recent event has had a number in the field {show(field)}, so the window "
                    f"of {over} by {by} adds up nothing."
                )
            if one.crowded:
                yield (
                    f"The window of {over} by {by} was full, and forgot {one.crowded:,} values "
                    "that had an event in that span. Fork with a higher features.window_mb."
                )

    def dump(self) -> dict[str, NDArray[Any]]:
        parts = enumerate(one.dump() for one in self.each)
        return {f"{at}.{name}": values for at, part in parts for name, values in part.items()}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for at, one in enumerate(self.each):
            one.restore({name.removeprefix(f"{at}."): values for name, values in arrays.items()})


class Reader:
    """Reads one call's events against the windows, which change only on `commit`.

    late: how many have joined after a later event of one of their keys.
    """

    __slots__ = ("_drafts", "_features", "_limits", "_unknown", "late")

    def __init__(self, windows: Windows, features: Features, limits: Limits) -> None:
        self._drafts = [Draft(one) for one in windows.each]
        self._features, self._limits, self._unknown = features, limits, windows.names
        self.late = 0

    def read(self, x: Any, arrival: float, row: int, *, joins: bool) -> Served:
        """An event's features. If it `joins`, the events that are read after it see it."""
        served: Served = dict.fromkeys(self._unknown)
        time, is_late = None, False
        for draft in self._drafts if type(x) is dict else ():
            histories = draft.histories
            if (key := self._key(x, histories.window.by, row)) is None:
                continue
            if time is None:
                time = float(round(self._seconds(x, arrival, row) * _TICKS))
            own = [time, 1.0]
            for field in histories.window.of:
                own += _amount(x, field)
            history = draft.get(key)
            place = histories.describe(history, own, served)
            if joins:
                draft.replace(key, history, histories.joined(history, place, own))
                is_late = is_late or place * histories.width < len(history)
        self.late += is_late
        return served

    def earliest(self, xs: Iterable[Any], arrival: float) -> float:
        """The time of the earliest of these events, as entries hold it."""
        seconds = [arrival]
        for row, x in enumerate(xs):
            with suppress(Invalid):  # which `read` raises, if the event needs a time
                seconds += [self._seconds(x, arrival, row)] if type(x) is dict else ()
        return float(round(min(seconds[1:] or seconds) * _TICKS))

    def commit(self) -> None:
        for draft in self._drafts:
            draft.commit()

    def _key(self, x: dict[str, Any], field: str, row: int) -> str | None:
        key = x.get(field)
        if type(key) is not str or not key.isascii():  # a short cut for the usual keys
            if (value := _single(x, field, row)) is None:
                return None
            if not (isinstance(value, str | bool) or is_number(value)):
                raise Invalid(f"x[{show(field)}] cannot be {describe(value)}.", row=row)
            key = category_of(value)
        if len(key) > self._limits.max_id_length:
            self._limits.enforce("max_id_length", len(key), f"Characters in {show(field)}")
        return key or None

    def _seconds(self, x: dict[str, Any], arrival: float, row: int) -> float:
        if (clock := self._features.clock) is None:
            return arrival
        value = _single(x, clock, row)
        moment = read_moment(value)
        if moment is None and isinstance(value, str):
            moment = read_moment(iso_text(value, self._features.dates))
        if moment is not None:
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        if self._limits is UNLIMITED:
            return arrival
        raise Invalid(
            f"x[{show(clock)}] is features.clock; send the event's time as ISO 8601 text, or "
            f"seconds or milliseconds since 1970, not {describe(value)}.",
            row=row,
        )


def is_unsorted(late: int, events: int) -> bool:
    """Whether so many late events are more than the stragglers of live traffic."""
    return late >= _FEWEST_LATE and late > _MOST_LATE_SHARE * events


def with_windows(xs: Iterable[Any], served: Iterable[Served | None]) -> list[Any]:
    """Each x as its learner reads it: with its window features, as fields of numbers."""
    pairs = zip(xs, served, strict=True)
    return [x | more if more and type(x) is dict else x for x, more in pairs]


_EMPTY = array("d")


def _bytes(key: str, history: History) -> int:
    return _BYTES_PER_KEY + len(key) + 8 * len(history)


def _total(entries: History, at: int, width: int) -> float:
    """The sum of one place in each entry."""
    if len(entries) < _FEWEST_FOR_NUMPY * width:
        return sum(entries[at::width], 0.0)
    return float(np.add.reduce(np.frombuffer(entries)[at::width]))


def _bounded(value: float) -> float:
    return value if abs(value) <= MAX_MAGNITUDE else MAX_MAGNITUDE * (1 if value > 0 else -1)


def _single(x: dict[str, Any], field: str, row: int) -> Any:
    value = x.get(field)
    if type(value) is str or type(value) in NUMBER_TYPES:
        return value
    found = list(values_at(x, composed(field)))
    if len(found) > 1:
        raise Invalid(f"x[{show(field)}] has several values, and a window takes one.", row=row)
    return found[0] if found else None


def _amount(x: dict[str, Any], field: str) -> tuple[float, float]:
    """A field's number and 1, or two zeros if it is unknown. Repeated numbers add up."""
    value: Any = x.get(field)
    if is_number(value):
        return value, 1.0
    given = (read_numeral(v) if type(v) is str else v for v in values_at(x, composed(field)))
    numbers: list[Any] = [one for one in given if is_number(one) or type(one) is bool]
    return _bounded(fsum(numbers)), float(bool(numbers))
