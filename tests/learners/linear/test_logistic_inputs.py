"""Unknown values, weighted rounds, and the probabilities that `learn` reports."""

import numpy as np
import pytest

from regretless.learners.base import Shape
from regretless.learners.kinds import Lesson, labelled
from tests.learners.linear.test_logistic import examples, logistic, world, wrong
from tests.support.teaching import assert_sound, bits, reloaded


def teach(learner, x, y, weights):
    lesson = Lesson(examples(learner, x), np.array(y, np.int64), weights=np.array(weights, float))
    return learner.learn(lesson)


@pytest.mark.parametrize("half_life", [None, 1000])
@pytest.mark.parametrize(("share", "first"), [(0.1, 0), (0.5, 0), (0.1, 1), (0.1, 200)])
def test_unknowns_do_not_spoil_a_column_far_from_zero(share, first, half_life):
    x, y = world(4000)
    x[:, 0] = 1013 + 8 * x[:, 0]
    unknown = np.random.default_rng(1).random(4000) < share
    unknown[:first] = True
    x[unknown, 0] = np.nan
    learner = logistic(3, half_life=half_life)
    assert wrong(learner, x, y)[2000:][~unknown[2000:]].mean() < 0.08  # the noise alone costs 0.05
    assert_sound(reloaded(learner))


def test_an_unknown_is_scored_as_the_columns_mean():
    x, y = world()
    learner = logistic(3)
    wrong(learner, x + 50, y)
    asked = examples(learner, [[np.nan, 51, 50], [50 + x[:, 0].mean(), 51, 50]])
    unknown, typical = learner.predict(asked).score
    assert unknown == pytest.approx(typical, abs=0.1)


def test_a_weight_of_one_changes_no_bit():
    x, y = world(200)
    plain, weighted = logistic(3), logistic(3)
    wrong(plain, x, y)
    teach(weighted, x, y, np.ones(200))
    assert bits(weighted) == bits(plain)


@pytest.mark.parametrize(("positive", "negative"), [(9, 1), (1, 1 / 9), (1, 4), (90, 10)])
def test_the_served_chance_is_the_weighted_share(positive, negative):
    y, learner = np.arange(3000) % 2, logistic(0)
    weights = np.where(y, positive, negative)
    outcomes = teach(learner, np.empty((3000, 0)), y, weights)
    assert outcomes.probabilities[-1, 1] == pytest.approx(
        positive / (positive + negative), abs=0.02
    )
    served = outcomes.probabilities[np.arange(3000), y]
    assert learner.tally().loss == pytest.approx(-weights @ np.log(served))


def test_a_heavy_surprise_does_not_overshoot():
    """After 1,000 negatives, one positive that weighs as much should not leave it sure."""
    learner = logistic(0)
    teach(learner, np.empty((1001, 0)), [0] * 1000 + [1], [1] * 1000 + [1000])
    assert 0.5 < learner.predict(examples(learner, [[]])).probabilities[0, 1] < 0.9999


def test_extreme_weights_leave_a_sound_model():
    (x, y), learner = world(90), logistic(3)
    teach(learner, x, y, [1e-300, 1e30, 1] * 30)
    assert_sound(reloaded(learner))


def test_learning_reports_the_probabilities_that_were_served():
    (x, y), learner = world(20), logistic(3)
    early = learner.predict(examples(learner, x[0]))
    for row, label in zip(x, y, strict=True):
        asked = examples(learner, row)
        served = learner.predict(asked).probabilities
        assert np.array_equal(learner.learn(Lesson(asked, labelled(label))).probabilities, served)
    learner.grow(Shape(4, 3, 3))
    late = learner.learn(Lesson(asked, labelled(2), 2, early.tickets[0]))
    assert late.probabilities.tolist() == [[0.5, 0.5, 0]]
