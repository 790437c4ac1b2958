"""The way of a log of calls, or of a batch whose bad rows are skipped, to its committed reply.

It shares its append with no other request. If a line is refused once earlier ones have been applied
in memory, nothing is written, and the session is rebuilt from disk as after a failed commit. So a
log that is accepted costs no copy of the model.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from regretless.errors import Problem
from regretless.features.batch import Batch
from regretless.features.reading import Reading
from regretless.fields import Verb
from regretless.server.runtime import workers
from regretless.server.runtime.loaded import LoadedSession
from regretless.server.runtime.memory import Claim
from regretless.server.runtime.service import Service
from regretless.session import replies
from regretless.session.call import read_only_refusal
from regretless.session.call_log import CallLog, reading_for
from regretless.session.receipts import Key


class LogRequest(NamedTuple):
    """As a `VerbRequest`, but with no `verb` where each line names its own.

    read: gives the rows, once the session has said how.
    """

    verb: Verb | None
    read: Callable[[Reading], Batch]
    key: Key | None
    rows: bool
    skip: bool
    read_only: bool
    claim: Claim
    reading_seconds: float


async def serve(service: Service, name: str, request: LogRequest) -> bytes:
    return await service.run(name, partial(_serve_under_lock, service, request))


async def _serve_under_lock(service: Service, request: LogRequest, loaded: LoadedSession) -> bytes:
    session, key, limits = loaded.session, request.key, service.limits
    if key is not None and not request.read_only:
        first = loaded.responder(await loaded.receipts([key.stored])).first_reply(key)
        if first is not None:
            return first

    def read() -> tuple[CallLog, list[bytes], float]:
        batch = request.read(reading_for(session, request.verb, limits))
        now, skip, rows = service.clock(), request.skip, request.rows
        log = CallLog(session, request.verb, batch, now, limits, skip=skip, rows=rows)
        return log, log.receipt_keys(), log.cost()

    service.expect_work(loaded, request.reading_seconds)
    log, keys, seconds = await workers.run(request.reading_seconds, read)
    if log.writes:
        if request.read_only:
            raise read_only_refusal()
        loaded.refuse_if_following()
        service.refuse_if_overloaded()
    if (reply_bytes := log.reply_values() * replies.VALUE_BYTES) > replies.UNCOUNTED_BYTES:
        request.claim.expect_reply(reply_bytes, "Send smaller batches")
    seconds += workers.copying(reply_bytes)
    service.expect_work(loaded, seconds)

    responder = loaded.responder(await loaded.receipts(keys) if keys else {})
    try:
        return await loaded.change(seconds, responder, partial(responder.serve_log, log, key))
    except Problem:
        loaded.abandoned |= bool(session.events)
        raise
