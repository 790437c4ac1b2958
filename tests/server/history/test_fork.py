import numpy as np
import pytest

from regretless.server.runtime.sweeper import Sweeper
from regretless.session.receipts import KEPT_SECONDS
from tests.support.cases import CASES, SUPERVISED, as_batches, each_case, play, script
from tests.support.exports import bits, forked
from tests.support.feeding import checkpoint, fed
from tests.support.inprocess import App

BY_TITLE = {case.title: case for case in CASES}


def stream(count, seed=0):
    x = np.random.default_rng(seed).normal(size=(count, 5))
    return x, np.where(x @ [1, -2, 0, 1, 0.5] > 0, 1, -1)


@pytest.mark.parametrize("algorithm", ["perceptron", "svm", "logistic"])
@pytest.mark.slow
def test_dropping_flipped_labels_gives_a_session_that_never_saw_them(app, algorithm):
    x, y = stream(5000)
    flipped = np.random.default_rng(1).choice(5000, 50, replace=False)
    y[flipped] *= -1
    poisoned = fed(app, "poisoned", algorithm, x, y)
    clean = fed(app, "clean", algorithm, np.delete(x, flipped, 0), np.delete(y, flipped))
    before = bits(poisoned)
    assert bits(forked(poisoned, "mended", drop=(flipped + 1).tolist())) == bits(clean) != before
    assert bits(poisoned) == before


@each_case(SUPERVISED)
def test_a_dropped_round_takes_its_opening_with_it(app, case):
    calls = script(case, 30, seed=1) + script(case, 10)
    original, clean = case.create(app, "original"), case.create(app, "clean")
    play(original, as_batches(calls))
    late, *_, later = [one for one in original.get("rounds")["rounds"] if one["id"]]
    dropped = {late["id"], later["id"], calls[-1][1]["id"]}  # the last is still open
    play(clean, as_batches([call for call in calls if call[1].get("id") not in dropped]))
    fork = forked(original, "fork", drop=[late["round"]], drop_ids=list(dropped - {late["id"]}))
    assert bits(fork) == bits(clean)


def test_a_dropped_round_leaves_no_name_class_or_remembered_id(app):
    session = app.create("s", "logistic")
    session.post("update", id=1, x={"a": 1}, y="ham")
    session.post("predict", id=2, x={"junk": 1})
    session.post("update", id=2, y="typo")
    fork = forked(session, "fork", drop_ids=[2])
    assert (fork.get("model")["labels"], list(fork.get("model")["weights"][0])) == (["ham"], ["a"])
    assert fork.post("update", id=2, x={"a": 2}, y="spam")["counter"]["rounds"] == 2
    assert fork.post("update", id=1, x={"a": 1}, y="ham")["counter"] == fork.counter
    assert fork.counter["rounds"] == 2


def test_an_id_used_twice_loses_only_the_round_that_is_named(app):
    session = app.create("s", "perceptron")
    for x in ({"first": 1}, {"second": 1}):
        session.post("predict", id="again", x=x)
        session.post("update", id="again", y=1)
        app.clock.now += 2 * KEPT_SECONDS
        app.portal.call(Sweeper(app.service).forget_receipts)
    assert forked(session, "one", drop=[1]).get("model")["weights"] == {"second": 1}
    assert forked(session, "two", drop=[2]).get("model")["weights"] == {"first": 1}
    assert forked(session, "both", drop_ids=["again"]).counter["opened"] == 0


def test_sparse_rounds_stay_positional_without_the_list_that_began_them(app):
    session = app.create("s", "perceptron")
    session.post("update", x=[1, 0, 0], y=1)
    session.post("update", x={"2": 5}, y=1)
    for name, fields in {"dropped": {"drop": [1]}, "later": {"from_round": 2}}.items():
        assert forked(session, name, **fields).get("model")["weights"] == [0, 0, 5]


def test_a_range_equals_a_session_fed_only_that_range(app):
    x, y = stream(300)
    session = fed(app, "s", "svm", x, y, size=70)
    assert bits(forked(session, "a", at_round=100)) == bits(fed(app, "b", "svm", x[:100], y[:100]))
    middle = forked(session, "c", from_round=101, at_round=250)
    assert middle.get("model") == fed(app, "d", "svm", x[100:250], y[100:250]).get("model")
    assert forked(session, "e", at_round=0).counter["rounds"] == 0


def test_a_rewound_round_is_open_again_and_later_ones_are_forgotten(app):
    session = app.create("s", "perceptron")
    first = session.post("predict", id="slow", x=[1])
    session.post("update", x=[1], y=1)
    session.post("update", id="slow", y=1)
    session.post("update", id="later", x=[1], y=1)
    fork = forked(session, "fork", at_round=1)
    assert fork.post("predict", id="slow", x=[1]) == first
    assert fork.post("update", id="slow", y=-1)["counter"]["rounds"] == 2
    assert fork.post("update", id="later", x=[1], y=-1)["counter"]["rounds"] == 3


@pytest.mark.parametrize(
    ("source", "change"),
    [
        ("perceptron", {"algorithm": "svm", "params": {"l2": 0.5}}),
        ("svm", {"algorithm": "logistic"}),
        ("logistic", {"algorithm": "perceptron", "features": {"intercept": True}}),
        ("perceptron", {"algorithm": "ridge"}),
        ("svm", {"params": {"l2": 0.5}}),
    ],
)
def test_another_learner_equals_one_fed_from_the_start(app, source, change):
    x, y = stream(100)
    fork = forked(fed(app, "s", source, x, y), "fork", **change)
    fields = {"algorithm": source, **change}
    if fields["algorithm"] == "logistic":
        fields["labels"] = [-1, 1]
    assert bits(fork) == bits(fed(app, "direct", x=x, y=y, **fields))


def busy_bandit(app, **fields):
    session = app.create("s", "thompson", arms=["a", "b"], **fields)
    for number in range(40):
        if number == 10:
            session.patch("arms", add=["c"], retire=["a"])
            session.patch(feedback={"wait_seconds": 3, "default_reward": 0})
        pull = session.post("pull", id=number, x={"padding": "." * 200})
        if number == 5:
            session.request("DELETE", "rounds/5")
        elif number % 3:
            session.post("reward", id=number, reward=int(pull["arm"] == "b"))
        app.clock.now += 1
        checkpoint(session)
    return session


@pytest.mark.parametrize("max_mb", [256, 0.01, 0])
@pytest.mark.slow
def test_a_fork_keeps_added_arms_terms_and_held_rewards(app, max_mb):
    session = busy_bandit(app, history={"max_mb": max_mb})
    fork = forked(session, "fork")
    app.forget_memory()
    assert fork.get("export") == session.get("export") | {"name": "fork"}
    app.clock.now += 10
    calls = [("pull/batch", {"id": list(range(100, 120))})]
    assert play(fork, calls) == play(session, calls)


@pytest.mark.slow
def test_an_untrained_fork_has_the_arms_and_terms_of_its_time(app):
    session = busy_bandit(app, history={"max_mb": 0.01})
    kept = session.get("rounds")
    assert kept["oldest_round"] > 10
    fork = forked(session, "fork", from_round=kept["oldest_round"], algorithm="exp3")
    for field in ("arms", "retired_arms", "feedback"):
        assert fork.get()[field] == session.get()[field]
    assert fork.counter["reward"] == sum(one["reward"] for one in kept["rounds"])


def test_pulls_that_a_fork_did_not_draw_void_its_bound(app):
    case = BY_TITLE["exp3"]
    session = case.create(app, "s")
    play(session, script(case, 12, late=False))
    changes = [{"drop": [3]}, {"from_round": 2}, {"algorithm": "ucb1"}]
    forks = [forked(session, f"fork{i}", **change) for i, change in enumerate(changes)]
    own = [forked(session, "rewound", at_round=11), forked(session, "shorter", drop=[12])]
    app.forget_memory()
    for fork in forks:
        assert fork.counter["bound"] is None
        assert "made elsewhere" in fork.get()["guarantee"]
    assert forks[2].get("model")["arms"] == session.get("model")["arms"]
    assert own[0].counter["bound_status"] == "expected"
    assert bits(own[0]) == bits(own[1])


@pytest.mark.slow
def test_trimmed_history_forks_from_its_snapshot_or_names_the_oldest_round(app):
    x, y = stream(2000)
    session = fed(app, "s", "svm", x, y, size=100, history={"max_mb": 0.04})
    oldest = session.get("rounds", limit=1)["oldest_round"]
    assert 100 < oldest < 1900
    gone = [{"at_round": oldest - 2}, {"drop": [oldest - 1]}, {"from_round": oldest - 1}]
    for fields in (*gone, {"algorithm": "perceptron"}, {"params": {"l2": 1}}):
        problem = session.refusal("fork", name="no", **fields)
        assert (problem["status"], problem["oldest_round"]) == (410, oldest)
        assert f"oldest round available is {oldest}" in problem["detail"]
    clean = fed(app, "clean", "svm", np.delete(x, oldest - 1, 0), np.delete(y, oldest - 1))
    assert forked(session, "mended", drop=[oldest]).get("model") == clean.get("model")
    early = fed(app, "early", "svm", x[: oldest - 1], y[: oldest - 1])
    assert forked(session, "rewound", at_round=oldest - 1).get("model") == early.get("model")


def test_a_dropped_round_whose_opening_was_trimmed_counts_as_cancelled(app):
    session = app.create("s", "perceptron", history={"max_mb": 0.04})
    session.post("predict", id="slow", x=[1] * 5)
    x, y = stream(2000)
    for first in range(0, 2000, 100):
        session.post("update/batch", x=x[first : first + 100].tolist(), y=y[:100].tolist())
        checkpoint(session)
    weights = session.get("model")["weights"]
    session.post("update", id="slow", y=-1 if sum(weights) > 0 else 1)
    fork = forked(session, "fork", drop=[2001])
    assert fork.get("model")["weights"] == weights != session.get("model")["weights"]
    assert (fork.counter["pending"], fork.counter["cancelled"]) == (0, 1)


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"drop": [4]}, "unknown_round", "round 4"),
        ({"at_round": 4}, "unknown_round", "at_round"),
        ({"from_round": 5}, "unknown_round", "from_round"),
        ({"drop_ids": ["nobody"]}, "unknown_round", "nobody"),
        ({"drop": [0]}, "invalid_config", "drop"),
        ({"drop": [3], "at_round": 2}, "invalid_input", "outside"),
        ({"from_round": 3, "at_round": 2}, "invalid_input", "before"),
        ({"algorithm": "ucb1"}, "cannot_replay", "pulls"),
        ({"algorithm": "ridge"}, "cannot_replay", "round 1"),
        ({"algorithm": "perceptron", "labels": ["a", "b"]}, "cannot_replay", "round 3"),
        ({"algorithm": "perceptron"}, "invalid_config", "labels"),
        ({"algorithm": "magic"}, "invalid_config", "magic"),
        ({"params": {"speed": 1}}, "unknown_field", "speed"),
        ({"name": "s"}, "session_exists", "exists"),
    ],
)
def test_a_refused_fork_says_why_and_leaves_nothing(app, fields, code, words):
    session = app.create("s", "logistic")
    session.post("update/batch", x=[[1], [2], [3]], y=["a", "b", "c"])
    problem = session.refusal("fork", **{"name": "fork", **fields})
    assert problem["code"] == code
    assert words in problem["detail"]
    assert len(app.ok("GET", "/v1/sessions")["sessions"]) == 1


@pytest.mark.slow
def test_any_history_into_any_algorithm_is_a_fork_or_a_clear_refusal(app):
    readers = {
        "svm": {"perceptron", "logistic", "ridge"},
        "halving": {"standard_optimal"},
        "descent-linear": {"gradient_descent"},
        "hedge-losses": {"hedge"},
        "weighted-majority": {"weighted_majority"},
        "linucb": {"square_cb", "thompson", "ucb1"},
    }
    for title, expected in readers.items():
        source, accepted = BY_TITLE[title].create(app, title), set()
        play(source, as_batches(script(BY_TITLE[title], 6)))
        for case in CASES:
            fields = {"algorithm": case.algorithm, "params": case.fields.get("params")}
            response = source.request("POST", "fork", json=fields)
            assert response.status_code in (201, 422), (title, case.title, response.text)
            if response.status_code == 201:
                assert response.json()["counter"]["rounds"] == source.counter["rounds"]
                accepted.add(case.algorithm)
        assert expected <= accepted, title


def test_a_repeated_fork_gets_its_first_reply(app):
    session = fed(app, "s", "perceptron", *stream(3))
    repeat = {"json": {}, "headers": {"idempotency-key": "once"}}
    first = session.request("POST", "fork", **repeat)
    session.request("DELETE")
    assert (first.status_code, session.request("POST", "fork", **repeat).text) == (201, first.text)


def test_a_fork_is_capped(tmp_path):
    with App(tmp_path, max_fork_bytes=10_000) as app:
        session = fed(app, "s", "perceptron", *stream(1000))
        assert session.refusal("fork")["limit"] == "max_fork_bytes"
        assert forked(session, "recent", from_round=901).counter["rounds"] == 100


@pytest.mark.parametrize("how", ["learned", "held", "default"])
def test_a_fork_refuses_rewards_outside_its_own_range(app, how):
    session = app.create("wide", "thompson", arms=2, params={"reward_range": [0, 10]})
    if how != "learned":
        session.patch(feedback={"wait_seconds": 60, "default_reward": 9 * (how == "default")})
    if how != "default":
        session.post("reward", id=session.post("pull")["id"], reward=9)
    problem = session.refusal("fork", name="narrow", params={"reward_range": [0, 1]})
    assert problem["code"] == "cannot_replay"
    assert "[0, 1]" in problem["detail"]
