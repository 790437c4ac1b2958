"""A learner that grows, has a member and takes a seed needs no change to the service."""

import numpy as np
import pytest

from regretless.learners.base import Needs, Params, Slot, Stateful, Tally
from regretless.learners.kinds import Outcomes, Predictions, Regressor
from regretless.learners.registry import ALGORITHMS
from tests.support.exports import imported
from tests.support.inprocess import App

CAP = 1_000


class Targets(Stateful):
    def layout(self, shape):
        return {"seen": Slot((CAP, shape.width), grows=True)}


class Remembers(Regressor):
    """Predicts its seed plus the sum of the first `CAP` targets."""

    name, params_model, promise = "remembers", Params, "None."

    def __init__(self, params, setup):
        super().__init__(params, setup)
        self.targets = self.members["targets"] = Targets()

    @classmethod
    def needs(cls, params):
        return Needs()

    def layout(self, shape):
        return {"rounds": Slot((1,))}

    def predict(self, rows):
        return Predictions(np.full(rows.size, self.setup.seed + self.targets.seen[:, :1].sum()))

    def learn(self, lesson):
        served = []
        for y in lesson.y:
            served.append(self.predict(lesson.rows).prediction[0])
            at = int(self.rounds[0])
            self.targets.extend("seen", at + 1)
            self.targets.seen[at : at + 1, 0] = y
            self.rounds += 1
        return Outcomes(np.array(served))

    def tally(self):
        return Tally(regret=0.0, regret_kind="exact")

    def guarantee(self):
        return self.promise

    def model(self):
        return {"remembered": len(self.targets.seen)}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(ALGORITHMS, Remembers.name, Remembers)


def model_bytes(session):
    def look(state):
        return state.learner.footprint(
            state.pipeline.shape()
        ) - state.learner.spare_bytes, state.nbytes

    return session.app.portal.call(session.app.service.view, session.name, look)


def feed(session, rounds):
    session.post("update/batch", x=[[1, 2]] * rounds, y=[1] * rounds)


def test_it_is_counted_as_it_grows_and_stops_at_its_cap(app):
    session = app.create("s", "remembers", seed=5)
    feed(session, 10)
    small, whole = model_bytes(session)
    assert small == 8 + 10 * 16 < whole < CAP * 16
    feed(session, 2 * CAP)
    assert model_bytes(session)[0] == 8 + CAP * 16
    assert session.post("predict", x=[0, 0])["prediction"] == 5 + CAP


def test_the_limit_applies_to_all_that_it_may_come_to_hold(tmp_path):
    with App(tmp_path, max_model_bytes=CAP * 16 + 8) as app:
        feed(app.create("fits", "remembers"), 1)
        refusal = app.create("wider", "remembers").refusal("update", x=[1, 2, 3], y=1)
        assert refusal["limit"] == "max_model_bytes"


def test_it_is_saved_and_restored(app):
    session = app.create("s", "remembers", seed=5)
    feed(session, 7)
    app.restart()
    feed(session, 3)
    app.forget_memory()
    for each in (session, imported(app, session.get("export"), "copy")):
        assert each.get("model")["remembered"] == 10
        assert each.post("predict", x=[0, 0])["prediction"] == 15
