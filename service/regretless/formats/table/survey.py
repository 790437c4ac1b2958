"""What a column of text holds, gathered grid by grid in bounded space."""

import re
from collections.abc import Iterable
from datetime import datetime

import numpy as np

from regretless.errors import InvalidFile, show
from regretless.features.cells import amount_of, shape_of
from regretless.features.dates import readings
from regretless.formats.faults import at_line
from regretless.formats.table import arrow
from regretless.formats.table.grid import Grid, first_rows

_DISTINCT_KEPT = 32
_SHAPE_OF_MARK = {".": "point", ",": "comma"}
_MARKS = {".": ".", "point": ".", ",": ",", "comma": ","}
_CODE = "^0[0-9]+$"
_MILLISECONDS = (946_684_800_000, 2_208_988_800_000)  # the years 2000 to 2039
_SERIAL_DATES = (32_874, 51_136)  # 1990 to 2039, in days since 1900
_LIKE_A_TIME = re.compile(r"(?i:time|date|when|epoch|created|updated|\b(ts|at|day)\b)|[a-z]At$")


class Survey:
    """`first` has the place and the text of the first cell of each sort that matters.

    The sorts are the shapes of `shape_of`, and these:
    code: a whole number with a leading zero. bracketed: a negative amount in brackets.
    money_with_point, money_with_comma: an amount of money such as $1.200 or $1,200.
    day-first, month-first, either: a date that only that order reads, or that both read unalike.
    clock: a date with a time of day. stray: a word that is no date.
    """

    def __init__(self) -> None:
        self.first: dict[str, tuple[int, str]] = {}
        self.units: dict[str, tuple[int, str]] = {}  # the first amount in each, and "" for none
        self.words = self.numbers = self.dates = self.rows = 0  # dates count as words too
        self._gaps = 0
        self._range = np.inf, -np.inf
        self._in_whole_seconds = True
        self._distinct_words: set[str] = set()
        self._distinct_numbers: set[str] = set()
        self._distinct_gaps: set[str] = set()

    def add(self, grid: Grid, at: int) -> None:
        self.rows += len(grid)
        # The findings are the same with either mark; the right one leaves fewer cells to Python.
        glance = grid.glance(at)
        with_commas = "comma" in self.first or "," in "".join(glance)
        decimal = "," if with_commas and "point" not in self.first else "."
        numbers = grid.numbers(at, decimal)
        plain = np.flatnonzero(~np.isnan(numbers))
        if len(plain):
            self.numbers += len(plain)
            self._add_sizes(grid, at, plain, numbers[plain] if len(plain) < len(grid) else numbers)
            seen = plain[: np.searchsorted(plain, len(glance))].tolist()
            self._add_glanced(glance, seen, grid, decimal)
            if len(seen) < len(plain):
                self._add_plain(grid, at, plain[len(seen) :], decimal)
        if len(plain) < len(grid):
            rows, others = grid.others(at, decimal)
            counts = np.bincount(others.codes + 1)[1:].tolist()
            places = grid.places[rows[first_rows(others)]].tolist()
            for cell, place, count in zip(others.values, places, counts, strict=True):
                self._add_cell(cell, place, count)

    def _add_sizes(self, grid: Grid, at: int, rows: np.ndarray, numbers: np.ndarray) -> None:
        low, high = self._range = (
            min(self._range[0], numbers.min()),
            max(self._range[1], numbers.max()),
        )
        if low >= _MILLISECONDS[0] and high < _MILLISECONDS[1]:
            self._in_whole_seconds &= not (numbers % 1000).any()
        if "" not in self.units and numbers.any():
            row = int(rows[(numbers != 0).argmax()])
            self.units[""] = int(grid.places[row]), grid.table.column(at)[row].as_py()

    def _add_glanced(self, cells: list[str], rows: list[int], grid: Grid, decimal: str) -> None:
        """The first plain numbers, one by one. As a rule they show all that there is to see, and
        for so few that is quicker than Arrow's functions."""
        if len(self._distinct_numbers) < _DISTINCT_KEPT:
            self._distinct_numbers.update(cells[row] for row in rows)
        for row in rows:
            if _SHAPE_OF_MARK[decimal] in self.first:
                return
            if decimal in (cell := cells[row]):
                self._note(shape_of(cell), int(grid.places[row]), cell)
            elif cell[0] == "0" and cell != "0" and cell.isdecimal():
                self._note("code", int(grid.places[row]), cell)

    def _add_plain(self, grid: Grid, at: int, rows: np.ndarray, decimal: str) -> None:
        """Look for variety, and for the first cells that have the decimal mark or a padding 0."""
        for some in (rows[:_DISTINCT_KEPT], rows[_DISTINCT_KEPT:]):  # the first may be enough
            if len(some) and len(self._distinct_numbers) < _DISTINCT_KEPT:
                distinct = grid.texts(at, some).unique()[:_DISTINCT_KEPT]
                self._distinct_numbers.update(distinct.to_pylist())
        if _SHAPE_OF_MARK[decimal] in self.first:
            return
        rows = rows[arrow.matches(grid.texts(at, rows), f"[{decimal}]|{_CODE}")]
        if len(rows):
            texts = grid.texts(at, rows)
            grouped = arrow.matches(texts, f"^[-+]?[1-9][0-9]{{0,2}}[{decimal}][0-9]{{3}}$")
            coded = arrow.matches(texts, _CODE)
            for found in {int(some.argmax()) for some in (grouped, coded, ~(grouped | coded))}:
                cell, place = texts[found].as_py(), int(grid.places[rows[found]])
                self._note("code" if coded[found] else shape_of(cell), place, cell)

    def _add_cell(self, cell: str, place: int, count: int) -> None:
        shape = shape_of(cell)
        if shape == "word":
            self.words += count
            distinct = self._distinct_words
            self._add_word(cell, place, count)
        elif shape in ("missing", "gap"):
            self._gaps += count
            distinct = self._distinct_gaps if shape == "gap" else set()
        else:
            self.numbers += count
            distinct = self._distinct_numbers
            self._range = -np.inf, np.inf
            if amount := amount_of(cell):
                if amount.digits.strip("-0.,"):  # nothing is the same in every unit
                    self.units[amount.unit] = min(
                        self.units.get(amount.unit, (place, cell)), (place, cell)
                    )
                if amount.is_bracketed:
                    self._note("bracketed", place, cell)
                if amount.unit not in ("", "%") and shape.endswith("_or_group"):
                    shape = f"money_with_{shape.removesuffix('_or_group')}"
        self._note(shape, place, cell)
        if len(distinct) < _DISTINCT_KEPT:
            distinct.add(cell)

    def _add_word(self, cell: str, place: int, count: int) -> None:
        day_first, month_first = readings(cell)
        if not (day_first or month_first):
            self._note("stray", place, cell)
            return
        self.dates += count
        if isinstance(day_first or month_first, datetime):
            self._note("clock", place, cell)
        if day_first != month_first:
            sort = "day-first" if not month_first else "either" if day_first else "month-first"
            self._note(sort, place, cell)

    def _note(self, sort: str, place: int, cell: str) -> None:
        if sort not in self.first or place < self.first[sort][0]:
            self.first[sort] = place, cell

    @property
    def mostly_dates(self) -> bool:
        return 2 * self.dates > self.words + self.numbers

    @property
    def only_whole_numbers(self) -> bool:
        sorts = self.first.keys() - {"whole", "code", "missing", "gap"}
        return bool(self.numbers) and not sorts and self.units.keys() <= {""}

    @property
    def holds_codes(self) -> bool:
        """Postcodes and product codes show by their leading zeros. Some may hold letters too."""
        has_fractions = not self.first.keys().isdisjoint(("point", "comma"))
        return "code" in self.first and not has_fractions

    @property
    def holds_marks(self) -> bool:
        """Whether it tells rows apart by nothing but marks, as stars or a dash beside blanks do."""
        has_blanks = self._gaps < self.rows
        return not (self.numbers or self.words) and len(self._distinct_gaps) + has_blanks > 1

    def holds_serial_dates(self, name: str) -> bool:
        """Whether these may be dates that lost their format, which a spreadsheet shows as days."""
        low, high = self._range
        fits = _SERIAL_DATES[0] <= low <= high < _SERIAL_DATES[1]
        return bool(fits and _LIKE_A_TIME.search(name.replace("_", " ")))

    def holds_milliseconds(self, name: str) -> bool:
        """Barcodes have 13 digits too, so the name or the round values must also suggest times."""
        low, high = self._range
        fits = self.only_whole_numbers and _MILLISECONDS[0] <= low and high < _MILLISECONDS[1]
        is_named = bool(_LIKE_A_TIME.search(name.replace("_", " ")))
        return fits and (is_named or (self._in_whole_seconds and low < high))

    @property
    def mostly_words(self) -> bool:
        """Variety counts too: numbers with "unknown" in most rows are still numbers."""
        variety = len(self._distinct_words)
        varied = variety == _DISTINCT_KEPT or variety > len(self._distinct_numbers)
        return self.words > self.numbers and varied


def chosen_decimal_mark(option: str | None) -> str | None:
    if option and option not in _MARKS:
        raise InvalidFile(f"decimal: {show(option)} must be point or comma.")
    return _MARKS.get(option or "")


def find_decimal_mark(surveys: Iterable[Survey], delimiter: str) -> str | None:
    """The decimal mark of these columns of numbers, or None if no number has one."""
    first: dict[str, tuple[int, str]] = {}
    for survey in surveys:
        for shape, seen in survey.first.items():
            first[shape] = min(seen, first.get(shape, seen))
    if "point" in first and "comma" in first:
        (earlier_line, earlier), (line, cell) = sorted((first["point"], first["comma"]))
        raise at_line(
            line,
            f"{show(cell)} and {show(earlier)} on line {earlier_line} have different decimal "
            "marks. Use one mark, or name a column that is not numbers with categories=COLUMN.",
        )
    if "point" in first or "comma" in first:
        return "." if "point" in first else ","
    # Only numbers such as 1,234 are left. Semicolons are used where the comma is the decimal mark.
    likely, doubtful = ("comma", "point") if delimiter == ";" else ("point", "comma")
    # Prices seldom have three decimals, so money suggests thousands.
    if f"money_with_{doubtful}" in first and f"money_with_{likely}" not in first:
        return _MARKS[likely]
    for sort, mark in ((f"{doubtful}_or_group", doubtful), (f"money_with_{likely}", likely)):
        if sort in first:
            line, cell = first[sort]
            raise at_line(
                line,
                f"the {mark} in {show(cell)} could mark decimals or thousands. "
                "Name the decimal mark with decimal=point or decimal=comma.",
            )
    return _MARKS[likely] if f"{likely}_or_group" in first else None
