"""CSV and TSV. A table is surveyed, which settles how each column is read, and then converted."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import tee

from regretless.errors import show
from regretless.inputs.batch import Batch
from regretless.inputs.formats.context import FileOptions, Reading
from regretless.inputs.formats.faults import at_line, check_size
from regretless.inputs.formats.options import join_names, refuse_other_options
from regretless.inputs.formats.table.conversion import NUMBER_FIELDS, Conversion, not_a_number
from regretless.inputs.formats.table.grid import Grid
from regretless.inputs.formats.table.header import find_header, in_unnamed_column
from regretless.inputs.formats.table.roles import assign_roles, declared_kind, expected_names
from regretless.inputs.formats.table.splitting import read_grids
from regretless.inputs.formats.table.survey import Survey, chosen_decimal_mark, find_decimal_mark
from regretless.inputs.formats.text import Block, Line, lines_of


def read_table(
    blocks: Iterable[Block], delimiter: str, options: FileOptions, reading: Reading
) -> Batch:
    start, blocks = tee(blocks)
    table = Table(lines_of(start), delimiter, options, reading)
    del start  # or it would keep every block
    features = table.roles.features
    grids: list[Grid] = []
    rows = 0
    for grid in table.grids(blocks):
        grids.append(grid)
        rows += len(grid)
        check_size(reading.limits, rows)
    if not rows:
        return Batch(0, {})
    grid = Grid.joined(grids)
    if rows * len(features) > reading.limits.max_batch_values:
        check_size(reading.limits, rows, sum(int(grid.filled(at).sum()) for at in features))
    table.survey(grid)
    table.settle()
    return table.convert(grid)


class Table:
    """How a file's columns are read.

    `survey` and `settle` may be called again with later rows: what is settled stays so.
    """

    def __init__(
        self, lines: Iterable[Line], delimiter: str, options: FileOptions, reading: Reading
    ) -> None:
        used = ("target", "ignore", "columns", "map", "categories", "delimiter", "decimal")
        refuse_other_options(options, "a table", *used)
        self.options = options
        self.reading = reading
        hints = expected_names(options, reading)
        self.header = find_header(lines, delimiter, options, hints, reading.limits)
        self.roles = roles = assign_roles(self.header, options, reading)
        self.decimal = chosen_decimal_mark(options.decimal)
        self.kinds = {at: declared_kind(roles, at, reading) for at in roles.features}
        surveyed = [at for at, kind in self.kinds.items() if kind in (None, "number")]
        surveyed += [at for field, at in roles.fields.items() if field != "id"]
        self.surveys = {at: Survey() for at in surveyed}
        self._conversion: Conversion | None = None
        self._converted_under = reading, ""

    def grids(self, blocks: Iterable[Block]) -> Iterator[Grid]:
        return read_grids(blocks, self.header, self.reading.limits)

    def survey(self, grid: Grid) -> None:
        for at, survey in self.surveys.items():
            survey.add(grid, at)
        for at in self.roles.unnamed:
            if (filled := grid.filled(at)).any():
                row = int(filled.argmax())
                raise grid.fault(row, in_unnamed_column(grid.texts(at)[row].as_py(), at))

    def settle(self) -> None:
        """Decide each column's kind, and the decimal mark."""
        for at, kind in self.kinds.items():
            if kind is None and self._holds_categories(at):
                self.kinds[at] = "category"
            elif kind != "category" and at in self.surveys:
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

    def settled_options(self) -> FileOptions:
        """Options under which any run of these records, as plain CSV, is read as it is here."""
        mixed = [
            at
            for at, kind in self.kinds.items()
            if kind == "category" and at in self.surveys and not self.surveys[at].only_words
        ]
        labels = [self.roles.fields["y"]] if "y" in self.roles.fields else []
        declared = sorted({*self.roles.categories, *mixed, *labels})
        return replace(
            self.options,
            categories=join_names(self.header.names[at] for at in declared) or None,
            delimiter=",",
            decimal=self.decimal or ".",
        )

    def convert(self, grid: Grid) -> Batch:
        settled = self.reading, self.decimal or "."
        if self._conversion is None or settled != self._converted_under:
            self._conversion = Conversion(self.header.names, self.roles, *settled)
            self._converted_under = settled
        return self._conversion.batch(grid, self.kinds)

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
