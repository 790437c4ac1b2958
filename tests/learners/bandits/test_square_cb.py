from math import exp, sqrt

import pytest

from regretless.learners.bandits.square_cb import SquareCb
from tests.support.bandits import bandit, chances, context, teach


def test_the_update_and_the_distribution_by_hand():
    learner = bandit(SquareCb, gamma=3, learning_rate=0.5)
    teach(learner, (0, 1.0), (0, 0.0), (1, 0.5), (1, 0.5))
    first = 0.5 * 0.5 / sqrt(0.003 + 0.25)
    error = 1 / (1 + exp(-first))
    weight = first - 0.5 * error / sqrt(0.003 + 0.25 + error**2)
    assert learner.weights[0] == pytest.approx([weight, 0])
    trailing = 1 / (2 + 3 * sqrt(2 * 4) * (1 / (1 + exp(-weight)) - 0.5))
    assert chances(learner, context(learner)) == pytest.approx([1 - trailing, trailing])


def test_width_alone_is_not_slow():
    assert bandit(SquareCb, width=2**18).seconds_per_round() < 1e-3
