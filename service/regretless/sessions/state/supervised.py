"""`predict` and `update` for classifiers and regressors."""

from itertools import pairwise
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from regretless.errors import Invalid, show
from regretless.inputs.batch import Batch, Column
from regretless.inputs.features.space import Encoded
from regretless.inputs.fields import numbers
from regretless.inputs.vocabulary import Classes
from regretless.learners.base import Shape
from regretless.learners.kinds import Lesson, Outcomes, Predictions, Supervised
from regretless.sessions.state.call import (
    Answers,
    Call,
    check_same_features,
    compact_json,
    opening_ids,
    settling,
    unknown_round,
)
from regretless.sessions.state.open_rounds import OpenRound
from regretless.sessions.state.session import Session

_TICKET_NUMBERS = 4  # the most that a learner keeps of a prediction, besides one for each class


def predict(session: Session, call: Call) -> Answers:
    learner = cast(Supervised[Any], session.learner)
    ids = opening_ids(session, call)
    extend = ids is not None or not session.space.fixed
    encoded = session.space.encode(call.batch, "x", call.limits, extend=extend)
    learner.check(encoded.rows)
    replied = call.batch.count * len(session.labels)
    call.limits.enforce("max_batch_values", replied, "Scores in the reply", "Send smaller batches")
    if ids is not None:
        return _open(session, call, ids, encoded)
    if encoded.widths:
        # Nothing is stored, so an untrained twin of this width answers.
        shape = Shape(encoded.width, learner.shape.choices, encoded.intercept)
        session.check_size(shape, call.limits)
        learner = type(learner)(learner.params, learner.setup)
        learner.grow(shape)
    return _predicted(session, learner.predict(encoded.rows))


def _open(session: Session, call: Call, ids: list[str], encoded: Encoded) -> Answers:
    learner = cast(Supervised[Any], session.learner)
    xs = [compact_json(x) for x in call.batch.cells("x")]
    tickets = len(ids) * 8 * (len(session.labels) + _TICKET_NUMBERS)
    session.open.check_room(len(ids), sum(map(len, (*ids, *xs))) + tickets, call.limits)
    session.admit(encoded, call.limits)
    deadline = call.now + session.terms.wait_seconds
    answers: Answers = {}
    for start, stop in pairwise(sorted({0, *encoded.widths, len(ids)})):
        session.widen(encoded, start)
        made = learner.predict(encoded.rows.between(start, stop))
        for row, served in enumerate(made.prediction.tolist(), start):
            ticket = b"" if made.tickets is None else made.tickets[row - start].tobytes()
            session.open.add(OpenRound(ids[row], call.now, deadline, xs[row], served, ticket))
        for field, values in _predicted(session, made).items():
            answers.setdefault(field, []).extend(values)
    session.log("predict", call.now, Batch(len(ids), {"id": ids, "x": encoded.given}))
    return answers


def _predicted(session: Session, made: Predictions) -> Answers:
    answers = {"prediction": _as_given(session, made.prediction)}
    for field in ("score", "scores", "probabilities"):
        values = getattr(made, field)
        if values is not None:
            answers[field] = values.tolist()
    return answers


def _as_given(session: Session, predictions: NDArray[Any]) -> list[Any]:
    if session.learner.kind != "classifier":
        return list(predictions.tolist())
    labels = session.labels.values
    return [labels[index] if index >= 0 else None for index in predictions.tolist()]


def update(session: Session, call: Call) -> Answers:
    learner = cast(Supervised[Any], session.learner)
    classifies = learner.kind == "classifier"
    late = settling(session, call) if call.ids else {}
    batch = _with_stored_features(session, call, late) if call.ids else call.batch
    encoded = session.space.encode(batch, "x", call.limits)
    y = session.labels.classes(batch, call.limits) if classifies else _targets(batch)
    learner.check(encoded.rows)
    session.admit(encoded, call.limits, len(y.new))

    alone = (*late, *y.new)
    cuts = (*encoded.widths, *alone, *(row + 1 for row in alone)) if batch.count > 1 else ()
    runs = [
        _learn(session, encoded, y, late.get(start), start, stop)
        for start, stop in session.learning_runs(batch.count, call.now, cuts, call.counters)
    ]
    prediction, loss, *_ = runs[0] if len(runs) == 1 else _joined(runs)

    columns: dict[str, Column] = {"x": encoded.given, "y": batch.columns["y"]}
    columns["prediction"] = prediction.astype(np.int32) if classifies else prediction
    if loss is not None:
        columns["loss"] = loss
    log_update(session, call, late, columns)
    if not call.rows:
        return {}
    answers = {"prediction": _as_given(session, prediction)}
    if classifies:
        answers["mistake"] = (prediction != y.indices).tolist()
    if loss is not None:
        answers["loss"] = loss.tolist()
    return answers


def log_update(
    session: Session, call: Call, late: dict[int, OpenRound], columns: dict[str, Column]
) -> None:
    count = call.batch.count
    if call.ids:
        columns["id"] = call.ids
    if late:
        columns["opened_at"] = [late[r].opened_at if r in late else None for r in range(count)]
    session.log("update", call.now, Batch(count, columns), learned=count)


def _targets(batch: Batch) -> Classes:
    return Classes(cast(Any, numbers(batch, "y")), {})


def _with_stored_features(session: Session, call: Call, late: dict[int, OpenRound]) -> Batch:
    """The batch with each late round's x filled in from its opening."""
    batch = call.batch
    given = batch.columns.get("x", [None])
    if not late and not (isinstance(given, list) and None in given):
        return batch
    xs = list(batch.cells("x"))
    for row, round_id in enumerate(call.ids or ()):
        if row in late:
            if late[row].served is None:
                raise Invalid(
                    f"The round {show(round_id)} was opened without x; settle it with "
                    f"{session.config.needs.vector_field}.",
                    row=row,
                )
            if xs[row] is not None:
                check_same_features(session, late[row], xs[row], row)
            xs[row] = late[row].features()
        elif xs[row] is None and round_id is not None:
            raise unknown_round(round_id, "Send x too, to learn it as a whole round.", row)
    return Batch(batch.count, batch.columns | {"x": xs}, batch.single)


def _learn(
    session: Session, encoded: Encoded, y: Classes, late: OpenRound | None, start: int, stop: int
) -> Outcomes:
    """Learn one run of rounds, and return what was served for them."""
    learner = cast(Supervised[Any], session.learner)
    known = len(session.labels)
    session.widen(encoded, start)
    if start in y.new:
        session.labels.add(y.new[start])
        session.reshape(learner.shape._replace(choices=known + 1))
    targets = y.indices[start:stop]
    ticket = None if late is None else np.frombuffer(late.ticket).copy()
    outcomes = learner.learn(Lesson(encoded.rows.between(start, stop), targets, known, ticket))
    if late is not None:
        session.open.close(late)
        outcomes = Outcomes(np.array([late.served], targets.dtype), outcomes.loss)
    if learner.kind == "classifier":
        served = outcomes.prediction
        wrong = served[0] != targets[0] if len(served) == 1 else np.count_nonzero(served != targets)
        session.totals.mistakes += int(wrong)
    return outcomes


def _joined(runs: list[Outcomes]) -> Outcomes:
    losses = [run.loss for run in runs if run.loss is not None]
    prediction = np.concatenate([run.prediction for run in runs])
    return Outcomes(prediction, np.concatenate(losses) if losses else None)
