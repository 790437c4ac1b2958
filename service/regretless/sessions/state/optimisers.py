"""`predict` and `update` for learners that play a point and are told a gradient or losses."""

from typing import Any, cast

import numpy as np

from regretless.errors import Invalid, show
from regretless.inputs.batch import Batch
from regretless.learners.kinds import Optimiser
from regretless.sessions.state.call import Answers, Call, opening_ids, settling
from regretless.sessions.state.open_rounds import OpenRound
from regretless.sessions.state.session import Session
from regretless.sessions.state.supervised import log_update


def predict(session: Session, call: Call) -> Answers:
    if not session.space.fixed:
        raise Invalid(
            "There is no point to play until the dimension is known; declare features.dimension, "
            f"or first send an update with {session.config.needs.vector_field}."
        )
    _check_reply_size(call, session.space.width)
    point = cast(Optimiser[Any], session.learner).point()
    ids = opening_ids(session, call)
    if ids is not None:
        session.open.check_room(len(ids), sum(map(len, ids)) + len(ids) * point.nbytes, call.limits)
        deadline, ticket = call.now + session.terms.wait_seconds, point.tobytes()
        for round_id in ids:
            session.open.add(OpenRound(round_id, call.now, deadline, b"null", None, ticket))
        session.log("predict", call.now, Batch(len(ids), {"id": ids}))
    return {"prediction": [session.space.present(point)] * call.batch.count}


def update(session: Session, call: Call) -> Answers:
    learner = cast(Optimiser[Any], session.learner)
    field = str(session.config.needs.vector_field)
    if any(value is not None for other in ("x", "y") for value in call.batch.cells(other)):
        raise Invalid(f"{field} takes the place of x and y; send one or the other.")
    late = settling(session, call)
    for row, opened in late.items():
        if opened.served is not None:
            raise Invalid(f"The round {show(opened.id)} was opened with x; send y.", row=row)
    encoded = session.space.encode(call.batch, field, call.limits)
    if call.rows:
        _check_reply_size(call, encoded.width)
    session.admit(encoded, call.limits)

    points, losses = [], []
    count = call.batch.count
    for row, _ in session.learning_runs(count, call.now, range(count), call.counters):
        session.widen(encoded, row)
        width = learner.shape.width
        served = None
        if row in late:
            session.open.close(late[row])
            played = np.frombuffer(late[row].ticket)
            served = np.pad(played, (0, width - len(played)))
        if call.rows:
            point = learner.point() if served is None else served
            points.append(session.space.present(point))
        losses.append(learner.step(encoded.rows.dense(row, width), served))
    log_update(session, call, late, {field: encoded.given, "loss": np.array(losses)})
    return {"prediction": points, "loss": losses} if call.rows else {}


def _check_reply_size(call: Call, width: int) -> None:
    call.limits.enforce(
        "max_batch_values", call.batch.count * width, "Numbers in the reply", "Send smaller batches"
    )
