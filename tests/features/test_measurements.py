"""A measurement that is left out is unknown, unlike a count, or a 0 that is sent."""

import numpy as np
import pytest


def error_rate(app, algorithm, xs, y, name="s"):
    session = app.create(name, algorithm, seed=0, labels=[False, True])
    return np.mean((session.post("update/batch", x=xs, y=y.tolist())["prediction"] != y)[500:])


@pytest.mark.parametrize("algorithm", ["logistic", "auto_classifier"])
@pytest.mark.slow
def test_leaving_a_pressure_out_is_as_good_as_sending_null(app, algorithm):
    rng = np.random.default_rng(0)
    pressure, there = rng.normal(1013, 8, 1500), rng.random(1500) > 0.1
    there[[0, 3]] = False  # before it can be known for a measurement
    y, errors = pressure + rng.normal(0, 2, 1500) > 1013, []
    for name, missing in (("null", {"pressure": None}), ("absent", {})):
        xs = [
            {"pressure": p} if on else missing
            for p, on in zip(pressure.tolist(), there, strict=True)
        ]
        errors.append(error_rate(app, algorithm, xs, y, name))
    assert errors[1] < errors[0] + 0.015 < 0.16  # the best possible is 0.12


@pytest.mark.parametrize("zero", ["sent", "count", "listed"])
def test_a_true_zero_is_still_learned(app, zero):
    rng = np.random.default_rng(0)
    y, level = rng.random(1000) < 0.08, rng.normal(1000, 20, 1000).tolist()
    xs = {
        "sent": [{"level": 0 if on else value} for value, on in zip(level, y, strict=True)],
        "count": [{} if on else {"seats": 1 + int(rng.random() < 0.05)} for on in y],
        "listed": [[0 if on else value] for value, on in zip(level, y, strict=True)],
    }[zero]
    assert error_rate(app, "logistic", xs, y) < 0.01


def test_single_rounds_a_batch_and_a_restart_agree(app):
    rng = np.random.default_rng(0)
    xs = [{"mass": rng.normal(70, 5)} if rng.random() < 0.8 else {} for _ in range(40)]
    y = [x.get("mass", 0) > 70 for x in xs]
    batched, singly = (app.create(name, "logistic") for name in ("batched", "singly"))
    losses = batched.post("update/batch", x=xs, y=y)["loss"]
    for row, loss in enumerate(losses):
        if row == 20:
            app.restart()
        assert singly.post("update", x=xs[row], y=y[row])["loss"] == loss
    assert singly.post("predict", x={}) == singly.post("predict", x={"mass": None})
