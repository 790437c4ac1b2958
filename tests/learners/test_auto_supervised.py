"""What the default classifier and regressor must learn with nothing tuned."""

import tracemalloc
from math import log

import numpy as np
import pytest
from pytest import approx

from regretless.learners.auto.supervised import signals
from regretless.learners.auto.supervised.ada_hedge import AdaHedge
from regretless.learners.auto.supervised.block import TARGET, Judgement
from regretless.learners.auto.supervised.fixed_share import FixedShare
from regretless.learners.base import Shape

MEMBERS = list(signals.MEMBER_SIGNALS)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def named(**columns):
    cells = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in cells]


def late_errors(session, xs, ys, last=300):
    served = session.post("update/batch", x=xs, y=list(ys))["prediction"]
    return np.mean(np.array(served[-last:]) != np.array(ys[-last:]))


@pytest.mark.slow
def test_it_learns_a_curve_at_any_scale_among_nulls_and_noise(app, rng):
    a, b = rng.normal(size=(2, 1500))
    xs = named(pressure=1013 + 5 * a, tiny=1e-6 * b, noise=rng.normal(size=1500))
    for x in xs[::30]:
        x["pressure"] = None
    session = app.create("s", "auto_classifier", seed=0)
    assert late_errors(session, xs, (a * a + b * b > 1.4).tolist()) < 0.1  # a line gets 0.5
    model = session.get("model")
    assert sum(model["members"].values()) == approx(1)
    assert abs(model["importances"].get("noise", 0)) < min(0.15, abs(model["importances"]["tiny"]))
    told = session.post("predict", x={"pressure": 1025, "tiny": 0, "noise": 0}, explain=True)
    explanation = told["explanation"]
    assert (explanation["approximate"], told["prediction"]) == (True, True)
    assert explanation["contributions"][0]["feature"] == "pressure"
    parts = sum(part["value"] for part in explanation["contributions"])
    assert explanation["base"] + parts == approx(told["score"])


@pytest.mark.slow
def test_it_recovers_from_a_reversal_and_takes_in_a_new_class(app, rng):
    session = app.create("s", "auto_classifier", seed=0)
    for classes in (["low", "high"], ["high", "low"], ["high", "new"]):
        a = rng.normal(size=700)
        assert late_errors(session, named(a=a), [classes[int(v > 0)] for v in a], 200) < 0.06


@pytest.mark.slow
def test_labels_that_come_late_are_not_taken_for_the_next_label(app, rng):
    """Labels come in runs of ten, so the last one is a good guess only while it is fresh."""
    y = np.repeat(rng.integers(2, size=100), 10)
    xs, ids = named(a=y + rng.normal(0, 0.4, len(y))), list(range(len(y)))
    session, served = app.create("s", "auto_classifier", seed=0, labels=[0, 1]), []
    for start in ids[::20]:
        now, due = slice(start, start + 20), slice(start - 100, start - 80)
        served += session.post("predict/batch", id=ids[now], x=xs[now])["prediction"]
        if start >= 100:
            session.post("update/batch", id=ids[due], y=y[due].tolist())
    assert np.mean(np.array(served[400:]) != y[400:]) < 0.14  # the best possible is 0.106


def test_a_new_id_in_every_event_stops_growing_the_model(app, rng):
    session, sizes = app.create("s", "auto_classifier", features={"hash_after": 64}), []
    for batch in range(2):
        a = rng.normal(size=500)
        xs = named(a=a, user=[f"u{batch}-{i}" for i in range(500)])
        errors = late_errors(session, xs, (a > 0).tolist())
        sizes.append(app.service.cache.peek("s").session.learner.shape.width)
    assert errors < 0.05
    assert sizes[0] == sizes[1] < 128


@pytest.mark.parametrize("algorithm", ["auto_classifier", "auto_regressor"])
def test_a_new_model_is_small(app, algorithm):
    app.create("s", algorithm).post("update", x=[1.0] * 20, y=1)
    assert app.service.cache.peek("s").session.nbytes < 100 * 2**10


def peak_bytes(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_many_classes_are_predicted_in_pieces(app):
    session = app.create("s", "auto_classifier", labels=list(range(1000)))
    session.post("update/batch", x=[[k % 7] for k in range(20)], y=list(range(20)))
    alone = session.post("predict", x=[1])["prediction"]
    reply, peak = peak_bytes(lambda: session.post("predict/batch", x=[[1]] * 400))
    assert reply["prediction"] == [alone] * 400
    assert peak < 200 * 400 * 1000  # bytes a score, with the reply as text and as parsed here


@pytest.mark.slow
def test_a_long_text_is_explained_in_pieces(app):
    session = app.create("s", "auto_classifier", labels=[0, 1], features={"text": ["body"]})
    x = {"body": " ".join(f"w{k}" for k in range(30_000))}
    session.post("update/batch", x=[x, {"body": "hello"}], y=[1, 0])
    reply, peak = peak_bytes(lambda: session.post("predict", x=x, explain=True))
    assert reply["explanation"]["contributions"]
    assert peak < 50 * 2**20  # 256 copies of the row would take 88 MiB


def test_the_regressor_fits_a_line_far_from_zero_and_covers_nine_targets_in_ten(app, rng):
    a = rng.uniform(0, 1e4, 2000)
    y = 5e6 + 3 * a + rng.normal(0, 10, 2000)
    y[700] = 1e12  # one wild target
    session = app.create("s", "auto_regressor", seed=0)
    session.post("update/batch", x=named(a=a), y=y.tolist())
    report = session.get("report")
    assert report["recent"]["mae"] < 1.25 * 10 * (2 / np.pi) ** 0.5
    assert report["lifetime"]["coverage"] == approx(0.9, abs=0.02)
    assert report["counter"]["regret"] <= report["counter"]["bound"]


def test_counts_are_never_predicted_below_zero(app, rng):
    a = rng.normal(size=400)
    session = app.create("s", "auto_regressor", seed=0)
    session.post("update/batch", x=named(a=a), y=rng.poisson(np.exp(a)).tolist())
    assert min(session.post("predict/batch", x=named(a=[-2, -5, -50]))["prediction"]) >= 0


def unlimited(rounds, outputs):
    """Forecasts whose members are not held near the stack."""
    forecasts = np.zeros((rounds, signals.VALUE_SIGNALS, outputs))
    forecasts[:, [signals.FLOOR, signals.CEILING, signals.ERROR]] = [[-1e30], [1e30], [1e30]]
    return forecasts


def judgement(outputs, values, weights=1.0, capped=None):
    targets = np.zeros(len(values), TARGET)
    targets["output"], targets["value"] = outputs, values
    targets["weight"] = weights if capped is None else capped
    return Judgement(targets, np.array(values, float), weights * np.ones(len(values)), False, True)


def test_fixed_share_is_its_plain_rule_and_keeps_its_bound_against_an_adversary(rng):
    mixture, size = FixedShare(), len(MEMBERS)
    mixture.grow(Shape(choices=2))
    shares, losses = np.full(size, 1 / size), np.zeros(size + 1)
    for turn in range(1, 301):
        forecasts, chances = np.zeros((1, signals.CLASS_SIGNALS, 2)), rng.dirichlet([1, 1], size)
        forecasts[0, MEMBERS] = chances
        y = (shares @ chances).argmin()
        mixture.run(forecasts, judgement([y], [1.0]))
        losses -= np.log([*chances[:, y], shares @ chances[:, y]])
        switch = 1 / (turn + 1) ** 2
        shares = (1 - switch) * shares * chances[:, y] / (shares @ chances[:, y]) + switch / size
    tally = mixture.tally()
    assert mixture.shares == approx(shares, abs=1e-3)
    assert tally.regret == approx(losses[-1] - losses[:-1].min(), abs=1e-2)
    assert tally.regret <= tally.bound == approx(log(2 * size))


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_adahedge_keeps_its_bound_at_any_scale(rng, scale):
    mixture, y = AdaHedge(), scale * rng.normal(size=300)
    mixture.grow(Shape())
    forecasts = unlimited(300, 1)
    forecasts[:, MEMBERS, 0] = y[:, None] + scale * rng.normal(size=(300, len(MEMBERS)))
    losses = mixture.run(forecasts, judgement(0, y))
    members = forecasts[:, MEMBERS, 0] + forecasts[:, signals.OFFSET]
    errors, tally = (members - y[:, None]) ** 2, mixture.tally()
    assert tally.regret == approx(losses.sum() - errors.sum(axis=0).min())
    assert tally.regret <= tally.bound <= (4 * log(len(MEMBERS)) + 2) * errors.max()


@pytest.mark.parametrize("mixture_class", [FixedShare, AdaHedge])
def test_a_bound_holds_through_capped_weights_and_a_resumed_tally(rng, mixture_class):
    mixture, classes = mixture_class(), 2 * (mixture_class is FixedShare)
    mixture.grow(Shape(choices=classes))
    for turn in range(400):
        forecasts = unlimited(1, max(classes, 1))
        forecasts[0, MEMBERS] = rng.dirichlet([1, 1], len(MEMBERS))[:, : max(classes, 1)]
        y = int(forecasts[0, MEMBERS[turn // 100], 0] < 0.5)  # the best member keeps changing
        outputs, values = ([y], [1.0]) if classes else (0, [1.0 - y])
        mixture.run(forecasts, judgement(outputs, values, 1e6 if turn % 97 == 0 else 1.0, 1.0))
        before = mixture.tally()
        assert before.regret <= before.bound * (1 + 1e-9)
        if turn == 150:
            mixture.resume(before, turn + 1)
            assert mixture.tally() == approx(before)
