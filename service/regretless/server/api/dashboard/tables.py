"""Reading a dropped table for the page, with the reader that the batch routes use.

The page gets a log of calls back and sends them a few at a time, so that it can show them being
learned. Nothing is stored here, and a faulty file is refused before any session is made.
"""

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response

from regretless.errors import InvalidFile
from regretless.features.prose import is_prose
from regretless.formats import NDJSON, PARQUET, TABLE_TYPES, XLSX, FileOptions, Reading, open_table
from regretless.formats.faults import naming_other_formats
from regretless.formats.guesses import Task, in_order, is_row_number, task_of
from regretless.formats.options import join_names, split_names
from regretless.formats.table.grid import Grid
from regretless.formats.table.reader import Table
from regretless.formats.table.text_table import TextTable
from regretless.formats.text import Text
from regretless.limits import Limits
from regretless.server.api import incoming
from regretless.server.api.dashboard.lessons import Choices, Lessons, lessons_of
from regretless.server.api.routes import Running, json_reply
from regretless.server.api.streaming import streamed
from regretless.server.runtime import compiling, workers

router = APIRouter()

_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 50_000
_EXAMPLES, _EXAMPLE_CHARACTERS = 4, 80
_CALLS_AT_ONCE = 100
_ROWS_TO_TELL_AN_ID = 50
_READING = FileOptions.__dataclass_fields__.keys() - {"index_base", "map"}
_TIMES = ("event_time", "label_time", "label_delay")
_CHOICES = ("kind", "text", "time", "positive", "unlabelled", "shuffle", *_TIMES)


@router.post("/columns")
async def columns(request: Request, service: Running) -> Response:
    """Each column's name, a few of its values, what its first rows suggest that it holds, and
    its `classes` if it has just two."""
    sent = await incoming.read(request.scope, request.receive, service.limits, TABLE_TYPES)
    asked: dict[str, Any] = incoming.query(request.scope, ("columns", "sheet"))
    found = await workers.run(_seconds(sent), _columns, sent, FileOptions(**asked), service.limits)
    return json_reply(orjson.dumps({"columns": found}))


@router.post("/rounds")
async def rounds(request: Request, service: Running) -> Response:
    """NDJSON: a heading with a new session's settings, and then the calls that teach it."""
    sent = await incoming.read(request.scope, request.receive, service.limits, TABLE_TYPES)
    asked = incoming.query(request.scope, (*_READING, *_CHOICES))
    options = FileOptions.of({key: value for key, value in asked.items() if key in _READING})
    event_time, label_time, label_delay = (asked.get(key) for key in _TIMES)
    ignored = split_names(options.ignore)
    hidden = label_time, event_time if event_time in ignored else None
    choices = Choices(
        task=Task(classifies=asked.get("kind") == "classifier"),
        target=options.target or "y",
        positive=asked.get("positive"),
        skips_unlabelled="unlabelled" in asked,
        shuffles="shuffle" in asked,
        event_time=event_time,
        label_time=label_time,
        label_delay=label_delay,
        hidden=tuple(filter(None, hidden)),
    )
    options = replace(options, ignore=join_names(n for n in ignored if n not in hidden) or None)
    times = frozenset(split_names(asked.get("time")))
    reading = Reading(
        fields=frozenset({"x", "y"}),
        labels=() if choices.task.classifies else None,
        open_labels=choices.task.classifies,
        text=frozenset(split_names(asked.get("text"))),
        times=times,
        kind_of=lambda name: "time" if name in times else None,
        limits=service.limits,
        nulls=True,
    )

    def read() -> tuple[dict[str, Any], Lessons]:
        lessons = lessons_of(*_open(sent, options, reading), choices, service.limits)
        return lessons.heading(), lessons

    await compiling.ready(choices.task.algorithm)  # checking the rounds runs its kernels
    heading, lessons = await workers.run(_seconds(sent), read)
    return await streamed(_lines(heading, lessons.calls), NDJSON)


def _seconds(sent: incoming.Incoming) -> float:
    return max(sent.seconds, workers.SHORT)


def _open(sent: incoming.Incoming, options: FileOptions, reading: Reading) -> tuple[Table, Grid]:
    is_binary = sent.media_type in (PARQUET, XLSX)
    text = None if is_binary else Text.of(sent.body, sent.charset, reading.limits)
    with naming_other_formats(text.start() if text else iter(())):
        table = open_table(text or sent.body, sent.media_type, options, reading)
        grid = table.all_rows()
    if grid is None:
        raise InvalidFile("The file holds no rounds.")
    return table, grid


def _columns(sent: incoming.Incoming, options: FileOptions, limits: Limits) -> list[dict[str, Any]]:
    table, whole = _open(sent, options, Reading(fields=frozenset(), limits=limits))
    grid = whole.take(slice(min(_SAMPLE_ROWS, 1 + _SAMPLE_CELLS // len(table.header.names))))
    table.survey(grid)
    return [_column(table, grid, whole, at) for at in table.roles.features]


def _column(table: Table, grid: Grid, whole: Grid, at: int) -> dict[str, Any]:
    name, kind = table.header.names[at], table.kinds[at]
    if kind == "nested":
        return {"name": name, "holds": "category", "kind": "classifier", "examples": []}
    holds = table.kind_found(at) if isinstance(table, TextTable) else table.shown_kind(at, kind)
    coded, counted = grid.coded(at), table.counted(grid, at)
    if len(counted) <= 2:  # a rare class, or one of a sorted file, may be in no early row
        counted = table.counted(whole, at)
    numbers = [number for number in grid.numbers(at, ".").tolist() if number == number]
    if is_row_number(name, numbers):
        holds = "ignore"
    elif holds == "category" and is_prose(list(filter(None, coded.cells()))):
        holds = "text"
    elif holds == "category" and _names_each_row(grid, at) and _names_each_row(whole, at):
        holds = "ignore"
    return {
        "name": name,
        "holds": "number" if holds in (None, "empty") else holds,
        "kind": "classifier" if task_of(counted, name).classifies else "regressor",
        "examples": [text[:_EXAMPLE_CHARACTERS] for text in coded.values[:_EXAMPLES]],
        "classes": in_order(list(counted.items())) if len(counted) == 2 else None,
    }


def _names_each_row(grid: Grid, at: int) -> bool:
    """A category that never comes twice is an id, from which nothing can be learned."""
    return len(grid.coded(at).values) == len(grid) >= _ROWS_TO_TELL_AN_ID


async def _lines(heading: dict[str, Any], calls: list[bytes]) -> AsyncIterator[bytes]:
    yield orjson.dumps(heading) + b"\n"
    for start in range(0, len(calls), _CALLS_AT_ONCE):
        yield b"\n".join(calls[start : start + _CALLS_AT_ONCE]) + b"\n"
