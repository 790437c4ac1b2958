"""Readers that turn a file into a `Batch` of the values that single calls would have carried."""

from collections.abc import Iterator

from regretless.errors import InvalidFile, UnsupportedMediaType, show
from regretless.inputs.batch import Batch
from regretless.inputs.formats.context import FileOptions, Reading
from regretless.inputs.formats.json.ndjson import read_ndjson
from regretless.inputs.formats.libsvm import read_libsvm
from regretless.inputs.formats.npz.reader import read_npz
from regretless.inputs.formats.table.reader import read_table
from regretless.inputs.formats.text import Line, blocks_of, read_lines

__all__ = [
    "CSV",
    "LIBSVM",
    "MEDIA_TYPES",
    "NDJSON",
    "NPZ",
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
MEDIA_TYPES = (NDJSON, CSV, TSV, LIBSVM, NPZ)


def read_batch(
    body: bytes, media_type: str, charset: str | None, options: FileOptions, reading: Reading
) -> Batch:
    """The rounds in a file. Raises a `Problem`, and nothing else, if it cannot be read."""

    def lines() -> Iterator[Line]:
        return read_lines(blocks_of(body), charset, reading.limits)

    if media_type == NPZ:
        batch = read_npz(body, options, reading)
    elif media_type == NDJSON:
        batch = read_ndjson(lines(), options, reading)
    elif media_type == LIBSVM:
        batch = read_libsvm(lines(), options, reading)
    elif media_type in (CSV, TSV):
        batch = read_table(lines, "\t" if media_type == TSV else ",", options, reading)
    else:
        raise UnsupportedMediaType(
            f"{show(media_type)} is not a file format; send one of {', '.join(MEDIA_TYPES)}."
        )
    if not batch.count:
        raise InvalidFile("The file holds no rounds.")
    return batch
