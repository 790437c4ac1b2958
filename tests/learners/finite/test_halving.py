"""Both learners that take a table: halving and the Standard Optimal Algorithm."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from pydantic import ValidationError

from regretless.errors import ClassTooLarge, Invalid, InvalidConfig
from regretless.learners.finite.halving import Halving, TableParams
from regretless.learners.finite.standard_optimal import StandardOptimal
from tests.support.teaching import bits, build, reloaded, rows, teach_classes

NINE = [list(map(int, row)) for row in ("00000", "01000", "00100", "00010", "00001")]
NINE += [list(map(int, row)) for row in ("10000", "11000", "10100", "11100")]
both = pytest.mark.parametrize("algorithm", [Halving, StandardOptimal])


def learner_of(algorithm, table):
    return build(algorithm, 1, range(max(map(max, table)) + 1), hypotheses=table)


def guess(learner, point):
    return learner.predict(rows([point])).prediction[0]


def labellings(points, labels=2):
    return [list(row) for row in product(range(labels), repeat=points)]


def parts(hypotheses, point):
    labels = sorted({row[point] for row in hypotheses})
    return {y: frozenset(row for row in hypotheses if row[point] == y) for y in labels}


@cache
def dimension(hypotheses):
    """The definition, with no pruning."""
    splits = (parts(hypotheses, point).values() for point in range(len(min(hypotheses))))
    return max((1 + sorted(map(dimension, s))[-2] for s in splits if len(s) > 1), default=0)


def most_errors(learner, hypotheses):
    """Against the best adversary, found by playing out every game."""
    most = learner.tally().model_errors
    for point in range(len(min(hypotheses))):
        if len(split := parts(hypotheses, point)) > 1:
            for label, part in split.items():
                child = reloaded(learner)
                teach_classes(child, [point], label)
                most = max(most, most_errors(child, part))
    return most


@pytest.mark.parametrize(("algorithm", "errors"), [(Halving, 3), (StandardOptimal, 2)])
def test_nine_hypotheses_on_which_halving_is_not_optimal(algorithm, errors):
    learner = learner_of(algorithm, NINE)
    assert learner.tally().bound == errors
    assert most_errors(learner, frozenset(map(tuple, NINE))) == errors


@both
@pytest.mark.parametrize("points", [1, 2, 5, 10])
def test_all_labellings_force_log2_of_their_number(algorithm, points):
    learner = learner_of(algorithm, labellings(points))
    for point in range(points):
        teach_classes(learner, [point], 1 - guess(learner, point))
    tally = learner.tally()
    assert (tally.model_errors, tally.bound, tally.bound_status) == (points, points, "proved")
    assert learner.model()["alive"] == 1


@both
@pytest.mark.parametrize("seed", range(30))
def test_predictions_follow_the_definition_against_an_adversary(algorithm, seed):
    random, labels = np.random.default_rng(seed), 2 + seed % 3
    odds = random.dirichlet(np.full(labels, 3))
    table = random.choice(labels, (random.integers(2, 100), 7), p=odds).tolist()
    learner, alive = learner_of(algorithm, table), frozenset(map(tuple, table))
    merit = len if algorithm is Halving else dimension
    bound = int(np.log2(len(alive))) if algorithm is Halving else dimension(alive)
    for point in random.permutation(7):
        split = parts(alive, point)
        expected = max(split, key=lambda y: merit(split[y]))
        label = max(split, key=lambda y: (y != expected, len(split[y])))
        assert teach_classes(learner, [point], label).tolist() == [expected]
        alive = split[label]
        assert learner.model()["alive"] == len(alive)
    assert learner.tally().model_errors <= learner.tally().bound == bound


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ([[0, 1]], 0),
        (np.eye(300, dtype=int).tolist(), 1),
        (np.tri(128, dtype=int).tolist(), 7),
        (labellings(4, 3), 4),
    ],
    ids=["one", "singletons", "thresholds", "three labels"],
)
def test_known_littlestone_dimensions(table, expected):
    assert learner_of(StandardOptimal, table).tally().bound == expected


@both
def test_a_label_that_nobody_gives_is_an_error_and_rules_nobody_out(algorithm):
    learner = learner_of(algorithm, [[0, 0], [0, 1], [0, 1], [0, 1]])
    assert (learner.model()["class_size"], learner.tally().bound) == (2, 1)
    teach_classes(learner, [0], 1)
    assert (learner.tally().model_errors, learner.tally().bound_status) == (1, "violated")
    assert learner.model()["alive"] == 2
    assert "no longer applies" in learner.guarantee()


def test_true_is_not_one():
    table = [[True, "a"], [1, "a"], [0, False]]
    labels = Halving.needs(TableParams(hypotheses=table)).default_labels
    assert repr(labels) == "(False, True, 0, 1, 'a')"
    learner = build(Halving, 1, labels, hypotheses=table)
    teach_classes(learner, [0], 3)
    assert learner.model() == {"alive": 1, "class_size": 3}
    with pytest.raises(InvalidConfig, match="holds true"):
        build(Halving, 1, (0, 1), hypotheses=[[0], [True]])


@pytest.mark.parametrize("point", [-1, 5, 0.5, 1e30])
def test_a_point_outside_the_table_is_refused(point):
    with pytest.raises(Invalid, match="from 0 to 4") as refusal:
        learner_of(Halving, NINE).check(rows([[0], [4], [point]]))
    assert refusal.value.row == 2


def test_bad_tables_are_refused():
    with pytest.raises(ValidationError, match="row 1 has 1 labels"):
        TableParams(hypotheses=[[0, 1], [0]])
    for cell in (0.5, None, [1]):
        with pytest.raises(ValidationError, match=r"row 1 holds .*a label is a string"):
            TableParams(hypotheses=[[0], [cell]])
    with pytest.raises(ClassTooLarge, match=r"3,000 hypotheses.*weighted_majority"):
        TableParams(hypotheses=[[0] * 1000] * 3000)
    table = np.random.default_rng(0).integers(2, size=(1000, 60)).tolist()
    with pytest.raises(ClassTooLarge, match=r"1,000 hypotheses on 60 points.*Use halving"):
        learner_of(StandardOptimal, table)


def test_a_reloaded_learner_has_the_same_survivors():
    learner = learner_of(Halving, NINE)
    teach_classes(learner, [0], 1)
    copy = reloaded(learner)
    assert (copy.model()["alive"], bits(copy)) == (4, bits(learner))
    learner.ruled_out[:] = 255
    with pytest.raises(ValueError, match="every hypothesis"):
        reloaded(learner)
