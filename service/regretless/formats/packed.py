"""A batch that has been read already, as the commands send it: an npz of its arrays and a header.

It gives the server nothing to guess, so it is the same batch at both ends.
"""

import io
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import TypeAdapter

from regretless.errors import InvalidFile, Problem
from regretless.features import bodies
from regretless.features.batch import Batch, Column, Declared, NamedRows, SparseRows, locate
from regretless.features.bodies import parse_in_pieces
from regretless.features.reading import Reading
from regretless.formats.faults import check_size
from regretless.formats.npz.archive import Archive
from regretless.formats.npz.csr import checked_rows
from regretless.formats.options import VECTOR_FIELDS, FileOptions, refuse_other_options
from regretless.limits import Limits

_HEADER, _LISTS = "header", "lists"  # the arrays that hold JSON
_DECLARED: TypeAdapter[Declared | None] = TypeAdapter(Declared | None)
_SPARSE_PARTS = ("indptr", "indices", "values")
_NAMED_PARTS = ("numbers", "codes")


def pack(batch: Batch) -> bytes:
    lists, widths, tables = {}, {}, {}
    arrays: dict[str, Any] = {}
    for field, column in batch.columns.items():
        if isinstance(column, np.ndarray):
            arrays[field] = column
        elif isinstance(column, SparseRows):
            widths[field] = column.width
            arrays |= {f"{field}.{part}": getattr(column, part) for part in _SPARSE_PARTS}
        elif isinstance(column, NamedRows) and _is_flat(column):
            tables[field], plain = column.to_plain()
            arrays |= {f"{field}.{part}": plain[part] for part in _NAMED_PARTS}
        else:
            lists[field] = batch.cells(field)
    header = {"count": batch.count, "widths": widths, "tables": tables}
    header["declared"] = tuple(batch.declared) if batch.declared else None
    for name, value in ((_HEADER, header), (_LISTS, lists)):
        arrays[name] = np.frombuffer(orjson.dumps(value), np.uint8)
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def weigh(body: bytes, limits: Limits) -> int:
    """The memory that the JSON inside takes once parsed, unless that is over a limit."""
    archive = Archive(body)
    arrays = (archive.open(name) for name in (_HEADER, _LISTS) if name in archive.names)
    texts = (array.read(array.size).tobytes() for array in arrays if array.nbytes <= len(body))
    return sum(bodies.check_size(text, limits, nesting=False) for text in texts)


def read_packed(body: bytes, options: FileOptions, reading: Reading) -> Batch:
    refuse_other_options(options, "a packed batch")
    archive = Archive(body)
    stored = [archive.open(name) for name in archive.names]
    try:
        if sum(array.nbytes for array in stored) > len(body) or any(
            array.dtype.kind not in "biuf" for array in stored
        ):
            raise ValueError
        return _batch({array.name: array.whole() for array in stored}, reading.limits)
    except (ValueError, TypeError, LookupError, AttributeError):
        raise InvalidFile("The parts of the packed batch do not fit together.") from None
    except Problem as problem:
        locate(problem, None, are_lines=False)
        raise


def _batch(arrays: dict[str, NDArray[Any]], limits: Limits) -> Batch:
    header = orjson.loads(arrays.pop(_HEADER).tobytes())
    lists = arrays.pop(_LISTS).tobytes()
    bodies.check_nesting(lists, limits, outside=1)
    columns: dict[str, Column] = dict(parse_in_pieces(lists))
    if not all(type(column) is list for column in columns.values()):
        raise ValueError
    for field, width in header["widths"].items():
        indptr, indices, values = (arrays.pop(f"{field}.{part}") for part in _SPARSE_PARTS)
        are_integers = {indptr.dtype.kind, indices.dtype.kind} <= set("iu")
        fits = indptr.ndim == indices.ndim == 1 and indices.shape == values.shape
        if not (are_integers and fits and (width is None or (type(width) is int and width > 0))):
            raise ValueError
        limits.enforce("max_features", width or 0, "Columns of the matrix")
        columns[field] = checked_rows(SparseRows(indptr, indices, values, width), limits)
    for field, table in header["tables"].items():
        plain = {part: arrays.pop(f"{field}.{part}") for part in _NAMED_PARTS}
        columns[field] = NamedRows.from_plain(table, plain)
    columns |= arrays
    count = header["count"]
    if type(count) is not int or not all(_fits(*named, count) for named in columns.items()):
        raise ValueError
    check_size(limits, count)
    declared = _DECLARED.validate_python(header.get("declared"))
    for name in declared.roles if declared else ():
        limits.enforce("max_id_length", len(name), "Characters in a declared column's name")
    return Batch(count if columns else 0, columns, declared=declared)


def _fits(field: str, column: Column, count: int) -> bool:
    if isinstance(column, list) or (isinstance(column, np.ndarray) and column.ndim == 1):
        return len(column) == count
    if field not in VECTOR_FIELDS:
        return False
    if isinstance(column, SparseRows):
        return len(column.indptr) == count + 1
    if isinstance(column, NamedRows):
        return len(column.numbers) == count and _is_flat(column)
    return column.ndim == 2 and len(column) == count and column.size > 0


def _is_flat(table: NamedRows) -> bool:
    """Lists and objects are sent row by row, as a code could repeat a large one at no cost."""
    kinds = (set(map(type, column.values)) for column in table.categories.values())
    return not any(found & {list, dict} for found in kinds)
