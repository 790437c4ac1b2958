"""Reading a dropped table for the page, with the reader that the batch routes use.

The page gets the rounds back as JSON and sends them a few at a time, so that it can show them being
learned. Nothing is stored here, and a faulty file is refused before any session is made.
"""

from collections.abc import AsyncIterator
from itertools import islice
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response

from regretless.features.batch import Batch, cell
from regretless.features.cells import shape_of
from regretless.formats import CSV, NDJSON, TSV, FileOptions, Reading, read_batch
from regretless.formats.options import split_names
from regretless.formats.table.header import find_header
from regretless.formats.table.records import read_records
from regretless.formats.text import lines_of, read_blocks, slices_of
from regretless.limits import Limits
from regretless.server.api import incoming
from regretless.server.api.routes import Running, json_reply
from regretless.server.api.streaming import streamed
from regretless.server.runtime import workers

router = APIRouter()

_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 50_000
_EXAMPLES, _EXAMPLE_CHARACTERS = 4, 80
_WORDS_IN_TEXT = 4  # on average; cells with fewer are taken for the names of categories
_ROUNDS_AT_ONCE = 100


@router.post("/columns")
async def columns(request: Request, service: Running) -> Response:
    """Each column's name, a few of its values, and what its first rows suggest that it holds."""
    sent = await incoming.read(request.scope, request.receive, service.limits, (CSV, TSV))
    options = FileOptions(columns=incoming.query(request.scope, ("columns",)).get("columns"))
    found = await workers.run(workers.SHORT, _columns, sent, options, service.limits)
    return json_reply(orjson.dumps({"columns": found}))


@router.post("/rounds")
async def rounds(request: Request, service: Running) -> Response:
    """The rows as NDJSON, `{x, y}` a line, as a new `auto_` session of this `kind` reads them."""
    sent = await incoming.read(request.scope, request.receive, service.limits, (CSV, TSV))
    known = "kind", "text", "target", "ignore", "columns", "categories", "decimal"
    asked: dict[str, Any] = incoming.query(request.scope, known)
    classifies = asked.pop("kind", "") == "classifier"
    reading = Reading(
        fields=frozenset({"x", "y"}),
        labels=() if classifies else None,
        open_labels=classifies,
        text=frozenset(split_names(asked.pop("text", None))),
        limits=service.limits,
        nulls=True,
    )
    file = sent.body, sent.media_type, sent.charset, FileOptions(**asked), reading
    return await streamed(_lines(await workers.run(sent.seconds, read_batch, *file)), NDJSON)


def _columns(sent: incoming.Incoming, options: FileOptions, limits: Limits) -> list[dict[str, Any]]:
    def lines() -> Any:
        return lines_of(read_blocks(slices_of(sent.body), sent.charset, limits))

    header = find_header(lines(), "\t" if sent.media_type == TSV else ",", options, (), limits)
    below = (line for line in lines() if line[0] >= header.first_row)
    records = (r for r in read_records(below, header.delimiter, limits) if r[0] != header.line)
    wanted = min(_SAMPLE_ROWS, 1 + _SAMPLE_CELLS // len(header.names))
    rows = [header.fitted(*record) for record in islice(records, wanted)]
    return [
        _column(name, [row[at] for row in rows if row[at]])
        for at, name in enumerate(header.names)
        if name
    ]


def _column(name: str, cells: list[str]) -> dict[str, Any]:
    distinct = list(dict.fromkeys(cells))
    holds = "number"
    if 2 * sum(shape_of(text) == "word" for text in cells) > len(cells):
        wordy = sum(len(text.split()) for text in cells) >= _WORDS_IN_TEXT * len(cells)
        holds = "text" if wordy else "category"
    examples = [text[:_EXAMPLE_CHARACTERS] for text in distinct[:_EXAMPLES]]
    return {"name": name, "holds": holds, "distinct": len(distinct), "examples": examples}


async def _lines(batch: Batch) -> AsyncIterator[bytes]:
    def write(rows: range) -> bytes:
        rounds = ({field: cell(batch.columns[field], row) for field in "xy"} for row in rows)
        return b"".join(orjson.dumps(one) + b"\n" for one in rounds)

    every = range(batch.count)
    for start in every[::_ROUNDS_AT_ONCE]:
        yield await workers.run(workers.SHORT, write, every[start : start + _ROUNDS_AT_ONCE])
