"""What the log holds: inputs as they were given, and what came of them.

| verb    | columns                                                                        |
| ------- | ------------------------------------------------------------------------------ |
| predict | id, x?                                                                         |
| update  | id?, opened_at?, then x, y, prediction, loss?; or gradient or losses, and loss |
| pull    | id, x?, arms?, arm, probability, elsewhere?                                    |
| hold    | id, reward, best_reward                                                        |
| reward  | id, opened_at, x, available, arm, probability, reward, best_reward, source     |
| expire  | id                                                                             |
| cancel  | id                                                                             |
| arms    | add, retire (one row, of lists)                                                |
| terms   | wait_seconds, default_reward, max_mb (one row)                                 |

Only `update` and `reward` learn, one round a row. They repeat what their rounds were opened
with, so that they stand alone once the opening has been trimmed away. A classifier's
`prediction` is an index into the session's labels, or -1.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64

from regretless.inputs.batch import Batch, Column, SparseRows
from regretless.sessions.persistence import codec

LEARNING_VERBS = ("update", "reward")
PIECE_BYTES = 2**19
_CELL_BYTES = 32
_FRAME = struct.Struct("<QQ")  # length, checksum
_SPARSE_PARTS = ("indptr", "indices", "values")


class Event(NamedTuple):
    """`rounds` is how many the session had learned from before it."""

    verb: str
    time: float
    rounds: int
    batch: Batch


def learned(event: Event) -> int:
    return event.batch.count if event.verb in LEARNING_VERBS else 0


def part(event: Event, start: int, stop: int) -> Event:
    """Some consecutive rows of an event, as an event of their own."""
    if stop - start == event.batch.count:
        return event
    rounds = event.rounds + (start if learned(event) else 0)
    return event._replace(rounds=rounds, batch=event.batch.between(start, stop))


def pieces(event: Event, most: int) -> Iterator[Event]:
    for start in range(0, event.batch.count, most):
        yield part(event, start, min(start + most, event.batch.count))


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
    lists, widths, arrays = {}, {}, {}
    for field, column in event.batch.columns.items():
        if isinstance(column, list):
            lists[field] = column
        elif isinstance(column, np.ndarray):
            arrays[field] = column
        else:
            widths[field] = column.width
            arrays |= {f"{field}.{part}": getattr(column, part) for part in _SPARSE_PARTS}
    header = (event.verb, event.time, event.rounds, event.batch.count, lists, widths)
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
        (verb, time, rounds, count, lists, widths), arrays = codec.unpack(frame)
        columns: dict[str, Column] = lists
        for field, width in widths.items():
            indptr, indices, values = (arrays.pop(f"{field}.{part}") for part in _SPARSE_PARTS)
            columns[field] = SparseRows(indptr, indices, values, width)
        yield Event(verb, time, rounds, Batch(count, columns | arrays))
