"""A file of any size as a stream of batches, each of which fits one request."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from tqdm import tqdm

from regretless.cli.streaming.origin import File, PipedText
from regretless.cli.streaming.rejects import Rejects
from regretless.errors import Problem
from regretless.features.batch import Batch, locate, placed
from regretless.formats.reader import Part, Reader, Rows
from regretless_client import APIError

_Item = TypeVar("_Item")

HEAD_BYTES = 4 * 2**20  # of a pipe, from which the reading of all of it is settled
_LINGER_SECONDS = 0.1  # for which a pipe's line waits for others to share its request
_JOIN_SECONDS = 1.0
PIECE_BYTES = 2 * 2**20
# A file up to this size is parsed once, although it is gone through up to four times.
_CACHED_BYTES = 48 * 2**20
_CACHED_PIECES = 2000


class Selection(NamedTuple):
    """Which of a file's rounds are sent, and how.

    rows: the most in a request.
    skip: how many to pass over, once the unlabelled are dropped and the rest are shuffled.
    shuffle: the seed of their order, or None for the file's.
    is_backtest: a mark for a missing label is then read as no label.
    """

    rows: int
    skip: int = 0
    shuffle: int | None = None
    skip_unlabelled: bool = False
    is_backtest: bool = False


class Piece(NamedTuple):
    """A batch, and the rows of the file that it was read from. `rejected` more stood among them."""

    batch: Batch
    rows: Rows
    rejected: int = 0


class Source(Generic[Part]):
    """The pieces of a file, or of a pipe, whose start is kept so that it can be read again.

    is_prompt: nothing is to be found out from a pipe's start, so it does not wait for more lines.
    """

    def __init__(
        self, file: File, reader: Reader[Part], selection: Selection, is_prompt: bool = False
    ) -> None:
        self.reader = reader
        self.selection = selection
        self.is_whole = True  # whether `first_pieces` reach the end
        self.unlabelled = 0  # rounds dropped for want of a label
        self._cache: list[tuple[int, Part]] | None = None
        # Parsing is a small part of a backtest's work, so there it is not worth the memory.
        self._cached_bytes = 0 if selection.is_backtest else _CACHED_BYTES
        self._pipe = file.content if isinstance(file.content, PipedText) else None
        self._head: list[Part] | None = None  # a pipe's start, or a small file that has been read
        self._rest: Iterator[Part] = iter(())
        self._deadline = 0.0
        self._first_rounds = 0
        if self._pipe:
            self._rest = reader.parts()
            is_shuffled = selection.shuffle is not None
            self._deadline = 0.0 if is_prompt else self._pipe.first_deadline
            self._head = list(self._rest) if is_shuffled else self._read_head()

    def unselected(self) -> Iterator[Part]:
        """A file, or the start of a pipe, as its reader gives it."""
        if self._head is not None:
            yield from self._head
            return
        held, nbytes = [], 0
        for part in self.reader.parts():
            nbytes += part.nbytes
            if nbytes <= self._cached_bytes:
                held.append(part)
            yield part
        self._head = held if nbytes <= self._cached_bytes else None

    def survey(self) -> None:
        """Settle how the file is read. It must come before any piece."""
        if self.reader.needs_survey:
            for _, part in self._first_parts():
                with located(part):
                    self.reader.survey(part)
            self.reader.settle()

    def sample(self, rows: int) -> Batch:
        """The first rounds in the file's own order, up to so many."""
        parts, count, dropped = [], 0, self.unlabelled
        for part in map(self._selected, self.unselected()):
            parts.append(part.take(slice(rows - count)))
            count += len(parts[-1])
            if count >= rows or sum(one.nbytes for one in parts) >= PIECE_BYTES:
                break
        self.unlabelled = dropped
        return self._piece(type(parts[0]).joined(parts)).batch if count else Batch(0, {})

    def first_pieces(self, with_skipped: bool = False) -> Iterator[Piece]:
        """What can be read any number of times: a whole file, or the start of a pipe."""
        skip = 0 if with_skipped else self.selection.skip
        return (self._piece(part) for start, part in self._first_parts() if start >= skip)

    def later_pieces(self) -> Iterator[Piece]:
        """The rest of a pipe, as it arrives."""
        self._deadline = time.monotonic() + _LINGER_SECONDS
        rest = map(self._selected, self._rest)
        for start, part in self._cut(rest, self._first_rounds, self._is_quiet):
            if start >= self.selection.skip:
                self.reader.survey(part)
                self.reader.settle()
                yield self._piece(part)
            self._deadline = time.monotonic() + _LINGER_SECONDS

    def _piece(self, part: Part) -> Piece:
        reader, count = self.reader, len(part)
        if isinstance(rejects := reader.reject, Rejects):
            # What was rejected once stays so, although the file may have been read another way.
            places = enumerate(part.places.tolist())
            part = part.take(np.array([at for at, p in places if p not in rejects.places], int))
        part = reader.sound(part)
        with located(part):
            batch = reader.batch(part) if len(part) else Batch(0, {})
        return Piece(replace(batch, declared=reader.declared), part, count - len(part))

    def _read_head(self) -> list[Part]:
        head: list[Part] = []
        room = HEAD_BYTES
        for part in self._rest:
            if not len(part) and not head:
                continue
            rows = _rows_within(part, room)
            head.append(part.take(slice(rows)))
            room -= head[-1].nbytes
            if rows <= len(part) or self._is_quiet():
                self._rest = chain([part.take(slice(rows, None))], self._rest)
                self.is_whole = False
                break
        return head

    def _is_quiet(self) -> bool:
        return self._pipe is not None and self._pipe.is_quiet_until(self._deadline)

    def _first_parts(self) -> Iterator[tuple[int, Part]]:
        if self._cache is not None:
            yield from self._cache
            return
        self.unlabelled, seed = 0, self.selection.shuffle
        parts: Iterable[Part] = map(self._selected, self.unselected())
        if seed is not None:
            parts = _shuffled(list(parts), seed)
        cache: list[tuple[int, Part]] | None = []
        nbytes = 0
        for start, part in self._cut(parts, 0):
            nbytes, self._first_rounds = nbytes + part.nbytes, start + len(part)
            if cache is not None:
                fits = nbytes <= self._cached_bytes and len(cache) < _CACHED_PIECES
                cache.append((start, part))
                cache = cache if fits or seed is not None else None
            yield start, part
        self._cache = cache

    def _selected(self, part: Part) -> Part:
        if not (self.selection.skip_unlabelled and len(part)):
            is_blanked = self.selection.is_backtest and len(part)
            return self.reader.without_gaps(part) if is_blanked else part
        labelled = np.flatnonzero(self.reader.has_label(part))
        self.unlabelled += len(part) - len(labelled)
        return part.take(labelled)

    def _cut(
        self, parts: Iterable[Part], start: int, is_quiet: Callable[[], bool] = lambda: False
    ) -> Iterator[tuple[int, Part]]:
        """The rounds of each request, after the number of rounds before them."""
        rows, skip = self.selection.rows, self.selection.skip
        held: list[Part] = []
        count = nbytes = 0
        for part in parts:
            at = 0
            while at < len(part):
                most = min(rows, skip - start) if start < skip else rows
                room = min(most - count, _rows_within(part, PIECE_BYTES - nbytes))
                held.append(taken := part.take(slice(at, at + room)))
                at, count, nbytes = at + room, count + len(taken), nbytes + taken.nbytes
                if len(taken) == room:
                    yield start, type(part).joined(held)
                    start, held, count, nbytes = start + count, [], 0, 0
            if held and is_quiet():
                yield start, type(part).joined(held)
                start, held, count, nbytes = start + count, [], 0, 0
        if held:
            yield start, type(held[0]).joined(held)


def _rows_within(part: Rows, nbytes: int) -> int:
    """How many rows of this part's mean size reach `nbytes`; one at least."""
    return max(-(-nbytes * len(part) // max(part.nbytes, 1)), 1)


def _shuffled(parts: list[Part], seed: int) -> list[Part]:
    if not parts:
        return parts
    whole = type(parts[0]).joined(parts)
    # numpy keeps a bit generator's stream stable, so --skip resumes the same order on any version.
    return [whole.take(np.argsort(np.random.PCG64(seed).random_raw(len(whole)), kind="stable"))]


@contextmanager
def located(rows: Rows) -> Iterator[None]:
    """Give a refusal of these rows, here or by the server, its place in the whole file."""
    try:
        yield
    except Problem as problem:
        locate(problem, rows.places, rows.is_text)
        raise
    except APIError as error:
        if (cause := error.problem.get("cause")) and error.row is not None:
            error.detail = placed(cause, int(rows.places[error.row]), rows.is_text)
        raise


def shown(pieces: Iterable[Piece], stage: str, total: int | None = None) -> Iterator[Piece]:
    """With a progress bar, if standard error is a terminal."""
    with tqdm(desc=stage, total=total, unit=" rounds", disable=None, leave=False) as bar:
        for piece in pieces:
            yield piece
            bar.update(piece.batch.count)


def read_ahead(items: Iterable[_Item]) -> Generator[_Item, None, None]:
    """The same items, the next of which a thread makes while the last is in use.

    An error comes in its turn, after every item before it.
    """
    made: queue.Queue[tuple[_Item] | BaseException | None] = queue.Queue(1)
    is_wanted = True

    def make() -> None:
        try:
            for item in items:
                made.put((item,))
                if not is_wanted:
                    return
            made.put(None)
        except BaseException as error:
            made.put(error)

    # A daemon, as it may be waiting on a pipe that never ends.
    thread = threading.Thread(target=make, daemon=True)
    thread.start()
    try:
        while (next_one := made.get()) is not None:
            if isinstance(next_one, BaseException):
                raise next_one
            yield next_one[0]
    finally:
        is_wanted = False
        with suppress(queue.Empty):
            made.get_nowait()
        thread.join(_JOIN_SECONDS)
