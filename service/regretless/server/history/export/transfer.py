"""Export and import: a whole session as one JSON document."""

import asyncio
import hashlib
import re
from base64 import b64decode, b64encode
from collections.abc import AsyncGenerator, Callable
from math import isclose
from typing import Any

import numpy as np
import orjson
from pydantic import TypeAdapter

from regretless.errors import Invalid, InvalidImport, Malformed, show
from regretless.formats.json.parsing import parse_json
from regretless.limits import MIB, UNLIMITED, Limits
from regretless.numerics import blobs
from regretless.server.history.export import remembered
from regretless.server.history.export.smoke_test import try_out
from regretless.server.history.log_view import turn
from regretless.server.runtime import compiling, lifecycle, workers
from regretless.server.runtime.idempotency import Key
from regretless.server.runtime.journal import Entry
from regretless.server.runtime.lifecycle import UnsavedSession
from regretless.server.runtime.loaded import LoadedSession
from regretless.server.runtime.recovery import Recovered, recover
from regretless.server.runtime.service import Service
from regretless.server.store.reader import Reader
from regretless.session import codec, snapshot
from regretless.session.base import Session
from regretless.session.counter import FACTS
from regretless.session.saved import STRICT, Count
from regretless.session.validation import Strict, validate

FORMAT, VERSION = "regretless-session", 1
_BYTES_AT_ONCE = 3 * MIB  # a multiple of 3 and of 4, so that pieces of base64 join up
_RECEIPT_SECONDS = 1e-5
_BYTES_SENT_AT_ONCE = _BYTES_AT_ONCE // 16
_SNAPSHOT = re.compile(rb'"snapshot"\s*:\s*"')
_NOT_CONFIG = ("guarantee", "counter")
_ROUNDING = 1e-9
_CALLS: TypeAdapter[dict[str, int]] = TypeAdapter(dict[str, Count], config=STRICT)


class Export(Strict):
    """A session, with its open rounds and remembered ids but not its history."""

    format: str
    version: int
    name: str
    config: dict[str, Any]
    counter: dict[str, Any]
    sha256: str
    snapshot: str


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
        yield clear.removesuffix(b"}") + b',"snapshot":"'
        for start in range(0, len(payload), _BYTES_SENT_AT_ONCE):
            yield b64encode(payload[start : start + _BYTES_SENT_AT_ONCE])
            await asyncio.sleep(0)  # a quick reader never makes the sending wait
    finally:
        del payload  # the traceback of a hang-up keeps this frame alive
    yield b'"}'


def _pack(service: Service, name: str) -> tuple[bytes, memoryview]:
    def read(reader: Reader) -> tuple[Recovered, bytes]:
        recovered = recover(reader, name)
        return recovered, remembered.to_lines(reader.all_receipts(recovered.identity.ledger))

    (identity, session, journal), receipts = service.store.read_here(read)
    clear = {
        "format": FORMAT,
        "version": VERSION,
        "name": identity.name,
        "config": _config(session),
        "counter": session.counter(),
    }
    parts = {"session": snapshot.dump(session), "remembered": memoryview(receipts)}
    del session  # the payload is another copy
    arrays = {part: np.frombuffer(data, np.uint8) for part, data in parts.items()}
    payload = codec.join(codec.pack({"calls": journal.calls}, arrays))
    return orjson.dumps(clear | {"sha256": hashlib.sha256(payload).hexdigest()}), payload


def _config(session: Session) -> dict[str, Any]:
    return {key: value for key, value in session.describe().items() if key not in _NOT_CONFIG}


async def import_session(service: Service, name: str | None, body: bytes, key: Key | None) -> bytes:
    """Without a `name`, the session keeps the one that it had."""
    seconds = workers.order(workers.parsing(len(body)))
    async with turn(service, seconds):
        document, text = await workers.run(
            min(seconds, workers.MEDIUM), _read, body, service.limits
        )
        return await lifecycle.install(
            service,
            document.name if name is None else name,
            lambda: workers.run(seconds, _unpack, document, text, service.limits),
            key,
        )


def refusal(fault: str) -> InvalidImport:
    return InvalidImport(
        f"This export cannot be imported: {fault.rstrip('.')}. Send the whole reply of "
        "GET /export, unedited."
    )


def _read(body: bytes, limits: Limits) -> tuple[Export, memoryview]:
    """The snapshot is cut out first, since parsing so long a string would stall every thread."""
    found = _SNAPSHOT.search(body)
    start = stop = len(body) if found is None else found.end()
    if found is not None and (stop := body.find(b'"', start)) < 0:
        raise refusal("it ends in the middle of its snapshot")
    limits.enforce("max_body_bytes", len(body) - (stop - start), "Bytes beside the snapshot")
    try:
        fields = parse_json(body[:start] + body[stop:], "it")
        if not isinstance(fields, dict) or fields.get("format") != FORMAT:
            raise Invalid(f"its format is not {show(FORMAT)}")
        if fields.get("version") != VERSION:
            raise Invalid(
                f"it has version {show(fields.get('version'))}, and this release reads version "
                f"{VERSION}; a newer export needs a newer release"
            )
        document = validate(Export, fields)
    except (Malformed, Invalid) as problem:
        raise refusal(problem.detail) from None
    if document.snapshot:
        raise refusal("it holds two snapshots")
    if body.find(b"\\", start, stop) < 0:
        return document, memoryview(body)[start:stop]
    return document, memoryview(body[start:stop].replace(b"\\/", b"/"))


def _unpack(document: Export, text: memoryview, limits: Limits) -> UnsavedSession:
    try:
        starts = range(0, len(text), _BYTES_AT_ONCE)
        pieces = (b64decode(text[i : i + _BYTES_AT_ONCE], validate=True) for i in starts)
        payload = blobs.join(pieces, len(text) * 3 // 4)
    except ValueError:
        raise refusal("its snapshot is not whole base64") from None
    if hashlib.sha256(payload).hexdigest() != document.sha256:
        raise refusal("its snapshot fails its checksum")
    try:
        with snapshot.distrust():
            header, arrays = codec.unpack(payload)
            calls = _CALLS.validate_python(header)["calls"]
            receipts = remembered.from_lines(arrays["remembered"].tobytes(), calls)
            data = arrays.pop("session").data
            compiling.prepare(str(document.config.get("algorithm")))
            # One copy to check, one to spoil and one to keep, so that only one is held at a time.
            snapshot.load(data, limits)
            try_out(snapshot.load(data, UNLIMITED))
            session = snapshot.load(data, limits)
    except snapshot.Unreadable as error:
        raise refusal(f"its snapshot cannot be used, as {error}") from None
    # An earlier release showed some settings only where they were set.
    settings = _config(session).items()
    shown = {key: value for key, value in settings if key in document.config or value is not None}
    _check_agrees("config", document.config, shown, 0.0)
    counter = dict(session.counter())
    # Another processor's logarithms may differ in their last bits, and regret is a difference.
    slack = _ROUNDING * max((abs(n) for n in counter.values() if isinstance(n, float)), default=0)
    # An earlier release had fewer keys, and worked out some regrets, bounds and losses otherwise.
    current = snapshot.format_of(data) == snapshot.FORMAT
    del payload, arrays, data  # storing the session takes another copy
    compared = {*FACTS, *document.counter} if current else FACTS
    stated = {key: document.counter.get(key) for key in compared}
    _check_agrees(
        "counter", stated, {key: counter[key] for key in counter.keys() & compared}, slack
    )
    unsaved = UnsavedSession(session, trained=True)
    unsaved.journal.calls = calls
    unsaved.record(Entry([], receipts=receipts))
    return unsaved


def _check_agrees(part: str, clear: dict[str, Any], actual: dict[str, Any], slack: float) -> None:
    for key in sorted(clear.keys() | actual.keys()):
        if key not in clear or key not in actual:
            raise refusal(f"{part}.{key} is {'unknown' if key in clear else 'missing'}")
        if not _same(clear[key], actual[key], slack):
            raise refusal(
                f"{part}.{key} is {show(clear[key])}, but its snapshot holds {show(actual[key])}"
            )


def _same(clear: Any, actual: Any, slack: float) -> bool:
    if isinstance(actual, dict) and isinstance(clear, dict):
        # A later release may know params that the export does not.
        return all(key in actual and _same(clear[key], actual[key], slack) for key in clear)
    if isinstance(actual, list | tuple) and isinstance(clear, list):
        pairs = zip(clear, actual, strict=False)
        return len(clear) == len(actual) and all(_same(a, b, slack) for a, b in pairs)
    if isinstance(actual, float) and type(clear) in (int, float):
        return isclose(clear, actual, rel_tol=_ROUNDING if slack else 0.0, abs_tol=slack)
    return isinstance(clear, bool) == isinstance(actual, bool) and bool(clear == actual)
