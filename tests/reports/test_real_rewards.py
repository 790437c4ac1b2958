"""`auto_bandit` and its winner, on rewards that are not clicks in a steady world."""

import numpy as np
import pytest

from regretless.learners.auto.auto_bandit.learner import AutoBandit
from regretless.learners.bandits.fence import Fence
from regretless.learners.bandits.ucb1 import Ucb1
from regretless.learners.base import Shape
from regretless.reports.winner import WinnerTest, chances_to_keep
from tests.support.report_traffic import Traffic


def play(traffic, batches, draw):
    """The share of the last arm in each batch of 250."""
    shares = []
    for _ in range(batches):
        arms, pulls = traffic.pull(250)
        traffic.reward(pulls, draw(arms))
        shares.append(np.mean(arms == traffic.allowed[-1]))
    return shares


def changes_and_shifts(traffic):
    model = traffic.learner.model()
    return model["changes"], model["shifts"]


def believed(traffic):
    return [arm["chance_best"] for arm in traffic.report.document()["arms"]]


@pytest.mark.parametrize("level", [0, 4, -1e6])
def test_the_test_takes_as_long_wherever_the_rewards_lie(level):
    traffic = Traffic(AutoBandit, 2, 0)
    play(traffic, 8, lambda arms: level + traffic.rng.normal(0.3 * arms))
    assert traffic.winner() == 1


@pytest.mark.parametrize(("batch", "outlier"), [(0, 1e5), (4, 1e5), (4, -1e5)])
def test_an_outlier_is_capped_and_the_report_says_so(batch, outlier):
    traffic, rates = Traffic(AutoBandit, 3, 0), np.array([0.05, 0.1, 0.2])
    for step in range(16):
        arms, pulls = traffic.pull(250)
        rewards = 1.0 * (traffic.rng.random(250) < rates[arms])
        if step == batch:
            rewards[np.argmax(arms == (0 if outlier > 0 else 2))] = outlier
        traffic.reward(pulls, rewards)
    document = traffic.report.document()
    assert (document["winner"], np.mean(arms == 2) > 0.8) == (2, True)
    assert "capped to between 0 and 1, as 1 lay" in document["basis"]


def test_a_rare_amount_that_keeps_coming_is_no_outlier():
    fence = Fence()
    fence.grow(Shape())
    capped = [fence.add(500.0 if n % 1000 == 999 else n % 2) for n in range(10_000)]
    assert capped[999::1000] == [1] * 7 + [500] * 3


@pytest.mark.parametrize("seed", range(3))
def test_an_arm_that_sells_seldom_and_dearly_is_found(seed):
    traffic, shares = Traffic(AutoBandit, 3, seed), []
    price, sells = np.array([5, 20, 200]), np.array([0.3, 0.1, 0.025])  # worth 1.5, 2 and 5
    for _ in range(16):
        arms, pulls = traffic.pull(300)
        traffic.reward(pulls, price[arms] * (traffic.rng.random(300) < sells[arms]))
        shares.append(np.mean(arms == 2))
    assert np.mean(shares[-4:]) > 0.7
    assert traffic.winner() in (None, 2)


def test_a_winner_under_caps_goes_when_they_are_lifted():
    traffic, shown = Traffic(AutoBandit, 2, 0), np.random.default_rng(1).integers(2, size=7000)
    traffic.log(shown, traffic.rng.random(7000) < np.where(shown, 0.2, 0.6), [0.5] * 7000)
    for jackpots, winner in ((7, 0), (1, None)):
        traffic.log(np.ones(jackpots, int), [500] * jackpots, [0.5] * jackpots)
        assert traffic.winner() == winner


def test_a_quick_arm_that_often_times_out_is_no_winner():
    """The first takes 150 ms, but 30 s in one call of 100, so 450 on average. The second, 200."""
    traffic, shown = Traffic(AutoBandit, 2, 0), np.random.default_rng(1).integers(2, size=2000)
    taken = np.where(shown, 200, 150) * traffic.rng.lognormal(0, 0.2, 2000)
    taken[np.flatnonzero(shown == 0)[30::100]] = 30_000
    for rows in np.split(np.arange(2000), 20):
        traffic.log(shown[rows], -taken[rows], [0.5] * 100)
        assert traffic.winner() != 0


@pytest.mark.parametrize("spell", ["outage", "wild amounts"])
def test_a_spell_of_extreme_rewards_is_got_over(spell):
    traffic, shares = Traffic(AutoBandit, 3, 0), []
    for step in range(32):
        arms, pulls = traffic.pull(250)
        if spell == "outage":
            rewards = -np.take([260, 240, 190], arms) * traffic.rng.lognormal(0, 0.3, 250)
            rewards *= 50 if step == 4 else 1
        else:
            rewards = 1.0 * (traffic.rng.random(250) < np.take([0.05, 0.1, 0.2], arms))
            rewards[::20] += 1e4 * (step == 4)
        traffic.reward(pulls, rewards)
        shares.append(np.mean(arms == 2))
    assert (traffic.winner(), np.mean(shares[-4:]) > 0.85) == (2, True)
    assert "as some lay far beyond" in traffic.report.document()["basis"]


def test_spells_that_recur_come_to_count_in_full():
    fence = Fence()
    fence.grow(Shape())
    capped = [fence.add(500.0 if n % 3000 >= 2980 else n % 2) for n in range(12_000)]
    assert (capped[2980::3000], fence.lapses) == ([1, 1, 500, 500], 1)


@pytest.mark.parametrize(("rivals", "share"), [(10, 0.157), (320, 0.015)])
def test_hundreds_of_barely_tried_rivals_take_little_from_a_clear_leader(rivals, share):
    """Their share is 15% and a little more, times 32 over their number if that is less."""
    learner = Traffic(AutoBandit, rivals + 1, 0).learner
    learner.beliefs[:] = np.array([[1.0], [100.0]])
    learner.beliefs[:, 0] = 1_000, 9_000
    leader = learner.distribution(None, np.arange(rivals + 1))[0]
    assert leader == pytest.approx(0.95 * (1 - share) + 0.05 / (rivals + 1), abs=0.002)


def test_a_declared_range_is_never_capped():
    traffic = Traffic(AutoBandit, 2, 0, reward_range=[0.0, 1e5])
    traffic.log(np.arange(200) % 2, [0, 0, 1, 1] * 49 + [0, 0, 1, 1e5], np.full(200, 0.5))
    assert "capped" not in traffic.report.document()["basis"]
    assert traffic.learner.arm_table()["recent_mean"][1] > 500


@pytest.mark.slow
def test_a_shared_fall_moves_no_traffic_and_a_swap_does():
    traffic = Traffic(AutoBandit, 2, 0)
    for _ in range(12):
        traffic.clicks([0.2, 0.3], 250)
    assert np.mean([traffic.clicks([0.04, 0.06], 250) for _ in range(24)]) > 0.75
    assert changes_and_shifts(traffic) == (0, 1)
    assert traffic.learner.arm_table()["recent_mean"] == pytest.approx([0.04, 0.06], abs=0.01)
    shares = [traffic.clicks([0.12, 0.03], 250).mean() for _ in range(24)]
    assert np.mean(shares[-8:]) < 0.25


@pytest.mark.parametrize("reporting", ["clicks first", "by arm"])
@pytest.mark.slow
def test_rewards_in_sorted_bursts_teach_as_much_and_are_no_change(reporting):
    traffic = Traffic(AutoBandit, 2, 0)
    shares = [traffic.clicks([0.1, 0.15], 500, reporting).mean() for _ in range(16)]
    assert (np.mean(shares[-4:]) > 0.7, traffic.winner()) == (True, 1)
    assert changes_and_shifts(traffic) == (0, 0)


def test_rising_ratings_that_come_sorted_by_arm_favour_neither():
    traffic = Traffic(AutoBandit, 2, 0)
    for batch in range(10):
        arms, pulls = traffic.pull(500)
        ratings = traffic.rng.normal(5 + batch / 2, 1, 500)
        traffic.reward(pulls, ratings, arms.argsort(kind="stable"))
        assert traffic.winner() is None


def test_ratings_that_come_in_any_order_name_a_winner_as_soon():
    traffic = Traffic(AutoBandit, 2, 0)
    for _ in range(4):
        arms, pulls = traffic.pull(500)
        ratings = traffic.rng.normal(4 + 0.3 * arms).round().clip(1, 5)
        traffic.reward(pulls, ratings, traffic.rng.permutation(500))
    assert traffic.winner() == 1


def test_where_only_orders_are_reported_their_number_counts_as_well_as_their_size():
    traffic = Traffic(AutoBandit, 2, 0)
    arms, pulls = traffic.pull(4000)
    ordered = traffic.rng.random(4000) < np.where(arms, 0.3, 0.1)
    sizes = traffic.rng.normal(np.where(arms, 20, 25))
    traffic.reward(pulls, sizes, np.flatnonzero(ordered))
    assert traffic.winner() == 1
    assert "count as paying nothing" in traffic.report.document()["basis"]


@pytest.mark.parametrize("arms", [2, 20])
@pytest.mark.slow
def test_bets_are_fair_when_contexts_move_the_probabilities(arms):
    """Arms 0 and 1 have the same average, but arm 0 wins in the segment that mixes them most."""
    rng, allowed = np.random.default_rng(0), np.arange(arms)
    floored, naive = WinnerTest((0, 1)), WinnerTest((0, 1))
    for test in (floored, naive):
        test.grow(Shape(choices=arms))
    for n in range(4000):
        mixed = n % 2
        chances = np.full(arms, 0.1 / arms)
        chances[:2] += (0.45, 0.45) if mixed else (0.0, 0.9)
        arm = int(np.searchsorted(chances.cumsum(), rng.random()))
        reward = float(rng.random() < (0.8 if (arm == 0) == mixed else 0.2))
        for test, floor in ((floored, 0.1 / arms), (naive, None)):
            test.observe(arm, reward, chances_to_keep(allowed, chances, arm, b"%d" % n, floor))
    assert (floored.winner(allowed[:2]), naive.winner(allowed[:2])) == (None, 0)


def logged_test(arms=3, count=3000):
    rng, chances = np.random.default_rng(0), np.array([0.5, 0.2, 0.3])
    shown = rng.choice(arms, count, p=chances)
    return shown, rng.random(count) < np.array([0.05, 0.05, 0.15])[shown], chances[shown]


@pytest.mark.parametrize("algorithm", [AutoBandit, Ucb1])
def test_a_log_is_evidence_only_with_its_probabilities(algorithm):
    shown, clicked, chances = logged_test()
    randomised, unknown = Traffic(algorithm, 3, 0), Traffic(algorithm, 3, 0)
    randomised.log(shown, clicked, chances)
    unknown.log(shown, clicked)
    assert (randomised.winner(), unknown.winner()) == (2, None)
    assert "rests on the probabilities given for 3,000" in randomised.report.document()["basis"]


def test_a_log_that_all_but_hides_an_arm_from_a_segment_names_no_winner():
    """Both arms pay 0.5 overall, but the first is only ever seen where it pays 0.9."""
    traffic = Traffic(AutoBandit, 2, 0)
    chance = traffic.rng.choice([0.5, 1e-5], 3000)  # of the first arm
    shown = 1 * (traffic.rng.random(3000) >= chance)
    paid = traffic.rng.random(3000) < np.where(shown, 0.5, np.where(chance == 0.5, 0.9, 0.1))
    traffic.log(shown, paid, np.where(shown, 1 - chance, chance))
    assert traffic.winner() is None


def test_a_log_sorted_by_arm_and_reward_teaches_but_is_no_evidence():
    shown, clicked, chances = logged_test()
    order, traffic = np.lexsort((clicked, shown)), Traffic(AutoBandit, 3, 0)
    traffic.log(shown[order], clicked[order], chances[order])
    assert (traffic.winner(), believed(traffic)[2] > 0.99) == (None, True)
    assert "not sorted by arm" in " ".join(traffic.report.document()["warnings"])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("files", [1, 2])
def test_a_log_sorted_by_amount_names_no_winner_between_equal_arms(sign, files):
    """Both are worth 6: one sells three times as often, for a third as much."""
    traffic = Traffic(AutoBandit, 2, 0)
    for _ in range(files):
        shown = traffic.rng.integers(0, 2, 4000)
        sold = traffic.rng.random(4000) < np.where(shown, 0.1, 0.3)
        paid = sold * traffic.rng.gamma(4, np.where(shown, 15, 5))
        order = np.argsort(sign * paid, kind="stable")
        traffic.log(shown[order], paid[order], [0.5] * 4000)
        document = traffic.report.document()
        assert document["winner"] is None
        assert "not sorted by arm or reward" in " ".join(document["warnings"])


def confounded_log(rng, count=6000):
    """The arms are worth 0.35 and 0.25, but the second is mostly shown to those who click most."""
    keen = rng.random(count) < 0.5
    chance = np.where(keen, 0.9, 0.1)
    shown = 1 * (rng.random(count) < chance)
    clicked = rng.random(count) < np.where(keen, 0.55, 0.15) - 0.1 * shown
    return shown, clicked, np.where(shown, chance, 1 - chance)


@pytest.mark.parametrize("algorithm", [AutoBandit, Ucb1])
def test_a_logs_means_and_intervals_allow_for_its_probabilities(algorithm):
    traffic = Traffic(algorithm, 2, 0)
    shown, clicked, chances = confounded_log(traffic.rng)
    traffic.log(shown, clicked, chances)
    arms = traffic.report.document()["arms"]
    for arm, truth in zip(arms, (0.35, 0.25), strict=True):
        own = shown == arm["arm"]
        assert arm["mean"] == pytest.approx(np.average(clicked[own], weights=1 / chances[own]))
        assert truth - 0.12 < arm["interval"][0] < truth < arm["interval"][1] < truth + 0.12
    assert arms[0]["chance_best"] > 0.9


def test_a_log_without_probabilities_narrows_no_interval():
    traffic = Traffic(AutoBandit, 2, 0)
    traffic.log(*confounded_log(traffic.rng, 2000)[:2])
    document = traffic.report.document()
    assert [arm["interval"] for arm in document["arms"]] == [[0, 1]] * 2
    assert "biased sample" in document["basis"]
    for _ in range(8):
        traffic.clicks([0.35, 0.25], 250)
    low, high = traffic.report.document()["arms"][0]["interval"]
    assert 0.2 < low < 0.35 < high < 0.5


@pytest.mark.slow
def test_live_pulls_soon_outweigh_a_biased_log():
    traffic, shown = Traffic(AutoBandit, 2, 0), np.arange(20_000) % 2
    traffic.log(shown, traffic.rng.random(20_000) < np.where(shown, 0.1, 0.13))
    assert 0.5 < believed(traffic)[0] < 0.95
    shares = [traffic.clicks([0.1, 0.13], 250).mean() for _ in range(24)]
    assert np.mean(shares[-8:]) > 0.7
