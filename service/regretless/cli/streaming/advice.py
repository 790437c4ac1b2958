"""Warnings of files that load, but will not teach the model what was meant."""

import re
from collections import Counter
from operator import ne
from typing import Any

from regretless.errors import show
from regretless.features.batch import Batch, cell
from regretless.features.vocabulary import likeness
from regretless.formats import Reading

_SAMPLE_ROWS = 2000
_SAMPLE_VALUES = 50_000
_FEW = 20  # rows or classes, of which nothing can be said
_MANY_CLASSES = 50
_WORDS_OF_PROSE = 5
_OTHER_DATE = re.compile(
    r"(\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d{4}[/.]\d\d?[/.]\d\d?"
    r"|\d\d?[- ][A-Za-z]{3}[- ]\d{4})( |$)"
)
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


class Advice:
    """Watches the rounds in the order in which they will be learned.

    reads_dates: whether the algorithm takes ISO 8601 text for a time unaided.
    chose_labels: whether the classes were found in the file, and not declared.
    """

    def __init__(self, reading: Reading, reads_dates: bool, chose_labels: bool) -> None:
        self._reading = reading
        self._reads_dates = reads_dates
        self._chose_labels = chose_labels
        self._labels: Counter[Any] = Counter()
        self._last: list[Any] = []
        self._changes = 0
        self._sample: dict[str, list[Any]] = {}
        self._sampled_rows = self._sampled_values = 0

    def add(self, batch: Batch) -> None:
        if self._reading.labels is not None and "y" in batch.columns:
            labels = [y for y in batch.cells("y") if not isinstance(y, list | dict | None)]
            self._labels.update(labels)
            labels = self._last + labels
            self._changes += sum(map(ne, labels, labels[1:]))
            self._last = labels[-1:]
        if self._reading.reads == "features" and "x" in batch.columns:
            self._add_to_sample(batch)

    def warnings(self) -> list[str]:
        found = [self._sorted_labels(), self._many_classes()]
        found += [self._about_column(name, values) for name, values in self._sample.items()]
        return [warning for warning in found if warning]

    def times(self) -> set[str]:
        """The columns that the session will read as times."""
        firsts = {name: str(values[0]) for name, values in self._sample.items()}
        dates = {name for name, first in firsts.items() if _ISO_DATE.match(first)}
        return {*self._reading.times, *(dates if self._reads_dates else ())}

    def _add_to_sample(self, batch: Batch) -> None:
        for row in range(batch.count):
            if self._sampled_rows >= _SAMPLE_ROWS or self._sampled_values >= _SAMPLE_VALUES:
                return
            x = cell(batch.columns["x"], row)
            if not isinstance(x, dict):
                return
            self._sampled_rows += 1
            self._sampled_values += len(x)
            for name, value in x.items():
                if isinstance(value, str | int | float):
                    self._sample.setdefault(name, []).append(value)

    def _sorted_labels(self) -> str | None:
        """Labels that follow the time, as a price's direction does, still change far more often."""
        rounds, classes = self._labels.total(), len(self._labels)
        if classes < 2:
            return None
        if_shuffled = rounds - sum(count * count for count in self._labels.values()) / rounds
        is_few = self._changes <= max(2 * (classes - 1), if_shuffled / 100)
        if not is_few or if_shuffled < 5 * self._changes + _FEW:
            return None
        return (
            f"The labels are sorted: {rounds:,} rounds make only {self._changes + 1:,} runs. The "
            "counter will look good, and the model will favour the last label. Unless this is the "
            "order in which they happened, use --shuffle."
        )

    def _many_classes(self) -> str | None:
        rounds, classes = self._labels.total(), len(self._labels)
        if not self._chose_labels or classes <= _FEW:
            return None
        counted = (
            f"The target has {classes:,} values in {rounds:,} rounds, and each becomes a class."
        )
        if all(type(label) in (int, float) for label in self._labels):
            if classes > _MANY_CLASSES or 5 * classes > rounds:
                return f"{counted} To predict a number, use --algorithm auto_regressor or ridge."
        elif 2 * classes > rounds:
            return f"{counted} Check that --target names the right column."
        return None

    def _about_column(self, name: str, values: list[Any]) -> str | None:
        reading = self._reading
        if any(name in names for names in (reading.text, reading.times, reading.ignored)):
            return None
        first = values[0]
        if isinstance(first, str) and len(first.split()) >= _WORDS_OF_PROSE:
            return f"To learn from the words in {show(name)}, add --text {name}."
        if all(isinstance(value, str) and _OTHER_DATE.match(value) for value in values):
            return (
                f"{show(name)} holds dates such as {show(first)}, and each is a category of its "
                f"own. Write them as 2025-03-14 and add --time {name}, or use --ignore {name}."
            )
        if len(values) < _FEW or len(set(values)) < 0.95 * len(values):
            return _respelled(name, values)
        if all(isinstance(value, str) for value in values):
            is_date = _ISO_DATE.match(first)
            if is_date and self._reads_dates:
                return None
            other_way = f"read it as a time with --time {name}" if is_date else f"--text {name}"
            return (
                f"{show(name)} has a new value in nearly every row, so the model will grow and "
                f"learn nothing from it. Use --ignore {name}, or {other_way}."
            )
        if all(type(value) is not str for value in values) and _counts_rows(values):
            return f"{show(name)} only numbers the rows. Unless it is a time, use --ignore {name}."
        return None


def _respelled(name: str, values: list[Any]) -> str | None:
    spellings: dict[str, str] = {}
    for value in dict.fromkeys(value for value in values if isinstance(value, str)):
        if (earlier := spellings.setdefault(likeness(value), value)) != value:
            return (
                f"{show(name)} holds both {show(earlier)} and {show(value)}, which are two "
                "categories. If they mean the same, spell them alike."
            )
    return None


def _counts_rows(values: list[float]) -> bool:
    return all(value == values[0] + row for row, value in enumerate(values))
