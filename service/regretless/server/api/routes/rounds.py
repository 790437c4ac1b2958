"""Rounds: the verbs, singly, in batches and in logs, and cancelling."""

from typing import Any

from fastapi import APIRouter, Request, Response

from regretless.fields import VERBS, Verb
from regretless.formats import MEDIA_TYPES, NDJSON
from regretless.server.api import incoming, schemas, verbs
from regretless.server.api.openapi import takes
from regretless.server.api.routes import Name, Running, json_reply
from regretless.server.api.schemas import reply_of, request_of
from regretless.server.runtime import calls

router = APIRouter(prefix="/v1/sessions/{name}", tags=["rounds"])


def _option(name: str, description: str, **schema: Any) -> dict[str, Any]:
    schema = {"type": "string", **schema}
    return {"name": name, "in": "query", "description": description, "schema": schema}


_LOG_OPTIONS = (
    _option("rows", "false drops the lists from the reply", type="boolean", default=True),
    _option("on_error", "skip applies the good rows, and lists the others", enum=["stop", "skip"]),
    _option("ignore", "a table's columns or a log's keys to leave out, separated by commas"),
)
_BATCH_OPTIONS = (
    *_LOG_OPTIONS,
    _option("target", "tables: the column that is y"),
    _option("columns", "tables: the names of the columns of a file with no header"),
    _option("map", "columns or arrays that fill fields, as in arm:item_id,reward:click"),
    _option("categories", "tables: columns that are categories even where they hold numbers"),
    _option("numbers", "tables: columns that are amounts even where they look like codes"),
    _option("delimiter", "CSV and TSV: the character between cells, if it is not found unaided"),
    _option("decimal", "tables: the decimal mark, if it is ambiguous"),
    _option("dates", "tables: how to read 04/03/2025", enum=["day-first", "month-first"]),
    _option("sheet", "workbooks: the sheet's name or number, if not the first"),
    _option("index_base", "LIBSVM: the first position's index", type="integer", enum=[0, 1]),
)


def _declare(verb: Verb) -> None:
    async def single(name: Name, request: Request) -> Response:
        coalescer = request.app.state.coalescer
        body = await verbs.serve_single(coalescer, name, verb, request.scope, request.receive)
        return json_reply(body)

    async def batch(name: Name, request: Request) -> Response:
        coalescer = request.app.state.coalescer
        body = await verbs.serve_batch(coalescer, name, verb, request.scope, request.receive)
        return json_reply(body)

    router.post(
        f"/{verb}",
        name=verb,
        description=VERBS[verb].summary,
        response_model=reply_of(verb),
        openapi_extra=takes(request_of(verb)),
    )(single)
    router.post(
        f"/{verb}/batch",
        name=f"{verb}_batch",
        description=f"Many calls of {verb}, applied in order, whole or not at all.",
        response_model=reply_of(verb, batch=True),
        openapi_extra=takes(
            request_of(verb, batch=True), files=MEDIA_TYPES, parameters=_BATCH_OPTIONS
        ),
    )(batch)


for _verb in VERBS:
    _declare(_verb)


_LOG_BODY = {
    "required": True,
    "content": {
        NDJSON: {
            "schema": {"type": "string"},
            "example": '{"verb": "predict", "id": "a", "x": [1, 2]}\n'
            '{"verb": "update", "id": "a", "y": 1}\n',
        }
    },
}


@router.post(
    "/events",
    response_model=schemas.log_reply(),
    openapi_extra=takes(parameters=_LOG_OPTIONS) | {"requestBody": _LOG_BODY},
)
async def events(name: Name, request: Request) -> Response:
    """A log of calls, one a line, each with its `verb`. Applied in order, whole or not at all."""
    coalescer = request.app.state.coalescer
    return json_reply(
        await verbs.serve_batch(coalescer, name, None, request.scope, request.receive)
    )


@router.delete("/rounds/{id:any_text}", response_model=schemas.Cancelled, openapi_extra=takes())
async def cancel_round(name: Name, id: str, request: Request, service: Running) -> Response:
    """Cancel an open round. It teaches nothing."""
    key = (await incoming.read(request.scope, request.receive, service.limits)).key
    return json_reply(await calls.cancel(service, name, id, key))
