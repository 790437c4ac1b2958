"""The reader of a table: what each of its columns holds, and its rows as batches."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from regretless.errors import Problem, show, show_all
from regretless.features.batch import Batch, locate
from regretless.features.cells import MISSING
from regretless.features.reading import Reading
from regretless.formats.context import FileOptions
from regretless.formats.faults import at_line, check_size, check_unpacked
from regretless.formats.options import outcome_field, refuse_other_options
from regretless.formats.reader import Reader
from regretless.formats.table import arrow
from regretless.formats.table.conversion import NUMBER_FIELDS, Conversion, not_a_number
from regretless.formats.table.grid import Grid
from regretless.formats.table.header import Header, find_header, in_unnamed_column
from regretless.formats.table.roles import (
    Columns,
    Roles,
    assign_roles,
    declared_kind,
    expected_names,
)
from regretless.formats.table.splitting import read_grids
from regretless.formats.table.survey import Survey, chosen_decimal_mark, find_decimal_mark
from regretless.formats.text import Text

_KIND_TITLES = {
    "number": "Numbers",
    "category": "Categories",
    "text": "Text",
    "time": "Times",
    "nested": "Nested",
}


class Table(Reader[Grid]):
    """What tables of text and of typed columns share. `kinds` has each feature's, by position."""

    header: Header
    roles: Roles
    kinds: dict[int, str | None]
    decimal: str | None = "."
    _kept: Sequence[int] = ()
    _conversion: Conversion | None = None

    def whole(self) -> Batch:
        """All the rows as one batch, unless they are over a limit."""
        limits, features = self.reading.limits, self.roles.features
        grids, rows, nbytes = [], 0, 0
        for grid in self.parts():
            grids.append(grid)
            rows, nbytes = rows + len(grid), nbytes + grid.nbytes
            check_size(limits, rows)
            check_unpacked(limits, nbytes)
        if not rows:
            return Batch(0, {})
        grid = Grid.joined(grids)
        if rows * len(features) > limits.max_batch_values:
            check_size(limits, rows, sum(int(grid.filled(at).sum()) for at in features))
        try:
            self.survey(grid)
            self.settle()
            return self.batch(grid)
        except Problem as problem:
            locate(problem, None, are_lines=False)
            raise

    def batch(self, part: Grid) -> Batch:
        decimal, known = self.decimal or ".", self._conversion
        if known is None or known.reading is not self.reading or known.decimal != decimal:
            known = self._conversion = Conversion(
                self.header.names, self.roles, self.reading, decimal
            )
        return known.batch(part, self.kinds)

    def has_label(self, part: Grid) -> arrow.Mask:
        """A mark for a missing value is no label, but "None" is, and so is any declared class."""
        reading, labelled = self.reading, np.ones(len(part), bool)
        if (at := self.roles.fields.get(outcome_field(reading))) is None:
            return labelled
        markers = MISSING if reading.labels is None else MISSING - {"none"}
        if at in self.roles.categories:
            markers = frozenset()
        rows, others = part.others(at, ".")
        known = reading.labels or ()
        is_label = [cell.lower() not in markers or cell in known for cell in others.values]
        labelled[rows] = np.array([*is_label, False])[others.codes]
        return labelled

    def keep(self, names: list[str]) -> None:
        """One that the session has never met, such as a key, is not sent as a feature."""
        columns = Columns(self.header)
        self._kept = [columns.require(name) for name in names]
        for at in self._kept:
            name = self.roles.features.get(at)
            if name and self.kinds[at] != "nested" and not self.reading.kind_of(name):
                del self.roles.features[at], self.kinds[at]

    def kept(self, part: Grid) -> dict[str, Any]:
        return {self.header.names[at]: part.table.column(at) for at in self._kept}

    def notes(self, times: set[str]) -> list[str]:
        by_title: dict[str, list[str]] = {}
        for at, kind in self.kinds.items():
            if kind in _KIND_TITLES:
                name = self.roles.features[at]
                is_time = name in times and kind != "text"
                by_title.setdefault("Times" if is_time else _KIND_TITLES[kind], []).append(name)
        return [f"{title}: {show_all(names)}." for title, names in by_title.items()]


class TextTable(Table):
    """CSV and TSV. `delimiter` is the format's own, which the file need not keep to."""

    needs_survey = True
    _first: Grid | None = None

    def __init__(self, text: Text, delimiter: str, options: FileOptions, reading: Reading) -> None:
        used = ("target", "ignore", "columns", "map", "categories", "delimiter", "decimal")
        refuse_other_options(options, "a table", *used)
        self._text = text
        self.reading = reading
        hints = expected_names(options, reading)
        self.header = find_header(text.start(), delimiter, options, hints, reading.limits)
        self.roles = roles = assign_roles(self.header, options, reading)
        self.decimal = chosen_decimal_mark(options.decimal)
        self.kinds = {at: declared_kind(roles, at, reading) for at in roles.features}
        surveyed = [at for at, kind in self.kinds.items() if kind in (None, "number")]
        surveyed += [at for field, at in roles.fields.items() if field != "id"]
        self.surveys = {at: Survey() for at in surveyed}

    def parts(self) -> Iterator[Grid]:
        return read_grids(self._text.blocks(), self.header, self.reading.limits)

    def survey(self, part: Grid) -> None:
        for at, survey in self.surveys.items():
            survey.add(part, at)
        if self._first is None:
            self._first = part
        for at in self.roles.unnamed:
            if (filled := part.filled(at)).any():
                row = int(filled.argmax())
                raise part.fault(row, in_unnamed_column(part.texts(at)[row].as_py(), at))

    def settle(self) -> None:
        """Decide each column's kind, and the decimal mark."""
        for at, kind in self.kinds.items():
            if kind is None and self._holds_categories(at):
                self.kinds[at] = "category"
            elif kind not in ("category", "time") and at in self.surveys:
                if stray := self.surveys[at].first.get("word"):
                    cause = not_a_number(stray[1], self.header.names[at], self.roles.may_be_words)
                    raise at_line(stray[0], cause)
                self.kinds[at] = "number" if self.surveys[at].numbers else kind
        self._check_new_classes()
        if self.decimal is None:
            numbers = [at for at, kind in self.kinds.items() if kind == "number"]
            numbers += [at for field, at in self.roles.fields.items() if self._is_numeric(field)]
            self.decimal = find_decimal_mark(
                map(self.surveys.__getitem__, numbers), self.header.delimiter
            )

    def warnings(self) -> list[str]:
        if not (self._first and self.roles.may_be_words):
            return []
        found = []
        for at, kind in self.kinds.items():
            texts = self._first.texts(at)
            if kind == "number" and (padded := arrow.matches(texts, "^0[0-9]+$")).any():
                name, code = self.header.names[at], texts[int(padded.argmax())].as_py()
                found.append(
                    f"{show(name)} is read as amounts, but {show(code)} has a leading zero, as "
                    f"postcodes and product codes do. If they are codes, add --categories {name}."
                )
        return found

    def _holds_categories(self, at: int) -> bool:
        """A column that the session ignores is only logged, so no mixture in it is refused."""
        survey = self.surveys[at]
        is_ignored = self.roles.features[at] in self.reading.ignored
        return survey.mostly_words or (is_ignored and bool({"word", "dressed"} & set(survey.first)))

    def _is_numeric(self, field: str) -> bool:
        """Whether the field's cells are evidence of the decimal mark."""
        if field == "id":
            return False
        survey = self.surveys[self.roles.fields[field]]
        is_named = self.roles.fields[field] in self.roles.categories or survey.mostly_words
        return not is_named or field in NUMBER_FIELDS

    def _check_new_classes(self) -> None:
        """In a session that takes any class, a slip must not become one."""
        at = self.roles.fields.get("y")
        known = self.reading.labels
        if at is None or known is None or not self.reading.open_labels:
            return
        if at in self.roles.categories:
            return
        survey, name = self.surveys[at], self.header.names[at]
        worded = any(isinstance(label, str) for label in known) if known else survey.mostly_words
        for shape in ("missing",) if worded else ("missing", "word", "dressed"):
            line, cell = survey.first.get(shape, (0, ""))
            if line and cell not in known and not (worded and cell.lower() == "none"):
                what = "marks a missing label" if shape == "missing" else "is a word among numbers"
                raise at_line(
                    line,
                    f"{show(cell)} in the column {show(name)} {what}. "
                    f"Correct it, or use categories={name} if it is a class.",
                )
