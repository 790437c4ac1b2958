"""Any source of examples, cut into request bodies of bounded size."""

from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from itertools import islice, repeat, zip_longest
from typing import Any, Protocol

from ._arrays import Csr, as_csr, as_dense, as_sparse_row, is_dense, is_sparse
from ._backtest import Backtest
from ._encoding import Body, to_json
from ._features import as_matrix, batch_body, is_matrix_frame, many_x, one_column, one_x
from ._frames import Table, is_frame, json_cell, plain_values, rows_of
from .errors import Unsendable

BATCH_ROWS = 20_000
BATCH_BYTES = 4 * 2**20

Times = str | Iterable[Any] | None  # a field's name, or a time for each example

_ENDED = object()
_ROWS_AT_ONCE = 2_000


@dataclass
class Batcher:
    """Makes the batches of one `learn`. `weights` is read in step with the examples."""

    max_rows: int
    max_bytes: int
    positional: bool
    weights: Iterator[Any] | None

    def __post_init__(self) -> None:
        if self.max_rows < 1 or self.max_bytes < 1:
            raise ValueError("batch_rows and batch_bytes must be at least 1")

    def bodies(self, source: Any, y: Any) -> Iterator[Body]:
        """`source` is `(x, y)` pairs if `y` is `None`, and else the x's alone."""
        if not is_two_dimensional(source):
            source = plain_values(source)
            return self._from_examples(source if y is None else _paired(source, y))
        if y is None:
            raise Unsendable("a matrix or table needs its labels: call learn(X, y)")
        labels = y if hasattr(y, "__array_interface__") else list(y)
        check_length(source, labels, "labels in y")
        if is_frame(source) and not is_matrix_frame(source, self.positional):
            return self._table_slices(source, labels)
        if is_sparse(source):
            return self._sparse_slices(as_csr(source), labels)
        return self._dense_slices(as_matrix(source) if is_frame(source) else source, labels)

    def _next_weights(self, count: int) -> list[Any] | None:
        if self.weights is None:
            return None
        weights = list(islice(self.weights, count))
        if len(weights) < count:
            raise Unsendable("there are fewer weights than examples")
        return weights

    def _body(self, x: Any, y: Any) -> Body:
        return batch_body(x, y, self._next_weights(len(y)))

    def _dense_slices(self, x: Any, y: Any) -> Iterator[Body]:
        step = max(1, min(self.max_rows, self.max_bytes // max(1, x[:1].nbytes)))
        for start in range(0, len(x), step):
            yield self._body(x[start : start + step], y[start : start + step])

    def _sparse_slices(self, matrix: Csr, y: Any) -> Iterator[Body]:
        max_values = self.max_bytes // (matrix.data.itemsize + matrix.indices.itemsize)
        for start, stop in self._spans(matrix.indptr, max_values):
            yield self._body(matrix.rows(start, stop), y[start:stop])

    def _table_slices(self, frame: Any, y: Any) -> Iterator[Body]:
        import numpy as np

        for first in range(0, len(frame), self.max_rows):
            table = Table.of(rows_of(frame, first, first + self.max_rows))
            offsets = np.concatenate([[0], table.row_bytes().cumsum()])
            for start, stop in self._spans(offsets, self.max_bytes):
                yield self._body(table.rows(start, stop), y[first + start : first + stop])

    def _spans(self, offsets: Any, max_size: int) -> Iterator[tuple[int, int]]:
        """Runs of rows, given each row's start in the units of `max_size`, and the last's end."""
        start = 0
        while start < len(offsets) - 1:
            ends = offsets[start + 1 : start + 1 + self.max_rows] - offsets[start]
            stop = start + max(1, int((ends <= max_size).sum()))
            yield start, stop
            start = stop

    def _from_examples(self, examples: Iterable[Any]) -> Iterator[Body]:
        buffer: _Buffer = _JsonRows()
        buffered_form = None
        rows = size = 0
        for example in examples:
            x, y = _pair(example)
            form = _form(x)
            if rows and form != buffered_form:
                yield buffer.body(self._next_weights(rows))
                rows = 0
            if not rows:
                buffer, buffered_form, size = form[0](), form, 0
            size += buffer.add(one_x(x, self.positional) if form[0] is _JsonRows else x, y)
            rows += 1
            if rows >= self.max_rows or size >= self.max_bytes:
                yield buffer.body(self._next_weights(rows))
                rows = 0
        if rows:
            yield buffer.body(self._next_weights(rows))


def add_examples(
    backtest: Backtest,
    source: Any,
    y: Any,
    weight: Any,
    event_time: Times,
    label_time: Times,
    positional: bool,
) -> None:
    """Give a backtest the arguments of `learn`. With `positional`, a frame's names are dropped."""
    given = {"weights": weight, "event times": event_time, "label times": label_time}
    columns = []
    for what, values in given.items():
        is_listed = not (values is None or isinstance(values, str))
        check_length(source, values if is_listed else None, what)
        columns.append(iter(one_column(values)) if is_listed else repeat(None))
    drops_names = is_frame(source) and is_matrix_frame(source, positional)
    for row, (x, label) in enumerate(_examples(source, one_column(y))):
        cells = [next(column, _ENDED) for column in columns]
        try:
            if any(cell is _ENDED for cell in cells):
                raise Unsendable("there are fewer weights or times than examples")
            counted, happened, known = (json_cell(cell, "") for cell in cells)
            if isinstance(event_time, str):
                happened = _field(x, event_time, must_have=True)
            if isinstance(label_time, str):
                known = _field(x, label_time, must_have=is_frame(source))
                x = {name: value for name, value in x.items() if name != label_time}
            if drops_names:
                is_date = isinstance(event_time, str) and isinstance(happened, str)
                x = [value for name, value in x.items() if not (is_date and name == event_time)]
            backtest.add(
                row, x, json_cell(label, "y"), event_time=happened, label_time=known, weight=counted
            )
        except Unsendable as error:
            raise Unsendable(f"Row {row} (counting from 0): {error}") from None


def _examples(source: Any, y: Any) -> Iterator[tuple[Any, Any]]:
    """Each x as JSON takes it, with its label."""
    if y is not None:
        check_length(source, y, "labels in y")
        yield from _paired(_each_x(source), y)
        return
    if is_two_dimensional(source):
        raise Unsendable("a matrix or table needs its labels: call learn(X, y)")
    for example in plain_values(source):
        x, label = _pair(example)
        yield one_x(x), label


def _each_x(source: Any) -> Iterator[Any]:
    if is_frame(source):
        for start in range(0, len(source), _ROWS_AT_ONCE):
            yield from Table.of(rows_of(source, start, start + _ROWS_AT_ONCE)).records()
    elif is_sparse(source):
        yield from many_x(source) or ()
    else:
        yield from map(one_x, plain_values(source))


def _field(x: Any, name: str, *, must_have: bool) -> Any:
    if not isinstance(x, dict) or (must_have and name not in x):
        raise Unsendable(f"x has no field {name!r}; name one, or pass the times themselves")
    return json_cell(x.get(name), name)


def _pair(example: Any) -> Any:
    if not isinstance(example, tuple | list) or len(example) != 2:
        raise Unsendable(f"each example must be a pair (x, y), not {example!r:.60}")
    return example


def is_two_dimensional(source: Any) -> bool:
    return is_frame(source) or is_sparse(source) or (is_dense(source) and source.ndim > 1)


def check_length(source: Any, values: Any, what: str) -> None:
    """Refuses values that are too few or too many, where that can be known before reading."""
    is_matrix = is_two_dimensional(source)
    if isinstance(values, Sized) and (is_matrix or isinstance(source, Sized)):
        count = source.shape[0] if is_matrix else len(source)
        if count != len(values):
            raise Unsendable(f"there are {count} examples in X and {len(values)} {what}")


def _paired(xs: Iterable[Any], ys: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    check_length(xs, ys, "labels in y")
    for x, y in zip_longest(xs, ys, fillvalue=_ENDED):
        if x is _ENDED or y is _ENDED:
            raise Unsendable("X and y are not of the same length")
        yield x, y


class _Buffer(Protocol):
    """Examples of one form. Each is copied as it comes, for a source may reuse its objects."""

    def add(self, x: Any, y: Any) -> int:
        """Keeps an example, and returns the bytes that it adds."""

    def body(self, weights: list[Any] | None) -> Body: ...


class _JsonRows:
    def __init__(self) -> None:
        self.xs: list[str] = []
        self.ys: list[str] = []

    def add(self, x: Any, y: Any) -> int:
        row = len(self.xs)
        self.xs.append(to_json(x, f"x[{row}]"))
        self.ys.append(to_json(y, f"y[{row}]"))
        return len(self.xs[row]) + len(self.ys[row]) + 2

    def body(self, weights: list[Any] | None) -> Body:
        weighted = "" if weights is None else f',"weight":{to_json(weights, "weight")}'
        return Body(f'{{"x":[{",".join(self.xs)}],"y":[{",".join(self.ys)}]{weighted}}}'.encode())


class _DenseRows:
    def __init__(self) -> None:
        self.xs: list[Any] = []
        self.ys: list[Any] = []

    def add(self, x: Any, y: Any) -> int:
        self.xs.append(as_dense(x).flatten())
        self.ys.append(y)
        return int(x.nbytes)

    def body(self, weights: list[Any] | None) -> Body:
        import numpy as np

        return batch_body(np.array(self.xs), self.ys, weights)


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

    def body(self, weights: list[Any] | None) -> Body:
        import numpy as np

        indptr = np.cumsum([0, *map(len, self.data)])
        data, indices = np.concatenate(self.data), np.concatenate(self.indices)
        return batch_body(Csr(data, indices, indptr, (len(self.ys), self.width)), self.ys, weights)


def _form(x: Any) -> tuple[type[_Buffer], object]:
    """The buffer for `x`, and what it must share with the other rows there."""
    if not isinstance(x, dict | list):
        if is_dense(x):
            return _DenseRows, (x.size, x.dtype)
        if is_sparse(x):
            return _SparseRows, x.shape[-1]
    return _JsonRows, None
