"""A correction reaches the challengers, and their comparison goes on."""

import asyncio

import numpy as np
import pytest

from regretless.server.history.fork.draft import Draft
from tests.server.history.test_evidence import run_test
from tests.support.cases import SUPERVISED, as_batches, each_case, play, script
from tests.support.exports import bits
from tests.support.feeding import checkpoint
from tests.support.following import challenger, held_back, level

on_both = pytest.mark.usefixtures("both_databases")


def figures(session, follower):
    reply = session.get("compare", **{"with": follower.name})
    return reply["rounds"], list(reply["loss"].values()), reply["difference"]


def listed(session, field):
    return [one[field] for one in session.get("rounds")["rounds"]]


@each_case(SUPERVISED)
def test_a_corrected_pair_equals_one_that_had_the_right_rounds(app, case):
    right = script(case, 12, late=False)
    (first, one), (second, two) = [(at, f) for at, (v, f) in enumerate(right) if v == "update"][2:4]
    (field,) = one.keys() - {"id", "x"}
    other = next(f[field] for v, f in right if v == "update" and f[field] != one[field])
    wrong = [*right[:first], ("update", one | {field: other}), *right[first + 1 : second + 1]]
    extra = {key: value for key, value in right[0][1].items() if key == "x"} | {field: two[field]}
    wrong += [("update", extra), *right[second + 1 :]]
    session, control = case.create(app, "s"), case.create(app, "control")
    follower, twin = challenger(session), challenger(control, "twin")
    play(session, as_batches(wrong))
    play(control, as_batches(right))
    session.post("fork", relabel_rounds={3: one[field]}, drop=[5], replace=True)
    assert bits(level(follower)) == bits(level(twin))
    assert figures(session, follower) == figures(control, twin)


@on_both
@pytest.mark.parametrize("algorithms", [("logistic", "perceptron"), ("ridge", "auto_regressor")])
def test_another_learner_is_corrected_and_compared_as_if_the_labels_had_been_right(app, algorithms):
    x = np.random.default_rng(0).normal(size=(40, 2))
    right = np.where(x[:, 0] > 0, 1, -1).tolist()
    pairs = []
    for name, y in (("s", [-y for y in right[:10]] + right[10:]), ("control", right)):
        session = app.create(name, algorithms[0], seed=1)
        session.post("update/batch", x=x[:30].tolist(), y=y[:30])
        pairs.append((session, challenger(session, f"{name}-rival", algorithm=algorithms[1])))
    (session, follower), (_, twin) = pairs
    reply = session.post("fork", relabel_rounds=dict(enumerate(right[:10], 1)), replace=True)
    assert reply["followers"] == [follower.name]
    app.forget_memory()
    for source, _ in pairs:
        source.post("update/batch", x=x[30:].tolist(), y=right[30:])
    assert figures(*pairs[0]) == figures(*pairs[1])
    assert figures(*pairs[0])[0] == 40
    session.post("promote", session=follower.name)
    assert listed(session, "y") == right
    assert session.get("model") == twin.get("model")


def test_rounds_are_found_in_a_challenger_that_numbers_them_otherwise(app):
    session = app.create("s", "perceptron")
    session.post("update/batch", x=[[v] for v in (1, 1, 2, 1, 3, 4, 5)], y=[1] * 7)
    follower = challenger(session, algorithm="svm", from_round=2, drop=[5])
    session.post("fork", drop=[1, 5, 6], relabel_rounds={4: -1}, replace=True)
    for each in (session, follower):
        assert (listed(each, "x"), listed(each, "y")) == ([[1], [2], [1], [5]], [1, 1, -1, 1])
    assert figures(session, follower)[0] == 4


def test_a_rewind_an_open_round_and_what_arrives_meanwhile(app, monkeypatch):
    session = app.create("s", "perceptron")
    follower = challenger(session, algorithm="svm")
    session.post("update/batch", x=[[1], [2], [3]], y=[1, 1, 1])
    session.post("predict/batch", id=["bad", "good"], x=[[4], [5]])
    build, calls = Draft.build, iter([{"id": "good", "y": 1}, {"id": "bad", "y": 1}])

    async def build_amid_traffic(draft, *watch):
        await build(draft, *watch)
        await asyncio.to_thread(session.post, "update", **next(calls))

    monkeypatch.setattr(Draft, "build", build_amid_traffic)
    session.post("fork", at_round=2, drop_ids=["bad"], replace=True)
    assert listed(session, "x") == listed(follower, "x") == [[1], [2], [5]]
    assert (follower.counter["pending"], figures(session, follower)[0]) == (0, 3)


def test_a_challenger_that_cannot_be_corrected_stops_and_cannot_be_promoted(app):
    session = app.create("s", "logistic")
    session.post("update/batch", x=[[1], [2]], y=["a", "b"])
    follower = challenger(session, algorithm="perceptron")
    assert "followers" not in session.post("fork", relabel_rounds={1: "c"}, replace=True)
    refusal = app.request("POST", "/v1/sessions/s/promote", json={"session": follower.name}).json()
    assert refusal["code"] == "not_following"
    assert "correction of its source could not reach it" in refusal["detail"]


def test_so_does_one_that_has_trimmed_the_round(app):
    session = app.create("s", "perceptron", history={"max_mb": 0})
    follower = challenger(session, algorithm="svm")
    with held_back(follower):
        session.post("update", x=[1], y=1)
    checkpoint(level(follower))
    assert (listed(session, "y"), listed(follower, "y")) == ([1], [])
    session.post("fork", drop=[1], replace=True)
    (warning,) = session.get("compare", **{"with": follower.name})["warnings"]
    assert "no longer holds the source's round 1" in warning


@pytest.mark.parametrize("scale", [1, 40])
@pytest.mark.slow
def test_a_bandits_comparison_needs_no_range_and_outlives_a_correction(app, scale):
    session = run_test(app.create("s", "auto_bandit", arms=3, seed=1), batches=2, scale=scale)
    follower = challenger(session, algorithm="thompson")
    assert follower.get()["params"]["reward_range"] == [0, 1 if scale == 1 else 2 * scale]
    run_test(session, scale=scale)
    session.post("fork", drop=[2], replace=True)
    rounds, (loss, _), difference = figures(session, follower)
    assert (rounds, loss) == (999, pytest.approx(-session.counter["reward"] / 999))
    assert max(map(abs, difference["interval"])) < scale / 2


def test_a_range_that_is_no_limit_does_not_scale_the_interval(app):
    session = app.create("s", "auto_bandit", arms=3, seed=1)
    follower = challenger(session, algorithm="thompson", params={"reward_range": [-1e30, 1e30]})
    _, _, difference = figures(run_test(session, batches=3), follower)
    assert max(map(abs, difference["interval"])) <= 1
