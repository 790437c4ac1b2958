"""Readers that turn a file into a `Batch` of the values that single calls would have carried."""

import io
from dataclasses import replace
from typing import IO, Any

import numpy as np

from regretless.errors import InvalidFile, Problem, UnsupportedMediaType, show
from regretless.features.batch import Batch
from regretless.features.reading import Reading
from regretless.formats.faults import check_size, check_unpacked, naming_other_formats
from regretless.formats.libsvm import read_libsvm
from regretless.formats.lines import Libsvm, Ndjson
from regretless.formats.ndjson import read_ndjson
from regretless.formats.npz.reader import read_npz
from regretless.formats.npz.rows import Npz
from regretless.formats.options import FileOptions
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
    body: bytes,
    media_type: str,
    charset: str | None,
    options: FileOptions,
    reading: Reading,
    skip: bool = False,
) -> Batch:
    """The rounds in a file. Raises a `Problem`, and nothing else, if it cannot be read.

    With `skip`, a fault that lies in one row goes in the batch's `unread`.
    """
    if skip and media_type in (*TABLE_TYPES, NDJSON, LIBSVM):
        batch = _sound_rows(body, media_type, charset, options, reading)
    elif media_type == PACKED:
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
    if not batch.count and not batch.unread:
        raise InvalidFile("The file holds no rounds.")
    is_history = media_type in TABLE_TYPES and reading.verb in ("update", "reward")
    if reading.by_arrival and is_history and batch.count > 1 and "x" in batch.columns:
        raise InvalidFile(
            "This session's windows go by the time of arrival, but a table's rows arrive all at "
            "once. Create it with features.clock, or send live rounds as JSON."
        )
    return batch


def _sound_rows(
    body: bytes, media_type: str, charset: str | None, options: FileOptions, reading: Reading
) -> Batch:
    faults: dict[int, Problem] = {}

    def reject(place: int, problem: Problem, _: Any) -> None:
        problem.__context__ = None  # its frames would keep the row, and much else
        faults[place] = problem.with_traceback(None)

    is_text = media_type not in (PARQUET, XLSX)
    text = Text.of(body, charset, reading.limits, reject) if is_text else None
    with naming_other_formats(text.start() if text else iter(())):
        reader = open_reader(text or io.BytesIO(body), media_type, options, reading)
        reader.reject, parts, rows, nbytes = reject, [], 0, 0
        for part in reader.parts():
            parts.append(part)
            rows, nbytes = rows + len(part), nbytes + part.nbytes
            check_size(reading.limits, rows + len(faults))
            check_unpacked(reading.limits, nbytes)
        batch, places = Batch(0, {}), np.zeros(0, np.int64)
        if rows:
            whole = type(parts[0]).joined(parts)
            reader.survey(whole)
            reader.settle()
            if len(whole := reader.sound(whole)):
                batch, places = reader.batch(whole), whole.places
    rejected = sorted(faults)
    positions = np.searchsorted(places, rejected) + np.arange(len(rejected))
    unread = {row: faults[place] for row, place in zip(positions.tolist(), rejected, strict=True)}
    return replace(batch, declared=reader.declared, notes=reader.notes(), unread=unread)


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
