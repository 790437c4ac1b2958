from math import log, sqrt

import numpy as np
import pytest

from regretless.learners.bandits.exp3 import Exp3
from regretless.learners.kinds import Caveat, Feedback
from tests.support.bandits import bandit, chances, play, pull


def test_it_weighs_as_a_plain_implementation_does():
    learner, rng, losses = bandit(Exp3, 3), np.random.default_rng(0), np.zeros(3)
    for t in range(1, 300):
        weights = np.exp(-sqrt(log(3) / (3 * t)) * losses)
        assert chances(learner) == pytest.approx(weights / weights.sum())
        arm, probability = pull(learner, rng)
        reward = rng.random() / (1 + arm)
        losses[arm] += (1 - reward) / probability
        learner.learn(Feedback(arm, reward, probability=probability))


def test_the_bound_after_10000_rounds():
    learner = bandit(Exp3, means=[0.6, 0.4])
    play(learner, [0.6, 0.4], 10_000, np.random.default_rng(0))
    assert round(learner.tally().bound) == 235  # 2 sqrt(20000 ln 2)


def test_the_delay_penalty_by_hand():
    learner = bandit(Exp3, means=[0.6, 0.4])
    for _ in range(3):
        learner.issue(0, None)
    assert learner.tally().delay_penalty == pytest.approx(sqrt(log(2) / 4) + 2 * sqrt(log(2) / 6))


@pytest.mark.parametrize("probability", [None, 5e-324, 1e-9])
def test_one_pull_made_elsewhere_cannot_bury_an_arm(probability):
    learner = bandit(Exp3)
    play(learner, [0.5, 0.5], 500, np.random.default_rng(0))
    before = chances(learner)
    learner.caveats = Caveat.ELSEWHERE
    learner.learn(Feedback(0, 0.0, probability=probability, elsewhere=True))
    assert before[0] / np.e < chances(learner)[0] < before[0]
