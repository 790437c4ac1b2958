"""Both contextual bandits, at their defaults, on contexts as people have them."""

import numpy as np
import pytest

from regretless.learners.bandits.linucb import LinUcb
from regretless.learners.bandits.square_cb import SquareCb
from regretless.learners.base import Setup, Shape
from regretless.learners.kinds import Feedback
from regretless.numerics.rows import Rows
from tests.support.bandits import bandit, chances, context, earn
from tests.support.needs import shared_data

pytestmark = pytest.mark.parametrize("algorithm", [LinUcb, SquareCb])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def linear_world(rng, rounds):
    """Ignoring the context earns 0.5, and the best policy 0.675."""
    hidden = rng.uniform(-1, 1, (rounds, 3))
    return hidden, 0.5 + 0.2 * (hidden - np.roll(hidden, 1, axis=1))


def test_regret_is_exact_until_a_reward_brings_no_best(algorithm):
    learner = bandit(algorithm, reward_range=[0, 10])
    learner.learn(Feedback(0, 3.0, context(learner), best_reward=7.0, elsewhere=True))
    assert learner.tally()[2:5] == (4, "exact", "best_per_round")
    learner.learn(Feedback(1, 8.0, context(learner), elsewhere=True))
    assert learner.tally()[2:5] == (6, "upper_bound", "best_per_round")
    assert "upper bound" in learner.guarantee()


def test_a_pull_is_charged_the_whole_range_until_it_is_answered(algorithm):
    learner = bandit(algorithm, reward_range=[-2, 10])
    learner.issue(0, context(learner))
    assert learner.tally()[2:4] == (12, "upper_bound")
    learner.learn(Feedback(0, 3.0, context(learner), best_reward=7.0))
    assert learner.tally()[2:4] == (4, "exact")


def test_a_best_reward_under_the_reward_is_not_believed(algorithm):
    learner = bandit(algorithm, reward_range=[0, 10])
    learner.learn(Feedback(0, 7.0, context(learner), best_reward=3.0, elsewhere=True))
    assert learner.tally()[2:4] == (pytest.approx(3), "upper_bound")
    learner.load(learner.state() | {"totals": np.array([-4.0, 0.0])})  # as saved when it was
    assert learner.tally()[2:4] == (pytest.approx(3), "upper_bound")


@pytest.mark.parametrize(
    ("unit", "offset"),
    [(1, 0), ([25, 4e4, 5], [45, 6e4, 2020]), ([1e-200, 1e29, 1], [0, 5e29, 1.7e9])],
)
def test_units_and_offsets_do_not_matter(algorithm, unit, offset, rng):
    hidden, means = linear_world(rng, 3000)
    earned = earn(bandit(algorithm, 3, width=3), hidden * unit + offset, means, rng)
    assert earned[1000:].mean() > 0.645


def test_categories_are_learned(algorithm, rng):
    category, noise = rng.integers(0, 30, (2, 4000))
    contexts, means = np.c_[np.eye(30)[category], np.eye(30)[noise]], 0.2 + 0.6 * np.eye(3)
    earned = earn(bandit(algorithm, 3, width=60), contexts, means[category % 3], rng)
    assert earned[2000:].mean() > 0.75


@pytest.mark.parametrize("wild_rounds", [[0], [1, 2], range(500), range(0, 4000, 50)], ids=str)
def test_wild_values_do_not_poison_the_model(algorithm, wild_rounds, rng):
    contexts, means = linear_world(rng, 4000)
    wild = [1e30, -1e30, 1e-200, 5e-324, 0, 1e15]
    contexts[wild_rounds] = rng.choice(wild, (len(wild_rounds), 3))
    learner = bandit(algorithm, 3, width=3)
    assert earn(learner, contexts, means, rng)[2000:].mean() > 0.645
    learner.restored()


def test_a_feature_that_appears_late_is_learned(algorithm, rng):
    learner = algorithm(algorithm.params_model(), Setup(arms=2))
    learner.grow(Shape(0, 2))
    assert chances(learner, Rows.of([0.0])).sum() == 1
    learner.grow(Shape(1, 2, 0))
    earn(learner, np.empty((1000, 0)), np.full((1000, 2), 0.5), rng)
    learner.grow(Shape(50, 2, 0))
    shown = [Rows.of([1.0] + [0.0] * 48 + [sign]) for sign in (-3.0, 3.0)]
    for t in range(400):
        side, arm = t % 2, t // 2 % 2
        learner.learn(Feedback(arm, float(arm == side), shown[side], elsewhere=True))
    assert [chances(learner, x).argmax() for x in shown] == [0, 1]


def test_half_life_follows_a_reversed_world(algorithm, rng):
    contexts, means = linear_world(rng, 8000)
    means[6000:] = 1 - means[6000:]
    earned = earn(bandit(algorithm, 3, width=3, half_life=400), contexts, means, rng)
    assert earned[7000:].mean() > 0.63


@pytest.mark.slow
def test_raw_mnist_as_ten_arms(algorithm, rng):
    with np.load(shared_data("mnist_10k.npz")) as mnist:
        pixels, digits = mnist["x_test"].reshape(10_000, 784), mnist["y_test"]
    assert earn(bandit(algorithm, 10, width=784), pixels, np.eye(10)[digits], rng).mean() >= 0.75
