"""Frames of pandas, polars and Arrow as named features: the one place where they are converted.

They are known by their attributes, so the caller's objects bring their library with them.
"""

import io
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import accumulate, pairwise
from typing import Any

from ._encoding import simplified
from .errors import Unsendable

_PLAIN = frozenset((str, int, bool, type(None)))
_NUMBER_BYTES = 20


def is_frame(value: Any) -> bool:
    """Whether this is a DataFrame of pandas or polars, or Arrow's Table or RecordBatch."""
    kind = type(value)
    if _is_pandas(value):
        return bool(value.ndim == 2)
    if hasattr(kind, "get_columns") or (hasattr(kind, "column_names") and hasattr(kind, "slice")):
        return True
    is_query = hasattr(kind, "collect") or hasattr(kind, "__arrow_c_stream__")
    if is_query and (hasattr(kind, "columns") or hasattr(kind, "schema")):
        raise Unsendable(
            f"a {kind.__name__} does not hold its rows yet; pass a DataFrame or an Arrow table, "
            "such as its collect() or pyarrow.table() gives"
        )
    return False


def labels_of(frame: Any) -> list[Any]:
    """The names of a frame's columns. Those of pandas need not be strings."""
    return list(frame.column_names if _is_arrow(frame) else frame.columns)


def columns_of(frame: Any) -> Any:
    if _is_pandas(frame):
        return (series for _, series in frame.items())
    return frame.columns if _is_arrow(frame) else frame.get_columns()


def rows_of(frame: Any, start: int, stop: int) -> Any:
    return frame.iloc[start:stop] if _is_pandas(frame) else frame.slice(start, stop - start)


def plain_values(values: Any) -> Any:
    """A column of polars or Arrow, such as labels, as a list. Anything else is left as it is."""
    if _is_arrow(values):
        return values.to_pylist()
    return values.to_list() if _is_polars(values) else values


def _is_pandas(value: Any) -> bool:
    return hasattr(type(value), "iloc")


def _is_arrow(value: Any) -> bool:
    return hasattr(type(value), "to_pylist")


def _is_polars(value: Any) -> bool:
    return hasattr(type(value), "to_arrow") and hasattr(type(value), "rechunk")


def is_series(value: Any) -> bool:
    return _is_pandas(value) and value.ndim == 1


def has_names(labels: Iterable[Any]) -> bool:
    """Whether an index or the columns are labelled by more than their positions."""
    return any(isinstance(label, str | tuple) for label in labels)


def is_vector(row: Any) -> bool:
    """Whether a Series can be a positional `x`: it has no names, or nothing but numbers."""
    cells = named_row(row).values()
    return not has_names(row.index) or all(isinstance(cell, int | float) for cell in cells)


def named_row(row: Any) -> dict[str, Any]:
    return {
        name: json_cell(value, name) for name, value in zip(_names(row.index), row, strict=True)
    }


@dataclass(frozen=True)
class Table:
    """A frame's columns, each an array of numbers or of the values that JSON has.

    `codes` names its categoricals of numbers, which a later call may well send as numbers.
    """

    columns: dict[str, Any]
    count: int
    codes: tuple[str, ...] = ()

    @classmethod
    def of(cls, frame: Any) -> "Table":
        named = dict(zip(_names(labels_of(frame)), columns_of(frame), strict=True))
        columns = {name: _column(column, name) for name, column in named.items()}
        return cls(columns, len(frame), tuple(n for n, c in named.items() if _holds_codes(c)))

    def rows(self, start: int, stop: int) -> "Table":
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        return Table(columns, stop - start, self.codes)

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


def _holds_codes(column: Any) -> bool:
    if _is_pandas(column):
        return bool(column.dtype.name == "category" and column.dtype.categories.dtype.kind in "iuf")
    if not _is_arrow(column):
        return False  # the categories of polars are always strings
    from pyarrow import types

    values = column.type.value_type if types.is_dictionary(column.type) else None
    return values is not None and (types.is_integer(values) or types.is_floating(values))


def _column(column: Any, name: str) -> Any:
    if _is_pandas(column):
        return _pandas_column(column, name)
    return _arrow_column(column, name) if _is_arrow(column) else _polars_column(column, name)


def _pandas_column(series: Any, name: str) -> Any:
    import numpy as np

    dtype = series.dtype
    if dtype.name == "category":
        categories = (_category(json_cell(value, name)) for value in dtype.categories)
        # The code of a missing value is -1, which picks the last.
        return np.fromiter((*categories, None), object)[series.cat.codes.to_numpy()]
    if dtype.kind == "f":
        return series.to_numpy(dtype=float, na_value=np.nan)
    if isinstance(dtype, np.dtype) and dtype.kind in "biu":
        return series.to_numpy()
    return _objects(_cells(series.to_numpy(dtype=object, na_value=None), name))


def _polars_column(series: Any, name: str) -> Any:
    if series.dtype.is_float():
        return series.cast(float).to_numpy()
    if series.dtype.is_integer() and series.dtype.base_type().__name__[-3:] != "128":
        return _objects(series.to_list()) if series.has_nulls() else series.to_numpy()
    return _objects(_cells(series.to_list(), name))


def _arrow_column(column: Any, name: str) -> Any:
    import pyarrow as pa

    if pa.types.is_floating(column.type):
        return column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    if pa.types.is_integer(column.type) and not column.null_count:
        return column.to_numpy(zero_copy_only=False)
    return _objects(arrow_cells(column, name))


def arrow_cells(column: Any, name: str) -> list[Any]:
    """An Arrow column in JSON's types. The server reads a Parquet file's cells with it too."""
    import pyarrow as pa
    from pyarrow import types

    kind = column.type
    if isinstance(column, pa.ChunkedArray):
        return [cell for chunk in column.chunks for cell in arrow_cells(chunk, name)]
    if types.is_dictionary(kind):
        used = column.indices.dictionary_encode()
        values = [*map(_category, arrow_cells(column.dictionary.take(used.dictionary), name))]
        return [None if code is None else values[code] for code in used.indices.to_pylist()]
    if types.is_struct(kind) or types.is_map(kind) or hasattr(column, "value_lengths"):
        nested = zip(_nested_cells(column, name), column.is_valid().to_pylist(), strict=True)
        return [cell if is_valid else None for cell, is_valid in nested]
    if getattr(kind, "unit", None) == "ns":  # Python's times end at microseconds
        coarser = pa.duration("us") if types.is_duration(kind) else pa.time64("us")
        coarser = pa.timestamp("us", kind.tz) if types.is_timestamp(kind) else coarser
        column = column.cast(coarser, safe=False)
    try:
        return list(_cells(column.to_pylist(), name))
    except OverflowError:
        raise Unsendable(f"the column {name!r} has a time outside the years 1 to 9999") from None


def _nested_cells(column: Any, name: str) -> list[Any]:
    """Arrow's structs and maps as objects, and its lists as lists, with anything for a null."""
    import pyarrow as pa

    if pa.types.is_struct(column.type):
        members = {
            field.name: arrow_cells(part, name)
            for field, part in zip(column.type, column.flatten(), strict=True)
        }
        return [{key: cells[row] for key, cells in members.items()} for row in range(len(column))]
    if pa.types.is_map(column.type):
        entries = pa.ListArray.from_arrays(column.offsets, column.values).flatten()
        keys, values = (arrow_cells(part, name) for part in entries.flatten())
        items = list(zip(map(str, keys), values, strict=True))
        offsets = column.offsets.to_pylist()
        return [dict(items[a - offsets[0] : b - offsets[0]]) for a, b in pairwise(offsets)]
    values = arrow_cells(column.flatten(), name)
    lengths = (length or 0 for length in column.value_lengths().to_pylist())
    return [values[start:stop] for start, stop in pairwise(accumulate(lengths, initial=0))]


def _objects(cells: Any) -> Any:
    import numpy as np

    return cells if isinstance(cells, np.ndarray) else np.fromiter(cells, object, len(cells))


def _cells(values: Any, name: str) -> Any:
    return (
        values if set(map(type, values)) <= _PLAIN else [json_cell(value, name) for value in values]
    )


def _category(value: Any) -> Any:
    """A number as text, spelled as the server spells one in `features.categories`."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def json_cell(value: Any, name: str) -> Any:
    """A cell in JSON's types, with `None` for each of the ways to mark a missing value."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, float):
        return None if value != value else float(value)
    if isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {key: json_cell(item, name) for key, item in value.items()}
    if isinstance(value, list):
        return [json_cell(item, name) for item in value]
    try:
        return json_cell(simplified(value), name)
    except TypeError as error:
        raise Unsendable(f"cannot send the column {name!r}: {error}") from None


def _with_nulls(column: Any) -> list[Any]:
    if column.dtype.kind == "f" and (missing := column != column).any():
        column = column.astype(object)
        column[missing] = None
    cells: list[Any] = column.tolist()
    return cells
