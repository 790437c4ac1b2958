"""Export and import, off the event loop and in turn with other jobs."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import closing

from regretless.limits import Limits
from regretless.server.history.log_view import turn
from regretless.server.runtime import compiling, lifecycle, workers
from regretless.server.runtime.journal import Entry
from regretless.server.runtime.lifecycle import UnsavedSession
from regretless.server.runtime.loaded import LoadedSession
from regretless.server.runtime.recovery import Recovered, recover
from regretless.server.runtime.service import Service
from regretless.server.store.reader import Reader
from regretless.session import export as exports
from regretless.session import remembered
from regretless.session.receipts import Key

_RECEIPT_SECONDS = 1e-5


async def export(
    service: Service, name: str, hold: Callable[[int], None]
) -> AsyncGenerator[bytes, None]:
    """`hold` counts the bytes that stay in memory until the download ends, or refuses them."""

    async def size(loaded: LoadedSession) -> tuple[int, float]:
        receipts = loaded.session.counter()["opened"] + loaded.journal.calls
        copies = 4 * loaded.snapshot_seconds
        return loaded.session.nbytes, copies + loaded.replay_seconds + receipts * _RECEIPT_SECONDS

    expected, seconds = await service.run(name, size)
    async with turn(service, seconds):
        hold(expected)
        clear, payload = await workers.run(workers.order(seconds), _pack, service, name)
        hold(max(0, len(payload) - expected))
    try:
        with closing(exports.in_pieces(clear, payload)) as pieces:
            for piece in pieces:
                yield piece
                await asyncio.sleep(0)  # a quick reader never makes the sending wait
    finally:
        del payload  # the traceback of a hang-up keeps this frame alive


def _pack(service: Service, name: str) -> tuple[bytes, memoryview]:
    def read(reader: Reader) -> tuple[Recovered, bytes]:
        recovered = recover(reader, name)
        return recovered, remembered.to_lines(reader.all_receipts(recovered.identity.ledger))

    (identity, session, journal), receipts = service.store.read_here(read)
    return exports.pack(identity.name, session, receipts, journal.calls)


async def import_session(
    service: Service,
    name: str | None,
    body: bytes,
    key: Key | None,
    check_name: Callable[[str], None],
) -> bytes:
    """Without a `name`, the session keeps the one that it had, if `check_name` allows that."""
    seconds = workers.order(workers.parsing(len(body)))
    async with turn(service, seconds):
        document, text = await workers.run(
            min(seconds, workers.MEDIUM), exports.read, body, service.limits
        )
        check_name(name := document.name if name is None else name)
        return await lifecycle.install(
            service,
            name,
            lambda: workers.run(seconds, _unpack, document, text, service.limits),
            key,
        )


def _unpack(document: exports.Export, text: memoryview, limits: Limits) -> UnsavedSession:
    compiling.prepare(str(document.config.get("algorithm")))
    session, receipts, calls = exports.unpack(document, text, limits)
    unsaved = UnsavedSession(session, trained=True)
    unsaved.journal.calls = calls
    unsaved.record(Entry([], receipts=receipts))
    return unsaved
