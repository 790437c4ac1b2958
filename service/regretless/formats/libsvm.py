"""LIBSVM, also known as SVMlight: `label [qid:N] index:value ... [# comment]`."""

import re
from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from regretless.errors import InvalidFile, show
from regretless.features.batch import Batch, Column, SparseRows
from regretless.features.cells import Choices, read_plain_numbers
from regretless.features.reading import Reading
from regretless.formats.faults import at_line, check_size, fraction_fault
from regretless.formats.options import FileOptions, default_vector, refuse_other_options
from regretless.formats.text import Line

# Before Python 3.11.5, a possessive group keeps what its last, failed try consumed. The branch
# that never matches makes it step back.
_PAIRS = re.compile(r"(?:\s*+[0-9]{1,18}+:[^\s:]++|(?!))*+\s*+")
_START = re.compile(r"\s*+(?:([^\s:]++)(?!\S))?\s*+(?:qid:\S++)?")
_PIECE_CHARACTERS = 2**16
_SPACE = re.compile(r"\s")


def read_libsvm(lines: Iterable[Line], options: FileOptions, reading: Reading) -> Batch:
    refuse_other_options(options, "LIBSVM", "index_base")
    if options.index_base not in (0, 1):
        raise InvalidFile(f"index_base: {options.index_base} must be 0 or 1.")
    if reading.verb == "reward" or reading.reads == "point":
        missing = "an arm" if reading.verb == "reward" else "a point's index"
        raise InvalidFile(f"LIBSVM has no place for {missing}; use CSV or NDJSON.")
    vector = default_vector(reading)
    labelled = reading.verb == "update" and vector == "x"
    choices = Choices(reading.labels or (), reading.open_labels)
    named: list[dict[str, Any]] = []
    positional = _Positional(reading.dimension or 0, options.index_base)
    labels: list[Any] = []
    numbers: list[int] = []
    values = 0
    for number, line in lines:
        text = line.partition("#")[0]
        start = _START.match(text)
        if start is None or not text.strip():
            continue
        entries = text.count(":", start.end())
        values += entries
        numbers.append(number)
        check_size(reading.limits, len(numbers), values)
        reading.limits.enforce("max_features", entries, f"Features on line {number}")
        if labelled:
            labels.append(_label(number, start[1], choices, reading))
        elif start[1] and not read_plain_numbers([start[1]]):
            _label(number, start[1], choices, reading)
        row = _row(number, text, start.end())
        if reading.reads == "votes":
            named.append(_votes(number, row, choices, positional))
        elif reading.dimension is None:
            named.append(dict(zip(map(str, row), row.values(), strict=True)))
        else:
            positional.append(number, row)
    columns: dict[str, Column] = {vector: named or positional.rows()}
    if labelled:
        columns["y"] = labels
    return Batch(len(numbers), columns, lines=numbers)


def _label(number: int, text: str | None, choices: Choices, reading: Reading) -> Any:
    if text is None:
        raise at_line(number, "it has no label; write LABEL INDEX:VALUE ...")
    parsed = read_plain_numbers([text])
    if parsed is None and text not in (reading.labels or ()):
        raise at_line(
            number, f"the label {show(text)} is not a number; write LABEL INDEX:VALUE ..."
        )
    if parsed and reading.labels is None:
        return parsed[0]
    label = choices.read(text)
    if reading.open_labels and isinstance(label, str) and (cause := fraction_fault(label, reading)):
        raise at_line(number, cause)
    return label


def _row(number: int, text: str, start: int) -> dict[int, float]:
    row: dict[int, float] = {}
    for piece in _pieces(text, start):
        tokens = piece.replace(":", " ").split()
        values = read_plain_numbers(tokens[1::2]) if _PAIRS.fullmatch(piece) else None
        if values is None:
            values = [_value(number, pair) for pair in piece.split()]
        indices = list(map(int, tokens[::2]))
        expected = len(row) + len(indices)
        row.update(zip(indices, values, strict=True))
        if len(row) < expected:
            raise at_line(number, f"the index {_repeated(text, start)} appears twice; keep one.")
    return row


def _pieces(text: str, start: int) -> Iterator[str]:
    """A very long line in parts, so that other threads get a turn."""
    while start < len(text):
        space = _SPACE.search(text, start + _PIECE_CHARACTERS)
        end = space.start() if space else len(text)
        yield text[start:end]
        start = end


def _value(number: int, pair: str) -> float:
    value = read_plain_numbers([pair.partition(":")[2]]) if _PAIRS.fullmatch(pair) else None
    if value is None:
        raise at_line(
            number,
            f"{show(pair)} is not INDEX:VALUE, a whole number and a finite number, as in 3:0.5.",
        )
    return value[0]


def _repeated(text: str, start: int) -> int:
    seen: set[int] = set()
    pairs = (pair for piece in _pieces(text, start) for pair in piece.split())
    for index in (int(pair.partition(":")[0]) for pair in pairs):
        if index in seen:
            break
        seen.add(index)
    return index


class _Positional:
    def __init__(self, dimension: int, base: int) -> None:
        self.dimension = dimension
        self.base = base
        self._indptr = array("q", [0])
        self._indices = array("q")
        self._values = array("d")

    def check(self, number: int, indices: list[int]) -> None:
        """`indices` ascend."""
        if indices and indices[0] < self.base:
            raise at_line(number, "it has the index 0; if indices start there, use index_base=0.")
        if indices and indices[-1] >= self.base + self.dimension:
            raise at_line(
                number,
                f"the index {indices[-1]} is past this session's {self.dimension} features, "
                f"which are counted from {self.base}.",
            )

    def append(self, number: int, row: dict[int, float]) -> None:
        indices = sorted(row)
        self.check(number, indices)
        self._indices.extend(indices)
        self._values.extend(map(row.__getitem__, indices))
        self._indptr.append(len(self._indices))

    def rows(self) -> SparseRows:
        indices = np.asarray(self._indices) - self.base
        return SparseRows(
            np.asarray(self._indptr), indices, np.asarray(self._values), self.dimension
        )


def _votes(
    number: int, row: dict[int, float], choices: Choices, positional: _Positional
) -> dict[str, Any]:
    base = 0
    if positional.dimension:
        positional.check(number, sorted(row))
        base = positional.base
    return {str(index - base): choices.read(repr(vote)) for index, vote in row.items()}
