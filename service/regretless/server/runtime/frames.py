"""Events as the checksummed frames that the log stores."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from xxhash import xxh3_64

from regretless.features.batch import Batch, Column, NamedRows, SparseRows
from regretless.session import codec, upgrades
from regretless.session.events import Event, pieces

PIECE_BYTES = 2**19
_CELL_BYTES = 32
_FRAME = struct.Struct("<QQ")  # length, checksum
_SPARSE_PARTS = ("indptr", "indices", "values")
_NAMED_PARTS = ("numbers", "codes")


def storable(event: Event) -> Iterable[Event]:
    """An event in pieces so small that copying or reading one keeps nobody waiting."""
    count = event.batch.count
    if count == 1:
        return (event,)
    nbytes = sum(map(_rough_bytes, event.batch.columns.values()))
    return pieces(event, max(1, count * PIECE_BYTES // max(nbytes, 1)))


def _rough_bytes(column: Column) -> int:
    if isinstance(column, list):
        first = column[0]
        return len(column) * _CELL_BYTES * (1 + len(first) if isinstance(first, list | dict) else 1)
    if isinstance(column, SparseRows):
        return column.indptr.nbytes + column.indices.nbytes + column.values.nbytes
    return column.nbytes


def to_frame(event: Event) -> bytes:
    lists, widths, tables, arrays = {}, {}, {}, {}
    for field, column in event.batch.columns.items():
        if isinstance(column, list):
            lists[field] = column
        elif isinstance(column, np.ndarray):
            arrays[field] = column
        elif isinstance(column, NamedRows):
            tables[field], plain = column.to_plain()
            arrays |= {f"{field}.{part}": plain[part] for part in _NAMED_PARTS}
        else:
            widths[field] = column.width
            arrays |= {f"{field}.{part}": getattr(column, part) for part in _SPARSE_PARTS}
    header = (upgrades.FORMAT, *event[:3], event.batch.count, lists, widths, tables)
    parts = codec.pack(header, arrays)
    length, checksum = 0, xxh3_64()
    for piece in parts:
        length += len(piece)
        checksum.update(piece)
    return b"".join([_FRAME.pack(length, checksum.intdigest()), *parts])


def from_frames(data: bytes) -> Iterator[Event]:
    """The events in one row of the log. Raises `ValueError` if it is damaged."""
    rest = memoryview(data)
    while rest:
        if len(rest) < _FRAME.size:
            raise ValueError("an event is cut short")
        length, checksum = _FRAME.unpack_from(rest)
        frame, rest = rest[_FRAME.size : _FRAME.size + length], rest[_FRAME.size + length :]
        if len(frame) != length or xxh3_64(frame).intdigest() != checksum:
            raise ValueError("an event fails its checksum")
        yield _event(*codec.unpack(frame))


def is_present_format(data: bytes) -> bool:
    """Whether a row of the log that `from_frames` can read was written in the present format."""
    length, _ = _FRAME.unpack_from(data)
    header, _ = codec.unpack(memoryview(data)[_FRAME.size : _FRAME.size + length])
    return bool(header[0] == upgrades.FORMAT)


def _event(header: list[Any], arrays: dict[str, Any]) -> Event:
    _, verb, time, rounds, count, columns, widths, tables = upgrades.event_header(header)
    for field, width in widths.items():
        indptr, indices, values = (arrays.pop(f"{field}.{part}") for part in _SPARSE_PARTS)
        columns[field] = SparseRows(indptr, indices, values, width)
    for field, table in tables.items():
        plain = {part: arrays.pop(f"{field}.{part}") for part in _NAMED_PARTS}
        columns[field] = NamedRows.from_plain(table, plain)
    return Event(verb, time, rounds, Batch(count, columns | arrays))
