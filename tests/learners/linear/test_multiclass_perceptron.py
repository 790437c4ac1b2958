import numpy as np
import pytest
from pydantic import ValidationError

from regretless.errors import InvalidConfig
from regretless.learners.base import Shape
from regretless.learners.linear.multiclass_perceptron import MulticlassPerceptron
from tests.support.teaching import assert_sound, build, rows, teach_classes, weights, wild


def test_three_rounds_by_hand():
    learner = build(MulticlassPerceptron, 2, "abc", comparator=[[0, 0], [0, 1], [0.5, 0]])
    assert teach_classes(learner, [[1, 0], [1, 1], [0, 1]], [2, 1, 1]).tolist() == [0, 2, 1]
    assert weights(learner).tolist() == [[-1, 0], [1, 1], [0, -1]]
    assert learner.predict(rows([2, 1])).scores.tolist() == [[-2, 3, -1]]
    a, hinge = 2 * 2 * 1.25, 0.5 + 0.5
    assert learner.tally().bound == pytest.approx(hinge + a / 2 + (a * a / 4 + a * hinge) ** 0.5)


def test_agrees_with_a_plain_implementation():
    random = np.random.default_rng(0)
    x, y = random.integers(-3, 4, (300, 5)), random.integers(4, size=300)
    w, expected = np.zeros((4, 5)), []
    for row, truth in zip(x, y, strict=True):
        expected.append(np.argmax(w @ row))
        w[truth] += row
        w[expected[-1]] -= row
    learner = build(MulticlassPerceptron, 5, range(4))
    assert teach_classes(learner, x, y).tolist() == expected
    assert weights(learner).tolist() == w.tolist()
    assert learner.tally().model_errors == (y != expected).sum()


def test_a_class_cannot_be_predicted_before_it_is_seen():
    learner = build(MulticlassPerceptron, 1, None)
    assert learner.predict(rows([1])).prediction.tolist() == [-1]
    for known in (0, 1):
        learner.grow(Shape(1, known + 1))
        assert teach_classes(learner, [1 - 2 * known], known, known).tolist() == [known - 1]
    assert weights(learner).tolist() == [[2], [-1]]
    assert learner.tally().model_errors == 2
    assert "Declare labels" in learner.guarantee()


def test_basis_vectors_attain_the_margin_bound():
    learner = build(MulticlassPerceptron, 8, "ab", margin=0.5)
    teach_classes(learner, np.eye(8), [1] * 8)
    assert (learner.tally().model_errors, learner.tally().bound) == (8, 8)
    assert learner.tally().bound_status == "conditional"
    teach_classes(learner, np.eye(8)[0], 0)
    assert learner.tally().bound_status == "violated"


@pytest.mark.parametrize("seed", range(24))
def test_the_hinge_bound_holds_against_an_adversary(seed):
    """The adversary picks the wrong label that costs the comparator least."""
    random, classes = np.random.default_rng(seed), 2 + seed % 4
    if seed % 3:
        u, x = random.normal(size=(classes, 6)) * random.random(), random.normal(size=(150, 6))
    else:
        u, x = wild(random, classes, 6), wild(random, 150, 6)
    learner = build(MulticlassPerceptron, 6, range(classes), comparator=u.tolist())
    for row in x:
        liked = u @ row
        liked[learner.predict(rows(row)).prediction[0]] = -np.inf
        teach_classes(learner, row, np.argmax(liked))
        assert_sound(learner)
    assert (learner.tally().model_errors, learner.tally().bound_status) == (150, "proved")


def test_named_rows_may_leave_features_out():
    tallies = []
    for comparator in ([{"b": 1}, {"a": 2}], [[0, 1], [2, 0]]):
        learner = build(MulticlassPerceptron, 2, "xy", comparator=comparator)
        teach_classes(learner, [[0.1, 0], [1, 1]], [1, 0])
        tallies.append(learner.tally())
    assert tallies[0] == tallies[1]


def test_a_comparator_of_the_wrong_shape_is_refused():
    with pytest.raises(InvalidConfig, match="2 rows for 3 labels"):
        build(MulticlassPerceptron, 1, "abc", comparator=[[1], [2]])
    for ragged in ([[1], [1, 2]], [[1], {"a": 1}]):
        with pytest.raises(ValidationError, match="one length"):
            build(MulticlassPerceptron, 1, "ab", comparator=ragged)
