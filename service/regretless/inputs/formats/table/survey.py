"""What a column holds, gathered block by block in bounded space."""

from collections import Counter
from collections.abc import Iterable, Sequence

from regretless.errors import InvalidFile, show
from regretless.inputs.formats.faults import at_line
from regretless.inputs.formats.table.cells import read_plain_numbers, shape_of

_DISTINCT_KEPT = 32
_MARKS = {".": ".", "point": ".", ",": ",", "comma": ","}


class Survey:
    """`first` has the line and the text of the first cell of each shape that matters."""

    def __init__(self) -> None:
        self.first: dict[str, tuple[int, str]] = {}
        self.words = 0
        self.numbers = 0
        self._distinct_words: set[str] = set()
        self._distinct_numbers: set[str] = set()

    def add(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        filled = list(filter(None, cells))
        if len(self._distinct_numbers) == _DISTINCT_KEPT and self._are_usual_numbers(filled):
            self.numbers += len(filled)
            return
        for cell, count in Counter(cells).items():
            if not cell:
                continue
            shape = shape_of(cell)
            if shape not in self.first:
                self.first[shape] = lines[cells.index(cell)], cell
            if shape == "word":
                self.words += count
                distinct = self._distinct_words
            elif shape != "missing":
                self.numbers += count
                distinct = self._distinct_numbers
            else:
                continue
            if len(distinct) < _DISTINCT_KEPT:
                distinct.add(cell)

    def _are_usual_numbers(self, cells: Sequence[str]) -> bool:
        """Whether the cells are all numbers, with no decimal mark that is new here."""
        for shape in ("point", "comma"):
            if shape in self.first:
                return read_plain_numbers(cells, _MARKS[shape]) is not None
        joined = "".join(cells)
        return joined.isascii() and joined.isdigit()

    @property
    def mostly_words(self) -> bool:
        """Variety counts too: numbers with "unknown" in most rows are still numbers."""
        variety = len(self._distinct_words)
        varied = variety == _DISTINCT_KEPT or variety > len(self._distinct_numbers)
        return self.words > self.numbers and varied

    @property
    def only_words(self) -> bool:
        return set(self.first) == {"word"}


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
