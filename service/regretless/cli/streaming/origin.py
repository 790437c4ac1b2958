"""Where the bytes come from: a file that can be read again, or a pipe that cannot."""

import gzip
import io
import os
import queue
import stat
import sys
import tempfile
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

from regretless.errors import InvalidFile, show
from regretless.inputs.formats.text import BLOCK_BYTES, Block, Line, lines_of, read_blocks
from regretless.limits import Limits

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
            copy = scratch_file(self._stack)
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


def scratch_file(stack: ExitStack) -> IO[bytes]:
    return stack.enter_context(tempfile.TemporaryFile())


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


class Text:
    """The blocks of lines of a file."""

    is_pipe = False

    def __init__(self, origin: Origin, charset: str | None, limits: Limits) -> None:
        self._origin = origin
        self._charset = charset
        self._limits = limits

    def blocks(self) -> Iterator[Block]:
        return read_blocks(self._origin.content(), self._charset, self._limits)

    def start(self) -> Iterator[Line]:
        """At least the first lines, which `blocks` will give again."""
        return lines_of(self.blocks())

    def is_quiet_until(self, deadline: float) -> bool:
        """Whether the next line has still not come at this time on the monotonic clock."""
        return False


class PipedText(Text):
    """The lines of a pipe, read by a thread so that a slow writer's lines need not be held up."""

    is_pipe = True

    def __init__(self, origin: Origin, charset: str | None, limits: Limits) -> None:
        super().__init__(origin, charset, limits)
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
            if full or self.is_quiet_until(self.first_deadline):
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
