"""The ranker's probabilities, intervals and learning, through its session."""

import random
from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from pytest import approx

from regretless.learners.auto.auto_ranker import model
from regretless.learners.auto.auto_ranker.regret import BaselineRegret
from regretless.learners.auto.auto_ranker.slates import fill
from regretless.learners.base import Shape

OFFER = [{"id": name} for name in "abcd"]


def play(session, requests, reward, slots=1):
    """One batch of rounds. `reward(x, candidate)` is what each slot pays."""
    xs, offers = zip(*requests, strict=True)
    ranked = session.post("rank/batch", x=xs, candidates=offers, slots=[slots] * len(xs))
    rewards = [
        [reward(x, next(c for c in offer if c["id"] == one["id"])) for one in slate]
        for x, offer, slate in zip(xs, offers, ranked["ranking"], strict=True)
    ]
    session.post("reward/batch", id=ranked["id"], rewards=rewards)
    return np.array(rewards)


@pytest.mark.parametrize(("of_baseline", "share"), [(0.9, 0.05), (0.6, 0.025), (0.1, 0.015)])
def test_the_baseline_is_shown_more_where_that_costs_less(of_baseline, share):
    scores, first = np.array([[of_baseline, 1.0]]), np.zeros(1, np.int64)
    chances = fill(scores, scores, 0.0, first, np.zeros((0, 0)), np.zeros(1), first.copy())
    assert chances[0, 0] == approx(share + (0.01 + 0.0025) / 2)


@pytest.mark.slow
def test_stated_probabilities_are_the_frequencies_in_every_slot(app):
    session, draws = app.create("s", "auto_ranker", seed=1), 3000
    play(session, [(None, OFFER)] * 6, lambda _, one: float(one["id"] in "bc"), slots=2)
    slates = session.post("rank/batch", candidates=[OFFER] * draws, slots=[2] * draws)["ranking"]
    stated = {(a["id"], b["id"]): a["probability"] * b["probability"] for a, b in slates}
    counts = Counter((a["id"], b["id"]) for a, b in slates)
    assert sum(stated.values()) == approx(1, abs=0.005)
    assert stated["a", "b"] >= 0.015  # the order sent
    assert min(stated.values()) >= 0.01 / 12  # uniform choice
    for slate in permutations("abcd", 2):
        expected = draws * stated.get(slate, 0.01 / 12)
        assert abs(counts[slate] - expected) <= 4 * expected**0.5 + 1


def test_a_new_item_is_judged_by_its_features_against_the_context(app):
    session, rng = app.create("s", "auto_ranker", seed=1), np.random.default_rng(0)

    def request():
        vectors = (1000 + 50 * rng.normal(size=(6, 4))).round().tolist()
        offer = [{"id": int(rng.integers(2**40)), "x": {"vector": v}} for v in vectors[1:]]
        return {"taste": vectors[0]}, offer

    def liked(x, one):
        return 250.0 * float(
            (np.array(x["taste"]) - 1000) @ (np.array(one["x"]["vector"]) - 1000) > 0
        )

    paid = [play(session, [request() for _ in range(50)], liked) for _ in range(6)]
    assert np.mean(paid[-2:]) > 0.85 * 250  # half are liked, and 31 offers in 32 hold one
    assert session.counter["regret"] < 0


@pytest.mark.slow
def test_it_follows_a_change_of_taste(app):
    session = app.create("s", "auto_ranker", seed=1)
    for favourite in "ad":
        for _ in range(12):
            paid = play(session, [(None, OFFER)] * 25, lambda _, c, f=favourite: 1 * (c["id"] == f))
        assert paid.mean() > 0.8


@pytest.mark.slow
def test_candidates_come_and_go_in_a_table_of_fixed_size(app, monkeypatch):
    monkeypatch.setattr(model, "_MOST_WEIGHTS", 256)
    session, fresh = app.create("s", "auto_ranker", seed=1), iter(range(10**6))

    def request():
        return None, [{"id": next(fresh), "x": {"kind": kind}} for kind in "xyz"]

    for _ in range(8):
        paid = play(
            session, [request() for _ in range(100)], lambda _, c: 1 * (c["x"]["kind"] == "z")
        )
    assert session.get("model")["weights_held"] <= 256
    assert paid.mean() > 0.9


@pytest.mark.parametrize("lead", [0, 0.3])
def test_the_interval_on_regret_holds_at_all_times_and_narrows(lead):
    """The baseline is shown in a tenth of rounds, and pays `lead` less than the other slate."""
    rng, missed, rounds = random.Random(0), 0, 2000
    for _ in range(20):
        regret, truth, covered = BaselineRegret(10), 0.0, True
        regret.grow(Shape())
        for turn in range(1, rounds + 1):
            weight = 10.0 * (rng.random() < 0.1)
            reward = float(rng.random() < 0.3 + lead * (not weight))
            regret.settle([reward], weight, regret.issue(weight, 1))
            truth -= 0.9 * lead
            if turn % 100 == 0:
                low, high = regret.estimate(0, 1)[1]
                covered &= low <= truth <= high
        missed += not covered
        # A term is 9 with chance 0.03, and -1 where the other slate pays. A fixed-sample
        # interval would be 3.92 deviations wide, and one that says nothing over 50.
        deviation = (rounds * (81 * 0.03 + 0.9 * (0.3 + lead))) ** 0.5
        assert high - low < 9 * deviation
        assert high < 0 or not lead
    assert missed <= 1


def test_an_empty_string_is_a_category(app):
    session = app.create("s", "auto_ranker", seed=1)
    requests = [({"from": source, "tags": [""]}, OFFER) for source in ("", "mail") * 25]
    for _ in range(6):
        paid = play(session, requests, lambda x, one: 1 * (one["id"] == "cd"[not x["from"]]))
    assert min(paid[0::2].mean(), paid[1::2].mean()) > 0.7


def test_tags_in_common_are_found_among_many(app):
    session, fresh = app.create("s", "auto_ranker", seed=1), map(str, range(10**6))

    def request():
        tags = [[next(fresh) for _ in range(20)] for _ in range(4)]
        offer = [{"id": next(fresh), "x": {"tags": own}} for own in tags[1:]]
        return {"seen": tags[0] + tags[3][10:]}, offer

    for _ in range(4):
        requests = [request() for _ in range(40)]
        paid = play(session, requests, lambda x, one: 1 * (one["x"]["tags"][-1] in x["seen"]))
    assert paid.mean() > 0.8


def test_a_deferred_ranking_teaches_only_once_it_is_activated(app):
    feedback = {"default_reward": 0, "wait_seconds": 60, "rewards": "sum"}
    session = app.create("s", "auto_ranker", feedback=feedback)
    for name in ("shown", "hidden"):
        session.post("rank", id=name, candidates=OFFER, slots=2, defer=True)
        session.post("reward", id=name, reward=2, slot=1)
        session.post("reward", id=name, reward=3, slot=1)
    session.post("activate", id="shown")
    app.clock.now += 61
    (learned,) = session.get("rounds")["rounds"]
    assert (learned["id"], learned["rewards"]) == ("shown", [0, 5])
    assert session.counter["expired"] == 1


def test_evaluate_finds_the_value_of_the_baseline_and_of_other_policies(app):
    session, value = app.create("s", "auto_ranker", seed=2), {"a": 1, "b": 0, "c": 2, "d": 4}
    play(session, [(None, OFFER)] * 600, lambda _, one: value[one["id"]], slots=2)
    app.create("untrained", "auto_ranker")
    for policy, truth, within in (
        ({"type": "baseline"}, 1 + 0, 1e-9),  # its one slate always pays the same
        ({"type": "uniform"}, 2 * 7 / 4, 0.3),
        ({"type": "session", "name": "untrained"}, 2 * 7 / 4, 0.3),
    ):
        estimate = session.post("evaluate", policy=policy)["snips"]
        assert estimate["value"] == approx(truth, abs=within)
        assert 0 <= estimate["interval"][0] <= truth <= estimate["interval"][1] <= 8
    assert "no arms" in session.refusal("evaluate", policy={"type": "arm", "arm": 0})["detail"]
