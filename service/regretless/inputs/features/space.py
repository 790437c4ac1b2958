"""A session's feature space: positional or named, and fixed by the first x that is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regretless.errors import Invalid, show, show_all
from regretless.inputs.batch import Batch, Column, NamedRows, SparseRows, cell
from regretless.inputs.features.config import Features as Features
from regretless.inputs.features.named import (
    INTERCEPT,
    Dictionary,
    Key,
    key_bytes,
    list_in_named_session,
    pack_named,
)
from regretless.inputs.features.packing import Transform
from regretless.inputs.features.positional import not_features, pack_positional
from regretless.inputs.fields import describe, required
from regretless.inputs.vocabulary import Vocabulary
from regretless.learners.base import Needs
from regretless.limits import Limits
from regretless.numerics.rows import Rows

_LAST_POINT = 2**31


@dataclass(slots=True)
class Encoded:
    """A column of features, read but not yet stored.

    given: the column as it will be logged.
    width, intercept: the learner's columns once every row is stored.
    widths: the width from each row on at which it changes.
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
        self.dictionary = self.first_dictionary() if needs.names or features.text else None
        self._labels = labels
        self._of_experts = needs.reads in ("forecasts", "votes")
        numbers_only = self._of_experts or needs.vector_field is not None
        self._text = None if numbers_only else frozenset(features.text)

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

    def dump(self) -> tuple[dict[str, Any], bytes]:
        """A JSON header, and the columns' keys."""
        header = {"dimension": self.dimension, "named": self.dictionary is not None}
        return header, b"" if self.dictionary is None else self.dictionary.dump()

    def restore(self, header: Mapping[str, Any], keys: bytes, limits: Limits) -> None:
        """Take on an untrusted `dump`. Raises `ValueError`, `LookupError` or `OverLimit`."""
        dimension, named = header["dimension"], header["named"]
        _require(dimension is None or (type(dimension) is int and dimension > 0), "bad dimension")
        if self.needs.reads in ("point", "nothing"):
            _require(not named and dimension == self.dimension, "it reads no features")
        if named:
            _require(dimension is None and self.dimension is None, "named and positional")
            _require(self.needs.dimension == "optional", "these params allow no names")
            dictionary = Dictionary.load(keys)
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
        if self.needs.reads == "point":
            return self._points(batch.cells(name))
        if self.needs.reads == "votes":
            experts = self.dimension or _length(column)
            votes = [self._votes(x, experts, row) for row, x in enumerate(batch.cells(name))]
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

    def first_dictionary(self) -> Dictionary:
        return Dictionary([*self.needs.names, *[INTERCEPT] * self.features.intercept])

    def _transform(self, intercept: int) -> Transform:
        unit = self.features.normalize == "unit"
        return Transform(unit, intercept if self.features.intercept else -1)

    def _vectors(self, batch: Batch, name: str, limits: Limits, extend: bool) -> Encoded:
        column = batch.columns[name]
        if isinstance(column, np.ndarray) and column.ndim != 2:
            raise not_features(name, cell(column, 0), 0)
        dimension = self.dimension or _length(column)
        if dimension is None:
            return self._named(batch.cells(name), name, limits, extend)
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

    def _named(self, xs: list[Any], name: str, limits: Limits, extend: bool) -> Encoded:
        if self.needs.dimension != "optional" and isinstance(xs[0], dict):
            raise Invalid(
                f"{name} is an object, but these params need positional features; send a list, "
                "or declare features.dimension to use the sparse form.",
                row=0,
            )
        if self._of_experts:
            self._check_experts(xs, name)
        dictionary = self.first_dictionary() if self.dictionary is None else self.dictionary
        transform = self._transform(len(self.needs.names))
        named = pack_named(xs, name, dictionary, self._text, transform, limits, extend=extend)
        if self.dictionary is None:
            named.widths.setdefault(0, len(dictionary))
        width = len(dictionary) + len(named.new_keys)
        return Encoded(
            named.rows, xs, width, transform.intercept, named.widths, new_keys=named.new_keys
        )

    def _check_experts(self, xs: list[Any], name: str) -> None:
        """Regret against the best expert means nothing unless all of them play every round."""
        experts = None if self.dictionary is None else self.dictionary.columns.keys()
        for row, x in enumerate(xs):
            if not isinstance(x, dict):
                return
            if not x:
                raise Invalid(f"{name} is empty; send an entry for each expert.", row=row)
            experts = experts or x.keys()
            if x.keys() != experts:
                odd = sorted(x.keys() ^ experts, key=str)[0]
                raise Invalid(
                    f"{name} {'has the unknown' if odd in x else 'lacks the'} expert {show(odd)}; "
                    f"every round needs exactly {show_all(experts)}.",
                    row=row,
                )

    def _votes(self, x: Any, experts: int | None, row: int) -> Any:
        def sign(key: Any, vote: Any) -> int:
            return 2 * self._labels.label(vote, f"x[{show(key)}]", row) - 1

        if isinstance(x, list):
            return [sign(position, vote) for position, vote in enumerate(x)]
        if not isinstance(x, dict):
            raise Invalid(f"x must hold every expert's vote, not {describe(x)}.", row=row)
        if experts not in (None, len(x)):
            raise Invalid(f"x holds {len(x)} votes, but there are {experts} experts.", row=row)
        return {expert: sign(expert, vote) for expert, vote in x.items()}

    def _points(self, xs: list[Any]) -> Encoded:
        for row, x in enumerate(xs):
            if type(x) not in (int, float) or not 0 <= x < _LAST_POINT or x % 1:
                raise Invalid(f"x must be a point's index from 0, not {describe(x)}.", row=row)
        count = len(xs)
        rows = Rows(np.arange(count + 1), np.zeros(count, np.int32), np.array(xs, np.float64))
        return Encoded(rows, xs, 1, -1)


def _length(column: Column) -> int | None:
    """The dimension that a column would fix, or None if it starts with named features."""
    if isinstance(column, NamedRows):
        return None
    if isinstance(column, SparseRows):
        return column.width
    if isinstance(column, np.ndarray):
        return int(column.shape[1])
    return len(column[0]) if isinstance(column[0], list) else None


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
