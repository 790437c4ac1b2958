"""What every format's reader does: give a file's rows in parts, and turn any part into a batch."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from regretless.errors import InvalidFile, Problem
from regretless.features.batch import Batch, Declared
from regretless.features.reading import Reading
from regretless.formats.faults import Reject


class Rows(Protocol):
    """Some of a file's rows, as its reader holds them.

    places: each row's line if `is_text`, and otherwise its position in the file, from 0.
    nbytes: about their size.
    """

    places: NDArray[np.int64]
    nbytes: int
    is_text: bool

    def __len__(self) -> int: ...

    def take(self, rows: slice | NDArray[Any]) -> Self: ...

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self: ...


Part = TypeVar("Part", bound=Rows)


class Reader(ABC, Generic[Part]):
    """Rows are surveyed, which settles how they are read, and then converted.

    So a row gives the same round however the file is cut. `reading` may be replaced once the
    labels or arms are known.
    """

    reading: Reading
    needs_survey = False
    reject: Reject | None = None  # if set, a fault that lies in one row need not end the reading
    declared = Declared({})  # what was decided or told of the columns, for the session to keep

    @abstractmethod
    def parts(self) -> Iterator[Part]:
        """The file from its start, in parts of moderate size."""

    def survey(self, part: Part) -> None:
        """Take note of what these rows hold."""

    def settle(self) -> None:
        """Decide what the rows surveyed so far leave open. What is settled stays so."""

    @abstractmethod
    def batch(self, part: Part) -> Batch: ...

    def sound(self, part: Part) -> Part:
        """The rows that `batch` can read, which it finds by halving. The others are rejected."""
        if self.reject is None or not len(part):
            return part
        try:
            self.batch(part)
        except Problem as problem:
            if problem.row is None and "cause" not in problem.extra:
                raise
            if len(part) == 1:
                self.reject(int(part.places[0]), problem, self.content(part, 0))
                return part.take(slice(0))
        else:
            return part
        halves = slice(len(part) // 2), slice(len(part) // 2, None)
        return type(part).joined([self.sound(part.take(half)) for half in halves])

    def content(self, part: Part, row: int) -> Any:
        """A row as the file has it, in JSON's types, where the format can say."""
        return None

    @abstractmethod
    def has_label(self, part: Part) -> NDArray[np.bool_]:
        """Which rows have an outcome."""

    def without_gaps(self, part: Part) -> Part:
        """The same rows, with no outcome at all where a mark says that it is missing."""
        return part

    def keep(self, names: list[str]) -> None:
        """Name the columns that `kept` gives, before any part is read."""
        if names:
            raise InvalidFile("This format has no named columns to keep.")

    def kept(self, part: Part) -> dict[str, Any]:
        """Those columns as the file has them, each an Arrow array."""
        return {}

    @abstractmethod
    def targets(self, part: Part) -> Counter[Any]:
        """The values of `y` before it is known whether they are classes. Numbers are numbers."""

    def kinds_told(self) -> list[str]:
        """Sentences on how each column or array is read."""
        return []

    def notes(self) -> list[str]:
        """Sentences on what was left out or chosen, which its user might not expect."""
        return []
