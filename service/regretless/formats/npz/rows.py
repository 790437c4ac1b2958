"""An npz of any size, read a few rows at a time."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from math import prod
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from regretless.errors import InvalidFile, show
from regretless.features.batch import Batch, Column, SparseRows
from regretless.features.reading import Reading
from regretless.formats.npz.archive import Archive, Array
from regretless.formats.npz.csr import BAD_INDPTR
from regretless.formats.npz.reader import CSR_PARTS, Arrays
from regretless.formats.options import FileOptions, outcome_field
from regretless.formats.reader import Reader

PIECE_BYTES = 2 * 2**20

Parts = dict[str, NDArray[Any]]
NextRows = Callable[[int], NDArray[Any]]


@dataclass
class _ArrayRows:
    """Some rows of the chosen arrays as they are stored. A sparse matrix's parts are one column."""

    stored: Batch
    places: NDArray[np.int64]
    nbytes: int
    is_text: bool = False

    def __len__(self) -> int:
        return self.stored.count

    @classmethod
    def of(cls, parts: Parts, places: NDArray[np.int64]) -> "_ArrayRows":
        columns: dict[str, Column] = {f: a for f, a in parts.items() if f not in CSR_PARTS}
        if "indptr" in parts:
            columns["sparse"] = SparseRows(parts["indptr"], parts["indices"], parts["data"])
        return cls(Batch(len(places), columns), places, sum(a.nbytes for a in parts.values()))

    @classmethod
    def joined(cls, many: Sequence["_ArrayRows"]) -> "_ArrayRows":
        if len(many) == 1:
            return many[0]
        each = [rows.parts() for rows in many]
        parts = {field: np.concatenate([one[field] for one in each]) for field in each[0]}
        if "indptr" in parts:
            lengths = np.concatenate([[0], *(np.diff(one["indptr"]) for one in each)])
            parts["indptr"] = np.cumsum(lengths)
        return cls.of(parts, np.concatenate([rows.places for rows in many]))

    def take(self, rows: slice | NDArray[Any]) -> "_ArrayRows":
        if isinstance(rows, slice):
            stored = self.stored.between(*rows.indices(len(self))[:2])
        else:
            stored = self.stored.select(rows.tolist())
        return self.of(replace(self, stored=stored).parts(), self.places[rows])

    def parts(self) -> Parts:
        parts: Parts = {}
        for field, column in self.stored.columns.items():
            if isinstance(column, SparseRows):
                parts |= {"indptr": column.indptr, "indices": column.indices, "data": column.values}
            else:
                parts[field] = np.asarray(column)
        return parts


class Npz(Reader[_ArrayRows]):
    def __init__(self, file: IO[bytes], options: FileOptions, reading: Reading) -> None:
        self.reading = reading
        self._archive = Archive(file)
        self._options = options
        self._arrays = Arrays(self._archive, options, reading)

    def kinds_told(self) -> list[str]:
        pairs = (f"{field} is {show(array.name)}" for field, array in self._arrays.chosen.items())
        return [f"Arrays: {', '.join(pairs)}."]

    def parts(self) -> Iterator[_ArrayRows]:
        arrays = Arrays(self._archive, self._options, self.reading)
        with ExitStack() as stack:
            readers = {field: _reader(array, stack) for field, array in arrays.chosen.items()}
            start = 0
            for count, indptr in _cuts(arrays, readers):
                parts: Parts = {} if indptr is None else {"indptr": indptr}
                for field, read in readers.items():
                    if field != "indptr":
                        per_entry = indptr is not None and field in ("data", "indices")
                        parts[field] = read(int(parts["indptr"][-1]) if per_entry else count)
                yield _ArrayRows.of(parts, np.arange(start, start + count))
                start += count

    def has_label(self, part: _ArrayRows) -> NDArray[np.bool_]:
        outcomes = part.parts().get(outcome_field(self.reading), np.zeros(len(part))).ravel()
        if outcomes.dtype.kind in "US":
            return np.strings.str_len(outcomes) > 0
        return ~np.isnan(outcomes)

    def targets(self, part: _ArrayRows) -> Counter[Any]:
        values = part.parts().get("y", np.empty(0)).ravel().tolist()
        return Counter(value for value in values if value == value)

    def batch(self, part: _ArrayRows) -> Batch:
        self._arrays.reading = self.reading
        return self._arrays.convert(part.parts())


def _cuts(
    arrays: Arrays, readers: dict[str, NextRows]
) -> Iterator[tuple[int, NDArray[np.int64] | None]]:
    """How many rows to read at a time and, for a sparse matrix, their own indptr."""
    dense = (array for field, array in arrays.chosen.items() if field not in ("data", "indices"))
    rows = max(PIECE_BYTES * arrays.count // sum(array.nbytes for array in dense), 1)
    last = readers["indptr"](1).astype(np.int64) if arrays.is_sparse else np.zeros(1, np.int64)
    for start in range(0, arrays.count, rows):
        count = min(rows, arrays.count - start)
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


def _reader(array: Array, stack: ExitStack) -> NextRows:
    """A function that gives the array's next rows."""
    row_shape = array.shape[1:]
    if array.by_columns:
        return _Transposed(array, stack.enter_context(tempfile.TemporaryFile())).read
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
