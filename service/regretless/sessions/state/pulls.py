"""`pull`: draw an arm and open its round."""

import secrets
from typing import Any, cast

import numpy as np

from regretless.errors import Invalid
from regretless.inputs.batch import Batch, Column
from regretless.inputs.features.space import Encoded, Features, FeatureSpace
from regretless.inputs.fields import describe
from regretless.learners.base import Needs
from regretless.learners.kinds import Bandit, Caveat
from regretless.limits import Limits
from regretless.numerics.kernels import Ints
from regretless.numerics.rows import Rows
from regretless.sessions.state.call import Answers, Call, among, compact_json, refuse_open
from regretless.sessions.state.open_rounds import OpenRound
from regretless.sessions.state.session import Session


def pull(session: Session, call: Call, *, replaying: bool = False) -> Answers:
    """When `replaying`, the batch also says which arm was drawn and with what probability.

    A fork adds the column `elsewhere` to pulls that its own learner did not draw.
    """
    learner = cast(Bandit[Any], session.learner)
    batch, count = call.batch, call.batch.count
    session.open.check_room(count, 0, call.limits)
    if not replaying:
        chances = count * len(session.arms)
        call.limits.enforce("max_batch_values", chances, "Pulls times arms", "Send smaller batches")
    ids = [round_id or _new_id(call.now) for round_id in call.ids or [None] * count]
    for row, round_id in enumerate(ids):
        refuse_open(session, round_id, row)
    active = _active_arms(session)
    allowed = [_allowed(session, arms, active, row) for row, arms in enumerate(batch.cells("arms"))]
    encoded = read_contexts(session, batch, call.limits)
    xs = [compact_json(x) for x in batch.cells("x")] if "x" in batch.columns else [b"null"] * count
    listed = sum(len(choices) for choices in allowed if len(choices) < len(session.arms))
    session.open.check_room(count, sum(map(len, (*ids, *xs))) + 8 * listed, call.limits)
    if encoded is not None:
        session.admit(encoded, call.limits)

    arms, probabilities = (
        (batch.cells("arm"), batch.cells("probability")) if replaying else ([], [])
    )
    if replaying and "elsewhere" in batch.columns:
        session.note(Caveat.ELSEWHERE)
    deadline = call.now + session.terms.wait_seconds
    all_active = len(active) if not session.retired else active.tolist()
    for row, choices in enumerate(allowed):
        x = context(session, encoded, row)
        if replaying:
            arm = session.arms.arm(arms[row], "arm", row)
            session.sampler.skip(1)
        else:
            distribution = learner.distribution(x, choices).tolist()
            drawn = session.sampler.choose(distribution)
            arm = int(choices[drawn])
            arms.append(session.arms.values[arm])
            probabilities.append(distribution[drawn])
        restricted = len(choices) < len(active)
        if restricted:
            session.note(Caveat.RESTRICTED)
        if len(session.open):
            session.note(Caveat.LATE)
        learner.issue(arm, x)
        opened = OpenRound(ids[row], call.now, deadline, xs[row], arm)
        opened.probability = probabilities[row]
        opened.available = choices.tolist() if restricted else all_active
        opened.default_reward = session.terms.default_reward
        session.open.add(opened)
        if call.counters is not None:
            call.counters.append(session.counter())

    answers: Answers = {"id": ids, "arm": arms, "probability": probabilities}
    columns: dict[str, Column] = batch.columns | answers
    if encoded is not None:
        columns["x"] = encoded.given
    session.log("pull", call.now, Batch(count, columns))
    return dict(answers)


def read_contexts(session: Session, batch: Batch, limits: Limits) -> Encoded | None:
    """A contextual bandit's features. A plain one only logs them, once they are found valid."""
    if session.config.needs.reads != "nothing":
        return session.space.encode(batch, "x", limits)
    if "x" in batch.columns:
        for row, x in enumerate(batch.cells("x")):
            if x is not None:
                with among([row]):
                    unfixed = FeatureSpace(Features(), Needs(), session.labels)
                    unfixed.encode(Batch(1, {"x": [x]}), "x", limits, extend=False)
    return None


def context(session: Session, encoded: Encoded | None, row: int) -> Rows | None:
    if encoded is None:
        return None
    session.widen(encoded, row)
    return encoded.rows.between(row, row + 1)


def _new_id(now: float) -> str:
    """Random, so that a reward meant for a deleted namesake cannot land; and in order of time,
    so that the index of ids grows at one end."""
    return f"{int(now * 1000):011x}{secrets.token_hex(7)}"


def _active_arms(session: Session) -> Ints:
    arms = np.arange(len(session.arms))
    return np.delete(arms, list(session.retired)) if session.retired else arms


def _allowed(session: Session, arms: Any, active: Ints, row: int) -> Ints:
    if arms is None:
        return active
    if not isinstance(arms, list):
        raise Invalid(f"arms must be a list of the arms allowed, not {describe(arms)}.", row=row)
    chosen = {session.arms.arm(arm, "arms", row) for arm in arms} - session.retired
    if not chosen:
        raise Invalid("arms must allow at least one arm that is not retired.", row=row)
    return np.array(sorted(chosen), np.int64)
