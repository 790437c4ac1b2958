"""CSV and TSV. A table is surveyed, which settles how each column is read, and then converted."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice

from regretless.errors import show
from regretless.inputs.batch import Batch
from regretless.inputs.formats.context import FileOptions, Reading
from regretless.inputs.formats.faults import at_line, check_size
from regretless.inputs.formats.options import join_names, refuse_other_options
from regretless.inputs.formats.table.conversion import (
    NUMBER_FIELDS,
    Block,
    Conversion,
    not_a_number,
)
from regretless.inputs.formats.table.header import find_header
from regretless.inputs.formats.table.records import Record
from regretless.inputs.formats.table.roles import assign_roles, expected_names
from regretless.inputs.formats.table.survey import Survey, chosen_decimal_mark, find_decimal_mark
from regretless.inputs.formats.text import Line

_BLOCK_CELLS = 2**14


def read_table(
    lines: Callable[[], Iterable[Line]], delimiter: str, options: FileOptions, reading: Reading
) -> Batch:
    """Reads the lines twice, so that limits are met before any row is kept."""
    table = Table(lines(), delimiter, options, reading)
    rows = values = 0
    for block in table.blocks(table.records(lines())):
        rows += len(block)
        values += sum(len(cells) - cells.count("") for _, cells in block)
        check_size(reading.limits, rows, values - rows * table.other_columns)
        table.survey(block)
    table.settle()
    return table.convert(table.records(lines()))


class Table:
    """`survey` and `settle` may be called again with later records: what is settled stays so."""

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
        self.other_columns = len(self.header.names) - len(roles.features)
        self.decimal = chosen_decimal_mark(options.decimal)
        self.kinds = {at: self._declared_kind(at) for at in roles.features}
        surveyed = [at for at, kind in self.kinds.items() if kind in (None, "number")]
        surveyed += [at for field, at in roles.fields.items() if field != "id"]
        self.surveys = {at: Survey() for at in surveyed}
        self._conversion: Conversion | None = None
        self._converted_under = reading, ""

    def records(self, lines: Iterable[Line]) -> Iterator[Record]:
        return self.header.records(lines, self.reading.limits)

    def blocks(self, records: Iterable[Record]) -> Iterator[list[Record]]:
        records = iter(records)
        while block := list(islice(records, max(_BLOCK_CELLS // len(self.header.names), 16))):
            yield block

    def survey(self, records: Iterable[Record]) -> None:
        for lines, columns in map(_transposed, self.blocks(records)):
            for at, survey in self.surveys.items():
                survey.add(columns[at], lines)
            for at in self.roles.unnamed:
                for line, cell in zip(lines, columns[at], strict=True):
                    if cell:
                        raise at_line(
                            line, f"{show(cell)} is in column {at + 1}, which has no name."
                        )

    def settle(self) -> None:
        """Decide each column's kind, and the decimal mark."""
        for at, kind in self.kinds.items():
            if kind is None and self.surveys[at].mostly_words:
                self.kinds[at] = "category"
            elif kind != "category" and at in self.surveys:
                if stray := self.surveys[at].first.get("word"):
                    raise not_a_number(*stray, self.header.names[at], self.roles.may_be_words)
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

    def convert(self, records: Iterable[Record]) -> Batch:
        settled = self.reading, self.decimal or "."
        if self._conversion is None or settled != self._converted_under:
            self._conversion = Conversion(self.header.names, self.roles, *settled)
            self._converted_under = settled
        return self._conversion.batch(map(_transposed, self.blocks(records)), self.kinds)

    def _declared_kind(self, at: int) -> str | None:
        name = self.roles.features[at]
        if self.reading.reads in ("votes", "point"):
            return self.reading.reads
        if not self.roles.may_be_words:
            return "number"
        if name in self.reading.text:
            return "text"
        return "category" if at in self.roles.categories else self.reading.kind_of(name)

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


def _transposed(block: list[Record]) -> Block:
    return [line for line, _ in block], list(zip(*(cells for _, cells in block), strict=True))
