"""Calls to a session besides the verbs. Those that write are safe to repeat. Replies are JSON."""

from functools import partial
from typing import Any

from regretless.server.runtime import workers
from regretless.server.runtime.lifecycle import document_of
from regretless.server.runtime.loaded import LoadedSession
from regretless.server.runtime.memory import Claim
from regretless.server.runtime.service import Service
from regretless.session import replies
from regretless.session.arms import ArmsPatch
from regretless.session.receipts import Key, id_key
from regretless.session.responder import Responder
from regretless.session.terms import SessionPatch


async def cancel(service: Service, name: str, round_id: str, key: Key | None) -> bytes:
    async def step(loaded: LoadedSession) -> bytes:
        responder = await _responder(loaded, key, id_key(round_id))
        if (first := responder.first_reply(key)) is not None:
            return first
        loaded.refuse_if_following()
        return await loaded.change(
            0, responder, partial(responder.cancel, round_id, service.clock(), key)
        )

    return await service.run(name, step)


async def amend(
    service: Service, name: str, patch: ArmsPatch | SessionPatch, key: Key | None
) -> bytes:
    async def step(loaded: LoadedSession) -> bytes:
        responder = await _responder(loaded, key)
        if (first := responder.first_reply(key)) is not None:
            return first
        loaded.refuse_if_following()
        session, now = loaded.session, service.clock()

        def act() -> dict[str, Any]:
            if isinstance(patch, ArmsPatch):
                session.change_arms(patch.add or [], patch.retire or [], now, service.limits)
            else:
                session.patch(patch, now, service.limits)
            return document_of(session, loaded.identity)

        had_history = session.terms.history_bytes > 0
        seconds = max(workers.SHORT, loaded.snapshot_seconds)
        reply = await loaded.change(seconds, responder, partial(responder.change, act, now, key))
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


async def _responder(loaded: LoadedSession, key: Key | None, *more: bytes) -> Responder:
    keys = [*more] if key is None else [key.stored, *more]
    return loaded.responder(await loaded.receipts(keys) if keys else {})
