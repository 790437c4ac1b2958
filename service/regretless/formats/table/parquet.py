"""Parquet: a table whose columns have types, so that nothing about them is guessed."""

import base64
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from regretless.errors import InvalidFile, show, show_all
from regretless.features.batch import Batch, Role
from regretless.features.bodies import parse_json
from regretless.features.reading import Reading
from regretless.formats.faults import check_size, check_unpacked
from regretless.formats.options import FileOptions, chosen_date_order, refuse_other_options
from regretless.formats.table import arrow
from regretless.formats.table.grid import FEWEST_ROWS, Grid, is_numeric
from regretless.formats.table.header import Header
from regretless.formats.table.reader import Table
from regretless.formats.table.roles import assign_roles, declared_kind
from regretless.limits import Limits

_VALUE_BYTES = 24  # as Arrow's, as a float in the batch, and in the log
_OBJECT_BYTES = 100  # a value inside a list or a struct becomes a Python object
_COLUMN_BYTES = 4000  # pyarrow's reader for one column
_CHUNK_BYTES = 1000  # a column's entry in the footer, and its array, for each row group
_MOST_METADATA = 2**24  # bytes in one string of the footer
_MOST_ENTRIES = 2**18  # in one list of the footer
_VALUES_AT_ONCE = 2**19
_STRINGS = (types.is_string, types.is_large_string, types.is_string_view)
_BYTES = (types.is_binary, types.is_large_binary, types.is_binary_view)
_CODED = pa.dictionary(pa.int32(), pa.string())
_LEVEL = re.compile(r"'([^']*)'")


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError, LookupError, TypeError) as error:
        raise InvalidFile(f"The Parquet file cannot be read: {show(str(error))}.") from None


def open_parquet(source: bytes | IO[bytes], **options: Any) -> Any:
    with _refusing_damage():
        return pq.ParquetFile(
            pa.BufferReader(source) if isinstance(source, bytes) else source,
            thrift_string_size_limit=_MOST_METADATA,
            thrift_container_size_limit=_MOST_ENTRIES,
            coerce_int96_timestamp_unit="us",  # nanoseconds wrap round outside 1677 to 2262
            page_checksum_verification=True,
            **options,
        )


def weigh(file: Any, limits: Limits) -> int:
    """The memory that the file's values take by its footer, unless that is over a limit."""
    check_size(limits, file.metadata.num_rows)
    nbytes: int = file.metadata.num_columns * (_COLUMN_BYTES + _CHUNK_BYTES * file.num_row_groups)
    check_unpacked(limits, nbytes)
    with _refusing_damage():
        nested = [
            column.max_repetition_level or column.path != column.name for column in file.schema
        ]
        for at, chunk in _chunks(file):
            value_bytes = _OBJECT_BYTES if nested[at] else _VALUE_BYTES
            nbytes += max(chunk.total_uncompressed_size + value_bytes * chunk.num_values, 0)
    check_unpacked(limits, nbytes)
    return nbytes


def _chunks(file: Any) -> Iterator[tuple[int, Any]]:
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        yield from ((at, group.column(at)) for at in range(group.num_columns))


class Parquet(Table):
    def __init__(self, source: bytes | IO[bytes], options: FileOptions, reading: Reading) -> None:
        used = ("target", "ignore", "map", "categories", "numbers", "dates")
        refuse_other_options(options, "Parquet", *used)
        self.reading = reading
        file = open_parquet(source)
        with _refusing_damage():
            # A long string that is repeated is stored once, and must stay so in memory.
            paths = {c.path for c in file.schema if c.physical_type == "BYTE_ARRAY"}
            paths -= {c.path_in_schema for _, c in _chunks(file) if "DELTA" in str(c.encodings)}
            self.file = open_parquet(source, metadata=file.metadata, read_dictionary=sorted(paths))
            self._schema = schema = self.file.schema_arrow
            self._names, index = _as_in_the_frame(schema)
            categorical = _categorical(file)
        self.header = Header.of_names("", self._names)
        self.roles = roles = assign_roles(self.header, options, reading, index)
        self._used = {*roles.fields.values(), *roles.features}
        told = {*self._used, *roles.ignored}
        self._unused_index = [
            at for at, n in enumerate(self._names) if n in index and at not in told
        ]
        self._codes: set[int] = set()  # columns whose numbers are the names of categories
        self.kinds = {at: declared_kind(roles, at, reading) for at in roles.features}
        for at in sorted(self._used):
            field = schema.field(at)
            _refuse_unread(field)
            if types.is_nested(field.type):
                self.hold_nested(at)
            elif at in roles.features and self.kinds[at] is None:
                if field.name in categorical and is_numeric(field.type):
                    self._codes.add(at)
                self.kinds[at] = "category" if at in self._codes else _kind_of(field.type)
        codes: dict[int, Role] = dict.fromkeys(sorted(self._codes), "categories")
        self.declare(codes, chosen_date_order(options.dates))

    def shown_kind(self, at: int, kind: str | None) -> str:
        stored = self._schema.field(at).type
        is_time = types.is_timestamp(stored) or types.is_date(stored)
        return "time" if is_time else super().shown_kind(at, kind)

    def notes(self) -> list[str]:
        index = [self._names[at] for at in self._unused_index]
        return [f"The index of the saved frame is left out: {show_all(index)}."] if index else []

    def whole(self) -> Batch:
        weigh(self.file, self.reading.limits)
        return super().whole()

    def parts(self) -> Iterator[Grid]:
        start, file = 0, self.file
        with _refusing_damage():
            values = sum(chunk.num_values for _, chunk in _chunks(file))
            at_once = max(_VALUES_AT_ONCE, FEWEST_ROWS * len(self._names))
            rows = max(at_once * file.metadata.num_rows // max(values, 1), 1)
            # Each row group has its own dictionary, and before version 27 pyarrow cannot put two
            # of them inside one list or struct.
            groups = list(range(file.num_row_groups))
            is_nested = any(types.is_nested(kind) for kind in file.schema_arrow.types)
            for together in [[group] for group in groups] if is_nested else [groups]:
                for part in file.iter_batches(rows, together, use_threads=False):
                    yield self._grid(part, start)
                    start += len(part)

    def _grid(self, part: Any, start: int) -> Grid:
        part.validate(full=True)
        nbytes = sum(map(_expanded_bytes, part.columns))
        check_unpacked(self.reading.limits, nbytes)
        columns = [
            _plain(column, self._names[at]) if at in self._used else pa.nulls(len(part))
            for at, column in enumerate(part.columns)
        ]
        for at in self._codes:
            columns[at] = columns[at].cast(pa.string())
        kept = [part.column(at) for at in self._kept]
        table = pa.table([*columns, *kept], [*self._names, *[""] * len(kept)])
        return Grid(
            table, np.arange(start, start + len(part)), nbytes, is_text=False, is_typed=True
        )

    def kept(self, part: Grid) -> dict[str, Any]:
        """They follow the other columns, with the types that they were saved with."""
        names = (self._names[at] for at in self._kept)
        return dict(zip(names, part.table.columns[len(self._names) :], strict=True))

    def batch(self, part: Grid) -> Batch:
        with _refusing_damage():
            return super().batch(part)


def _as_in_the_frame(schema: Any) -> tuple[list[str], set[str]]:
    """The columns' names as the client gives them for the frame that pandas saved, and the names
    of its index. An index that had no name gets an empty one."""
    saved = parse_json((schema.metadata or {}).get(b"pandas", b"{}"), "The note left by pandas")
    saved = dict(saved)
    has_levels = len(saved.get("column_indexes", ())) > 1
    names = []
    for name in schema.names:
        if has_levels and name.startswith("("):
            name = ".".join(filter(None, _LEVEL.findall(name)))
        names.append("" if name.startswith("__index_level_") else name.strip())
    return names, {name for name in saved.get("index_columns", ()) if isinstance(name, str)}


def _categorical(file: Any) -> set[str]:
    """Columns that were saved as categories. pyarrow restores the type only for strings."""
    saved = (file.metadata.metadata or {}).get(b"ARROW:schema")
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved))) if saved else ()
    return {field.name for field in schema if types.is_dictionary(field.type)}


def _refuse_unread(field: Any) -> None:
    """Periods and intervals of pandas are stored as bare counts and pairs, which would mislead."""
    kind = field.type
    extension = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    extension = getattr(kind, "extension_name", extension)
    if extension.startswith("pandas.") or types.is_fixed_size_binary(kind):
        raise InvalidFile(
            f"The column {show(field.name)} holds {show(extension or str(kind))}, which is not "
            "read. Convert it to numbers, times or strings, or leave it out with ignore=COLUMN."
        )


def _kind_of(kind: Any) -> str | None:
    if types.is_null(kind):
        return None
    tests = is_numeric, types.is_boolean, types.is_decimal, types.is_duration
    return "number" if any(test(kind) for test in tests) else "category"


def _plain(column: Any, name: str) -> Any:
    """The column as numbers, booleans or strings, with null for NaN. A nested one is left whole."""
    kind = column.type
    if types.is_dictionary(kind):
        is_text = _is_text(kind.value_type)
        return column.cast(_CODED) if is_text else _plain(column.dictionary_decode(), name)
    if _is_text(kind):
        return column.cast(pa.string())
    if types.is_decimal(kind):  # the direct cast may miss the nearest float
        return column.cast(pa.string()).cast(pa.float64())
    if types.is_floating(kind):
        column = column.cast(pa.float64())
        is_nan = pc.is_nan(column)
        has_nan = pc.any(is_nan).as_py()
        return pc.if_else(is_nan, pa.nulls(len(column), column.type), column) if has_nan else column
    if any(
        test(kind) for test in (types.is_integer, types.is_boolean, types.is_null, types.is_nested)
    ):
        return column
    # Times, durations and UUIDs are spelled by the client's rule, once for each distinct value.
    coded = (
        column.storage if isinstance(column, pa.ExtensionArray) else column
    ).dictionary_encode()
    distinct = coded.dictionary
    if isinstance(column, pa.ExtensionArray):
        distinct = pa.ExtensionArray.from_storage(kind, distinct)
    texts = arrow.from_strings([*map(str, arrow.to_json_values(distinct, name))])
    return (texts.cast(pa.float64()) if types.is_duration(kind) else texts).take(coded.indices)


def _expanded_bytes(column: Any, is_inside: bool = False) -> int:
    """A column's size once read. Inside a list or a struct, each repeat of a string is a copy."""
    kind = column.type
    if types.is_struct(kind):
        return sum(_expanded_bytes(part, True) for part in column.flatten())
    if types.is_nested(kind):
        return 8 * len(column) + _expanded_bytes(column.values, True)
    if is_inside and types.is_dictionary(kind) and _is_text(kind.value_type):
        lengths = pc.binary_length(column.dictionary).cast(pa.int64()).take(column.indices)
        return int(column.nbytes + arrow.to_numpy(lengths, np.int64).sum())
    return int(column.nbytes)


def _is_text(kind: Any) -> bool:
    return any(test(kind) for test in (*_STRINGS, *_BYTES))
