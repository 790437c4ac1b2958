"""Blocks of a table's text to columns of cells, by pyarrow's CSV parser.

That parser reads regular CSV: a record on each line, all of one width, quoted by the book. A block
that is anything else is read record by record. So is a very wide table, as the parser spends
kilobytes on each column.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from regretless.errors import Problem
from regretless.formats.faults import Reject
from regretless.formats.table import arrow
from regretless.formats.table.grid import FEWEST_ROWS, Grid
from regretless.formats.table.header import Header
from regretless.formats.table.records import Lines, read_record
from regretless.formats.text import Block, Line
from regretless.limits import Limits

_MOST_BYTES = 2**31 - 1
_WIDE = 1000  # columns
_MOST_GATHERED = 2**23  # characters


def read_grids(
    blocks: Iterable[Block], header: Header, limits: Limits, reject: Reject | None = None
) -> Iterator[Grid]:
    """The rows below the header, a block at a time, with exactly one cell for every name."""
    is_wide = len(header.names) > _WIDE
    blocks = _gathered(blocks) if is_wide else iter(blocks)
    waiting: deque[Line] = deque()
    lines = Lines(_drawn(waiting, blocks))
    for whole in blocks:
        block = _from_line(whole, header.first_row)
        if not block.length:
            continue
        grid = None if is_wide else _regular(block, header)
        # Blank rows are dropped, and so is the header, which files joined end to end repeat.
        if grid is None:
            waiting.extend(block.lines())
            yield _by_records(lines, waiting, header, limits, reject)
        else:
            yield _without(_without(grid, [""] * len(header.names)), header.cells)


def _gathered(blocks: Iterable[Block]) -> Iterator[Block]:
    """Fewer and longer blocks, for a table so wide that one holds only a few rows."""
    held = Block(0, 0, "")
    for block in blocks:
        held = Block(held.first or block.first, held.length + block.length, held.text + block.text)
        if held.length >= FEWEST_ROWS or len(held.text) >= _MOST_GATHERED:
            yield held
            held = Block(0, 0, "")
    if held.length:
        yield held


def _drawn(waiting: deque[Line], blocks: Iterator[Block]) -> Iterator[Line]:
    """The waiting lines, and those of further blocks only if a quoted cell runs on into them."""
    while waiting or (block := next(blocks, None)):
        if not waiting and block:
            waiting.extend(block.lines())
        yield waiting.popleft()


def _from_line(block: Block, line: int) -> Block:
    skipped = min(line - block.first, block.length)
    if skipped <= 0:
        return block
    return Block(line, block.length - skipped, block.text.split("\n", skipped)[-1])


def _regular(block: Block, header: Header) -> Grid | None:
    delimiter, width = header.delimiter, len(header.names)
    data = block.text.encode()
    if len(delimiter.encode()) > 1 or (b'"' in data and not _is_well_quoted(data, delimiter)):
        return None
    with suppress(pa.ArrowInvalid):
        table = _parse(data, delimiter, max(header.width, width))
        # Bytes past ASCII count as negative, and may be spaces too.
        blanks = np.count_nonzero(np.frombuffer(data, np.int8) <= ord(" "))
        separators = table.num_columns if delimiter <= " " else 1
        if blanks > block.length * separators or (delimiter <= " " and "\n\n" in f"\n{block.text}"):
            table = pa.table(list(map(pc.utf8_trim_whitespace, table.columns)), table.column_names)
        if not any(arrow.lengths(column).any() for column in table.columns[width:]):
            lines = np.arange(block.first, block.first + block.length)
            return Grid(table.select(range(width)), lines, len(data))
    return None


def _is_well_quoted(data: bytes, delimiter: str) -> bool:
    cell = f'(?:"(?:[^"\\n]|"")*"|[^"\\n{delimiter}]*)'
    pattern = f"^(?:{cell}[\\n{delimiter}])*$"
    return delimiter in ",;|\t" and bool(arrow.matches(arrow.from_text(data), pattern)[0])


def _by_records(
    lines: Lines, waiting: deque[Line], header: Header, limits: Limits, reject: Reject | None
) -> Grid:
    rows, places = [], []
    while waiting or lines.put_back:
        number, cells = read_record(lines, header.delimiter, header.width, limits)
        try:
            if any(cells) and (cells := header.fitted(number, cells)) != header.cells:
                rows.append(cells)
                places.append(number)
        except Problem as problem:
            if reject is None:
                raise
            reject(number, problem, cells)
    return Grid.of_rows(rows, len(header.names), places)


def _parse(data: bytes, delimiter: str, width: int) -> Any:
    names = list(map(str, range(width)))
    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=min(len(data) + 1, _MOST_BYTES), column_names=names
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(names, pa.string())
        ),
    )


def _without(grid: Grid, cells: list[str]) -> Grid:
    """The grid without the rows that have just these cells."""
    rows = np.arange(len(grid))
    for at, cell in enumerate(cells):
        texts = grid.texts(at, rows)
        alike = arrow.lengths(texts) == len(cell.encode())
        if cell and alike.any():
            alike &= arrow.to_mask(pc.starts_with(texts, cell))
        rows = rows[alike]
        if not len(rows):
            return grid
    return grid.take(np.delete(np.arange(len(grid)), rows))
