"""Driving a learner directly, with dense rows and labels of -1 and +1."""

import numpy as np

from regretless.learners.base import Setup, Shape
from regretless.learners.kinds import Lesson
from regretless.numerics.rows import Rows


def build(algorithm, width, labels=(-1, 1), **given):
    setup = Setup(labels=None if labels is None else tuple(labels), dimension=width)
    params = algorithm.complete(algorithm.params_model(**given), setup)
    stored = algorithm.params_model.model_validate_json(params.model_dump_json())
    assert algorithm.complete(stored, setup) == params
    learner = algorithm.variant(params)(params, setup)
    learner.grow(Shape(width, len(labels or ())))
    return learner


def rows(x):
    return Rows.of(*np.atleast_2d(x))


def teach(learner, x, signs, ticket=None):
    """Returns the predictions made before each step, as -1 and +1."""
    y = (np.atleast_1d(signs) > 0).astype(np.int64)
    return 2 * learner.learn(Lesson(rows(x), y, 2, ticket)).prediction - 1


def teach_classes(learner, x, classes, known=None):
    y = np.atleast_1d(classes).astype(np.int64)
    known = learner.shape.choices if known is None else known
    return learner.learn(Lesson(rows(x), y, known)).prediction


def guesses(learner, x):
    return 2 * learner.predict(rows(x)).prediction - 1


def weights(learner, key="weights"):
    return np.array(learner.model()[key].values)


def bits(learner):
    return {name: array.tobytes() for name, array in learner.state().items()}


def reloaded(learner):
    fresh = type(learner)(learner.params, learner.setup)
    fresh.grow(learner.shape)
    for name, array in fresh.state().items():
        array[...] = learner.state()[name]
    fresh.restored()
    return fresh


def wild(random, *shape):
    """Values of every magnitude that the service accepts, mixed."""
    sizes = random.choice([0, 5e-324, 1e-200, 1e-30, 0.3, 1, 1e15, 1e30], shape)
    return sizes * random.choice([-1, 1], shape)


def assert_sound(learner):
    """Everything is finite, and a proved bound holds."""
    tally = learner.tally()
    assert all(np.isfinite(array).all() for array in learner.state().values())
    assert all(np.isfinite(value) for value in tally if isinstance(value, float))
    if tally.bound_status == "proved":
        slack = 1e-9 * (abs(tally.bound) + abs(tally.delay_penalty or 0))
        assert getattr(tally, tally.bound_on) <= tally.bound + slack
