"""Refusals that every reader shares."""

from regretless.errors import InvalidFile, Problem, show
from regretless.inputs.formats.context import Reading
from regretless.inputs.formats.table.cells import read_number
from regretless.limits import Limits


def at_line(line: int, cause: str, kind: type[Problem] = InvalidFile) -> Problem:
    return kind(f"Line {line}: {cause}", line=line)


def check_size(limits: Limits, rows: int, values: int = 0) -> None:
    limits.enforce("max_batch_rows", rows, "Rounds in the batch", "Send smaller batches")
    limits.enforce("max_batch_values", values, "Values in the batch", "Send smaller batches")


def refuse_fraction(label: str, line: int, reading: Reading, decimal: str | None = None) -> None:
    """Measurements would otherwise become one class each in a session that takes any class."""
    number = read_number(label, decimal or ".")
    if number is not None and not number.is_integer() and label not in (reading.labels or ()):
        raise at_line(
            line,
            f"the label {show(label)} is a fraction, but this algorithm predicts classes. "
            "To predict a number use ridge; if it is a class, declare the labels.",
        )
