"""The changes that a later release may make, tried on what this one has stored."""

import orjson
import pytest
from pydantic import Field

from regretless.errors import Invalid
from regretless.features.config import FEATURE_VERSION
from regretless.learners.base import Slot
from regretless.learners.linear.perceptron import Perceptron, PerceptronParams
from tests.support.exports import forked, imported, opened_up, sealed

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


def test_a_new_state_array(app, stored, monkeypatch):
    released = Perceptron.layout

    def layout(self, shape):
        return released(self, shape) | {"ages": Slot((shape.width,), fill=3.0, optional=True)}

    monkeypatch.setattr(Perceptron, "layout", layout)
    monkeypatch.setattr(Perceptron, "model", lambda self: {"weights": self.ages.tolist()})
    for session in copies(app, stored):
        assert session.get("model")["weights"] == [3, 3]
        assert session.counter["rounds"] == 4


def test_features_read_by_a_newer_release_are_refused(app):
    export = app.create("s", "perceptron").get("export")
    contents = opened_up(export)
    contents["header"]["config"]["features"]["version"] = FEATURE_VERSION + 1
    export = sealed(export, contents)
    response = app.request("POST", "/v1/sessions/import?name=t", json=export)
    assert f"less than or equal to {FEATURE_VERSION}" in orjson.loads(response.content)["detail"]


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
