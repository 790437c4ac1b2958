"""Some rows of a table, held by column in Arrow's arrays."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from regretless.errors import InvalidFile, Problem
from regretless.features.batch import Categories
from regretless.features.cells import read_plain_numbers
from regretless.formats.faults import at_line
from regretless.formats.table import arrow

_PLAIN = {m: f"^[-+]?(?:[0-9]+(?:[{m}][0-9]*)?|[{m}][0-9]+)(?:[eE][-+]?[0-9]+)?$" for m in ".,"}
# Each column of a grid has a fixed cost, which a wide table spreads over this many rows.
FEWEST_ROWS = 256
_GLANCE = 16  # cells that are looked at to choose the quickest way through a column


@dataclass(eq=False)
class Grid:
    """Its columns are unpadded strings, unless `is_typed`, as those of a Parquet file are.

    places: each row's line if `is_text`, or else its position from 0.
    nbytes: about the size that these rows have in the file.
    """

    table: Any
    places: NDArray[np.int64]
    nbytes: int
    is_text: bool = True
    is_typed: bool = False
    _numbers: dict[tuple[int, str], NDArray[np.float64]] = field(default_factory=dict)
    _glanced: tuple[int, list[str]] = field(default_factory=lambda: (-1, []))

    def __len__(self) -> int:
        return len(self.places)

    @classmethod
    def of_rows(cls, rows: list[list[str]], width: int, places: Sequence[int]) -> "Grid":
        """Rows of text, each of `width` cells. The columns are slices of one array."""
        cells = arrow.from_strings([*chain.from_iterable(zip(*rows, strict=True))])
        columns = [cells.slice(at * len(rows), len(rows)) for at in range(width)]
        nbytes = cells.buffers()[2].size + len(cells)
        return cls(
            pa.table(columns, list(map(str, range(width)))), np.array(places, np.int64), nbytes
        )

    @classmethod
    def joined(cls, grids: Sequence["Grid"]) -> "Grid":
        if len(grids) == 1:
            return grids[0]
        table = pa.concat_tables([grid.table for grid in grids])
        places = np.concatenate([grid.places for grid in grids])
        nbytes = sum(grid.nbytes for grid in grids)
        return cls(table, places, nbytes, grids[0].is_text, grids[0].is_typed)

    def take(self, rows: slice | NDArray[Any]) -> "Grid":
        table = (
            self.table[rows] if isinstance(rows, slice) else self.table.take(arrow.from_rows(rows))
        )
        places = self.places[rows]
        nbytes = self.nbytes * len(places) // max(len(self), 1)
        return Grid(table, places, nbytes, self.is_text, self.is_typed)

    def fault(self, row: int, cause: str) -> Problem:
        if self.is_text:
            return at_line(int(self.places[row]), cause)
        return InvalidFile(cause, row=row)

    def texts(self, at: int, rows: NDArray[Any] | None = None) -> Any:
        """A column, or these rows of it, as strings."""
        column = self.table.column(at)
        if rows is not None and len(rows) < len(self):
            column = column.take(arrow.from_rows(rows))
        return column.cast(pa.string())

    def holds_strings(self, at: int) -> bool:
        """Whether the file itself says that a column's values are strings, as Parquet does."""
        kind = self.table.schema.field(at).type
        return self.is_typed and (pa.types.is_string(kind) or pa.types.is_dictionary(kind))

    def filled(self, at: int) -> arrow.Mask:
        column = self.table.column(at)
        return arrow.to_mask(column.is_valid()) if self.is_typed else arrow.lengths(column) > 0

    def coded(self, at: int, rows: NDArray[Any] | None = None) -> Categories:
        """The distinct texts in a column, or in these rows of it. Empty cells have none."""
        column = self.table.column(at)
        if pa.types.is_dictionary(column.type):
            encoded = column.unify_dictionaries().combine_chunks()
            encoded = encoded if rows is None else encoded.take(arrow.from_rows(rows))
        else:
            encoded = self.texts(at, rows).combine_chunks().dictionary_encode()
        codes = arrow.to_numpy(encoded.indices.cast(pa.int32()), np.int32, -1)
        used = np.zeros(len(encoded.dictionary) + 1, bool)
        used[codes] = True
        used[-1] = False
        if not self.is_typed:
            used[:-1] &= arrow.lengths(encoded.dictionary) > 0
        values = encoded.dictionary.take(arrow.from_rows(np.flatnonzero(used))).cast(pa.string())
        renumbered = np.where(used, np.cumsum(used, dtype=np.int32) - 1, -1)
        return Categories(renumbered[codes], arrow.to_list(values))

    def numbers(self, at: int, decimal: str) -> NDArray[np.float64]:
        """Each cell that is a finite number as a program writes one, and NaN for the others."""
        if (at, decimal) not in self._numbers:
            column = self.table.column(at)
            if not self.is_typed:
                numbers = self._parse(at, decimal)
                numbers[np.isinf(numbers)] = np.nan
            elif is_numeric(column.type):
                numbers = arrow.to_numpy(column.cast(pa.float64(), safe=False), np.float64, np.nan)
            else:
                numbers = np.full(len(self), np.nan)
            self._numbers[at, decimal] = numbers
        return self._numbers[at, decimal]

    def others(self, at: int, decimal: str) -> tuple[NDArray[Any], Categories]:
        """The rows whose cells `numbers` does not read, and the texts in them."""
        rows = np.flatnonzero(np.isnan(self.numbers(at, decimal)))
        if not len(rows):
            return rows, Categories(np.empty(0, np.int32), [])
        return rows, self.coded(at, rows)

    def glance(self, at: int) -> list[str]:
        """The first cells of a column. The last answer is kept, as it is often wanted twice."""
        if self._glanced[0] != at:
            self._glanced = at, self.table.column(at).slice(0, _GLANCE).to_pylist()
        return self._glanced[1]

    def _parse(self, at: int, decimal: str) -> NDArray[np.float64]:
        column = self.table.column(at)
        if decimal == "." and (first := read_plain_numbers(self.glance(at))) is not None:
            if len(first) == len(self):
                return np.array(first)
            with suppress(pa.ArrowInvalid):  # the cast takes what _PLAIN does, and nan and inf
                return arrow.to_numpy(column.cast(pa.float64()), np.float64)
        rows = np.flatnonzero(arrow.matches(column, _PLAIN[decimal]))
        plain = self.texts(at, rows)
        if decimal == ",":
            plain = pc.replace_substring(plain, ",", ".")
        numbers = np.full(len(self), np.nan)
        numbers[rows] = arrow.to_numpy(plain.cast(pa.float64()), np.float64)
        return numbers


def is_numeric(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def first_rows(column: Categories) -> list[int]:
    """The row in which each value first appears."""
    first = np.full(len(column.values) + 1, len(column.codes))
    np.minimum.at(first, column.codes, np.arange(len(column.codes)))
    return list(first[:-1].tolist())
