"""`PATCH` adds to a classifier's declared labels, and all that is made from its log follows."""

import pytest

from tests.support.exports import forked
from tests.support.following import challenger, level
from tests.support.inprocess import Handle

COLOURS = {"red": "stop", "green": "go", "amber": "wait"}
each_algorithm = pytest.mark.parametrize(
    "algorithm", ["auto_classifier", "logistic", "multiclass_perceptron"]
)


def teach(session, colours, times=12):
    rows = colours * times
    session.post("update/batch", x=[{"colour": c} for c in rows], y=[COLOURS[c] for c in rows])


def answers(session):
    return session.post("predict/batch", x=[{"colour": c} for c in COLOURS])["prediction"]


def signal(app, algorithm="logistic", **fields):
    session = app.create("s", algorithm, labels=["stop", "go"], seed=0, **fields)
    teach(session, ["red", "green"])
    return session


def refused(session, **fields):
    before, response = session.get(), session.request("PATCH", json=fields)
    assert response.status_code == 422
    assert session.get() == before
    return response.json()["detail"]


@each_algorithm
@pytest.mark.slow
def test_an_added_label_is_learned_and_survives_recovery_forks_and_exports(app, algorithm):
    session = signal(app, algorithm)
    session.post("predict", id="early", x={"colour": "amber"})
    assert "PATCH" in session.refusal("update", id="early", y="wait")["detail"]
    assert session.patch(labels=["go", "wait"])["labels"] == ["stop", "go", "wait"]
    assert session.post("update", id="early", y="wait")["mistake"]
    teach(session, list(COLOURS))
    model, counter = session.get("model"), session.counter
    app.forget_memory()
    app.ok("POST", "/v1/sessions/import", params={"name": "i"}, json=session.get("export"))
    for copy in (session, forked(session, "f"), Handle(app, "i")):
        assert (copy.get("model"), copy.counter) == (model, counter)
        assert answers(copy) == list(COLOURS.values())
        assert copy.refusal("update", x={"colour": "blue"}, y="park")["code"] == "unknown_label"
    classes = session.get("report")["lifetime"]["classes"]
    assert [entry["label"] for entry in classes] == model["labels"]


def test_challengers_and_later_forks_take_it_too(app):
    session = signal(app)
    rival = challenger(session, algorithm="multiclass_perceptron")
    session.patch(labels=["park", "wait"])
    teach(session, list(COLOURS))
    late = forked(session, "late", from_round=31)
    for fork in (level(rival), late):
        assert fork.get()["labels"] == ["stop", "go", "park", "wait"]
        assert answers(fork) == list(COLOURS.values())
    compared = session.get("compare", **{"with": rival.name})
    assert compared["loss"]["s"] == pytest.approx(session.counter["mistakes"] / 60)


def test_put_agrees_with_the_first_labels_and_the_present_ones(app):
    signal(app).patch(labels=["wait"])
    for labels, status in [(["stop", "go"], 200), (["stop", "go", "wait"], 200), (["a", "b"], 409)]:
        assert app.request("PUT", "/v1/sessions/s", json={"labels": labels}).status_code == status


def test_a_patch_is_whole_or_not_at_all(app):
    session = signal(app, threshold=0.3)
    assert "threshold" in refused(session, labels=["wait"])
    assert "twice" in refused(session, labels=["wait", "wait"], threshold=None)
    feedback = {"default_label": "park"}
    assert "default_label" in refused(session, labels=["wait"], threshold=None, feedback=feedback)
    patched = session.patch(labels=["park"], threshold=None, feedback=feedback)
    assert (patched["labels"][2], patched["feedback"]["default_label"]) == ("park", "park")


def test_other_learners_say_why_they_cannot(app):
    assert "more labels" in refused(app.create("p", "perceptron"), labels=[0])
    assert "no classes" in refused(app.create("r", "ridge"), labels=["a"])
