"""Parquet: a table whose columns have types, so that nothing about them is guessed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from regretless.errors import InvalidFile, Problem, show
from regretless.inputs.batch import Batch, locate
from regretless.inputs.formats.context import FileOptions, Reading
from regretless.inputs.formats.faults import check_size
from regretless.inputs.formats.options import refuse_other_options
from regretless.inputs.formats.table.conversion import Conversion
from regretless.inputs.formats.table.grid import Grid, is_numeric
from regretless.inputs.formats.table.header import Header
from regretless.inputs.formats.table.parquet_types import expanded_bytes, plain_column, plain_type
from regretless.inputs.formats.table.roles import assign_roles, declared_kind
from regretless.limits import Limits

_VALUE_BYTES = 24  # as Arrow's, as a float in the batch, and in the log
_OBJECT_BYTES = 100  # a value inside a list or a struct becomes a Python object
_MOST_METADATA = 2**24  # bytes in one string of the footer
_MOST_ENTRIES = 2**18  # in one list of the footer
_VALUES_AT_ONCE = 2**19


def read_parquet(body: bytes, options: FileOptions, reading: Reading) -> Batch:
    parquet = Parquet(body, options, reading)
    limits = reading.limits
    weigh(parquet.file, limits)
    grids, rows, nbytes = [], 0, 0
    for grid in parquet.grids():
        # The footer was weighed, but it may not have told the truth.
        grids.append(grid)
        rows, nbytes = rows + len(grid), nbytes + grid.nbytes
        check_size(limits, rows)
        _check_bytes(nbytes, limits)
    if not rows:
        return Batch(0, {})
    try:
        return parquet.convert(Grid.joined(grids))
    except Problem as problem:
        locate(problem, None, are_lines=False)
        raise


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InvalidFile(f"The Parquet file cannot be read: {show(str(error))}.") from None


def open_parquet(source: bytes | IO[bytes], **options: Any) -> Any:
    with _refusing_damage():
        return pq.ParquetFile(
            pa.BufferReader(source) if isinstance(source, bytes) else source,
            thrift_string_size_limit=_MOST_METADATA,
            thrift_container_size_limit=_MOST_ENTRIES,
            page_checksum_verification=True,
            **options,
        )


def weigh(file: Any, limits: Limits) -> int:
    """The memory that the file's values take by its footer, unless that is over a limit."""
    check_size(limits, file.metadata.num_rows)
    nbytes = 0
    with _refusing_damage():
        nested = [
            column.max_repetition_level or column.path != column.name for column in file.schema
        ]
        for at, chunk in _chunks(file):
            value_bytes = _OBJECT_BYTES if nested[at] else _VALUE_BYTES
            nbytes += max(chunk.total_uncompressed_size + value_bytes * chunk.num_values, 0)
    _check_bytes(nbytes, limits)
    return nbytes


def _check_bytes(nbytes: int, limits: Limits) -> None:
    limits.enforce("max_unpacked_bytes", nbytes, "Bytes of the file once read", "Send fewer rows")


def _chunks(file: Any) -> Iterator[tuple[int, Any]]:
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        yield from ((at, group.column(at)) for at in range(group.num_columns))


class Parquet:
    """How a file's columns are read. `reading` may be replaced once the labels are known."""

    def __init__(self, source: bytes | IO[bytes], options: FileOptions, reading: Reading) -> None:
        refuse_other_options(options, "Parquet", "target", "ignore", "map", "categories")
        self.reading = reading
        file = open_parquet(source)
        with _refusing_damage():
            # A long string that is repeated is stored once, and must stay so in memory.
            paths = {c.path for c in file.schema if c.physical_type == "BYTE_ARRAY"}
            paths -= {c.path_in_schema for _, c in _chunks(file) if "DELTA" in str(c.encodings)}
            self.file = open_parquet(source, metadata=file.metadata, read_dictionary=sorted(paths))
            schema = self.file.schema_arrow
            self._names = ["" if _is_row_index(name) else name.strip() for name in schema.names]
        self.roles = roles = assign_roles(Header.of_names("", self._names), options, reading)
        self._used = {*roles.fields.values(), *roles.features}
        self.kinds: dict[int, str | None] = {}
        for at in self._used:
            is_nested = pa.types.is_nested(kind := plain_type(schema.field(at)))
            declared = declared_kind(roles, at, reading) if at in roles.features else "field"
            if is_nested and (declared in ("field", "text") or not roles.may_be_words):
                raise InvalidFile(
                    f"The column {show(self._names[at])} holds lists or structs, but one value "
                    "is wanted in each row. Flatten it, or leave it out with ignore=COLUMN."
                )
            if at in roles.features:
                self.kinds[at] = "nested" if is_nested else declared or _kind_of(kind)
        self.kinds = dict(sorted(self.kinds.items()))

    def grids(self) -> Iterator[Grid]:
        start = 0
        with _refusing_damage():
            values = sum(chunk.num_values for _, chunk in _chunks(self.file))
            rows = max(_VALUES_AT_ONCE * self.file.metadata.num_rows // max(values, 1), 1)
            for part in self.file.iter_batches(rows, use_threads=False):
                part.validate(full=True)
                nbytes = sum(map(expanded_bytes, part.columns))
                _check_bytes(nbytes, self.reading.limits)
                columns = [
                    plain_column(column) if at in self._used else pa.nulls(len(part))
                    for at, column in enumerate(part.columns)
                ]
                table = pa.table(columns, self.file.schema_arrow.names)
                yield Grid(table, np.arange(start, start + len(part)), nbytes, is_text=False)
                start += len(part)

    def convert(self, grid: Grid) -> Batch:
        with _refusing_damage():
            return Conversion(self._names, self.roles, self.reading, ".").batch(grid, self.kinds)


def _is_row_index(name: str) -> bool:
    """Whether this is how pandas stores an index that has no name."""
    return name.startswith("__index_level_")


def _kind_of(kind: Any) -> str | None:
    if pa.types.is_null(kind):
        return None
    return "number" if is_numeric(kind) or pa.types.is_boolean(kind) else "category"
