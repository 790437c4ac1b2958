from fractions import Fraction

import numpy as np
import pytest

from regretless.learners.base import Shape
from regretless.learners.kinds import Lesson
from regretless.learners.linear.ridge import Ridge
from tests.support.teaching import assert_sound, bits, build, reloaded, rows, weights, wild


def ridge(width, **params):
    return build(Ridge, width, None, **params)


def fit(learner, x, y, ticket=None):
    return learner.learn(Lesson(rows(x), np.array(y, np.float64, ndmin=1), 0, ticket))


def solve(x, y, l2):
    """The best weights and their regularised loss."""
    w = np.linalg.solve(x.T @ x + l2 * np.eye(x.shape[1]), x.T @ y)
    return w, ((x @ w - y) ** 2).sum() + l2 * w @ w


def world(rounds):
    random = np.random.default_rng(0)
    x = random.normal(size=(rounds, 4))
    return x, x @ [1, -2, 0, 3] + 0.1 * random.normal(size=rounds)


def test_two_rounds_by_hand():
    # w = 2 / (1 + 1), then (2 + 10) / (1 + 1 + 4) = 2, which pays 4 + 0 + 1.
    learner = ridge(1)
    outcomes = fit(learner, [[1], [2]], [2, 5])
    assert outcomes.prediction == pytest.approx([0, 2])
    assert outcomes.loss == pytest.approx([4, 9])
    assert weights(learner) == pytest.approx([2])
    assert learner.tally().regret == pytest.approx(13 - 5)


def test_every_prediction_and_the_regret_match_a_direct_solve():
    x, y = world(60)
    learner = ridge(4, l2=0.3)
    direct = np.array([x[t] @ solve(x[:t], y[:t], 0.3)[0] for t in range(60)])
    assert fit(learner, x, y).prediction == pytest.approx(direct)
    assert learner.tally().regret == pytest.approx(((direct - y) ** 2).sum() - solve(x, y, 0.3)[1])


def test_timestamps_keep_their_digits():
    # The normal equations have a condition number near 1e29, so the reference is in fractions.
    times = [1_700_000_000 + 60 * t for t in range(200)]
    y = [t // 2 + t * t % 7 for t in range(200)]
    l2 = Fraction(1, 2**70)
    a, b, c = sum(t * t for t in times) + l2, sum(times), 200 + l2
    p, q = sum(t * v for t, v in zip(times, y, strict=True)), sum(y)
    w = [(c * p - b * q) / (a * c - b * b), (a * q - b * p) / (a * c - b * b)]
    best = sum(v * v for v in y) - w[0] * p - w[1] * q
    learner = ridge(2, l2=float(l2))
    fit(learner, [[t, 1] for t in times], y)
    assert weights(learner) == pytest.approx([float(v) for v in w], rel=1e-8)
    assert learner.tally().loss - learner.tally().regret == pytest.approx(float(best), rel=1e-8)


@pytest.mark.parametrize("half_life", [None, 1e30])
def test_a_late_feature_was_zero_until_then(half_life):
    x, y = world(60)
    x[:30, 2:] = 0
    learner = ridge(2, half_life=half_life)
    fit(learner, x[:30, :2], y[:30])
    learner.grow(Shape(4))
    fit(learner, x[30:], y[30:])
    assert weights(learner) == pytest.approx(solve(x, y, 1.0)[0])


def test_late_feedback_is_charged_at_the_served_prediction():
    x, y = world(50)
    learner = ridge(4)
    served = learner.predict(rows(x))
    for t in reversed(range(50)):
        assert fit(learner, x[t], y[t], served.tickets[t]).loss == pytest.approx([y[t] ** 2])
    assert learner.tally().regret == pytest.approx(y @ y - solve(x, y, 1.0)[1])


def test_half_life_is_discounted_least_squares_with_the_regret_still_exact():
    x, y = world(2000)
    y[1000:] *= -1
    learner = ridge(4, half_life=50)
    outcomes = fit(learner, x, y)
    root = 0.5 ** (np.arange(2000)[::-1] / 100)
    assert weights(learner) == pytest.approx(solve(x * root[:, None], y * root, 1.0)[0], abs=2e-3)
    assert learner.tally().regret == pytest.approx(outcomes.loss.sum() - solve(x, y, 1.0)[1])
    assert learner.tally().regret < 0


@pytest.mark.parametrize(("width", "half_life"), [(2, 1), (2, 20), (40, 1), (40, 7)])
def test_a_direction_without_data_does_not_wind_up(width, half_life):
    learner = ridge(width, half_life=half_life)
    fit(learner, np.tile(np.eye(width)[0], (3000, 1)), np.ones(3000))
    fit(learner, 0.001 * np.eye(width)[1], 1.0)
    assert 0.00099 < weights(learner)[1] <= 0.002  # x y / (penalty + x^2), penalty in [1/2, 1]


@pytest.mark.parametrize("half_life", [None, 1])
@pytest.mark.parametrize("l2", [1e-30, 1.0, 1e30])
def test_wild_rounds_give_the_same_finite_bits_however_they_are_split(l2, half_life):
    random = np.random.default_rng(1)
    x, y = wild(random, 150, 30), wild(random, 150)
    x[:, 1] = x[:, 0]
    whole, single = (ridge(30, l2=l2, half_life=half_life) for _ in range(2))
    predictions = fit(whole, x, y).prediction
    for t in range(150):
        assert single.predict(rows(x[t])).prediction[0] == predictions[t]
        fit(single, x[t], y[t])
        single = reloaded(single)
    assert bits(single) == bits(whole)
    assert_sound(whole)


def test_only_a_wide_model_is_slow():
    assert ridge(100).seconds_per_round() < 1e-3
    assert ridge(1000).seconds_per_round() > 1e-3


def test_weights_give_weighted_least_squares_and_its_regret():
    x, y = world(60)
    heavy, learner = np.random.default_rng(1).uniform(0.1, 9, 60), ridge(4)
    outcomes = learner.learn(Lesson(rows(x), y, weights=heavy))
    best, least = solve(x * heavy[:, None] ** 0.5, y * heavy**0.5, 1.0)
    assert weights(learner) == pytest.approx(best)
    assert learner.tally().regret == pytest.approx(heavy @ (outcomes.prediction - y) ** 2 - least)


def test_a_weight_of_one_changes_no_bit():
    (x, y), plain, weighted = world(60), ridge(4, half_life=9), ridge(4, half_life=9)
    fit(plain, x, y)
    weighted.learn(Lesson(rows(x), y, weights=np.ones(60)))
    assert bits(weighted) == bits(plain)


def test_the_rival_is_named_as_penalised():
    # The weight 1,000 loses nothing here, but the penalty keeps the rival's near 0.
    learner = ridge(1)
    fit(learner, [[1e-3]] * 100, [1] * 100)
    tally = learner.tally()
    assert (tally.loss > 99, tally.regret < 1) == (True, True)
    assert tally.regret_against == "best_penalised"


def test_a_huge_target_does_not_cancel_the_regret():
    (x, y), ordinary, learner = world(60), ridge(4), ridge(4)
    fit(learner, np.zeros(4), 1e10)  # costs every w the same
    fit(learner, x, y)
    fit(ordinary, x, y)
    assert learner.tally()[2:4] == (ordinary.tally().regret, "exact")


@pytest.mark.parametrize(("first", "kind"), [(0, "exact"), (1e10, "estimate")])
def test_a_state_saved_with_only_the_two_losses_claims_what_they_show(first, kind):
    (x, y), old, learner = world(60), ridge(4), ridge(4)
    fit(old, np.zeros(4), first)
    fit(old, x, y)
    learner.load({name: array for name, array in old.state().items() if name != "regret"})
    assert learner.tally().regret_kind == kind
    assert kind == "estimate" or learner.tally()[1:3] == pytest.approx(old.tally()[1:3])
