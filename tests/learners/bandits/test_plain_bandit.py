"""The counter of the bandits with no context."""

from math import log, sqrt

import numpy as np
import pytest

from regretless.errors import InvalidConfig
from regretless.learners.bandits.epsilon_greedy import EpsilonGreedy
from regretless.learners.bandits.exp3 import Exp3
from regretless.learners.bandits.thompson import Thompson
from regretless.learners.bandits.ucb1 import Ucb1
from regretless.learners.kinds import Caveat, Feedback
from tests.support.bandits import bandit, play, pull, teach

BOUNDED = [EpsilonGreedy, Ucb1, Exp3]
PLAIN = [*BOUNDED, Thompson]


def test_declared_means_give_exact_regret_in_the_users_units():
    learner = bandit(Ucb1, 3, means=[7, 4, 6], reward_range=[0, 10])
    teach(learner, (0, 0.0), (1, 10.0), (1, 10.0), (2, 5.0))
    tally = learner.tally()
    assert (tally.regret, tally.regret_kind) == (pytest.approx(3 + 3 + 1), "exact")
    assert tally.bound == pytest.approx(10 * (8 * log(4) * (1 / 0.3 + 10) + 4.28987 * 0.4))


@pytest.mark.parametrize(("means", "cause"), [([0.5], "1 values for 2 arms"), ([0, 2], "outside")])
def test_wrong_means_are_refused(means, cause):
    with pytest.raises(InvalidConfig, match=cause):
        bandit(Thompson, means=means)


def test_the_interval_by_hand():
    learner = bandit(Thompson)
    teach(learner, *[(0, 0.75)] * 400, *[(1, 0.25)] * 200)
    radii = sum(sqrt(log(4 * n * (n + 1) / 0.05) / (2 * n)) for n in (400, 200))
    tally = learner.tally()
    assert (tally.regret, tally.regret_kind, tally.bound) == (100, "estimate", None)
    assert tally.regret_interval == pytest.approx((200 * (0.5 - radii), 200 * (0.5 + radii)))


def interval_always_holds(algorithm, means, seed, delay):
    learner, gaps, held = bandit(algorithm, len(means)), max(means) - np.array(means), []

    def watch(_):
        tally = learner.tally()
        low, high = tally.regret_interval
        assert low <= tally.regret <= high
        held.append(low <= learner.arms["issued"] @ gaps <= high + 1e-9)

    play(learner, means, 600, np.random.default_rng(seed), delay=delay, watch=watch)
    return all(held)


@pytest.mark.parametrize("algorithm", [EpsilonGreedy, Ucb1, Thompson])
@pytest.mark.slow
def test_the_interval_holds_at_all_times(algorithm):
    worlds = [[0.5, 0.5], [0.9, 0.1], [0.3, 0.6, 0.5]]
    runs = [interval_always_holds(algorithm, worlds[s % 3], s, s % 2 * 20) for s in range(42)]
    assert np.mean(runs) >= 0.95


def only_clicks(learner, means):
    """Pulls of which only the successes are ever reported. Returns their pseudo-regret."""
    rng = np.random.default_rng(0)
    pulls = [pull(learner, rng) for _ in range(3000)]
    for arm, probability in pulls:
        if rng.random() < means[arm]:
            learner.learn(Feedback(arm, 1.0, probability=probability))
    return sum(max(means) - means[arm] for arm, _ in pulls)


@pytest.mark.parametrize("algorithm", PLAIN)
def test_the_interval_allows_for_failures_that_are_not_reported(algorithm):
    learner = bandit(algorithm)
    truth = only_clicks(learner, [0.9, 0.3])
    low, high = learner.tally().regret_interval
    assert low <= truth <= high
    assert "widened" in learner.guarantee()


def test_exact_regret_counts_the_pulls_that_got_no_reward():
    learner = bandit(Thompson, means=[0.3, 0.02])
    truth = only_clicks(learner, [0.3, 0.02])
    assert learner.tally()[2:4] == (pytest.approx(truth), "exact")


def against_table(learner, rewards, seed=0):
    """Play rewards that were fixed in advance, yielding the true regret every 100 rounds."""
    rng, earned, best = np.random.default_rng(seed), 0.0, rewards.cumsum(axis=0).max(axis=1)
    for now, row in enumerate(rewards):
        arm, probability = pull(learner, rng)
        learner.learn(Feedback(arm, row[arm], probability=probability))
        earned += row[arm]
        if now % 100 == 99:
            yield best[now] - earned


TABLES = {
    "swap": np.repeat([[1.0, 0], [0, 1]], [1800, 2200], axis=0),
    "level falls": np.repeat([[0.8, 1], [0.2, 0]], [800, 3200], axis=0),
    "coins": 1.0 * (np.random.default_rng(1).random((4000, 2)) < [0.6, 0.4]),
}


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(("algorithm", "half_life"), [(Exp3, None), (Thompson, 100), (Ucb1, 100)])
def test_a_bandit_for_changing_rewards_has_an_interval_for_them(algorithm, half_life, table):
    learner = bandit(algorithm, half_life=half_life)
    for truth in against_table(learner, TABLES[table]):
        low, high = learner.tally().regret_interval
        assert low - 1e-9 <= truth <= high + 1e-9
    assert low <= learner.tally().regret <= high


def test_the_interval_for_changing_rewards_by_hand():
    # At probability 1/2 each seen reward or loss of 1 counts 2, and the best stake is 1/16.
    learner = bandit(Exp3)
    teach(learner, *[(0, 1.0), (1, 0.0)] * 500)
    proved = 16 * (500 * log(1 + 2 / 16) - log(3 * 8 * 2 / 0.05))
    assert learner.tally().regret_interval == pytest.approx((proved - 500, 1000 - 500))


@pytest.mark.parametrize("algorithm", [Thompson, Ucb1])
def test_with_half_life_the_estimate_follows_a_swap(algorithm):
    learner = bandit(algorithm, half_life=100)
    *_, truth = against_table(learner, TABLES["swap"])
    assert truth < -1000
    assert learner.tally().regret == pytest.approx(truth, rel=0.25)


@pytest.mark.parametrize("algorithm", PLAIN)
def test_means_that_the_rewards_refute_are_not_called_exact(algorithm):
    learner = bandit(algorithm, means=[0.9, 0.1])
    teach(learner, *[(0, 0.0), (1, 1.0)] * 50)
    for _ in range(5000):  # open pulls widen the limits, but undo no refutation
        learner.issue(0, None)
        learner.issue(1, None)
    assert (learner.tally().regret_kind, learner.tally().bound_status) == ("estimate", "violated")
    assert "params.means[0]" in learner.guarantee()


def test_a_state_saved_without_the_newer_arrays_stays_truthful():
    old, learner = (bandit(Exp3, means=[0.9, 0.1]) for _ in range(2))
    *_, truth = against_table(old, TABLES["level falls"])
    learner.load({name: old.state()[name] for name in ("arms", "clock", "losses", "totals")})
    low, high = learner.tally().regret_interval
    assert low <= truth <= high
    assert learner.tally().bound_status == "violated"


@pytest.mark.parametrize(
    ("algorithm", "delay"),
    [(EpsilonGreedy, 0), (EpsilonGreedy, 200), (Ucb1, 0), (Exp3, 0), (Exp3, 5), (Exp3, 200)],
)
@pytest.mark.slow
def test_mean_regret_is_under_the_expected_bound(algorithm, delay):
    means, tallies = [0.2, 0.8, 0.3], []
    params = {"c": 6, "min_gap": 0.5} if algorithm is EpsilonGreedy else {}
    for seed in range(12):
        learner = bandit(algorithm, 3, means=means, **params)
        learner.caveats = Caveat.LATE if delay else Caveat.NONE
        play(learner, means, 2000, np.random.default_rng(seed), delay=delay)
        tallies.append(learner.tally())
    assert np.mean([tally.regret for tally in tallies]) < np.mean([t.bound for t in tallies])
    assert {(t.bound_on, t.bound_status) for t in tallies} == {("regret", "expected")}
    assert all(bool(tally.delay_penalty) == bool(delay) for tally in tallies)
    assert ("delays depend on neither" in learner.guarantee()) == bool(delay)


@pytest.mark.parametrize("algorithm", BOUNDED)
@pytest.mark.parametrize(
    ("caveat", "reason"),
    [
        (Caveat.RESTRICTED, "only some of the arms"),
        (Caveat.ARMS_CHANGED, "added or retired"),
        (Caveat.ELSEWHERE, "made elsewhere"),
        (Caveat.UNANSWERED, "expired or was cancelled"),
    ],
)
def test_a_voided_bound_is_dropped_with_its_reason(algorithm, caveat, reason):
    learner = bandit(algorithm, means=[0.6, 0.4])
    learner.caveats = caveat
    tally = learner.tally()
    assert (tally.bound, tally.bound_status, tally.regret_kind) == (None, None, "exact")
    assert reason in learner.guarantee()


@pytest.mark.parametrize("algorithm", BOUNDED)
def test_late_and_default_rewards_void_only_ucb1(algorithm):
    learner = bandit(algorithm, means=[0.6, 0.4])
    learner.caveats = Caveat.LATE | Caveat.DEFAULTED
    assert (learner.tally().bound is None) == (algorithm is Ucb1)
    assert "defaults included" in learner.guarantee()


@pytest.mark.parametrize("algorithm", BOUNDED)
@pytest.mark.parametrize("means", [None, [0.6, 0.4]])
def test_half_life_drops_the_bound(algorithm, means):
    learner = bandit(algorithm, half_life=100, means=means)
    assert learner.tally().bound is None
    assert "half_life" in learner.guarantee()


@pytest.mark.parametrize("algorithm", PLAIN)
def test_an_added_arm_turns_exact_regret_into_an_estimate(algorithm):
    learner = bandit(algorithm, means=[0.6, 0.4])
    learner.grow(learner.shape._replace(choices=3))
    learner.caveats = Caveat.ARMS_CHANGED
    teach(learner, (0, 0.5), (2, 1.0))
    interval = (-0.5, 0.5) if algorithm is Exp3 else (0, 2)
    assert learner.tally()[2:7] == (0.5, "estimate", "best_fixed", interval, None)
    assert "no declared mean" in learner.guarantee()


@pytest.mark.parametrize("algorithm", BOUNDED)
@pytest.mark.parametrize("means", [[0.0, 5e-324], [0.5, 0.5], [0.5]])
def test_the_bound_is_finite_with_no_gap_to_speak_of(algorithm, means):
    learner = bandit(algorithm, len(means), means=means)
    play(learner, means, 20, np.random.default_rng(0))
    assert 0 <= learner.tally().bound < np.inf
