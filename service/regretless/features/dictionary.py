"""The columns of a named session."""

from collections.abc import Collection, Iterable, Iterator
from math import inf
from typing import Any, Literal

import orjson
from pydantic import TypeAdapter

from regretless.features import keys, prose
from regretless.features.keys import Field, Key

_KEY: TypeAdapter[Key] = TypeAdapter(str | tuple[str, ...])
VALUE_MARKS = (keys.CATEGORY, keys.WORD, keys.TIME)
_LISTED_FIELDS, _LISTED_VALUES = 100, 1_000
_HOLDS = {  # by the mark that follows a field's path
    "": "number",
    keys.NULL: "number",
    keys.CATEGORY: "category",
    keys.WORD: "text",
    keys.TIME: "time",
    keys.POSITION: "list",
}


class Dictionary:
    """Keys in order of first appearance. Everything else here follows from that list.

    values: for each field, how many columns its categories, words or times have.
    kinds: what each top-level field holds, for the readers of tables.
    prose: for each field, the `prose.evidence` of its keys, which is infinite once it has words.
    hashed: the columns that features share once there are too many.
    """

    def __init__(self, first_keys: Iterable[Key] = ()) -> None:
        self.keys: list[Key] = []
        self.columns: dict[Key, int] = {}
        self.values: dict[Field, int] = {}
        self.kinds: dict[str, Literal["number", "category", "time"]] = {}
        self.prose: dict[Field, float] = {}
        self.hashed = range(0)
        self.nbytes = 0
        self.extend(first_keys)

    def __len__(self) -> int:
        return len(self.keys)

    def extend(self, new_keys: Iterable[Key]) -> None:
        for key in new_keys:
            if key not in self.columns:
                self._add(key)

    def _add(self, key: Key) -> None:
        waiting = null_key_awaiting(key)
        if waiting is not None and waiting in self.columns:
            column = self.columns.pop(waiting)
            self.keys[column] = key
            self.nbytes -= keys.key_bytes(waiting)
        else:
            column = len(self.keys)
            self.keys.append(key)
        self.columns[key] = column
        self.nbytes += keys.key_bytes(key)
        mark, field = keys.mark_of(key), keys.field_of(key)
        if isinstance(key, str):
            self.kinds.setdefault(key, "number")
        elif mark in VALUE_MARKS:
            self.values[field] = self.values.get(field, 0) + 1
            note_prose(self.prose, key)
            if isinstance(field, str) and self.kinds.get(field) != "time":
                self.kinds[field] = "time" if mark == keys.TIME else "category"
        elif mark == keys.HASHED:
            if self.hashed and self.hashed.stop != column:
                raise ValueError("the hashed columns are not consecutive")
            self.hashed = range(column - len(self.hashed), column + 1)

    def knows(self, field: Field) -> bool:
        return field in self.columns or field in self.values

    def fields(self, without: Collection[str]) -> list[dict[str, Any]]:
        """The first fields, with what each holds and the first values of a category.

        without: top-level names that callers do not send.
        """
        found: dict[tuple[str, ...], dict[str, Any]] = {}
        for key in self.keys:
            steps = (key,) if isinstance(key, str) else key
            if not steps or steps[0] in without or keys.mark_of(key) in (keys.HASHED, keys.ERASED):
                continue
            marks = steps[1::2]
            depth = next((i for i, mark in enumerate(marks) if mark != keys.MEMBER), len(marks))
            path, holds = steps[: 2 * depth + 1 : 2], _HOLDS[marks[depth] if marks[depth:] else ""]
            if path not in found and len(found) == _LISTED_FIELDS:
                continue
            field = found.setdefault(path, {"path": path, "holds": holds})
            if holds == "text":
                field["holds"] = holds
            elif holds == "category":
                listed = field.setdefault("categories", [])
                is_full = len(listed) == _LISTED_VALUES
                field["partial"] = is_full or bool(self.hashed)
                if not is_full:
                    listed.append(steps[-1])
        return list(found.values())

    def dump(self) -> bytes:
        # One line at a time, so that a large session does not keep the GIL.
        return b"\n".join([bytes(memoryview(orjson.dumps(key))) for key in self.keys])

    @classmethod
    def load(cls, lines: bytes) -> "Dictionary":
        """Raises `ValueError` for what `dump` cannot have written."""
        return cls(map(_read_key, lines.splitlines()))

    def titles(self) -> Iterator[tuple[str, int]]:
        """Each column's title, made distinct by a `'` where needed. The intercept has none."""
        taken = {key for key in self.keys if isinstance(key, str)}
        for column, key in enumerate(self.keys):
            if isinstance(key, str):
                yield key, column
            elif key != keys.INTERCEPT and keys.mark_of(key) != keys.ERASED:
                title = keys.title(key)
                while title in taken:
                    title += "'"
                taken.add(title)
                yield title, column


def note_prose(evidence: dict[Field, float], key: Key) -> None:
    """Add what a new key shows of its field. A word shows that it has been read as prose."""
    mark = keys.mark_of(key)
    if mark == keys.WORD:
        evidence[keys.field_of(key)] = inf
    elif mark == keys.CATEGORY and (more := prose.evidence(key[-1])):
        evidence[keys.field_of(key)] = evidence.get(keys.field_of(key), 0.0) + more


def null_key_awaiting(key: Key) -> Key | None:
    """The key whose column `key` takes over, if its field held nulls first.

    A learner has then been told that those early values were unknown. With a new column it
    would take them for zeros.
    """
    if key and (keys.is_number(key) or key[-2:] == (keys.TIME, keys.TREND)):
        return keys.under(keys.field_of(key), keys.NULL, "")
    return None


def _read_key(line: bytes) -> Key:
    key = _KEY.validate_json(line)
    if isinstance(key, str) or key == keys.INTERCEPT:
        return key
    if len(key) < 3 or len(key) % 2 == 0 or not keys.MARKS.issuperset(key[1::2]):
        raise ValueError("a feature has an impossible key")
    return key
