"""Littlestone's Winnow and the normalised one."""

import numpy as np
import pytest
from pydantic import ValidationError

from regretless.learners.linear.normalized_winnow import NormalizedWinnow
from regretless.learners.linear.winnow import Winnow
from tests.support.teaching import assert_sound, build, guesses, rows, teach, weights, wild

every_winnow = pytest.mark.parametrize(
    ("algorithm", "params", "bound"),
    [(Winnow, {}, 41.9), (Winnow, {"demotion": "divide"}, 70.8), (NormalizedWinnow, {}, 452.3)],
)


def normalized(width, **params):
    return build(NormalizedWinnow, width, **{"norm": 1, "margin": 0.5, "max_abs": 1, **params})


@every_winnow
def test_the_bound_holds_against_an_adversary_who_seeks_errors(algorithm, params, bound):
    learner, random = build(algorithm, 100, k=3, **params), np.random.default_rng(0)
    for _ in range(150):
        x = random.random((60, 100)) < random.random((60, 1)) ** 2
        x[:, :3] &= random.random((60, 3)) < 0.3
        y = np.where(x[:, :3].any(axis=1), 1, -1)
        wrong = guesses(learner, x) != y
        sparsest = np.argmin(np.where(wrong, x.sum(axis=1), 101))
        teach(learner, x[sparsest], y[sparsest])
    tally = learner.tally()
    assert 15 < tally.model_errors <= tally.bound == pytest.approx(bound, abs=0.05)
    assert tally.bound_status == "conditional"


@every_winnow
def test_ten_thousand_mistakes_in_a_row_leave_finite_weights(algorithm, params, bound):
    learner = build(algorithm, 100, k=3, **params)
    teach(learner, np.zeros((10_000, 100)), np.ones(10_000))
    for x in np.random.default_rng(0).random((500, 100)) < 0.5:
        teach(learner, x, -guesses(learner, x))
    assert (learner.tally().model_errors, learner.tally().bound_status) == (10_500, "violated")
    assert "no longer applies" in learner.guarantee()
    assert_sound(learner)


@every_winnow
def test_values_that_are_not_bits_void_the_bound(algorithm, params, bound):
    learner, random = build(algorithm, 3, k=1, **params), np.random.default_rng(0)
    teach(learner, wild(random, 200, 3), random.choice([-1, 1], 200))
    assert learner.tally().bound_status == "violated"
    assert "other than 0 and 1" in learner.guarantee()
    assert_sound(learner)


def test_dividing_by_hand():
    learner = build(Winnow, 3, demotion="divide", alpha=3)
    assert teach(learner, [[1, 1, 1], [0, 1, 1], [1, 0, 0]], [1, -1, -1]).tolist() == [-1, 1, -1]
    assert weights(learner).tolist() == [3, 1, 1]
    assert learner.predict(rows([1, 1, 0])).score.tolist() == [4 - 3]
    assert (learner.tally().model_errors, learner.tally().bound) == (2, None)


def test_a_weight_divided_past_the_smallest_float_comes_back():
    learner = build(Winnow, 2, demotion="divide", theta=1)
    teach(learner, [[1, 0], [1, 1]] * 5000, [1, -1] * 5000)
    assert (learner.tally().model_errors, weights(learner).tolist()) == (10_000, [1, 0])
    teach(learner, [[0, 1]] * 5001, [1] * 5001)
    assert weights(learner).tolist() == [1, 2]


def test_too_low_a_threshold_has_no_bound():
    learner = build(Winnow, 4, k=1, theta=0.1)
    assert learner.tally().bound is None
    assert "1 / alpha" in learner.guarantee()


def test_normalized_agrees_with_a_plain_implementation():
    random = np.random.default_rng(1)
    x, y = random.uniform(-1, 1, (300, 6)), random.choice([-1, 1], 300)
    learner, w = normalized(6), np.full(6, 1 / 6)
    for row, sign in zip(x, y, strict=True):
        assert learner.predict(rows(row)).score[0] == pytest.approx(w @ row)
        teach(learner, row, sign)
        if sign * (w @ row) <= 0:
            w *= np.exp(0.5 * sign * row)
            w /= w.sum()
    assert weights(learner) == pytest.approx(w)


def test_one_bit_costs_an_error_so_the_logarithm_must_count_the_constant():
    learner = build(NormalizedWinnow, 1, k=1)
    teach(learner, [[1], [0]] * 5, [1, -1] * 5)
    assert learner.tally().model_errors == 1
    assert learner.tally().bound == pytest.approx(18 * np.log(2))


def test_a_score_keeps_its_sign_when_its_weights_have_underflowed():
    learner = normalized(2)
    teach(learner, [[0, -1]] * 10_000, [1] * 10_000)
    assert weights(learner).tolist() == [1, 0]
    assert guesses(learner, [[0, 1], [0, -1]]).tolist() == [1, -1]


def test_inputs_beyond_max_abs_raise_the_bound_and_then_void_it():
    learner = normalized(4)
    teach(learner, [1.2, 0, 0, 0], -1)
    assert learner.tally().bound == pytest.approx(np.log(4) / (0.25 - np.log(np.cosh(0.6))))
    assert learner.tally().bound_status == "conditional"
    teach(learner, [2, 0, 0, 0], -1)
    assert learner.tally().bound_status == "violated"


def test_a_chosen_rate_gets_the_general_bound_or_none():
    assert normalized(4, eta=0.1).tally().bound == pytest.approx(
        np.log(4) / (0.05 - np.log(np.cosh(0.1)))
    )
    assert normalized(4, eta=5).tally().bound is None
    assert "Leave eta out" in normalized(4, eta=5).guarantee()


@pytest.mark.parametrize(
    "params",
    [
        {"eta": 5e-324},
        {"eta": 1e30},
        {"norm": 1e30, "margin": 1e-30, "max_abs": 1e30},
        {"norm": 1.0, "margin": 1e-30, "max_abs": 1e-30},
    ],
)
def test_extreme_params_stay_finite(params):
    learner, random = normalized(3, **params), np.random.default_rng(0)
    for x in wild(random, 60, 3):
        assert np.isfinite(learner.predict(rows(x)).score).all()
        teach(learner, x, random.choice([-1, 1]))
        assert_sound(learner)
    assert weights(learner).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"norm": 1}, "or k alone"),
        ({"k": 2, "norm": 1}, "not both"),
        ({"norm": 1, "margin": 2, "max_abs": 1}, "margin above"),
    ],
)
def test_impossible_declarations_are_refused(params, message):
    with pytest.raises(ValidationError, match=message):
        build(NormalizedWinnow, 2, **params)
