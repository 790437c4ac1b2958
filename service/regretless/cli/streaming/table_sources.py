"""Sources for tables: CSV, TSV and Parquet."""

import io
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from regretless.cli.streaming.origin import Text
from regretless.cli.streaming.source import Request, Selection, Source
from regretless.cli.streaming.text_sources import TextSource
from regretless.errors import InvalidConfig, show, show_all
from regretless.inputs.batch import Batch
from regretless.inputs.formats import CSV, PARQUET, TSV, FileOptions, Reading
from regretless.inputs.formats.options import join_names, outcome_field
from regretless.inputs.formats.table import arrow
from regretless.inputs.formats.table.cells import MISSING
from regretless.inputs.formats.table.grid import Grid
from regretless.inputs.formats.table.parquet import Parquet
from regretless.inputs.formats.table.reader import Table
from regretless.inputs.formats.table.roles import Roles
from regretless.inputs.formats.text import Block

_KIND_TITLES = {"number": "Numbers", "category": "Categories", "text": "Text", "nested": "Nested"}
_ROWS_SEARCHED = 5000  # for codes among the numbers


class TableSource(TextSource):
    """CSV and TSV, sent as plain CSV with options that leave the server nothing to guess."""

    def __init__(
        self,
        text: Text,
        media_type: str,
        options: FileOptions,
        reading: Reading,
        selection: Selection,
    ) -> None:
        self._table = Table(text.start(), "\t" if media_type == TSV else ",", options, reading)
        self.roles = self._table.roles
        super().__init__(text, reading, selection)
        self._sample: list[Grid] = []
        for start, grid in self._first_parts():
            self._table.survey(grid)
            if start < _ROWS_SEARCHED:
                self._sample.append(grid)
        self._table.settle()

    def notes(self, times: set[str]) -> list[str]:
        return _kinds(self.roles, self._table.kinds, times)

    def warnings(self) -> list[str]:
        if not (self._sample and self.roles.may_be_words):
            return []
        sample, found = Grid.joined(self._sample), []
        for at, kind in self._table.kinds.items():
            texts = sample.texts(at)
            if kind == "number" and (padded := arrow.matches(texts, "^0[0-9]+$")).any():
                name, code = self._table.header.names[at], texts[int(padded.argmax())].as_py()
                found.append(
                    f"{show(name)} is read as amounts, but {show(code)} has a leading zero, as "
                    f"postcodes and product codes do. If they are codes, add --categories {name}."
                )
        return found

    def _arrived(self, grid: Grid) -> None:
        self._table.reading = self.reading
        self._table.survey(grid)
        self._table.settle()

    def _grids(self, blocks: Iterable[Block]) -> Iterator[Grid]:
        return self._table.grids(blocks)

    def _has_label(self, part: Grid) -> arrow.Mask:
        return _has_label(part, self.roles, self.reading)

    def _batch(self, part: Grid) -> Batch:
        self._table.reading = self.reading
        return self._table.convert(part)

    def _request(self, part: Grid) -> Request:
        options = self._table.settled_options()
        heading = "" if options.columns else join_names(self._table.header.names) + "\n"
        try:
            rows = _as_csv(part, "none")
        except pa.ArrowInvalid:  # a cell holds a comma, a quote or a line end
            rows = _as_csv(part, "needed")
        line_in_file = partial(self._line_in_file, part, heading.count("\n"))
        return Request(heading.encode() + rows, CSV, options, line_in_file)

    def _line_in_file(self, grid: Grid, heading_lines: int, line: int) -> int:
        if line <= heading_lines:
            return self._table.header.line
        breaks = (pc.count_substring(column, "\n") for column in grid.table.columns)
        spans = 1 + sum(arrow.to_numpy(counts, np.int32) for counts in breaks)
        return int(grid.places[np.searchsorted(np.cumsum(spans), line - heading_lines)])


class ParquetSource(Source[Grid]):
    """A Parquet file, sent as smaller ones."""

    def __init__(
        self, file: IO[bytes], options: FileOptions, reading: Reading, selection: Selection
    ) -> None:
        super().__init__(reading, selection)
        self._parquet = Parquet(file, options, reading)
        self._options = options
        self.roles = self._parquet.roles

    def notes(self, times: set[str]) -> list[str]:
        return _kinds(self.roles, self._parquet.kinds, times)

    def _read(self) -> Iterator[Grid]:
        return self._parquet.grids()

    def _has_label(self, part: Grid) -> arrow.Mask:
        return _has_label(part, self.roles, self.reading)

    def _batch(self, part: Grid) -> Batch:
        self._parquet.reading = self.reading
        return self._parquet.convert(part)

    def _request(self, part: Grid) -> Request:
        body = io.BytesIO()
        strings = [
            name for at, name in enumerate(part.table.column_names) if part.holds_strings(at)
        ]
        pyarrow.parquet.write_table(
            part.table, body, compression="none", use_dictionary=strings, write_statistics=False
        )
        return Request(body.getvalue(), PARQUET, self._options)


def require_columns(roles: Roles, option: str, names: Iterable[str]) -> None:
    features = roles.features.values()
    for name in names:
        if name not in features:
            raise InvalidConfig(
                f"{option}: there is no feature column {show(name)}; they are {show_all(features)}."
            )


def _as_csv(grid: Grid, quoting: str) -> bytes:
    body = io.BytesIO()
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(grid.table, body, options)
    return body.getvalue()


def _kinds(roles: Roles, kinds: Mapping[int, str | None], times: set[str]) -> list[str]:
    by_title: dict[str, list[str]] = {}
    for at, kind in kinds.items():
        if kind in _KIND_TITLES:
            name = roles.features[at]
            is_time = name in times and kind != "text"
            by_title.setdefault("Times" if is_time else _KIND_TITLES[kind], []).append(name)
    return [f"{title}: {show_all(names)}." for title, names in by_title.items()]


def _has_label(grid: Grid, roles: Roles, reading: Reading) -> arrow.Mask:
    """Which rows have an outcome. "None" is a common class, and so is any that is declared."""
    labelled = np.ones(len(grid), bool)
    if (at := roles.fields.get(outcome_field(reading))) is None:
        return labelled
    markers = MISSING if reading.labels is None else MISSING - {"none"}
    if at in roles.categories:
        markers = frozenset()
    rows, others = grid.others(at, ".")
    known = reading.labels or ()
    is_label = [cell.lower() not in markers or cell in known for cell in others.values]
    labelled[rows] = np.array([*is_label, False])[others.codes]
    return labelled
