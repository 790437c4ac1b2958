"""A session's feature space: positional or named, and fixed by the first x that is stored."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from regretless.errors import Invalid
from regretless.features import advice, erasing, keys
from regretless.features.assignment import Assignment
from regretless.features.batch import Batch, Column, Declared, NamedRows, cell
from regretless.features.config import Features as Features
from regretless.features.dictionary import Dictionary
from regretless.features.events import EMBEDDING, Context, EventReader, list_in_named_session
from regretless.features.experts import check_experts, signed_votes
from regretless.features.keys import INTERCEPT, Key, key_bytes
from regretless.features.named import NamedPacker
from regretless.features.packing import Transform
from regretless.features.positional import dimension_of, not_features, pack_points, pack_positional
from regretless.features.values import required
from regretless.features.vocabulary import Vocabulary
from regretless.features.windows import Windows, with_windows
from regretless.learners.base import Needs
from regretless.limits import Limits
from regretless.numerics.rows import Rows


@dataclass(slots=True)
class Encoded:
    """A column of features, read but not yet stored.

    given: the column as it will be logged.
    width, intercept: the learner's columns once every row is stored.
    widths: the width from each row on that changes the space. If empty, there is nothing to adopt.
    warnings: by row, sentences on what was accepted but is probably a slip.
    """

    rows: Rows
    given: Column
    width: int
    intercept: int
    widths: dict[int, int] = field(default_factory=dict)
    dimension: int | None = None
    new_keys: list[Key] | None = None
    warnings: dict[int, list[str]] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        """What the space's `nbytes` grows by when it adopts this."""
        return sum(map(key_bytes, self.new_keys or ()))


class FeatureSpace:
    def __init__(self, features: Features, needs: Needs, labels: Vocabulary) -> None:
        self.features = features
        self.needs = needs
        self.dimension = features.dimension
        named = needs.names or features.names_fields
        self.dictionary = self.first_dictionary() if named else None
        self.retired = keys.RetiredHashes()
        self.windows = Windows(features)
        self._labels = labels
        self._reader = EventReader(features, needs)
        self._named_transform = self._transform(len(needs.names), self._reader.nulls)

    @property
    def fixed(self) -> bool:
        return self.needs.reads == "point" or (self.dimension, self.dictionary) != (None, None)

    @property
    def width(self) -> int:
        if self.needs.reads == "point":
            return 1
        if self.dimension is not None:
            return self.dimension + self.features.intercept
        return len(self.dictionary or ())

    @property
    def intercept(self) -> int:
        if not (self.features.intercept and self.fixed):
            return -1
        return len(self.needs.names) if self.dimension is None else self.dimension

    @property
    def nbytes(self) -> int:
        return 0 if self.dictionary is None else self.dictionary.nbytes

    @property
    def reads_nulls(self) -> bool:
        """Whether a null differs from a name that is left out."""
        return self._reader.nulls

    @property
    def names(self) -> Collection[str]:
        """The top-level fields that have held numbers, categories or times."""
        if self.dictionary is None:
            return ()
        names, own = self.dictionary.kinds.keys(), self.windows.names
        return [name for name in names if name not in own] if own else names

    def prose_fields(self) -> frozenset[str] | None:
        """The paths that have been read as words. None where each string is judged alone."""
        if self.needs.hashes and self.features.finds_prose:
            return None
        evidence = {} if self.dictionary is None else self.dictionary.prose
        found = (keys.title(field) for field in evidence if evidence[field] == inf)
        declared = (name for name, role in self._reader.roles.items() if role == "text")
        return frozenset((*declared, *(found if self.features.finds_prose else ())))

    def kind_of(self, name: str) -> Literal["number", "category", "time"] | None:
        """What a table's column of this name should be read as, if that is known."""
        name = self._reader.spell(name)
        if role := self._reader.roles.get(name):
            if role == "time" or name == self.features.clock:
                return "time"
            # Windows still add up a field that the model ignores.
            is_amount = role == "ignore" and any(name in one.of for one in self.features.windows)
            return "number" if is_amount else "category"
        return None if self.dictionary is None else self.dictionary.kinds.get(name)

    def unmet(self, declared: Declared) -> Declared:
        """What of this may still be declared: fields that have no role and no feature yet, and a
        first order of dates. So every round in the log reads the same with it as without it."""
        if not self.needs.transforms or self.needs.dimension != "optional" or self.dimension:
            return Declared({})
        roles, dates = declared.roles, None if self.features.dates else declared.dates
        spelled = {self._reader.spell(name): name for name in roles}
        for name in self._reader.roles:
            spelled.pop(name, None)
        for key in self.dictionary.keys if spelled and self.dictionary else ():
            if key:
                spelled.pop(key if isinstance(key, str) else key[0], None)
                spelled.pop(keys.title(keys.field_of(key)), None)
        return Declared({name: roles[name] for name in spelled.values()}, dates)

    def read_by(self, features: Features) -> None:
        """Take settings that differ from the present ones only by what was `unmet`."""
        self.features = features
        self._reader = EventReader(features, self.needs)

    def dump(self) -> tuple[dict[str, Any], bytes]:
        """A JSON header, and the columns' keys."""
        header: dict[str, Any] = {"dimension": self.dimension, "named": self.dictionary is not None}
        if self.retired:
            header["retired"] = sorted(self.retired)
        return header, b"" if self.dictionary is None else self.dictionary.dump()

    def restore(self, header: Mapping[str, Any], lines: bytes, limits: Limits) -> None:
        """Take on an untrusted `dump`. Raises `ValueError`, `LookupError` or `OverLimit`."""
        dimension, named = header["dimension"], header["named"]
        _require(dimension is None or (type(dimension) is int and dimension > 0), "bad dimension")
        self.retired.update(header.get("retired", ()))
        _require(all(type(hashed) is int for hashed in self.retired), "bad retired hashes")
        if self.needs.reads in ("point", "nothing"):
            _require(not named and dimension == self.dimension, "it reads no features")
        if named:
            _require(dimension is None and self.dimension is None, "named and positional")
            _require(self.needs.dimension == "optional", "these params allow no names")
            dictionary = Dictionary.load(lines)
            first = self.first_dictionary().columns
            _require(first.items() <= dictionary.columns.items(), "declared features are lost")
            self.dictionary = dictionary
        else:
            _require(self.dictionary is None, "the names are lost")
            _require(self.dimension in (None, dimension), "another dimension than declared")
            self.dimension = dimension
        limits.enforce("max_features", self.width - self.features.intercept, "Features")

    def encode(self, batch: Batch, name: str, limits: Limits, *, extend: bool = True) -> Encoded:
        """Read the field `name`. Changes nothing; without `extend`, new names are left out."""
        column = required(batch, name)
        if self.windows.each and "windows" in batch.columns:
            events = with_windows(batch.cells(name), batch.cells("windows"))
            encoded = self._vectors(Batch(batch.count, {name: events}), name, limits, extend)
            encoded.given = column
            return encoded
        if self.needs.reads == "point":
            points = batch.cells(name)
            return Encoded(pack_points(points), points, 1, -1)
        if self.needs.reads == "votes":
            experts = self.dimension or dimension_of(column)
            xs = enumerate(batch.cells(name))
            votes = [signed_votes(x, self._labels, experts, row) for row, x in xs]
            encoded = self._vectors(Batch(batch.count, {name: votes}), name, limits, extend)
            encoded.given = column
            return encoded
        return self._vectors(batch, name, limits, extend)

    def adopt(self, encoded: Encoded) -> None:
        if encoded.new_keys is None:
            self.dimension = encoded.dimension
            return
        if self.dictionary is None:
            self.dictionary = self.first_dictionary()
        self.dictionary.extend(encoded.new_keys)

    def present(self, values: NDArray[Any]) -> Any:
        """An array over the columns, as a list or as an object by name."""
        if values.ndim > 1:
            return [self.present(row) for row in values]
        listed = values.tolist()
        if self.dictionary is None:
            return listed
        titles = self.dictionary.titles()
        return {title: listed[column] for title, column in titles if column < len(listed)}

    def title(self, column: int) -> str:
        """A column's name in a reply: its key's title, its position, or `(intercept)`."""
        if column == self.intercept:
            return "(intercept)"
        return str(column) if self.dictionary is None else keys.title(self.dictionary.keys[column])

    def fields(self) -> list[dict[str, Any]]:
        """The fields that callers have sent, as `Dictionary.fields` lists them."""
        made_here = {*self.windows.names, EMBEDDING}
        return [] if self.dictionary is None else self.dictionary.fields(without=made_here)

    def is_flag(self, column: int) -> bool:
        """Whether a column is that of a word or a category, which a round has or lacks."""
        key = INTERCEPT if self.dictionary is None else self.dictionary.keys[column]
        return keys.mark_of(key) in (keys.WORD, keys.CATEGORY)

    def titles(self) -> list[str]:
        """Every column's name, made distinct as in `present`."""
        distinct = {at: title for title, at in self.dictionary.titles()} if self.dictionary else {}
        return [distinct.get(column) or self.title(column) for column in range(self.width)]

    def way_out(self, encoded: Encoded | None = None) -> str:
        """What to do about a model that is too large to take `encoded`."""
        return advice.way_out(self.dictionary, (encoded and encoded.new_keys) or ())

    def warnings(self, rounds: int) -> list[str]:
        """Sentences on the fields that seem to be ids or misspelt, after so many `rounds`."""
        if self.dictionary is None:
            return []
        text = self.prose_fields() or ()
        embedded = [name for name in self.features.embed if name not in self.features.ignore]
        return [
            *advice.id_warnings(self.dictionary, rounds, self.features.hash_after, text),
            *advice.unseen_texts(self.dictionary, rounds, map(self._reader.spell, embedded)),
        ]

    def reads_numbers(self, path: str) -> bool:
        """Whether there is a column for a number at this dotted path, or in a list there."""
        if self.dictionary is None:
            return path.isdecimal()
        numbers = filter(keys.is_number, self.dictionary.keys)
        return any(erasing.within(keys.title(key), path) for key in numbers)

    def may_have_met(self, value: erasing.Sought) -> bool:
        """False if no stored x can have had the value as a category, or as words."""
        if self.dictionary is None:
            return False
        unnamed = (*self.features.ignore, *self.features.having("time"))
        if self.dictionary.hashed or any(erasing.within(value.field, name) for name in unnamed):
            return True
        endings = value.endings()
        return any(erasing.named_columns(self.dictionary, value.field, end) for end in endings)

    def erase(self, where: erasing.Where) -> bool:
        """Put the features that are the value's own out of reach. Their columns stay.

        Returns whether anything changed.
        """
        if self.dictionary is None:
            return False
        own, had_history = where.own_endings(), self.windows.erase(where)
        if columns := [at for one in own for at in erasing.named_columns(self.dictionary, *one)]:
            self.dictionary = erasing.without(self.dictionary, columns)
        elif self.dictionary.hashed:
            for key in (key for one in own for key in erasing.keys_at(*one)):
                self.retired.retire(keys.stable_hash(key), len(self.dictionary.hashed))
        return had_history or bool(columns or (own and self.dictionary.hashed))

    def first_dictionary(self) -> Dictionary:
        return Dictionary([*self.needs.names, *[INTERCEPT] * self.features.intercept])

    def _transform(self, intercept: int, nulls: bool = False) -> Transform:
        unit = self.features.normalize == "unit"
        return Transform(unit, intercept if self.features.intercept else -1, nulls)

    def _vectors(self, batch: Batch, name: str, limits: Limits, extend: bool) -> Encoded:
        column = batch.columns[name]
        if isinstance(column, np.ndarray) and column.ndim != 2:
            raise not_features(name, cell(column, 0), 0)
        dimension = self.dimension or dimension_of(column)
        if dimension is None:
            return self._named(batch, name, limits, extend)
        if self.dictionary is not None:
            raise list_in_named_session(name, 0)
        if self.dimension is None:
            if dimension == 0:
                raise Invalid(f"{name} is an empty list; send at least one number.", row=0)
            limits.enforce("max_features", dimension, "Features")
        transform = self._transform(dimension)
        rows, given = pack_positional(column, name, dimension, transform, limits)
        width = dimension + self.features.intercept
        widths = {0: width} if self.dimension is None else {}
        return Encoded(rows, given, width, transform.intercept, widths, dimension)

    def _named(self, batch: Batch, name: str, limits: Limits, extend: bool) -> Encoded:
        column, needs = batch.columns[name], self.needs
        xs = column if isinstance(column, (list, NamedRows)) else batch.cells(name)
        if needs.dimension != "optional" and isinstance(cell(xs, 0), dict):
            raise Invalid(
                f"{name} is an object, but these params need positional features; send a list, "
                "or declare features.dimension to use the sparse form.",
                row=0,
            )
        dictionary = self.first_dictionary() if self.dictionary is None else self.dictionary
        if needs.reads in ("forecasts", "votes"):
            experts = None if self.dictionary is None else dictionary.columns.keys()
            check_experts(batch.cells(name), name, experts)
        assigned = Assignment(
            dictionary, self.features.hash_after, self.retired, limits, extend=extend
        )
        infers = self.features.infer
        holds_numbers = assigned.holds_numbers if infers else assigned.holds_numbers_warning
        transform = self._named_transform
        trained = assigned.width > self.features.intercept and not self._reader.numbers_only
        rows = NamedPacker(
            name,
            self._reader,
            assigned,
            Context(holds_numbers, assigned.is_prose),
            transform,
            limits,
            trained=trained,
            gives_texts=needs.texts and (self.features.version > 2 or bool(self.features.embed)),
        ).pack(xs)
        if self.dictionary is None:
            assigned.widths.setdefault(0, len(dictionary))
        shape = assigned.width, transform.intercept, assigned.widths
        return Encoded(rows, xs, *shape, None, assigned.new_keys, assigned.warnings)


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
