"""The winner's test, the arms' intervals and the gain."""

from math import log

import numpy as np
import pytest
from scipy import stats

from regretless.learners.bandits.epsilon_greedy import EpsilonGreedy
from regretless.learners.bandits.thompson import Thompson
from regretless.learners.bandits.ucb1 import Ucb1
from regretless.learners.base import Shape
from regretless.numerics.means import mean_intervals
from regretless.reports.rewards import RewardReport
from regretless.reports.winner import TICKET_ARMS, WinnerTest, chances_to_keep
from tests.support.report_traffic import Traffic


def uniform(arms, seed=0):
    """Traffic that stays evenly split."""
    return Traffic(EpsilonGreedy, arms, seed, c=1e6)


def even_test(arms=2):
    test = WinnerTest(reward_range=(0, 1))
    test.grow(Shape(choices=arms))
    return test, chances_to_keep(np.arange(arms), np.full(arms, 1 / arms), 0, b"")


def test_one_bet_by_hand():
    test, _ = even_test()
    test.observe(
        0, 0.5, chances_to_keep(np.arange(2), np.array([0.25, 0.75]), 0, b""), silence=True
    )
    wealth = test.silent_wealth
    assert wealth[0, 1, -1] == pytest.approx(log(0.5 + 0.5 * 3 / (3 * 0.25 + 0.75)))
    assert wealth[1, 0, -1] == pytest.approx(log(0.5 + 0.5 / (3 * 0.75 + 0.25)))


def test_a_centred_bet_by_hand():
    test, _ = even_test()
    test.observe(0, 0.8, b"")
    test.observe(0, 0.4, chances_to_keep(np.arange(2), np.array([0.25, 0.75]), 0, b""))
    # In units of 0.8 the reward is half under the centre, and can be a quarter over or 1 under it.
    stake = 2 * 0.25 * 0.75
    assert test.wealth[0, 1, -1] == pytest.approx(log(1 - stake * 2 / (1 + stake / 0.25)))
    assert test.wealth[1, 0, -1] == pytest.approx(log(1 + stake * 2 / (1 + stake / 0.75)))


def test_a_winner_is_named_once_the_mean_wealth_reaches_arms_over_risk():
    odds = np.array([1.05, 1.1, 1.2, 1.4, 2, 3])
    needed = next(n for n in range(99) if np.mean((2 * odds / (odds + 1)) ** n) >= 2 / 0.05)
    test, chances = even_test()
    for _ in range(needed):
        assert test.winner(np.arange(2), silence=True) is None
        test.observe(1, 1.0, chances, silence=True)
    assert test.winner(np.arange(2), silence=True) == 1


def test_a_winner_outlasts_a_dip_but_not_a_reversal():
    test, chances = even_test()
    for arm, clicks, winner in [(0, 14, 0), (1, 3, 0), (0, 500, 0), (1, 500, None)]:
        for _ in range(clicks):
            test.observe(arm, 1.0, chances, silence=True)
            test.confirm()
        assert test.winner(np.arange(2), silence=True) == winner


def test_equal_arms_that_drift_under_a_shifting_policy_seldom_give_a_winner():
    rng, allowed, named = np.random.default_rng(0), np.arange(2), 0
    for _ in range(60):
        test, _ = even_test()
        for batch in range(20):
            chances = np.array([0.1 + 0.04 * batch, 0.9 - 0.04 * batch])
            kept = chances_to_keep(allowed, chances, 0, b"")
            for arm in rng.choice(2, rng.binomial(500, 0.01 + 0.004 * batch), p=chances).tolist():
                test.observe(arm, 1.0, kept, silence=True)
            if test.winner(allowed, silence=True) is not None:
                named += 1
                break
    assert named <= 3


def test_a_sampled_ticket_gives_the_pulled_arm_its_true_odds():
    rng, allowed = np.random.default_rng(0), np.arange(1000)
    chances = np.append([0.4, 0.03], np.full(998, 0.57 / 998))
    pulled, stated = np.zeros(2), np.zeros(2)
    for n, arm in enumerate(rng.choice(1000, 6000, p=chances).tolist()):
        kept = dict(np.frombuffer(chances_to_keep(allowed, chances, arm, b"%d" % n)).reshape(-1, 2))
        assert arm in kept and len(kept) <= TICKET_ARMS
        if 1 in kept:  # given that, the shares must still be the odds
            pulled += arm == 0, arm == 1
            stated += kept[0], kept[1]
    assert pulled == pytest.approx(stated, rel=0.15)


def test_a_winner_among_more_arms_than_can_be_paired():
    traffic, rates = Traffic(Thompson, 40, 0), np.append(np.full(39, 0.02), 0.9)
    chances = np.append(np.full(39, 0.5 / 39), 0.5)
    traffic.learner.distribution = lambda x, allowed: chances
    traffic.clicks(rates, 500)
    assert traffic.winner() is None
    traffic.clicks(rates, 3000)
    assert traffic.winner() == 39


def test_a_retired_arm_need_not_be_beaten_and_an_added_one_must_be():
    traffic = uniform(3)
    traffic.clicks([0.5, 0.5, 0.1], 1000)
    report = traffic.report
    assert [report.document(9, "abc", gone)["winner"] for gone in ([], [1])] == [None, "a"]
    report.set_arms(4)
    assert report.document(9, "abcd", [1])["winner"] is None


def test_rewards_sorted_by_arm_name_no_winner():
    traffic = uniform(2)
    traffic.clicks([0.3, 0.3], 2000, "by arm")
    assert traffic.winner() is None


def test_the_table_of_arms():
    traffic = uniform(3)
    rates = np.array([0.03, 0.04, 0.035])
    arms, pulls = traffic.pull(15_000)
    clicked = traffic.rng.random(len(arms)) < rates[arms]
    traffic.reward(pulls, clicked)
    table = traffic.report.document()["arms"]
    counts, clicks = np.bincount(arms), np.bincount(arms, clicked)
    draws = stats.beta.rvs(1 + clicks, 1 + counts - clicks, size=(40_000, 3), random_state=0)
    for row, rate, count, total in zip(table, rates, counts, clicks, strict=True):
        assert (row["pulls"], row["mean"]) == (count, pytest.approx(total / count))
        assert rate - 0.02 < row["interval"][0] < rate < row["interval"][1] < rate + 0.02
        assert row["chance_best"] == pytest.approx(np.mean(draws.argmax(1) == row["arm"]), abs=0.01)


def test_an_arms_interval_holds_at_every_reading():
    rewards = np.random.default_rng(0).beta(0.1, 2, (200, 1000))
    totals, squares = (np.cumsum(r, axis=1)[:, 9::50].ravel() for r in (rewards, rewards**2))
    pulls = np.tile(np.arange(10.0, 1000, 50), 200)
    low, high = mean_intervals(pulls, totals, squares, 0 * pulls, 0 * pulls).T
    missed = (low > 0.1 / 2.1) | (high < 0.1 / 2.1)
    assert missed.reshape(200, -1).any(axis=1).mean() <= 0.05


@pytest.mark.parametrize("expired", [False, True])
def test_when_only_clicks_are_reported(expired):
    traffic, rates = uniform(2), np.array([0.05, 0.2])
    arms, pulls = traffic.pull(2000)
    clicked = traffic.rng.random(2000) < rates[arms]
    traffic.reward(pulls, clicked, np.flatnonzero(clicked))
    for row in np.flatnonzero(~clicked) if expired else ():
        traffic.report.abandoned(pulls[row][0], pulls[row][2])
    document = traffic.report.document()
    assert document["winner"] == 1
    assert document["recent"]["gain"] is None
    assert all(row["interval"][0] < rates[row["arm"]] for row in document["arms"])
    said = " ".join(document["warnings"])
    assert "Every reward has been 1" in said
    assert ("the winner assumes" in said) != expired


def test_pulls_that_only_wait_their_turn_widen_nothing():
    traffic = uniform(2)
    traffic.clicks([0.1, 0.2], 500)
    before = traffic.report.document()
    traffic.pull(500)
    assert traffic.report.document() == before


def test_a_deterministic_bandit_has_intervals_but_no_gain_or_winner():
    traffic = Traffic(Ucb1, 2, 0)
    for _ in range(300):
        traffic.clicks([0.1, 0.9], 1)
    document = traffic.report.document()
    assert document["arms"][1]["interval"][0] > 0.8
    assert (document["winner"], document["lifetime"]["gain"]) == (None, None)


@pytest.mark.parametrize("most_weight", [None, 2.5])
@pytest.mark.parametrize("hidden", [0.0, 0.3])
def test_the_gain_holds_the_truth_though_the_rarer_arms_clicks_go_missing(most_weight, hidden):
    rng, report = np.random.default_rng(0), RewardReport(0, (10, 12), most_weight)
    for rare, click, hide in (rng.random((8000, 3)) < [0.2, 0.5, hidden]).tolist():
        ticket = report.issue(0.5 / (0.2 if rare else 0.8))
        if rare and click and hide:
            report.abandon(ticket)
        else:
            report.record(10 + 2 * (click or not rare), ticket)
    gain = report.document()["lifetime"]["gain"]
    truth = (0.8 * 12 + 0.2 * 11) - (12 + 11) / 2
    assert 0.15 < gain["interval"][0] < truth < gain["interval"][1] < 0.55
    assert hidden or gain["value"] == pytest.approx(truth, abs=0.03)


def test_a_report_on_ten_thousand_arms_is_small_and_so_are_its_tickets():
    traffic = uniform(10_000)
    _, pulls = traffic.pull(50)
    traffic.reward(pulls, np.ones(50))
    assert max(len(ticket) for *_, ticket in pulls) <= 34 * 8
    assert traffic.report.nbytes < 1_000_000


def test_a_policy_that_earns_less_than_uniform_choice_is_warned_of():
    report = RewardReport(0, (0, 1), 2.5)
    for rare in np.arange(500) % 5 == 0:  # only the arm with a chance of 0.2 pays
        report.record(float(rare), report.issue(0.5 / (0.2 if rare else 0.8)))
    (warning,) = report.document()["warnings"]
    assert "earned 0.3 a round less than the baseline" in warning


@pytest.mark.parametrize(("reward", "rounds"), [(1.0, 100), (0.0, 10_000)])
def test_rewards_that_never_differ_are_warned_of(reward, rounds):
    report = RewardReport()
    for _ in range(rounds - 1):
        report.record(reward)
    assert report.document()["warnings"] == []
    report.record(reward)
    assert f"All {rounds:,} rewards have been {reward:g}" in report.document()["warnings"][0]
