import numpy as np
import pytest
from pydantic import ValidationError

from regretless.learners.linear.perceptron import Perceptron, PerceptronParams
from tests.support.needs import shared_data
from tests.support.teaching import assert_sound, build, guesses, teach, weights, wild


def test_a_zero_score_is_a_model_error_even_when_the_served_label_is_right():
    learner = build(Perceptron, 2)
    assert teach(learner, [[1, 2], [3, 0], [0, 1]], [-1, 1, -1]).tolist() == [-1, -1, -1]
    assert weights(learner).tolist() == [2, -2]
    assert learner.tally().model_errors == 2
    assert learner.tally().bound is None
    assert "margin above 1.41" in learner.guarantee()


def test_hinge_bound_by_hand():
    learner = build(Perceptron, 2, comparator=[1, 0])
    teach(learner, [[0.5, 0], [0, 2]], [1, -1])
    assert learner.tally().bound == pytest.approx(1.5 + 4 / 2 + (16 / 4 + 4 * 1.5) ** 0.5)
    assert learner.tally().bound_status == "proved"


def test_mnist_threes_and_fives():
    data = np.load(shared_data("mnist_3v5.npz"))
    x, y = data["x_train"].reshape(-1, 784).astype(float), np.where(data["y_train"] == 3, 1, -1)
    learner = build(Perceptron, 784)
    assert (teach(learner, x / np.linalg.norm(x, axis=1)[:, None], y) != y).sum() == 856
    assert learner.tally().model_errors == 857


@pytest.mark.parametrize(
    ("d", "errors"), list(enumerate([1, 5, 21, 85, 341, 1365, 5461, 21845], 1))
)
def test_the_hard_sequence(d, errors):
    y = np.resize([1, -1], d)
    x = y[:, None] * (np.eye(d) - np.tri(d, k=-1))
    learner = build(Perceptron, d, comparator=[2.0**i for i in range(d)])
    while (y * (x @ weights(learner)) <= 0).any():
        teach(learner, np.tile(x, (200, 1)), np.tile(y, 200))
    assert learner.tally().model_errors == errors
    assert_sound(learner)


@pytest.mark.parametrize("d", range(2, 12))
def test_an_adversary_attains_the_margin_bound(d):
    learner = build(Perceptron, d, margin=d**-0.5)
    for x in np.eye(d):
        teach(learner, x, -guesses(learner, x))
    tally = learner.tally()
    assert d == tally.model_errors <= tally.bound == pytest.approx(d)
    assert tally.bound_status == "conditional"


def test_a_refuted_margin_stays_refuted_when_a_longer_x_raises_the_bound():
    learner = build(Perceptron, 1, margin=1)
    teach(learner, [[1], [1]], [1, -1])
    assert learner.tally().bound_status == "violated"
    teach(learner, [100], 1)
    assert (learner.tally().bound, learner.tally().bound_status) == (10_000, "violated")
    assert "no longer applies" in learner.guarantee()


@pytest.mark.parametrize("seed", range(20))
def test_the_proved_bound_survives_an_adversary_at_every_magnitude(seed):
    random = np.random.default_rng(seed)
    learner = build(Perceptron, 2, comparator=wild(random, 2).tolist())
    pool = wild(random, 1 + seed % 4, 2)
    for x in pool[random.integers(len(pool), size=60)]:
        teach(learner, x, -guesses(learner, x) if seed % 2 else 1)
        assert_sound(learner)


def test_a_named_comparator_takes_the_first_columns_and_is_zero_on_the_rest():
    named = {"b": 2.0, "a": -1.0}
    needs = Perceptron.needs(PerceptronParams(comparator=named))
    assert (needs.names, needs.width) == (("a", "b"), None)
    tallies = []
    for comparator in (named, [-1, 2, 0]):
        learner = build(Perceptron, 3, comparator=comparator)
        teach(learner, [[1, 1, 1], [0.2, 0, 3]], [1, -1])
        tallies.append(learner.tally())
    assert tallies[0] == tallies[1]


def test_two_declarations_are_refused():
    with pytest.raises(ValidationError, match="not both"):
        PerceptronParams(comparator=[1], margin=1)
