"""`feedback.default_label`: every label is learned at its deadline, in the order of prediction."""

import asyncio

import pytest

from tests.support.exports import bits, forked, imported

LABELS = {"labels": ["ok", "fraud"]}
X = [{"amount": amount} for amount in (1, 9, 2, 8)]


def waiting(app, algorithm="logistic", default="ok", **fields):
    feedback = {"wait_seconds": 10, "default_label": default}
    session = app.create("s", algorithm, feedback=feedback, **fields)
    session.post("predict/batch", x=X, id=list("abcd"))
    return session


def test_labels_and_defaults_are_learned_in_the_order_of_their_predictions(app):
    session, twin = waiting(app, **LABELS), app.create("twin", "logistic", **LABELS)
    twin.post("predict/batch", x=X, id=list("abcd"))
    twin.post("update/batch", id=list("abcd"), y=["ok", "fraud"] * 2, weight=[1, 3, 1, 1])
    first = session.post("update", id="d", y="fraud")
    assert (first["status"], first["prediction"], first["mistake"]) == ("held", "ok", True)
    assert (first["learn_at"], first["counter"]["rounds"]) == ("2027-01-15T08:00:10.000Z", 0)
    session.post("update", id="b", y="fraud", weight=3)
    session.patch(feedback={"default_label": None})  # open rounds keep theirs
    copies = imported(app, session.get("export"), "copy"), forked(session, "fork")
    app.forget_memory()
    app.clock.now += 11
    for each in (session, *copies):
        assert (each.get("model"), each.get("report")) == (twin.get("model"), twin.get("report"))
    assert session.post("update", id="d", y="fraud") == first
    assert session.refusal("update", id="a", y="fraud")["code"] == "round_expired"
    before = bits(session)
    app.forget_memory()
    assert bits(session) == before


def test_a_batch_may_mix_held_labels_with_whole_rounds(app):
    session = waiting(app, "ridge", 0)
    reply = session.post("update/batch", id=["b", None, "a"], x=[None, X[0], X[0]], y=[5, 2, 7.5])
    assert reply["status"] == ["held", "learned", "held"]
    assert (reply["prediction"], reply["loss"]) == ([0, 0, 0], [None, 4, None])
    app.clock.now += 11
    assert [one["y"] for one in session.get("rounds")["rounds"]] == [2, 7.5, 5, 0, 0]


def test_calls_that_arrive_together_each_get_their_own_counter(app):
    session = waiting(app, **LABELS)
    bodies = [{"id": name, "x": x, "y": "fraud"} for name, x in zip("awcz", X, strict=True)]

    async def together():
        posts = (app.client.post(f"{session.path}/update", json=body) for body in bodies)
        return [reply.json() for reply in await asyncio.gather(*posts)]

    assert [reply["counter"]["rounds"] for reply in app.portal.call(together)] == [0, 1, 1, 2]


def test_a_new_class_is_learned_at_once(app):
    reply = waiting(app).post("update/batch", id=["b", "d"], y=["fraud"] * 2)
    assert reply["status"] == ["learned", "held"]


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"id": ["b", "c"], "y": ["fraud", "fruad"]}, "unknown_label"),
        ({"id": ["b", "a"], "y": ["fraud", "ok"]}, "id_reused"),
        ({"id": ["b", "c"], "y": ["fraud"] * 2, "x": [X[1]] * 2}, "id_reused"),
        ({"id": ["b", "c"], "y": ["fraud"] * 2, "weight": [1, 0]}, "invalid_input"),
        ({"id": ["b", "z"], "y": ["fraud"] * 2}, "unknown_round"),
    ],
)
def test_a_refused_batch_holds_nothing(app, fields, code):
    session = waiting(app, **LABELS)
    session.post("update", id="a", y="fraud")
    before = bits(session)
    problem = session.refusal("update/batch", **fields)
    assert (problem["code"], problem["row"]) == (code, 1)
    assert bits(session) == before
