from math import log, sqrt

import numpy as np
import pytest

from regretless.learners.experts.hedge import Hedge
from regretless.learners.kinds import Lesson
from tests.support.needs import shared_data
from tests.support.teaching import assert_sound, bits, build, reloaded, rows, weights, wild

LOSSES = {"squared": np.square, "absolute": np.abs}


def hedge(experts, **params):
    return build(Hedge, experts, None, **params)


def reveal(learner, forecasts, y, ticket=None):
    return learner.learn(Lesson(rows(forecasts), np.array(y, np.float64, ndmin=1), 0, ticket))


def plain_adahedge(losses):
    """The weights played in each round, and Q."""
    totals, gap, played = np.zeros(losses.shape[1]), 0.0, []
    for loss in losses:
        if gap == 0:
            p = (totals == totals.min()) / (totals == totals.min()).sum()
            mix = (totals + loss).min() - totals.min()
        else:
            eta = log(len(totals)) / gap
            p = np.exp(-eta * (totals - totals.min()))
            p /= p.sum()
            mix = -log(p @ np.exp(-eta * loss)) / eta
        played.append(p)
        totals, gap = totals + loss, gap + p @ loss - mix
    return np.array(played), gap


def test_two_rounds_by_hand():
    # The losses are 0 and 4, so Q = 2 and the weights stand as 1 to exp(-4 ln 2 / 2).
    learner = hedge(2)
    assert reveal(learner, [0, 2], 0).prediction.tolist() == [1]
    assert weights(learner) == pytest.approx([0.8, 0.2])
    assert (learner.tally().regret, learner.tally().bound) == (1, 4)
    # Losses sent directly: p.l = 1.6, and the mix loss is -2 log2(0.8 / 2 + 0.2).
    assert learner.step(np.array([2.0, 0.0]), None) == pytest.approx(1.6)
    assert learner.tally().regret == pytest.approx(2.6 - 2)
    assert learner.tally().bound == pytest.approx(2 * (2 + 1.6 + 2 * np.log2(0.6)))
    assert weights(learner, "expert_losses").tolist() == [2, 4]


@pytest.mark.parametrize("loss", LOSSES)
def test_the_five_pollsters_match_a_direct_calculation(loss):
    table = np.loadtxt(shared_data("trump_approval.csv"), delimiter=",", skiprows=1)
    y, polls = table[:, 1], table[:, 2:]
    losses = LOSSES[loss](polls - y[:, None])
    played, gap = plain_adahedge(losses)
    blend = (played * polls).sum(axis=1)
    learner = hedge(5, loss=loss)
    assert reveal(learner, polls, y).prediction == pytest.approx(blend)
    tally = learner.tally()
    assert tally.regret == pytest.approx(LOSSES[loss](blend - y).sum() - losses.sum(axis=0).min())
    assert tally.bound == pytest.approx(2 * gap)
    assert (tally.regret_kind, tally.bound_status) == ("exact", "proved")


@pytest.mark.parametrize("scale", [1e-140, 1e29])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_scale_does_not_change_the_weights(loss, scale):
    forecasts = np.random.default_rng(0).normal(size=(100, 3)) * [1, 1.1, 1.2]
    one, other = hedge(3, loss=loss), hedge(3, loss=loss)
    reveal(one, forecasts, np.zeros(100))
    reveal(other, forecasts * scale, np.zeros(100))
    assert weights(other) == pytest.approx(weights(one))


@pytest.mark.parametrize("experts", [1, 2, 10])
def test_the_bound_holds_when_the_favourite_always_loses(experts):
    learner = hedge(experts)
    for t in range(1, 500):
        learner.step(np.eye(experts)[learner.point().argmax()], None)
        assert_sound(learner)
        assert learner.tally().bound <= sqrt(t * log(experts)) + 4 / 3 * log(experts) + 2


def test_late_feedback_is_charged_as_served_and_the_bound_pays_the_drift():
    learner, prompt = hedge(2), hedge(2)
    ticket, point = learner.predict(rows([0, 2])).tickets[0], learner.point()
    for _ in range(50):
        assert reveal(learner, [0, 2], 0, ticket).loss.tolist() == [1]
        assert learner.step(np.array([0.0, 4.0]), point) == 2
        reveal(prompt, [0, 2], 0)
        prompt.step(np.array([0.0, 4.0]), None)
    tally = learner.tally()
    assert tally.regret == 150 > prompt.tally().bound
    assert tally.delay_penalty == pytest.approx(150 - prompt.tally().loss)
    assert tally.bound == pytest.approx(prompt.tally().bound + tally.delay_penalty)


def test_the_bound_covers_the_rounding_of_large_forecasts():
    random = np.random.default_rng(1)
    learner = hedge(7)
    for _ in range(200):
        reveal(learner, 1e30 - np.spacing(1e30) * random.integers(0, 2, 7), 1e30)
        assert_sound(learner)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("loss", LOSSES)
def test_wild_rounds_give_the_same_finite_bits_however_they_are_split(loss, seed):
    random = np.random.default_rng(seed)
    forecasts, y = wild(random, 60, 4), wild(random, 60)
    whole, single = hedge(4, loss=loss), hedge(4, loss=loss)
    predictions = reveal(whole, forecasts, y).prediction
    for t in range(60):
        assert single.predict(rows(forecasts[t])).prediction[0] == predictions[t]
        reveal(single, forecasts[t], y[t])
        assert_sound(single)
        single = reloaded(single)
    assert bits(single) == bits(whole)
    for losses in wild(random, 60, 4):
        single.step(losses, None)
        assert_sound(single)


def test_before_the_experts_are_known():
    learner = reloaded(hedge(0))
    assert (learner.tally().regret, learner.tally().bound) == (0, 0)
    assert weights(learner).size == 0
