"""`regretless predict`: a prediction for each row of a file of any size."""

import io
import re
import sys
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import click
import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from regretless.cli import terminal
from regretless.cli.streaming.checker import BatchChecker
from regretless.cli.streaming.options import file_options, open_file, refuse_undecodable
from regretless.cli.streaming.origin import File
from regretless.cli.streaming.source import Selection, Source, located, read_ahead, shown
from regretless.errors import InvalidConfig, InvalidFile, show
from regretless.formats import PACKED
from regretless.formats.faults import naming_other_formats
from regretless.formats.options import split_names
from regretless.formats.packed import pack
from regretless.formats.table import arrow
from regretless.model import Model, for_scoring
from regretless.server.history.spreadsheet import cell
from regretless_client import Session
from regretless_client._history import whole_or_nothing
from regretless_client.replies import Batch as Reply

_PATIENCE_SECONDS = 600.0
_BATCH_ROWS = 5000
_MOST_WARNINGS = 5
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?")


class _Scored(NamedTuple):
    """Some rows of the output: columns of the input in Arrow's arrays, then the predictions."""

    kept: dict[str, Any]
    predicted: dict[str, list[Any]]
    labels: list[Any]


@click.command(short_help="Write a prediction for each row of a file of any size.")
@click.argument("path", metavar="FILE")
@click.option("--session", "name", metavar="NAME", help="The session that predicts.")
@click.option(
    "--model",
    type=click.Path(exists=True, dir_okay=False),
    metavar="EXPORT",
    help="Or an exported model, with no server.",
)
@click.option("--out", type=Path, metavar="FILE", help="CSV or .parquet; else standard output.")
@click.option("--keep", metavar="COLUMNS", multiple=True, help="Columns to copy to the output.")
@file_options
@terminal.url_option
def predict(
    path: str, name: str | None, model: str | None, out: Path | None, url: str | None, **given: Any
) -> None:
    """Predict each row of FILE, which may be in any format that `stream` reads, or - for standard
    input. Nothing is learned.
    """
    if (name is None) == (model is None):
        raise click.UsageError("Give either --session or --model.")
    with terminal.refusals(), ExitStack() as stack:
        refuse_undecodable(name or "", given)
        session: Session | Model
        if model is None:
            session = stack.enter_context(terminal.connect(url, _PATIENCE_SECONDS)).session(
                name or ""
            )
            features = session.info.features
            if features.get("windows") and features.get("clock"):
                session.export(copy := io.BytesIO())  # since the rows are to join its windows
                session = for_scoring(copy.getvalue())
        else:
            session = for_scoring(model)
        file = open_file(path, given, stack)
        source = _source(file, session, split_names(",".join(given["keep"])))
        scored = stack.enter_context(closing(_scored(source, session)))
        if out is None:
            _write_csv(scored, sys.stdout.buffer)
            return
        write = _write_parquet if out.suffix.lower() in (".parquet", ".pq") else _write_csv
        is_device = out.exists() and not out.is_file()  # or a pipe, which must not be replaced
        try:
            with out.open("wb") if is_device else whole_or_nothing(out) as output:
                write(scored, output)
        except OSError as error:
            raise InvalidFile(f"Cannot write {show(str(out))}: {error.strerror}.") from None


def _source(file: File, session: Session | Model, keep: list[str]) -> Source[Any]:
    with closing(BatchChecker.of_existing(session, file.limits, "predict")) as checker:
        # An id would open a round.
        reading = replace(checker.reading, fields=checker.reading.fields - {"id"})
    with naming_other_formats(file.start()):
        reader = file.reader(reading, in_order=reading.dimension is not None)
        reader.keep(keep)
        source = Source(file, reader, Selection(_BATCH_ROWS))
        source.survey()
    for note in reader.notes():
        terminal.note(terminal.as_options(note))
    return source


def _scored(source: Source[Any], session: Session | Model) -> Generator[_Scored, None, None]:
    labels, warned = None, set[str]()
    with closing(read_ahead(chain(source.first_pieces(), source.later_pieces()))) as pieces:
        for piece in shown(pieces, "Predicting"):
            with located(piece.rows):
                reply = session.send_batch(pack(piece.batch), PACKED, verb="predict")
            for warning in reply.warnings or ():
                if warning not in warned and len(warned) < _MOST_WARNINGS:
                    warned.add(warning)
                    terminal.note(f"Warning: {warning}")
            # The columns cannot change, although a live session may meet new classes meanwhile.
            labels = reply.get("labels") or session.info.labels or [] if labels is None else labels
            kept, predicted = source.reader.kept(piece.rows), _predicted(reply, labels)
            if clash := kept.keys() & predicted.keys():
                raise InvalidConfig(f"--keep: the output has its own column {show(min(clash))}.")
            yield _Scored(kept, predicted, labels)
    if labels is None:
        raise InvalidFile("The file holds no rounds.")


def _predicted(reply: Reply, labels: list[Any]) -> dict[str, list[Any]]:
    columns = {"prediction": reply["prediction"]}
    if reply.get("probabilities") is not None:
        for at, label in enumerate(labels):
            title = f"probability_{_text(label)}"
            title += "'" if title in columns else ""  # 1 and "1" are two classes
            columns[title] = [row[at] for row in reply["probabilities"]]
    elif reply.get("interval") is not None:
        for at, end in enumerate(("low", "high")):
            columns[end] = [interval and interval[at] for interval in reply["interval"]]
    elif reply.get("score") is not None:
        columns["score"] = reply["score"]
    return columns


def _write_csv(scored: Iterable[_Scored], output: IO[bytes]) -> None:
    for number, (kept, predicted, _) in enumerate(scored):
        columns = [map(_kept_cell, arrow.to_json_values(c, name)) for name, c in kept.items()]
        columns += [map(cell, column) for column in predicted.values()]
        heading = [] if number else [map(cell, [*kept, *predicted])]
        rows = chain(heading, zip(*columns, strict=True))
        output.write("".join(",".join(row) + "\r\n" for row in rows).encode())
        output.flush()


def _kept_cell(value: Any) -> str:
    """A text file's cells are all strings, but a plain number in one is to stay a number."""
    is_bare = isinstance(value, str) and (not value or _PLAIN_NUMBER.fullmatch(value))
    return str(value) if is_bare else cell(value)


def _write_parquet(scored: Iterable[_Scored], output: IO[bytes]) -> None:
    with ExitStack() as stack:
        writer = None
        for kept, predicted, labels in scored:
            numbers = {name: values for name, values in predicted.items() if name != "prediction"}
            table = pa.table(
                kept
                | {"prediction": _typed(predicted["prediction"], labels)}
                | {name: pa.array(values, pa.float64()) for name, values in numbers.items()}
            )
            writer = writer or stack.enter_context(pq.ParquetWriter(output, table.schema))
            writer.write_table(table)


def _typed(predictions: list[Any], labels: list[Any]) -> Any:
    """Predictions in the one type that all the classes have, or else as text."""
    kinds = set(map(type, labels or predictions))
    if kinds in ({bool}, {float}) or (kinds == {int} and labels):
        return pa.array(predictions, pa.array(labels or [0.0]).type)
    return pa.array([one if one is None else _text(one) for one in predictions], pa.string())


def _text(label: Any) -> str:
    return label if isinstance(label, str) else orjson.dumps(label).decode()
