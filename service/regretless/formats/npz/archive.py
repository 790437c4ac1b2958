"""The arrays in an npz, each described by its header before any of it is unpacked.

numpy's own loader would allocate whatever a header claims.
"""

import io
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from regretless.errors import InvalidFile, show

_PIECE_BYTES = 2**20
_MAX_HEADER_BYTES = 10_000
_MOST_DIMENSIONS = 16
_WIDEST_ITEM = dict.fromkeys("biufM", 8) | {"S": 10_000, "U": 40_000}  # in bytes, by dtype's kind
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    NotImplementedError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
    TypeError,
    ValueError,
)


@contextmanager
def _refusing_damage(subject: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = show(str(error) or "it ends too soon")
        raise InvalidFile(f"{subject} cannot be read: {cause}. Save it with numpy.savez.") from None


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    major, _ = npy.read_magic(stream)
    read = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    # numpy reads as much as the header's length says, and only then finds it too long.
    start = io.BytesIO(stream.read(_MAX_HEADER_BYTES))
    shape, by_columns, dtype = read(start)
    stream.seek(npy.MAGIC_LEN + start.tell())
    if len(shape) > _MOST_DIMENSIONS or not all(type(n) is int and 0 <= n < 2**62 for n in shape):
        raise ValueError("its header is damaged")
    return shape, by_columns, dtype


class _Body(io.BytesIO):
    def read(self, size: int | None = -1, /) -> bytes:
        """Only a zip's directory is read in larger pieces, and each entry becomes an object."""
        if size is not None and size > 2 * _PIECE_BYTES:
            raise zipfile.BadZipFile("it lists too many arrays")
        return super().read(size)


class Archive:
    def __init__(self, source: bytes | IO[bytes]) -> None:
        self._body = source if isinstance(source, bytes) else None
        with _refusing_damage("The npz file"):
            self._zip = zipfile.ZipFile(_Body(source) if isinstance(source, bytes) else source)
        self._members = {
            member.filename.removesuffix(".npy"): member
            for member in self._zip.infolist()
            if member.filename.endswith(".npy")
        }
        self.names = list(self._members)
        if not self.names:
            raise InvalidFile(
                "The file is a zip archive with no arrays. Unpack it, or save it as xlsx."
            )

    def open(self, name: str) -> "Array":
        member = self._members[name]
        with _refusing_damage(f"The array {show(name)}"):
            # zipfile cannot bound what the other methods unpack at once.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise NotImplementedError("its compression is not deflate")
            return Array(name, member, self._zip.open(member), self._body)


class Array:
    """One array, to be read once from start to end."""

    def __init__(
        self, name: str, member: zipfile.ZipInfo, stream: IO[bytes], body: bytes | None
    ) -> None:
        self.name = name
        self._member = member
        self._stream = stream
        self._body = body
        self.shape, by_columns, self.dtype = _read_header(stream)
        if self.dtype.hasobject:
            raise InvalidFile(
                f"The array {show(name)} must hold plain numbers, booleans or strings. Objects "
                "are pickled and never loaded: convert with .astype(float) or .astype(str)."
            )
        if not 0 < self.dtype.itemsize <= _WIDEST_ITEM.get(self.dtype.kind, 0):
            raise InvalidFile(
                f"The array {show(name)} holds {self.dtype.name}, but must hold plain numbers of "
                "up to 64 bits, booleans, strings or times. Convert it with .astype(float)."
            )
        self.size = prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize
        self.by_columns = by_columns and len(self.shape) > 1
        if stream.tell() + self.nbytes != member.file_size:
            raise ValueError("its size is not what its header says")

    def read(self, count: int) -> NDArray[Any]:
        """The next `count` items as stored, flat, aligned and in native byte order."""
        stored = self._member.compress_type == zipfile.ZIP_STORED
        with _refusing_damage(f"The array {show(self.name)}"):
            if self._body and stored and count == self.size:
                raw = self._in_place(self._body)
            else:
                raw = self._unpack(count * self.dtype.itemsize)
            if self.dtype.kind == "b":
                return raw.astype(bool)  # a byte other than 0 or 1 is not a valid boolean
            return np.require(raw.view(self.dtype), self.dtype.newbyteorder("="), "A")

    def whole(self) -> NDArray[Any]:
        return self.read(self.size).reshape(self.shape, order="F" if self.by_columns else "C")

    def _in_place(self, body: bytes) -> NDArray[np.uint8]:
        member = self._member
        name_and_extra = struct.unpack_from("<HH", body, member.header_offset + 26)
        start = member.header_offset + 30 + sum(name_and_extra)
        whole = np.frombuffer(body, np.uint8, member.file_size, start)
        if zlib.crc32(whole.data) != member.CRC:
            raise ValueError("its checksum is wrong")
        return whole[member.file_size - self.nbytes :]

    def _unpack(self, size: int) -> NDArray[np.uint8]:
        raw = np.empty(size, np.uint8)
        for start in range(0, size, _PIECE_BYTES):
            piece = raw[start : start + _PIECE_BYTES]
            unpacked = self._stream.read(len(piece))
            if len(unpacked) < len(piece):
                raise EOFError
            piece[:] = np.frombuffer(unpacked, np.uint8)
        return raw
