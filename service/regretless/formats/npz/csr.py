"""Checking a CSR matrix that came from outside."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from regretless.errors import InvalidFile, Problem
from regretless.features.batch import SparseRows
from regretless.limits import Limits

BAD_INDPTR = "indptr must rise from 0 to the length of data, and never fall."


def at_row(row: int, cause: str) -> Problem:
    return InvalidFile(cause, row=row)


def check_indptr(indptr: NDArray[Any], entries: int) -> None:
    if indptr[0] != 0 or int(indptr[-1]) != entries or (indptr[1:] < indptr[:-1]).any():
        raise InvalidFile(BAD_INDPTR)


def checked_rows(rows: SparseRows, limits: Limits) -> SparseRows:
    """The same matrix with each row's indices in order."""
    indptr, indices, values, width = rows
    check_indptr(indptr, len(indices))
    if not len(indices):
        return rows
    if indices.min() < 0:
        raise at_row(_row_of(indptr, indices.argmin()), f"the index {indices.min()} is negative.")
    highest = int(indices.max())
    if width is not None and highest >= width:
        cause = f"the index {highest} is outside the matrix's {width} columns."
        raise at_row(_row_of(indptr, indices.argmax()), cause)
    limits.enforce("max_features", highest + 1, "Columns of the matrix")
    if not _out_of_order(indptr, indices).any():
        return rows
    keys = np.zeros(len(indices) + 1, np.int64)
    np.add.at(keys, indptr[1:].astype(np.int64), highest + 1)
    order = np.argsort(np.cumsum(keys[:-1]) + indices.astype(np.int64), kind="stable")
    indices = indices[order]
    repeats = _out_of_order(indptr, indices)
    if repeats.any():
        entry = repeats.argmax()
        cause = f"the index {indices[entry]} appears twice; call sum_duplicates() before saving."
        raise at_row(_row_of(indptr, entry), cause)
    return SparseRows(indptr, indices, values[order], width)


def _out_of_order(indptr: NDArray[Any], indices: NDArray[Any]) -> NDArray[np.bool_]:
    """Which entries fail to exceed the one before them in their row."""
    faults = np.zeros(len(indices) + 1, bool)
    np.less_equal(indices[1:], indices[:-1], out=faults[1:-1])
    faults[indptr] = False
    return faults


def _row_of(indptr: NDArray[Any], entry: np.intp) -> int:
    return int(np.searchsorted(indptr.astype(np.int64), entry, "right")) - 1
