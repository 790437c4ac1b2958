"""A moment in time as features: trend, hour, weekday and season."""

import re
from datetime import UTC, datetime
from math import cos, sin, tau
from typing import Any

from regretless.features.keys import TREND
from regretless.features.values import NUMBER_TYPES

Parts = list[tuple[str, float]]

_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d|$)", re.ASCII)
_SECONDS = re.compile(r"(?!\d{8}$)-?\d{1,13}(?:\.\d*)?", re.ASCII)  # eight digits are a date
_HOUR_24 = re.compile("[T ]24")  # only from Python 3.14 is it a time
# As seconds this is past the year 9999, and as milliseconds it is in 1978.
LEAST_MILLISECONDS = 2.6e11
_DATE_LENGTH = len("2025-01-01")
_ORIGIN = datetime(2025, 1, 1, tzinfo=UTC)  # near the present, so that the trend is small
_DAYS_A_YEAR = 365.2425
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


def recognise_time(text: str) -> Parts | None:
    """The parts of text that can only be a time: a date with hyphens, and perhaps a clock."""
    return read_time(text) if _DATE.match(text) else None


def read_time(value: Any) -> Parts | None:
    """The parts of ISO 8601 text or of a count since 1970, or None if it is neither."""
    if (moment := read_moment(value)) is None:
        return None
    is_text = type(value) is str and not _SECONDS.fullmatch(value)
    return _parts(moment, has_clock=not is_text or len(value) > _DATE_LENGTH)


def read_moment(value: Any) -> datetime | None:
    """The moment that ISO 8601 text or a count since 1970 stands for. It may lack a zone."""
    try:
        if type(value) in NUMBER_TYPES or (type(value) is str and _SECONDS.fullmatch(value)):
            return from_epoch(float(value))
        if type(value) is str and (_DATE.match(value) or len(value) == 8 or not value.isdigit()):
            moment = datetime.fromisoformat(value)
            if moment.hour or not _HOUR_24.search(value):
                return moment
    except (ValueError, OverflowError, OSError):
        pass
    return None


def from_epoch(count: float) -> datetime:
    """The moment so many seconds after 1970, or milliseconds if it is too many for seconds."""
    return datetime.fromtimestamp(count / 1000 if count >= LEAST_MILLISECONDS else count, UTC)


def _parts(moment: datetime, has_clock: bool) -> Parts:
    """The hour and the day are those of the clock as written, since habits follow local time.

    A sine and a cosine put 23:59 next to 00:00, and let a linear model fit a smooth cycle from
    few rounds. The hour is also a category, for shapes such as two rush hours.
    """
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - _ORIGIN
    season = tau * (moment.timetuple().tm_yday - 1) / _DAYS_A_YEAR
    parts = [
        (TREND, since.total_seconds() / (86_400 * _DAYS_A_YEAR)),
        ("season_sin", sin(season)),
        ("season_cos", cos(season)),
        (f"weekday={_WEEKDAYS[moment.weekday()]}", 1.0),
    ]
    if has_clock:
        hour = tau * (moment.hour * 3600 + moment.minute * 60 + moment.second) / 86_400
        parts += [("hour_sin", sin(hour)), ("hour_cos", cos(hour)), (f"hour={moment.hour}", 1.0)]
    return parts
