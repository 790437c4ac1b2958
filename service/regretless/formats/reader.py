"""What every format's reader does: give a file's rows in parts, and turn any part into a batch."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from regretless.errors import InvalidFile
from regretless.features.batch import Batch, Declared
from regretless.features.reading import Reading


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

    @abstractmethod
    def has_label(self, part: Part) -> NDArray[np.bool_]:
        """Which rows have an outcome."""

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
