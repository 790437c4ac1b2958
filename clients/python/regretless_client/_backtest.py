"""A backtest: a table's rows as the log of calls that would have been made at the time.

`learn` and the command `regretless stream` both make their logs here.
"""

import heapq
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from typing import Any, NamedTuple

from ._encoding import to_json
from .errors import Unsendable

Delay = str | int | timedelta

_MICROSECOND, _EPOCH = timedelta(microseconds=1), datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"s": "seconds", "m": "minutes", "min": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_SPAN = re.compile(r"([0-9]{1,6}(?:\.[0-9]+)?) ?(min|[smhdw])")
_LEAST_MILLISECONDS = 2.6e11  # as seconds this is past the year 9999
_NEVER = 2**62


class Line(NamedTuple):
    """A call in JSON, and the place of the row that it comes from."""

    place: int
    text: str


@dataclass(frozen=True)
class Timing:
    """When rows happen and when their labels come. Times are in microseconds.

    has_times: whether the rows have event times.
    delay: a fixed one, or None where each row has a label time.
    in_rows: whether it counts rows, and not time.
    """

    has_times: bool
    delay: int | None
    in_rows: bool

    @classmethod
    def of(cls, has_event_time: bool, has_label_time: bool, delay: Delay | None) -> "Timing":
        if has_label_time and delay is not None:
            raise Unsendable("a label time and a label delay say the same thing; give one")
        if isinstance(delay, timedelta) and delay >= timedelta(0):
            timing = cls(True, delay // _MICROSECOND, in_rows=False)
        elif has_label_time:
            timing = cls(True, None, in_rows=False)
        elif delay is None or re.fullmatch("[0-9]{1,15}", str(delay)):
            timing = cls(has_event_time, int(str(delay or 0)), in_rows=True)
        elif span := _SPAN.fullmatch(str(delay)):
            length = timedelta(**{_UNITS[span[2]]: float(span[1])})
            timing = cls(True, length // _MICROSECOND, in_rows=False)
        else:
            raise Unsendable(
                "the label delay must be a whole number of rows, or a time such as 30m, 12h or "
                f"7d, not {str(delay)!r:.60}"
            )
        if timing.has_times and not has_event_time:
            raise Unsendable("labels that come by the clock need an event time; name its column")
        return timing


class Backtest:
    """`add` every row, in any order, and then read the `lines`. Rows wait in a temporary file.

    feedback: the session's settings of that name.
    salt: goes into the ids that are made up, which otherwise depend only on the rows.
    """

    def __init__(self, timing: Timing, feedback: Mapping[str, Any], salt: bytes = b"") -> None:
        import sqlite3  # which nothing else in the client needs

        self.rows = 0
        self._timing = timing
        self._has_default = feedback.get("default_label") is not None
        self.wait_seconds: float = feedback["wait_seconds"]
        self._longest_seconds = 0.0 if timing.in_rows else (timing.delay or 0) / 1e6  # of a label
        self._digest = blake2b(repr(timing).encode(), digest_size=6, salt=salt)
        self._overdue = 0  # labels that come after the session's wait
        self._was_taught = False  # whether any label came before a prediction
        # With no name, SQLite keeps a database, and sorts it, on disk once it outgrows its cache.
        self._table = sqlite3.connect("", check_same_thread=False)
        self._table.execute("CREATE TABLE rows (time, place, id, x, label, label_time)")

    def close(self) -> None:
        self._table.close()

    def add(
        self,
        place: int,
        x: Any,
        y: Any,
        *,
        event_time: Any = None,
        label_time: Any = None,
        weight: Any = None,
        id: Any = None,
    ) -> None:
        """Values are in JSON's types. Raises `Unsendable` for a row that cannot be played."""
        time = _microseconds(event_time, "event time") if self._timing.has_times else 0
        known = None if label_time in (None, "") else _microseconds(label_time, "label time")
        if known is not None and known < time:
            raise Unsendable(
                f"the label time {to_json(label_time)} is before the event time "
                f"{to_json(event_time)}; a label cannot be known before its event"
            )
        if self._timing.delay is None and y is not None and known is None and not self._has_default:
            raise Unsendable("there is a label but no label time; say when it became known")
        features, label = to_json(x, "x"), None
        if y is not None:
            if known is not None:
                self._longest_seconds = max(self._longest_seconds, (known - time) / 1e6)
            label = f'"y":{to_json(y, "y")}'
            label += "" if weight is None else f',"weight":{to_json(weight, "weight")}'
        row = time, place, None if id is None else to_json(id, "id"), features, label, known
        self._table.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)", row)
        self._digest.update(f"{time} {features} {label} {known}".encode())
        self.rows += 1

    def lengthen_wait(self, most_seconds: float) -> None:
        """For a new session, which must not let live rounds expire before labels as late."""
        self.wait_seconds = min(max(self.wait_seconds, 2 * self._longest_seconds), most_seconds)

    def lines(self) -> Iterator[Line]:
        """A prediction follows the labels known by its time, but for those of that very moment's
        events: times may be too coarse to tell which of these came first."""
        order = " ORDER BY time, rowid" if self._timing.has_times else ""
        rows = self._table.execute(f"SELECT * FROM rows{order}")
        prefix = f"backtest-{self._digest.hexdigest()}"
        waiting: list[tuple[int, int, int, int, str, str | None]] = []  # a heap
        for number, (time, place, given_id, x, label, known) in enumerate(rows):
            now = number if self._timing.in_rows else time
            while waiting and waiting[0][:2] < (now, now):
                self._was_taught |= waiting[0][-1] is not None or self._has_default
                yield from self._settling(*heapq.heappop(waiting)[3:])
            round_id = given_id or f'"{prefix}-{place}"'
            yield Line(place, f'{{"verb":"predict","id":{round_id},"x":{x}}}')
            due, label = self._due(now, label, known)
            heapq.heappush(waiting, (due, now, number, place, round_id, label))
        while waiting:
            yield from self._settling(*heapq.heappop(waiting)[3:])

    def warnings(self) -> list[str]:
        """Sentences on what the `lines` showed."""
        said = []
        if self._overdue:
            fate = "the default label took their place, as it would in live traffic"
            if not self._has_default:
                fate = "they were learned, but live traffic would refuse them"
            said.append(
                f"{self._overdue:,} labels came after the session's wait of "
                f"{self.wait_seconds:,.0f} seconds; {fate}. Raise feedback.wait_seconds."
            )
        if self.rows > 1 and not self._was_taught:
            said.append(
                "No label came before the last prediction, so the report is that of an untrained "
                "model. Check the delay, and note that a time given as a number counts seconds."
            )
        return said

    def _due(self, now: int, label: str | None, known: int | None) -> tuple[int, str | None]:
        """When a round that opens `now` ends, and with which label."""
        delay, wait = self._timing.delay, round(self.wait_seconds * 1e6)
        deadline = now + wait
        if delay is not None:
            if self._timing.in_rows:
                return now + delay + 1, label
            self._overdue += delay > wait and label is not None and not self._has_default
            return min(now + delay, _NEVER), label
        is_overdue = label is not None and known is not None and known > deadline
        self._overdue += is_overdue
        if self._has_default:  # such a session holds every label until its round's deadline
            return deadline, None if is_overdue else label
        return deadline if label is None or known is None else known, label

    def _settling(self, place: int, round_id: str, label: str | None) -> Iterator[Line]:
        if label is not None:
            yield Line(place, f'{{"verb":"update","id":{round_id},{label}}}')
        if label is None or self._has_default:
            yield Line(place, f'{{"verb":"expire","id":{round_id}}}')


def in_requests(lines: Iterable[Line], most_lines: int, most_bytes: int) -> Iterator[list[Line]]:
    held: list[Line] = []
    size = 0
    for line in lines:
        held.append(line)
        size += len(line.text)
        if len(held) >= most_lines or size >= most_bytes:
            yield held
            held, size = [], 0
    if held:
        yield held


def check_session(info: Mapping[str, Any]) -> None:
    """Refuse a session, as the server describes it, that a backtest would mislead."""
    if info["kind"] not in ("classifier", "regressor"):
        raise Unsendable(f"a backtest is for classifiers and regressors, not {info['algorithm']}")
    check_clock(info)


def check_clock(info: Mapping[str, Any]) -> None:
    """Refuse to load a history into windows that would take all of it for the same moment."""
    features = info.get("features") or {}
    if features.get("windows") and not features.get("clock"):
        raise Unsendable(
            "this session's windows go by the time of arrival, but a history arrives all at once; "
            "create it with features.clock"
        )


def _microseconds(value: Any, what: str) -> int:
    """ISO 8601, which is UTC unless it has a zone, or seconds or milliseconds since 1970."""
    with suppress(ValueError, TypeError, OverflowError):
        if isinstance(value, str) and not re.fullmatch(r"(?![0-9]{8}$)-?[0-9.]+", value):
            moment = datetime.fromisoformat(value.strip())
            return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND
        count = float(value)
        if abs(count) < 1000 * _LEAST_MILLISECONDS and not isinstance(value, bool):
            return round(count * (1e3 if count >= _LEAST_MILLISECONDS else 1e6))
    if value is None:
        raise Unsendable(f"the {what} is missing")
    raise Unsendable(
        f"the {what} {to_json(value):.60} is not ISO 8601, or seconds or milliseconds since 1970"
    )
