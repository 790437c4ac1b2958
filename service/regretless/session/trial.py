"""Trying an imported session on a copy, so that one that is accepted cannot fail later.

A checksum shows only that bytes are whole. These checks are for a snapshot that somebody edited
and checksummed again. Faults are raised as they come; `snapshot.distrust` words them.
"""

from itertools import groupby
from math import isfinite
from typing import Any

import numpy as np
import orjson
from pydantic import TypeAdapter

from regretless.limits import MAX_MAGNITUDE, MIB, UNLIMITED
from regretless.session import replies
from regretless.session.base import Session
from regretless.session.call import Call, as_batch
from regretless.session.counter import Counter
from regretless.session.saved import STRICT, Time, require

_ROUNDS_AT_ONCE = 256
_COLUMNS_TRIED = 4_096
_MOST_MODEL_REPLY_BYTES = 32 * MIB  # as JSON, weights take many times their size
_END_OF_TIME = 253e9


class _Point(Counter):
    time: Time


_CURVE = TypeAdapter(list[_Point], config=STRICT)


def try_out(session: Session) -> None:
    """Read the session, settle its open rounds and play new ones. It is spoiled afterwards."""
    _CURVE.validate_json(orjson.dumps(session.curve.points()))
    _check_readable(session)
    _settle_all(session, 1.0)
    for magnitude in (1.0, MAX_MAGNITUDE, -1.0):
        verb, fields = session.sample_opening(_features(session, magnitude))
        _call(session, verb, [fields | {"id": "trial"}])
        _settle_all(session, magnitude)
    _check_readable(session)


def _check_readable(session: Session) -> None:
    learner, counter = session.learner, session.counter()
    numbers = [*counter.values(), *(counter["regret_interval"] or ())]
    require(all(isfinite(n) for n in numbers if isinstance(n, float)), "the counter is not finite")
    require(all(np.isfinite(a).all() for a in learner.state().values()), "the model overflows")
    rounds = counter["rounds"]
    require(0 <= (counter["model_errors"] or 0) <= rounds, "model_errors is out of range")
    orjson.dumps(session.describe())
    if replies.model_bytes(session) <= _MOST_MODEL_REPLY_BYTES:
        orjson.dumps(session.model())


def _settle_all(session: Session, magnitude: float) -> None:
    waiting, x = list(session.open), _features(session, magnitude)
    for start in range(0, len(waiting), _ROUNDS_AT_ONCE):
        feedback = [
            session.sample_feedback(opened, x, magnitude) | {"id": opened.id}
            for opened in waiting[start : start + _ROUNDS_AT_ONCE]
        ]
        for _, alike in groupby(feedback, dict.keys):
            _call(session, session.config.feedback_verb, list(alike))
    while session.pass_deadlines(_END_OF_TIME, _ROUNDS_AT_ONCE):  # those that hold their feedback
        session.events.clear()


def _call(session: Session, verb: str, rows: list[dict[str, Any]]) -> None:
    batch = as_batch(list(rows[0]), [tuple(row.values()) for row in rows])
    session.serve(verb, Call(batch, batch.cells("id"), 0.0, UNLIMITED, rows=False))
    session.events.clear()


def _features(session: Session, magnitude: float) -> Any:
    space, reads = session.space, session.config.needs.reads
    if reads in ("point", "nothing"):
        return 0 if reads == "point" else None
    value = session.choices.values[0] if reads == "votes" else magnitude
    most = _COLUMNS_TRIED if reads == "features" else None  # every expert must take part
    if space.dictionary is not None:
        declared = {*space.features.text, *space.features.embed, *space.features.time}
        names = [key for key in space.dictionary.columns if isinstance(key, str)]
        return dict.fromkeys([name for name in names[:most] if name not in declared], value)
    if space.dimension is None:
        return [value]
    return dict.fromkeys(map(str, range(space.dimension)[:most]), value)
