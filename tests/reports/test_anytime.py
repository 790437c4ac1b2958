from math import log

import numpy as np
import pytest

from regretless.numerics.anytime import interval, lower_bound


def test_with_no_spread_the_largest_bet_is_best():
    assert lower_bound(0.0, 0.0, 1.0, 0.05) == pytest.approx(-2 * log(1 / (0.05 * 0.09)))


def test_the_bounds_follow_the_units():
    low, high = interval(30, 200, 3, 1)
    assert interval(3000, 2e6, 300, 100) == pytest.approx((100 * low, 100 * high))


@pytest.mark.parametrize("squares", [1e3, 1e6, 1e12])
def test_the_width_stays_near_the_root_of_the_squares(squares):
    assert 1.96 < interval(0, squares, 1, 1)[1] / squares**0.5 < 4.6


def test_it_holds_at_every_reading_while_the_mean_moves():
    rng = np.random.default_rng(0)
    chance = np.linspace(0.02, 0.3, 2000)
    truth, missed = np.cumsum(chance)[::20], 0
    for _ in range(100):
        clicks = np.cumsum(rng.random(2000) < chance)[::20]
        low, high = np.array([interval(total, total, 1, 1) for total in clicks]).T
        missed += ((truth < low) | (truth > high)).any()
    assert missed <= 5
