"""Features in any of the forms that a caller may hold them, as the API takes them.

Where `positional` is true, a frame's row goes as a list of its values, without its names.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ._arrays import as_column, as_csr, as_dense, as_sparse_row, is_dense, is_sparse, to_npz
from ._encoding import Body, json_body
from ._frames import (
    Table,
    columns_of,
    has_names,
    is_frame,
    is_series,
    labels_of,
    named_row,
    plain_values,
)
from .errors import Unsendable

NPZ = "application/x-npz"
PARQUET = "application/vnd.apache.parquet"
_FEWEST_PARQUET_ROWS = 256  # below this, JSON is quicker

Candidates = Iterable[Mapping[str, Any]] | Any


def one_x(x: Any, positional: bool = False) -> Any:
    """One example's features in the form that JSON takes. An image is flattened."""
    if isinstance(x, dict | list | None):
        return x
    if is_series(x):
        return x.tolist() if positional else named_row(x)
    if is_frame(x):
        if len(x) != 1:
            raise Unsendable(f"x is a DataFrame of {len(x)} rows where one example belongs")
        return (many_x(x, positional) or [None])[0]
    if is_sparse(x):
        return as_sparse_row(x).as_object()
    return as_dense(x).ravel().tolist() if is_dense(x) else plain_values(x)


def many_x(x: Any, positional: bool = False) -> list[Any] | None:
    if x is None:
        return None
    x = from_frame(x, positional)
    if isinstance(x, Table):
        return x.records()
    if is_sparse(x):
        matrix = as_csr(x)
        return [matrix.rows(row, row + 1).as_object() for row in range(matrix.shape[0])]
    return [one_x(row, positional) for row in x]


def from_frame(x: Any, positional: bool) -> Any:
    """A DataFrame as a `Table` or a matrix. Anything else is left as it is."""
    if not is_frame(x):
        return x
    return as_matrix(x) if is_matrix_frame(x, positional) else Table.of(x)


def is_matrix_frame(x: Any, positional: bool) -> bool:
    # Columns that are labelled by numbers are the positions of the sparse form.
    labels = labels_of(x)
    return positional and has_names(labels) and not all(str(one).isdecimal() for one in labels)


def as_matrix(frame: Any) -> Any:
    import numpy as np

    try:
        return np.asarray(frame, dtype=float)
    except (TypeError, ValueError) as error:
        raise Unsendable(f"this session takes only numbers, by position: {error}") from None


def one_column(values: Any) -> Any:
    """Labels or the like, which may be held in a frame of one column."""
    if is_frame(values):
        if values.shape[1] != 1:
            raise Unsendable(f"y is a DataFrame of {values.shape[1]} columns; pass one of them")
        [values] = columns_of(values)
    return plain_values(values)


def as_candidates(candidates: Candidates) -> list[Any] | None:
    """A ranker's candidates, from `{"id", "x"}` objects or from a frame with a column `id`."""
    if is_frame(candidates):
        if "id" not in labels_of(candidates):
            raise Unsendable("a DataFrame of candidates needs a column named 'id'")
        frame: Any = candidates
        xs = Table.of(frame).records()
        for x in xs:
            del x["id"]
        return [{"id": id, "x": x} for id, x in zip(plain_values(frame["id"]), xs, strict=True)]
    if candidates is None:
        return None
    return [
        {**one, "x": one_x(one["x"])} if isinstance(one, Mapping) and "x" in one else one
        for one in candidates
    ]


def as_call(call: Any) -> Any:
    """A line of a log, with its vectors and candidates in the form that JSON takes."""
    if not isinstance(call, Mapping):
        return call
    forms: dict[str, Any] = dict.fromkeys(("x", "gradient", "losses"), one_x)
    forms["candidates"] = as_candidates
    return {name: forms[name](v) if name in forms else v for name, v in call.items()}


def batch_body(x: Any, y: Any = None, weight: Any = None, **others: Any) -> Body:
    """A batch: binary if it is only a matrix or a `Table` with labels and weights, else JSON."""
    given = {"y": y, "weight": weight}
    columns = {name: plain_values(values) for name, values in given.items() if values is not None}
    if all(field is None for field in others.values()):
        if (is_dense(x) or is_sparse(x)) and (content := to_npz(x, columns)):
            return Body(content, NPZ)
        if isinstance(x, Table) and (body := _parquet_body(x, columns)):
            return body
    body = json_body(x=many_x(x), **columns, **others)
    return replace(body, options=kinds_of(x)) if isinstance(x, Table) else body


def kinds_of(table: Table) -> dict[str, str]:
    """The option by which the session keeps the table's categoricals of numbers as categories."""
    quoted = ",".join('"{}"'.format(name.replace('"', '""')) for name in table.codes)
    return {"categories": quoted} if quoted else {}


def _parquet_body(table: Table, columns: dict[str, Any]) -> Body | None:
    if table.count < _FEWEST_PARQUET_ROWS:
        return None
    # Without a target, the server would take a feature named y for it.
    fields = {"y": [None] * table.count}
    fields |= {name: as_column(values, name) for name, values in columns.items()}
    if any(values is None or len(values) != table.count for values in fields.values()):
        return None
    content = table.to_parquet({f"({name})": values for name, values in fields.items()})
    if content is None:
        return None
    options = {"map": ",".join(f"{name}:({name})" for name in fields)}

    def as_json() -> Body:
        return replace(json_body(x=table.records(), **columns), options=kinds_of(table))

    return Body(content, PARQUET, None, options | kinds_of(table), as_json)
