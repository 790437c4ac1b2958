"""A file of any size, cut into pieces that are each one request."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from regretless.inputs.batch import Batch
from regretless.inputs.formats import FileOptions, Reading

PIECE_BYTES = 2 * 2**20
# A file up to this size is parsed once, although it is gone through up to four times.
_CACHED_BYTES = 48 * 2**20
_CACHED_PIECES = 2000


class Selection(NamedTuple):
    """Which of a file's rounds are sent, and how.

    rows: the most in a request.
    skip: how many to pass over, once the unlabelled are dropped and the rest are shuffled.
    shuffle: the seed of their order, or None for the file's.
    """

    rows: int
    skip: int = 0
    shuffle: int | None = None
    skip_unlabelled: bool = False


class Request(NamedTuple):
    """`line_in_file` takes a line of a body of text."""

    body: bytes
    media_type: str
    options: FileOptions
    line_in_file: Callable[[int], int] | None = None


class Piece(NamedTuple):
    """`places` has each round's line if `is_text`, and otherwise its row in the file."""

    places: NDArray[np.int64]
    is_text: bool
    batch: Callable[[], Batch]
    request: Callable[[], Request]


class Rows(Protocol):
    """Some of a file's rounds, as its reader holds them. `nbytes` is their size in a request."""

    places: NDArray[np.int64]
    nbytes: int
    is_text: bool

    def __len__(self) -> int: ...

    def take(self, rows: slice | NDArray[Any]) -> Self: ...

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self: ...


Part = TypeVar("Part", bound=Rows)


class Source(ABC, Generic[Part]):
    """`reading` may be replaced once the labels or arms are known."""

    def __init__(self, reading: Reading, selection: Selection) -> None:
        self.reading = reading
        self.selection = selection
        self.is_whole = True  # whether `first_pieces` reach the end
        self.unlabelled = 0  # rounds dropped for want of a label
        self._cache: list[tuple[int, Part]] | None = None

    def first_pieces(self, with_skipped: bool = False) -> Iterator[Piece]:
        """What can be read any number of times: a whole file, or the start of a pipe."""
        skip = 0 if with_skipped else self.selection.skip
        return (self._piece(part) for start, part in self._first_parts() if start >= skip)

    def later_pieces(self) -> Iterator[Piece]:
        """The rest of a pipe, as it arrives."""
        return iter(())

    def notes(self, times: set[str]) -> list[str]:
        """How the file was understood, where that was a choice. `times` names columns."""
        return []

    def warnings(self) -> list[str]:
        """What was probably not meant, and only this format can show."""
        return []

    def _first_parts(self) -> Iterator[tuple[int, Part]]:
        if self._cache is not None:
            yield from self._cache
            return
        parts, seed = self._read_first(), self.selection.shuffle
        if seed is not None:
            parts = _shuffled(list(parts), seed)
        cache: list[tuple[int, Part]] | None = []
        nbytes = 0
        for start, part in self._cut(parts, 0):
            nbytes += part.nbytes
            if cache is not None:
                fits = nbytes <= _CACHED_BYTES and len(cache) < _CACHED_PIECES
                cache.append((start, part))
                cache = cache if fits or seed is not None else None
            yield start, part
        self._cache = cache

    def _read_first(self) -> Iterable[Part]:
        self.unlabelled = 0
        return map(self._selected, self._read())

    def _selected(self, part: Part) -> Part:
        if not (self.selection.skip_unlabelled and len(part)):
            return part
        labelled = np.flatnonzero(self._has_label(part))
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
                room = min(most - count, rows_within(part, PIECE_BYTES - nbytes))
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

    def _piece(self, part: Part) -> Piece:
        batch, request = partial(self._batch, part), partial(self._request, part)
        return Piece(part.places, part.is_text, batch, request)

    @abstractmethod
    def _read(self) -> Iterator[Part]:
        """The file from its start, in parts of moderate size."""

    @abstractmethod
    def _has_label(self, part: Part) -> NDArray[np.bool_]: ...

    @abstractmethod
    def _batch(self, part: Part) -> Batch: ...

    @abstractmethod
    def _request(self, part: Part) -> Request: ...


def rows_within(part: Rows, nbytes: int) -> int:
    """How many rows of this part's mean size reach `nbytes`; one at least."""
    return max(-(-nbytes * len(part) // max(part.nbytes, 1)), 1)


def _shuffled(parts: list[Part], seed: int) -> list[Part]:
    if not parts:
        return parts
    whole = type(parts[0]).joined(parts)
    # numpy keeps a bit generator's stream stable, so --skip resumes the same order on any version.
    return [whole.take(np.argsort(np.random.PCG64(seed).random_raw(len(whole)), kind="stable"))]
