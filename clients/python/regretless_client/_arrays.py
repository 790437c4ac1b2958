"""numpy arrays and scipy matrices. They are known by their attributes, so both are optional."""

import io
from typing import Any, NamedTuple

from .errors import Unsendable, not_finite


class Csr(NamedTuple):
    """Sparse rows, in the arrays of the compressed sparse row format."""

    data: Any
    indices: Any
    indptr: Any
    shape: tuple[int, int]

    def rows(self, start: int, stop: int) -> "Csr":
        first, last = self.indptr[start], self.indptr[stop]
        indptr = self.indptr[start : stop + 1] - first
        shape = (stop - start, self.shape[1])
        return Csr(self.data[first:last], self.indices[first:last], indptr, shape)

    def as_object(self) -> dict[str, float]:
        """A single row in the API's sparse form."""
        return dict(zip(map(str, self.indices.tolist()), self.data.tolist(), strict=True))


def is_dense(value: Any) -> bool:
    return hasattr(value, "__array_interface__") and value.ndim > 0 and value.dtype.kind in "biuf"


def is_sparse(value: Any) -> bool:
    return hasattr(value, "tocsr") or hasattr(value, "indptr")


def as_csr(matrix: Any) -> Csr:
    if hasattr(matrix, "tocsr"):
        matrix = matrix.tocsr()
    if not getattr(matrix, "has_canonical_format", True):
        matrix = matrix.copy()
        matrix.sum_duplicates()
    shape = (len(matrix.indptr) - 1, int(matrix.shape[-1]))
    return Csr(_numeric(matrix.data), matrix.indices, matrix.indptr, shape)


def as_sparse_row(matrix: Any) -> Csr:
    row = as_csr(matrix)
    if row.shape[0] != 1:
        raise Unsendable(f"x is a matrix of {row.shape[0]} rows where one example belongs")
    return row


def as_dense(array: Any) -> Any:
    import numpy as np

    if np.ma.is_masked(array):
        raise Unsendable("x has masked values: fill them in, or use named features with None")
    return _numeric(np.asarray(array))


def _numeric(array: Any) -> Any:
    return array.astype("uint8") if array.dtype.kind == "b" else array


def to_npz(x: Any, columns: dict[str, Any]) -> bytes | None:
    """A matrix, and other fields with a value for each row.

    `None` where JSON must do: for point indices, or values that an array would alter.
    """
    import numpy as np

    if is_sparse(x):
        matrix = as_csr(x)
        if not np.isfinite(matrix.data).all():
            at = np.flatnonzero(~np.isfinite(matrix.data))[0]
            row = np.searchsorted(matrix.indptr, at, side="right") - 1
            raise not_finite(f"x[{row}][{matrix.indices[at]}]", matrix.data[at])
        arrays = matrix._asdict()
    elif x.ndim > 1:
        arrays = {"x": _finite(as_dense(x), "x")}
    else:
        return None
    for name, values in columns.items():
        arrays[name] = as_column(values, name)
        if arrays[name] is None:
            return None
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def as_column(values: Any, name: str) -> Any:
    """An array of finite numbers, booleans or strings; `None` if the values are not all of one."""
    import numpy as np

    column = np.asarray(values)
    if column.dtype.kind == "O" or not hasattr(values, "dtype"):
        if len(set(map(type, values))) != 1:
            return None
        column = np.asarray(list(values))
    return _finite(column, name) if column.dtype.kind in "biufU" and column.ndim == 1 else None


def _finite(array: Any, name: str) -> Any:
    import numpy as np

    if array.dtype.kind == "f" and not np.isfinite(array).all():
        at = tuple(np.argwhere(~np.isfinite(array))[0])
        raise not_finite(name + "".join(f"[{index}]" for index in at), array[at])
    return array
