import asyncio

import pytest

from regretless.server.runtime import sweeper
from regretless.server.runtime.sweeper import Sweeper

KEY = {"Idempotency-Key": "k"}


def test_a_repeat_gets_the_first_reply_even_after_other_rounds_and_a_restart(app):
    session = app.create("s", "logistic", history={"max_mb": 0})
    calls = [
        ("update", {"id": "whole", "x": {"a": 1, "b": 2}, "y": "p"}),
        ("predict", {"id": "late", "x": {"a": 1}}),
        ("update", {"id": "late", "y": "q"}),
        ("update/batch", {"id": [1, 2], "x": [{"c": 1}, {"d": 1}], "y": ["r", "p"]}),
    ]
    first = [session.post(verb, **fields) for verb, fields in calls]
    session.post("update", x={"e": 1}, y="s")
    for _ in range(2):
        assert [session.post(verb, **fields) for verb, fields in calls] == first
        app.restart()
    assert session.post("update", y="p", x={"b": 2.0, "a": 1.0}, id="whole") == first[0]
    assert session.post("update", id="late", x={"a": 1}, y="q") == first[2]
    assert session.counter["rounds"] == 5


def test_a_batch_learns_only_its_new_rows(app):
    session = app.create("s", "perceptron")
    session.post("update", id="a", x=[1], y=1)
    reply = session.post(
        "update/batch", id=["b", "a", None, "b"], x=[[2], [1], [3], [2]], y=[1] * 4
    )
    assert reply["mistake"] == [False, True, False, False]
    assert reply["id"] == ["b", "a", None, "b"]
    assert reply["counter"]["rounds"] == 3


@pytest.mark.parametrize("feedback", [{}, {"wait_seconds": 60, "default_reward": 0}])
def test_one_reward_sent_ten_times_counts_once_also_in_parallel(app, feedback):
    session = app.create("s", "thompson", arms=2, feedback=feedback)
    body = {"id": session.post("pull")["id"], "reward": 1}

    async def ten_at_once():
        sent = (app.client.post(f"{session.path}/reward", json=body) for _ in range(10))
        return [response.json() for response in await asyncio.gather(*sent)]

    replies = app.portal.call(ten_at_once)
    app.clock.now += 61
    replies += [session.post("reward", **body) for _ in range(10)]
    assert all(reply == replies[0] for reply in replies)
    assert session.refusal("reward", id=body["id"], reward=0)["code"] == "id_reused"
    assert (session.counter["rounds"], session.counter["reward"]) == (1, 1)


def test_a_key_repeats_any_write_and_refuses_another_request(app):
    session = app.create("s", "thompson", arms=2)
    first = session.request("POST", "pull/batch", json={"count": 3}, headers=KEY)
    app.forget_memory()
    assert session.request("POST", "pull/batch", json={"count": 3}, headers=KEY).text == first.text
    assert session.counter["pending"] == 3
    for route, body in (("pull/batch", {"count": 4}), ("pull", {"count": 3})):
        assert session.request("POST", route, json=body, headers=KEY).json()["code"] == "key_reused"


def test_a_refusal_does_not_use_up_its_key_or_id(app):
    session = app.create("s", "perceptron")
    bad, good = ({"id": "a", "x": [1], "y": y} for y in (7, 1))
    assert session.request("POST", "update", json=bad, headers=KEY).status_code == 422
    assert session.request("POST", "update", json=good, headers=KEY).status_code == 200


@pytest.mark.parametrize(
    ("seconds", "calls", "remembered"),
    [(86_399, 2, True), (86_401, 0, False), (601, 3, False), (599, 5, True)],
)
def test_ids_last_a_day_or_so_many_calls_and_at_least_ten_minutes(
    app, monkeypatch, seconds, calls, remembered
):
    monkeypatch.setattr(sweeper, "KEPT_CALLS", 3)
    session = app.create("s", "perceptron")
    opened = session.post("predict", id="open", x=[1])
    session.post("update", id="settled", x=[1], y=1)
    for _ in range(calls):
        session.post("update", x=[1], y=1)
    app.clock.now += seconds
    app.portal.call(Sweeper(app.service).forget_receipts)
    status = session.request("POST", "update", json={"id": "settled", "y": 1}).status_code
    assert status == (200 if remembered else 404)
    assert session.post("predict", id="open", x=[1]) == opened


def test_ids_outlast_a_clock_that_jumps_ahead_for_a_while(app):
    session, sweeping = app.create("s", "perceptron"), Sweeper(app.service)
    first = session.post("update", id="a", x=[1], y=1)
    app.clock.now += 2 * 86_400
    app.portal.call(sweeping.forget_receipts)
    app.clock.now -= 2 * 86_400
    assert session.post("update", id="a", x=[1], y=1) == first


def test_a_repeat_may_restate_how_the_round_was_opened_but_not_contradict_it(app):
    session = app.create("s", "perceptron")
    session.post("predict", id="a", x=[1, 2])
    first = session.post("update", id="a", y=1)
    assert session.post("update", id="a", x=[1.0, 2.0], y=1) == first
    assert session.refusal("update", id="a", x=[9, -9], y=1)["code"] == "id_reused"
    bandit = app.create("b", "ucb1", arms=2)
    arm = bandit.post("pull", id="a")["arm"]
    first = bandit.post("reward", id="a", reward=1)
    assert bandit.post("reward", id="a", arm=arm, reward=1) == first
    assert bandit.refusal("reward", id="a", arm=1 - arm, reward=1)["code"] == "id_reused"


def test_calls_that_arrive_together_are_each_served_or_refused_by_themselves(app):
    session = app.create("s", "perceptron")
    calls = [
        ("predict", {"id": "a", "x": [1]}, {}),
        ("update", {"x": [1, 2], "y": 1}, {}),
        ("update", {"id": "a", "y": 1}, {}),
        ("update", {"id": "a", "y": 1}, {}),
        ("update", {"id": "a", "y": -1}, {}),
        ("update", {"x": [2], "y": 1}, KEY),
        ("update", {"x": [2], "y": 1}, KEY),
        ("predict", {"x": [3]}, {}),
    ]

    async def at_once():
        post = app.client.post
        return await asyncio.gather(
            *(post(f"{session.path}/{verb}", json=body, headers=key) for verb, body, key in calls)
        )

    commits = app.service.store.writer.commits
    replies = app.portal.call(at_once)
    assert app.service.store.writer.commits == commits + 1
    assert [reply.status_code for reply in replies] == [200, 422, 200, 200, 409, 200, 200, 200]
    rounds = [reply.json()["counter"]["rounds"] for reply in replies if reply.is_success]
    assert rounds == [0, 1, 1, 2, 2, 2]
    assert replies[-1].json()["score"] == 3
