"""Corrections, and forks that take their source's name."""

import pytest

from regretless.features.values import iso_time
from regretless.server.history.fork.draft import Draft
from tests.server.history.test_fork import stream
from tests.support.cases import CASES, SUPERVISED, as_batches, each_case, play, script
from tests.support.exports import bits, forked
from tests.support.feeding import checkpoint, fed
from tests.support.inprocess import Handle

on_both = pytest.mark.usefixtures("both_databases")


@each_case(SUPERVISED)
def test_a_relabelled_session_equals_one_that_had_the_right_labels(app, case):
    right = script(case, 16)
    told = [(at, fields) for at, (verb, fields) in enumerate(right) if verb == "update"]
    (field,) = told[0][1].keys() - {"id", "x"}
    late = [(at, fields) for at, fields in told if "id" in fields][:2]
    number, (at, whole) = next((n, one) for n, one in enumerate(told, 1) if "id" not in one[1])
    wrong = list(right)
    for place, fields in (*late, (at, whole)):
        other = next(f[field] for _, f in told if f[field] != fields[field])
        wrong[place] = "update", fields | {field: other}
    session, control = case.create(app, "s"), case.create(app, "control")
    play(session, as_batches(wrong))
    play(control, as_batches(right))
    assert bits(session) != bits(control)
    by_id = {fields["id"]: fields[field] for _, fields in late}
    session.post("fork", relabel=by_id, relabel_rounds={number: whole[field]}, replace=True)
    assert bits(session) == bits(control)
    assert session.get("rounds") == control.get("rounds")


@each_case([case for case in CASES if case not in SUPERVISED])
@pytest.mark.slow
def test_a_corrected_reward_teaches_what_the_right_one_would_have(app, case):
    """It is the last reward, since any draw after it would have been another."""
    *earlier, (_, last) = script(case, 6, late=False)
    (field,) = last.keys() - {"id"}
    wrong = [0.5] * len(last[field]) if case.ranker else 0.5
    session, control = case.create(app, "s"), case.create(app, "control")
    play(session, [*earlier, ("reward", last | {field: wrong})])
    play(control, [*earlier, ("reward", last)])
    assert bits(session) != bits(control)
    session.post("fork", relabel={last["id"]: last[field]}, replace=True)
    assert bits(session) == bits(control)


def test_a_learned_a_default_and_a_held_reward_are_corrected(app):
    session = app.create("s", "ucb1", arms=1, feedback={"wait_seconds": 10, "default_reward": 0})
    session.post("pull/batch", id=["learned", "default"])
    session.post("reward", id="learned", reward=1)
    app.clock.now += 11
    session.post("pull", id="held")
    session.post("reward", id="held", reward=1)
    session.post("fork", relabel={"learned": 0.5, "default": 0.25, "held": 0.125}, replace=True)
    app.clock.now += 11
    listed = [(one["reward"], one["source"]) for one in session.get("rounds")["rounds"]]
    assert listed == [(0.5, "reward"), (0.25, "reward"), (0.125, "reward")]
    assert session.counter["reward"] == 0.875


def test_rounds_are_dropped_between_two_listed_times(app):
    session, control = (app.create(name, "svm", seed=1) for name in ("s", "control"))
    for number, (x, y) in enumerate(zip(*stream(6), strict=True)):
        for one in (session, control) if number not in (2, 3) else (session,):
            one.post("predict", id=number, x=x.tolist())
            one.post("update", id=number, y=int(y))
        app.clock.now += 1.0004
    times = [one["learned_at"] for one in session.get("rounds")["rounds"]]
    assert bits(forked(session, "fork", drop_between=times[2:4])) == bits(control)


def test_a_time_in_trimmed_history_cannot_be_dropped(app):
    session = fed(app, "s", "svm", *stream(1000), size=100, history={"max_mb": 0.02})
    problem = session.refusal("fork", drop_between=[0, iso_time(app.clock.now)])
    assert problem["code"] == "history_trimmed"


@on_both
def test_rounds_ids_and_keys_cross_a_replacement(app):
    session = app.create("s", "perceptron")
    keyed = {"json": {"x": {"a": 1}, "y": 1}, "headers": {"idempotency-key": "k"}}
    first = session.request("POST", "update", **keyed).text
    settled = session.post("update", id="settled", x={"b": 1}, y=-1)
    opened, created_at = session.post("predict", id="open", x={"c": 1}), session.get()["created_at"]
    app.clock.now += 5
    asked = {"algorithm": "logistic", "replace": True, "keep_as": "old"}
    reply = session.request("POST", "fork", json=asked)
    assert (reply.status_code, reply.json()) == (200, session.get())
    assert (reply.json()["algorithm"], reply.json()["created_at"]) == ("logistic", created_at)
    app.forget_memory()
    assert session.request("POST", "update", **keyed).text == first
    assert session.post("update", id="settled", x={"b": 1}, y=-1) == settled
    assert session.post("predict", id="open", x={"c": 1}) == opened
    assert session.post("update", id="open", y=1)["counter"]["rounds"] == 3
    old = Handle(app, "old").get()
    assert (old["algorithm"], old["counter"]["rounds"]) == ("perceptron", 2)


@on_both
def test_what_arrives_while_the_fork_is_built_is_caught_up(app, monkeypatch):
    session, control = (app.create(name, "svm", seed=1) for name in ("s", "control"))
    session.post("predict", id="dropped", x={"junk": 1})
    for one in (session, control):
        one.post("predict", id="kept", x={"a": 1})
    meanwhile = [{"id": "kept", "y": 1}, {"x": {"b": 1}, "y": -1}, {"id": "dropped", "y": 1}]
    build = Draft.build

    async def build_slowly(draft):
        await build(draft)
        for fields in meanwhile:
            assert (await app.client.post(f"{session.path}/update", json=fields)).is_success

    monkeypatch.setattr(Draft, "build", build_slowly)
    session.post("fork", drop_ids=["dropped"], replace=True)
    play(control, [("update", fields) for fields in meanwhile[:2]])
    app.forget_memory()
    assert bits(session) == bits(control)
    assert session.post("update", id="dropped", x={"c": 1}, y=1)["counter"]["rounds"] == 3


def test_a_rewind_in_place_keeps_the_rounds_that_wait(app):
    session = fed(app, "s", "svm", *stream(20))
    session.post("predict", id="waits", x=[1] * 5)
    session.post("fork", at_round=10, replace=True)
    control = fed(app, "control", "svm", *(part[:10] for part in stream(20)))
    assert session.get("model")["weights"] == control.get("model")["weights"]
    assert session.post("update", id="waits", y=1)["counter"]["rounds"] == 11


@pytest.mark.parametrize("max_mb", [256, 0])
def test_an_untrained_successor_takes_open_rounds_on_their_own_terms(app, max_mb):
    feedback = {"wait_seconds": 100, "default_reward": 0}
    session = app.create("s", "thompson", arms=2, feedback=feedback, history={"max_mb": max_mb})
    session.post("pull", id="held")
    session.post("reward", id="held", reward=1)
    session.patch(feedback={"wait_seconds": 500, "default_reward": None})
    session.post("pull", id="late")
    checkpoint(session)
    session.post("reward", arm=0, reward=0.5)
    waiting = session.get("rounds", status="open")["rounds"]
    session.post("fork", algorithm="ucb1", from_round=2, replace=True)
    app.forget_memory()
    assert session.get("rounds", status="open")["rounds"] == waiting
    defaults = {"default_reward": None, "default_label": None, "rewards": "first"}
    assert session.get()["feedback"] == {"wait_seconds": 500, **defaults}
    app.clock.now += 101
    counter = session.post("reward", id="late", reward=0.25)["counter"]
    assert (counter["rounds"], counter["reward"], counter["pending"]) == (2, 1.25, 0)


def test_a_repeated_replacement_drops_once(app):
    session = fed(app, "s", "perceptron", *stream(3))
    repeat = {"json": {"drop": [1], "replace": True}, "headers": {"idempotency-key": "once"}}
    first, again = (session.request("POST", "fork", **repeat) for _ in range(2))
    assert (again.status_code, again.text, session.counter["rounds"]) == (200, first.text, 2)


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"relabel": {"nobody": 1}}, "unknown_round", "nobody"),
        ({"relabel": {"open": 1}}, "unknown_round", "feedback"),
        ({"relabel": {"done": 7}}, "cannot_replay", "round 1"),
        ({"relabel": {"done": None}}, "invalid_config", "relabel"),
        ({"relabel_rounds": {"2": 1}}, "unknown_round", "round 2"),
        ({"relabel_rounds": {"first": 1}}, "invalid_config", "relabel_rounds"),
        ({"drop_between": [5, 4]}, "invalid_input", "before"),
        ({"drop_between": ["noon", 4]}, "invalid_input", "ISO 8601"),
        ({"name": "other"}, "invalid_config", "leave out name"),
        ({"follow": True}, "invalid_config", "promote"),
        ({"keep_as": "s"}, "session_exists", "exists"),
        ({"keep_as": "old", "replace": False}, "invalid_config", "needs replace"),
    ],
)
def test_a_refused_replacement_says_why_and_changes_nothing(app, fields, code, words):
    session = app.create("s", "perceptron")
    session.post("update", id="done", x=[1], y=1)
    session.post("predict", id="open", x=[1])
    before = session.get("export")
    problem = session.refusal("fork", **{"replace": True, **fields})
    assert (problem["code"], words in problem["detail"]) == (code, True), problem
    assert session.get("export") == before
    assert app.ok("GET", "/v1/sessions")["total"] == 1
