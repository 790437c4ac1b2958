"""Putting an erased value's weights out of a ranker's reach.

They are crossed with other features under hashes that cannot be listed, so the value gets a new
hash, under which nothing is known of it.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import Any

from regretless.errors import Invalid
from regretless.features.erasing import Sought
from regretless.features.keys import RetiredHashes
from regretless.features.offers import OfferReader
from regretless.learners.ranking import CATEGORY, KEY_MASK, NUMERAL, Offer
from regretless.limits import UNLIMITED


def own_hashes(reader: OfferReader, value: Sought) -> set[int]:
    """What the value adds to an offer, if that is one feature. The parts of a date are shared."""

    def read(x: Any = None, slot: Any = None, candidate: Any = None) -> set[int]:
        candidates = reader.candidates([candidate or {"id": "\0"}], 0, UNLIMITED)
        entries = reader.offer(x, [slot], candidates, 0).entries
        named = (entries["kind"] == CATEGORY) | (entries["kind"] == NUMERAL)
        return set(map(int, entries["key"][named]))

    found: set[int] = set()
    for parts in _requests(value):
        with suppress(Invalid):  # then no round had it
            added = read(**parts) - read()
            found |= added if len(added) == 1 else set()
    return found


def _requests(value: Sought) -> Iterator[dict[str, Any]]:
    place, _, path = value.field.partition(".x.")
    if value.field == "candidates.id":
        yield {"candidate": {"id": value.spelled}}
    elif place == "candidates":
        yield from ({"candidate": {"id": "\0", "x": x}} for x in _holding(path, value))
    elif place == "slots":
        yield from ({"slot": x} for x in _holding(path, value))
    else:
        yield from ({"x": x} for x in _holding(value.field, value))


def _holding(path: str, value: Sought) -> list[Any]:
    """The value at a dotted path, taken as one name and as several."""
    nested: Any = value.spelled
    return [{path: nested}, reduce(lambda x, name: {name: x}, path.split(".")[::-1], nested)]


def move_retired(offer: Offer, retired: RetiredHashes) -> None:
    keys = offer.entries["key"]
    for key in retired.intersection(keys.tolist()) if retired else ():
        keys[keys == key] = retired.current(int(key)) & KEY_MASK | 1
