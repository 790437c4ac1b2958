"""Rounds as CSV that a spreadsheet opens safely: numbers stay numbers, and text stays text."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import orjson

from regretless.features.batch import Batch

MAX_COLUMNS = 2_000
# What can begin a formula, in full width too; and the guard itself, so that it can be undone.
_FORMULA = re.compile("[\t\r\n']|\\s*[-=+@\uff0d\uff1d\uff0b\uff20]")


class Sheet:
    """Each entry of the `vectors` gets a column, such as `x.age`, unless there are too many."""

    def __init__(self, fields: list[str], vectors: Collection[str]) -> None:
        self._fields = fields
        self._entries: dict[str, dict[str, None]] = {f: {} for f in fields if f in vectors}
        self._longest = dict.fromkeys(self._entries, 0)

    def survey(self, batch: Batch) -> None:
        for field in batch.columns.keys() & self._entries.keys():
            names = self._entries[field]
            column = batch.columns[field]
            alike = isinstance(column, np.ndarray)
            for vector in (batch.select([0]) if alike else batch).cells(field):
                if isinstance(vector, dict):
                    names |= dict.fromkeys(vector)
                elif isinstance(vector, list) and len(vector) > self._longest[field]:
                    self._longest[field] = len(vector)
                    names |= dict.fromkeys(map(str, range(min(len(vector), MAX_COLUMNS + 1))))
                if len(names) > MAX_COLUMNS or not isinstance(vector, dict | list | None):
                    del self._entries[field]
                    break

    def header(self) -> bytes:
        titles = []
        for field in self._fields:
            names = self._entries.get(field)
            titles += [field] if names is None else [cell(f"{field}.{name}") for name in names]
        return _line(titles)

    def line(self, fields: dict[str, Any]) -> bytes:
        values = []
        for field in self._fields:
            value, names = fields[field], self._entries.get(field)
            if names is None:
                values.append(value)
            else:
                by_name = {str(i): v for i, v in enumerate(value)} if type(value) is list else value
                values += map((by_name or {}).get, names)
        return _line(list(map(cell, values)))


def cell(value: Any) -> str:
    """Text is always quoted, so that no separator in it starts a cell in another locale."""
    if isinstance(value, (float, int)):  # booleans too
        return orjson.dumps(value).decode()
    if value is None:
        return ""
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    guard = "'" if _FORMULA.match(text) else ""
    return '"' + guard + text.replace('"', '""') + '"'


def _line(cells: list[str]) -> bytes:
    return (",".join(cells) + "\r\n").encode()
