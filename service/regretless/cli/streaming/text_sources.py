"""Sources for the formats that are text: what they share, and NDJSON and LIBSVM."""

import re
import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regretless.cli.streaming.origin import PipedText, Text
from regretless.cli.streaming.source import Piece, Request, Selection, Source, rows_within
from regretless.inputs.batch import Batch
from regretless.inputs.formats import CSV, LIBSVM, NDJSON, FileOptions, Reading
from regretless.inputs.formats.json.ndjson import read_ndjson
from regretless.inputs.formats.libsvm import read_libsvm
from regretless.inputs.formats.options import outcome_field
from regretless.inputs.formats.table import arrow
from regretless.inputs.formats.table.grid import Grid
from regretless.inputs.formats.text import Block

HEAD_BYTES = 4 * 2**20
_LINGER_SECONDS = 1.0
_LIBSVM_LINE = re.compile(r"\s*+[^\s,;]++\s++(?:qid|[0-9]++):[-+.0-9]")


def guess_media_type(text: Text) -> str:
    lines = (line[:1000].strip() for _, line in islice(text.start(), 200))
    sample = [line for line in lines if line and not line.startswith("#")]
    if sample and sample[0].lstrip("[")[:1] in ("{", ""):
        return NDJSON
    if 2 * sum(1 for line in sample if _LIBSVM_LINE.match(line)) > sum(" " in s for s in sample):
        return LIBSVM
    return CSV


class TextSource(Source[Grid]):
    """A file, or a pipe whose start is kept so that it can be read again."""

    def __init__(self, text: Text, reading: Reading, selection: Selection) -> None:
        super().__init__(reading, selection)
        self._text = text
        self._head: list[Grid] = []
        self._rest: Iterator[Grid] = iter(())
        self._deadline = 0.0
        if isinstance(text, PipedText):
            self._rest = map(self._selected, self._read())
            if selection.shuffle is None:
                self._read_head(text.first_deadline)
            else:
                self._head = list(self._rest)

    def later_pieces(self) -> Iterator[Piece]:
        self._deadline = time.monotonic() + _LINGER_SECONDS
        for start, grid in self._cut(self._rest, sum(map(len, self._head)), self._is_quiet):
            if start >= self.selection.skip:
                self._arrived(grid)
                yield self._piece(grid)
            self._deadline = time.monotonic() + _LINGER_SECONDS

    def _read_head(self, deadline: float) -> None:
        self._deadline = deadline
        room = HEAD_BYTES
        for grid in self._rest:
            if not len(grid) and not self._head:
                continue
            rows = rows_within(grid, room)
            self._head.append(grid.take(slice(rows)))
            room -= self._head[-1].nbytes
            if rows <= len(grid) or self._is_quiet():
                self._rest = chain([grid.take(slice(rows, None))], self._rest)
                self.is_whole = False
                return

    def _is_quiet(self) -> bool:
        return self._text.is_quiet_until(self._deadline)

    def _read_first(self) -> Iterable[Grid]:
        return self._head if self._text.is_pipe else super()._read_first()

    def _read(self) -> Iterator[Grid]:
        return self._grids(self._text.blocks())

    def _arrived(self, grid: Grid) -> None:
        """Take note of rows from past the start of a pipe."""

    @abstractmethod
    def _grids(self, blocks: Iterable[Block]) -> Iterator[Grid]: ...


class LineSource(TextSource):
    """NDJSON and LIBSVM, in which each line stands alone. A grid's one column holds the lines."""

    def __init__(
        self,
        text: Text,
        media_type: str,
        options: FileOptions,
        reading: Reading,
        selection: Selection,
    ) -> None:
        self._media_type = media_type
        self._options = options
        super().__init__(text, reading, selection)

    def _grids(self, blocks: Iterable[Block]) -> Iterator[Grid]:
        filled = "^[^#]" if self._media_type == LIBSVM else "^."
        for block in blocks:
            data = block.text.encode()
            lines = pc.split_pattern(arrow.from_text(data), "\n").flatten()
            rows = np.flatnonzero(arrow.matches(pc.utf8_ltrim_whitespace(lines), filled))
            table = pa.table([lines.take(arrow.from_rows(rows))], ["line"])
            yield Grid(table, block.first + rows, len(data))

    def _has_label(self, part: Grid) -> arrow.Mask:
        if self._media_type == LIBSVM:
            return arrow.matches(part.texts(0), r"^\s*[^\s:]+(?:\s|$)")
        outcomes = self._batch(part).cells(outcome_field(self.reading))
        return np.array([outcome is not None for outcome in outcomes])

    def _batch(self, part: Grid) -> Batch:
        read = read_libsvm if self._media_type == LIBSVM else read_ndjson
        lines = zip(part.places.tolist(), part.texts(0).to_pylist(), strict=True)
        return read(lines, self._options, self.reading)

    def _request(self, part: Grid) -> Request:
        body = "\n".join(part.texts(0).to_pylist()).encode()
        return Request(body, self._media_type, self._options, lambda n: int(part.places[n - 1]))
