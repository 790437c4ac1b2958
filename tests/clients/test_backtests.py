"""Backtests through `learn`. A `Model` runs the client's own code."""

import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import regretless
from regretless_client import InvalidInput, Unsendable
from tests.support.inprocess import Clock
from tests.support.late_labels import DAY, in_time_order, payments
from tests.support.needs import shared_data


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr("regretless.model.time", clock := Clock())
    return clock


def learned(model):
    """All that a model has learned and reported, bit for bit."""
    state = model._local._session.learner.state()
    return {name: array.tobytes() for name, array in state.items()}, dict(model.report())


def calls_of(monkeypatch, model, *arguments, **times):
    """A backtest's calls: each verb, the row that it is for, and what was replied."""
    seen, send = [], model._batch

    def spy(verb, body, rows, key):
        reply = yield from send(verb, body, True, key)
        lines = body.content.decode().splitlines()
        for at, line in enumerate(lines):
            said = reply.get("probabilities", [None] * len(lines))[at]
            seen.append((line.split('"')[3], int(reply["id"][at].rpartition("-")[2]), said))
        return reply

    monkeypatch.setattr(model, "_batch", spy)
    model.learn(*arguments, **times)
    return seen


@pytest.mark.parametrize("algorithm", ["logistic", "auto_classifier", "auto_regressor"])
def test_a_backtest_equals_its_calls_one_by_one_in_time_order(algorithm):
    table = payments(150)
    whole, singly = (regretless.Model(algorithm=algorithm, seed=0) for _ in range(2))
    frame = pd.DataFrame(table)
    reply = whole.learn(frame, frame.pop("y"), event_time="at", label_time="known", batch_rows=37)
    for verb, fields in in_time_order(table):
        getattr(singly, verb)(**fields)
    assert (reply.count, reply.counter.rounds, reply.counter.pending) == (150, 150, 0)
    assert learned(whole) == learned(singly)
    assert "known" not in whole.columns()["columns"]


def test_changing_later_labels_changes_no_earlier_prediction(monkeypatch):
    table = payments(200)
    moment = sorted(row["known"] for row in table)[100]

    def predictions(flip):
        pairs = [(row, row["y"] ^ (flip and row["known"] >= moment)) for row in table]
        pairs = [({k: v for k, v in x.items() if k != "y"}, y) for x, y in pairs]
        model = regretless.Model(algorithm="auto_classifier", labels=[0, 1], seed=0)
        calls = calls_of(monkeypatch, model, pairs, event_time="at", label_time="known")
        return {row: said for verb, row, said in calls if verb == "predict"}

    honest, changed = predictions(False), predictions(True)
    same = {row for row in honest if honest[row] == changed[row]}
    assert same == {row for row, fields in enumerate(table) if fields["at"] < moment}


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ({"label_delay": 0}, "p0 u0 p1 u1 p2 u2 p3 u3"),
        ({"label_delay": "2"}, "p0 p1 p2 u0 p3 u1 u2 u3"),
        ({"event_time": [3, 1, 2, 0]}, "p3 u3 p1 u1 p2 u2 p0 u0"),
        ({"event_time": [3, 1, 2, 0], "label_delay": 1}, "p3 p1 u3 p2 u1 p0 u2 u0"),
        # A label is there for a prediction at its very time, unless their events coincide.
        ({"event_time": [0, 0, 60, 60], "label_delay": "1m"}, "p0 p1 u0 u1 p2 p3 u2 u3"),
        ({"event_time": [0, 0, 1, 1], "label_delay": timedelta(0)}, "p0 p1 u0 u1 p2 p3 u2 u3"),
        ({"event_time": [0, 1, 2, 3], "label_time": [9, 2, 4, 3]}, "p0 p1 u1 p2 p3 u3 u2 u0"),
    ],
)
def test_the_order_of_calls(monkeypatch, times, expected):
    model = regretless.Model(algorithm="logistic", labels=[0, 1])
    calls = calls_of(monkeypatch, model, np.eye(4), [0, 1, 0, 1], **times)
    assert " ".join(f"{verb[0]}{row}" for verb, row, _ in calls) == expected


def test_every_spelling_of_a_time_is_the_same_moment(monkeypatch):
    noon = datetime(2025, 3, 1, 12, tzinfo=UTC)
    seconds = noon.timestamp()
    times = [
        *(np.datetime64("2025-03-01T12:00:06"), pd.Timestamp("2025-03-01 12:00:05")),
        *("2025-03-01T13:00:04+01:00", (seconds + 3) * 1000, str(seconds + 2), seconds + 1),
        *(noon, noon.date()),
    ]
    model = regretless.Model(algorithm="logistic", labels=[0, 1])
    calls = calls_of(monkeypatch, model, np.eye(8), [0, 1] * 4, event_time=times)
    assert [row for verb, row, _ in calls if verb == "predict"] == [7, 6, 5, 4, 3, 2, 1, 0]


@pytest.mark.parametrize("as_frame", [pd.DataFrame, pl.DataFrame])
def test_the_report_gives_the_delay_in_rounds(as_frame):
    model = regretless.Model(algorithm="ridge")
    assert model.report().lifetime["label_delay"] is None
    model.learn(as_frame({"a": np.arange(300.0)}), np.arange(300.0), label_delay=24)
    model = regretless.load(model.export())
    assert model.report().lifetime["label_delay"] == 24
    assert model.report(window=5).recent["label_delay"] == 2  # the last had 4, 3, 2, 1 and 0
    model.learn(as_frame({"a": np.arange(299.0)}), np.arange(299.0))
    assert model.report(window=100).recent["label_delay"] == 0
    assert model.report().lifetime["label_delay"] == 0


def test_a_default_label_is_learned_as_live_traffic_would(clock):
    table = payments(120)
    for row in table:  # only fraud is ever reported
        row.update({} if row["y"] else {"y": None, "known": None})
    wait = 5 * DAY
    fields = {"labels": [0, 1], "feedback": {"default_label": 0, "wait_seconds": wait}}
    tested, live = (regretless.Model(algorithm="logistic", **fields) for _ in range(2))
    frame = pd.DataFrame(table)
    reply = tested.learn(frame, frame.pop("y"), event_time="at", label_time="known")
    overdue = [row for row in table if row["y"] and row["known"] > row["at"] + wait]
    for row in overdue:
        row["y"] = None
    for verb, fields, moment in in_time_order(table, with_times=True):
        clock.now = moment
        getattr(live, verb)(**fields)
    clock.now += wait
    live.refresh()  # which ends the waits
    assert learned(tested) == learned(live)
    assert reply.counter.rounds == 120
    assert reply.warnings[0].startswith(f"{len(overdue)} labels came after the session's wait")


def test_without_a_default_a_row_with_no_label_teaches_nothing():
    model = regretless.Model(algorithm="ridge")
    counter = model.learn(np.eye(4), [1.0, math.nan, None, 2.0], label_delay=1).counter
    assert (counter.rounds, counter.expired, counter.pending) == (2, 2, 0)


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ({"event_time": [5, 5], "label_time": [5, 4]}, "Row 1 .* label time 4 is before the event"),
        ({"event_time": [5, 5], "label_time": [5, None]}, "Row 1 .* a label but no label time"),
        ({"event_time": [5, None]}, "Row 1 .* event time is missing"),
        ({"event_time": [5, "soon"]}, 'Row 1 .* "soon" is not ISO 8601'),
        ({"event_time": [5]}, "2 examples in X and 1 event times"),
        ({"event_time": "at"}, "x has no field 'at'"),
        ({"label_delay": "7d"}, "need an event time"),
        ({"label_time": [1, 2]}, "need an event time"),
        ({"label_delay": -1}, "whole number of rows"),
        ({"label_delay": 1.5}, "whole number of rows"),
        ({"event_time": [1, 2], "label_time": [1, 2], "label_delay": 1}, "give one"),
    ],
)
def test_bad_times_are_refused_before_anything_is_learned(times, cause):
    model = regretless.Model(algorithm="ridge")
    with pytest.raises(Unsendable, match=cause):
        model.learn([{"a": 1}, {"a": 2}], [1, 2], **times)
    assert model.refresh().counter.opened == 0


def test_a_refused_label_is_told_by_its_row_in_the_table():
    model = regretless.Model(algorithm="logistic", labels=[0, 1])
    with pytest.raises(InvalidInput, match=r"Row 0 \(counting from 0\): .*cat") as caught:
        model.learn(np.eye(3), ["cat", 0, 1], event_time=[3, 2, 1])
    assert (caught.value.row, caught.value.learned) == (0, 0)


def test_a_delay_longer_than_the_table_is_warned_of():
    model = regretless.Model(algorithm="ridge")
    reply = model.learn(np.eye(3), [1, 2, 3], event_time=[1, 2, 3], label_delay="1d")
    assert "No label came before the last prediction" in reply.warnings[0]


def test_a_delay_may_be_spelled_as_a_window_is():
    model, rows = regretless.Model(algorithm="ridge"), [({"at": 600 * n}, n) for n in range(20)]
    model.learn(rows, event_time="at", label_delay="25min")
    assert model.report().lifetime.label_delay == 2


def test_a_bandit_has_no_backtest():
    with pytest.raises(Unsendable, match="classifiers and regressors"):
        regretless.Model(algorithm="ucb1", arms=2).learn(np.eye(2), [0, 1], label_delay=1)


@pytest.mark.slow
def test_a_backtest_reports_the_error_that_forecasts_a_day_ahead_then_have():
    hours = pd.read_csv(shared_data("streams/bike.csv.gz"), nrows=15_000)
    rentals, history = hours.pop("target").astype(float), 6_000
    tested, live = (regretless.Model(algorithm="auto_regressor", seed=0) for _ in range(2))
    tested.learn(hours, rentals, label_delay=24)
    reported = tested.report(window=len(hours) - history).recent.mae

    live.learn(hours[:history], rentals[:history])
    forecasts = []
    for start in range(history, len(hours), 24):
        day = slice(start, start + 24)
        forecasts += live.predict_batch(hours[day]).prediction
        live.update_batch(hours[day], rentals[day])
    served = np.abs(forecasts - rentals[history:]).mean()
    print(f"reported {reported:.2f}, served {served:.2f}")
    assert reported == pytest.approx(served, rel=0.15)
