"""Features known by name: numbers, categories and words."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, Literal, NamedTuple

import orjson
from pydantic import TypeAdapter

from regretless.errors import Invalid, show
from regretless.inputs.features.packing import UNKNOWN, Transform, pack_sparse
from regretless.inputs.features.positional import not_features
from regretless.inputs.fields import describe, is_number, not_a_number
from regretless.limits import Limits
from regretless.numerics.rows import Rows

# A number's key is its name. The others are tuples, so no spelling can make two collide.
Key = str | tuple[str, ...]
INTERCEPT: Key = ()
_CATEGORY, _WORD = "=", ":"
_BYTES_PER_KEY = 200
_KEY: TypeAdapter[Key] = TypeAdapter(str | tuple[str, str, str] | tuple[()])


class Dictionary:
    """The columns of a named session, in order of first appearance."""

    def __init__(self, keys: Iterable[Key] = ()) -> None:
        self.columns: dict[Key, int] = {}
        self.nbytes = 0
        self.kinds: dict[str, Literal["number", "category"]] = {}  # of the fields that users sent
        self.extend(keys)

    def __len__(self) -> int:
        return len(self.columns)

    def extend(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self.columns.setdefault(key, len(self.columns))
            self.nbytes += key_bytes(key)
            if isinstance(key, str):
                self.kinds.setdefault(key, "number")
            elif key != INTERCEPT and key[1] == _CATEGORY:
                self.kinds[key[0]] = "category"

    def dump(self) -> bytes:
        # One line at a time, so that a large session does not keep the GIL.
        return b"\n".join([bytes(memoryview(orjson.dumps(key))) for key in self.columns])

    @classmethod
    def load(cls, lines: bytes) -> "Dictionary":
        return cls(map(_KEY.validate_json, lines.splitlines()))

    def titles(self) -> Iterator[tuple[str, int]]:
        """Each column as users read it: `age`, `colour=red` or `subject:free`."""
        taken = {key for key in self.columns if isinstance(key, str)}
        for key, column in self.columns.items():
            if isinstance(key, str):
                yield key, column
            elif key != INTERCEPT:
                title = "".join(key)
                while title in taken:
                    title += "'"
                taken.add(title)
                yield title, column


def key_bytes(key: Key) -> int:
    return _BYTES_PER_KEY + (len(key) if isinstance(key, str) else sum(map(len, key)))


class Named(NamedTuple):
    """Rows, the keys that they add, and the width from each row on that adds any."""

    rows: Rows
    new_keys: list[Key]
    widths: dict[int, int]


def pack_named(
    xs: list[Any],
    field: str,
    dictionary: Dictionary,
    text: frozenset[str] | None,
    transform: Transform,
    limits: Limits,
    *,
    extend: bool,
) -> Named:
    """Pack objects, leaving the dictionary as it is. With `text` None only numbers are allowed.

    A row's entries go in the order of their names, so its sums do not depend on the order of
    its keys or on which names the session met first.
    """
    known = dictionary.columns
    added: dict[Key, int] = {}
    widths = {}
    indptr = [0]
    indices: list[int] = []
    values: list[float] = []
    for row, x in enumerate(xs):
        for key, value in _entries(x, field, text, row):
            column = known.get(key)
            if column is None:
                column = added.get(key) if extend else UNKNOWN
            if column is None:
                column = added[key] = len(known) + len(added)
                widths[row] = column + 1
                limits.enforce("max_features", column + 1, "Features")
            indices.append(column)
            values.append(value)
        indptr.append(len(indices))
    return Named(pack_sparse(indptr, indices, values, transform, limits), list(added), widths)


def _entries(x: Any, field: str, text: frozenset[str] | None, row: int) -> list[tuple[Key, float]]:
    if isinstance(x, list):
        raise list_in_named_session(field, row)
    if not isinstance(x, dict):
        raise not_features(field, x, row)
    entries: list[tuple[Key, float]] = []
    for name in sorted(x):
        value = x[name]
        if text and name in text and value is not None:
            if not isinstance(value, str):
                raise Invalid(
                    f"{field}[{show(name)}] is a text field; send a string, not {describe(value)}.",
                    row=row,
                )
            words = sorted(set(_word_pattern().findall(_composed(value.lower()))))
            entries += [((name, _WORD, word), 1.0) for word in words]
        elif is_number(value) or (text is not None and isinstance(value, bool)):
            entries.append((name, value))
        elif text is not None and isinstance(value, str):
            entries.append(((name, _CATEGORY, _composed(value)), 1.0))
        elif text is not None and isinstance(value, list | dict):
            raise Invalid(
                f"{field}[{show(name)}] must be a number, boolean, string or null, "
                f"not {describe(value)}; flatten it into several names.",
                row=row,
            )
        elif value is not None or text is None:
            raise not_a_number(f"{field}[{show(name)}]", value, row)
    return entries


def _composed(text: str) -> str:
    """Systems differ in whether an accent is a character of its own; readers see no difference."""
    return unicodedata.normalize("NFC", text)


@cache
def _word_pattern() -> re.Pattern[str]:
    """To `re` a combining mark is no letter, which would cut Hindi or Thai words to pieces."""
    marks = (c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c).startswith("M"))
    return re.compile(rf"[\w{''.join(marks)}]+")


def list_in_named_session(field: str, row: int) -> Invalid:
    return Invalid(
        f"{field} is positional, but this session's features are named; send an object.", row=row
    )
