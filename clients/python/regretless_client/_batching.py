"""Any source of examples, cut into request bodies of bounded size."""

from collections.abc import Iterable, Iterator, Sized
from itertools import zip_longest
from typing import Any, Protocol

from ._encoding import (
    Body,
    Csr,
    as_csr,
    as_dense,
    as_sparse_row,
    batch_body,
    is_dense,
    is_sparse,
    is_table,
    one_x,
    to_json,
)
from .errors import Unsendable

BATCH_ROWS = 20_000
BATCH_BYTES = 4 * 2**20

_ENDED = object()


def batches(source: Any, y: Any, max_rows: int, max_bytes: int) -> Iterator[Body]:
    """Bodies for `source`, which is `(x, y)` pairs if `y` is `None`, and else the x's alone."""
    if max_rows < 1 or max_bytes < 1:
        raise ValueError("batch_rows and batch_bytes must be at least 1")
    is_matrix = is_sparse(source) or (is_dense(source) and source.ndim > 1)
    if y is None:
        if is_matrix or is_table(source):
            raise Unsendable("a matrix or table needs its labels: call learn(X, y)")
        return _from_examples(source, max_rows, max_bytes)
    if isinstance(y, Sized) and (is_matrix or isinstance(source, Sized)):
        count = source.shape[0] if is_matrix else len(source)
        if count != len(y):
            raise Unsendable(f"there are {count} examples in X and {len(y)} labels in y")
    if is_matrix:
        labels = y if hasattr(y, "__array_interface__") else list(y)
        if not isinstance(y, Sized):
            return batches(source, labels, max_rows, max_bytes)
        slices = _sparse_slices if is_sparse(source) else _dense_slices
        return slices(source, labels, max_rows, max_bytes)
    rows = _table_rows(source) if is_table(source) else source
    return _from_examples(_paired(rows, y), max_rows, max_bytes)


def _dense_slices(x: Any, y: Any, max_rows: int, max_bytes: int) -> Iterator[Body]:
    step = max(1, min(max_rows, max_bytes // max(1, x[:1].nbytes)))
    for start in range(0, len(x), step):
        yield batch_body(x[start : start + step], y[start : start + step])


def _sparse_slices(x: Any, y: Any, max_rows: int, max_bytes: int) -> Iterator[Body]:
    matrix = as_csr(x)
    max_values = max_bytes // (matrix.data.itemsize + matrix.indices.itemsize)
    start = 0
    while start < matrix.shape[0]:
        ends = matrix.indptr[start + 1 : start + 1 + max_rows] - matrix.indptr[start]
        stop = start + max(1, int((ends <= max_values).sum()))
        yield batch_body(matrix.rows(start, stop), y[start:stop])
        start = stop


def _table_rows(table: Any, step: int = 1000) -> Iterator[dict[str, Any]]:
    for start in range(0, len(table), step):
        yield from table.iloc[start : start + step].to_dict("records")


def _paired(xs: Iterable[Any], ys: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    for x, y in zip_longest(xs, ys, fillvalue=_ENDED):
        if x is _ENDED or y is _ENDED:
            raise Unsendable("X and y are not of the same length")
        yield x, y


class _Buffer(Protocol):
    """Examples of one form. Each is copied as it comes, for a source may reuse its objects."""

    def add(self, x: Any, y: Any) -> int:
        """Keeps an example, and returns the bytes that it adds."""

    def body(self) -> Body: ...


class _JsonRows:
    def __init__(self) -> None:
        self.xs: list[str] = []
        self.ys: list[str] = []

    def add(self, x: Any, y: Any) -> int:
        row = len(self.xs)
        self.xs.append(to_json(one_x(x), f"x[{row}]"))
        self.ys.append(to_json(y, f"y[{row}]"))
        return len(self.xs[row]) + len(self.ys[row]) + 2

    def body(self) -> Body:
        return Body(f'{{"x":[{",".join(self.xs)}],"y":[{",".join(self.ys)}]}}'.encode())


class _DenseRows:
    def __init__(self) -> None:
        self.xs: list[Any] = []
        self.ys: list[Any] = []

    def add(self, x: Any, y: Any) -> int:
        self.xs.append(as_dense(x).flatten())
        self.ys.append(y)
        return int(x.nbytes)

    def body(self) -> Body:
        import numpy as np

        return batch_body(np.array(self.xs), self.ys)


class _SparseRows:
    def __init__(self) -> None:
        self.data: list[Any] = []
        self.indices: list[Any] = []
        self.ys: list[Any] = []
        self.width = 0

    def add(self, x: Any, y: Any) -> int:
        row = as_sparse_row(x)
        self.data.append(row.data.copy())
        self.indices.append(row.indices.copy())
        self.ys.append(y)
        self.width = row.shape[1]
        return int(row.data.nbytes + row.indices.nbytes)

    def body(self) -> Body:
        import numpy as np

        indptr = np.cumsum([0, *map(len, self.data)])
        data, indices = np.concatenate(self.data), np.concatenate(self.indices)
        return batch_body(Csr(data, indices, indptr, (len(self.ys), self.width)), self.ys)


def _form(x: Any) -> tuple[type[_Buffer], object]:
    """The buffer for `x`, and what it must share with the other rows there."""
    if not isinstance(x, dict | list):
        if is_dense(x):
            return _DenseRows, (x.size, x.dtype)
        if is_sparse(x):
            return _SparseRows, x.shape[-1]
    return _JsonRows, None


def _from_examples(examples: Iterable[Any], max_rows: int, max_bytes: int) -> Iterator[Body]:
    buffer: _Buffer = _JsonRows()
    buffered_form = None
    rows = size = 0
    for example in examples:
        if not isinstance(example, tuple | list) or len(example) != 2:
            raise Unsendable(f"each example must be a pair (x, y), not {example!r:.60}")
        form = _form(example[0])
        if rows and form != buffered_form:
            yield buffer.body()
            rows = 0
        if not rows:
            buffer, buffered_form, size = form[0](), form, 0
        size += buffer.add(*example)
        rows += 1
        if rows >= max_rows or size >= max_bytes:
            yield buffer.body()
            rows = 0
    if rows:
        yield buffer.body()
