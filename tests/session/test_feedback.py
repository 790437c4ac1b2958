"""Feedback as it really comes: late, never, from elsewhere, and for arms that come and go."""

import random
from collections import Counter

import pytest

from regretless.server.runtime.sweeper import Sweeper
from tests.support.cases import BANDITS, each_case
from tests.support.files import npz
from tests.support.inprocess import App


def pulls(session, case, count, **fields):
    asked = {
        name: [value] * count
        for name, value in (case.example(random.Random(0))[0] | fields).items()
    }
    return session.post("pull/batch", count=count, **asked)


def test_a_late_label_is_scored_against_what_was_served(app):
    session = app.create("s", "perceptron")
    session.post("predict/batch", id=["a", "b"], x=[[1], [1]])
    session.post("update", id="b", y=1)
    reply = session.post("update", id="a", y=1)
    assert (reply["prediction"], reply["mistake"]) == (-1, True)
    assert (reply["counter"]["mistakes"], reply["counter"]["model_errors"]) == (2, 1)


def test_a_deadline_survives_a_restart_and_passes_in_a_session_nobody_uses(app):
    session = app.create("s", "perceptron", feedback={"wait_seconds": 60})
    session.post("predict", id="a", x=[1])
    app.clock.now += 30
    session.post("predict", id="b", x=[1])
    app.restart()
    app.clock.now += 31
    app.portal.call(Sweeper(app.service).pass_deadlines)
    counter = app.ok("GET", "/v1/sessions")["sessions"][0]["counter"]
    assert (counter["expired"], counter["pending"], counter["rounds"]) == (1, 1, 0)
    assert session.refusal("update", id="a", x=[1], y=1)["code"] == "round_expired"
    assert session.post("update", id="b", y=1)["counter"]["rounds"] == 1


def test_any_id_can_be_cancelled(app):
    session = app.create("s", "perceptron")
    session.post("predict", id="a/b\n?é", x=[1])
    counter = session.request("DELETE", "rounds/a%2Fb%0A%3F%C3%A9").json()["counter"]
    assert (counter["cancelled"], counter["pending"], counter["opened"]) == (1, 0, 1)


def test_rewards_are_held_until_silence_has_had_its_say(app):
    session = app.create("s", "ucb1", arms=2, feedback={"wait_seconds": 60, "default_reward": 0.25})
    answered, silent = session.post("pull/batch", count=2)["id"]
    reply = session.post("reward", id=answered, reward=1)
    assert (reply["status"], reply["learn_at"]) == ("held", "2027-01-15T08:01:00.000Z")
    assert (reply["counter"]["rounds"], reply["counter"]["pending"]) == (0, 2)
    session.patch(feedback={"default_reward": None})  # open rounds keep their terms
    app.forget_memory()
    app.clock.now += 60
    counter = session.counter
    assert (counter["rounds"], counter["reward"], counter["expired"]) == (2, 1.25, 0)
    assert session.refusal("reward", id=silent, reward=1)["status"] == 410
    assert session.post("reward", id=session.post("pull")["id"], reward=1)["status"] == "learned"


@each_case(BANDITS)
@pytest.mark.slow
def test_a_quick_arm_is_not_favoured_over_a_slow_one_that_pays_the_same(app, case):
    """The session cannot even tell which arm is the quick one: swapping them changes nothing."""

    def run(quick):
        feedback = {"wait_seconds": 10, "default_reward": 0}
        session = case.create(app, f"quick-{quick}", feedback=feedback)
        rng, slow, arms = random.Random(1), {}, []
        for second in range(40):
            batch = pulls(session, case, 10)
            paid = [
                (i, arm)
                for i, arm in zip(batch["id"], batch["arm"], strict=True)
                if rng.random() < 0.5
            ]
            slow[second + 9] = [i for i, arm in paid if arm != quick]
            due = [i for i, arm in paid if arm == quick] + slow.get(second, [])
            session.post("reward/batch", id=due, reward=[1] * len(due))
            arms += batch["arm"]
            app.clock.now += 1
        return arms, session.get("model")["arms"]

    assert run("a") == run("b")


@each_case(BANDITS)
def test_a_thousand_pulls_with_no_reward_spread_over_the_arms(app, case):
    batch = pulls(case.create(app, "s"), case, 1000)
    assert min(Counter(batch["arm"])[arm] for arm in ("a", "b", 3)) > 250
    assert all(0 < probability <= 1 for probability in batch["probability"])


@each_case(BANDITS)
def test_only_allowed_and_active_arms_are_pulled(app, case):
    session = case.create(app, "s")
    assert set(pulls(session, case, 100, arms=["b", 3])["arm"]) == {"b", 3}
    still_open = pulls(session, case, 1, arms=["a"])["id"][0]
    changed = session.patch("arms", add=["new"], retire=["a"])
    assert (changed["arms"], changed["retired_arms"]) == (["b", 3, "new"], ["a"])
    app.forget_memory()
    drawn = set(pulls(session, case, 100)["arm"]) | set(
        pulls(session, case, 9, arms=["a", "b"])["arm"]
    )
    assert "new" in drawn
    assert "a" not in drawn
    assert session.post("reward", id=still_open, reward=1)["arm"] == "a"
    session.patch("arms", add=["a"])
    assert pulls(session, case, 1, arms=["a"])["arm"] == ["a"]


@pytest.mark.parametrize(
    "void",
    [
        lambda session: session.post("pull", arms=[0]),
        lambda session: session.patch("arms", retire=[0]),
        lambda session: session.post("reward", arm=0, reward=1),
        lambda session: session.request("DELETE", f"rounds/{session.post('pull')['id']}"),
    ],
    ids=["restricted", "retired", "elsewhere", "cancelled"],
)
def test_a_voided_bound_is_dropped_and_the_guarantee_says_why(app, void):
    session = app.create("s", "epsilon_greedy", arms=2, params={"means": [0.6, 0.4]})
    before = session.get()
    void(session)
    app.restart()
    after = session.get()
    assert (before["counter"]["bound_status"], after["counter"]["bound"]) == ("expected", None)
    assert after["guarantee"] != before["guarantee"]


def test_rewards_in_a_declared_range_keep_their_units(app):
    session = app.create("s", "ucb1", arms=2, params={"reward_range": [-10, 30]})
    session.post("reward/batch", arm=[0, 0], reward=[-10, 25], time=["2026-01-01", 1.7e9])
    assert session.counter["reward"] == 15
    assert session.get("model")["arms"][0]["mean"] == pytest.approx(7.5)


def test_a_sparse_matrix_of_pulls_made_elsewhere_makes_the_session_positional(app):
    session = app.create("s", "linucb", arms=2)
    body = npz(data=[1.0], indices=[2], indptr=[0, 1], shape=[1, 3], arm=[0], reward=[1.0])
    headers = {"content-type": "application/x-npz"}
    session.request("POST", "reward/batch", content=body, headers=headers).raise_for_status()
    app.forget_memory()
    assert session.get()["features"]["dimension"] == 3


def test_all_that_an_open_round_holds_counts_towards_the_limit(tmp_path):
    with App(tmp_path, max_open_bytes=100_000) as app:
        session = app.create("s", "ucb1", arms=1000)
        session.patch("arms", retire=list(range(500)))  # so each pull lists the 500 on offer
        assert session.refusal("pull/batch", count=30)["limit"] == "max_open_bytes"
        assert session.post("pull/batch", count=10)["count"] == 10
