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

from regretless.inputs.batch import Batch
from regretless.learners.kinds import Bandit, Regressor, Supervised
from regretless.limits import MAX_MAGNITUDE, UNLIMITED, Limits
from regretless.numerics.rows import Rows
from regretless.sessions.persistence.snapshot import STRICT, Time, require
from regretless.sessions.runtime import compiling
from regretless.sessions.state import rewards, views
from regretless.sessions.state.call import Call
from regretless.sessions.state.counter import Counter
from regretless.sessions.state.dispatch import handler
from regretless.sessions.state.open_rounds import OpenRound
from regretless.sessions.state.pulls import read_contexts
from regretless.sessions.state.session import Session

_ROUNDS_AT_ONCE = 256
_COLUMNS_TRIED = 4_096
_LARGEST_PREDICTION = 1e150 / MAX_MAGNITUDE


class _Point(Counter):
    time: Time


_CURVE = TypeAdapter(list[_Point], config=STRICT)


def rehearse(session: Session, limits: Limits) -> None:
    """Read the session, settle its open rounds and play new ones. It is spoiled afterwards."""
    compiling.prepare(session.config.algorithm)
    _CURVE.validate_json(orjson.dumps(session.curve.points()))
    _check_readable(session)
    learner = session.learner
    if isinstance(learner, Regressor):  # before a step can hide weights that overflow
        width = learner.shape.width
        row = Rows(np.array([0, width]), np.arange(width, dtype=np.int32), np.ones(width))
        (made,) = learner.predict(row).prediction
        require(abs(made) < _LARGEST_PREDICTION, "a prediction's loss might not be finite")
    waiting = list(session.open)
    for start in range(0, len(waiting), _ROUNDS_AT_ONCE):
        some = waiting[start : start + _ROUNDS_AT_ONCE]
        for with_x, rounds in groupby(some, lambda opened: opened.served is not None):
            _settle(session, list(rounds), with_x, limits)
        session.events.clear()
    for magnitude in (1.0, MAX_MAGNITUDE, -1.0):
        _play(session, magnitude)
    _check_readable(session)


def _check_readable(session: Session) -> None:
    learner, counter = session.learner, session.counter()
    numbers = [*counter.values(), *(counter["regret_interval"] or ())]
    require(all(isfinite(n) for n in numbers if isinstance(n, float)), "the counter is not finite")
    require(all(np.isfinite(a).all() for a in learner.state().values()), "the model overflows")
    rounds = counter["rounds"]
    require(0 <= (counter["model_errors"] or 0) <= rounds, "model_errors is out of range")
    if isinstance(learner, Bandit):
        require(sum(learner.arm_table()["pulls"]) == rounds, "the arms' pulls are not the rounds")
    learner.guarantee()
    orjson.dumps(views.model(session))


def _settle(session: Session, rounds: list[OpenRound], with_x: bool, limits: Limits) -> None:
    learner, count = session.learner, len(rounds)
    ids: list[str | None] = [opened.id for opened in rounds]
    if not with_x:
        lengths = {len(opened.ticket) // 8 for opened in rounds}
        require(lengths == {session.space.width}, "an open point has the wrong length")
        for opened in rounds:
            farthest = np.abs(np.frombuffer(opened.ticket)).max(initial=0.0)
            require(farthest <= 2 * MAX_MAGNITUDE, "an open point lies outside every domain")
            _call(session, "update", _told(session, 1.0), opened.id)
        return
    xs = Batch(count, {"x": [opened.features() for opened in rounds]})
    encoded = read_contexts(session, xs, limits)
    require(not (encoded and encoded.widths), "an open round has features that the model lacks")
    if isinstance(learner, Bandit):
        outcome = learner.reward_range[1], None
        done = [rewards.settled(session, one, one.held or outcome, "reward") for one in rounds]
        rewards.learn(session, rewards.as_batch(rewards.Rewarded._fields, done), 0.0, UNLIMITED)
    elif isinstance(learner, Supervised) and encoded is not None:
        learner.check(encoded.rows)
        tickets = learner.predict(encoded.rows.between(0, 1)).tickets
        length = 0 if tickets is None else tickets[0].nbytes
        for opened in rounds:
            # A ticket may date from a time of fewer classes.
            shorter = session.labels.growing and learner.kind == "classifier"
            fits = len(opened.ticket) <= length if shorter else len(opened.ticket) == length
            require(fits, "an open round's ticket has the wrong length")
        batch = Batch(count, {"y": [_target(session, 1.0)] * count})
        handler(session, "update", batch)(session, Call(batch, ids, 0.0, UNLIMITED, rows=False))


def _play(session: Session, magnitude: float) -> None:
    kind = session.learner.kind
    if kind == "optimiser":
        _call(session, "update", _told(session, magnitude))
        return
    asked = {"x": _features(session, magnitude)}
    if isinstance(session.learner, Bandit):
        round_id = _call(session, "pull", asked)["id"][0]
        outcome = session.learner.reward_range[magnitude > 0], None
        opened = session.open.get(round_id)
        assert opened is not None
        require(0 < (opened.probability or 0) <= 1, "a pull has an impossible probability")
        done = [rewards.settled(session, opened, outcome, "reward")]
        rewards.learn(session, rewards.as_batch(rewards.Rewarded._fields, done), 0.0, UNLIMITED)
    else:
        _call(session, "predict", asked)
        _call(session, "update", asked | {"y": _target(session, magnitude)})


def _call(
    session: Session, verb: str, fields: dict[str, Any], round_id: str | None = None
) -> dict[str, list[Any]]:
    batch = Batch(1, {field: [value] for field, value in fields.items()})
    ids: list[str | None] | None = [round_id] if round_id else None
    return handler(session, verb, batch)(session, Call(batch, ids, 0.0, UNLIMITED, rows=False))


def _told(session: Session, magnitude: float) -> dict[str, Any]:
    return {str(session.config.needs.vector_field): _features(session, magnitude)}


def _target(session: Session, magnitude: float) -> Any:
    if session.learner.kind != "classifier":
        return magnitude
    return (session.labels.values or [0])[-(magnitude < 0)]


def _features(session: Session, magnitude: float) -> Any:
    space, reads = session.space, session.config.needs.reads
    if reads in ("point", "nothing"):
        return 0 if reads == "point" else None
    value = session.labels.values[0] if reads == "votes" else magnitude
    most = _COLUMNS_TRIED if reads == "features" else None  # every expert must take part
    if space.dictionary is not None:
        names = [key for key in space.dictionary.columns if isinstance(key, str)]
        return dict.fromkeys(names[:most], value)
    if space.dimension is None:
        return [value]
    return dict.fromkeys(map(str, range(space.dimension)[:most]), value)
