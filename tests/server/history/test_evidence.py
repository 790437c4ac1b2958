"""A correction leaves a bandit's or ranker's other draws as evidence."""

import numpy as np
import pytest

from regretless.server.runtime import journal
from regretless.server.runtime.frames import to_frame
from tests.support.following import challenger, level

RATES = [0.1, 0.7, 0.15]


def run_test(session, batches=8, size=100, scale=1):
    rng = np.random.default_rng(0)
    for _ in range(batches):
        pulls = session.post("pull/batch", count=size)
        paid = rng.random(size) < np.take(RATES, pulls["arm"])
        session.post("reward/batch", id=pulls["id"], reward=(scale * paid).tolist())
    return session


def findings(session):
    report = session.get("report")
    return report["winner"], report["lifetime"]["gain"]["value"]


def gain_of(session):
    """The estimate in `reports.gain`, from the listed rounds."""
    rounds = session.get("rounds", limit=1000)["rounds"]
    rewards = np.array([one["reward"] for one in rounds])
    weights = np.array([1 / (len(RATES) * one["probability"]) for one in rounds])
    return np.mean((1 - weights) * (rewards - rewards.mean()))


@pytest.mark.usefixtures("both_databases")
def test_the_winner_gain_and_estimates_survive_each_correction(app):
    session = run_test(app.create("s", "auto_bandit", arms=3, seed=1))
    before = session.get("rounds", limit=1000)["rounds"]
    for edit in ({"drop": [2]}, {"relabel_rounds": {"1": 0.5}}):
        session.post("fork", replace=True, **edit)
        app.forget_memory()
        assert findings(session) == (1, pytest.approx(gain_of(session)))
    after = session.get("rounds", limit=1000)["rounds"]
    del before[1]
    assert [one["probability"] for one in after] == [one["probability"] for one in before]
    weighted = [one["reward"] / (3 * one["probability"]) for one in after]
    estimate = session.post("evaluate", policy={"type": "uniform"})["ips"]["value"]
    assert estimate == pytest.approx(np.mean(weighted))


def test_they_survive_an_erasure(app):
    session = app.create("s", "auto_bandit", arms=3, seed=1)
    session.post("reward", id=session.post("pull", x={"user": "ann"})["id"], reward=1)
    assert run_test(session).post("erase", where={"user": "ann"})["erased"] == 1
    assert findings(session) == (1, pytest.approx(gain_of(session)))


@pytest.mark.slow
def test_they_survive_in_a_log_without_chances(app, monkeypatch):
    def as_in_format_2(event):
        event.batch.columns.pop("chances", None)
        return to_frame(event)

    with monkeypatch.context() as patched:
        patched.setattr(journal, "to_frame", as_in_format_2)
        session = run_test(app.create("s", "auto_bandit", arms=3, seed=1))
    control = run_test(app.create("control", "auto_bandit", arms=3, seed=1))
    for each in (session, control):
        each.post("fork", replace=True, drop=[2])
        each.post("fork", replace=True, drop=[2])
    assert findings(session) == findings(control) == (1, pytest.approx(gain_of(session)))


def test_another_policy_has_the_winner_but_claims_no_gain(app):
    session = app.create("s", "auto_bandit", arms=3, seed=1)
    follower = challenger(session, algorithm="thompson")
    run_test(session)
    report = level(follower).get("report")
    assert (report["winner"], report["lifetime"]["gain"]) == (1, None)


def test_a_ranker_keeps_its_gain(app):
    session = app.create("s", "auto_ranker", seed=1)
    candidates = [{"id": at} for at in range(len(RATES))]
    for _ in range(10):
        shown = session.post("rank/batch", candidates=[candidates] * 10)
        rewards = [int(ranking[0]["id"] == 1) for ranking in shown["ranking"]]
        session.post("reward/batch", id=shown["id"], reward=rewards)
    session.post("fork", replace=True, drop=[2])
    rounds = session.get("rounds")["rounds"]
    rewards = np.array([one["reward"] for one in rounds])
    weights = np.array([1 / (3 * one["ranking"][0]["probability"]) for one in rounds])
    gain = session.get("report")["lifetime"]["gain"]["value"]
    assert gain == pytest.approx(np.mean((1 - weights) * (rewards - rewards.mean())))
