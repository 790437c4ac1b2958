"""Finding a field's value in events and among a session's features, so that it can be erased."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from regretless.features import keys, prose
from regretless.features.batch import Column, NamedRows, SparseRows, cell
from regretless.features.cells import BOOLEANS, amount_of, read_amount, read_integer, shape_of
from regretless.features.config import FEATURE_VERSION, Features
from regretless.features.dates import iso_text
from regretless.features.dictionary import Dictionary
from regretless.features.events import MOST_ENTRIES, category_of
from regretless.features.keys import Key
from regretless.features.words import composed, words

Scalar = str | float | bool

# A letter or digit of a script that has spaces. In the others a word can end anywhere.
_LETTER = r"[^\W_\u0e00-\u17ff\u2e80-\U0010ffff]"
_PADDED = re.compile(r"\s*(\+|0[0-9])")
_RANKED = re.compile(r"^(candidates|slots)\.x\.")  # a ranker reads each x by the same roles
_POSITION = re.compile("0|[1-9][0-9]{0,9}")


def whole(text: str, joiners: str) -> str:
    """A pattern for `text` where it is no part of a longer word, which `joiners` may hold too."""
    joiner = f"[{re.escape(joiners)}]"
    before = f"(?<!{_LETTER})(?<!{_LETTER}{joiner})" if re.match(_LETTER, text[:1]) else ""
    after = f"(?!{joiner}?{_LETTER})" if re.match(_LETTER, text[-1:]) else ""
    return before + re.escape(text) + after


class Sought:
    """One field's value, in each form that the way to a session may have given it.

    spelled: as a category. number: what a table's reader makes of it, if that is a number.
    words: those that it has, if its field is text.
    prose_fields: those found to be text, or None if any string may be.
    """

    def __init__(
        self, field: str, value: Scalar, features: Features, prose_fields: Collection[str] | None
    ) -> None:
        self.field, self.given, self.spelled = composed(field), value, category_of(value)
        self.number = _number(value)
        self._times = {iso_text(self.spelled, features.dates, clock) for clock in (False, True)}
        self._is_string = isinstance(value, str)
        self._boolean = BOOLEANS.get(self.spelled.strip().lower())
        self._version, self._in_text = features.version, None
        self.words: list[str] = []
        path = _RANKED.sub("", self.field)
        is_text = any(within(path, name) for name in (*features.text, *features.embed))
        self.is_text = is_text or path in (prose_fields or ())
        is_free = path != "candidates.id" and not any(within(path, name) for name in features.roles)
        if self.spelled.strip() and (self.is_text or (prose_fields is None and is_free)):
            self._in_text = re.compile(whole(self.spelled, ".@+-_"), re.IGNORECASE)
            self.words = words(self.spelled, self._version, MOST_ENTRIES)
        self.is_word = self.words == [self.spelled.lower()]

    def equals(self, stored: Scalar) -> bool:
        """Two strings must be spelled alike, as "007" and "7" may be two people."""
        if isinstance(stored, bool):
            return stored is self._boolean
        if not isinstance(stored, str):
            return stored in self._floats() if isinstance(stored, float) else stored == self.number
        if (stored := composed(stored)) == self.spelled or stored in self._times:
            return True
        if self._in_text is not None and (self.is_text or prose.evidence(stored)):
            if self.is_word:  # wherever the model reads it, since its feature goes
                return self.words[0] in words(stored, self._version, MOST_ENTRIES)
            return self._in_text.search(stored) is not None
        if self._is_string or self.number is None or _PADDED.match(stored):
            return False
        return _number(stored) == self.number

    def is_in(self, x: Any) -> bool:
        """Whether x has it in this field, alone or in a list, and learned from or not."""
        return any(map(self.equals, values_at(x, self.field)))

    def rows(self, column: Column) -> list[int]:
        """The rows of a column of x that have it. Tables and arrays are searched by column."""
        if isinstance(column, list):
            return [row for row, x in enumerate(column) if self.is_in(x)]
        if isinstance(column, NamedRows):
            found = np.zeros(len(column.numbers), bool)
            for at, name in enumerate(column.number_names):
                if composed(name) == self.field:
                    found |= np.isin(column.numbers[:, at], self._floats())
            for name, (codes, values) in column.categories.items():
                if within(self.field, name):
                    found |= np.isin(codes, self.rows([{name: value} for value in values]))
            return list(np.flatnonzero(found).tolist())
        if not _POSITION.fullmatch(self.field):
            return []
        if isinstance(column, SparseRows):
            entries = np.flatnonzero(column.indices == int(self.field))
            rows = (np.searchsorted(column.indptr, entries, side="right") - 1).tolist()
        else:
            rows = range(len(column))
        return [row for row in rows if self.is_in(cell(column, row))]

    def endings(self) -> list[tuple[str, str]]:
        """How the keys that it gives its field end: as a category, and as each of its words."""
        spellings = {self.spelled, *filter(None, self._times)}
        if self.number is not None and not self._is_string:
            spellings.add(str(float(self.number)))
        categories = [(keys.CATEGORY, one) for one in sorted(spellings)]
        return categories + [(keys.WORD, word) for word in self.words]

    def _floats(self) -> list[float]:
        """A file may have held a fraction in single precision. A whole number is an id, and that
        would round it to its neighbours'."""
        if self.number is None:
            return []
        with np.errstate(over="ignore"):
            return [float(self.number)] + [float(np.float32(self.number))] * bool(self.number % 1)


class Where:
    """The values that a round must all hold to be erased."""

    def __init__(
        self,
        values: Mapping[str, Scalar],
        features: Features,
        prose_fields: Collection[str] | None = (),
    ) -> None:
        self.values = [Sought(*value, features, prose_fields) for value in values.items()]

    def rows(self, *columns: Column) -> set[int]:
        """The rows that have each value in one of these columns."""
        each = ({row for column in columns for row in one.rows(column)} for one in self.values)
        return set.intersection(*each)

    @property
    def has_shared_features(self) -> bool:
        """One of several fields, or of several words, may be anybody's: a country, or "com"."""
        value, *others = self.values
        return bool(others or (value.is_text and value.words and not value.is_word))

    def own_endings(self) -> list[tuple[str, tuple[str, str]]]:
        """The features that only matching rounds can have had, each as a field and an ending."""
        value, *others = self.values
        own = (end for end in value.endings() if value.is_word or end[0] != keys.WORD)
        return [] if others else [(value.field, ending) for ending in own]


def _number(value: Scalar) -> float | None:
    if not isinstance(value, str):
        return None if isinstance(value, bool) else value
    # In money, as a table's reader has it, three digits after a point are thousands.
    amount = amount_of(value.strip())
    is_money = amount is not None and amount.unit not in ("", "%")
    marks = ",." if is_money and shape_of(value.strip()) == "point_or_group" else ".,"
    readers = ((read, mark) for mark in marks for read in (read_integer, read_amount))
    return next((n for read, mark in readers if (n := read(value.strip(), mark)) is not None), None)


def within(path: str, outer: str) -> bool:
    """Whether a dotted path is this field, or leads into it."""
    outer = composed(outer)
    return path == outer or path.startswith(f"{outer}.")


def values_at(node: Any, path: str | None) -> Iterator[Scalar]:
    """What stands at a dotted path, alone or in lists. Nulls are left out."""
    if isinstance(node, dict):
        for name, member in node.items() if path is not None else ():
            if (name := composed(name)) == path:
                yield from values_at(member, None)
            elif path and path.startswith(f"{name}."):
                yield from values_at(member, path[len(name) + 1 :])
    elif isinstance(node, list):
        if path and _POSITION.fullmatch(path) and int(path) < len(node):
            yield from values_at(node[int(path)], None)
        for item in node:
            if path is None or isinstance(item, dict | list):
                yield from values_at(item, path)
    elif path is None and node is not None:
        yield node


def keys_at(field: str, ending: tuple[str, str]) -> list[Key]:
    """A dotted path may be one name, as a table has it, or lead through objects, as JSON has."""
    nested = [part for name in field.split(".") for part in (keys.MEMBER, name)][1:]
    return list(dict.fromkeys([keys.under(field, *ending), (*nested, *ending)]))


def named_columns(dictionary: Dictionary, field: str, ending: tuple[str, str]) -> list[int]:
    """The columns whose keys end so in this field, however its path was spelled. A word's include
    the phrases that hold it, which were categories until the field was found to be prose."""
    paths = [path for path in dictionary.values if composed(keys.title(path)) == field]
    named = [keys.under(path, *ending) for path in paths]
    if ending[0] == keys.WORD:
        categories = (key for key in dictionary.keys if keys.mark_of(key) == keys.CATEGORY)
        own = (key for key in categories if keys.field_of(key) in paths)
        named += (key for key in own if ending[1] in words(key[-1], FEATURE_VERSION, MOST_ENTRIES))
    return sorted(dictionary.columns[key] for key in named if key in dictionary.columns)


def without(dictionary: Dictionary, columns: list[int]) -> Dictionary:
    """A dictionary in which these columns have lost their keys, so that no x can reach them."""
    blanks = {column: ("", keys.ERASED, str(column)) for column in columns}
    return Dictionary(blanks.get(column, key) for column, key in enumerate(dictionary.keys))
