import numpy as np
import pytest

from regretless.learners.bandits.best_arm import chances_of_largest
from regretless.learners.bandits.thompson import Thompson
from regretless.learners.kinds import Feedback
from tests.support.bandits import bandit, chances, teach


def test_fractional_rewards_by_hand():
    # Beta(1.25, 1.75) beats a uniform draw as often as its mean says.
    learner = bandit(Thompson)
    assert chances(learner) == pytest.approx([0.5, 0.5])
    teach(learner, (0, 0.25))
    assert chances(learner)[0] == pytest.approx(1.25 / 3)


@pytest.mark.parametrize("arms", [2, 7, 500])
@pytest.mark.parametrize("largest", [3, 1e8])
def test_draws_with_no_failures_win_in_proportion(arms, largest):
    a = largest ** np.random.default_rng(arms).random(arms)
    assert chances_of_largest(a, np.ones(arms)) == pytest.approx(a / a.sum(), abs=1e-6)


@pytest.mark.parametrize("n", [0.5, 40, 1e4, 1e8])
@pytest.mark.parametrize("rate", [0, 1e-4, 0.3, 1])
def test_a_draw_beats_a_uniform_one_as_often_as_its_mean(n, rate):
    a, b = 1 + n * rate, 1 + n * (1 - rate)
    stated = chances_of_largest(np.array([a, 1]), np.array([b, 1]))
    assert stated[0] == pytest.approx(a / (a + b), abs=1e-6)


@pytest.mark.parametrize(("arms", "draws"), [(2, 200_000), (5, 100_000), (300, 5000)])
@pytest.mark.parametrize("rate", [1e-6, 0.04, 0.5, 0.999])
def test_chances_match_sampling_with_counts_of_every_size(arms, draws, rate):
    rng = np.random.default_rng(arms)
    n = np.round(10 ** rng.uniform(0 if arms < 10 else 3, 8, arms))
    successes = rng.binomial(n.astype(int), rate)
    a, b = 1.0 + successes, 1 + n - successes
    wins = np.bincount(rng.beta(a, b, (draws, arms)).argmax(axis=1), minlength=arms)
    expected = draws * chances_of_largest(a, b)
    assert (abs(wins - expected) <= 4.5 * np.sqrt(expected) + 2).all()


def share_of_first_arm(learner, means, rng, pulls=300_000, block=500):
    first = 0
    for _ in range(pulls // block):
        arms = (rng.random(block) >= chances(learner)[0]).astype(int)
        rewards = (rng.random(block) < np.array(means)[arms]).astype(float)
        first += block - arms.sum()
        for arm, reward in zip(arms.tolist(), rewards.tolist(), strict=True):
            learner.issue(arm, None)
            learner.learn(Feedback(arm, reward))
    return first / pulls


@pytest.mark.parametrize(("half_life", "least", "most"), [(None, 0.8, 1), (10_000, 0, 0.25)])
@pytest.mark.slow
def test_only_half_life_leaves_an_arm_that_has_fallen(half_life, least, most):
    learner, rng = bandit(Thompson, half_life=half_life), np.random.default_rng(0)
    assert share_of_first_arm(learner, [0.05, 0.04], rng) > 0.8
    assert least < share_of_first_arm(learner, [0.03, 0.04], rng) <= most


def test_many_arms_are_slow():
    assert bandit(Thompson, 1000).seconds_per_round() > 1e-3
    assert bandit(Thompson, 10).seconds_per_round() < 1e-3
