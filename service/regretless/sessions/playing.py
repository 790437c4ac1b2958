"""Serving calls to the four verbs, several under one taking of the session's lock.

Each call is checked, served and refused by itself. They share only what surrounds that: the lock,
the look-up of their ids and keys, and the append.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from regretless.errors import Forbidden, Problem
from regretless.inputs.batch import Batch
from regretless.inputs.fields import refuse_unknown, round_ids
from regretless.inputs.formats.context import Verb
from regretless.sessions import retries
from regretless.sessions.live import Live, Receipts
from regretless.sessions.retries import Key, Served
from regretless.sessions.service import Service
from regretless.sessions.session import Session
from regretless.sessions.verbs.call import Call
from regretless.sessions.verbs.dispatch import fields_of

_LIGHT_SECONDS = 0.015

Outcome = bytes | Problem  # a reply in JSON, or a refusal


@dataclass(slots=True)
class Rounds:
    """A request to one of the four verbs.

    read: gives its batch; a file can be read only once the session is known.
    heavy: whether reading and serving it is too long for the event loop.
    rows: whether the reply lists each round.
    read_only: whether the caller may change nothing.
    """

    verb: Verb
    read: Callable[[Session], Batch]
    key: Key | None = None
    heavy: bool = False
    rows: bool = True
    read_only: bool = False


async def play(service: Service, name: str, requests: Sequence[Rounds]) -> list[Outcome]:
    """The outcome of each request, in order, once all that they rest on is committed."""
    heavy = any(request.heavy for request in requests)

    def prepare(session: Session) -> tuple[list[Call | Problem], list[bytes]]:
        now, keys = service.clock(), []
        calls = [_prepare(service, session, request, now) for request in requests]
        for request, call in zip(requests, calls, strict=True):
            if request.key is not None:
                keys.append(request.key.stored)
            if isinstance(call, Call) and call.ids:
                keys += retries.keys_to_check(session, request.verb, call.ids)
        return calls, keys

    async def step(live: Live) -> list[Outcome]:
        session = live.session
        calls, keys = await asyncio.to_thread(prepare, session) if heavy else prepare(session)
        known = await live.receipts(keys) if keys else {}

        def act() -> tuple[list[Outcome], Receipts]:
            made: Receipts = {}
            pairs = zip(requests, calls, strict=True)
            return [_outcome(live, request, call, known, made) for request, call in pairs], made

        rows = sum(call.batch.count for call in calls if isinstance(call, Call))
        return await live.change(act, heavy=heavy or _too_long(live, calls, rows), rows=rows)

    return await service.run(name, step)


def _prepare(service: Service, session: Session, request: Rounds, now: float) -> Call | Problem:
    batch = None
    try:
        fields = fields_of(session, request.verb)
        batch = request.read(session)
        refuse_unknown(batch.columns, fields, request.verb)
        ids = round_ids(batch, service.limits) if "id" in batch.columns else []
        call = Call(batch, ids if any(ids) else None, now, service.limits, request.rows)
        if _writes(request.verb, call):
            if request.read_only:
                raise Forbidden(
                    "This key may only read, and a predict with an id opens a round; leave out "
                    "the id, or send one of REGRETLESS_API_KEYS."
                )
            service.refuse_if_overloaded()
    except Problem as problem:
        if batch is not None:
            batch.locate(problem)
        return problem
    return call


def _too_long(live: Live, calls: list[Call | Problem], rows: int) -> bool:
    """For the event loop: by the session's recent pace, or for copying a large model."""
    if rows * live.seconds_per_row > _LIGHT_SECONDS:
        return True
    if not live.large:
        return False
    session = live.session
    if session.config.needs.vector_field is not None:
        return True
    if not (session.labels.growing and session.learner.kind == "classifier"):
        return False
    labels = (y for call in calls if isinstance(call, Call) for y in call.batch.cells("y"))
    return any(y is not None and session.labels.find(y) is None for y in labels)


def _writes(verb: Verb, call: Call) -> bool:
    return verb != "predict" or call.ids is not None


def _outcome(
    live: Live, request: Rounds, call: Call | Problem, known: Receipts, made: Receipts
) -> Outcome:
    """Serve one call. Its receipts join `made`, and `known` for the calls that follow it."""
    session, verb, key = live.session, request.verb, request.key
    events = len(session.events)
    try:
        if key is not None and key.stored in known and not isinstance(call, Forbidden):
            return key.first_reply(known[key.stored])
        if isinstance(call, Problem):
            return call
        if call.batch.count == 0:
            served = Served({}, session.counter(), {})
        else:
            served = retries.serve_once(session, verb, call, known, live.journal.calls + 1)
    except Problem as problem:
        if isinstance(call, Call):
            call.batch.locate(problem)
        return problem
    reply = orjson.dumps(_reply(session, verb, call, served))
    if key is not None and _writes(verb, call):
        served.receipts[key.stored] = key.receipt(reply, call.now, live.journal.calls + 1)
    if served.receipts or len(session.events) > events:
        live.journal.calls += 1
    for stored, receipt in served.receipts.items():
        made[stored] = known[stored] = receipt.over(known.get(stored))
    return reply


def _reply(session: Session, verb: Verb, call: Call, served: Served) -> dict[str, Any]:
    batch, answers = call.batch, served.answers
    if "id" not in answers and call.rows:
        answers["id"] = [None] * batch.count
    reply: dict[str, Any]
    if batch.single:
        reply = {field: values[0] for field, values in answers.items()}
    else:
        reply = {"count": batch.count, **(answers if call.rows else {})}
    if verb == "predict" and session.learner.kind == "classifier":
        # A repeated reply's scores may date from a time of fewer classes.
        scores = [row for row in answers.get("scores", ()) if row is not None]
        reply["labels"] = session.labels.values[: max(map(len, scores)) if scores else None]
    reply["counter"] = served.counter
    return reply
