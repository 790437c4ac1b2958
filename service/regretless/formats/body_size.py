"""How much memory a large body will take, judged at a glance, before any of it is spent."""

import io
import re
from contextlib import suppress
from itertools import islice

import numpy as np

from regretless.errors import InvalidFile
from regretless.features import bodies
from regretless.formats import CSV, LIBSVM, NDJSON, NPZ, PACKED, PARQUET, TSV, XLSX, packed
from regretless.formats.npz.archive import Archive
from regretless.formats.table import workbook
from regretless.formats.table.parquet import open_parquet, weigh
from regretless.formats.table.records import MAX_COLUMNS
from regretless.limits import Limits

_CELL_BYTES = 56  # as for a number in JSON
_COLUMN_BYTES = 3000  # the parser's arrays for a column, and what is noted of it
_SHEET_FACTOR = 4  # times its XML, which also stands for how slowly a sheet is read
_PACKED_BYTES = 24  # a value in the learner's rows, and in the log
_SURE_ROW = re.compile(rb"\n[\w{+-]")  # neither blank nor a comment
_HEADING_LINES = 100
_HEADING_BYTES = 2**21
_LINE = re.compile(rb"[^\r\n]+")


def working_bytes(body: bytes, media_type: str, limits: Limits) -> int:
    """Refuses a body that is plainly over a limit."""
    if media_type == NPZ:
        return _array_bytes(Archive(body))
    if media_type == PACKED:
        return _array_bytes(Archive(body)) + packed.weigh(body, limits)
    if media_type == XLSX:
        return _SHEET_FACTOR * workbook.weigh(io.BytesIO(body), limits)
    if media_type == PARQUET:
        return 2 * weigh(open_parquet(body), limits)
    # A quoted cell may span lines.
    if media_type in (NDJSON, LIBSVM) or (media_type in (CSV, TSV) and b'"' not in body):
        _check_lines(body, limits)
    if media_type not in (CSV, TSV, LIBSVM):
        return bodies.check_size(body, limits, nesting=media_type != NDJSON)
    nbytes = _CELL_BYTES * max(_counts(body, b":" if media_type == LIBSVM else b",;\t|"))
    limits.enforce("max_unpacked_bytes", nbytes, "Bytes of the file once parsed", bodies.ADVICE)
    if media_type == LIBSVM:
        return 2 * nbytes + 4 * len(body)  # each value also gets a name
    return nbytes + 3 * len(body) + _COLUMN_BYTES * _columns(body)


def _columns(body: bytes) -> int:
    """The most columns that a table can have, by the lines among which its header is sought."""
    lines = (
        line[0] for line in islice(_LINE.finditer(body, 0, _HEADING_BYTES), 2 * _HEADING_LINES)
    )
    widest = max(lines, key=len, default=b"")
    return min(max(_counts(widest, b",;\t| ")) + 1, MAX_COLUMNS)


def _counts(body: bytes, characters: bytes) -> list[int]:
    """How often each occurs. `bytes.count` is slower, and keeps the GIL for the whole body."""
    data = np.frombuffer(body, np.uint8)
    parts = [data[start : start + 2**20] for start in range(0, len(data), 2**20)]
    return [sum(int(np.count_nonzero(part == c)) for part in parts) for c in characters]


def _array_bytes(archive: Archive) -> int:
    nbytes = 0
    for name in archive.names:
        with suppress(InvalidFile):  # the call may not read this one
            array = archive.open(name)
            nbytes += array.nbytes + _PACKED_BYTES * array.size
    return nbytes


def _check_lines(body: bytes, limits: Limits) -> None:
    """The readers count rounds exactly, but only as fast as they read them."""
    enough = limits.max_batch_rows + _HEADING_LINES
    [lines] = _counts(body, b"\n")
    if lines > enough and any(islice(_SURE_ROW.finditer(body), enough, None)):
        limits.enforce("max_batch_rows", lines, "Lines in the file", "Send smaller batches")
