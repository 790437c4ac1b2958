"""Reading a context and its candidates into the hashed entries that a ranker takes.

Nothing is registered, so a session's memory does not depend on how many candidates it has met.
"""

import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import orjson

from regretless.errors import Invalid, UnknownField, show
from regretless.features import keys
from regretless.features.config import Features
from regretless.features.erasing import Sought, Where
from regretless.features.events import Context, EventReader, Strings, embedding_entries
from regretless.features.keys import Key, RetiredHashes
from regretless.features.values import compact_json, describe, is_number
from regretless.learners.base import Needs
from regretless.learners.ranking import (
    CATEGORY,
    COMPONENT,
    ENTRY,
    KEY_MASK,
    LISTED,
    NUMBER,
    NUMERAL,
    Entries,
    Offer,
)
from regretless.limits import UNLIMITED, Limits

_ENTRY = struct.Struct(f"{ENTRY.itemsize // 8}d")
_CACHE_BYTES = 8 * 2**20
_BYTES_PER_CANDIDATE = 300
_POSITIONAL = "vector"  # the field that a bare list of numbers is read as

# Added to hashes, so that the same name means another feature in each place.
_CONTEXT, _CANDIDATE, _SLOT, _ID = (0x9E3779B97F4A7C15 * place for place in range(1, 5))

_Read = tuple[Key, Key, Any, float, float]  # an entry's key, field, name (or 0), kind and value


class Candidates(NamedTuple):
    """For each candidate: its id as text, and its entries."""

    ids: tuple[str, ...]
    entries: tuple[bytes, ...]


class OfferReader:
    """Reads events by the session's `features`. It keeps recent candidates, as most come again."""

    def __init__(self, features: Features) -> None:
        self.nbytes = 0
        self._events = EventReader(features, Needs(hashes=True))
        self._recent: dict[bytes, tuple[str, bytes]] = {}

    def candidates(self, given: Any, row: int, limits: Limits) -> Candidates:
        if not isinstance(given, list) or not given:
            fault = "is missing" if given is None else f"is {describe(given)}"
            raise Invalid(f'candidates {fault}; send a list of {{"id", "x"}}.', row=row)
        limits.enforce("max_arms", len(given), "Candidates in a round", "Send a shortlist")
        found = list(map(self._recent.get, map(orjson.dumps, given)))
        if None in found:
            found = [one or self._candidate(given[at], at, row) for at, one in enumerate(found)]
        candidates = Candidates(*zip(*found, strict=True))
        limits.enforce("max_id_length", max(map(len, candidates.ids)), "Characters in an id")
        if len(set(candidates.ids)) < len(given):
            ((twice, _),) = Counter(candidates.ids).most_common(1)
            raise Invalid(f"candidates holds the id {show(twice)} twice; list each once.", row=row)
        return candidates

    def offer(self, x: Any, slot_features: list[Any], candidates: Candidates, row: int) -> Offer:
        """`slot_features` has an x for each slot, or is empty."""
        contexts = [self._entries(x, "x", _CONTEXT, row)]
        for slot, features in enumerate(slot_features):
            contexts.append(self._entries(features, f"slots[{slot}].x", _SLOT, row))
        parts = (*contexts, *candidates.entries)
        ends = np.array(list(accumulate(map(len, parts), initial=0))) // _ENTRY.size
        return Offer(np.frombuffer(bytearray().join(parts), ENTRY), ends, len(contexts))

    def context(self, x: Any, row: int) -> Entries:
        return np.frombuffer(bytearray(self._entries(x, "x", _CONTEXT, row)), ENTRY)

    def _candidate(self, given: Any, position: int, row: int) -> tuple[str, bytes]:
        where = f"candidates[{position}]"
        if not isinstance(given, dict):
            raise Invalid(f'{where} must be {{"id", "x"}}, not {describe(given)}.', row=row)
        if unknown := given.keys() - {"id", "x"}:
            raise UnknownField(
                f"Unknown field {show(min(unknown))} in {where}; put features inside its x.",
                row=row,
            )
        name = checked_id(given.get("id"), f"{where}.id", row)
        identity = _ENTRY.pack(_hash(name, _ID), _hash((), _ID), _hash(name), CATEGORY, 0, 1)
        read = name, identity + self._entries(given.get("x"), f"{where}.x", _CANDIDATE, row)
        text = compact_json(given)
        size = len(text) + len(read[1]) + _BYTES_PER_CANDIDATE
        if self.nbytes + size > _CACHE_BYTES:
            self._recent, self.nbytes = {}, 0
        if size <= _CACHE_BYTES:
            self._recent[text] = read
            self.nbytes += size
        return read

    def _entries(self, x: Any, where: str, salt: int, row: int) -> bytes:
        if x is None:
            return b""
        if not isinstance(x, dict | list):
            raise Invalid(f"{where} must be an object or a list, not {describe(x)}.", row=row)
        texts: Strings = []
        try:
            event = x if isinstance(x, dict) else {_POSITIONAL: x}
            found = self._events.entries(event, where, row, Context(texts=texts))
        except Invalid as error:
            if isinstance(x, list):
                error.detail = error.detail.replace(f"[{show(_POSITIONAL)}]", "", 1)
            raise
        if texts:
            found += embedding_entries(self._events.embedding(texts))
        read = [_entry(key, value) for key, value in found]
        read += _as_ids(read)
        sizes: dict[Key, int] = {}
        for _, field, *_ in read:
            sizes[field] = sizes.get(field, 0) + 1
        fields = {field: (_hash(field, salt), size**-0.5) for field, size in sizes.items()}
        packed = []
        for key, field, name, kind, value in read:
            hashed, share = fields[field]
            named = _hash(name) if name else 0  # two empty strings have nothing in common
            packed.append(_ENTRY.pack(_hash(key, salt), hashed, named, kind, value, share))
        return b"".join(packed)


def checked_id(given: Any, where: str, row: int) -> str:
    """An integer is the same id as its digits."""
    if type(given) not in (str, int) or given == "":
        raise Invalid(
            f"{where} must be a non-empty string or an integer, not {describe(given)}.", row=row
        )
    return str(given)


def _entry(key: Key, value: float) -> _Read:
    mark = keys.mark_of(key)
    if isinstance(value, bool):
        return keys.under(key, keys.CATEGORY, show(value)), key, 0, CATEGORY, 0.0
    if mark == keys.MEMBER:
        return key, key, 0, NUMBER, value
    if mark == keys.POSITION:
        return key, (*key[:-2], mark), key[-2:], COMPONENT, value
    if mark == keys.TIME:
        part, is_category, _ = key[-1].partition("=")
        kind = CATEGORY if is_category else NUMBER if part == keys.TREND else COMPONENT
        return key, (*key[:-1], part), 0, kind, value
    number = _numeral(key[-1]) if mark == keys.CATEGORY else None
    return key, keys.field_of(key), key[-1], CATEGORY if number is None else NUMERAL, number or 0.0


def _as_ids(read: list[_Read]) -> list[_Read]:
    """Whole numbers again, as the categories that their digits would be.

    Nothing tells an id from a count, so the model gets both readings, and the idle one fades.
    """
    measured = {field for _, field, _, kind, value in read if kind == COMPONENT and value % 1}
    ids: dict[Key, _Read] = {}
    for key, field, _, kind, value in read:
        if kind in (NUMBER, COMPONENT) and keys.is_number(key) and not value % 1:
            if field in measured:
                continue
            holder, digits = key if kind == NUMBER else keys.parent_of(key), str(int(value))
            named = keys.under(holder, keys.CATEGORY, digits)
            group = named[:-1]
            ids[named] = named, group, digits, CATEGORY if kind == NUMBER else LISTED, 0.0
    return list(ids.values())


def _numeral(text: str) -> float | None:
    if not text.rstrip()[-1:].isdigit():
        return None
    try:
        return number if is_number(number := float(text)) else None
    except ValueError:
        return None


def _hash(key: Key, salt: int = 0) -> int:
    return (keys.stable_hash(key) + salt) & KEY_MASK | 1


def _own_hashes(reader: OfferReader, value: Sought) -> set[int]:
    """What the value adds to an offer, if that is one feature. The parts of a date are shared.

    Its weights are crossed with other features under hashes that cannot be listed, so an erasure
    retires these, and the value gets a new hash under which nothing is known of it.
    """

    def read(x: Any = None, slot: Any = None, candidate: Any = None) -> set[int]:
        candidates = reader.candidates([candidate or {"id": "\0"}], 0, UNLIMITED)
        entries = reader.offer(x, [slot], candidates, 0).entries
        named = (entries["kind"] == CATEGORY) | (entries["kind"] == NUMERAL)
        return set(map(int, entries["key"][named]))

    found: set[int] = set()
    sentence = " ".join([value.spelled] * 4) if value.words else value.spelled
    asked = _requests(value.field, value.spelled), _requests(value.field, sentence)
    for parts, as_prose in zip(*asked, strict=True):
        with suppress(Invalid):  # then no round had it
            words = read(**as_prose) - read() if value.words else set()
            for added in (read(**parts) - read() - words, words if value.is_word else set()):
                found |= added if len(added) == 1 else set()
    return found


def _requests(field: str, value: str) -> Iterator[dict[str, Any]]:
    place, _, path = field.partition(".x.")
    if field == "candidates.id":
        yield {"candidate": {"id": value}}
    elif place == "candidates":
        yield from ({"candidate": {"id": "\0", "x": x}} for x in _holding(path, value))
    elif place == "slots":
        yield from ({"slot": x} for x in _holding(path, value))
    else:
        yield from ({"x": x} for x in _holding(field, value))


def _holding(path: str, value: str) -> list[Any]:
    """The value at a dotted path, taken as one name and as several."""
    nested: Any = value
    return [{path: nested}, reduce(lambda x, name: {name: x}, path.split(".")[::-1], nested)]


def retire(reader: OfferReader, where: Where, retired: RetiredHashes) -> bool:
    """Give an erased value new hashes. True if it had any of its own."""
    hashes = _own_hashes(reader, where.values[0]) if where.own_endings() else set()
    for hashed in hashes:
        retired.retire(hashed)
    return bool(hashes)


def move_retired(entries: Entries, retired: RetiredHashes) -> None:
    keys = entries["key"]
    for key in retired.intersection(keys.tolist()) if retired else ():
        keys[keys == key] = retired.current(int(key)) & KEY_MASK | 1
