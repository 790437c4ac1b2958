"""The default learners, judged by what they serve: ahead, after sorted files, and row by row."""

from datetime import date, datetime, timedelta
from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

from regretless.learners.auto.supervised import examples
from regretless.learners.auto.supervised.classifier import AutoClassifier
from regretless.learners.auto.supervised.regressor import AutoRegressor
from regretless.learners.base import Setup, Shape
from regretless.learners.kinds import Lesson
from regretless.numerics.rows import Rows
from tests.learners.test_auto_supervised import named
from tests.support.teaching import bits


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def taught(app, xs, y, **fields):
    y = np.asarray(y)
    algorithm = "auto_regressor" if y.dtype.kind == "f" else "auto_classifier"
    session = app.create(f"s{len(app.service.cache.names())}", algorithm, seed=0, **fields)
    served = session.post("update/batch", x=xs, y=y.tolist())["prediction"]
    return session, np.array(served)


def asked(session, xs, field="prediction"):
    return np.array(session.post("predict/batch", x=xs)[field])


# The latest labels


def test_a_week_ahead_follows_the_daily_cycle_and_not_the_last_target(app, rng):
    hours, wander = np.arange(168 * 7), np.zeros(168 * 7)
    for hour in hours[1:]:
        wander[hour] = 0.95 * wander[hour - 1] + 3 * rng.normal()
    y = 200 + 60 * np.sin(2 * np.pi * hours / 24) + wander
    xs = [
        {"at": (datetime(2025, 1, 6) + timedelta(hours=hour)).isoformat()} for hour in range(len(y))
    ]
    session, _ = taught(app, xs[:-168], y[:-168])
    # The wander has a mean absolute value of 7.7, and a flat forecast would miss by 38 or more.
    assert np.abs(asked(session, xs[-168:]) - y[-168:]).mean() < 38 / 2


@pytest.mark.slow
def test_bursts_of_a_label_do_not_make_noise_look_informative(app, rng):
    y = np.zeros(3000, int)
    for start in rng.choice(2990, 30, replace=False):
        y[start : start + 6] = 1
    session, _ = taught(app, named(noise=rng.normal(size=3000)), y, labels=[0, 1])
    assert session.get("report", window=2000)["recent"]["auc"] < 0.65


@pytest.mark.slow
def test_a_round_with_an_id_leans_on_a_fresh_label_and_a_plain_prediction_does_not(app, rng):
    y, xs = np.repeat(rng.integers(2, size=20), 20).tolist(), named(noise=rng.normal(size=400))
    session, served = app.create("s", "auto_classifier", seed=0, labels=[0, 1]), []
    for i, x in enumerate(xs):
        served.append(session.post("predict", id=i, x=x)["prediction"])
        session.post("update", id=i, y=y[i])
    assert np.mean(np.array(served[200:]) != y[200:]) < 0.08  # one run in two is a change
    ahead = session.post("predict/batch", id=list(range(400, 1000)), x=[xs[0]] * 600)
    plain = session.post("predict", x=xs[0])["probabilities"]
    assert ahead["probabilities"][0][y[-1]] > max(0.85, plain[y[-1]])
    assert ahead["probabilities"][-1] == approx(plain, abs=0.01)  # no label has been that old


# The order of a file


def curved(rng, count):
    x = rng.normal(size=(count, 3))
    return x, 3 * np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + 0.3 * rng.normal(size=count)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [0, 2, 5])
@pytest.mark.parametrize("order", ["up", "down", "by a feature"])
def test_a_sorted_file_teaches_nearly_as_well_as_a_shuffled_one(app, rng, classes, order):
    x, y = curved(rng, 2200)
    if classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, classes) / classes), y)
    keys = {"up": y, "down": -y, "by a feature": x[:, 0]}[order][:1200]
    errors = []
    for rows in (np.arange(1200), np.argsort(keys, kind="stable")):
        served = asked(taught(app, x[rows].tolist(), y[rows])[0], x[1200:].tolist())
        errors.append(np.mean(served != y[1200:] if classes else np.abs(served - y[1200:])))
    assert errors[1] < 1.45 * errors[0]


def test_a_sorted_file_is_validated_on_withheld_rows_which_live_traffic_lets_in(rng):
    x = rng.uniform(-1, 1, (1300, 3))
    y = 1 * ((x[:, 0] > 0.3) ^ (x[:, 1] > -0.4))  # which no line can tell
    order = np.r_[np.argsort(y[:1200], kind="stable"), 1200:1300]
    rows, y = Rows.of(*np.c_[x[order], np.ones(1300)]), y[order]
    learner = learner_of(AutoClassifier, 3, 2)

    def withheld():
        return np.count_nonzero(learner.examples.targets["weight"][: learner.examples.count] == 0)

    learner.learn(Lesson(rows.between(0, 1200), y[:1200], 2))
    assert withheld() == approx(1200 / 10, abs=35)  # three standard deviations
    unseen = learner.predict(rows.between(1200, 1300)).probabilities
    assert unseen[np.arange(100), y[1200:]].mean() > 0.9
    learner.learn(Lesson(rows.between(1200, 1300), y[1200:], 2))
    assert withheld() == 0


@pytest.mark.slow
def test_texts_that_come_class_by_class_are_all_learned(app, rng):
    def text(label):
        own = [f"c{label}w{word}" for word in rng.integers(15, size=3)]
        return {"body": " ".join([*own, *(f"w{word}" for word in rng.integers(300, size=12))])}

    y, truths = np.repeat(np.arange(8), 30), np.repeat(np.arange(8), 25)
    xs, unseen, right = list(map(text, y)), list(map(text, truths)), []
    for rows in (rng.permutation(len(y)), np.arange(len(y))):
        session, _ = taught(app, [xs[row] for row in rows], y[rows], features={"text": ["body"]})
        right.append(np.mean(asked(session, unseen) == truths))
    assert right[1] > 0.8 * right[0] > 0.6


def test_a_line_that_comes_in_order_is_extended(app):
    session, _ = taught(app, named(x=np.arange(100)), 2.0 * np.arange(100) + 1)
    assert asked(session, named(x=[20, 130])) == approx([41, 261], rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("classify", [True, False])
def test_a_reversal_after_a_long_history_is_followed(app, rng, classify):
    x, y = curved(rng, 5500)
    y[2500:] *= -1
    y = 1 * (y > 0) if classify else y
    errors = np.abs(taught(app, x.tolist(), y, **({"labels": [0, 1]} if classify else {}))[1] - y)
    assert errors[-500:].mean() < 1.5 * errors[1700:2500].mean()


# Expected values and intervals


@pytest.mark.slow
def test_rare_amounts_are_forecast_in_full(app, rng):
    a = rng.normal(size=4000)
    y = (rng.random(4000) < 1 / (1 + np.exp(3.5 - 0.7 * a))) * rng.lognormal(5.5, 1, 4000)
    assert taught(app, named(a=a), y)[1][2000:].mean() == approx(y[2000:].mean(), rel=0.3)


@pytest.mark.slow
def test_small_series_are_not_drowned_by_large_ones(app, rng):
    levels, (day, shop) = (
        rng.permutation(np.geomspace(5, 50_000, 20)),
        np.divmod(np.arange(2000), 20),
    )
    y = levels[shop] * np.where(day % 7 >= 5, 1.3, 1) * rng.lognormal(0, 0.05, 2000)
    days = [str(date(2025, 1, 6) + timedelta(number)) for number in day.tolist()]
    _, served = taught(app, named(day=days, shop=[f"s{k}" for k in shop]), y)
    small = (day >= 50) & (levels[shop] < 50)
    assert np.abs(served / y - 1)[small].mean() < np.abs(np.roll(y, 20) / y - 1)[small].mean()


def test_a_line_is_found_soon_beside_a_date(app, rng):
    visits = rng.integers(1, 30, 200)
    y, days = (
        10 * visits + rng.normal(size=200),
        [date(2025, 1, 1) + timedelta(i) for i in range(200)],
    )
    _, served = taught(app, named(day=list(map(str, days)), visits=visits), y)
    assert np.abs(served - y)[100:].mean() < 2  # the noise alone gives 0.8


@pytest.mark.slow
def test_each_row_has_its_own_interval_on_the_targets_side_of_zero(app, rng):
    area, zone = rng.lognormal(4.4, 0.6, 3000), rng.integers(3, size=3000)
    mean = area * np.array([1000, 2500, 6000])[zone]
    xs, y = named(area=area, zone=np.array(list("abc"))[zone]), mean * rng.lognormal(0, 0.15, 3000)
    low, high = asked(taught(app, xs[:1500], y[:1500])[0], xs[1500:], "interval").T
    held = (low <= y[1500:]) & (y[1500:] <= high)
    assert low.min() >= 0
    for fifth in np.array_split(np.argsort(mean[1500:]), 5):
        assert 0.8 < held[fifth].mean() < 0.98


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_an_interval_widens_to_hold_a_line_outside_what_was_seen(app, seed):
    rng = np.random.default_rng(seed)
    x, far = rng.uniform(5, 30, 500), np.array([-10, 0, 40, 100, 1e4])
    session, _ = taught(app, named(x=x), 2 * x - 5 + 0.3 * rng.normal(size=500))
    low, high = asked(session, named(x=far), "interval").T
    assert ((low <= 2 * far - 5) & (2 * far - 5 <= high)).all()
    assert np.ptp(asked(session, [{"x": 15}], "interval")) < 1.5  # 90% of the noise spans 0.99


@pytest.mark.slow
def test_one_wild_weight_spoils_nothing(app, rng):
    (x, y), errors = curved(rng, 1500), []
    for weight in (1, 1.7e12):
        session, _ = taught(app, x[:500].tolist(), y[:500])
        counter = session.post("update", x=[0.1, 0.2, 0.3], y=1, weight=weight)["counter"]
        assert counter["regret"] <= counter["bound"]
        served = session.post("update/batch", x=x[500:].tolist(), y=y[500:].tolist())["prediction"]
        errors.append(np.abs(served - y[500:])[500:].mean())
    assert errors[1] < 1.15 * errors[0]


# Explanations


def test_every_feature_can_explain_and_importances_have_signs(app, rng):
    promo, rain, age = (
        np.r_[True, rng.random(799) < 0.2],
        rng.random(800) < 0.8,
        rng.normal(size=800),
    )
    xs = [
        x | ({"promo": "X"} if on else {})
        for x, on in zip(named(age=age, rain=rain), promo, strict=True)
    ]
    session, _ = taught(app, xs, 10.0 * promo - 5 * rain - age)
    told = session.post("predict", x={"age": 0, "promo": "X", "rain": False}, explain=True)
    parts = {part["feature"]: part["value"] for part in told["explanation"]["contributions"]}
    # Each is the effect, times the share of rows that have the other value.
    assert (parts["promo=X"], parts["rain"]) == approx((10 * 0.8, 5 * 0.8), rel=0.15)
    signs = {name: np.sign(share) for name, share in session.get("model")["importances"].items()}
    assert signs == {"promo=X": 1, "rain": -1, "age": -1}


@pytest.mark.slow
def test_a_telling_word_is_explained_at_the_end_of_a_long_text(app, rng):
    def text(count, *more):
        return {"body": " ".join([*(f"w{word}" for word in rng.integers(3000, size=count)), *more])}

    words = [["refund", "crash", "quote"][k] for k in rng.integers(3, size=300)]
    session, _ = taught(app, [text(8, word) for word in words], words, features={"text": ["body"]})
    told = session.post("predict", x=text(900, "crash"), explain=True)
    assert any("crash" in part["feature"] for part in told["explanation"]["contributions"][:20])
    top = list(session.get("model")["favours"].items())[:3]
    assert all(label in feature for feature, label in top)


# The same bits


def learner_of(algorithm, width, classes):
    learner = algorithm(algorithm.params_model(), Setup())
    learner.grow(Shape(width + 1, classes, width))
    return learner


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "classes"), [(AutoClassifier, 3), (AutoRegressor, 0)])
def test_batches_single_rounds_and_restored_states_agree_through_every_refit(
    rng, monkeypatch, algorithm, classes
):
    """The rows begin sorted, outgrow the room for examples, and then reverse."""
    monkeypatch.setattr(examples, "_MOST_ROWS", 1024)
    x, y = curved(rng, 3200)
    order = np.r_[np.argsort(y[:300]), 300:3200]
    x, y = x[order], y[order] * np.where(np.arange(3200) < 1900, 1, -1)
    rows, y = Rows.of(*np.c_[x, np.ones(3200)]), np.digitize(y, [-1, 1]) if classes else y
    whole, parted = learner_of(algorithm, 3, classes), learner_of(algorithm, 3, classes)
    expected, served = whole.learn(Lesson(rows, y, classes)).prediction, []
    cuts = np.unique([0, *rng.integers(3200, size=500), 3200])
    for start, stop in pairwise(cuts):
        served += parted.learn(
            Lesson(rows.between(start, stop), y[start:stop], classes)
        ).prediction.tolist()
        if rng.random() < 0.05:
            state, parted = parted.state(), learner_of(algorithm, 3, classes)
            parted.load(state)
    assert served == expected.tolist()
    assert bits(parted) == bits(whole)


@pytest.mark.slow
def test_boosted_trees_find_an_interaction_of_thresholds(app, rng):
    x = rng.uniform(-1, 1, (3000, 12))
    y = 1 * ((x[:, 0] > 0.3) ^ (x[:, 1] > -0.4) ^ (x[:, 2] > 0.5))
    session, served = taught(app, x.tolist(), y, labels=[0, 1])
    assert np.mean(served[-500:] != y[-500:]) < 0.03
    assert session.counter["regret"] <= session.counter["bound"]


@pytest.mark.parametrize("classes", [0, 26])
def test_fifty_rows_take_under_a_mebibyte(app, rng, classes):
    y = np.arange(50) % classes if classes else rng.normal(size=50)
    session, _ = taught(app, rng.normal(size=(50, 128)).tolist(), y)
    assert app.service.cache.peek(session.name).session.nbytes < 2**20
