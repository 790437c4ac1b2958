from math import log

import numpy as np
import pytest

from regretless.learners.experts.weighted_majority import WeightedMajority
from tests.support.teaching import (
    assert_sound,
    bits,
    build,
    guesses,
    reloaded,
    rows,
    teach,
    weights,
)


def test_two_rounds_by_hand():
    learner = build(WeightedMajority, 3)
    # The weights become 1, 1/2, 1/2, so the second vote is a tie, which is negative.
    assert teach(learner, [[1, -1, -1], [1, -1, -1]], [1, 1]).tolist() == [-1, -1]
    assert weights(learner) == pytest.approx([4 / 6, 1 / 6, 1 / 6])
    assert learner.predict(rows([1, 1, -1])).score == pytest.approx([4 / 6])
    tally = learner.tally()
    assert (tally.model_errors, tally.regret) == (2, 2)
    assert tally.bound == pytest.approx(log(3) / log(4 / 3))


def test_it_matches_plain_multiplied_weights_however_the_rounds_are_split():
    random = np.random.default_rng(0)
    y = random.choice([-1, 1], 200)
    votes = y[:, None] * np.where(random.random((200, 7)) < np.linspace(0.3, 0.5, 7), -1, 1)
    whole, single = (build(WeightedMajority, 7, beta=0.8) for _ in range(2))
    predictions, plain = teach(whole, votes, y), np.ones(7)
    for t in range(200):
        assert predictions[t] == (1 if plain @ votes[t] > 0 else -1)
        plain[votes[t] != y[t]] *= 0.8
        teach(single, votes[t], y[t])
        single = reloaded(single)
    assert bits(single) == bits(whole)
    assert weights(whole) == pytest.approx(plain / plain.sum())
    fewest = (votes != y[:, None]).sum(axis=0).min()
    assert whole.tally().bound == pytest.approx((log(7) + fewest * log(1.25)) / log(2 / 1.8))


@pytest.mark.parametrize("beta", [5e-324, 0.01, 0.5, 0.99, 1 - 2**-53])
@pytest.mark.parametrize("experts", [1, 2, 64])
def test_the_bound_holds_when_every_prediction_is_contradicted(experts, beta):
    random = np.random.default_rng(1)
    learner = build(WeightedMajority, experts, beta=beta)
    for votes in random.choice([-1, 1], (150, experts)):
        teach(learner, votes, -guesses(learner, votes))
        assert_sound(learner)
    assert learner.tally().model_errors == 150
    assert weights(learner).sum() == pytest.approx(1)


def test_an_expert_whose_weight_underflowed_comes_back():
    learner = build(WeightedMajority, 2)
    teach(learner, np.tile([1, -1], (4001, 1)), np.r_[np.ones(2000), -np.ones(2001)])
    assert weights(learner) == pytest.approx([1 / 3, 2 / 3])


def test_the_regret_counts_what_was_served():
    learner = build(WeightedMajority, 3)
    served = learner.predict(rows([1, -1, -1])).tickets[0]
    for _ in range(10):
        teach(learner, [1, -1, -1], 1, served)
    assert (learner.tally().model_errors, learner.tally().regret) == (2, 10)


def test_before_the_experts_are_known():
    learner = reloaded(build(WeightedMajority, 0))
    assert learner.tally().bound == 0
    assert weights(learner).size == 0
