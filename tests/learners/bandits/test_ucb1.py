from math import log, sqrt

import numpy as np

from regretless.learners.bandits.ucb1 import Ucb1
from tests.support.bandits import bandit, chances, play, teach


def test_it_pulls_as_a_plain_implementation_does():
    learner, rng, rewards = bandit(Ucb1, 3), np.random.default_rng(0), [[], [], []]
    for n in range(1000):
        arm = n
        if n >= 3:
            index = [sum(seen) / len(seen) + sqrt(2 * log(n) / len(seen)) for seen in rewards]
            arm = index.index(max(index))
        assert chances(learner)[arm] == 1
        rewards[arm].append(rng.random() * (0.8 + 0.1 * arm))
        teach(learner, (arm, rewards[arm][-1]))


def test_the_bound_after_10000_rounds():
    learner = bandit(Ucb1, means=[0.6, 0.4])
    play(learner, [0.6, 0.4], 10_000, np.random.default_rng(0))
    assert round(learner.tally().bound) == 369  # 8 ln 10000 / 0.2 + 0.86
