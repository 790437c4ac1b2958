from itertools import combinations

import numpy as np
import pytest

from regretless.errors import ClassTooLarge
from regretless.learners.finite.disjunction_halving import DisjunctionHalving
from tests.support.teaching import build, guesses, teach


def test_a_tie_is_negative():
    learner = build(DisjunctionHalving, 3, k=1)  # nothing, and each bit alone
    assert teach(learner, [[1, 1, 0], [1, 1, 1], [1, 0, 0]], [1, 1, -1]).tolist() == [-1, 1, -1]
    assert learner.model() == {"alive": 1, "class_size": 4, "disjunction": [1]}
    assert (learner.tally().model_errors, learner.tally().bound) == (1, 2)


@pytest.mark.parametrize(("d", "k"), [(1, 1), (4, 9), (9, 3), (20, 2)])
def test_agrees_with_plain_sets_against_an_adversary(d, k):
    alive = [set(bits) for size in range(k + 1) for bits in combinations(range(d), size)]
    learner = build(DisjunctionHalving, d, k=k)
    assert learner.tally().bound == int(np.log2(len(alive)))
    for x in np.random.default_rng(d).random((40, d)) < 0.3:
        on = set(np.flatnonzero(x))
        sides = {1: [h for h in alive if h & on], -1: [h for h in alive if not h & on]}
        expected = 1 if len(sides[1]) > len(sides[-1]) else -1
        label = -expected if sides[-expected] else expected
        assert teach(learner, x, label).tolist() == [expected]
        alive = sides[label]
        assert learner.model()["alive"] == len(alive)
    assert learner.tally().model_errors <= learner.tally().bound
    assert learner.tally().bound_status == "proved"


def test_three_bits_of_a_hundred_are_found():
    x = np.random.default_rng(0).random((200, 100)) < 0.2
    learner = build(DisjunctionHalving, 100, k=3)
    teach(learner, x, x[:, [3, 41, 99]].any(axis=1))
    assert learner.model() == {"alive": 1, "class_size": 166_751, "disjunction": [3, 41, 99]}
    assert learner.tally().model_errors <= learner.tally().bound == 17


@pytest.mark.parametrize(("x", "label"), [([0, 0], 1), ([0.5, -1], 1)])
def test_a_broken_assumption_is_reported(x, label):
    learner = build(DisjunctionHalving, 2, k=1)
    teach(learner, x, label)
    assert learner.tally().bound_status == "violated"
    assert guesses(learner, [1, 0]).tolist() == [1 if x[0] else -1]


@pytest.mark.parametrize(
    ("d", "k", "size"), [(1000, 3, "166,667,501"), (2**24, 2**23, "more than 1,000,000")]
)
def test_a_class_too_large_is_refused_with_its_size(d, k, size):
    with pytest.raises(ClassTooLarge, match=f"{size}.*winnow"):
        build(DisjunctionHalving, d, k=k)
