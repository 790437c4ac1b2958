"""Python values as request bodies. Arrays are known by their attributes, so numpy is optional."""

import datetime
import io
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .errors import Unsendable

JSON = "application/json"
NPZ = "application/x-npz"


@dataclass(frozen=True)
class Body:
    content: bytes
    content_type: str = JSON
    content_encoding: str | None = None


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


def is_dense(value: Any) -> bool:
    return hasattr(value, "__array_interface__") and value.ndim > 0 and value.dtype.kind in "biuf"


def is_sparse(value: Any) -> bool:
    return hasattr(value, "tocsr") or hasattr(value, "indptr")


def is_table(value: Any) -> bool:
    """A pandas DataFrame, whose columns become named features."""
    return hasattr(value, "columns") and hasattr(value, "iloc")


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


def one_x(x: Any) -> Any:
    """One example's features in the form that JSON takes. An image is flattened."""
    if isinstance(x, dict | list | None):
        return x
    if is_sparse(x):
        return _sparse_object(as_sparse_row(x))
    return as_dense(x).ravel().tolist() if is_dense(x) else x


def many_x(x: Any) -> list[Any] | None:
    if x is None:
        return None
    if is_sparse(x):
        matrix = as_csr(x)
        return [_sparse_object(matrix.rows(row, row + 1)) for row in range(matrix.shape[0])]
    return [one_x(row) for row in (x.to_dict("records") if is_table(x) else x)]


def _sparse_object(row: Csr) -> dict[str, float]:
    return dict(zip(map(str, row.indices.tolist()), row.data.tolist(), strict=True))


def _plain(value: Any) -> Any:
    if is_sparse(value):
        return one_x(value)
    if hasattr(value, "tolist") and type(plain := value.tolist()) is not type(value):
        return plain
    if isinstance(value, datetime.datetime):
        return value.astimezone(datetime.UTC).isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    if hasattr(value, "__float__"):
        return float(value)
    raise TypeError(f"a value of type {type(value).__name__} has no form in JSON")


_encoder = json.JSONEncoder(allow_nan=False, separators=(",", ":"), default=_plain)


def to_json(value: Any, name: str = "") -> str:
    try:
        return _encoder.encode(value)
    except TypeError as error:
        raise Unsendable(f"cannot send {name or 'the request'}: {error}") from None
    except ValueError as error:
        if "Circular" not in str(error):
            _refuse_non_finite(value, name)
        raise Unsendable(f"cannot send {name or 'the request'}: {error}") from None


def _refuse_non_finite(value: Any, path: str) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            _refuse_non_finite(item, f"{path}[{key!r}]" if path else key)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            _refuse_non_finite(item, f"{path}[{index}]")
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise _not_finite(path, value)
    elif not isinstance(value, str | int | None):
        _refuse_non_finite(_plain(value), path)


def _not_finite(path: str, value: float) -> Unsendable:
    return Unsendable(
        f"{path} is {value}, and only finite numbers can be sent. "
        "For a named feature that is missing, use None or leave it out."
    )


def json_body(**fields: Any) -> Body:
    """The fields that are not `None`, as a JSON object."""
    given = {name: value for name, value in fields.items() if value is not None}
    return Body(to_json(given).encode())


def batch_body(x: Any, y: Any = None, **fields: Any) -> Body:
    """A batch: binary if it is only a matrix and its labels, else JSON."""
    if (is_dense(x) or is_sparse(x)) and all(field is None for field in fields.values()):
        arrays = _npz_arrays(x, y)
        if arrays is not None:
            import numpy as np

            file = io.BytesIO()
            np.savez(file, **arrays)
            return Body(file.getvalue(), NPZ)
    return json_body(x=many_x(x), y=y, **fields)


def _npz_arrays(x: Any, y: Any) -> dict[str, Any] | None:
    """`None` where JSON must do: for point indices, or labels that an array would alter."""
    import numpy as np

    if is_sparse(x):
        matrix = as_csr(x)
        if not np.isfinite(matrix.data).all():
            at = np.flatnonzero(~np.isfinite(matrix.data))[0]
            row = np.searchsorted(matrix.indptr, at, side="right") - 1
            raise _not_finite(f"x[{row}][{matrix.indices[at]}]", matrix.data[at])
        arrays = matrix._asdict()
    elif x.ndim > 1:
        arrays = {"x": _finite_array(as_dense(x), "x")}
    else:
        return None
    if y is None:
        return arrays
    labels = np.asarray(y)
    if labels.dtype.kind == "O" or not hasattr(y, "dtype"):
        if len(set(map(type, y))) != 1:
            return None
        labels = np.asarray(list(y))
    if labels.dtype.kind not in "biufU" or labels.ndim != 1:
        return None
    return arrays | {"y": _finite_array(labels, "y")}


def _finite_array(array: Any, name: str) -> Any:
    import numpy as np

    if array.dtype.kind == "f" and not np.isfinite(array).all():
        at = tuple(np.argwhere(~np.isfinite(array))[0])
        raise _not_finite(name + "".join(f"[{index}]" for index in at), array[at])
    return array
