"""The calls that write to a living session, each made safe to repeat. Replies are JSON."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple

import orjson

from regretless.errors import Forbidden, Problem
from regretless.inputs.batch import Batch
from regretless.inputs.fields import refuse_unknown, round_ids
from regretless.inputs.formats.context import Verb
from regretless.sessions import retries, views
from regretless.sessions.live import Live, Receipts
from regretless.sessions.retries import Key, Served
from regretless.sessions.service import Service
from regretless.sessions.session import Session
from regretless.sessions.verbs import changes, closing
from regretless.sessions.verbs.call import Call, unknown_round
from regretless.sessions.verbs.dispatch import fields_of
from regretless.store.records import Receipt

_LIGHT_ROWS = 16


class Rounds(NamedTuple):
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


async def play(service: Service, name: str, request: Rounds) -> bytes:
    verb, read, key, heavy, rows, read_only = request

    def prepare(session: Session) -> tuple[Call, list[bytes]]:
        fields = fields_of(session, verb)
        batch = read(session)
        refuse_unknown(batch.columns, fields, verb)
        try:
            ids = round_ids(batch, service.limits) if "id" in batch.columns else []
        except Problem as problem:
            batch.locate(problem)
            raise
        call = Call(batch, ids if any(ids) else None, service.clock(), service.limits, rows)
        return call, retries.keys_to_check(session, verb, ids) if ids else []

    async def step(live: Live) -> bytes:
        if key is not None and (first := await _first_reply(live, key)) is not None:
            return first
        session = live.session
        call, keys = await asyncio.to_thread(prepare, session) if heavy else prepare(session)
        writes = verb != "predict" or call.ids is not None
        if writes and read_only:
            raise Forbidden(
                "This key may only read, and a predict with an id opens a round; leave out the "
                "id, or send one of REGRETLESS_API_KEYS."
            )
        if writes:
            service.refuse_if_overloaded()
        known = await live.receipts(keys) if keys else {}

        def act() -> tuple[bytes, Receipts]:
            if call.batch.count == 0:
                served = Served({}, session.counter(), {})
            else:
                try:
                    served = retries.serve_once(session, verb, call, known, live.journal.calls + 1)
                except Problem as problem:
                    call.batch.locate(problem)
                    raise
            reply = orjson.dumps(_reply(session, verb, call, served))
            return _counted(live, key if writes else None, reply, call.now, served.receipts)

        wide = verb != "reward" and session.config.needs.vector_field is not None and live.large
        return await live.change(act, heavy=heavy or wide or call.batch.count > _LIGHT_ROWS)

    return await service.run(name, step)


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


async def cancel(service: Service, name: str, round_id: str, key: Key | None) -> bytes:
    async def step(live: Live) -> bytes:
        if key is not None and (first := await _first_reply(live, key)) is not None:
            return first
        session, stored = live.session, retries.id_key(round_id)
        opened, now = session.open.get(round_id), service.clock()
        if opened is None or opened.held is not None:
            receipt = (await live.receipts([stored])).get(stored)
            if receipt is None and opened is None:
                raise unknown_round(round_id, "There is nothing to cancel.")
            raise retries.why_closed(round_id, receipt or Receipt(now, 0))

        def act() -> tuple[bytes, Receipts]:
            closing.drop(session, "cancel", [round_id], now)
            reply = {"id": round_id, "status": "cancelled", "counter": session.counter()}
            receipts = {stored: Receipt(now, live.journal.calls + 1, closed=retries.CANCELLED)}
            return _counted(live, key, orjson.dumps(reply), now, receipts)

        return await live.change(act)

    return await service.run(name, step)


async def amend(
    service: Service, name: str, patch: changes.ArmsPatch | changes.SessionPatch, key: Key | None
) -> bytes:
    async def step(live: Live) -> bytes:
        if key is not None and (first := await _first_reply(live, key)) is not None:
            return first
        session, now = live.session, service.clock()

        def act() -> tuple[bytes, Receipts]:
            if isinstance(patch, changes.ArmsPatch):
                changes.change_arms(session, patch, now, service.limits)
            else:
                changes.patch_terms(session, patch, now)
            reply = orjson.dumps(views.describe(session, live.identity))
            return _counted(live, key, reply, now, {})

        return await live.change(act, heavy=True)

    return await service.run(name, step)


async def _first_reply(live: Live, key: Key) -> bytes | None:
    receipt = (await live.receipts([key.stored])).get(key.stored)
    return None if receipt is None else key.first_reply(receipt)


def _counted(
    live: Live, key: Key | None, reply: bytes, now: float, receipts: Receipts
) -> tuple[bytes, Receipts]:
    """Count a call that wrote, and keep its reply under its key."""
    if live.session.events or key is not None:
        live.journal.calls += 1
    if key is not None:
        receipts[key.stored] = key.receipt(reply, now, live.journal.calls)
    return reply, receipts
