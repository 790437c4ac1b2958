"""The changes that a later release may make, tried on what this one has stored."""

import orjson
import pytest
from pydantic import Field

from regretless.errors import Invalid
from regretless.learners.base import Slot
from regretless.learners.kinds import Lesson
from regretless.learners.linear.perceptron import Perceptron, PerceptronParams
from regretless.sessions.state import counter, curve
from regretless.sessions.state.model import CountedModel
from tests.support.exports import forked, imported

ROUNDS = {"x": [[1, 2], [3, 0], [0, 1]], "y": [1, -1, 1], "id": ["a", "b", "c"]}


@pytest.fixture
def stored(app):
    """A session with a snapshot and a log after it, out of memory; and its export."""
    session = app.create("s", "perceptron", params={"margin": 0.5})
    session.post("update/batch", **ROUNDS)
    app.restart()
    session.post("update", x=[1, 1], y=-1, id="d")
    export = session.get("export")
    app.forget_memory()
    return session, export


def copies(app, stored):
    session, export = stored
    return session, imported(app, export, "imported"), forked(session, "forked")


def test_a_new_counter_key(app, stored, monkeypatch):
    released = CountedModel.counter
    monkeypatch.setattr(CountedModel, "counter", lambda self: released(self) | {"streak": 7})
    monkeypatch.setattr(counter, "COUNTER_KEYS", (*counter.COUNTER_KEYS, "streak"))
    monkeypatch.setattr(curve, "KEYS", (*curve.KEYS, "streak"))
    for session in copies(app, stored):
        assert session.post("update", x=[1, 1], y=-1, id="d")["counter"]["rounds"] == 4
        assert session.post("update", x=[2, 2], y=1)["counter"]["streak"] == 7
        points = session.get("curve")["points"]
        assert [point["rounds"] for point in points] == [1, 2, 3, 4, 5]
        assert points[-1]["streak"] == 7
    assert stored[0].get("curve")["points"][0]["streak"] is None


def test_a_new_state_array(app, stored, monkeypatch):
    released = Perceptron.layout

    def layout(self, shape):
        return released(self, shape) | {"ages": Slot((shape.width,), fill=3.0, optional=True)}

    monkeypatch.setattr(Perceptron, "layout", layout)
    monkeypatch.setattr(Perceptron, "model", lambda self: {"weights": self.ages.tolist()})
    for session in copies(app, stored):
        assert session.get("model")["weights"] == [3, 3]
        assert session.counter["rounds"] == 4


def test_a_new_rule_is_for_new_sessions_only(app, stored, monkeypatch):
    released = Perceptron.learn

    def learn(self, lesson):
        rows = lesson.rows._replace(values=lesson.rows.values * self.setup.revision)
        return released(self, Lesson(rows, *lesson[1:]))

    monkeypatch.setattr(Perceptron, "revision", 2)
    monkeypatch.setattr(Perceptron, "learn", learn)
    reconfigured = forked(stored[0], "reconfigured", params={"margin": 0.1})
    for session in (*copies(app, stored), reconfigured):
        assert session.get("model")["weights"] == [-3, 1]  # (1, 2) - (3, 0) - (1, 1)
    new = app.create("new", "perceptron")
    new.post("update/batch", **ROUNDS)
    app.forget_memory()
    assert new.get("model")["weights"] == [-4, 4]


def test_a_revision_from_a_newer_release_is_refused(app, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(Perceptron, "revision", 2)
        export = app.create("s", "perceptron").get("export")
    response = app.request("POST", "/v1/sessions/import?name=t", json=export)
    assert "newer release" in orjson.loads(response.content)["detail"]


def test_stricter_checks_strand_nothing_that_is_stored(app, stored, monkeypatch):
    class Stricter(PerceptronParams):
        margin: float = Field(ge=1)

    def refuse(self, rows):
        raise Invalid("No longer allowed.")

    monkeypatch.setattr(Perceptron, "params_model", Stricter)
    monkeypatch.setattr(Perceptron, "check", refuse)
    session, _ = stored
    assert session.get("model")["weights"] == [-3, 1]
    assert session.refusal("update", x=[1, 1], y=1)["code"] == "invalid_input"
