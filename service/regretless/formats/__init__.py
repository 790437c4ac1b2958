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
from regretless.formats.table.parquet import Parquet
from regretless.formats.table.reader import TextTable
from regretless.formats.text import Text

__all__ = [
    "CSV",
    "LIBSVM",
    "MEDIA_TYPES",
    "NDJSON",
    "NPZ",
    "PACKED",
    "PARQUET",
    "TSV",
    "FileOptions",
    "Reading",
    "open_reader",
    "read_batch",
]

NDJSON = "application/x-ndjson"
CSV = "text/csv"
TSV = "text/tab-separated-values"
LIBSVM = "text/x-libsvm"
NPZ = "application/x-npz"
PARQUET = "application/vnd.apache.parquet"
MEDIA_TYPES = (NDJSON, CSV, TSV, LIBSVM, NPZ, PARQUET)
PACKED = "application/x-regretless-batch"  # what the commands send


def read_batch(
    body: bytes, media_type: str, charset: str | None, options: FileOptions, reading: Reading
) -> Batch:
    """The rounds in a file. Raises a `Problem`, and nothing else, if it cannot be read."""
    if media_type == PACKED:
        batch = read_packed(body, options, reading)
    elif media_type == NPZ:
        batch = read_npz(body, options, reading)
    elif media_type == PARQUET:
        batch = Parquet(body, options, reading).whole()
    elif media_type in MEDIA_TYPES:
        text = Text.of(body, charset, reading.limits)
        with naming_other_formats(text.start()):
            if media_type in (NDJSON, LIBSVM):
                read = read_ndjson if media_type == NDJSON else read_libsvm
                batch = read(text.start(), options, reading)
            else:
                batch = _text_table(text, media_type, options, reading).whole()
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
    if not isinstance(file, Text):
        return (Npz if media_type == NPZ else Parquet)(file, options, reading)
    if media_type in (NDJSON, LIBSVM):
        return (Ndjson if media_type == NDJSON else Libsvm)(file, options, reading)
    return _text_table(file, media_type, options, reading)


def _text_table(text: Text, media_type: str, options: FileOptions, reading: Reading) -> TextTable:
    return TextTable(text, "\t" if media_type == TSV else ",", options, reading)
