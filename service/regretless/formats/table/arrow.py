"""Between Arrow's arrays and numpy's.

pyarrow's own conversions, and every call that is given a Python scalar, import pandas wherever it
is installed. That takes longer than reading most files, so these use the buffers.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from regretless.errors import InvalidFile
from regretless_client._frames import arrow_cells
from regretless_client.errors import Unsendable

Mask = NDArray[np.bool_]

_SLICE = 2**13  # values turned into objects at a time, so that other threads get the GIL


def to_numpy(column: Any, dtype: Any, null: Any = 0) -> NDArray[Any]:
    """A new array of the column's values, which have this type, with `null` for each null."""
    parts = [np.empty(0, dtype)]
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        if len(chunk):
            end = chunk.offset + len(chunk)
            parts.append(np.frombuffer(chunk.buffers()[1], dtype, end)[chunk.offset :])
    values = np.concatenate(parts)
    if column.null_count:
        values[to_mask(column.is_null())] = null
    return values


def to_mask(column: Any) -> Mask:
    return to_numpy(column.cast(pa.uint8()), np.uint8).view(bool)


def to_list(column: Any) -> list[Any]:
    parts = (column.slice(start, _SLICE) for start in range(0, len(column), _SLICE))
    return [value for part in parts for value in part.to_pylist()]


def to_json_values(column: Any, name: str) -> list[Any]:
    """A typed column's cells, just as the client sends those of a frame."""
    parts = (column.slice(start, _SLICE) for start in range(0, len(column), _SLICE))
    try:
        return [value for part in parts for value in arrow_cells(part, name)]
    except Unsendable as error:
        cause = str(error).removeprefix("cannot send ")
        raise InvalidFile(f"In the file, {cause}. Leave it out with ignore=COLUMN.") from None


def from_rows(rows: NDArray[Any]) -> Any:
    """Row numbers, as `take` wants them."""
    buffer = pa.py_buffer(np.ascontiguousarray(rows, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(rows), [None, buffer])


def from_text(data: bytes, lengths: Iterable[int] | None = None) -> Any:
    """An array of strings of these lengths in bytes, or else of one string."""
    ends = accumulate([len(data)] if lengths is None else lengths, initial=0)
    offsets = np.fromiter(ends, np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def from_strings(strings: Sequence[str]) -> Any:
    text = "".join(strings)
    encoded = strings if text.isascii() else map(str.encode, strings)
    return from_text(text.encode(), map(len, encoded))


def matches(column: Any, pattern: str) -> Mask:
    """Which strings hold a match of this RE2 pattern."""
    return to_mask(pc.match_substring_regex(column, pattern))


def lengths(column: Any) -> NDArray[np.int32]:
    return to_numpy(pc.binary_length(column), np.int32)
