"""A verb's reply as JSON, and the memory that building it takes."""

from collections.abc import Iterator
from typing import Any

import orjson

from regretless.inputs.formats.context import Verb
from regretless.sessions.requests.deduplication import Served
from regretless.sessions.state.call import Call
from regretless.sessions.state.session import Session

VALUE_BYTES = 64  # a number in an array, as a Python object in a list, and as text
_VALUES_AT_ONCE = 10_000  # orjson holds the GIL for as long as one call takes


def working_bytes(session: Session, verb: Verb, call: Call) -> int:
    if not call.rows and call.ids is None and verb == "update":
        return 0
    return call.batch.count * _values_per_round(session, verb) * VALUE_BYTES


def _values_per_round(session: Session, verb: Verb) -> int:
    if verb != "predict":
        return 4
    if session.learner.kind == "optimiser":
        return 4 + session.space.width
    return 4 + 2 * len(session.labels)


def encode(session: Session, verb: Verb, call: Call, served: Served) -> bytes:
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
    if batch.single:
        return orjson.dumps(reply)
    answers.clear()  # so that each list is freed once it is written
    return b"".join(in_pieces(reply))


def in_pieces(document: dict[str, Any]) -> Iterator[bytes]:
    """The JSON of a document with long lists, which is emptied on the way."""
    for at, field in enumerate(list(document)):
        yield b"%c%b:" % (b"," if at else b"{", orjson.dumps(field))
        yield from _value_in_pieces(document.pop(field))
    yield b"}"


def _value_in_pieces(value: Any) -> Iterator[bytes]:
    if not isinstance(value, list) or not value:
        yield orjson.dumps(value)
        return
    width = len(value[0]) if isinstance(value[0], list) else 1
    step = _VALUES_AT_ONCE // (width + 1) + 1
    for start in range(0, len(value), step):
        yield b"," if start else b"["
        yield orjson.dumps(value[start : start + step])[1:-1]
    yield b"]"
