"""Finding a table's delimiter and its header, from its first lines."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from regretless.errors import InvalidFile, Problem, show
from regretless.features.cells import shape_of
from regretless.formats.faults import at_line
from regretless.formats.options import FileOptions, fold, split_names
from regretless.formats.table.records import WHITESPACE, Record, read_records
from regretless.formats.text import Line
from regretless.limits import Limits

NO_HEADER = "If the file has no header, name its columns with columns=NAME,NAME,..."
ALIGNED = f"If spaces align the columns, use delimiter={WHITESPACE}."

_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 2**22
SAMPLE_RECORDS = 50
_DELIMITERS = "\t;,|"  # a tie goes to the first, as a comma may also be a decimal mark
_DECLARED_DELIMITER = re.compile('"?sep=(.)"?')  # Excel's way to name it


@dataclass(frozen=True)
class Header:
    """The columns of a table. A name may be empty.

    line: where the header is, or 0 if the file has none.
    first_row: the line from which the records are read: the header, if any, and then the rows.
    cells: the header as it is written.
    width: its number of cells, which counts empty ones at the end.
    """

    delimiter: str
    names: list[str]
    line: int
    first_row: int
    cells: list[str]
    width: int

    @classmethod
    def of_names(cls, delimiter: str, names: list[str], first_row: int = 1) -> "Header":
        return cls(delimiter, names, 0, first_row, names, len(names))

    @classmethod
    def of_record(cls, delimiter: str, names: list[str], record: Record) -> "Header":
        line, cells = record
        return cls(delimiter, names, line, line, cells[: len(names)], len(cells))

    def fitted(self, line: int, cells: list[str]) -> list[str]:
        """A record with exactly one cell for every name."""
        width = len(self.names)
        if len(cells) < width or (len(cells) > self.width and any(cells[width:])):
            raise at_line(line, self._ragged(cells))
        for at in range(width, len(cells)):
            if cells[at]:
                raise at_line(line, in_unnamed_column(cells[at], at))
        return cells[:width]

    def _ragged(self, cells: list[str]) -> str:
        found = len(cells)
        advice = "Give every row a cell for each column, empty if need be."
        if self.delimiter == " " or (found == 1 and len(cells[0].split()) == len(self.names)):
            advice += f" {ALIGNED}"
        elif found > len(self.names) and self.delimiter != "\t":
            held = "a space" if self.delimiter == WHITESPACE else show(self.delimiter)
            advice = f"Put quotes round a cell that holds {held}."
        counted = "1 cell" if found == 1 else f"{found} cells"
        return f"it has {counted}, but the table has {len(self.names)} columns. {advice}"


def in_unnamed_column(cell: str, at: int) -> str:
    return f"{show(cell)} is in column {at + 1}, which has no name. Name it in the header."


def find_header(
    lines: Iterable[Line], usual: str, options: FileOptions, hints: Collection[str], limits: Limits
) -> Header:
    """`usual` is the format's own delimiter; `hints` are folded names that a header may hold."""
    sample = _sample(lines)
    if not sample:
        raise InvalidFile("The file holds no rounds.")
    declared = _declares(sample[0])
    if declared:
        del sample[0]
    names = split_names(options.columns)
    delimiter = _chosen(options.delimiter) or declared or _sniff(sample, usual, names, limits)
    records = _first_records(sample, delimiter, limits)
    if not (records or names):
        next(read_records(sample, delimiter, limits), None)  # raises what is wrong, if anything
    return header_among(records, delimiter, names, hints, first_row=2 if declared else 1)


def header_among(
    records: list[Record], delimiter: str, names: list[str], hints: Collection[str], first_row: int
) -> Header:
    """The header among a table's first records, unless `names` are given and none repeats them."""
    if names:
        full = (record for record in records if len(_trimmed(record[1])) == len(names))
        line, cells = next(full, (0, []))
        repeats_names = list(map(fold, _trimmed(cells))) == list(map(fold, names))
        above_is_data = any(
            len(c) >= len(names) and sum(map(bool, c)) > 1 for n, c in records if n < line
        )
        if repeats_names and not above_is_data:
            return Header.of_record(delimiter, names, (line, cells))
        return Header.of_names(delimiter, names, first_row)
    if not records:
        raise InvalidFile("The file holds no rounds.")
    record = _header_record(records, hints)
    return Header.of_record(delimiter, _names(record[1]), record)


def _sample(lines: Iterable[Line]) -> list[Line]:
    sample: list[Line] = []
    size = 0
    for line in lines:
        if line[1].strip(" \t,;"):
            sample.append(line)
            size += len(line[1])
        if len(sample) == _SAMPLE_LINES or (size > _SAMPLE_CHARACTERS and len(sample) > 1):
            break
    return sample


def _declares(line: Line) -> str | None:
    match = _DECLARED_DELIMITER.fullmatch(line[1]) if line[0] == 1 else None
    return match[1] if match else None


def _chosen(option: str | None) -> str | None:
    delimiter = "\t" if option in ("tab", "\\t") else option
    if delimiter and delimiter != WHITESPACE and (len(delimiter) > 1 or delimiter in '"\r\n\0'):
        raise InvalidFile(f"delimiter: {show(option)} must be one character, tab or whitespace.")
    return delimiter


def _first_records(sample: list[Line], delimiter: str, limits: Limits) -> list[Record]:
    records: list[Record] = []
    with suppress(Problem):  # the sample may end inside a quote, or this be the wrong delimiter
        for record in islice(read_records(sample, delimiter, limits), SAMPLE_RECORDS):
            records.append(record)
    return records


def _sniff(sample: list[Line], usual: str, names: list[str], limits: Limits) -> str:
    """The delimiter that gives the greatest share of records one same width."""
    if len(names) == 1 or (usual == "\t" and any("\t" in text for _, text in sample)):
        return usual
    best, best_share = usual, 0.0
    for delimiter in _DELIMITERS:
        records = _first_records(sample, delimiter, limits)
        widths = Counter(len(cells) for _, cells in records if len(cells) > 1)
        agreeing = widths[len(names)] if names else max(widths.values(), default=0)
        share = agreeing / max(len(records), 1)
        if share > best_share and (delimiter == usual or share > 0.25):
            best, best_share = delimiter, share
    return best


def _header_record(records: list[Record], hints: Collection[str]) -> Record:
    """The first record that holds an expected name, or else the first that spans the table."""
    widths = Counter(len(_trimmed(cells)) for _, cells in records)
    width = max(widths, key=lambda found: (widths[found], found))
    hinted = None
    spanning = 0
    for record in records:
        line, cells = record
        names = _names(cells)
        spans = len(names) >= width and sum(map(bool, names)) >= min(width, 2)
        is_hinted = any(fold(name) in hints for name in names)
        if spans and is_hinted:
            hinted = record
            break
        hinted = hinted or (record if is_hinted else None)
        spanning += spans
        if spanning > 1 or (spans and width > 2 and any(map(_is_number, names))):
            break  # data has begun, and no header comes after data
    if hinted and not _all_numbers(hinted[1]):
        return hinted
    line, cells = next(record for record in records if len(_trimmed(record[1])) >= width)
    if any(map(_is_number, cells)) and not _counts_up(cells):
        number = next(filter(_is_number, cells))
        raise at_line(line, f"{show(number)} looks like data, not a column's name. {NO_HEADER}")
    return line, cells


def _names(cells: list[str]) -> list[str]:
    first, *rest = _trimmed(cells)
    return [first.removeprefix("# "), *rest]  # as numpy.savetxt writes a header


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _is_number(cell: str) -> bool:
    return shape_of(cell) not in ("word", "missing", "gap", "boolean")


def _all_numbers(cells: Sequence[str]) -> bool:
    return all(map(_is_number, filter(None, cells)))


def _counts_up(cells: list[str]) -> bool:
    """Whether these are the names that pandas gives to columns that have none."""
    names = list(filter(None, cells))
    return len(names) > 3 and names == list(map(str, range(len(names))))
