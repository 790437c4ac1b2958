"""A fork that starts after some pulls has their rewards, but not the silence of the others."""

import numpy as np
import pytest

from tests.support.exports import forked


# exp3 compares with what was paid, which was 1 in all these rounds; the others, with the means.
@pytest.mark.parametrize(
    ("algorithm", "gap"), [("thompson", 0.9 - 0.3), ("auto_bandit", 0.9 - 0.3), ("exp3", 0.9 - 1)]
)
@pytest.mark.slow
def test_clicks_on_pulls_from_before_a_fork_prove_nothing(app, algorithm, gap):
    rates = np.array([0.9, 0.3])
    source = app.create("s", algorithm, arms=2, seed=1, feedback={"wait_seconds": 5})
    pulls = source.post("pull/batch", count=2000)
    arms = np.array(pulls["arm"])
    clicked = np.random.default_rng(0).random(2000) < rates[arms]
    ids = np.array(pulls["id"])[clicked].tolist()
    source.post("reward/batch", id=ids, reward=[1] * len(ids))
    app.clock.now += 6
    fork = forked(source, "fork", from_round=2)
    app.restart()
    low, high = fork.counter["regret_interval"]
    assert low <= gap * arms[clicked][1:].sum() <= high
    assert f"{len(ids) - 1:,} pulls drawn before the history begins" in fork.get()["guarantee"]
    assert [arm["interval"] for arm in fork.get("report")["arms"]] == [[0, 1]] * 2


def test_nor_do_they_refute_true_means(app):
    source = app.create("s", "thompson", arms=2, params={"means": [0.5, 0.5]})
    ids = source.post("pull/batch", count=600)["id"][::2]
    source.post("reward/batch", id=ids, reward=[1] * 300)
    counter = forked(source, "fork", from_round=2).counter
    assert (counter["regret_kind"], counter["bound_status"]) == ("exact", None)
