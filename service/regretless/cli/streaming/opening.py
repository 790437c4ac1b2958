"""Telling a file's format, and opening the source for it."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import PurePath

from regretless.cli.streaming.array_source import ArraySource
from regretless.cli.streaming.origin import Origin, PipedText, Text
from regretless.cli.streaming.source import Source
from regretless.cli.streaming.text_sources import LineSource, TableSource, guess_media_type
from regretless.inputs.formats import CSV, LIBSVM, NDJSON, NPZ, TSV, FileOptions, Reading
from regretless.inputs.formats.options import default_vector
from regretless.inputs.formats.table.roles import REMAINING
from regretless.limits import Limits

FORMATS = {"csv": CSV, "tsv": TSV, "ndjson": NDJSON, "libsvm": LIBSVM, "npz": NPZ}
_ENDINGS = FORMATS | {"tab": TSV, "jsonl": NDJSON, "svm": LIBSVM}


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
        media_type = _ENDINGS.get(format_name or ending) or (NPZ if origin.is_zip else None)
        self._text = None
        if media_type != NPZ:
            self._text = (PipedText if origin.is_pipe else Text)(origin, encoding, limits)
            media_type = media_type or guess_media_type(self._text)
        self.media_type = media_type

    def source(self, reading: Reading, in_order: bool, text_fields: Iterable[str]) -> Source:
        """To be called once. `in_order` makes a table's columns positional features."""
        options = self.options
        if self._text is None:
            return ArraySource(self._origin.seekable(), options, reading)
        if self.media_type not in (CSV, TSV):
            return LineSource(self._text, self.media_type, options, reading)
        if in_order and REMAINING not in (options.map or ""):
            options = replace(
                options, map=f"{options.map or ''},{default_vector(reading)}:{REMAINING}"
            )
        table = TableSource(self._text, self.media_type, options, reading)
        table.require_columns(text_fields)
        return table
