import numpy as np
import pytest

from regretless.learners.bandits.epsilon_greedy import EpsilonGreedy
from tests.support.bandits import bandit, chances, play, pull, teach


def test_the_distribution_by_hand():
    learner = bandit(EpsilonGreedy, 3, c=0.1, min_gap=0.5)
    teach(learner, (0, 0.2), (1, 1.0), (1, 0.0), (2, 0.4), (2, 0.4))
    assert chances(learner) == pytest.approx([0.2 / 3, 0.8 + 0.2 / 3, 0.2 / 3])  # eps = 1.2 / 6


def test_unpulled_arms_come_first_and_ties_go_to_the_fewest_pulls():
    learner, order = bandit(EpsilonGreedy, 3, c=1e-30), []
    for _ in range(7):
        order.append(int(chances(learner).argmax()))
        teach(learner, (order[-1], 1.0))
    assert order == [0, 1, 2, 0, 1, 2, 0]


def test_an_arm_that_is_never_answered_does_not_take_every_pull():
    learner, rng = bandit(EpsilonGreedy, c=1e-30), np.random.default_rng(0)
    teach(learner, (0, 0.5))
    assert [pull(learner, rng)[0] for _ in range(6)] == [1, 0, 1, 0, 1, 0]


def test_min_gap_defaults_to_a_fifth_of_the_range():
    assert bandit(EpsilonGreedy).params.min_gap == 0.2
    assert bandit(EpsilonGreedy, reward_range=[-50, 50]).params.min_gap == 20


@pytest.mark.parametrize(
    ("means", "c", "min_gap", "bound"),
    [([0.6, 0.4], 5, 0.2, 164), ([0.6, 0.4], 11, 0.19, 233), ([0.6] + [0.5] * 9, 5, 0.1, 915)],
)
def test_the_bound_after_10000_rounds(means, c, min_gap, bound):
    learner = bandit(EpsilonGreedy, len(means), means=means, c=c, min_gap=min_gap)
    play(learner, means, 10_000, np.random.default_rng(0))
    assert round(learner.tally().bound) == bound
    assert learner.tally().delay_penalty == 0
