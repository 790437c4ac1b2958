"""Excel's workbooks (xlsx). One sheet is a table, read as the CSV that Excel would save of it."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO, Any

from regretless.errors import InvalidFile, Problem, show, show_all
from regretless.features.reading import Reading
from regretless.formats.faults import check_unpacked
from regretless.formats.options import FileOptions, Names, fold, refuse_other_options, split_names
from regretless.formats.table.grid import Grid
from regretless.formats.table.header import SAMPLE_RECORDS, header_among
from regretless.formats.table.records import Record
from regretless.formats.table.roles import expected_names
from regretless.formats.table.survey import chosen_decimal_mark
from regretless.formats.table.text_table import TABLE_OPTIONS, TextTable
from regretless.limits import Limits

_MOST_ROWS = 2**20  # of any sheet
_MOST_SHEETS = 20  # that are searched for the table
_CELL_BYTES = 8  # besides its text
_CELLS_AT_ONCE = 2**16
_FEWEST_ROWS = 64
_PADDED = re.compile("0{2,30}")  # the format that shows a postcode's leading zeros

# Of styles, validation rules and the like, none of which is read.
warnings.filterwarnings("ignore", module="openpyxl")


def is_workbook(file: IO[bytes]) -> bool:
    try:
        return "[Content_Types].xml" in zipfile.ZipFile(file).namelist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return False


def weigh(file: IO[bytes], limits: Limits) -> int:
    """The workbook's size once unpacked, unless that is over the limit. Nothing is unpacked."""
    if file.seek(0) == 0 and file.read(4) == b"\xd0\xcf\x11\xe0":
        raise InvalidFile("The workbook is an xls, or has a password. Save it as a plain xlsx.")
    with _refusing_damage():
        members = zipfile.ZipFile(file).infolist()
        # zipfile stops at the size that is stated, but only these methods unpack bit by bit.
        if {one.compress_type for one in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise ValueError("its compression is not deflate")
    nbytes = sum(member.file_size for member in members)
    limits.enforce("max_unpacked_bytes", nbytes, "Bytes of the workbook unpacked", "Save it as CSV")
    return nbytes


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (Problem, MemoryError):
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise
        cause = show(str(error) or type(error).__name__)
        raise InvalidFile(f"The workbook cannot be read: {cause}. Save it as xlsx.") from None


class Workbook(TextTable):
    """Reading a sheet is slow and its size is bounded, so its rows are kept once read."""

    def __init__(self, source: bytes | IO[bytes], options: FileOptions, reading: Reading) -> None:
        import openpyxl  # slow to import

        refuse_other_options(options, "a workbook", *TABLE_OPTIONS, "columns", "sheet")
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        weigh(file, reading.limits)
        with _refusing_damage():
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        # The numbers are written out here, so only those that were typed as text could differ.
        decimal = chosen_decimal_mark(options.decimal) or "."
        names, hints = split_names(options.columns), expected_names(options, reading)
        sheets = _candidates(book.worksheets, options.sheet)
        sheet, first, records = _first_with(sheets, hints, decimal, reading.limits)
        others = [one.title for one in _candidates(book.worksheets, None) if one is not sheet]
        self._choice = (sheet.title, others) if others and not options.sheet else None
        header = header_among(first, ",", names, hints, first_row=1)
        super().__init__(header, options, reading, usual_decimal=decimal)
        self._read: list[Grid] = []
        self._unread = self._below_the_header(chain(first, records))

    def notes(self) -> list[str]:
        if self._choice is None:
            return super().notes()
        title, others = self._choice
        choice = f"The sheet {show(title)} is read. For {show_all(others)}, use sheet=NAME."
        return [choice, *super().notes()]

    def grids(self) -> Iterator[Grid]:
        yield from list(self._read)
        for grid in self._unread:
            self._read.append(grid)
            yield grid

    def _below_the_header(self, records: Iterator[Record]) -> Iterator[Grid]:
        header, nbytes = self.header, 0
        width = len(header.names)
        rows = (
            (line, header.fitted(line, cells + [""] * (width - len(cells))))
            for line, cells in records
            if line >= header.first_row and cells != header.cells
        )
        while some := list(islice(rows, max(_CELLS_AT_ONCE // width, _FEWEST_ROWS))):
            nbytes += _CELL_BYTES * width * len(some)
            check_unpacked(self.reading.limits, nbytes)
            yield Grid.of_rows([cells for _, cells in some], width, [line for line, _ in some])


def _candidates(sheets: list[Any], wanted: str | None) -> list[Any]:
    """The sheet that is named or numbered from 1, or else all that are not hidden."""
    if not wanted:
        return [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    by_name = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
    by_name |= {sheet.title: sheet for sheet in sheets}
    if (name := Names(by_name).find(wanted)) is None:
        titles = show_all(sheet.title for sheet in sheets)
        raise InvalidFile(f"There is no sheet {show(wanted)}. The sheets are {titles}.")
    return [by_name[name]]


def _first_with(
    sheets: list[Any], hints: set[str], decimal: str, limits: Limits
) -> tuple[Any, list[Record], Iterator[Record]]:
    """The sheet to read, its first rows, and the rest: the first that holds an expected name, or
    else the first that has a table and not just a few notes."""
    best, best_fit = None, (False, False)
    for sheet in sheets[:_MOST_SHEETS]:
        records = _records(sheet, decimal, limits)
        first = list(islice(records, SAMPLE_RECORDS))
        is_expected = not hints or any(fold(cell) in hints for _, cells in first for cell in cells)
        fit = is_expected, sum(len(cells) > 1 for _, cells in first) > 1
        if first and (best is None or fit > best_fit):
            best, best_fit = (sheet, first, records), fit
        if all(best_fit):
            break
    if best is None:
        raise InvalidFile("The file holds no rounds.")
    return best


def _records(sheet: Any, decimal: str, limits: Limits) -> Iterator[Record]:
    """Each row that is not blank, without the empty cells at its end."""
    nbytes = 0
    with _refusing_damage():
        sheet.reset_dimensions()  # some programs state them wrongly
        for line, row in enumerate(sheet.iter_rows(), 1):
            if line > _MOST_ROWS:
                raise ValueError("it has more rows than a sheet can")
            cells = ["" if cell.value is None else _text(cell, decimal) for cell in row]
            # A shared string, or a cell far to the right, takes far more here than in the file.
            nbytes += _CELL_BYTES * len(cells) + sum(map(len, cells))
            check_unpacked(limits, nbytes)
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells


def _text(cell: Any, decimal: str) -> str:
    value = cell.value
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, datetime.datetime):
        shows_clock = value.time() != datetime.time() or "h" in cell.number_format.lower()
        return value.isoformat() if shows_clock else value.date().isoformat()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if type(value) is int and _PADDED.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return str(value).lower().replace(".", decimal)
