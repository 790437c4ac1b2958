"""What the ranker learns to show, played without a session. Each world's best choice is known."""

import numpy as np
import pytest
from pytest import approx

from regretless.features.config import Features
from regretless.features.offers import OfferReader
from regretless.learners.auto.auto_ranker.exposure import Exposure
from regretless.learners.auto.auto_ranker.learner import AutoRanker, AutoRankerParams
from regretless.learners.base import Setup, Shape
from regretless.limits import UNLIMITED


class Game:
    def __init__(self, items, seed=0):
        self.ranker, self.rng = AutoRanker(AutoRankerParams(), Setup()), np.random.default_rng(seed)
        self.ranker.grow(Shape())
        self.reader = OfferReader(Features())
        self.items = self.reader.candidates([{"id": item} for item in range(items)], 0, UNLIMITED)

    def offer(self, x=None):
        return self.reader.offer(x, [], self.items, 0)

    def offer_of(self, ids):
        candidates = self.reader.candidates([{"id": one} for one in ids], 0, UNLIMITED)
        return self.reader.offer(None, [], candidates, 0)

    def play(self, contexts, pay):
        """The items shown. `pay(round, item)` is the reward, and is learned at once."""
        shown = []
        for turn, x in enumerate(contexts):
            offer = self.offer(x)
            chances = self.ranker.predict(offer)[1]
            item = int(chances.cumsum().searchsorted(self.rng.random() * chances.sum()))
            reward = float(pay(turn, item))
            self.ranker.learn(offer, [item], [reward], 0.0, self.ranker.issue(0.0, 1))
            shown.append(item)
        return np.array(shown)


# In each, the second item has the higher mean, which is given, and the first tempts in some way.
AMOUNTS = {
    "rare and large": (4, lambda r, k: [5, 100][k] * (r.random() < [0.3, 0.04][k])),
    "a long tail": (20, lambda r, k: [12, 20][k] * r.lognormal(-k * 1.125, k * 1.5)),
    "refunds": (
        7,
        lambda r, k: 50 * r.choice([1, -1, 0], p=[[0.4, 0.45, 0.15], [0.15, 0.01, 0.84]][k]),
    ),
    "latencies": (-160, lambda r, k: -[200, 160][k] * r.lognormal(-0.125, 0.5)),
    "far from 0": (1e6 + 1, lambda r, k: 1e6 + k + r.normal()),
}


@pytest.mark.parametrize("world", AMOUNTS)
@pytest.mark.slow
def test_it_shows_the_highest_mean_and_scores_it_truly(world):
    (mean, pay), game = AMOUNTS[world], Game(2)
    shown = game.play([None] * 2500, lambda _, item: pay(game.rng, item))
    assert shown[1500:].mean() > 0.85
    assert game.ranker.predict(game.offer())[0][1] == approx(mean, abs=min(abs(mean) / 4, 10))


def test_one_wild_reward_is_outlived():
    game = Game(3)

    def pay(turn, item):
        sold = game.rng.random() < [0.1, 0.1, 0.3][item]
        return 1e9 if turn == 5 else sold * game.rng.gamma(4, 10)

    assert np.mean(game.play([None] * 2500, pay)[1500:] == 2) > 0.75


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_a_segment_s_favourite_is_found_behind_a_popular_item(seed):
    game, segments = Game(8, seed), np.arange(3000) % 4
    rates = np.full((4, 8), 0.05)
    rates[:, 0], rates[range(4), range(4, 8)] = 0.2, 0.4
    contexts = [{"segment": f"s{segment}"} for segment in segments]
    shown = game.play(contexts, lambda t, item: game.rng.random() < rates[segments[t], item])
    assert np.mean(shown[2000:] == 4 + segments[2000:]) > 0.8


@pytest.mark.parametrize("sent", [int, float, lambda user: [user]], ids=["int", "float", "list"])
def test_an_id_that_is_a_number_is_learned_from(sent):
    game = Game(4)
    favourites, users = game.rng.integers(4, size=30), game.rng.integers(30, size=800)
    contexts = [{"user": sent(1000 + int(user))} for user in users]
    shown = game.play(contexts, lambda turn, item: item == favourites[users[turn]])
    assert np.mean((shown == favourites[users])[500:]) > 0.85


def test_the_difference_of_two_numbers_that_move_together_is_learned():
    game = Game(2)
    levels, margins = game.rng.normal(size=(2, 1200))
    contexts = [
        {"a": a, "b": a + d / 8} for a, d in zip(levels.tolist(), margins.tolist(), strict=True)
    ]
    shown = game.play(contexts, lambda turn, item: item == (margins[turn] > 0))
    assert np.mean((shown == (margins > 0))[700:]) > 0.9


def test_exposure_is_a_candidate_s_rate_since_it_was_first_offered():
    game, exposure = Game(1), Exposure()
    exposure.grow(Shape())
    for ids in ("ab", "ac", "c", "ab"):  # a lone candidate is not counted
        exposure.observe(game.offer_of(ids))
    rates = np.log([3 / 3, 2 / 3, 1 / 2])
    assert exposure.relative(game.offer_of("abcd")) == approx([*(rates - rates.mean()), 0])


@pytest.mark.parametrize("often_pays", [True, False])
def test_an_item_never_shown_is_judged_by_how_often_it_is_offered(often_pays):
    game = Game(1)
    for turn in range(600):
        often, seldom = f"often-{turn // 10}", f"seldom-{turn % 40}-{turn // 200}"
        unshown = ["common", *["rare"] * (turn % 30 == 0)]
        rewards = [float(often_pays), float(not often_pays)]
        offer = game.offer_of([often, seldom, *unshown])
        game.ranker.learn_elsewhere(offer, [turn % 2], [rewards[turn % 2]], randomised=True)
    common, rare = game.ranker.predict(game.offer_of(["common", "rare"]))[0]
    assert (common - rare) * (1 if often_pays else -1) > 0.3


def test_a_fall_in_every_rate_does_not_wipe_what_is_known():
    game = Game(5)
    favourites, users = game.rng.integers(5, size=20), game.rng.integers(20, size=3000)

    def pay(turn, item):
        rate = 0.7 if item == favourites[users[turn]] else 0.05
        return game.rng.random() < rate * (0.4 if turn > 2000 else 1)

    shown = game.play([{"user": f"u{user}"} for user in users], pay)
    assert np.mean((shown == favourites[users])[2000:]) > 0.85
