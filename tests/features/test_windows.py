"""Window features, against a direct calculation, and within their memory."""

from math import expm1, log1p

import numpy as np
import pandas as pd
import pytest

from regretless.errors import Invalid
from regretless.features.config import Features, Window
from regretless.features.windows import MOST_ENTRIES, Reader, Windows
from regretless.limits import MIB, Limits

LONG_AGO = log1p(10 * 365 * 86_400)
HOURLY = Window("card", "1h", ("amount",))


class Fed:
    def __init__(self, *windows, clock="at", **settings):
        self.features = Features(windows=windows, clock=clock, **settings)
        self.windows = Windows(self.features)

    def join(self, events, joins=True):
        reader = Reader(self.windows, self.features, Limits())
        served = [reader.read(x, 0.0, row, joins=joins) for row, x in enumerate(events)]
        reader.commit()
        return served

    def state(self):
        return {name: values.tolist() for name, values in self.windows.dump().items()}


def random_events(seed, count, most_late):
    """On a grid of minutes, so that many times tie and many lie exactly on the edge of a span."""
    rng = np.random.default_rng(seed)
    minutes = rng.integers(0, 3, count).cumsum()
    minutes -= rng.integers(0, most_late + 1, count) * (rng.random(count) < 0.3)
    return pd.DataFrame(
        {
            "at": 1_700_000_000 + 60 * minutes,
            "card": rng.choice(["a", "b", "c", "rare"], count, p=[0.6, 0.3, 0.09, 0.01]),
            "amount": np.where(rng.random(count) < 0.1, np.nan, rng.lognormal(3, 1, count)),
        }
    )


def as_events(table):
    return table.astype(object).where(table.notna(), None).to_dict("records")


@pytest.mark.parametrize("seed", range(3))
def test_features_equal_a_direct_calculation_with_ties_and_late_arrivals(seed):
    table = random_events(seed, 900, most_late=60)
    served = pd.DataFrame(Fed(HOURLY, Window("card", "6h")).join(as_events(table)), dtype=float)
    pairs = table.reset_index().merge(table.reset_index(), on="card", suffixes=("", "_other"))
    earlier = pairs.query("index_other < index and at_other <= at").eval("age = at - at_other")

    def within(seconds):
        return earlier[earlier.age < seconds].groupby("index").amount_other

    expected = pd.DataFrame(
        {
            "card@1h.count": within(3_600).size(),
            "card@log_seconds_since": np.log1p(earlier.groupby("index").age.min()),
            "card@1h.amount_sum": within(3_600).sum(),
            "card@1h.amount_over_mean": table.amount / within(3_600).mean(),
            "card@6h.count": within(21_600).size(),
        }
    )
    none = {"card@1h.count": 0, "card@1h.amount_sum": 0, "card@6h.count": 0}
    expected = expected.fillna(none | {"card@log_seconds_since": LONG_AGO})
    assert {0, 3_600} <= set(earlier.age)
    assert not table["at"].is_monotonic_increasing
    pd.testing.assert_frame_equal(served, expected, rtol=1e-12, check_index_type=False)


def test_in_order_they_equal_a_rolling_window():
    table = random_events(0, 500, most_late=0).fillna(1.0)
    served = pd.DataFrame(Fed(HOURLY).join(as_events(table)))
    timed = table.assign(at=pd.to_datetime(table["at"], unit="s"))
    for _, own in timed.groupby("card"):
        rolling = own.rolling("1h", on="at").amount
        assert served.loc[own.index, "card@1h.count"].tolist() == (rolling.count() - 1).tolist()
        sums = served.loc[own.index, "card@1h.amount_sum"]
        np.testing.assert_allclose(sums, rolling.sum() - own.amount, atol=1e-9)


def test_values_are_read_in_every_spelling():
    events = [
        {"user": {"card": 7}, "at": "2025-03-04T10:00:00+01:00", "cart": [{"n": 1}, {"n": 2}]},
        {"user.card": "7", "at": "04/03/2025 09:10", "cart.n": "5"},
        {"user": {"card": 7.0}, "at": 1_741_080_000_000, "cart": {"n": 8}},
        {"user": {"card": None}},
    ]
    served = Fed(Window("user.card", "1h", ("cart.n",)), dates="day-first").join(events)
    assert list(served[2].values()) == [2, log1p(600), 8, 2]
    assert list(served[3].values()) == [None] * 4


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        ({"card": "a"}, "features.clock.*not null"),
        ({"card": "a", "at": "soon"}, 'features.clock.*"soon"'),
        ({"card": ["a", "b"], "at": 1}, "several values"),
    ],
)
def test_a_refused_batch_changes_nothing(x, cause):
    fed = Fed(HOURLY)
    fed.join([{"card": "a", "at": 0}, {"card": "b", "at": 0}])
    before = fed.state()
    with pytest.raises(Invalid, match=cause) as refused:
        fed.join([{"card": "a", "at": 1}, x])
    assert refused.value.row == 1
    assert fed.state() == before


def test_extreme_amounts_stay_finite_and_leave_no_trace():
    amounts = [1e-300, 1e30, 1e30, 1.0]
    events = [{"card": "a", "at": at, "amount": one} for at, one in enumerate(amounts)]
    served = Fed(HOURLY).join([*events, {"card": "a", "at": 3_602.5, "amount": 3}])
    assert served[1]["card@1h.amount_over_mean"] == served[3]["card@1h.amount_sum"] == 1e30
    assert list(served[4].values()) == [1, log1p(3_599.5), 1, 3]


def test_one_wrong_clock_does_no_lasting_harm():
    events = [{"card": "a", "at": 4e9}] + [{"card": "a", "at": second} for second in range(100)]
    assert Fed(HOURLY).join(events)[-1]["card@1h.count"] == 99


def test_the_least_recent_keys_make_way_alike_in_batches_of_any_size():
    rng = np.random.default_rng(0)
    cards = ["regular" if n % 100 == 0 else str(rng.integers(9_000)) for n in range(12_000)]
    events = [{"card": card, "at": n / 10, "amount": 1} for n, card in enumerate(cards)]
    results = []
    for size in (1, 700, len(events)):
        fed = Fed(HOURLY, window_mb=1)
        served = [s for at in range(0, len(events), size) for s in fed.join(events[at : at + size])]
        results.append((served, fed.state(), fed.windows.nbytes))
    assert results[0] == results[1] == results[2]
    kept = list(fed.windows.each[0].by_key)
    assert kept[::-1] == list(dict.fromkeys(reversed(cards)))[: len(kept)]
    assert served[11_900]["card@1h.count"] == 119
    assert 0.99 * MIB < fed.windows.nbytes <= MIB
    assert "window_mb" in next(fed.windows.warnings(len(events)))
    restored = Fed(HOURLY, window_mb=1)
    restored.windows.restore(fed.windows.dump())
    assert (restored.state(), restored.windows.nbytes) == (fed.state(), fed.windows.nbytes)


@pytest.mark.parametrize("step", [0.5, -0.5])
@pytest.mark.slow
def test_a_very_busy_key_stays_small_and_nearly_exact(step):
    fed = Fed(HOURLY)
    events = [{"card": "a", "at": 1e6 + n * step, "amount": 2} for n in range(16_000)]
    served = fed.join(events)
    assert fed.windows.nbytes < 33 * MOST_ENTRIES
    true = np.minimum(np.arange(len(events)), 7_199) * (step > 0)
    excess = np.array([one["card@1h.count"] for one in served]) - true
    assert not excess[:7_199].any()
    assert 0 <= excess.min() <= excess.max() <= 7_200 / 512 + 1
    if step > 0:
        assert served[-1]["card@1h.amount_over_mean"] == 1
        assert expm1(served[-1]["card@log_seconds_since"]) == pytest.approx(step)


@pytest.mark.parametrize(
    "damage",
    [
        {"0.lengths": np.array([4, 4])},
        {"0.lengths": np.array([5, 7])},
        {"0.entries": np.full(12, np.nan)},
        {"0.entries": np.arange(12.0)[::-1]},
        {"0.keys": np.frombuffer(b'["a"]', np.uint8)},
    ],
)
def test_damaged_histories_are_refused(damage):
    fed = Fed(HOURLY)
    fed.join([{"card": card, "at": 5} for card in "aab"])
    with pytest.raises(ValueError, match=r"fit together|zip"):
        Fed(HOURLY).windows.restore(fed.windows.dump() | damage)


def test_a_clock_is_a_named_field_so_a_positional_session_refuses_it(app):
    spec = {"algorithm": "perceptron", "features": {"dimension": 2, "clock": "at"}}
    refusal = app.request("POST", "/v1/sessions", json=spec)
    assert (refusal.status_code, "features.clock" in refusal.json()["detail"]) == (422, True)
