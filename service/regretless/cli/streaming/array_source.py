"""An npz of any size, read a few rows at a time."""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from math import prod
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from regretless.cli.streaming.origin import scratch_file
from regretless.cli.streaming.source import PIECE_BYTES, Piece, Request, Source
from regretless.errors import InvalidFile, show
from regretless.inputs.batch import Batch
from regretless.inputs.formats import NPZ, FileOptions, Reading
from regretless.inputs.formats.npz.archive import Archive, Array
from regretless.inputs.formats.npz.csr import BAD_INDPTR
from regretless.inputs.formats.npz.reader import Arrays

Parts = dict[str, NDArray[Any]]
Reader = Callable[[int], NDArray[Any]]


class ArraySource(Source):
    def __init__(self, file: IO[bytes], options: FileOptions, reading: Reading) -> None:
        self.reading = reading
        self._archive = Archive(file)
        self._options = options
        self._chosen = Arrays(self._archive, options, reading).chosen

    def notes(self) -> list[str]:
        pairs = (f"{field} is {show(array.name)}" for field, array in self._chosen.items())
        return [f"Arrays: {', '.join(pairs)}."]

    def first_pieces(self, rows: int, skip: int = 0) -> Iterator[Piece]:
        arrays = Arrays(self._archive, self._options, self.reading)
        with ExitStack() as stack:
            readers = {field: _reader(array, stack) for field, array in arrays.chosen.items()}
            start = 0
            for count, indptr in _cuts(arrays, readers, rows, skip):
                parts: Parts = {} if indptr is None else {"indptr": indptr}
                for field, read in readers.items():
                    if field != "indptr":
                        per_entry = indptr is not None and field in ("data", "indices")
                        parts[field] = read(int(parts["indptr"][-1]) if per_entry else count)
                if start >= skip:
                    batch: Callable[[], Batch] = partial(arrays.convert, parts)
                    yield Piece(start, count, batch, partial(_request, parts, arrays.width))
                start += count


def _cuts(
    arrays: Arrays, readers: dict[str, Reader], rows: int, skip: int
) -> Iterator[tuple[int, NDArray[np.int64] | None]]:
    """Each piece's number of rows and, for a sparse matrix, its own indptr."""
    dense = (array for field, array in arrays.chosen.items() if field not in ("data", "indices"))
    rows = min(rows, max(PIECE_BYTES * arrays.count // sum(array.nbytes for array in dense), 1))
    last = readers["indptr"](1).astype(np.int64) if arrays.is_sparse else np.zeros(1, np.int64)
    start = 0
    while start < arrays.count:
        count = min(rows, (skip if start < skip < arrays.count else arrays.count) - start)
        if not arrays.is_sparse:
            yield count, None
        else:
            indptr = np.concatenate((last, readers["indptr"](count).astype(np.int64)))
            left = arrays.chosen["data"].size - int(indptr[-1])
            wrong_end = left < 0 or (left > 0 and start + count == arrays.count)
            if (start == 0 and indptr[0]) or wrong_end or (indptr[1:] < indptr[:-1]).any():
                raise InvalidFile(BAD_INDPTR)
            last = indptr[-1:]
            yield from _by_entries(indptr, arrays)
        start += count


def _by_entries(
    indptr: NDArray[np.int64], arrays: Arrays
) -> Iterator[tuple[int, NDArray[np.int64]]]:
    entry_bytes = arrays.chosen["data"].dtype.itemsize + arrays.chosen["indices"].dtype.itemsize
    while len(indptr) > 1:
        indptr = indptr - indptr[0]
        arrays.reading.limits.enforce("max_features", int(indptr[1]), "Features in one row")
        count = max(int(np.searchsorted(indptr, PIECE_BYTES // entry_bytes, "right")) - 1, 1)
        yield count, indptr[: count + 1]
        indptr = indptr[count:]


def _reader(array: Array, stack: ExitStack) -> Reader:
    """A function that gives the array's next rows."""
    row_shape = array.shape[1:]
    if array.by_columns:
        return _Transposed(array, scratch_file(stack)).read
    return lambda count: array.read(count * prod(row_shape)).reshape(count, *row_shape)


class _Transposed:
    """Rows of an array that is stored column by column, as pandas' arrays often are."""

    def __init__(self, array: Array, scratch: IO[bytes]) -> None:
        self._shape = array.shape
        self._dtype = array.dtype.newbyteorder("=")
        self._scratch = scratch
        self._row = 0
        step = PIECE_BYTES // array.dtype.itemsize
        for start in range(0, array.size, step):
            scratch.write(array.read(min(step, array.size - start)).tobytes())

    def read(self, count: int) -> NDArray[Any]:
        total, *row_shape = self._shape
        item_bytes = self._dtype.itemsize
        columns = bytearray()
        for column in range(prod(row_shape)):
            self._scratch.seek((column * total + self._row) * item_bytes)
            columns += self._scratch.read(count * item_bytes)
        self._row += count
        return np.frombuffer(columns, self._dtype).reshape((count, *row_shape), order="F")


def _request(parts: Parts, width: int | None) -> Request:
    named: dict[str, Any] = dict(parts)
    if width is not None:
        named["shape"] = np.array([len(parts["indptr"]) - 1, width])
    body = io.BytesIO()
    np.savez(body, **named)
    return Request(body.getvalue(), NPZ, FileOptions())
