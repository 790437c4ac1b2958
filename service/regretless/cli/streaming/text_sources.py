"""Sources for the formats that are text."""

import re
import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Generic, TypeVar

from regretless.cli.streaming.origin import PipedText, Text
from regretless.cli.streaming.source import PIECE_BYTES, Piece, Request, Source
from regretless.errors import InvalidConfig, show, show_all
from regretless.inputs.batch import Batch
from regretless.inputs.formats import CSV, LIBSVM, NDJSON, TSV, FileOptions, Reading
from regretless.inputs.formats.json.ndjson import read_ndjson
from regretless.inputs.formats.libsvm import read_libsvm
from regretless.inputs.formats.options import join_names
from regretless.inputs.formats.table.reader import Table
from regretless.inputs.formats.table.records import Record
from regretless.inputs.formats.text import Line

HEAD_BYTES = 4 * 2**20
_LINGER_SECONDS = 1.0
_LIBSVM_LINE = re.compile(r"\s*+[^\s,;]++\s++(?:qid|[0-9]++):[-+.0-9]")
_WORDS_OF_PROSE = 5

Item = TypeVar("Item", Line, Record)


def guess_media_type(text: Text) -> str:
    lines = (line[:1000].strip() for _, line in islice(text.start(), 200))
    sample = [line for line in lines if line and not line.startswith("#")]
    if sample and sample[0].lstrip("[")[:1] in ("{", ""):
        return NDJSON
    if 2 * sum(1 for line in sample if _LIBSVM_LINE.match(line)) > sum(" " in s for s in sample):
        return LIBSVM
    return CSV


class _TextSource(Source, Generic[Item]):
    """An item is one round, with its line."""

    def __init__(self, text: Text) -> None:
        self._text = text
        self._head: list[Item] = []
        self._rest: Iterator[Item] = iter(())
        if isinstance(text, PipedText):
            self._rest = self._items(text.lines())
            self._head, self.is_whole = self._take(
                self._rest, None, HEAD_BYTES, text.first_deadline
            )

    def first_pieces(self, rows: int, skip: int = 0) -> Iterator[Piece]:
        items = islice(self._first_items(), skip, None)
        while group := self._take(items, rows, PIECE_BYTES, None)[0]:
            yield self._piece(skip, group)
            skip += len(group)

    def later_pieces(self, rows: int, skip: int = 0) -> Iterator[Piece]:
        start = max(skip, len(self._head))
        items = islice(self._rest, start - len(self._head), None)
        while group := self._take(items, rows, PIECE_BYTES, time.monotonic() + _LINGER_SECONDS)[0]:
            self._arrived(group)
            yield self._piece(start, group)
            start += len(group)

    def _first_items(self) -> Iterator[Item]:
        return iter(self._head) if self._text.is_pipe else self._items(self._text.lines())

    def _take(
        self, items: Iterator[Item], rows: int | None, size: int, deadline: float | None
    ) -> tuple[list[Item], bool]:
        """The next items, and whether they were the last."""
        group: list[Item] = []
        for item in items:
            group.append(item)
            size -= self._size(item)
            if (
                size <= 0
                or len(group) == rows
                or (deadline and self._text.is_quiet_until(deadline))
            ):
                return group, False
        return group, True

    def _piece(self, start: int, group: list[Item]) -> Piece:
        return Piece(start, len(group), partial(self._batch, group), partial(self._request, group))

    def _arrived(self, group: list[Item]) -> None:
        """Take note of items from past the start of a pipe."""

    @abstractmethod
    def _items(self, lines: Iterable[Line]) -> Iterator[Item]: ...

    @abstractmethod
    def _size(self, item: Item) -> int: ...

    @abstractmethod
    def _batch(self, group: list[Item]) -> Batch: ...

    @abstractmethod
    def _request(self, group: list[Item]) -> Request: ...


class LineSource(_TextSource[Line]):
    """NDJSON and LIBSVM, in which each line stands alone."""

    def __init__(self, text: Text, media_type: str, options: FileOptions, reading: Reading) -> None:
        self._media_type = media_type
        self._options = options
        self.reading = reading
        super().__init__(text)

    def _items(self, lines: Iterable[Line]) -> Iterator[Line]:
        blank = ("", "#") if self._media_type == LIBSVM else ("",)
        return (line for line in lines if line[1].lstrip()[:1] not in blank)

    def _size(self, item: Line) -> int:
        return len(item[1])

    def _batch(self, group: list[Line]) -> Batch:
        read = read_libsvm if self._media_type == LIBSVM else read_ndjson
        return read(group, self._options, self.reading)

    def _request(self, group: list[Line]) -> Request:
        body = "\n".join(text for _, text in group).encode()
        return Request(body, self._media_type, self._options, [line for line, _ in group])


class TableSource(_TextSource[Record]):
    """CSV and TSV, sent as plain CSV with options that leave the server nothing to guess."""

    def __init__(self, text: Text, media_type: str, options: FileOptions, reading: Reading) -> None:
        self.reading = reading
        self._table = Table(text.start(), "\t" if media_type == TSV else ",", options, reading)
        super().__init__(text)
        self._table.survey(self._first_items())
        self._table.settle()

    def require_columns(self, text_fields: Iterable[str]) -> None:
        features = self._table.roles.features.values()
        for name in text_fields:
            if name not in features:
                raise InvalidConfig(
                    f"--text: there is no feature column {show(name)}; "
                    f"they are {show_all(features)}."
                )

    def notes(self) -> list[str]:
        table = self._table
        by_kind: dict[str | None, list[str]] = {}
        for at, kind in table.kinds.items():
            by_kind.setdefault(kind, []).append(table.roles.features[at])
        titles = {"number": "Numbers", "category": "Categories", "text": "Text"}
        notes = [f"{titles[k]}: {show_all(names)}." for k, names in by_kind.items() if k in titles]
        for at, survey in table.surveys.items():
            example = survey.first.get("word", (0, ""))[1]
            if table.kinds.get(at) == "category" and len(example.split()) >= _WORDS_OF_PROSE:
                name = table.header.names[at]
                notes.append(f"To learn from the words in {show(name)}, add --text {name}.")
        return notes

    def _arrived(self, group: list[Record]) -> None:
        self._table.reading = self.reading
        self._table.survey(group)
        self._table.settle()

    def _items(self, lines: Iterable[Line]) -> Iterator[Record]:
        return self._table.records(lines)

    def _size(self, item: Record) -> int:
        return len(item[1]) + sum(map(len, item[1]))

    def _batch(self, group: list[Record]) -> Batch:
        self._table.reading = self.reading
        return self._table.convert(group)

    def _request(self, group: list[Record]) -> Request:
        header = self._table.header
        options = self._table.settled_options()
        records = group if options.columns else [(header.line, header.names), *group]
        rows = [join_names(cells) for _, cells in records]
        lines: list[int] = []
        for (line, _), row in zip(records, rows, strict=True):
            lines += range(line, line + row.count("\n") + 1)
        return Request("\n".join(rows).encode(), CSV, options, lines)
