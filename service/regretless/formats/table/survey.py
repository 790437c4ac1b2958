"""What a column of text holds, gathered grid by grid in bounded space."""

from collections.abc import Iterable

import numpy as np

from regretless.errors import InvalidFile, show
from regretless.features.cells import shape_of
from regretless.formats.faults import at_line
from regretless.formats.table import arrow
from regretless.formats.table.grid import Grid, first_rows

_DISTINCT_KEPT = 32
_FIRST_ROWS = 64  # as a rule these show all that a column's plain numbers have to show
_MARKS = {".": ".", "point": ".", ",": ",", "comma": ","}


class Survey:
    """`first` has the line and the text of the first cell of each shape that matters."""

    def __init__(self) -> None:
        self.first: dict[str, tuple[int, str]] = {}
        self.words = 0
        self.numbers = 0
        self._distinct_words: set[str] = set()
        self._distinct_numbers: set[str] = set()

    def add(self, grid: Grid, at: int) -> None:
        # The findings are the same with either mark; the right one leaves fewer cells to Python.
        with_commas = "comma" in self.first or "," in "".join(grid.glance(at))
        decimal = "," if with_commas and "point" not in self.first else "."
        plain = np.flatnonzero(~np.isnan(grid.numbers(at, decimal)))
        self.numbers += len(plain)
        for rows in (plain[:_FIRST_ROWS], plain[_FIRST_ROWS:]):
            if len(rows):
                self._add_plain(grid, at, rows, decimal)
        rows, others = grid.others(at, decimal)
        if others.values:
            counts = np.bincount(others.codes + 1)[1:].tolist()
            lines = grid.places[rows[first_rows(others)]].tolist()
            for cell, line, count in zip(others.values, lines, counts, strict=True):
                self._add_cell(cell, line, count)

    def _add_plain(self, grid: Grid, at: int, rows: np.ndarray, decimal: str) -> None:
        """Look for variety, and for the first cells that have the decimal mark."""
        if len(self._distinct_numbers) < _DISTINCT_KEPT:
            distinct = grid.texts(at, rows).unique()[:_DISTINCT_KEPT]
            self._distinct_numbers.update(distinct.to_pylist())
        if ("point" if decimal == "." else "comma") in self.first:
            return
        rows = rows[arrow.matches(grid.texts(at, rows), f"[{decimal}]")]
        if len(rows):
            texts = grid.texts(at, rows)
            grouped = arrow.matches(texts, f"^[-+]?[1-9][0-9]{{0,2}}[{decimal}][0-9]{{3}}$")
            for found in {int(grouped.argmax()), int(grouped.argmin())}:
                self._add_cell(texts[found].as_py(), int(grid.places[rows[found]]), 0)

    def _add_cell(self, cell: str, line: int, count: int) -> None:
        shape = shape_of(cell)
        if shape not in self.first or line < self.first[shape][0]:
            self.first[shape] = line, cell
        if shape == "word":
            self.words += count
            distinct = self._distinct_words
        elif shape != "missing":
            self.numbers += count
            distinct = self._distinct_numbers
        else:
            return
        if len(distinct) < _DISTINCT_KEPT:
            distinct.add(cell)

    @property
    def mostly_words(self) -> bool:
        """Variety counts too: numbers with "unknown" in most rows are still numbers."""
        variety = len(self._distinct_words)
        varied = variety == _DISTINCT_KEPT or variety > len(self._distinct_numbers)
        return self.words > self.numbers and varied

    @property
    def only_words(self) -> bool:
        return set(self.first) == {"word"} and not self.numbers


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
    if f"{doubtful}_or_group" in first:
        line, cell = first[f"{doubtful}_or_group"]
        raise at_line(
            line,
            f"the {doubtful} in {show(cell)} could mark decimals or thousands. "
            "Name the decimal mark with decimal=point or decimal=comma.",
        )
    return _MARKS[likely] if f"{likely}_or_group" in first else None
