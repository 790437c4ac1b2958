from math import log, pi

import numpy as np
import pytest

from regretless.learners.base import Setup, Shape
from regretless.learners.kinds import Lesson, labelled
from regretless.learners.linear.logistic import Logistic, LogisticParams
from regretless.learners.linear.logistic_beliefs import PRIORS
from regretless.numerics.rows import Rows
from tests.support.teaching import assert_sound, bits, reloaded, rows, weights, wild


def logistic(features, classes=2, intercept=True, **params):
    learner = Logistic(LogisticParams(**params), Setup())
    learner.grow(Shape(features + intercept, classes, features if intercept else -1))
    return learner


def examples(learner, x):
    x = np.atleast_2d(x)
    return rows(np.c_[x, np.ones(len(x))] if learner.shape.intercept >= 0 else x)


def wrong(learner, x, y):
    """Teach these rounds, and say which were mispredicted."""
    y = np.atleast_1d(y).astype(np.int64)
    return learner.learn(Lesson(examples(learner, x), y, learner.shape.choices)).prediction != y


def world(rounds=2000):
    """Three features that decide the label but for 5% of noise; the first matters most."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rounds, 3))
    return x, x @ [3, 1, -1] + 0.3 * random.logistic(size=rounds) > 0


def softmax(scores):
    exponentials = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def test_the_first_step_by_hand():
    # The intercept enters as z = 2, so kappa^2 = 1 / (1 + pi prior) and the mean becomes
    # prior kappa. Both beliefs lost ln 2, so each gives kappa / 2 of its lead, 2 mean z.
    learner = logistic(0)
    assert learner.learn(Lesson(rows([1]), labelled(1))).loss.tolist() == [pytest.approx(log(2))]
    score = sum(2 * prior / (1 + pi * prior) for prior in PRIORS)
    made = learner.predict(rows([1]))
    assert made.score[0] == pytest.approx(score)
    assert made.scores[0] == pytest.approx([-score / 2, score / 2])
    assert made.probabilities[0, 1] == pytest.approx(1 / (1 + np.exp(-score)))
    assert weights(learner) == pytest.approx([score])


def test_it_matches_a_plain_filter_with_full_covariance():
    random = np.random.default_rng(1)
    x = random.choice([-1.0, 1.0], (300, 5))
    x[:, 1] = np.where(random.random(300) < 0.8, x[:, 0], x[:, 1])
    y = x @ [2, -1, 1, 0, 0.5] + random.logistic(size=300) > 0
    means, covariances = np.zeros((2, 5)), np.array([2 * p * np.eye(5) for p in PRIORS])
    losses, kappas = np.zeros(2), np.zeros(2)
    for t, (z, label) in enumerate(zip(x / 2, y, strict=True), 1):  # the unit is twice the spread
        for e in range(2):
            gain = covariances[e] @ z
            kappa = (1 + pi / 8 * z @ gain) ** -0.5
            p = 1 / (1 + np.exp(-kappa * means[e] @ z))
            means[e] += kappa * (label - p) * gain
            covariances[e] -= kappa**2 * p * (1 - p) * np.outer(gain, gain)
            losses[e] = 0.995 * losses[e] - log(p if label else 1 - p)
            kappas[e] += (kappa - kappas[e]) * max(3 / (t + 2), 0.01)
    learner = logistic(5, intercept=False)
    wrong(learner, x, y)
    assert weights(learner) == pytest.approx(softmax(-losses) * kappas @ means / 2)


@pytest.mark.parametrize("half_life", [None, 100])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 4])
def test_the_weights_give_the_scores_in_the_users_units(classes, intercept, half_life):
    random = np.random.default_rng(2)
    flags = (random.random((600, 60)) < 0.05) * random.uniform(1, 99, 60)
    x = np.c_[random.uniform(-1, 1, (600, 2)) * [8, 1e-5] + [2000, 0], flags]
    learner = logistic(62, classes, intercept, half_life=half_life)
    wrong(learner, x, (np.argsort(np.argsort(x[:, 0])) * classes // 600))
    made = learner.predict(examples(learner, x))
    linear = (np.c_[x, np.ones(600)] if intercept else x) @ weights(learner).T
    assert linear == pytest.approx(made.score if classes == 2 else made.scores, abs=1e-9)
    assert made.probabilities == pytest.approx(softmax(made.scores))
    assert (made.prediction == made.scores.argmax(axis=1)).all()


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_approach_the_true_ones(classes):
    random = np.random.default_rng(3)
    x = random.normal(size=(10_000, 4))
    truth = softmax(x @ random.normal(size=(4, classes)))
    y = (random.random((10_000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    learner = logistic(4, classes)
    wrong(learner, x, y)
    assert np.abs(learner.predict(examples(learner, x)).probabilities - truth).mean() < 0.02


@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-200, 0), (1e29, 0), (1e5, 1.7e9), (8, 2000), (1e-3, -1)]
)
def test_units_and_offsets_do_not_matter(scale, offset):
    x, y = world()
    assert (wrong(logistic(3), x * scale + offset, y) == wrong(logistic(3), x, y)).all()


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("at", [0, 1, 2, 10, 1000])
@pytest.mark.parametrize("outlier", [1e30, -1e30, 1e-200, 0, 300])
def test_one_outlier_costs_a_few_mistakes(outlier, at, offset):
    x, y = world()
    clean = wrong(logistic(3), x, y).sum()
    x += offset
    x[at, 0] = outlier
    assert wrong(logistic(3), x, y).sum() <= clean + 25


def test_an_outlier_does_not_silence_a_rare_feature():
    random = np.random.default_rng(4)
    y = np.arange(3000) % 5 == 4
    x = (y * random.uniform(1, 2, 3000))[:, None]
    x[:100], y[:100] = 0, False
    x[[104, 1504], 0] = 1e30
    assert not wrong(logistic(1), x, y)[400:].any()


@pytest.mark.parametrize(("scale", "offset"), [(1e6, 0), (1e-6, 0), (1, 100)])
def test_it_follows_a_change_of_unit_or_level(scale, offset):
    x, y = world()
    x[1000:] = x[1000:] * scale + offset
    assert wrong(logistic(3), x, y)[1200:].mean() < 0.07


@pytest.mark.parametrize("offset", [0, 2000, 1.7e9])
def test_a_late_feature_is_learned(offset):
    x, y = world(11_000)
    learner = Logistic(LogisticParams(), Setup())
    learner.grow(Shape(3, 2, 0))
    full = np.c_[np.ones(11_000), x[:, 1:], x[:, 0] + offset]
    learner.learn(Lesson(rows(full[:10_000, :3]), y[:10_000].astype(np.int64)))
    learner.grow(Shape(4, 2, 0))
    late = learner.learn(Lesson(rows(full[10_000:]), y[10_000:].astype(np.int64)))
    # It must add the new feature to what it knew: better than the best use of that one alone.
    alone = ((x[:, 0] > 0) != y)[10_200:].mean()
    assert (late.prediction != y[10_000:])[200:].mean() < 0.75 * alone


def test_classes_appear_one_by_one_and_a_late_one_is_learned():
    random = np.random.default_rng(5)
    y = np.r_[0, 1, random.integers(0, 2, 5000), 2, random.integers(0, 3, 300)]
    x = np.array([[0, 0], [6, 0], [3, 6]])[y] + random.normal(size=(len(y), 2))
    learner = logistic(2, classes=0)
    assert learner.predict(examples(learner, x[0])).prediction.tolist() == [-1]
    assert weights(learner).shape == (0, 3)
    for known, (start, stop) in enumerate([(0, 1), (1, 5002), (5002, len(y))]):
        before = learner.predict(examples(learner, x[start]))
        learner.grow(learner.shape._replace(choices=known + 1))
        after = learner.predict(examples(learner, x[start]))
        assert (after.scores[:, :known] == before.scores).all()
        assert (after.score is not None) == (known == 1)
        assert after.probabilities.sum() == pytest.approx(1)
        first = learner.learn(Lesson(examples(learner, x[start]), y[start : start + 1], known))
        assert first.prediction == before.prediction
        assert first.loss[0] == pytest.approx(log(start + 1))
        if stop > start + 1:
            mistakes = wrong(learner, x[start + 1 : stop], y[start + 1 : stop])
            assert mistakes[50:].mean() < 0.03


def test_a_late_label_is_charged_what_was_served():
    x, y = world(200)
    learner = logistic(3)
    wrong(learner, x[:5], y[:5])
    served = learner.predict(examples(learner, x[5]))
    wrong(learner, x[6:], y[6:])
    late = learner.learn(Lesson(examples(learner, x[5]), labelled(1), 2, served.tickets[0]))
    assert late.loss[0] == pytest.approx(-log(served.probabilities[0, 1]))
    learner.grow(learner.shape._replace(choices=3))
    late = learner.learn(Lesson(examples(learner, x[5]), labelled(2), 3, served.tickets[0]))
    assert late.loss[0] == pytest.approx(log(201))


def test_half_life_speeds_the_recovery_from_flipped_labels():
    x, _ = world(11_000)
    y = (x[:, 0] > 0) ^ (np.arange(11_000) >= 10_000)
    forgetful = wrong(logistic(3, half_life=200), x, y)[10_000:]
    assert forgetful[100:].mean() < 0.03
    assert 5 * forgetful.sum() < wrong(logistic(3), x, y)[10_000:].sum()


def test_the_weight_of_a_feature_no_longer_seen_fades():
    learner = logistic(2, half_life=50)
    wrong(learner, np.eye(2)[np.arange(100) % 2], np.arange(100) % 2)
    learned = weights(learner)[0]
    wrong(learner, np.tile([[0, 1], [0, 0]], (1000, 1)), np.tile([1, 0], 1000))
    assert learned < -1
    assert abs(weights(learner)[0]) < 1e-6


def test_an_explicit_zero_is_an_absent_entry():
    random = np.random.default_rng(6)
    x = np.c_[random.normal(size=(300, 40)) * (random.random((300, 40)) < 0.3), np.ones(300)]
    y = random.integers(0, 2, 300)
    explicit = Rows(np.arange(301) * 41, np.tile(np.arange(41, dtype=np.int32), 300), x.ravel())
    one, other = logistic(40, half_life=50), logistic(40, half_life=50)
    one.learn(Lesson(explicit, y))
    other.learn(Lesson(rows(x), y))
    assert bits(one) == bits(other)


@pytest.mark.parametrize("half_life", [None, 1, 1e30])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 5])
def test_wild_rounds_give_the_same_finite_bits_however_they_are_split(
    classes, intercept, half_life
):
    random = np.random.default_rng(7)
    x = wild(random, 300, 50) * (random.random((300, 50)) < np.linspace(0, 1, 50) ** 3)
    x[:, -1] = random.choice([5e-324, 1e-323], 300)
    y = random.integers(0, classes, 300)
    whole, single = (logistic(50, classes, intercept, half_life=half_life) for _ in range(2))
    mistakes, loss = wrong(whole, x, y), 0.0
    for t in range(300):
        made = single.predict(examples(single, x[t]))
        assert (made.prediction[0] != y[t]) == mistakes[t] == wrong(single, x[t], y[t])[0]
        loss -= made.tickets[0, y[t]]
        if t % 50 == 0:
            single = reloaded(single)
    assert bits(single) == bits(whole)
    assert whole.tally()[:2] == (mistakes.sum(), loss)
    assert np.isfinite(weights(whole)).all()
    assert_sound(whole)


def test_a_learner_with_no_columns_can_be_read_and_restored():
    learner = reloaded(logistic(0, classes=0, intercept=False))
    assert learner.tally()[:2] == (0, 0.0)
    assert weights(learner).size == 0


@pytest.mark.parametrize(("array", "at"), [("seats", (1, 0)), ("table", (0, 3)), ("table", (0, 5))])
def test_an_impossible_state_is_refused(array, at):
    learner = logistic(3)
    wrong(learner, *world(20))
    learner.state()[array][at] = 99
    with pytest.raises(ValueError, match=r"disagree|out of range"):
        reloaded(learner)
