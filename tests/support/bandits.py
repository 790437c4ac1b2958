"""Plays a bandit learner as a session would, with no session."""

import numpy as np

from regretless.learners.base import Setup, Shape
from regretless.learners.kinds import Feedback
from regretless.numerics.rows import Rows


def bandit(algorithm, arms=2, width=0, **params):
    """A contextual bandit gets `width` columns and then the intercept."""
    setup = Setup(arms=arms)
    learner = algorithm(algorithm.complete(algorithm.params_model(**params), setup), setup)
    contextual = algorithm.needs(learner.params).reads == "features"
    learner.grow(Shape(width + 1, arms, width) if contextual else Shape(choices=arms))
    return learner


def context(learner, values=()):
    return Rows.of([*values, 1.0]) if learner.shape.width else None


def chances(learner, x=None):
    return learner.distribution(x, np.arange(learner.shape.choices))


def pull(learner, rng, x=None, allowed=None):
    if allowed is None:
        allowed = np.arange(learner.shape.choices)
    stated = learner.distribution(x, allowed)
    place = stated.cumsum()[:-1].searchsorted(rng.random(), "right")
    learner.issue(int(allowed[place]), x)
    return int(allowed[place]), float(stated[place])


def teach(learner, *rounds):
    for arm, reward in rounds:
        x = context(learner)
        learner.issue(arm, x)
        learner.learn(Feedback(arm, reward, x, 0.5))


def play(learner, means, rounds, rng, *, delay=0, allowed=None, watch=None):
    """Bernoulli rewards, each late by a random number of pulls that averages `delay`."""
    x, due, pulls = context(learner), {}, np.zeros(len(means), int)
    lateness = rng.integers(0, 2 * delay + 1, rounds).tolist()
    for now in range(rounds):
        arm, probability = pull(learner, rng, x, allowed)
        feedback = Feedback(arm, float(rng.random() < means[arm]), x, probability)
        due.setdefault(min(now + lateness[now], rounds - 1), []).append(feedback)
        for arrived in due.pop(now, ()):
            learner.learn(arrived)
            pulls[arrived.arm] += 1
            if watch:
                watch(pulls)
    return pulls


def earn(learner, contexts, means, rng):
    """The mean of the pulled arm on each round, where row t of `means` belongs to context t."""
    rows, earned = Rows.of(*np.c_[contexts, np.ones(len(contexts))]), np.empty(len(means))
    for t in range(len(means)):
        x = rows.between(t, t + 1)
        arm, probability = pull(learner, rng, x)
        earned[t] = means[t, arm]
        learner.learn(Feedback(arm, float(rng.random() < earned[t]), x, probability))
    return earned
