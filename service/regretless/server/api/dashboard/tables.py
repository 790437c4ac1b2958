"""Reading a dropped table for the page, with the reader that the batch routes use.

The page gets the rounds back as JSON and sends them a few at a time, so that it can show them being
learned. Nothing is stored here, and a faulty file is refused before any session is made.
"""

from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response

from regretless.errors import InvalidFile
from regretless.features.batch import Batch, Declared, cell
from regretless.features.config import Features
from regretless.features.prose import is_prose
from regretless.formats import (
    NDJSON,
    PARQUET,
    TABLE_TYPES,
    XLSX,
    FileOptions,
    Reading,
    open_table,
    read_batch,
)
from regretless.formats.guesses import in_order, is_row_number, task_of
from regretless.formats.options import split_names
from regretless.formats.table.grid import Grid
from regretless.formats.table.reader import Table
from regretless.formats.table.text_table import TextTable
from regretless.formats.text import Text
from regretless.limits import Limits
from regretless.server.api import incoming
from regretless.server.api.routes import Running, json_reply
from regretless.server.api.streaming import streamed
from regretless.server.runtime import workers

router = APIRouter()

_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 50_000
_EXAMPLES, _EXAMPLE_CHARACTERS = 4, 80
_ROUNDS_AT_ONCE = 100
_SETTINGS = ("text", "categories", "time", "ignore", "dates")


@router.post("/columns")
async def columns(request: Request, service: Running) -> Response:
    """Each column's name, a few of its values, and what its first rows suggest that it holds."""
    sent = await incoming.read(request.scope, request.receive, service.limits, TABLE_TYPES)
    asked: dict[str, Any] = incoming.query(request.scope, ("columns", "sheet"))
    found = await workers.run(_seconds(sent), _columns, sent, FileOptions(**asked), service.limits)
    return json_reply(orjson.dumps({"columns": found}))


@router.post("/rounds")
async def rounds(request: Request, service: Running) -> Response:
    """NDJSON: the `features`, `labels` and `notes` for a new `auto_` session of this `kind`, and
    then the rows as it reads them, `{x, y}` a line."""
    sent = await incoming.read(request.scope, request.receive, service.limits, TABLE_TYPES)
    known = (
        "kind",
        "text",
        "time",
        *FileOptions.__dataclass_fields__.keys() - {"index_base", "map"},
    )
    asked: dict[str, Any] = incoming.query(request.scope, known)
    classifies = asked.pop("kind", "") == "classifier"
    text, times = (tuple(split_names(asked.pop(key, None))) for key in ("text", "time"))
    reading = Reading(
        fields=frozenset({"x", "y"}),
        labels=() if classifies else None,
        open_labels=classifies,
        text=frozenset(text),
        times=frozenset(times),
        kind_of=lambda name: "time" if name in times else None,
        limits=service.limits,
        nulls=True,
    )
    file = sent.body, sent.media_type, sent.charset, FileOptions(**asked), reading
    batch = await workers.run(_seconds(sent), read_batch, *file)
    features = Features(text=text, time=times).adding(batch.declared or Declared({}))
    labels = await workers.run(sent.seconds, _two_labels, batch) if classifies else None
    settings = {key: getattr(features, key) for key in _SETTINGS}
    heading = {"features": settings, "labels": labels, "notes": batch.notes}
    return await streamed(_lines(heading, batch), NDJSON)


def _seconds(sent: incoming.Incoming) -> float:
    return max(sent.seconds, workers.SHORT)


def _columns(sent: incoming.Incoming, options: FileOptions, limits: Limits) -> list[dict[str, Any]]:
    is_binary = sent.media_type in (PARQUET, XLSX)
    file = sent.body if is_binary else Text.of(sent.body, sent.charset, limits)
    table = open_table(file, sent.media_type, options, Reading(fields=frozenset(), limits=limits))
    grid = next(filter(len, table.parts()), None)
    if grid is None:
        raise InvalidFile("The file holds no rounds.")
    grid = grid.take(slice(min(_SAMPLE_ROWS, 1 + _SAMPLE_CELLS // len(table.header.names))))
    table.survey(grid)
    return [_column(table, grid, at) for at in table.roles.features]


def _column(table: Table, grid: Grid, at: int) -> dict[str, Any]:
    name, kind = table.header.names[at], table.kinds[at]
    if kind == "nested":
        return {"name": name, "holds": "category", "kind": "classifier", "examples": []}
    holds = table.kind_found(at) if isinstance(table, TextTable) else table.shown_kind(at, kind)
    coded, counted = grid.coded(at), table.counted(grid, at)
    numbers = [number for number in grid.numbers(at, ".").tolist() if number == number]
    if is_row_number(name, numbers):
        holds = "ignore"
    elif holds == "category" and is_prose(list(filter(None, coded.cells()))):
        holds = "text"
    return {
        "name": name,
        "holds": "number" if holds in (None, "empty") else holds,
        "kind": "classifier" if task_of(counted, name).classifies else "regressor",
        "examples": [text[:_EXAMPLE_CHARACTERS] for text in coded.values[:_EXAMPLES]],
    }


def _two_labels(batch: Batch) -> list[Any] | None:
    counted = Counter((type(y), y) for y in batch.cells("y") if y is not None)
    return in_order([(y, n) for (_, y), n in counted.items()]) if len(counted) == 2 else None


async def _lines(heading: dict[str, Any], batch: Batch) -> AsyncIterator[bytes]:
    def write(rows: range) -> bytes:
        rounds = ({field: cell(batch.columns[field], row) for field in "xy"} for row in rows)
        return b"".join(orjson.dumps(one) + b"\n" for one in rounds)

    yield orjson.dumps(heading) + b"\n"
    every = range(batch.count)
    for start in every[::_ROUNDS_AT_ONCE]:
        yield await workers.run(workers.SHORT, write, every[start : start + _ROUNDS_AT_ONCE])
