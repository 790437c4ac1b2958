"""Every linear learner's explanation adds up to the score that it serves."""

import numpy as np
import pytest

from regretless.learners.base import Setup, Shape
from regretless.learners.kinds import Lesson
from regretless.learners.registry import ALGORITHMS
from tests.support.teaching import bits, rows

BOX = {"type": "box", "low": -1, "high": 2}
LEARNERS = [
    ("logistic", 1, {}),
    ("logistic", 2, {}),
    ("logistic", 3, {"half_life": 50}),
    ("perceptron", 2, {}),
    ("multiclass_perceptron", 2, {}),
    ("multiclass_perceptron", 3, {}),
    ("svm", 2, {}),
    ("svm", 2, {"serve": "average"}),
    ("winnow", 2, {"demotion": "divide"}),
    ("normalized_winnow", 2, {"k": 2}),
    ("normalized_winnow", 2, {"norm": 4, "margin": 1, "max_abs": 3}),
    ("gradient_descent", 2, {"loss": "logistic"}),
    ("gradient_descent", 0, {"loss": "squared", "domain": BOX}),
    ("ridge", 0, {}),
    ("hedge", 0, {}),
    ("weighted_majority", 2, {}),
]


@pytest.mark.parametrize(("name", "classes", "given"), LEARNERS, ids=str)
def test_base_and_contributions_sum_to_the_score(name, classes, given):
    random, algorithm = np.random.default_rng(0), ALGORITHMS[name]
    params = algorithm.params_model(**given)
    needs, learner = algorithm.needs(params), algorithm.variant(params)(params, Setup(dimension=6))
    x = random.normal(2, 1, (260, 6)) * (random.random((260, 6)) < [1, 1, 0.9, 0.5, 0.02, 1])
    y = np.digitize(x[:, 0] - x[:, 1], [0, 1][: classes - 1]) if classes else x[:, 0].copy()
    x[200:220, 0], x[220:240, 4] = 1e9, -1e6  # clipped by logistic
    if needs.unknowns:
        x[240:, 1] = np.nan
    if needs.reads == "votes":
        x = np.where(x > 2, 1.0, -1.0)
    if needs.transforms:
        x[:, 5] = 1
    learner.grow(Shape(6, classes, 5 if needs.transforms else -1))
    learner.learn(Lesson(rows(x[:200]), y[:200], classes))

    asked, before = rows(x).between(180, 260), bits(learner)
    made, (base, parts, approximate) = learner.predict(asked), learner.explain(asked)
    if made.score is not None:
        served = made.score
    elif classes:
        served = made.scores[:, 1] if classes == 2 else made.scores.max(axis=1)
    else:
        served = made.prediction
    terms = np.array([parts.dense(row, 6) for row in range(80)])
    assert base + terms.sum(axis=1) == pytest.approx(served, rel=1e-9, abs=1e-9)
    assert terms[:, 0].any()
    assert not approximate
    assert not (needs.transforms and terms[:, 5].any())
    assert bits(learner) == before
