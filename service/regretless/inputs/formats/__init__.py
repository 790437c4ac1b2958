"""Readers that turn a file into a `Batch` of the values that single calls would have carried."""

from collections.abc import Iterator

from regretless.errors import InvalidFile, UnsupportedMediaType, show
from regretless.inputs.batch import Batch
from regretless.inputs.formats.context import FileOptions, Reading
from regretless.inputs.formats.foreign import naming_other_formats
from regretless.inputs.formats.json.ndjson import read_ndjson
from regretless.inputs.formats.libsvm import read_libsvm
from regretless.inputs.formats.npz.reader import read_npz
from regretless.inputs.formats.table.parquet import read_parquet
from regretless.inputs.formats.table.reader import read_table
from regretless.inputs.formats.text import Block, lines_of, read_blocks, slices_of

__all__ = [
    "CSV",
    "LIBSVM",
    "MEDIA_TYPES",
    "NDJSON",
    "NPZ",
    "PARQUET",
    "TSV",
    "FileOptions",
    "Reading",
    "read_batch",
]

NDJSON = "application/x-ndjson"
CSV = "text/csv"
TSV = "text/tab-separated-values"
LIBSVM = "text/x-libsvm"
NPZ = "application/x-npz"
PARQUET = "application/vnd.apache.parquet"
MEDIA_TYPES = (NDJSON, CSV, TSV, LIBSVM, NPZ, PARQUET)


def read_batch(
    body: bytes, media_type: str, charset: str | None, options: FileOptions, reading: Reading
) -> Batch:
    """The rounds in a file. Raises a `Problem`, and nothing else, if it cannot be read."""

    def blocks() -> Iterator[Block]:
        return read_blocks(slices_of(body), charset, reading.limits)

    if media_type == NPZ:
        batch = read_npz(body, options, reading)
    elif media_type == PARQUET:
        batch = read_parquet(body, options, reading)
    elif media_type in MEDIA_TYPES:
        with naming_other_formats(lines_of(blocks())):
            batch = _read_text(blocks(), media_type, options, reading)
    else:
        raise UnsupportedMediaType(
            f"{show(media_type)} is not a file format; send one of {', '.join(MEDIA_TYPES)}."
        )
    if not batch.count:
        raise InvalidFile("The file holds no rounds.")
    return batch


def _read_text(
    blocks: Iterator[Block], media_type: str, options: FileOptions, reading: Reading
) -> Batch:
    if media_type == NDJSON:
        return read_ndjson(lines_of(blocks), options, reading)
    if media_type == LIBSVM:
        return read_libsvm(lines_of(blocks), options, reading)
    return read_table(blocks, "\t" if media_type == TSV else ",", options, reading)
