"""Dates and times as people spell them, such as 24/02/2024 17:30 or 4 March 2025."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import cache, lru_cache
from typing import Any

from regretless.features.batch import DateOrder
from regretless.features.times import LEAST_MILLISECONDS, from_epoch

_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:|$)")
_MILLISECONDS = re.compile("[0-9]{12,13}")
_NAME = r"[^\W\d_]{3,10}\.?"
_DAY = r"[0-9]{1,2}(?:st|nd|rd|th|\.)?"
_YEAR = "(?:[0-9]{4}|[0-9]{2})"
# dateutil makes a date of nearly anything, so it is given only what has one of these shapes.
_SPELLED = re.compile(
    rf"(?P<day>(?P<numeric>[0-9]{{1,2}}(?P<mark>[-/.]) ?[0-9]{{1,2}}(?P=mark) ?[0-9]{{4}}"
    rf"|[0-9]{{1,2}}/[0-9]{{1,2}}/[0-9]{{2}}|[0-9]{{2}}[-.][0-9]{{2}}[-.][0-9]{{2}})"
    rf"|[0-9]{{4}}[-/.][0-9]{{1,2}}[-/.][0-9]{{1,2}}"
    rf"|(?:{_NAME},? )?(?:{_DAY}[-/ ]?(?:de |of )?{_NAME}[-/ ,]{{0,2}}(?:de )?{_YEAR}"
    rf"|{_NAME}[- ]{_DAY}[- ,] ?[0-9]{{4}})|{_NAME}[- ][0-9]{{4}})"
    r"(?:(?:T|,? +(?:at )?)(?P<clock>[0-9]{1,2}(?::[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?"
    r"|(?=\s?[AaPp]))(?:\s?[AaPp]\.?[Mm]\.?)?"
    r"(?: ?(?P<zone>[A-Z]{1,4})?(?P<offset>[-+][0-9]{1,2}(?::?[0-9]{2})?)?)))?"
)
_LONGEST = 60
_LANGUAGES = ("en", "de", "fr", "es", "it", "nl", "pt")
_ZONE_HOURS = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8}
_ZONE_HOURS |= {"PDT": -7, "CET": 1, "CEST": 2, "BST": 1, "UTC": 0, "GMT": 0, "Z": 0}


def readings(text: str) -> tuple[date | None, date | None]:
    """The date or time that the text spells if its day comes first, and if its month does."""
    if _ISO.match(text):
        with suppress(ValueError):
            moment = (datetime if len(text) > 10 else date).fromisoformat(text)
            return moment, moment
    match = _SPELLED.fullmatch(text) if len(text) <= _LONGEST else None
    if match is None:
        return None, None
    days = _days(match["day"], bool(match["numeric"]))
    if not match["clock"]:
        return days
    clock = _clock(match["clock"], match["zone"], match["offset"])
    first, second = (datetime.combine(day, clock) if day and clock else None for day in days)
    return first, second


def iso_text(text: str, order: DateOrder | None, with_clock: bool = False) -> str | None:
    """The one spelling that rounds hold, which is the client's: a clock without a zone is UTC.

    None unless the text is a date, or milliseconds since 1970, and `order` settles any doubt.
    `with_clock` makes a bare date its midnight.
    """
    day_first, month_first = readings(text)
    moment = day_first or month_first
    if day_first and month_first and day_first != month_first:
        moment = None if order is None else day_first if order == "day-first" else month_first
    elif _MILLISECONDS.fullmatch(text) and int(text) >= LEAST_MILLISECONDS:
        moment = from_epoch(int(text))
    if moment and with_clock and not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    if isinstance(moment, datetime) and moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return moment.isoformat() if moment else None


@lru_cache(2**14)
def _days(text: str, is_numeric: bool) -> tuple[date | None, date | None]:
    if not is_numeric:
        is_named = not text[:4].isdigit()
        day = _parsed(re.sub(r"\bde |\.(?=\D)", " ", text), dayfirst=is_named)
        return (day.date(), day.date()) if day else (None, None)
    # dateutil swaps the day and the month unasked where only that gives a date.
    first = int(re.split("[-/.]", text)[0])
    one, other = (_parsed(text.replace(" ", ""), dayfirst=dayfirst) for dayfirst in (True, False))
    return (
        one.date() if one and one.day == first else None,
        other.date() if other and other.month == first else None,
    )


@lru_cache(2**17)
def _clock(text: str, zone: str | None, offset: str | None) -> time | None:
    if zone and zone not in _ZONE_HOURS:
        return None
    if zone and offset:  # dateutil reads GMT+2 as POSIX does, two hours west
        text = text.replace(zone, "")
    zones = {name: 3600 * hours for name, hours in _ZONE_HOURS.items()}
    moment = _parsed(text, tzinfos=zones)
    return moment.timetz() if moment else None


def _parsed(text: str, **options: Any) -> datetime | None:
    try:
        moment: datetime = _parser().parse(text, default=datetime(2000, 1, 1), **options)
        moment.utcoffset()  # raises if it is a day or more
    except (ValueError, OverflowError):
        return None
    return moment


@cache
def _parser() -> Any:
    """Made on first use, since most files and nearly all calls have no such dates."""
    from babel.dates import get_month_names
    from dateutil import parser

    widths: tuple[Any, ...] = ("wide", "abbreviated")
    names = [get_month_names(width, locale=code) for code in _LANGUAGES for width in widths]
    spellings = ([one[month].rstrip(".") for one in names] for month in range(1, 13))

    class Words(parser.parserinfo):
        MONTHS: Any = [(*some, some[0][:3], some[2][:3]) for some in spellings]  # noqa: RUF012

        def convertyear(self, year: int, century_specified: bool = False) -> int:
            """Two digits as Excel takes them, so that the result does not depend on today."""
            if year >= 100 or century_specified:
                return year
            return year + (2000 if year < 50 else 1900)

    return parser.parser(Words())
