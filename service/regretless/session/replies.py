"""A verb's reply as JSON."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from regretless.features.values import to_json
from regretless.fields import Verb
from regretless.session.base import Session
from regretless.session.call import Answers, Call
from regretless.session.call_log import CallLog, Played
from regretless.session.counter import Counter
from regretless.session.deduplication import Served

VALUE_BYTES = 64  # a number in an array, as a Python object in a list, and as text
UNCOUNTED_BYTES = 2**18  # a reply that takes no more to build is never refused
_MOST_WARNINGS = 20
_VALUES_AT_ONCE = 10_000  # orjson holds the GIL for as long as one call takes


def encode(session: Session, verb: Verb, call: Call, served: Served) -> bytes:
    batch, answers = call.batch, served.answers
    warnings = [said for row in answers.pop("warnings", ()) for said in row or ()]
    warnings[:0] = batch.notes
    if "id" not in answers and call.rows:
        answers["id"] = [None] * batch.count
    reply: dict[str, Any]
    if batch.single:
        reply = {field: values[0] for field, values in answers.items()}
    else:
        reply = {"count": batch.count, **(answers if call.rows else {})}
    reply |= session.shared_reply(verb, answers)
    if warnings:
        reply["warnings"] = _distinct(warnings)
    reply["counter"] = served.counter
    if batch.single:
        return to_json(reply)
    answers.clear()  # so that each list is freed once it is written
    return b"".join(in_pieces(reply))


def encode_each(answers: Answers, counters: list[Counter]) -> list[bytes]:
    """The replies that the rounds of a merged call would have got alone."""
    warnings = answers.pop("warnings", None)
    answers.setdefault("id", [None] * len(counters))
    each = []
    for row, values in enumerate(zip(*answers.values(), strict=True)):
        reply = dict(zip(answers, values, strict=True))
        if warnings and warnings[row]:
            reply["warnings"] = _distinct(warnings[row])
        reply["counter"] = counters[row]
        each.append(to_json(reply))
    return each


def encode_log(session: Session, log: CallLog, played: Played) -> bytes:
    reply: dict[str, Any] = {"count": played.applied, **played.answers}
    if log.predicts:
        reply |= session.shared_reply("predict", {})
    if played.errors is not None:
        reply["errors"] = played.errors
    if played.warnings:
        reply["warnings"] = _distinct(played.warnings)
    reply["counter"] = session.counter()
    return b"".join(in_pieces(reply))


def _distinct(warnings: list[str]) -> list[str]:
    return list(dict.fromkeys(warnings))[:_MOST_WARNINGS]


def model_bytes(session: Session) -> int:
    """About the memory that it takes to write out a session's weights."""
    classes = len(session.choices)
    weights = min(session.space.width * (classes if classes > 2 else 1), session.nbytes // 8)
    return weights * VALUE_BYTES * (1 if session.space.dictionary is None else 2)


def in_pieces(document: dict[str, Any]) -> Iterator[bytes]:
    """The JSON of a document with long lists, which is emptied on the way."""
    for at, field in enumerate(list(document)):
        yield b"%c%b:" % (b"," if at else b"{", to_json(field))
        yield from _value_in_pieces(document.pop(field))
    yield b"}"


def _value_in_pieces(value: Any) -> Iterator[bytes]:
    if not isinstance(value, list) or not value:
        yield to_json(value)
        return
    width = len(value[0]) if isinstance(value[0], list | dict | np.ndarray) else 1
    step = _VALUES_AT_ONCE // (width + 1) + 1
    value = value.copy()
    for start in range(0, len(value), step):
        yield b"," if start else b"["
        yield to_json(value[:step])[1:-1]
        del value[:step]  # freeing millions of numbers at once would hold the GIL too
    yield b"]"
