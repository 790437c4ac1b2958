"""Serving calls to the four verbs, several under one taking of the session's lock.

Each call gets the reply or refusal that it would get alone. They share the lock, the look-up of
their ids and keys, and the append.
"""

import asyncio
from collections.abc import Callable, KeysView, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import orjson

from regretless.errors import Forbidden, Problem
from regretless.inputs.batch import Batch
from regretless.inputs.fields import refuse_unknown, round_ids
from regretless.inputs.formats.context import Verb
from regretless.sessions.requests import idempotency
from regretless.sessions.requests.idempotency import Key, Served
from regretless.sessions.requests.merging import MERGED_VERBS, serve_merged
from regretless.sessions.runtime.loaded import LoadedSession, Receipts
from regretless.sessions.runtime.service import Service
from regretless.sessions.state.call import Call
from regretless.sessions.state.dispatch import fields_of
from regretless.sessions.state.session import Session

_LIGHT_SECONDS = 0.015

Outcome = bytes | Problem  # a reply in JSON, or a refusal


@dataclass(slots=True)
class VerbRequest:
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


async def play(service: Service, name: str, requests: Sequence[VerbRequest]) -> list[Outcome]:
    """The outcome of each request, in order, once all that they rest on is committed."""
    heavy = any(request.heavy for request in requests)

    def prepare(session: Session) -> tuple[list[Call | Problem], list[bytes]]:
        now, keys = service.clock(), []
        calls = [_prepare(service, session, request, now) for request in requests]
        for request, call in zip(requests, calls, strict=True):
            if request.key is not None:
                keys.append(request.key.stored)
            if isinstance(call, Call) and call.ids:
                keys += idempotency.keys_to_check(session, request.verb, call.ids)
        return calls, keys

    async def step(live: LoadedSession) -> list[Outcome]:
        session = live.session
        calls, keys = await asyncio.to_thread(prepare, session) if heavy else prepare(session)
        known = await live.receipts(keys) if keys else {}

        def act() -> tuple[list[Outcome], Receipts]:
            playing = _Playing(live, known)
            return playing.outcomes(list(zip(requests, calls, strict=True))), playing.made

        rows = sum(call.batch.count for call in calls if isinstance(call, Call))
        return await live.change(act, heavy=heavy or _too_long(live, calls, rows), rows=rows)

    return await service.run(name, step)


def _prepare(
    service: Service, session: Session, request: VerbRequest, now: float
) -> Call | Problem:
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


def _too_long(live: LoadedSession, calls: list[Call | Problem], rows: int) -> bool:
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


_Prepared = tuple[VerbRequest, Call | Problem]


class _Playing:
    """Serves calls in order. Their receipts join `made`, and are known to the calls that follow."""

    def __init__(self, live: LoadedSession, known: Receipts) -> None:
        self.made: Receipts = {}
        self._known = known
        self._session, self._journal = live.session, live.journal

    def outcomes(self, prepared: list[_Prepared]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        for form, group in groupby(prepared, _mergeable_form):
            alike = list(group)
            merged = self._merged(alike) if form and len(alike) > 1 else None
            outcomes += merged or [self._alone(request, call) for request, call in alike]
        return outcomes

    def _merged(self, alike: list[_Prepared]) -> list[Outcome] | None:
        requests = [request for request, _ in alike]
        calls = [call for _, call in alike if isinstance(call, Call)]
        keys = [request.key.stored for request in requests if request.key is not None]
        keys += [idempotency.id_key(str(call.ids[0])) for call in calls if call.ids]
        if len(set(keys)) < len(keys) or not self._known.keys().isdisjoint(keys):
            return None
        number = self._journal.calls + len(calls)
        served = serve_merged(self._session, requests[0].verb, calls, self._known, number)
        if served is None:
            return None
        each = zip(requests, calls, served, strict=True)
        return [self._replied(request, call, one, wrote=True) for request, call, one in each]

    def _alone(self, request: VerbRequest, call: Call | Problem) -> Outcome:
        session, key, known = self._session, request.key, self._known
        events = len(session.events)
        try:
            if key is not None and key.stored in known and not isinstance(call, Forbidden):
                return key.first_reply(known[key.stored])
            if isinstance(call, Problem):
                return call
            if call.batch.count == 0:
                served = Served({}, session.counter(), {})
            else:
                number = self._journal.calls + 1
                served = idempotency.serve_once(session, request.verb, call, known, number)
        except Problem as problem:
            if isinstance(call, Call):
                call.batch.locate(problem)
            return problem
        return self._replied(request, call, served, wrote=len(session.events) > events)

    def _replied(self, request: VerbRequest, call: Call, served: Served, *, wrote: bool) -> bytes:
        reply = orjson.dumps(_reply(self._session, request.verb, call, served))
        if request.key is not None and _writes(request.verb, call):
            receipt = request.key.receipt(reply, call.now, self._journal.calls + 1)
            served.receipts[request.key.stored] = receipt
        if wrote or served.receipts:
            self._journal.calls += 1
        for stored, receipt in served.receipts.items():
            self.made[stored] = self._known[stored] = receipt.over(self._known.get(stored))
        return reply


def _mergeable_form(prepared: _Prepared) -> tuple[Verb, KeysView[str]] | None:
    request, call = prepared
    if request.verb in MERGED_VERBS and isinstance(call, Call) and call.batch.single:
        return request.verb, call.batch.columns.keys()
    return None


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
