"""Exports: a whole session, with its open rounds and remembered ids, as one JSON document."""

import hashlib
import re
from base64 import b64decode, b64encode
from collections.abc import Generator
from math import isclose
from typing import Any, NamedTuple

import numpy as np
import orjson
from pydantic import TypeAdapter

from regretless.errors import Invalid, InvalidImport, Malformed, show
from regretless.features.bodies import parse_json
from regretless.limits import MIB, UNLIMITED, Limits
from regretless.numerics import blobs
from regretless.session import codec, remembered, snapshot
from regretless.session.base import Session
from regretless.session.counter import FACTS
from regretless.session.receipts import Receipts
from regretless.session.saved import STRICT, Count
from regretless.session.trial import try_out
from regretless.session.validation import Strict, validate

FORMAT, VERSION = "regretless-session", 1
_BYTES_AT_ONCE = 3 * MIB  # a multiple of 3 and of 4, so that pieces of base64 join up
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


class Imported(NamedTuple):
    """`calls` is how many have written to the session, by which its receipts age."""

    session: Session
    receipts: Receipts
    calls: int


def pack(name: str, session: Session, receipt_lines: bytes, calls: int) -> tuple[bytes, memoryview]:
    """An export's readable part and its payload, for `in_pieces`."""
    clear = {
        "format": FORMAT,
        "version": VERSION,
        "name": name,
        "config": _config(session),
        "counter": session.counter(),
    }
    parts = {"session": snapshot.dump(session), "remembered": memoryview(receipt_lines)}
    del session  # the payload is another copy
    arrays = {part: np.frombuffer(data, np.uint8) for part, data in parts.items()}
    payload = codec.join(codec.pack({"calls": calls}, arrays))
    return orjson.dumps(clear | {"sha256": hashlib.sha256(payload).hexdigest()}), payload


def in_pieces(clear: bytes, payload: memoryview) -> Generator[bytes, None, None]:
    yield clear.removesuffix(b"}") + b',"snapshot":"'
    for start in range(0, len(payload), _BYTES_SENT_AT_ONCE):
        yield b64encode(payload[start : start + _BYTES_SENT_AT_ONCE])
    yield b'"}'


def _config(session: Session) -> dict[str, Any]:
    return {key: value for key, value in session.describe().items() if key not in _NOT_CONFIG}


def refusal(fault: str) -> InvalidImport:
    return InvalidImport(
        f"This export cannot be imported: {fault.rstrip('.')}. Send the whole reply of "
        "GET /export, unedited."
    )


def read(body: bytes, limits: Limits) -> tuple[Export, memoryview]:
    """An export's readable part, and the base64 of its snapshot, for `unpack`.

    The snapshot is cut out first, since parsing so long a string would stall every thread.
    """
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


def unpack(document: Export, text: memoryview, limits: Limits) -> Imported:
    """The session of an export, which is checked and tried out as coming from outside."""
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
    return Imported(session, receipts, calls)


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
