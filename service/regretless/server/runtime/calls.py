"""Calls to a session besides the verbs. Those that write are safe to repeat. Replies are JSON."""

import orjson

from regretless.server.runtime import idempotency, replies, workers
from regretless.server.runtime.idempotency import Key
from regretless.server.runtime.lifecycle import document_of
from regretless.server.runtime.loaded import LoadedSession, Receipts
from regretless.server.runtime.memory import Claim
from regretless.server.runtime.service import Service
from regretless.server.store.records import Receipt
from regretless.session.arms import ArmsPatch
from regretless.session.call import unknown_round
from regretless.session.terms import SessionPatch


async def cancel(service: Service, name: str, round_id: str, key: Key | None) -> bytes:
    async def step(loaded: LoadedSession) -> bytes:
        if key is not None and (first := await _first_reply(loaded, key)) is not None:
            return first
        loaded.refuse_if_following()
        session, stored = loaded.session, idempotency.id_key(round_id)
        opened, now = session.open.get(round_id), service.clock()
        if opened is None or opened.answered:
            receipt = (await loaded.receipts([stored])).get(stored)
            if receipt is None and opened is None:
                raise unknown_round(round_id, "There is nothing to cancel.")
            raise idempotency.why_closed(round_id, receipt or Receipt(now, 0))

        def act() -> tuple[bytes, Receipts]:
            session.drop("cancel", [round_id], now)
            reply = {"id": round_id, "status": "cancelled", "counter": session.counter()}
            receipts = {
                stored: Receipt(now, loaded.journal.calls + 1, closed=idempotency.CANCELLED)
            }
            return _counted(loaded, key, orjson.dumps(reply), now, receipts)

        return await loaded.change(0, act)

    return await service.run(name, step)


async def amend(
    service: Service, name: str, patch: ArmsPatch | SessionPatch, key: Key | None
) -> bytes:
    async def step(loaded: LoadedSession) -> bytes:
        if key is not None and (first := await _first_reply(loaded, key)) is not None:
            return first
        loaded.refuse_if_following()
        session, now = loaded.session, service.clock()

        def act() -> tuple[bytes, Receipts]:
            if isinstance(patch, ArmsPatch):
                session.change_arms(patch.add or [], patch.retire or [], now, service.limits)
            else:
                session.patch(patch, now)
            reply = orjson.dumps(document_of(session, loaded.identity))
            return _counted(loaded, key, reply, now, {})

        had_history = session.terms.history_bytes > 0
        reply = await loaded.change(max(workers.SHORT, loaded.snapshot_seconds), act)
        if had_history and not session.terms.history_bytes and loaded.journal.tail_bytes:
            # Otherwise the latest rounds would stay until they outweighed a snapshot.
            await service.cache.save(loaded)
        return reply

    return await service.run(name, step)


async def model(service: Service, name: str, claim: Claim) -> bytes:
    async def step(loaded: LoadedSession) -> bytes:
        session = loaded.session
        if (nbytes := replies.model_bytes(session)) > replies.UNCOUNTED_BYTES:
            claim.expect_reply(nbytes, "Export the session instead")
        seconds = workers.copying(nbytes) + session.learner.seconds_per_round()
        seconds += workers.parsing(session.nbytes)
        return await workers.run(seconds, lambda: b"".join(replies.in_pieces(session.model())))

    return await service.run(name, step)


async def _first_reply(loaded: LoadedSession, key: Key) -> bytes | None:
    receipt = (await loaded.receipts([key.stored])).get(key.stored)
    return None if receipt is None else key.first_reply(receipt)


def _counted(
    loaded: LoadedSession, key: Key | None, reply: bytes, now: float, receipts: Receipts
) -> tuple[bytes, Receipts]:
    """Count a call that wrote, and keep its reply under its key."""
    if loaded.session.events or key is not None:
        loaded.journal.calls += 1
    if key is not None:
        receipts[key.stored] = key.receipt(reply, now, loaded.journal.calls)
    return reply, receipts
