"""Taking an export apart and sealing it again, as somebody who edits one would."""

import hashlib
from base64 import b64decode, b64encode

import numpy as np
import orjson

from regretless.session import codec
from regretless.session.counter import CURVE_KEYS
from tests.support.inprocess import Handle

_TEXTS = ("keys", "open", "curve")
_PREFIX_BYTES, _DIGEST_BYTES = 8, 32


def imported(app, document, name):
    app.ok("POST", "/v1/sessions/import", params={"name": name}, json=document)
    return Handle(app, name)


def forked(handle, name, **fields):
    handle.post("fork", name=name, **fields)
    return Handle(handle.app, name)


def opened_up(document):
    """Everything in the snapshot, as JSON values and writable arrays."""
    outer, parts = codec.unpack(memoryview(b64decode(document["snapshot"])))
    session = parts["session"].tobytes()
    header, arrays = codec.unpack(memoryview(session)[_PREFIX_BYTES + _DIGEST_BYTES :])
    texts = {name: arrays.pop(name) for name in _TEXTS} | {"remembered": parts["remembered"]}
    lines = {name: list(map(orjson.loads, a.tobytes().splitlines())) for name, a in texts.items()}
    lines["curve"] = [dict(zip(CURVE_KEYS, point, strict=True)) for point in lines["curve"]]
    model = {name: array.copy() for name, array in arrays.items()}
    prefix = session[:_PREFIX_BYTES]
    return {"prefix": prefix, "outer": outer, "header": header, "model": model, **lines}


def sealed(document, contents):
    contents = contents | {"curve": [list(point.values()) for point in contents["curve"]]}

    def lines(name):
        return np.frombuffer(b"\n".join(map(orjson.dumps, contents[name])), np.uint8)

    arrays = {name: lines(name) for name in _TEXTS} | contents["model"]
    body = b"".join(codec.pack(contents["header"], arrays))
    session = np.frombuffer(contents["prefix"] + hashlib.sha256(body).digest() + body, np.uint8)
    parts = {"session": session, "remembered": lines("remembered")}
    payload = b"".join(codec.pack(contents["outer"], parts))
    digest = hashlib.sha256(payload).hexdigest()
    return document | {"snapshot": b64encode(payload).decode(), "sha256": digest}


def bits(handle):
    """The whole state of a session but its remembered ids, in a form that compares exactly."""
    contents = opened_up(handle.get("export"))
    model = {name: array.tobytes() for name, array in contents["model"].items()}
    return {name: contents[name] for name in ("header", *_TEXTS)} | model
