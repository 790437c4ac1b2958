"""`auto_bandit` uses a context where it tells the arms apart, and its report stays true."""

import numpy as np
import pytest
from pytest import approx

from regretless import Model


def play(
    model, rng, batches, rates, shares=None, context=lambda segment: {"segment": f"s{segment}"}
):
    """`rates` has a row for each segment. Returns the segments, arms and probabilities."""
    played = []
    for _ in range(batches):
        segments = rng.choice(len(rates), 100, p=shares)
        pulls = model.pull_batch(100, x=[context(segment) for segment in segments])
        chances = np.array(rates)[segments, pulls.arm]
        model.reward_batch(pulls.id, (1.0 * (rng.random(100) < chances)).tolist())
        played += zip(segments, pulls.arm, pulls.probability, strict=True)
    return np.array(played).T


def bandit(arms=2, seed=0):
    return Model(algorithm="auto_bandit", arms=arms, seed=seed + 1), np.random.default_rng(seed)


@pytest.mark.slow
def test_each_segment_gets_its_arm_and_the_report_speaks_of_everyone():
    (model, rng), rates, shares = bandit(), [[0.9, 0.1], [0.2, 1.0]], [0.7, 0.3]
    segments, arms, chances = play(model, rng, 40, rates, shares)
    assert np.mean((arms == segments)[1000:]) > 0.95
    assert chances.min() >= 0.05 / 2
    assert np.mean(1 / chances) == approx(2, abs=0.3)  # as true probabilities give
    report, means = model.report(), np.array(shares) @ rates  # 0.69 and 0.37
    for arm, truth in zip(report.arms, means, strict=True):
        assert arm.mean == approx(truth, abs=0.12)  # those who got them saw 0.89 and 0.95
        assert arm.interval[0] < truth < arm.interval[1]
    earned = np.array(rates)[segments.astype(int), arms.astype(int)].mean()
    low, high = report.personalised.interval
    assert 0 < low < earned - means.max() < high
    assert report.winner == 0
    assert report.counter.regret_interval is None


@pytest.mark.slow
def test_a_context_that_moves_every_arm_alike_seldom_changes_a_pull():
    """By Ville's inequality a likelihood ratio reaches e^1.5 by chance in 22% of runs."""
    rates, changed = [[0.1, 0.15], [0.4, 0.52]], []
    for seed in range(24):
        model, rng = bandit(seed=seed)
        with_context = play(model, rng, 8, rates)
        without = play(*bandit(seed=seed), 8, rates, context=lambda _: None)
        changed.append((with_context != without).any())
        for arm, truth in zip(model.report().arms, np.mean(rates, axis=0), strict=True):
            assert arm.interval[0] < truth < arm.interval[1]
    assert np.mean(changed) <= 0.25


@pytest.mark.slow
def test_the_pulls_before_a_context_decides_keep_the_intervals_narrow():
    model, rng = bandit()
    play(model, rng, 20, [[0.5, 0.5]], context=lambda _: None)
    before = [np.ptp(arm.interval) for arm in model.report().arms]
    play(model, rng, 4, [[0.9, 0.1], [0.1, 0.9]])
    assert model.model().uses_context
    for arm, width in zip(model.report().arms, before, strict=True):
        assert width >= np.ptp(arm.interval) and arm.interval[0] < 0.5 < arm.interval[1]


@pytest.mark.slow
def test_a_minority_is_found_among_idle_fields():
    rates, served = [[0.15, 0.35, 0.08], *[[0.15, 0.1, 0.08]] * 5], []
    for seed in range(4):
        model, rng = bandit(3, seed)

        def context(segment, rng=rng):
            idle = {f"c{i}": f"k{value}" for i, value in enumerate(rng.integers(5, size=6))}
            return idle | {"segment": f"s{segment}"}

        segments, arms, _ = play(model, rng, 50, rates, context=context)[:, 4000:]
        served.append(np.mean(arms[segments == 0] == 1) - np.mean(arms[segments > 0] == 1))
    assert np.mean(served) > 0.6  # a bandit that ignores the context has 0


@pytest.mark.parametrize("batches_before", [0, 1])
@pytest.mark.parametrize("outlier", [1e5, -1e5])
@pytest.mark.slow
def test_an_outlier_does_not_hide_the_context(batches_before, outlier):
    (model, rng), rates = bandit(), [[0.8, 0.2], [0.2, 0.8]]
    play(model, rng, batches_before, rates)
    model.reward(model.pull({"segment": "s0"}).id, outlier)
    segments, arms, _ = play(model, rng, 6, rates)
    assert np.mean((arms == segments)[400:]) > 0.9


def test_a_log_of_contexts_is_a_start():
    model, rng = bandit()
    tastes, arms = rng.normal(size=600), rng.integers(2, size=600)
    model.reward_batch(arm=arms, x=tastes[:, None], reward=1.0 * (arms == (tastes > 0)))
    assert model.report().counter.regret_interval is None  # the log may be biased
    pulls = model.pull_batch(200, x=[[-1], [1]] * 100)
    assert np.mean(np.array(pulls.arm) == [0, 1] * 100) > 0.9


def test_the_gain_starts_again_when_the_arms_change():
    model, rng = bandit(3)
    play(model, rng, 5, [[1, 0, 0], [0, 1, 0]])
    waiting = model.pull(x={"segment": "s0"})
    model.change_arms(retire=[2])
    model.reward(waiting.id, 1)
    assert model.report().personalised is None
    play(model, rng, 10, [[1, 0, 0], [0, 1, 0]])
    assert model.report().personalised.value == approx(0.475, abs=0.25)


@pytest.mark.parametrize("kept", [{}, {"history": {"max_mb": 0}}], ids=["log", "snapshot"])
@pytest.mark.slow
def test_it_is_replayed_moved_and_erased(app, kept):
    session = app.create("s", "auto_bandit", arms=2, seed=1, features={"ignore": ["visit"]})
    xs = [{"user": user, "visit": 1} for user in ("ada", "bob") * 25]
    for _ in range(8):
        pulls = session.post("pull/batch", x=xs)
        rewards = [1 * (arm == row % 2) for row, arm in enumerate(pulls["arm"])]
        session.post("reward/batch", id=pulls["id"], reward=rewards)
    session.post("pull", x=xs[0])
    report = session.get("report")
    app.forget_memory()
    app.ok("POST", "/v1/sessions/import", params={"name": "moved"}, json=session.get("export"))
    assert report == session.get("report") == app.ok("GET", "/v1/sessions/moved/report")
    policy = {"type": "session", "name": "moved"}
    assert session.post("evaluate", policy=policy)["snips"]["value"] > 0.9

    def chance_of_the_first(user):
        pull = session.post("pull", x={"user": user})
        return pull["probability"] if pull["arm"] == 0 else 1 - pull["probability"]

    assert chance_of_the_first("ada") > chance_of_the_first("stranger")
    if kept:
        session.patch(**kept)
    session.post("erase", where={"user": "ada"})
    assert chance_of_the_first("ada") == approx(chance_of_the_first("stranger"))
