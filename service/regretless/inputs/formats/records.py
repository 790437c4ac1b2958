"""Lines to records of cells.

The csv module would not do: its limit on a cell's size is global, it refuses padding after a
closing quote, and it cannot unquote a cell without also letting a stray quote swallow lines.
"""

import re
from collections.abc import Iterable, Iterator

from regretless.inputs.formats.faults import at_line
from regretless.inputs.formats.text import Line
from regretless.limits import Limits

Record = tuple[int, list[str]]

MAX_COLUMNS = 100_000
_INSIDE_QUOTES = re.compile(r'(?:[^"]++|"")*+')
_OPENING_QUOTE = re.compile(r' *+"')


def read_records(lines: Iterable[Line], delimiter: str, limits: Limits) -> Iterator[Record]:
    """Each record that is not blank, with the line that it starts on and its cells unpadded."""
    lines = iter(lines)
    for number, text in lines:
        if '"' not in text:
            cells = text.split(delimiter, MAX_COLUMNS)
        elif delimiter == "\t":
            cells = [_unquote(cell.strip()) for cell in text.split(delimiter, MAX_COLUMNS)]
        else:
            cells = _split_quoted(number, text, lines, delimiter, limits)
        if len(cells) > MAX_COLUMNS:
            raise at_line(number, f"it has over {MAX_COLUMNS:,} cells; use LIBSVM or npz.")
        cells = list(map(str.strip, cells))
        if any(cells):
            yield number, cells


def _unquote(cell: str) -> str:
    """Spreadsheets and R quote whole cells in TSV. Any other quote there is text."""
    if len(cell) > 1 and cell[0] == cell[-1] == '"' and _INSIDE_QUOTES.fullmatch(cell[1:-1]):
        return cell[1:-1].replace('""', '"')
    return cell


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
