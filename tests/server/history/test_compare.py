"""Comparing a challenger with its source."""

import numpy as np
import pytest

from regretless.server.history.fork.scores import Scores, Sums
from regretless.server.history.live.comparing import verdict
from tests.server.history.test_fork import stream
from tests.support.feeding import fed
from tests.support.following import challenger


def compared(session, other):
    return session.get("compare", **{"with": other.name})


def test_each_is_scored_on_what_it_served_and_the_better_is_named(app):
    x, y = stream(900)
    names = np.where(y > 0, "yes", "no")
    champion = fed(app, "s", "logistic", x[:5], names[:5], params={"half_life": 1})
    follower = challenger(champion, params={"half_life": None}, labels=sorted(set(names))[::-1])
    assert compared(champion, follower)["better"] is None
    champion.post("predict/batch", id=list(range(20)), x=x[5:25].tolist())
    champion.post("update/batch", id=list(range(20)), y=names[5:25].tolist())
    champion.post("update/batch", x=x[25:].tolist(), y=names[25:].tolist())
    reply = compared(champion, follower)
    rates = {one.name: one.counter["mistakes"] / 900 for one in (champion, follower)}
    assert (reply["rounds"], reply["measure"], reply["loss"]) == (900, "mistakes", rates)
    assert (reply["better"], reply["lag"], reply["warnings"]) == (follower.name, 0, [])
    low, high = reply["difference"]["interval"]
    assert 0 < low < reply["difference"]["value"] == rates["s"] - rates[follower.name] < high
    assert compared(follower, champion)["difference"]["interval"] == [-high, -low]
    champion.post("promote", session=follower.name)
    after = compared(champion, follower)
    assert (after["better"], after["loss"]["s"]) == ("s", rates[follower.name])


def test_a_regressor_is_compared_by_squared_error_whatever_its_scale(app):
    x, _ = stream(600)
    intervals = []
    for name, scale in (("small", 2.0**-20), ("large", 2.0**20)):
        champion = fed(app, name, "ridge", x, scale * (x[:, 0] + 3), features={"intercept": False})
        follower = challenger(champion, f"{name}.next", features={"intercept": True})
        reply = compared(champion, follower)
        listed = follower.get("rounds", limit=600)["rounds"]
        errors = [(one["prediction"] - one["y"]) ** 2 for one in listed]
        assert reply["loss"][follower.name] == pytest.approx(np.mean(errors))
        assert (reply["better"], reply["difference"]["relative"]) == (follower.name, True)
        intervals.append(reply["difference"]["interval"])
    assert intervals[0] == pytest.approx(intervals[1])


def test_a_bandit_is_compared_by_off_policy_estimate(app):
    champion = app.create("s", "epsilon_greedy", arms=2, seed=1, params={"c": 1e6})
    follower = challenger(champion, algorithm="thompson")
    rng = np.random.default_rng(0)
    for _ in range(30):
        pulls = champion.post("pull/batch", x=[None] * 25)
        assert set(pulls["probability"]) == {0.5}
        rewards = rng.random(25) < np.take([0.1, 0.9], pulls["arm"])
        champion.post("reward/batch", id=pulls["id"], reward=rewards.astype(int).tolist())
    app.forget_memory()
    reply = compared(champion, follower)
    assert (reply["rounds"], reply["measure"], reply["better"]) == (
        750,
        "negative_reward",
        "challenger",
    )
    assert reply["loss"]["s"] == -champion.counter["reward"] / 750
    assert reply["loss"]["challenger"] == pytest.approx(-0.9, abs=0.06)
    low, high = reply["difference"]["interval"]
    assert low < 0.9 - 0.5 < high


@pytest.mark.usefixtures("both_databases")
@pytest.mark.slow
def test_a_ranker_that_sees_what_matters_is_named_over_one_that_ignores_it(app):
    champion = app.create("s", "auto_ranker", seed=1, features={"ignore": ["likes"]})
    follower = challenger(champion, features={"ignore": []})
    rng, candidates = np.random.default_rng(0), [[{"id": "a"}, {"id": "b"}]] * 50
    for _ in range(30):
        likes = rng.choice(["a", "b"], 50).tolist()
        ranks = champion.post("rank/batch", x=[{"likes": a} for a in likes], candidates=candidates)
        shown = [ranking[0]["id"] for ranking in ranks["ranking"]]
        champion.post("reward/batch", id=ranks["id"], reward=(np.equal(shown, likes) * 1).tolist())
    reply = compared(champion, follower)
    assert (reply["rounds"], reply["better"]) == (1500, follower.name)
    assert reply["loss"]["s"] == -champion.counter["reward"] / 1500 == pytest.approx(-0.5, abs=0.06)


def test_labels_that_come_early_only_when_the_challenger_is_right_decide_nothing(app):
    champion = app.create("s", "halving", params={"hypotheses": [[0]]}, labels=[0, 1])
    follower = challenger(champion, params={"hypotheses": [[1]]})
    champion.post("predict/batch", id=list(range(400)), x=[0] * 400)
    champion.post("update/batch", id=list(range(1, 400, 2)), y=[1] * 200)
    reply = compared(champion, follower)
    assert (reply["difference"]["value"], reply["better"]) == (1, None)
    assert "200 rounds still wait" in reply["warnings"][0]


def test_between_equals_a_winner_is_named_in_at_most_a_twentieth_of_runs():
    """Each run is read at its highest and lowest lead so far, where a false verdict would come."""
    rng, named = np.random.default_rng(0), 0
    for _ in range(200):
        leads = np.cumsum(rng.choice([-1, 1], 2000))
        records = np.abs(leads) == np.maximum.accumulate(np.abs(leads))
        for at in np.flatnonzero(records & (np.abs(leads) > 2 * np.sqrt(np.arange(2000)))):
            lead, rounds = float(leads[at]), int(at) + 1
            sides = {"a": Sums(0, rounds, lead, rounds), "b": Sums(0, rounds, -lead, rounds)}
            if verdict(Scores(("mistakes",) * 2, [], rounds=rounds), sides)["better"]:
                named += 1
                break
    assert named <= 10


def test_only_a_challenger_and_its_source_with_one_measure_are_compared(app):
    champion = fed(app, "s", "perceptron", *stream(3))
    for other, words in [
        (app.create("stranger", "svm"), "follows the other"),
        (challenger(champion, algorithm="ridge"), "no loss in common"),
    ]:
        problem = champion.request("GET", "compare", params={"with": other.name}).json()
        assert (problem["code"], words in problem["detail"]) == ("cannot_compare", True)
