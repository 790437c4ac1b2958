"""pandas DataFrames and Series as named features. The caller's objects bring pandas with them."""

import io
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from ._encoding import simplified
from .errors import Unsendable

_PLAIN = frozenset((str, int, bool, type(None)))
_NUMBER_BYTES = 20


def is_frame(value: Any) -> bool:
    return hasattr(type(value), "iloc") and value.ndim == 2


def is_series(value: Any) -> bool:
    return hasattr(type(value), "iloc") and value.ndim == 1


def has_names(labels: Iterable[Any]) -> bool:
    """Whether an index or the columns are labelled by more than their positions."""
    return any(isinstance(label, str | tuple) for label in labels)


def is_vector(row: Any) -> bool:
    """Whether a Series can be a positional `x`: it has no names, or nothing but numbers."""
    cells = named_row(row).values()
    return not has_names(row.index) or all(isinstance(cell, int | float) for cell in cells)


def named_row(row: Any) -> dict[str, Any]:
    return {name: _cell(value, name) for name, value in zip(_names(row.index), row, strict=True)}


@dataclass(frozen=True)
class Table:
    """A DataFrame's columns, each an array of numbers or of the values that JSON has."""

    columns: dict[str, Any]
    count: int

    @classmethod
    def of(cls, frame: Any) -> "Table":
        named = zip(_names(frame.columns), frame.items(), strict=True)
        return cls({name: _column(series, name) for name, (_, series) in named}, len(frame))

    def rows(self, start: int, stop: int) -> "Table":
        return Table({name: c[start:stop] for name, c in self.columns.items()}, stop - start)

    def records(self) -> list[dict[str, Any]]:
        if not self.columns:
            return [{} for _ in range(self.count)]
        names, columns = list(self.columns), map(_with_nulls, self.columns.values())
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def row_bytes(self) -> Any:
        """About how long each row is in JSON."""
        import numpy as np

        sizes = np.full(self.count, sum(len(ascii(name)) + 2 for name in self.columns) + 2)
        for column in self.columns.values():
            if column.dtype.kind == "O":
                sizes += np.fromiter(map(len, map(ascii, column.tolist())), int, self.count)
            else:
                sizes += _NUMBER_BYTES
        return sizes

    def to_parquet(self, fields: dict[str, Any]) -> bytes | None:
        """These columns and those of `fields`; `None` unless the server would read them as JSON.

        In a file, a column may not mix types, `id` is special, and padding is dropped.
        """
        if "pyarrow" not in sys.modules and find_spec("pyarrow") is None:
            return None
        if not (self.columns and all(_suits_a_file(*named) for named in self.columns.items())):
            return None
        import pyarrow as pa
        import pyarrow.parquet as pq

        if fields.keys() & self.columns.keys():
            return None
        try:
            table = pa.table(self.columns | fields)
        except (OverflowError, ValueError):  # an integer of over 64 bits, or a lone surrogate
            return None
        file = io.BytesIO()
        strings = [column.name for column in table.schema if pa.types.is_string(column.type)]
        pq.write_table(table, file, use_dictionary=strings, write_statistics=False)
        return file.getvalue()


def _suits_a_file(name: str, column: Any) -> bool:
    if not name or name != name.strip() or name.casefold() == "id" or name.startswith("__"):
        return False
    if column.dtype.kind == "O":
        cells = column.tolist()
        types = set(map(type, cells)) - {type(None)}
        if types == {str}:
            return all(cell and cell == cell.strip() for cell in set(cells) - {None})
        return types <= {int} or types in ({float}, {bool})
    import numpy as np

    return not np.isinf(column).any()  # JSON's encoder says where it is


def _names(labels: Iterable[Any]) -> list[str]:
    names = [
        ".".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)
        for label in labels
    ]
    if len(set(names)) < len(names):
        [(name, count)] = Counter(names).most_common(1)
        raise Unsendable(f"{count} columns are named {name!r}; rename or drop all but one")
    return names


def _column(series: Any, name: str) -> Any:
    import numpy as np

    dtype = series.dtype
    if dtype.name == "category":
        categories = (_category(_cell(value, name)) for value in dtype.categories)
        # The code of a missing value is -1, which picks the last.
        return np.fromiter((*categories, None), object)[series.cat.codes.to_numpy()]
    if dtype.kind == "f":
        return series.to_numpy(dtype=float, na_value=np.nan)
    if isinstance(dtype, np.dtype) and dtype.kind in "biu":
        return series.to_numpy()
    cells = series.to_numpy(dtype=object, na_value=None)
    if set(map(type, cells)) <= _PLAIN:
        return cells
    return np.fromiter((_cell(value, name) for value in cells), object, len(cells))


def _category(value: Any) -> Any:
    """A number as text, spelled as the server spells one in `features.categories`."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _cell(value: Any, name: str) -> Any:
    """A cell in JSON's types, with `None` for each of the ways to mark a missing value."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, float):
        return None if value != value else float(value)
    if isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {key: _cell(item, name) for key, item in value.items()}
    if isinstance(value, list):
        return [_cell(item, name) for item in value]
    try:
        return _cell(simplified(value), name)
    except TypeError as error:
        raise Unsendable(f"cannot send the column {name!r}: {error}") from None


def _with_nulls(column: Any) -> list[Any]:
    if column.dtype.kind == "f" and (missing := column != column).any():
        column = column.astype(object)
        column[missing] = None
    cells: list[Any] = column.tolist()
    return cells
