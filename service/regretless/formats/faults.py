"""Refusals that every reader shares, and the naming of formats that are not read."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from regretless.errors import InvalidFile, Malformed, Problem, show
from regretless.features.batch import placed
from regretless.features.cells import read_number
from regretless.features.reading import Reading
from regretless.limits import Limits

# Where bad rows are skipped, it is told of each: its line or position, its fault, and its content.
Reject = Callable[[int, Problem, Any], None]

_BINARY = {
    b"PK\x03\x04": "a zip archive. Send a spreadsheet or an npz under its own Content-Type",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook. Save it as xlsx, with no password",
    b"\x1f\x8b": "gzip data. Send it with Content-Encoding: gzip",
    b"\x93NUMPY": "a single .npy array. Save it with numpy.savez",
    b"PAR1\x15": "a Parquet file. Send it as application/vnd.apache.parquet",
    b"ARROW1\0": "an Arrow or Feather file. Save it as Parquet",
}
_ARFF = re.compile(r"@relation\s", re.IGNORECASE)
_VOWPAL_LABEL = re.compile(r"(?:[-+.0-9][-+.0-9:, ]* [^\s|]*|shared )?\|")
# A table with bars between its cells has one word after each.
_VOWPAL_FEATURES = re.compile(r"\|[^\s|]+ +[^\s|]|\| +[^\s|]+(?::\S| +[^\s|])")


def at_line(line: int, cause: str, kind: type[Problem] = InvalidFile) -> Problem:
    return kind(f"Line {line}: {cause}", line=line, cause=cause)


def at_place(place: int, cause: str, is_line: bool) -> Problem:
    """A fault at a line of a text file, or else at a row's position in the whole file."""
    return at_line(place, cause) if is_line else InvalidFile(placed(cause, place, is_line))


def check_size(limits: Limits, rows: int, values: int = 0) -> None:
    limits.enforce("max_batch_rows", rows, "Rounds in the batch", "Send smaller batches")
    limits.enforce("max_batch_values", values, "Values in the batch", "Send smaller batches")


def check_unpacked(limits: Limits, nbytes: int) -> None:
    limits.enforce("max_unpacked_bytes", nbytes, "Bytes of the file once read", "Send less of it")


def fraction_fault(label: str, reading: Reading, decimal: str = ".") -> str | None:
    """Measurements would otherwise become one class each in a session that takes any class."""
    number = read_number(label, decimal)
    if number is None or number.is_integer() or label in (reading.labels or ()):
        return None
    return (
        f"the label {show(label)} is a fraction, but this algorithm predicts classes. To predict "
        "a number use auto_regressor or ridge; if it is a class, declare the labels."
    )


def refuse_binary(start: bytes) -> None:
    for magic, what in _BINARY.items():
        if start.startswith(magic):
            raise InvalidFile(f"The file is not text but {what}.")


@contextmanager
def naming_other_formats(lines: Iterable[tuple[int, str]]) -> Iterator[None]:
    """If the file is refused because it is ARFF or Vowpal Wabbit's text, say so instead."""
    try:
        yield
    except (InvalidFile, Malformed):
        if (what := _other_format(lines)) is not None:
            raise InvalidFile(what) from None
        raise


def _other_format(lines: Iterable[tuple[int, str]]) -> str | None:
    try:
        texts = [text[:200].strip() for _, text in islice(lines, 500)]
    except Problem:
        return None
    sample = [text for text in texts if text and not text.startswith("%")][:20]
    if sample and _ARFF.match(sample[0]):
        return (
            "The file is Weka's ARFF, which is not read. Save it as CSV, or keep the lines below "
            "@data and name the attributes with columns=NAME,NAME,..."
        )
    if all(map(_VOWPAL_LABEL.match, sample)) and any(map(_VOWPAL_FEATURES.search, sample)):
        return (
            "The file is in Vowpal Wabbit's text format, which is not read. Save it as LIBSVM "
            'or as NDJSON, with lines such as {"x": {"price": 0.5}, "y": 1}.'
        )
    return None
