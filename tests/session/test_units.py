"""A unit keeps the round and the arm of its first pull, whatever happens to the session."""

import pytest

from regretless.session.units import Assignment, Units
from tests.support.following import challenger, level

DAY = 86_400
VISITORS = [f"visitor-{n}" for n in range(60)]


def bandit(app, name="s", **fields):
    return app.create(name, "auto_bandit", arms=["a", "b", "c"], seed=1, **fields)


def drawn(session, units=VISITORS, **fields):
    reply = session.post("pull/batch", unit=units, **fields)
    return list(zip(reply["id"], reply["arm"], reply["probability"], strict=True))


def test_later_pulls_repeat_the_first_and_open_nothing(app):
    session = bandit(app)
    first = drawn(session, ["ann", 7, "ann", None, "7"])
    assert (first[0], first[1]) == (first[2], first[4])
    session.post("reward", unit="ann", reward=1)
    app.forget_memory()
    again = session.post("pull", unit="ann", id="another")
    assert (again["id"], again["arm"], again["probability"]) == first[0]
    assert (again["counter"]["opened"], session.get("report")["units"]) == (3, 2)
    assert session.get("rounds")["rounds"][0]["unit"] == "ann"


def test_a_units_reward_counts_once(app):
    session = bandit(app)
    round_id, arm, _ = drawn(session, ["ann"])[0]
    for fields in ({"unit": "ann"}, {"unit": "ann"}, {"id": round_id}):
        reply = session.post("reward", reward=1, **fields)
        assert (reply["id"], reply["arm"], reply["counter"]["rounds"]) == (round_id, arm, 1)
    assert session.refusal("reward", unit="ann", reward=0)["code"] == "id_reused"
    assert "has not pulled" in session.refusal("reward", unit="bob", reward=1)["detail"]
    for verb, fields in (("pull", {}), ("reward", {"reward": 1})):
        assert "unit must be" in session.refusal(verb, unit=1.5, **fields)["detail"]


def test_a_units_rewards_can_be_summed(app):
    session = bandit(app, feedback={"wait_seconds": 60, "default_reward": 0, "rewards": "sum"})
    drawn(session, ["ann", "bob", "ann"])
    session.post("reward/batch", unit=["ann", "ann"], reward=[2, 3])
    app.clock.now += 61
    counter = session.post("pull", unit="ann")["counter"]
    assert (counter["rounds"], counter["reward"], counter["pending"]) == (2, 5, 0)


@pytest.mark.parametrize("days", [2, 20])
@pytest.mark.parametrize(
    "feedback", [{}, {"default_reward": 0}, {"default_reward": 0, "rewards": "sum"}], ids=str
)
def test_a_reward_after_a_units_wait_is_ignored_and_spoils_no_batch(app, feedback, days):
    session = bandit(app, feedback={"wait_seconds": 60, **feedback})
    ann, _ = drawn(session, ["ann", "bob"])
    app.clock.now += days * DAY
    drawn(session, ["ann", "eve"])
    reply = session.post("reward/batch", unit=["ann", "eve", "ann"], reward=[5, 1, 7])
    assert reply["status"] == ["ignored", "held" if feedback else "learned", "ignored"]
    assert (reply["id"][0], reply["arm"][0]) == ann[:2]
    assert session.refusal("reward", id=ann[0], reward=5)["status"] in (404, 410)
    assert "reward" in session.refusal("reward", unit="ann")["detail"]
    app.clock.now += 61
    assert session.post("reward", unit="bob", reward=3)["counter"]["reward"] == 1


def test_a_second_order_is_refused_within_the_wait_and_ignored_after_it(app):
    session = bandit(app, feedback={"wait_seconds": 60, "default_reward": 0})
    _, bob = drawn(session, ["ann", "bob"])
    session.post("reward", unit="ann", reward=5)
    assert '"sum"' in session.refusal("reward", unit="ann", reward=7)["detail"]
    assert "not that of" in session.refusal("reward", unit="ann", id=bob[0], reward=7)["detail"]
    app.clock.now += 61
    replies = [session.post("reward", unit="ann", reward=amount) for amount in (5, 7)]
    assert [one["status"] for one in replies] == ["held", "ignored"]
    assert replies[1]["counter"]["reward"] == 5


def test_a_logged_unit_counts_once_and_keeps_its_arm(app):
    session = bandit(app)
    for _ in range(2):
        fields = {"arm": ["c", "b"], "reward": [1, 0], "probability": [0.25, 0.5]}
        assert session.post("reward/batch", unit=["ann", "bob"], **fields)["counter"]["rounds"] == 2
    assert [one[1:] for one in drawn(session, ["ann", "bob"])] == [("c", 0.25), ("b", 0.5)]
    refusal = session.refusal("reward", unit="ann", id="x", arm="c", reward=1)
    assert "counts once" in refusal["detail"]


def test_a_unit_draws_again_when_its_arm_is_retired_or_not_allowed(app):
    session = bandit(app)
    first = drawn(session)
    app.ok("PATCH", "/v1/sessions/s/arms", json={"retire": ["a"]})
    second = drawn(session)
    assert [one in second for one in first] == [one[1] != "a" for one in first]
    assert {one[1] for one in drawn(session, arms=[["c"]] * len(VISITORS))} == {"c"}
    assert {one[1] for one in drawn(session)} == {"c"}


def test_a_unit_is_forgotten_after_thirty_days_away(app):
    session = bandit(app)
    ann, bob = drawn(session, ["ann", "bob"])
    for _ in range(2):
        app.clock.now += 30 * DAY
        assert drawn(session, ["ann"]) == [ann]
        app.forget_memory()
    assert session.get("report")["units"] == 1
    assert drawn(session, ["bob"])[0][0] != bob[0]


@pytest.mark.parametrize(
    "edit",
    [{"drop": [1, 2]}, {"algorithm": "thompson"}, {"from_round": 20}, {"at_round": 5}],
    ids=str,
)
@pytest.mark.slow
def test_units_cross_a_swap(app, edit):
    session, first = bandit(app), []
    for unit in VISITORS:
        first += drawn(session, [unit])
        if unit[-1] != "9":
            session.post("reward", unit=unit, reward=int(unit[-1] > "5"))
    session.post("fork", replace=True, **edit)
    app.forget_memory()
    assert drawn(session) == first


def test_units_cross_a_promotion_and_an_export(app):
    session = bandit(app)
    first = drawn(session, VISITORS[:30])
    follower = challenger(session, algorithm="thompson")
    first += drawn(session, VISITORS[30:])
    session.post("promote", session=level(follower).name)
    assert drawn(session) == first
    app.ok("POST", "/v1/sessions/import", params={"name": "t"}, json=session.get("export"))
    assert drawn(type(session)(app, "t")) == first


@pytest.mark.parametrize("history", ["kept", "imported", "handed over"])
@pytest.mark.slow
def test_an_erasure_reaches_one_unit(app, history):
    session = bandit(app)
    first = drawn(session)
    session.post("reward/batch", unit=VISITORS[:40], reward=[0, 1] * 20)
    if history == "imported":
        app.ok("POST", "/v1/sessions/import", params={"name": "t"}, json=session.get("export"))
        session = type(session)(app, "t")
    if history == "handed over":
        session.post("fork", replace=True, from_round=30)
    app.clock.now += DAY
    drawn(session)
    for unit in (VISITORS[1], VISITORS[50]):
        session.post("erase", where={"unit": unit})
    app.forget_memory()
    assert [n for n, one in enumerate(drawn(session)) if one != first[n]] == [1, 50]


def test_returning_units_leave_no_room_behind():
    units, keys = Units(), range(2**59, 2**59 + 1000)
    for key in keys:
        units.assign(key, Assignment("r", 0, 0.5), today=0)
    before = units.nbytes
    for day in range(1, 5):
        assert sum(units.visit(key, day) for key in keys) == 1000
    assert (units.nbytes, len(units)) == (before, 1000)
    assert sum(map(dict.__sizeof__, units._by_day.values())) < 60 * 1000
