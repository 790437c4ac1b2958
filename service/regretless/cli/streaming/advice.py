"""What a file's first rounds show of its columns, and warnings of what may not be meant."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from operator import ne
from typing import Any

from regretless.errors import Invalid, InvalidFile, show
from regretless.features.batch import Batch, DateOrder, Declared, Role, cell
from regretless.features.config import Features
from regretless.features.dates import readings
from regretless.features.prose import is_prose
from regretless.features.reading import Reading
from regretless.features.vocabulary import likeness
from regretless.features.windows import Reader, Windows, is_unsorted
from regretless.formats.guesses import FEW, is_row_number
from regretless.formats.options import advised
from regretless.limits import UNLIMITED

SAMPLE_ROWS = 2000
_SAMPLE_VALUES = 50_000
_MANY_CLASSES = 50


class ColumnSample:
    """The first values of each named feature, in the file's order."""

    def __init__(self, batch: Batch, reading: Reading) -> None:
        self._reading = reading
        self._values: dict[str, list[Any]] = {}
        column, count = batch.columns.get("x"), 0
        for row in range(batch.count if reading.reads == "features" else 0):
            x = None if column is None else cell(column, row)
            if not isinstance(x, dict) or (count >= _SAMPLE_VALUES and row >= FEW):
                break
            count += len(x)
            for name, value in x.items():
                if value is not None:
                    self._values.setdefault(name, []).append(value)

    def declared(self, by_reader: Declared, amounts: Collection[str]) -> Declared:
        """What the reader declared, with the row numbers, sentences and dates that it left.

        `amounts` are the columns that the user called numbers.
        """
        reading, found, dates = self._reading, dict[str, Role](), by_reader.dates
        for name, values in self._values.items():
            is_settled = name in amounts or name in reading.text or reading.kind_of(name)
            if is_settled or len(name) > reading.limits.max_id_length:
                continue
            if name.lower() == "id" and name in by_reader.roles:
                found[name] = "ignore"  # which it may have taken for codes
            elif name in by_reader.roles or name in reading.times:
                continue
            elif is_row_number(name, values) and len(self._values) > 1:
                found[name] = "ignore"
            elif all(isinstance(value, str) and any(readings(value)) for value in values):
                found[name], dates = "time", _order_of(name, values, dates or reading.dates)
            elif is_prose(values):
                found[name] = "text"
        return Declared({**by_reader.roles, **found}, dates)

    def warnings(self, declared: Declared) -> Iterator[str]:
        reading = self._reading
        settled = (reading.text, reading.times, reading.ignored)
        for name, values in self._values.items():
            role = declared.roles.get(name, "categories")
            words = [value for value in values if isinstance(value, str)]
            if role != "categories" or any(name in names for names in settled) or not words:
                continue
            is_new = len(words) >= FEW and len(set(words)) >= 0.95 * len(values)
            if is_new and not any(readings(words[0])):
                yield (
                    f"{show(name)} has a new value in nearly every row, so the model will grow and "
                    f"learn nothing from it. Use ignore={advised(name)}, or text={advised(name)}."
                )
            elif respelled := _respelled(name, words):
                yield respelled


class OrderWatch:
    """Watches whether a history comes in order of time, as its windows need."""

    def __init__(self, features: Features) -> None:
        self._features = features
        self._windows = Windows(features)
        self._rows = self._late = 0

    def add(self, batch: Batch) -> None:
        if not (self._features.windows and self._features.clock):
            return
        features = self._features.adding(batch.declared) if batch.declared else self._features
        reader = Reader(self._windows, features, UNLIMITED)
        for row, x in enumerate(batch.cells("x")):
            with suppress(Invalid):  # a bad row that is to be skipped
                reader.read(x, 0.0, row, joins=True)
        reader.commit()
        self._rows, self._late = self._rows + batch.count, self._late + reader.late

    def refuse_if_unsorted(self) -> None:
        if is_unsorted(self._late, rows := self._rows):
            clock = advised(self._features.clock or "")
            raise InvalidFile(
                f"{self._late:,} of the {rows:,} rows come after a later one with the same key, so "
                f"windows would miss them. Sort the file, or add --event-time {clock}; and do not "
                "use --shuffle."
            )


class LabelWatch:
    """Watches the labels in the order in which they will be learned.

    chose_labels: whether the classes were found in the file, and not declared.
    """

    def __init__(self, reading: Reading, chose_labels: bool) -> None:
        self._reading = reading
        self._chose_labels = chose_labels
        self._labels: Counter[Any] = Counter()
        self._last: list[Any] = []
        self._changes = 0

    def add(self, batch: Batch) -> None:
        if self._reading.labels is not None and "y" in batch.columns:
            labels = batch.cells("y")
            if isinstance(batch.columns["y"], list):
                labels = [y for y in labels if not isinstance(y, list | dict | None)]
            self._labels.update(labels)
            labels = self._last + labels
            self._changes += sum(map(ne, labels, labels[1:]))
            self._last = labels[-1:]

    def warnings(self) -> Iterator[str]:
        return filter(None, (self._sorted_labels(), self._many_classes()))

    def _sorted_labels(self) -> str | None:
        """Labels that follow the time, as a price's direction does, still change far more often."""
        rounds, classes = self._labels.total(), len(self._labels)
        if classes < 2:
            return None
        if_shuffled = rounds - sum(count * count for count in self._labels.values()) / rounds
        is_few = self._changes <= max(2 * (classes - 1), if_shuffled / 100)
        if not is_few or if_shuffled < 5 * self._changes + FEW:
            return None
        return (
            f"The labels are sorted: {rounds:,} rounds make only {self._changes + 1:,} runs. The "
            "counter will flatter the model, and any learner but auto_classifier will favour the "
            "last label. Unless this is the order in which they happened, use --shuffle."
        )

    def _many_classes(self) -> str | None:
        rounds, classes = self._labels.total(), len(self._labels)
        if not self._chose_labels or classes <= FEW:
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


def _order_of(name: str, dates: list[str], known: DateOrder | None) -> DateOrder | None:
    """For dates that a format with types holds as strings, and the session reads itself."""
    both = [(text, *readings(text)) for text in dates]
    for _, day_first, month_first in both:
        if not (known or (day_first and month_first)):
            return "day-first" if day_first else "month-first"
    if not known and (doubt := next((text for text, a, b in both if a != b), None)):
        raise InvalidFile(
            f"{show(doubt)} in the column {show(name)} could have its day or its month first. "
            "Say which with dates=day-first or dates=month-first."
        )
    return known


def _respelled(name: str, values: list[str]) -> str | None:
    spellings: dict[str, str] = {}
    for value in dict.fromkeys(values):
        if (earlier := spellings.setdefault(likeness(value), value)) != value:
            return (
                f"{show(name)} holds both {show(earlier)} and {show(value)}, which are two "
                "categories. If they mean the same, spell them alike."
            )
    return None
