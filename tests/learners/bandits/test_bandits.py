"""What every bandit must do with feedback as it really comes."""

import numpy as np
import pytest
from pydantic import ValidationError

from regretless.learners.bandits.epsilon_greedy import EpsilonGreedy
from regretless.learners.bandits.exp3 import Exp3
from regretless.learners.bandits.linucb import LinUcb
from regretless.learners.bandits.square_cb import SquareCb
from regretless.learners.bandits.thompson import Thompson
from regretless.learners.bandits.ucb1 import Ucb1
from regretless.learners.kinds import Caveat, Feedback
from tests.support.bandits import bandit, chances, context, play, pull, teach

pytestmark = pytest.mark.parametrize(
    "algorithm", [EpsilonGreedy, Ucb1, Thompson, Exp3, LinUcb, SquareCb]
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def burst(learner, rng):
    arms = [pull(learner, rng, context(learner))[0] for _ in range(1000)]
    return np.bincount(arms, minlength=learner.shape.choices)


@pytest.mark.parametrize("half_life", [None, 50])
def test_pulls_with_no_reward_yet_are_spread(algorithm, half_life, rng):
    learner = bandit(algorithm, 4, half_life=half_life)
    assert burst(learner, rng).min() > 200
    assert learner.tally().regret == (1000 if learner.shape.width else 0)
    assert learner.arm_table()["mean"] == [None] * 4


@pytest.mark.parametrize(
    "answered", [[(0, 1.0)], [(0, 0.0)], [(0, 0.6), (1, 0.5), (2, 0.5)] * 5], ids=len
)
def test_pulls_are_spread_while_few_rewards_have_come(algorithm, answered, rng):
    learner = bandit(algorithm, 3)
    teach(learner, *answered)
    assert burst(learner, rng).min() > 80


def test_only_allowed_arms_are_pulled_and_the_best_of_them_most(algorithm, rng):
    learner, means = bandit(algorithm, 4), [0.9, 0.2, 0.9, 0.6]
    play(learner, means, 500, rng)
    learner.caveats = Caveat.RESTRICTED
    pulls = play(learner, means, 1500, rng, allowed=np.array([1, 3]))
    assert pulls[0] == pulls[2] == 0
    assert pulls[3] > 2 * pulls[1]
    assert learner.distribution(context(learner), np.array([2])).tolist() == [1.0]


def test_a_poor_arm_gains_nothing_by_being_away(algorithm, rng):
    learner, means = bandit(algorithm, 2), [0.5, 0.1]
    play(learner, means, 1000, rng)
    learner.caveats = Caveat.RESTRICTED
    play(learner, means, 3000, rng, allowed=np.array([0]))
    assert play(learner, means, 500, rng)[0] > 400


@pytest.mark.slow
def test_an_arm_added_at_round_10000_is_explored_and_wins(algorithm, rng):
    learner = bandit(algorithm, 2)
    play(learner, [0.7, 0.4], 10_000, rng)
    learner.caveats = Caveat.ARMS_CHANGED
    learner.grow(learner.shape._replace(choices=3))
    assert play(learner, [0.7, 0.4, 0.9], 1000, rng)[2] >= 10
    assert play(learner, [0.7, 0.4, 0.9], 2000, rng)[2] > 1000


@pytest.mark.parametrize("changed", [[0.1, 0.4], [0.6, 0.95]], ids=["leader falls", "rival rises"])
def test_half_life_follows_a_change(algorithm, changed, rng):
    learner = bandit(algorithm, half_life=200)
    assert play(learner, [0.6, 0.3], 4000, rng)[0] > 2800
    play(learner, changed, 1000, rng)
    assert play(learner, changed, 1000, rng)[1] > 700


def test_the_reward_range_only_changes_the_units(algorithm, rng):
    unit, wide = bandit(algorithm), bandit(algorithm, reward_range=[-8, 24])
    rounds = [(int(arm), rng.integers(0, 4 + arm) / 4) for arm in rng.integers(0, 2, 400)]
    teach(unit, *rounds)
    teach(wide, *[(arm, 32 * reward - 8) for arm, reward in rounds])
    assert chances(wide, context(wide)) == pytest.approx(chances(unit, context(unit)))
    assert wide.tally().regret == pytest.approx(32 * unit.tally().regret)
    assert wide.arm_table()["mean"] == pytest.approx(32 * np.array(unit.arm_table()["mean"]) - 8)


def test_pulls_made_elsewhere_teach(algorithm, rng):
    learner = bandit(algorithm)
    learner.caveats = Caveat.ELSEWHERE
    for t in range(3000):
        arm, probability = t % 2, [None, 5e-324, 0.5][t % 3]
        reward = float(rng.random() < 0.3 + 0.4 * arm)
        learner.learn(Feedback(arm, reward, context(learner), probability, elsewhere=True))
    assert chances(learner, context(learner))[1] > 0.9
    assert learner.arm_table()["pulls"] == [1500, 1500]


@pytest.mark.parametrize("half_life", [None, 1e-30, 3, 1e30])
@pytest.mark.parametrize("reward_range", [[-1e30, 1e30], [0, 1e-30]])
@pytest.mark.parametrize("arms", [1, 3])
def test_extreme_params_leave_a_distribution(algorithm, half_life, reward_range, arms, rng):
    learner = bandit(algorithm, arms, half_life=half_life, reward_range=reward_range)
    x = context(learner)
    for _ in range(120):
        arm, probability = pull(learner, rng, x)
        learner.learn(Feedback(arm, rng.choice([*reward_range, 5e-324]), x, probability))
        stated = chances(learner, x)
        assert stated.sum() == pytest.approx(1)
        assert stated.min() > 0 if learner.randomised else stated.min() >= 0
    assert all(np.isfinite(values).all() for values in learner.state().values())
    assert np.isfinite(learner.tally().regret)
    learner.restored()


@pytest.mark.parametrize("half_life", [None, 30])
def test_a_restored_learner_carries_on_alike(algorithm, half_life, rng):
    first, second = (bandit(algorithm, 3, half_life=half_life) for _ in range(2))
    play(first, [0.2, 0.5, 0.6], 200, rng, delay=3)
    for name, values in second.state().items():
        values[...] = first.state()[name]
    second.restored()
    for learner in first, second:
        play(learner, [0.2, 0.5, 0.6], 200, np.random.default_rng(1))
    assert all(np.array_equal(v, second.state()[name]) for name, v in first.state().items())


def test_impossible_counts_are_not_restored(algorithm):
    learner = bandit(algorithm)
    learner.arms["recent"][0] = 5
    with pytest.raises(ValueError, match="impossible"):
        learner.restored()


def test_an_empty_reward_range_is_refused(algorithm):
    with pytest.raises(ValidationError, match="reward_range must be"):
        bandit(algorithm, reward_range=[1, 1])
