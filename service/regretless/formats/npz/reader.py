"""npz: an array for each field, with `x` dense or as the parts of a CSR matrix."""

from collections.abc import Iterator, Sequence
from math import isnan, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regretless.errors import InvalidFile, Problem, show, show_all
from regretless.features.batch import Batch, Column, SparseRows, locate
from regretless.features.cells import Choices
from regretless.features.reading import Reading
from regretless.formats.faults import check_size
from regretless.formats.npz.archive import Archive, Array
from regretless.formats.npz.csr import at_row, checked_rows
from regretless.formats.options import (
    ONLY_MAPPED,
    VECTOR_FIELDS,
    FileOptions,
    Names,
    default_vector,
    mapped_fields,
    refuse_other_options,
    split_names,
)
from regretless.learners.base import Label

CSR_PARTS = ("data", "indices", "indptr")
_SLICE_ITEMS = 2**14


def read_npz(body: bytes, options: FileOptions, reading: Reading) -> Batch:
    arrays = Arrays(Archive(body), options, reading)
    limits = reading.limits
    unpacked = sum(array.nbytes for array in arrays.chosen.values())
    limits.enforce("max_unpacked_bytes", unpacked, "Bytes in the arrays", "Send smaller batches")
    check_size(limits, arrays.count, arrays.chosen["data"].size if arrays.is_sparse else 0)
    try:
        return arrays.convert({field: array.whole() for field, array in arrays.chosen.items()})
    except Problem as problem:
        locate(problem, None, are_lines=False)
        raise


class Arrays:
    """The arrays that a call reads, checked as far as their headers allow."""

    def __init__(self, archive: Archive, options: FileOptions, reading: Reading) -> None:
        refuse_other_options(options, "npz", "target", "map", "ignore")
        self.reading = reading
        names = _choose(archive.names, options, reading)
        self.is_sparse = "indptr" in names
        self.width = _sparse_width(archive, names, reading) if self.is_sparse else None
        self.chosen = {
            field: archive.open(name)
            for field, name in names.items()
            if field in reading.fields or field in CSR_PARTS
        }
        for field, array in self.chosen.items():
            _check_header(field, array, reading)
        if self.is_sparse and self.chosen["data"].size != self.chosen["indices"].size:
            raise InvalidFile("data and indices must have the same length.")
        counts = {
            array.name: array.shape[0] - (field == "indptr")
            for field, array in self.chosen.items()
            if field not in ("data", "indices")
        }
        if len(set(counts.values())) > 1:
            listing = ", ".join(f"{show(name)} has {count:,}" for name, count in counts.items())
            raise InvalidFile(f"The arrays differ in their number of rounds: {listing}.")
        self.count = max(counts.values(), default=0)
        if self.count < 1:
            raise InvalidFile("The file holds no rounds.")

    def convert(self, parts: dict[str, NDArray[Any]]) -> Batch:
        """The batch that these rows of the chosen arrays make."""
        reading = self.reading
        columns: dict[str, Column] = {}
        count = 0
        if self.is_sparse:
            rows = SparseRows(parts["indptr"], parts["indices"], parts["data"], self.width)
            columns[default_vector(reading)] = checked_rows(rows, reading.limits)
            count = len(rows.indptr) - 1
        for field, array in parts.items():
            if field not in CSR_PARTS:
                count = len(array)
                read = _vectors if field in VECTOR_FIELDS else _scalars
                columns[field] = read(field, array, reading)
        return Batch(count, columns)


def _choose(available: list[str], options: FileOptions, reading: Reading) -> dict[str, str]:
    """The array's name for each field."""
    every = Names(available)
    ignored = {every.find(name) for name in split_names(options.ignore)}
    listing = f"The arrays are {show_all(available)}."
    chosen: dict[str, str] = {}
    for field, name in mapped_fields(options, reading, (*CSR_PARTS, "shape")).items():
        found = every.find(name)
        if found is None:
            raise InvalidFile(f"There is no array {show(name)}. {listing}")
        chosen[field] = found
    free = [name for name in available if name not in ignored and name not in chosen.values()]
    names = Names(free)
    vector = default_vector(reading)
    has_vector = any(field in chosen for field in VECTOR_FIELDS)
    if not has_vector and ("indptr" in chosen or names.find("indptr")) and not names.find(vector):
        wanted = [*CSR_PARTS, "shape", "format", *reading.fields.difference(VECTOR_FIELDS)]
    else:
        chosen = {field: name for field, name in chosen.items() if field not in CSR_PARTS}
        wanted = [f for f in reading.fields if not (has_vector and f in VECTOR_FIELDS)]
    suffix = _suffix(free, chosen, vector)
    for field in sorted(set(wanted) - set(chosen) - {"arms", *ONLY_MAPPED}):
        if found := names.find(field + suffix) or names.find(field):
            chosen[field] = found

    missing = [part for part in CSR_PARTS if part not in chosen] if "indptr" in chosen else []
    has_vector = any(field in chosen for field in (*VECTOR_FIELDS, "indptr"))
    if not has_vector and "id" not in chosen and reading.verb != "reward":
        missing.append(vector)
    if reading.verb == "update" and vector == "x" and not {"y", "losses"} & set(chosen):
        missing.append("y")
    if reading.verb == "reward" and "reward" not in chosen:
        missing.append("reward")
    if missing:
        example = ",".join(f"{field}:ARRAY" for field in missing)
        if missing == ["x", "y"] and {"x_train", "y_train"} <= set(available):
            example = "x:x_train,y:y_train"
        sparse = " A sparse matrix must be CSR." if "format" in available else ""
        raise InvalidFile(
            f"No array is known to hold {' and '.join(missing)}; say which with map={example}. "
            f"{listing}{sparse}"
        )
    return chosen


def _suffix(free: list[str], chosen: dict[str, str], vector: str) -> str:
    """The ending that the arrays share, as x_test and y_test do, if there is only one choice."""
    if vector in chosen:
        candidates = [chosen[vector]]
    elif any(name.lower() == vector for name in free):
        return ""
    else:
        candidates = free
    endings = [name[len(vector) :] for name in candidates if name.lower().startswith(vector + "_")]
    return endings[0] if len(endings) == 1 else ""


def _sparse_width(archive: Archive, names: dict[str, str], reading: Reading) -> int | None:
    if "format" in names:
        stated = archive.open(names["format"])
        if stated.size != 1 or stated.read(1).item() not in ("csr", b"csr"):
            raise InvalidFile("The sparse matrix is not CSR; save matrix.tocsr().")
    if "shape" not in names:
        return None
    shape = archive.open(names["shape"])
    if shape.shape != (2,) or shape.dtype.kind not in "iu":
        raise InvalidFile("shape must hold two integers: the rows and the columns.")
    rows, width = map(int, shape.read(2))
    if width < 1 or archive.open(names["indptr"]).size != rows + 1:
        raise InvalidFile(f"shape is {rows} by {width}, which does not fit indptr as CSR.")
    reading.limits.enforce("max_features", width, "Columns of the matrix")
    return width


def _check_header(field: str, array: Array, reading: Reading) -> None:
    subject = f"The array {show(array.name)}"
    if not array.shape:
        raise InvalidFile(f"{subject} is a single value; give {field} one for each round.")
    width = prod(array.shape[1:])
    if field in VECTOR_FIELDS:
        reading.limits.enforce("max_features", width, f"Columns of {show(array.name)}")
    if width == 0:
        raise InvalidFile(f"{subject} has no columns.")
    if field in CSR_PARTS and len(array.shape) > 1:
        raise InvalidFile(f"{subject} must have one dimension, as the {field} of a CSR matrix.")
    if field not in VECTOR_FIELDS and width > 1:
        raise InvalidFile(f"{subject} has {width:,} values a round, but {field} takes one.")
    kinds, allowed = "biuf", "numbers"
    if field in ("indices", "indptr"):
        kinds, allowed = "iu", "integers"
    elif field in ("id", "unit"):
        kinds, allowed = "iuUS", "strings or integers"
    elif field == "time":
        kinds += "USM"
    elif field == "arm" or (field == "y" and reading.labels is not None):
        kinds += "US"
    if array.dtype.kind not in kinds:
        raise InvalidFile(f"{subject} holds {array.dtype.name}, but {field} takes {allowed}.")


def _vectors(field: str, array: NDArray[Any], reading: Reading) -> Column:
    matrix = array.reshape(len(array), -1)
    if matrix.size > reading.limits.max_batch_values:
        check_size(reading.limits, 0, sum(int(np.count_nonzero(s)) for s in _slices(matrix)))
    if reading.reads == "point" and matrix.shape[1] == 1:
        return _whole_numbers(field, matrix[:, 0])
    return np.ascontiguousarray(matrix)


def _scalars(field: str, array: NDArray[Any], reading: Reading) -> Column:
    array = array.reshape(-1)
    if array.dtype.kind == "M":
        return _seconds(array)
    is_text = array.dtype.kind in "US"
    known: Sequence[Label] | None = {"y": reading.labels, "arm": reading.arms}.get(field)
    if known is None:
        return _strings(field, array) if is_text or field in ("id", "unit") else array
    is_open = field == "y" and reading.open_labels
    if not is_text:
        array = _whole_numbers(field, array)
        if not any(isinstance(label, str) for label in known):
            return array
    choices = Choices(known, is_open)
    return list(
        map(choices.spelled if is_text and is_open else choices.read, _strings(field, array))
    )


def _seconds(times: NDArray[Any]) -> list[float | None]:
    """Since 1970, and None for NaT."""
    try:
        seconds = (times.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    except (OverflowError, TypeError, ValueError):
        raise InvalidFile(f"time holds {times.dtype.name}; convert it to datetime64[us].") from None
    return [None if isnan(second) else second for second in seconds.tolist()]


def _whole_numbers(field: str, array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind != "f":
        return array
    with np.errstate(invalid="ignore"):
        integers = array.astype(np.int64)
        wrong = integers != array
    if wrong.any():
        row = int(wrong.argmax())
        raise at_row(row, f"{field} is {show(float(array[row]))}, but must be a whole number here.")
    return integers


def _strings(field: str, array: NDArray[Any]) -> list[str]:
    if array.dtype.kind == "U":
        points = array.view(np.uint32)
        if (points > 0x10FFFF).any() or ((points >= 0xD800) & (points < 0xE000)).any():
            raise InvalidFile(f"{field} holds text that is not valid Unicode.")
    items = (item for piece in _slices(array) for item in piece.tolist())
    try:
        return [item.decode() if isinstance(item, bytes) else str(item) for item in items]
    except UnicodeDecodeError:
        raise InvalidFile(f"{field} holds bytes that are not UTF-8.") from None


def _slices(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    step = max(_SLICE_ITEMS * len(array) // max(array.size, 1), 1)
    return (array[start : start + step] for start in range(0, len(array), step))
