"""Refusals that every reader shares."""

from collections.abc import Callable
from typing import Any

from regretless.errors import InvalidFile, Problem, show
from regretless.features.batch import placed
from regretless.features.cells import read_number
from regretless.features.reading import Reading
from regretless.limits import Limits

# Where bad rows are skipped, it is told of each: its line or position, its fault, and its content.
Reject = Callable[[int, Problem, Any], None]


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
