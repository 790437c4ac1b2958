from math import log1p, sqrt

import numpy as np
import pytest

from regretless.learners.bandits.linucb import LinUcb
from regretless.learners.kinds import Feedback
from tests.support.bandits import bandit, chances, context, teach


def test_it_pulls_as_direct_ridge_solves_do():
    learner, rng = bandit(LinUcb, 3, width=2, alpha=0.7, l2=2), np.random.default_rng(0)
    gram, moments, pulls = np.stack([2 * np.eye(6)] * 3), np.zeros((3, 6)), np.zeros(3)

    def encoded(x):
        features, values = learner.encoded(x)
        return np.bincount(features, values, minlength=6)

    for t in range(300):
        x = context(learner, rng.normal(size=2) * [1, 1000])
        z, arm = encoded(x), int(chances(learner, x).argmax())
        solved = [np.linalg.solve(matrix, z) for matrix in gram]
        index = [b @ s + 0.7 * sqrt(z @ s) for b, s in zip(moments, solved, strict=True)]
        if t >= 3 and pulls.min() >= log1p(t):
            assert arm == np.argmax(index)
        reward = rng.random()
        learner.issue(arm, x)
        learner.learn(Feedback(arm, reward, x))
        z = encoded(x)
        gram[arm] += np.outer(z, z)
        moments[arm] += reward * z
        pulls[arm] += 1
    assert learner.weights == pytest.approx(np.linalg.solve(gram, moments[..., None])[..., 0])


def test_half_life_forgets_all_but_the_last_two_periods():
    learner = bandit(LinUcb, half_life=10)
    teach(learner, *[(0, 1.0)] * 20, *[(0, 0.5)] * 15)
    assert sorted(learner.weights[:2, 0]) == pytest.approx([2.5 / 6, 7.5 / 16])


def test_a_wide_model_is_slow():
    assert bandit(LinUcb, width=1000).seconds_per_round() > 1e-3
    assert bandit(LinUcb, width=20).seconds_per_round() < 1e-3
