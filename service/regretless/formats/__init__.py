"""Readers that turn a file into a `Batch` of the values that single calls would have carried."""

from typing import IO, Any

from regretless.errors import InvalidFile, UnsupportedMediaType, show
from regretless.features.batch import Batch
from regretless.features.reading import Reading
from regretless.formats.context import FileOptions
from regretless.formats.foreign import naming_other_formats
from regretless.formats.json.ndjson import read_ndjson
from regretless.formats.libsvm import read_libsvm
from regretless.formats.lines import Libsvm, Ndjson
from regretless.formats.npz.reader import read_npz
from regretless.formats.npz.rows import Npz
from regretless.formats.packed import read_packed
from regretless.formats.reader import Reader
from regretless.formats.table.json_array import JsonArray
from regretless.formats.table.parquet import Parquet
from regretless.formats.table.reader import Table
from regretless.formats.table.text_table import Delimited
from regretless.formats.table.workbook import Workbook
from regretless.formats.text import Text

__all__ = [
    "CSV",
    "JSON_ARRAY",
    "LIBSVM",
    "MEDIA_TYPES",
    "NDJSON",
    "NPZ",
    "PACKED",
    "PARQUET",
    "TABLE_TYPES",
    "TSV",
    "XLSX",
    "FileOptions",
    "Reading",
    "open_reader",
    "open_table",
    "read_batch",
]

NDJSON = "application/x-ndjson"
CSV = "text/csv"
TSV = "text/tab-separated-values"
LIBSVM = "text/x-libsvm"
NPZ = "application/x-npz"
PARQUET = "application/vnd.apache.parquet"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
MEDIA_TYPES = (NDJSON, CSV, TSV, LIBSVM, NPZ, PARQUET, XLSX)
JSON_ARRAY = "application/json"  # a file only if it is an array; an object is a batch as it stands
TABLE_TYPES = (CSV, TSV, PARQUET, XLSX, JSON_ARRAY)
PACKED = "application/x-regretless-batch"  # what the commands send


def read_batch(
    body: bytes, media_type: str, charset: str | None, options: FileOptions, reading: Reading
) -> Batch:
    """The rounds in a file. Raises a `Problem`, and nothing else, if it cannot be read."""
    if media_type == PACKED:
        batch = read_packed(body, options, reading)
    elif media_type == NPZ:
        batch = read_npz(body, options, reading)
    elif media_type in (PARQUET, XLSX):
        batch = open_table(body, media_type, options, reading).whole()
    elif media_type in (*MEDIA_TYPES, JSON_ARRAY):
        text = Text.of(body, charset, reading.limits)
        with naming_other_formats(text.start()):
            if media_type in TABLE_TYPES:
                batch = open_table(text, media_type, options, reading).whole()
            else:
                read = read_ndjson if media_type == NDJSON else read_libsvm
                batch = read(text.start(), options, reading)
    else:
        raise UnsupportedMediaType(
            f"{show(media_type)} is not a file format; send one of {', '.join(MEDIA_TYPES)}."
        )
    if not batch.count:
        raise InvalidFile("The file holds no rounds.")
    return batch


def open_reader(
    file: Text | IO[bytes], media_type: str, options: FileOptions, reading: Reading
) -> Reader[Any]:
    """A reader for a file of any size, which is a `Text` unless its format is binary."""
    if media_type in TABLE_TYPES:
        return open_table(file, media_type, options, reading)
    if not isinstance(file, Text):
        return Npz(file, options, reading)
    return (Ndjson if media_type == NDJSON else Libsvm)(file, options, reading)


def open_table(
    file: Text | bytes | IO[bytes], media_type: str, options: FileOptions, reading: Reading
) -> Table:
    if not isinstance(file, Text):
        return (Workbook if media_type == XLSX else Parquet)(file, options, reading)
    if media_type == JSON_ARRAY:
        return JsonArray(file, options, reading)
    return Delimited(file, "\t" if media_type == TSV else ",", options, reading)
