"""A spreadsheet's totals, which are no rounds. A closing row is left out; subtotals are refused."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from regretless.errors import show
from regretless.features.cells import read_amount, shape_of
from regretless.features.dates import readings
from regretless.formats.table.grid import Grid

_TITLE = re.compile(
    r"(grand |overall )?(totals?|sum)\b.{0,30}|(gesamt|end)?(summe|ergebnis):?"
    r"|(gesamt|insgesamt|totale|totaal|totaux|somme|suma|razem|\u5408\u8a08|\u5408\u8ba1):?",
    re.IGNORECASE,
)
_MEAN = "(gesamt)?(average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|media|gemiddelde):?"
# Excel names a subtotal after its group, as in "North Total" or "North Average".
_ANY_TOTAL = re.compile(
    rf"(.{{1,80}} )?(sub[- ]?|sous[- ]|zwischen|teil)?({_TITLE.pattern}|{_MEAN})", re.IGNORECASE
)
_KEPT_BYTES = 4 * 2**20  # of the first rows, whose sums a closing row is compared with
_ROUNDING = 0.005  # the share by which a total may miss the sum of rounded cells
_FEWEST_ROWS = 3  # above totals that have no title
_SEARCHED_ROWS, _TITLE_COLUMNS = 10_000, 20  # the first, in which subtotals are looked for
_SEARCHED_GROUPS = 20


class Totals:
    """`left_out` has the place and the title of the row that `without` last dropped."""

    def __init__(self) -> None:
        self.left_out: tuple[int, str] | None = None

    def without(self, grids: Iterable[Grid]) -> Iterator[Grid]:
        """Only a row that looks like totals waits to see if it is the last, so a pipe flows."""
        kept: list[Grid] = []
        room, is_all, held = _KEPT_BYTES, True, None
        for grid in grids:
            if not len(grid):
                yield grid
                continue
            if held is not None:
                yield held[0]
            is_all = room > 0
            if is_all:
                kept.append(grid)
                room -= grid.nbytes
            _refuse_subtotals(grid, kept)
            title = _title_of_totals(grid, kept, is_all)
            held = None if title is None else (grid.take(slice(len(grid) - 1, None)), title)
            yield grid if held is None else grid.take(slice(len(grid) - 1))
        self.left_out = held and (int(held[0].places[0]), held[1])


def _refuse_subtotals(grid: Grid, kept: list[Grid]) -> None:
    """A table with subtotals ends in some total, so no other table pays for the search.

    Total is also a brand and Average a grade, so the first groups must bear out their titles.
    """
    last = [column[-1].as_py() for column in grid.table.columns]
    if not any(map(_ANY_TOTAL.fullmatch, last)):
        return
    first = Grid.joined(kept).take(slice(_SEARCHED_ROWS))
    for at in range(min(len(last), _TITLE_COLUMNS)):
        codes, values = first.coded(at)
        titles = [code for code, value in enumerate(values) if _ANY_TOTAL.fullmatch(value)]
        rows = np.flatnonzero(np.isin(codes, titles))[:_SEARCHED_GROUPS].tolist()
        if _are_subtotals(first, rows):
            title = show(values[codes[rows[0]]])
            raise first.fault(rows[0], f"{title} sums up the rows above it. Remove the subtotals.")


def _are_subtotals(grid: Grid, rows: list[int]) -> bool:
    """Whether two of these rows hold sums before any fails, or else all sum up their groups."""
    found: list[str | None] = []
    for before, row in pairwise([-1, *rows]):
        if before + 1 == row and found:  # a grand total, or a second line for the same group
            continue
        found.append(_summary(grid, before + 1, row))
        if found[-1] is None or found.count("sum") == 2:
            return found[-1] is not None
    return len(found) > 1 and set(found) != {"copy"}


def _summary(grid: Grid, start: int, row: int) -> Literal["sum", "mean", "copy"] | None:
    """What each amount in a row is of its column from `start`. A copy is of equal numbers."""
    group = grid.take(slice(start, row))
    cells = enumerate(column[row].as_py() for column in grid.table.columns)
    amounts = {at: cell for at, cell in cells if read_amount(cell, ".") or read_amount(cell, ",")}
    if start == row or not amounts:
        return None
    if all(_is_sum(cell, group, at, is_all=True) for at, cell in amounts.items()):
        return "sum"
    varies = False
    for at, cell in amounts.items():
        for decimal in ".,":
            mean, numbers = read_amount(cell, decimal), _numbers(group, at, decimal)
            numbers = numbers[group.filled(at)]
            with np.errstate(all="ignore"):
                if mean and len(numbers) and abs(mean - numbers.mean()) <= _ROUNDING * abs(mean):
                    varies |= bool(np.ptp(numbers) > 2 * _ROUNDING * abs(mean))
                    break
        else:
            return None
    return "mean" if varies else "copy"


def _title_of_totals(grid: Grid, kept: list[Grid], is_all: bool) -> str | None:
    """The title, perhaps empty, of the grid's last row if it holds totals.

    A title is not enough, since Total is also a brand. `kept` has the first rows, or `is_all`.
    """
    cells = [column[-1].as_py() for column in grid.table.columns]
    titled = next((at for at, cell in enumerate(cells) if _TITLE.fullmatch(cell)), None)
    if titled is None and cells[0]:
        return None
    above = Grid.joined(kept)
    above = above.take(slice(len(above) - 1)) if is_all else above
    sums = (_is_sum(cell, above, at, is_all) for at, cell in enumerate(cells) if cell)
    if titled is None:
        is_odd = len(above) >= _FEWEST_ROWS and above.filled(0).all()
        return "" if is_odd and all(sums) else None
    others = above.coded(titled).values
    is_out_of_place = bool(others) and all(
        any(readings(cell)) or shape_of(cell) != "word" for cell in others[:100]
    )
    return cells[titled] if is_out_of_place or (cells[titled] not in others and any(sums)) else None


def _is_sum(cell: str, above: Grid, at: int, is_all: bool) -> bool:
    """The decimal mark is not yet known, so either will do."""
    for decimal in ".,":
        total = read_amount(cell, decimal)
        numbers = _numbers(above, at, decimal) if total else np.empty(0)
        if total and np.count_nonzero(numbers) > 1:
            with np.errstate(all="ignore"):
                added = numbers.sum()
                is_near = abs(total - added) <= _ROUNDING * abs(total)
            if is_near if is_all else abs(total) >= max(abs(added), 2 * np.abs(numbers).max()):
                return True
    return False


def _numbers(grid: Grid, at: int, decimal: str) -> NDArray[np.float64]:
    numbers = np.nan_to_num(grid.numbers(at, decimal))
    rows, others = grid.others(at, decimal)
    amounts = [read_amount(cell, decimal) or 0.0 for cell in others.values]
    numbers[rows] = np.array([*amounts, 0.0])[others.codes]
    return numbers
