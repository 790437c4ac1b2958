"""Personalizer's rank, reward and activate calls, under any of its versions' prefixes."""

import asyncio
import re
from collections.abc import Callable
from typing import Any, TypeVar

import orjson
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from regretless.errors import (
    Gone,
    IdReused,
    MethodNotAllowed,
    NotFound,
    Problem,
    Unimplemented,
    UnknownRound,
    show,
)
from regretless.features.batch import Batch
from regretless.features.bodies import parse_object
from regretless.fields import Verb
from regretless.server.api import incoming
from regretless.server.api.middleware import CLAIM, ROUTE
from regretless.server.api.personalizer import messages
from regretless.server.api.personalizer.messages import Fields
from regretless.server.api.routes import json_reply
from regretless.server.runtime import workers
from regretless.server.runtime.verbs import VerbRequest
from regretless.session.receipts import Key
from regretless.session.validation import validate

router = APIRouter(include_in_schema=False)

_T = TypeVar("_T")
_Message = TypeVar("_Message", bound=BaseModel)
_VERSION = re.compile(r"v\d[\w.-]*/")
_CALL = re.compile(r"(multislot/)?(?:(rank)|events/(.+)/(reward|activate))", re.DOTALL | re.I)
_INVALID = {
    "rank": "InvalidRankRequest",
    "reward": "InvalidRewardRequest",
    "activate": "InvalidEventIdToActivate",
}
_ADMINISTRATION = {
    "configurations": "GET or PATCH /v1/sessions/NAME",
    "evaluations": "POST /v1/sessions/NAME/evaluate, or a challenger from /fork",
    "featureimportances": "a challenger from /fork that has a field in features.ignore",
    "logs": "GET /v1/sessions/NAME/rounds, or POST /v1/sessions/NAME/erase",
    "model": "GET /v1/sessions/NAME/export, or POST /v1/sessions/import",
}


@router.api_route(
    "/v1/sessions/{name}/personalizer/{path:any_text}", methods=["GET", "POST", "PUT", "DELETE"]
)
async def personalizer(name: str, path: str, request: Request) -> Response:
    path = path[version.end() :] if (version := _VERSION.match(path)) else path
    if (call := _CALL.fullmatch(path)) is None:
        return messages.refusal(_not_served(path))
    multi_slot, verb, event = bool(call[1]), (call[2] or call[4]).lower(), call[3]
    request.scope[ROUTE] = f"personalizer_{verb}"
    session = _Session(name, request)
    try:
        if request.method != "POST":
            raise MethodNotAllowed(f"{show(path)} takes POST.")
        if verb == "rank":
            response = await (session.rank_slots() if multi_slot else session.rank())
            return json_reply(orjson.dumps(response), 201)
        if verb == "activate":
            return await session.give("activate", event, [{}], None)
        reward: messages.Reward | messages.MultiSlotReward
        reward, key = await session.read(
            messages.MultiSlotReward if multi_slot else messages.Reward
        )
        return await session.give("reward", event, reward.rows(), key)
    except Problem as problem:
        return messages.refusal(problem, _INVALID[verb])


class _Session:
    """One request's way to its session."""

    def __init__(self, name: str, request: Request) -> None:
        self._name, self._request = name, request
        self._coalescer = request.app.state.coalescer
        self._reading_seconds = 0.0
        request.scope[CLAIM].session = name

    async def read(self, message: type[_Message]) -> tuple[_Message, Key | None]:
        request = self._request
        sent = await incoming.read(request.scope, request.receive, self._coalescer.limits)
        self._reading_seconds = sent.seconds
        return await self._work(lambda: validate(message, parse_object(sent.body))), sent.key

    async def _work(self, work: Callable[[], _T]) -> _T:
        """Run what takes as long as the body is large."""
        return await workers.run(self._reading_seconds, work)

    async def rank(self) -> Fields:
        asked, key = await self.read(messages.Rank)
        fields = await self._work(asked.fields)
        offer = {name: fields[name] for name in ("x", "candidates")}
        ranked, predicted = await asyncio.gather(
            self._call("rank", [fields], key), self._call("predict", [offer], None)
        )
        return asked.response(ranked, fields["candidates"], predicted["probabilities"])

    async def rank_slots(self) -> Fields:
        asked, key = await self.read(messages.MultiSlotRank)
        fields = await self._work(asked.fields)
        return asked.response(await self._call("rank", [fields], key))

    async def give(self, verb: Verb, event: str, rows: list[Fields], key: Key | None) -> Response:
        """Personalizer accepts feedback that is late, repeated or for no event, and drops it."""
        headers = {}
        while rows:
            try:
                await self._call(verb, [row | {"id": event} for row in rows], key)
                break
            except (UnknownRound, Gone, IdReused) as problem:
                headers["regretless-ignored"] = problem.code
                del rows[problem.row or 0]
        return Response(status_code=204, headers=headers)

    async def _call(self, verb: Verb, rows: list[Fields], key: Key | None) -> Any:
        columns: dict[str, Any] = {field: [row[field] for row in rows] for field in rows[0]}
        batch = Batch(len(rows), columns, single=len(rows) == 1)
        claim, seconds = self._request.scope[CLAIM], self._reading_seconds
        request = VerbRequest(verb, batch, key, claim=claim, reading_seconds=seconds)
        return orjson.loads(await self._coalescer.submit(self._name, request))


def _not_served(path: str) -> Problem:
    ours = _ADMINISTRATION.get(path.partition("/")[0].lower())
    if ours is None:
        return NotFound(f"Personalizer has no call {show(path)}.")
    return Unimplemented(f"Personalizer's administration calls are not served; use {ours}.")
