"""Labels or arms, and the indices that learners know them by."""

import unicodedata
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from regretless.errors import Invalid, UnknownArm, UnknownLabel, show, show_all
from regretless.features.batch import Batch
from regretless.features.values import describe, required
from regretless.learners.base import Label
from regretless.limits import Limits
from regretless.numerics.kernels import Ints

_LARGEST_EXACT_FLOAT = 2**53


class Classes(NamedTuple):
    """Each row's class, and the labels that are new, by the row that brings them.

    warnings: by row, a sentence on each new label that is nearly an old one.
    """

    indices: Ints
    new: dict[int, Label]
    warnings: Mapping[int, list[str]] = MappingProxyType({})


class Vocabulary:
    def __init__(self, values: Iterable[Label] = (), *, growing: bool = False) -> None:
        self.values: list[Label] = []
        self.growing = growing
        self._indices: dict[Any, int] = {}
        self._by_likeness: dict[str, Label] = {}
        for value in values:
            self.add(value)

    def __len__(self) -> int:
        return len(self.values)

    def add(self, value: Label) -> None:
        if type(value) not in (bool, int, str) or self.find(value) is not None:
            raise ValueError(f"{show(value)} is repeated, or is no string, integer or boolean")
        self._indices[_key(value)] = len(self.values)
        self.values.append(value)
        if self.growing:
            self._by_likeness.setdefault(likeness(value), value)

    def find(self, value: Any) -> int | None:
        return None if isinstance(value, list | dict) else self._indices.get(_key(value))

    def lacking(self, values: Iterable[Label]) -> list[Label]:
        return [value for value in values if self.find(value) is None]

    def arm(self, value: Any, field: str, row: int | None = None) -> int:
        index = self.find(value)
        if index is None:
            raise UnknownArm(
                f"{field} names the unknown arm {show(value)}; the arms are "
                f"{show_all(self.values)}. PATCH /arms adds one.",
                row=row,
            )
        return index

    def label(self, value: Any, field: str, row: int) -> int:
        index = self.find(value)
        if index is None:
            raise UnknownLabel(
                f"{field} is the unknown label {show(value)}; this session's labels are "
                f"{show_all(self.values)}. Declare labels when creating a session; with "
                "auto_classifier or logistic, PATCH can add more.",
                row=row,
            )
        return index

    def classes(self, batch: Batch, limits: Limits) -> Classes:
        """Read the field `y`, without adding to the vocabulary."""
        column = required(batch, "y")
        if not (isinstance(column, np.ndarray) and column.ndim == 1):
            return self._look_up(enumerate(batch.cells("y")), limits)
        _, first_rows, inverse = np.unique(column, return_index=True, return_inverse=True)
        order = np.argsort(first_rows)
        distinct = self._look_up(
            ((row, column[row].item()) for row in first_rows[order].tolist()), limits
        )
        return distinct._replace(indices=distinct.indices[np.argsort(order)][inverse])

    def _look_up(self, labelled_rows: Iterable[tuple[int, Any]], limits: Limits) -> Classes:
        indices = []
        new: dict[int, Label] = {}
        added: dict[Any, int] = {}
        for row, value in labelled_rows:
            index = self.find(value)
            if index is None:
                label = _as_label(value, row)
                if not self.growing:
                    self.label(label, "y", row)
                if _key(label) not in added:
                    limits.enforce("max_id_length", len(str(label)), "Characters in a label")
                    limits.enforce("max_classes", len(self) + len(new) + 1, "Classes")
                    added[_key(label)] = len(self) + len(new)
                    new[row] = label
                index = added[_key(label)]
            indices.append(index)
        return Classes(np.array(indices, np.int64), new, self._near_misses(new) if new else {})

    def _near_misses(self, new: dict[int, Label]) -> dict[int, list[str]]:
        warnings = {}
        earlier: dict[str, Label] = {}
        for row, label in new.items():
            plain = likeness(label)
            twin = self._by_likeness.get(plain, earlier.get(plain))
            earlier.setdefault(plain, label)
            if twin is not None:
                warnings[row] = [
                    f"y is the new label {show(label)}, which is nearly the label {show(twin)} "
                    "and is now a class of its own. If that is a slip, fork with relabel or drop; "
                    "declaring labels makes the session refuse others."
                ]
        return warnings


def likeness(label: Label) -> str:
    """The same for labels that differ only in type, case, Unicode form, spacing or a full stop."""
    text = unicodedata.normalize("NFKC", str(int(label) if isinstance(label, bool) else label))
    plain = "".join(text.casefold().replace("_", " ").split()).removesuffix(".0").rstrip(".")
    return {"true": "1", "false": "0"}.get(plain, plain)


def _key(value: Any) -> Any:
    """Keeps true apart from 1, which Python holds equal."""
    return (value,) if type(value) is bool else value


def _as_label(value: Any, row: int) -> Label:
    if isinstance(value, bool | int | str):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) <= _LARGEST_EXACT_FLOAT:
        return int(value)
    if value is None:
        raise Invalid("y is missing; send the label.", row=row)
    raise Invalid(f"y must be a string, integer or boolean label, not {describe(value)}.", row=row)
