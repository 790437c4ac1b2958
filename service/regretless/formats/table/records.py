"""Lines to records of cells, for a table's first lines and for those that are not regular CSV.

No library would do: they refuse padding round a quoted cell or take its quotes for text, and they
cannot unquote a cell of TSV without also letting a stray quote swallow lines.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from regretless.errors import Problem
from regretless.formats.faults import at_line
from regretless.formats.text import Line
from regretless.limits import Limits

Record = tuple[int, list[str]]

MAX_COLUMNS = 100_000
WHITESPACE = "whitespace"  # as a delimiter: any run of spaces and tabs
_LONG_LINE = 2**16
_MAX_LINES_IN_TSV_CELL = 100
_WORD = re.compile(r'"(?:[^"]++|"")*+"(?![^ \t])|[^ \t]++')
_INSIDE_QUOTES = re.compile(r'(?:[^"]++|"")*+')
_OPENING_QUOTE = re.compile(r' *+"')


class Lines(Iterator[Line]):
    """Lines, some of which may be put back."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self._lines = iter(lines)
        self.put_back: list[Line] = []  # last first

    def __next__(self) -> Line:
        return self.put_back.pop() if self.put_back else next(self._lines)


def read_records(sample: Iterable[Line], delimiter: str, limits: Limits) -> Iterator[Record]:
    """Each record that is not blank."""
    lines = Lines(sample)
    width = 0
    for line in lines:
        lines.put_back.append(line)
        number, cells = read_record(lines, delimiter, width, limits)
        if any(cells):
            width = len(cells)
            yield number, cells


def read_record(lines: Lines, delimiter: str, width: int, limits: Limits) -> Record:
    """The line that the next record starts on, and its cells unpadded. `width` is the usual one."""
    number, text = next(lines)
    if delimiter == WHITESPACE:
        cells = [_unquote(word[0]) for word in islice(_WORD.finditer(text), MAX_COLUMNS + 1)]
    elif '"' not in text:
        cells = text.split(delimiter, MAX_COLUMNS)
    elif delimiter == "\t":
        cells = _split_tabs(number, text, lines, width, limits)
    else:
        cells = _split_tidy(text, delimiter) or _split_quoted(
            number, text, lines, delimiter, limits
        )
    if len(cells) > MAX_COLUMNS:
        raise at_line(number, f"it has over {MAX_COLUMNS:,} cells; use LIBSVM or npz.")
    return number, list(map(str.strip, cells))


def _split_tabs(number: int, text: str, lines: Lines, width: int, limits: Limits) -> list[str]:
    """Quotes enclose a tab or a line end only where, taken as text, they leave a ragged row."""
    cells = [_unquote(cell.strip()) for cell in text.split("\t", MAX_COLUMNS)]
    is_full = len(cells) == width
    if not width or (is_full and not cells[-1].startswith('"')):
        return cells
    taken: list[Line] = []

    def following() -> Iterator[Line]:
        for line in islice(lines, _MAX_LINES_IN_TSV_CELL):
            taken.append(line)
            if is_full and line[1].count("\t") >= width - 1:
                return
            yield line

    with suppress(Problem):
        quoted = _split_quoted(number, text, following(), "\t", limits)
        if len(quoted) == width:
            return quoted
    lines.put_back += reversed(taken)
    return cells


def _unquote(cell: str) -> str:
    """Spreadsheets and R quote whole cells in TSV."""
    if len(cell) > 1 and cell[0] == cell[-1] == '"' and _INSIDE_QUOTES.fullmatch(cell[1:-1]):
        return cell[1:-1].replace('""', '"')
    return cell


def _split_tidy(text: str, delimiter: str) -> list[str] | None:
    """A quick way through a record that is on one line and quoted by the book."""
    if delimiter in ",;|" and len(text) < _LONG_LINE:
        with suppress(csv.Error):
            return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True, strict=True))
    return None


def _split_quoted(
    number: int, text: str, more: Iterator[Line], delimiter: str, limits: Limits
) -> list[str]:
    cells: list[str] = []
    start = 0
    while start <= len(text) and len(cells) <= MAX_COLUMNS:
        quoted = None
        if opening := _OPENING_QUOTE.match(text, start):
            quoted, text, start = _read_quoted(number, text, opening.end(), more, limits)
        end = text.find(delimiter, start)
        end = len(text) if end < 0 else end
        if quoted is not None and text[start:end].strip():
            raise at_line(
                number,
                f"cell {len(cells) + 1} starts with a quote, and text follows the quote that "
                'closes it. Put the whole cell in quotes and write each quote inside it as "".',
            )
        cells.append(text[start:end] if quoted is None else quoted)
        start = end + 1
    return cells


def _read_quoted(
    number: int, text: str, start: int, more: Iterator[Line], limits: Limits
) -> tuple[str, str, int]:
    """A quoted cell, the line on which it ends, and the position after its closing quote."""
    parts: list[str] = []
    size = 0
    while inside := _INSIDE_QUOTES.match(text, start):
        parts.append(inside[0])
        if inside.end() < len(text):
            return "\n".join(parts).replace('""', '"'), text, inside.end() + 1
        size += len(text) + 1
        following = next(more, None)
        if following is None or size > limits.max_body_bytes:
            break
        text, start = following[1], 0
    raise at_line(number, "a quote opens a cell and is never closed. Close it or remove it.")
