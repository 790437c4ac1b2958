"""Challengers: following a session, and taking its place."""

import time

import pytest

from tests.server.history.test_fork import stream
from tests.support.cases import as_batches, each_case, play, script
from tests.support.exports import bits
from tests.support.feeding import checkpoint, fed
from tests.support.following import challenger, held_back, level
from tests.support.inprocess import App

on_both = pytest.mark.usefixtures("both_databases")


def without_importance(state):
    return state | {"open": [{**one, "importance": None} for one in state["open"]]}


@each_case()
def test_a_follower_equals_a_session_that_was_sent_the_same_calls(app, case):
    calls = list(as_batches(script(case, 18)))
    third = len(calls) // 3
    champion, control = case.create(app, "champion"), case.create(app, "control")
    play(control, calls[: 2 * third])
    play(champion, calls[:third])
    follower = challenger(champion)
    play(champion, calls[third : 2 * third])
    assert without_importance(bits(level(follower))) == without_importance(bits(control))
    champion.post("promote", session=follower.name)
    app.forget_memory()
    assert play(champion, calls[2 * third :]) == play(control, calls[2 * third :])
    assert level(follower).get("model") == control.get("model")


@on_both
def test_another_learner_gets_the_same_late_labels_and_expiries(app):
    terms = {"labels": [-1, 1], "seed": 1, "feedback": {"wait_seconds": 5}}
    champion, control = app.create("s", "perceptron", **terms), app.create("c", "svm", **terms)
    follower = challenger(champion, algorithm="svm")
    x, y = stream(20)
    for session in (champion, control):
        session.post("predict/batch", id=list(range(20)), x=x.tolist())
        session.post("update/batch", id=list(range(15))[::-1], y=y[:15][::-1].tolist())
        session.request("DELETE", "rounds", params={"id": "15"})
        session.patch(feedback={"wait_seconds": 50})
    level(follower)
    app.forget_memory()
    app.clock.now += 6
    assert (champion.counter["expired"], champion.counter["cancelled"]) == (4, 1)
    assert bits(level(follower)) == bits(control)


@on_both
def test_a_follower_shows_its_lag_and_catches_up_unasked(app):
    champion = app.create("s", "perceptron")
    follower = challenger(champion)
    with held_back(follower):
        champion.post("update/batch", x=[[1]] * 3, y=[1] * 3)
        listed = [
            (one["following"], one["lag"]) for one in app.ok("GET", "/v1/sessions")["sessions"]
        ]
    assert listed == [("s", 3), (None, None)]
    for _ in range(3000):
        if (described := follower.get())["lag"] == 0:
            break
        time.sleep(0.02)
    assert (described["following"], described["counter"]["rounds"]) == ("s", 3)
    assert champion.get()["followers"] == [follower.name]


def test_a_follower_takes_no_calls_that_write(app):
    follower = challenger(fed(app, "s", "perceptron", *stream(3)))
    assert follower.post("predict", x=[1] * 5)["prediction"] in (-1, 1)
    for route, fields in [
        ("update", {"x": [1] * 5, "y": 1}),
        ("predict", {"x": [1] * 5, "id": 1}),
        ("fork", {"replace": True}),
        ("fork", {"follow": True}),
        ("erase", {"where": {"a": 1}}),
    ]:
        assert follower.refusal(route, **fields)["code"] == "session_follows"


@on_both
def test_history_is_kept_for_a_follower_that_is_behind(app):
    champion = app.create("s", "perceptron", history={"max_mb": 0})
    follower = challenger(champion)
    with held_back(follower):
        for x, y in zip(*stream(3), strict=True):
            champion.post("update", x=x.tolist(), y=int(y))
            checkpoint(champion)
        app.portal.call(app.service.store.collector.collect)
    assert champion.get("rounds")["oldest_round"] == 4
    assert level(follower).get("model") == champion.get("model")


@on_both
def test_promotion_swaps_the_models_and_leaves_rounds_ids_and_keys_with_the_name(app):
    champion = app.create("s", "perceptron")
    follower = challenger(champion, algorithm="svm")
    bystander = challenger(champion, "third", algorithm="logistic")
    settled = champion.post("update", id="settled", x={"a": 1}, y=1)
    champion.post("predict", id="open", x={"b": 1})
    repeat = {"json": {"session": follower.name}, "headers": {"idempotency-key": "once"}}
    first, again = (champion.request("POST", "promote", **repeat) for _ in range(2))
    assert first.json() == again.json() == champion.get()
    assert (champion.get()["algorithm"], champion.get()["following"]) == ("svm", None)
    assert (follower.get()["algorithm"], follower.get()["following"]) == ("perceptron", "s")
    assert champion.post("update", id="settled", x={"a": 1}, y=1) == settled
    assert champion.post("update", id="open", y=-1)["counter"]["rounds"] == 2
    app.forget_memory()
    assert champion.post("promote", session=follower.name)["algorithm"] == "perceptron"
    assert champion.get("model")["weights"] == {"a": 1, "b": -1}
    assert level(bystander).counter["rounds"] == level(follower).counter["rounds"] == 2


def test_a_promoted_challenger_ends_its_rounds_at_their_deadlines(app):
    feedback = {"wait_seconds": 5, "default_reward": 0.5}
    champion = app.create("s", "thompson", arms=2, feedback=feedback)
    champion.post("pull")
    champion.post("promote", session=challenger(champion, algorithm="ucb1").name)
    app.clock.now += 6
    assert champion.counter["reward"] == 0.5


def test_followers_go_on_with_a_replacement(app):
    champion = app.create("s", "perceptron")
    champion.post("predict", id="again", x={"a": 1})
    follower = challenger(champion, algorithm="svm")
    champion.post("fork", drop_ids=["again"], replace=True)
    champion.post("predict", id="again", x={"b": 1})
    champion.post("update", id="again", y=1)
    assert [one["x"] for one in level(follower).get("rounds")["rounds"]] == [{"b": 1}]
    assert (follower.get()["following"], follower.counter["pending"]) == ("s", 0)


def test_a_follower_that_cannot_read_a_round_stops_and_says_why(app):
    champion = app.create("s", "logistic")
    champion.post("update/batch", x=[[1], [2]], y=["a", "b"])
    follower = challenger(champion, algorithm="perceptron")
    assert champion.post("update", x=[3], y="c")["counter"]["rounds"] == 3
    assert (level(follower).get()["following"], follower.counter["rounds"]) == (None, 2)
    (warning,) = champion.get("compare", **{"with": follower.name})["warnings"]
    problem = champion.refusal("promote", session=follower.name)
    assert (problem["code"], "round 3" in problem["detail"]) == ("not_following", True)
    assert "round 3" in warning


@on_both
def test_a_follower_outlives_its_source_as_an_ordinary_session(app):
    champion = fed(app, "s", "perceptron", *stream(3))
    follower = challenger(champion)
    champion.request("DELETE")
    app.create("s", "perceptron").post("update", x=[1], y=1)
    assert level(follower).post("update", x=[1] * 5, y=1)["counter"]["rounds"] == 4


def test_a_follower_survives_a_restart_and_is_stopped_when_too_far_behind(tmp_path):
    with App(tmp_path, max_fork_bytes=20_000) as app:
        champion = app.create("s", "perceptron", history={"max_mb": 0})
        follower = challenger(champion)
        champion.post("update", x=[1] * 5, y=1)
        app.restart()
        champion.post("update", x=[1] * 5, y=1)
        assert level(follower).counter["rounds"] == 2
        x, y = stream(1000)
        with held_back(follower):
            for _ in range(2):
                champion.post("update/batch", x=x.tolist(), y=y.tolist())
                checkpoint(champion)
        assert level(follower).get()["following"] is None
