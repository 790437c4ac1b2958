"""Telling a file's format, and opening the source for it."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from regretless.cli.streaming.array_source import ArraySource
from regretless.cli.streaming.origin import Origin, PipedText, Text
from regretless.cli.streaming.source import Selection, Source
from regretless.cli.streaming.table_sources import ParquetSource, TableSource, require_columns
from regretless.cli.streaming.text_sources import LineSource, guess_media_type
from regretless.inputs.formats import CSV, LIBSVM, NDJSON, NPZ, PARQUET, TSV, FileOptions, Reading
from regretless.inputs.formats.options import default_vector
from regretless.inputs.formats.table.roles import REMAINING
from regretless.inputs.formats.text import Line
from regretless.limits import Limits

FORMATS = {
    "csv": CSV,
    "tsv": TSV,
    "ndjson": NDJSON,
    "libsvm": LIBSVM,
    "npz": NPZ,
    "parquet": PARQUET,
}
_ENDINGS = FORMATS | {"tab": TSV, "jsonl": NDJSON, "svm": LIBSVM, "pq": PARQUET}


class File:
    def __init__(
        self,
        path: str,
        format_name: str | None,
        encoding: str | None,
        options: FileOptions,
        limits: Limits,
        stack: ExitStack,
    ) -> None:
        self.options = options
        self.limits = limits
        self._origin = origin = Origin(path, stack)
        ending = PurePath(path.lower().removesuffix(".gz")).suffix[1:]
        media_type = _ENDINGS.get(format_name or ending)
        if media_type is None and (origin.is_zip or origin.is_parquet):
            media_type = NPZ if origin.is_zip else PARQUET
        self._text = None
        if media_type not in (NPZ, PARQUET):
            self._text = (PipedText if origin.is_pipe else Text)(origin, encoding, limits)
            media_type = media_type or guess_media_type(self._text)
        self.media_type = media_type

    def start(self) -> Iterator[Line]:
        """The first lines, if it is text."""
        return self._text.start() if self._text else iter(())

    def source(
        self, reading: Reading, selection: Selection, in_order: bool, features: dict[str, Any]
    ) -> Source[Any]:
        """To be called once. `in_order` makes a table's columns positional features, and
        `features` holds those of the session's that the user gave."""
        options = self.options
        if self.media_type == NPZ:
            return ArraySource(self._origin.seekable(), options, reading, selection)
        if self._text and self.media_type in (NDJSON, LIBSVM):
            return LineSource(self._text, self.media_type, options, reading, selection)
        if in_order and REMAINING not in (options.map or ""):
            options = replace(
                options, map=f"{options.map or ''},{default_vector(reading)}:{REMAINING}"
            )
        table = (
            TableSource(self._text, self.media_type, options, reading, selection)
            if self._text
            else ParquetSource(self._origin.seekable(), options, reading, selection)
        )
        for key in ("text", "time"):
            require_columns(table.roles, f"--{key}", features.get(key, ()))
        return table
