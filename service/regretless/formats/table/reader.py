"""What the readers of every table share, once each column's role and kind are known."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regretless.errors import InvalidFile, Problem, show, show_all
from regretless.features.batch import Batch, DateOrder, Declared, Role, locate
from regretless.features.cells import MISSING, is_gap, read_amount
from regretless.formats.faults import check_size, check_unpacked
from regretless.formats.options import outcome_field
from regretless.formats.reader import Reader
from regretless.formats.table import arrow
from regretless.formats.table.conversion import Conversion, Dialect
from regretless.formats.table.grid import Grid
from regretless.formats.table.header import Header
from regretless.formats.table.roles import LIST_FIELDS, Columns, Roles

_TITLES = {  # by a column's kind, or by its role
    "number": "Numbers",
    "category": "Categories",
    "categories": "Categories",
    "text": "Text",
    "time": "Times",
    "nested": "Nested",
    "ignore": "Not learned from",
    "empty": "Empty",
}


class Table(Reader[Grid]):
    """`kinds` has each feature's kind, by position."""

    header: Header
    roles: Roles
    kinds: dict[int, str | None]
    dialect = Dialect()
    _kept: Sequence[int] = ()
    _conversion: Conversion | None = None

    def all_rows(self) -> Grid | None:
        """The rows, if there are any, unless they are over a limit."""
        limits, features = self.reading.limits, self.roles.features
        grids, rows, nbytes = [], 0, 0
        for grid in self.parts():
            grids.append(grid)
            rows, nbytes = rows + len(grid), nbytes + grid.nbytes
            check_size(limits, rows)
            check_unpacked(limits, nbytes)
        if not rows:
            return None
        grid = Grid.joined(grids)
        if rows * len(features) > limits.max_batch_values:
            check_size(limits, rows, sum(int(grid.filled(at).sum()) for at in features))
        return grid

    def whole(self) -> Batch:
        """All the rows as one batch."""
        if (grid := self.all_rows()) is None:
            return Batch(0, {})
        try:
            self.survey(grid)
            self.settle()
            return replace(self.batch(grid), declared=self.declared, notes=self.notes())
        except Problem as problem:
            locate(problem, None, are_lines=False)
            raise

    def batch(self, part: Grid) -> Batch:
        known = self._conversion
        if known is None or known.reading is not self.reading or known.dialect != self.dialect:
            known = Conversion(self.header.names, self.roles, self.reading, self.dialect)
            self._conversion = known
        return known.batch(part, self.kinds)

    def content(self, part: Grid, row: int) -> Any:
        cells = (column[row].as_py() for column in part.table.columns)
        return dict(zip(self.header.names, cells, strict=False))

    def hold_nested(self, at: int) -> None:
        """Take note of a column of lists or objects, unless single values are wanted of it."""
        roles = self.roles
        is_feature = at in roles.features and self.kinds[at] != "text" and roles.may_be_words
        if not is_feature and at not in map(roles.fields.get, LIST_FIELDS):
            raise InvalidFile(
                f"The column {show(self.header.names[at])} holds lists or structs, but one value "
                "is wanted in each row. Flatten it, or leave it out with ignore=COLUMN."
            )
        self.kinds[at] = "nested"

    def has_label(self, part: Grid) -> arrow.Mask:
        """A mark for a missing value is no label, but among words "None" and "-" are classes."""
        reading, labelled = self.reading, np.ones(len(part), bool)
        if (at := self.roles.fields.get(outcome_field(reading))) is None:
            return labelled
        rows, others = part.others(at, ".")
        known = reading.labels or ()
        are_numbers = reading.labels is None

        def is_missing(cell: str) -> bool:
            if at in self.roles.categories or cell in known:
                return False
            return is_gap(cell) if are_numbers else cell.lower() in MISSING - {"none"}

        is_label = [not is_missing(cell) for cell in others.values]
        labelled[rows] = np.array([*is_label, False])[others.codes]
        return labelled

    def without_gaps(self, part: Grid) -> Grid:
        at = self.roles.fields.get(outcome_field(self.reading))
        if at is None or (labelled := self.has_label(part)).all():
            return part
        column = part.table.column(at)
        empty = pa.scalar(None if part.is_typed else "", column.type)
        column = pc.if_else(pa.array(labelled), column, empty)
        table = part.table.set_column(at, part.table.field(at), column)
        return Grid(table, part.places, part.nbytes, part.is_text, part.is_typed)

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

    def targets(self, part: Grid) -> Counter[Any]:
        at = self.roles.fields.get("y")
        return Counter() if at is None else self.counted(part, at)

    def counted(self, part: Grid, at: int) -> Counter[Any]:
        """How often each value occurs in a column, with numbers as numbers."""
        found: Counter[Any] = Counter()
        column = part.coded(at)
        are_names = at in self.roles.categories or part.holds_strings(at)
        counts = np.bincount(column.codes + 1)[1:].tolist()
        for cell, count in zip(column.values, counts, strict=True):
            numbers = () if are_names else (read_amount(cell, mark) for mark in ".,")
            number = next((one for one in numbers if one is not None), None)
            if number is not None or not is_gap(cell):
                is_code = cell.isdecimal() and len(cell) > 1 and cell[0] == "0"
                found[cell if number is None or is_code else number] += count
        return found

    def read_ignored_as_text(self) -> None:
        """As the session will have them read from now on, so that a row that is sent again is the
        same round."""
        for at, name in self.roles.features.items():
            is_ignored = self.declared.roles.get(name) == "ignore"
            if is_ignored and self.kinds[at] != "nested" and name not in self.reading.windowed:
                self.kinds[at] = "category"

    def kinds_told(self) -> list[str]:
        by_title: dict[str, list[str]] = {}
        for at, kind in self.kinds.items():
            if (name := self.roles.features.get(at)) is None:  # a ranking's lists
                continue
            role = "ignore" if name in self.reading.ignored else self.declared.roles.get(name)
            if title := _TITLES.get(role or self.shown_kind(at, kind)):
                by_title.setdefault(title, []).append(name)
        return [f"{title}: {show_all(names)}." for title, names in by_title.items()]

    def shown_kind(self, at: int, kind: str | None) -> str:
        return kind or "empty"

    def declare(self, found: Mapping[int, Role], dates: DateOrder | None = None) -> None:
        """Add these roles and those of the options, for columns that are new to the session."""
        roles, known = self.roles, self.reading.kind_of
        if not roles.may_be_words or self.reading.reads != "features":
            return
        told: dict[int, Role] = dict.fromkeys(sorted(roles.categories), "categories")
        told |= found
        named = {roles.features[at]: role for at, role in told.items() if at in roles.features}
        named |= {self.header.names[at]: "ignore" for at in roles.ignored}
        longest = self.reading.limits.max_id_length
        new = {name: r for name, r in named.items() if len(name) <= longest and not known(name)}
        self.declared = Declared({**new, **self.declared.roles}, self.declared.dates or dates)
