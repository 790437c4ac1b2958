"""Opening FILE: a file that can be read again or a pipe that cannot, and its format."""

import gzip
import io
import os
import queue
import re
import stat
import sys
import tempfile
import threading
import time
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import IO, Any

from regretless.errors import InvalidFile, Problem, show
from regretless.features.bodies import parse_json
from regretless.fields import VERBS
from regretless.formats import (
    CSV,
    JSON_ARRAY,
    LIBSVM,
    NDJSON,
    NPZ,
    PARQUET,
    TABLE_TYPES,
    TSV,
    XLSX,
    FileOptions,
    Reading,
    open_reader,
    open_table,
)
from regretless.formats.faults import Reject
from regretless.formats.lines import Log
from regretless.formats.npz.archive import Archive
from regretless.formats.options import default_vector
from regretless.formats.reader import Reader
from regretless.formats.table.roles import REMAINING
from regretless.formats.table.workbook import is_workbook
from regretless.formats.text import BLOCK_BYTES, Block, Line, Text, lines_of
from regretless.limits import Limits

FORMATS = {
    "csv": CSV,
    "tsv": TSV,
    "ndjson": NDJSON,
    "libsvm": LIBSVM,
    "npz": NPZ,
    "parquet": PARQUET,
    "xlsx": XLSX,
    "json": JSON_ARRAY,
}
_ENDINGS = FORMATS | {"tab": TSV, "jsonl": NDJSON, "svm": LIBSVM, "pq": PARQUET, "xlsm": XLSX}
del _ENDINGS["json"]  # NDJSON is often named so too
# Not a date with a time of day, which would also pass for a label and a feature.
_LIBSVM_LINE = re.compile(r"\s*+(?!(?:[0-9]+[-/.]){2})[^\s,;]++\s++(?:qid|[0-9]++):[-+.0-9]")
_CALL = re.compile(rf'"verb"\s*:\s*"(?:{"|".join(VERBS)})"')
_QUEUED_BLOCKS = 16
_START_LINES = 250
_START_CHARACTERS = 2**22
_FIRST_WAIT_SECONDS = 5.0


class Origin:
    """A path, or `-` for standard input. Gzip is recognised by its content."""

    def __init__(self, path: str, stack: ExitStack) -> None:
        self.name = "standard input" if path == "-" else path
        self._stack = stack
        with self._reading():
            self._file = _standard_input() if path == "-" else _opened(path, stack)
            self.is_pipe = not _can_be_read_again(self._file)
            self._offset = 0 if self.is_pipe else self._file.tell()
            self._start = b""
            while len(self._start) < 4 and (more := self._file.read(4 - len(self._start))):
                self._start += more
        self._is_gzip = self._start.startswith(b"\x1f\x8b")
        self._pipe: Iterator[bytes] | None = None
        content = self.content()
        first = next(content, b"")
        if len(first) == 4:  # what was taken above comes first, and alone
            first += next(content, b"")
        self.is_zip = first.startswith(b"PK\x03\x04")
        self.is_parquet = first.startswith(b"PAR1\x15")
        if self.is_pipe:
            self._pipe = chain([first], content)

    def content(self) -> Iterator[bytes]:
        """The content from its start. A pipe gives it only once."""
        return self._pipe or self._read()

    def seekable(self) -> IO[bytes]:
        """The content with random access, copied to a temporary file if need be."""
        if not (self.is_pipe or self._is_gzip):
            return self._file
        with self._reading():
            copy = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            copy.writelines(self.content())
        return copy

    def _read(self) -> Iterator[bytes]:
        with self._reading():
            if not self.is_pipe:
                self._file.seek(self._offset + len(self._start))
            rejoined: Any = _Rejoined(self._start, self._file)
            read = gzip.GzipFile(fileobj=rejoined).read1 if self._is_gzip else rejoined.read
            yield from iter(lambda: read(BLOCK_BYTES), b"")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InvalidFile(f"The gzip data is damaged or cut short: {error}.") from None
        except OSError as error:
            raise InvalidFile(f"Cannot read {show(self.name)}: {error.strerror}.") from None


def _opened(path: str, stack: ExitStack) -> IO[bytes]:
    return stack.enter_context(Path(path).open("rb", buffering=0))


def _standard_input() -> IO[bytes]:
    if sys.stdin is None or sys.stdin.isatty():
        raise InvalidFile("Nothing is piped to standard input. Name a file in place of -.")
    # Unbuffered: Python cannot exit while a thread waits in a buffered read.
    raw: IO[bytes] = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    return raw


def _can_be_read_again(file: IO[bytes]) -> bool:
    try:
        return stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    except io.UnsupportedOperation:
        return False


class _Rejoined:
    """A file with the bytes already taken from it put back in front."""

    def __init__(self, start: bytes, rest: IO[bytes]) -> None:
        self._start = start
        self._rest = rest

    def read(self, size: int) -> bytes:
        taken, self._start = self._start[:size], self._start[size:]
        return taken or self._rest.read(size)


class PipedText(Text):
    """The lines of a pipe, read by a thread so that a slow writer's lines need not be held up."""

    def __init__(
        self, origin: Origin, charset: str | None, limits: Limits, reject: Reject | None = None
    ) -> None:
        super().__init__(origin.content, charset, limits, reject)
        self._queue: queue.Queue[Block | Exception | None] = queue.Queue(_QUEUED_BLOCKS)
        self._ready: list[Block | Exception | None] = []  # last first
        threading.Thread(target=self._fill, args=(super().blocks(),), daemon=True).start()
        self.first_deadline = time.monotonic() + _FIRST_WAIT_SECONDS
        self._start: list[Block] = []
        size = 0
        for block in self.blocks():
            self._start.append(block)
            size += len(block.text)
            full = block.first + block.length > _START_LINES or size > _START_CHARACTERS
            if full or _verbs(block.lines()) or self.is_quiet_until(self.first_deadline):
                break
        self._ready += reversed(self._start)

    def blocks(self) -> Iterator[Block]:
        while True:
            block = self._ready.pop() if self._ready else self._queue.get()
            if isinstance(block, Exception):
                raise block
            if block is None:
                self._ready.append(None)
                return
            yield block

    def start(self) -> Iterator[Line]:
        return lines_of(self._start)

    def is_quiet_until(self, deadline: float) -> bool:
        """Whether the next line has still not come at this time on the monotonic clock."""
        if not self._ready:
            wait = max(deadline - time.monotonic(), 0)
            try:
                self._ready.append(self._queue.get(timeout=wait))
            except queue.Empty:
                return True
        return False

    def _fill(self, blocks: Iterator[Block]) -> None:
        try:
            for block in blocks:
                self._queue.put(block)
            self._queue.put(None)
        except Exception as error:
            self._queue.put(error)


class File:
    """A file or a pipe, and its format: the one named, or else that of its ending or content."""

    def __init__(
        self,
        path: str,
        format_name: str | None,
        encoding: str | None,
        options: FileOptions,
        limits: Limits,
        stack: ExitStack,
        reject: Reject | None = None,
    ) -> None:
        self.options = options
        self.reject = reject
        self.limits = limits
        origin = Origin(path, stack)
        ending = PurePath(path.lower().removesuffix(".gz")).suffix[1:]
        media_type = FORMATS[format_name] if format_name else _ENDINGS.get(ending)
        self.content: Text | IO[bytes]
        if media_type in (NPZ, PARQUET, XLSX) or (
            not format_name and (origin.is_zip or origin.is_parquet)
        ):
            self.content = origin.seekable()
            if media_type not in (NPZ, PARQUET, XLSX):
                zipped = XLSX if origin.is_zip and is_workbook(self.content) else NPZ
                media_type = zipped if origin.is_zip else PARQUET
        elif origin.is_pipe:
            self.content = PipedText(origin, encoding, limits, reject)
        else:
            self.content = Text(origin.content, encoding, limits, reject)
        # Those of its first lines, if it is a log of calls. A flat record may have such a key too.
        may_be_log = media_type in (None, NDJSON) and not (options.target or options.map)
        self.verbs = _verbs(self.start()) if may_be_log else Counter()
        if may_be_log:
            _refuse_array_of_calls(self.start())
        self.media_type = NDJSON if self.verbs else media_type or _guess_media_type(self.start())
        if self.media_type == JSON_ARRAY and isinstance(self.content, PipedText):
            # Its columns are known only at its end, so it must be read twice.
            copy = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
            copy.writelines(block.text.encode() for block in self.content.blocks())
            copy.flush()
            self.content = Text(Origin(copy.name, stack).content, "utf-8", limits)

    def start(self) -> Iterator[Line]:
        """The first lines, if it is text."""
        return self.content.start() if isinstance(self.content, Text) else iter(())

    def names(self) -> Collection[str]:
        """Its columns or arrays, or the keys of its first line. Faults are left to `reader`."""
        with suppress(Problem):
            if self.media_type in TABLE_TYPES:
                options = replace(self.options, target=None, map=None)
                blank = Reading(fields=frozenset(), limits=self.limits)
                return open_table(self.content, self.media_type, options, blank).header.names
            if not isinstance(self.content, Text):
                return Archive(self.content).names
            first = parse_json(next((text for _, text in self.start() if text.strip()), ""))
            return first if isinstance(first, dict) else ()
        return ()

    def reader(self, reading: Reading, in_order: bool) -> Reader[Any]:
        """`in_order` makes a table's columns positional features."""
        options = self.options
        if self.media_type in TABLE_TYPES and in_order and REMAINING not in (options.map or ""):
            mapped = f"{options.map or ''},{default_vector(reading)}:{REMAINING}"
            options = replace(options, map=mapped)
        reader: Reader[Any]
        if self.verbs and isinstance(self.content, Text):
            reader = Log(self.content, options, reading)
        else:
            reader = open_reader(self.content, self.media_type, options, reading)
        reader.reject = self.reject
        return reader


def _verbs(start: Iterator[Line]) -> Counter[str]:
    found: Counter[str] = Counter()
    for _, line in islice(start, _START_LINES):
        if '"verb"' in line and line.lstrip().startswith("{"):
            with suppress(Problem):
                found[str(parse_json(line).get("verb", ""))] += 1
    del found[""]
    return found


def _refuse_array_of_calls(start: Iterator[Line]) -> None:
    """As a table it would have a feature named verb."""
    text = "".join(line[:1000] for _, line in islice(start, _START_LINES))
    if text.lstrip().startswith("[") and _CALL.search(text):
        raise InvalidFile(
            "The file is an array of calls, but a log has one on each line. "
            "jq -c '.[]' converts it."
        )


def _guess_media_type(start: Iterator[Line]) -> str:
    lines = (line[:1000].strip() for _, line in islice(start, 200))
    sample = [line for line in lines if line and not line.startswith("#")]
    if sample and sample[0].lstrip("[ ")[:1] in ("{", "", "]"):
        return JSON_ARRAY if sample[0].startswith("[") else NDJSON
    if 2 * sum(1 for line in sample if _LIBSVM_LINE.match(line)) > sum(" " in s for s in sample):
        return LIBSVM
    return CSV
