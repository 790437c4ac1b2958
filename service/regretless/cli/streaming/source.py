"""A file of any size, cut into pieces that are each one request."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from regretless.inputs.batch import Batch
from regretless.inputs.formats import FileOptions, Reading

PIECE_BYTES = 2 * 2**20


class Request(NamedTuple):
    """`lines` gives the file's line for each line of the body."""

    body: bytes
    media_type: str
    options: FileOptions
    lines: Sequence[int] | None = None


class Piece(NamedTuple):
    """`start` is the number of rounds before it. Its `batch` knows the file's own lines."""

    start: int
    rounds: int
    batch: Callable[[], Batch]
    request: Callable[[], Request]


class Source(ABC):
    """`reading` may be replaced once the labels or arms are known."""

    reading: Reading
    is_whole = True  # whether `first_pieces` reach the end

    @abstractmethod
    def first_pieces(self, rows: int, skip: int = 0) -> Iterator[Piece]:
        """What can be read any number of times: a whole file, or the start of a pipe."""

    def later_pieces(self, rows: int, skip: int = 0) -> Iterator[Piece]:
        """The rest of a pipe, as it arrives."""
        return iter(())

    def notes(self) -> list[str]:
        """How the file was understood, where that was a choice."""
        return []
