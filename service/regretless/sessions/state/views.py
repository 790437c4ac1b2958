"""A session as its readers see it. Nothing here changes it."""

from typing import Any

from regretless.inputs.fields import iso_time
from regretless.learners.base import PerFeature
from regretless.learners.kinds import Bandit
from regretless.sessions.state.session import Session
from regretless.store.records import Identity


def describe(session: Session, identity: Identity) -> dict[str, Any]:
    kind = session.learner.kind
    document = session.config.document() | session.terms.document()
    document["features"]["dimension"] = session.space.dimension
    if kind == "classifier":
        document["labels"] = list(session.labels.values)
    retired = None
    if kind == "bandit":
        arms = session.arms.values
        document["arms"] = [arm for i, arm in enumerate(arms) if i not in session.retired]
        retired = [arms[i] for i in sorted(session.retired)]
    return {
        "name": identity.name,
        "kind": kind,
        **document,
        "retired_arms": retired,
        "created_at": iso_time(identity.created_at),
        "guarantee": session.learner.guarantee(),
        "counter": session.counter(),
    }


def model(session: Session) -> dict[str, Any]:
    learner, space = session.learner, session.space
    document: dict[str, Any] = {}
    if learner.kind == "classifier":
        document["labels"] = list(session.labels.values)
    for key, value in learner.model().items():
        if not isinstance(value, PerFeature):
            document[key] = value
            continue
        document[key] = space.present(value.values)
        if space.intercept >= 0 and key.endswith("weights"):
            # It has no name, so among named weights it would have no place.
            intercept = value.values[..., space.intercept].tolist()
            document[key.removesuffix("weights") + "intercept"] = intercept
    if isinstance(learner, Bandit):
        table = learner.arm_table()
        document["arms"] = [
            {"arm": arm, **{key: column[i] for key, column in table.items()}}
            | {"retired": i in session.retired}
            for i, arm in enumerate(session.arms.values)
        ]
    return document | {"counter": session.counter()}


def curve(session: Session) -> dict[str, Any]:
    counter, points = session.counter(), session.curve.points()
    if counter["rounds"] % session.curve.stride:
        points.append({"time": session.totals.learned_at, **counter})
    return {"points": [p | {"time": iso_time(p["time"])} for p in points], "counter": counter}
