"""The rules by which an event, a JSON object, becomes (key, value) entries.

Single events, tables and the ranker's candidates are all read by these rules.
"""

import re
from collections.abc import Callable, Iterable
from math import fsum, nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.errors import Invalid, show
from regretless.features import keys, prose
from regretless.features.batch import Role
from regretless.features.config import Features
from regretless.features.dates import iso_text
from regretless.features.embeddings import embedder
from regretless.features.keys import Entry, Field, Key, under
from regretless.features.positional import not_features
from regretless.features.times import Parts, read_time, recognise_time
from regretless.features.values import NUMBER_TYPES, describe, is_number, not_a_number
from regretless.features.words import composed, words
from regretless.learners.base import Needs
from regretless.limits import MAX_MAGNITUDE

MOST_ENTRIES = 2**20  # of one event; a short body can hold a very long list
LONGEST_PATH = 1_000  # characters; a path is repeated in the key of everything below it

Strings = list[tuple[Field, str]]
EMBEDDING = "(embedding)"
_LEAST = -MAX_MAGNITUDE
_NUMBER = re.compile(r"\s*[+-]?(?:\d++\.?\d*+|\.\d+)(?:[eE][+-]?\d+)?\s*", re.ASCII)


class Context(NamedTuple):
    """What a string's reading depends on besides the settings. By default each stands alone.

    holds_numbers: whether a field has, where the session reads "2.5" in such a field as 2.5.
    is_prose: whether a string is read as words, given the category that it would else be.
    texts: if given, gains each string that is read as words.
    """

    holds_numbers: Callable[[Field], bool] = lambda field: False
    is_prose: Callable[[Key], bool] = lambda category: prose.evidence(category[-1]) > 0
    texts: Strings | None = None


_ALONE = Context()


class EventReader:
    """Flattens events under one session's settings. It holds no state.

    nulls: whether a null is an entry, with the value NaN.
    numbers_only: experts and gradients take nothing but a flat object of numbers.
    """

    def __init__(self, features: Features, needs: Needs) -> None:
        self.numbers_only = needs.reads in ("forecasts", "votes") or needs.vector_field is not None
        self.nulls = needs.unknowns and features.version > 1
        self._version = features.version
        self._finds_times, self._finds_prose = features.infer, features.finds_prose
        self._keeps_phrases = needs.hashes  # with no memory of a field, a phrase may be either
        self._reads_numerals = features.infer or self.nulls
        # Names that params give must match as they are spelled.
        self._composes = features.version > 1 and not (self.numbers_only or needs.names)
        self._dates = features.dates
        self.roles = {self.spell(name): role for name, role in features.roles.items()}
        self._embedded = list(map(self.spell, features.embed))
        self.embedder = embedder(features.embedding_model) if features.embed else None

    def embedding(self, texts: Strings) -> NDArray[np.float32] | None:
        """One vector for those of an event's `texts` that are embedded, in their fields' order."""
        said = "\n".join(
            text
            for name in self._embedded
            for field, text in texts
            if f"{keys.title(field)}.".startswith(f"{name}.")
        )
        return self.embedder.embed(said) if self.embedder and said.strip() else None

    def spell(self, name: str) -> str:
        """A field's name as it stands in keys."""
        return composed(name) if self._composes else name

    def entries(self, x: Any, field: str, row: int, context: Context = _ALONE) -> list[Entry]:
        """Each key once, in the order of the names, so that sums do not depend on x's order.

        `field` and `row` locate x in an `Invalid`.
        """
        if not isinstance(x, dict):
            listed = isinstance(x, list)
            raise list_in_named_session(field, row) if listed else not_features(field, x, row)
        found: list[Entry] = []
        roles = self.roles
        try:
            if self._composes and not "".join(x).isascii():
                self._members(None, [x], None, found, context)
                return _merged(found)
            for name in sorted(x):
                value = x[name]
                kind = None if name in roles else type(value)  # short cuts for the usual values
                if kind in NUMBER_TYPES and _LEAST <= value <= MAX_MAGNITUDE:
                    found.append((name, value))
                elif kind is str and not self.numbers_only:
                    self._string(name, value, found, context)
                else:
                    self._value(name, value, roles.get(name), found, context)
        except Invalid as error:
            raise Invalid(field + error.detail, row=row) from None
        return found

    def _value(
        self, field: Field, value: Any, role: Role | None, found: list[Entry], context: Context
    ) -> None:
        if self.numbers_only:
            raise not_a_number(_where(field), value, None)
        if role == "ignore":
            return
        if isinstance(value, dict | list):
            self._container(field, value, role, found, context)
        elif value is None:
            if self.nulls and role in (None, "time"):
                found.append((field, nan))
        elif role is not None:
            found += self._declared(field, value, role, context)
        elif isinstance(value, str):
            self._string(field, value, found, context)
        elif is_number(value) or isinstance(value, bool):
            found.append((field, value))
        else:
            raise not_a_number(_where(field), value, None)

    def _string(self, field: Field, text: str, found: list[Entry], context: Context) -> None:
        if self._reads_numerals and context.holds_numbers(field):
            if (number := read_numeral(text)) is not None:
                found.append((field, number))
                return
            if self.nulls:  # "n/a" must not pass for a zero
                found.append((field, nan))
        if self._finds_times and (parts := recognise_time(text)):
            found += _time_entries(field, parts)
        else:
            self._name_or_prose(field, composed(text), found, context)

    def _name_or_prose(self, field: Field, text: str, found: list[Entry], context: Context) -> None:
        category = under(field, keys.CATEGORY, text)
        is_prose = self._finds_prose and context.is_prose(category)
        if not is_prose or (self._keeps_phrases and prose.evidence(text) < prose.CONVINCING):
            found.append((category, 1.0))
        if is_prose:
            found += self._words(field, text, context)

    def _declared(self, field: Field, value: Any, role: Role, context: Context) -> list[Entry]:
        if role == "categories":
            if not (isinstance(value, str | bool) or is_number(value)):
                raise not_a_number(_where(field), value, None)
            return [(under(field, keys.CATEGORY, category_of(value)), 1.0)]
        if role == "time":
            parts = read_time(value)
            if parts is None and isinstance(value, str):
                parts = read_time(iso_text(value, self._dates))
            if parts:
                return _time_entries(field, parts)
            raise Invalid(
                f"{_where(field)} is a time field; send ISO 8601 text, or seconds or "
                f"milliseconds since 1970, not {describe(value)}."
            )
        if not isinstance(value, str):
            raise Invalid(f"{_where(field)} is a text field; send a string, not {describe(value)}.")
        return self._words(field, value, context)

    def _words(self, field: Field, text: str, context: Context) -> list[Entry]:
        if context.texts is not None:
            context.texts.append((field, text))
        split = words(text, self._version, MOST_ENTRIES)
        if self._version > 1:
            _check_count(field, len(split))
        return [(under(field, keys.WORD, word), 1.0) for word in split]

    def _container(
        self, field: Field, value: Any, role: Role | None, found: list[Entry], context: Context
    ) -> None:
        if len(keys.title(field)) > LONGEST_PATH:
            raise Invalid(
                f"{_where(field)} has a path of over {LONGEST_PATH:,} characters; shorten it."
            )
        _check_count(field, len(found) + len(value))
        items = value if isinstance(value, list) else [value]
        inner: list[Entry] = []
        is_vector = role is None and any(type(item) in NUMBER_TYPES for item in items)
        tags = {composed(item) for item in items if isinstance(item, str)} if role is None else ()
        for tag in sorted(tags):
            self._name_or_prose(field, tag, inner, context)
            _check_count(field, len(inner))
        for position, item in enumerate(items):
            if isinstance(item, dict) or (item is None and not is_vector):
                continue
            if role is not None:
                self._value(field, item, role, inner, context)
            elif not isinstance(item, str):
                at = under(field, keys.POSITION, str(position))
                self._value(at, item, self._role(at, None), inner, context)
        self._members(
            field, (item for item in items if isinstance(item, dict)), role, inner, context
        )
        found += _merged(inner)
        _check_count(field, len(found))

    def _members(
        self,
        parent: Field | None,
        objects: Iterable[dict[str, Any]],
        inherited: Role | None,
        found: list[Entry],
        context: Context,
    ) -> None:
        members = [(self.spell(name), value) for x in objects for name, value in x.items()]
        for name, value in sorted(members, key=lambda member: member[0]):
            field = name if parent is None else under(parent, keys.MEMBER, name)
            self._value(field, value, self._role(field, inherited), found, context)

    def _role(self, field: Field, inherited: Role | None) -> Role | None:
        return self.roles.get(keys.title(field), inherited) if self.roles else None


def read_numeral(text: str) -> float | None:
    """The number that a string such as "2.5" spells, if a feature may have it."""
    return number if _NUMBER.fullmatch(text) and is_number(number := float(text)) else None


def embedding_entries(vector: NDArray[np.float32] | None) -> list[Entry]:
    """An embedding as if it had been sent as a list of numbers."""
    values = () if vector is None else vector.tolist()
    return [(under(EMBEDDING, keys.POSITION, str(at)), value) for at, value in enumerate(values)]


def category_of(value: str | float | bool) -> str:
    """A category's one spelling, so that 7, 7.0 and a table's "7" are the same."""
    if isinstance(value, str):
        return composed(value)
    return str(int(value)) if not isinstance(value, bool) and value % 1 == 0 else show(value)


def list_in_named_session(field: str, row: int) -> Invalid:
    return Invalid(
        f"{field} is positional, but this session's features are named; send an object.", row=row
    )


def _time_entries(field: Field, parts: Parts) -> list[Entry]:
    return [(under(field, keys.TIME, part), value) for part, value in parts]


def _merged(entries: list[Entry]) -> list[Entry]:
    """Each key once: numbers add up, anything else counts as it first came, and nulls give way."""
    if len(dict(entries)) == len(entries) and all(value == value for _, value in entries):
        return entries
    repeats: dict[Key, list[float]] = {}
    for key, value in entries:
        repeats.setdefault(key, []).extend([value] if value == value else ())
    merged = []
    for key, values in repeats.items():
        if values:
            total = fsum(values) if keys.is_number(key) else values[0]
            merged.append((key, max(-MAX_MAGNITUDE, min(total, MAX_MAGNITUDE))))
        elif under(key, keys.TIME, keys.TREND) not in repeats:  # the null would share its column
            merged.append((key, nan))
    return merged


def _check_count(field: Field, count: int) -> None:
    if count > MOST_ENTRIES:
        raise Invalid(
            f"{_where(field)} takes this event past {MOST_ENTRIES:,} features; send less of it, "
            "or list it in features.ignore."
        )


def _where(field: Field) -> str:
    """A field as subscripts, to follow `x` in a message."""
    path = (keys.MEMBER, field) if isinstance(field, str) else (keys.MEMBER, *field)
    steps = zip(path[::2], path[1::2], strict=True)
    return "".join(f"[{name if mark == keys.POSITION else show(name)}]" for mark, name in steps)
