"""The stored form of events and snapshots: a JSON header, then raw little-endian arrays."""

import struct
from math import prod
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from regretless.numerics import blobs

_LENGTH = struct.Struct("<I")
_DTYPES = ("|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f2", "<f4", "<f8")
_FEW = 1024  # smaller arrays are quicker to copy than to view
_DTYPE_NAMES = {np.dtype(name): name for name in _DTYPES}


def pack(header: Any, arrays: dict[str, NDArray[Any]]) -> list[Any]:
    """The pieces of the stored form, to be joined once by the caller."""
    table = {}
    pieces = []
    for name, array in arrays.items():
        if array.dtype not in _DTYPE_NAMES:
            kind = array.dtype.kind
            array = array.astype("<f8" if kind == "f" else array.dtype.newbyteorder("<"))
        table[name] = (_DTYPE_NAMES[array.dtype], array.shape)
        pieces.append(array.tobytes() if array.size < _FEW else array.ravel().view(np.uint8))
    text = orjson.dumps((header, table))
    return [_LENGTH.pack(len(text)), text, *pieces]


def join(pieces: list[Any]) -> memoryview:
    return blobs.join(pieces, sum(map(len, pieces)))


def unpack(data: memoryview) -> tuple[Any, dict[str, NDArray[Any]]]:
    """The header and read-only arrays. Raises `ValueError` or `TypeError` if they do not fit."""
    if len(data) < _LENGTH.size:
        raise ValueError("it is cut short")
    offset = _LENGTH.size + _LENGTH.unpack_from(data)[0]
    header, table = orjson.loads(data[_LENGTH.size : offset])
    arrays = {}
    for name, (dtype, shape) in dict(table).items():
        if dtype not in _DTYPES or not all(type(n) is int and 0 <= n < 2**40 for n in shape):
            raise ValueError(f"the array {name} has an impossible type or shape")
        size = prod(shape) * np.dtype(dtype).itemsize
        arrays[name] = np.frombuffer(data[offset : offset + size], dtype).reshape(shape)
        offset += size
    if offset != len(data):
        raise ValueError("its length is not what its header says")
    return header, arrays
