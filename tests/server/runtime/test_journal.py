"""Snapshots, trimming and the memory budget, seen from the database."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from tests.support.files import npz
from tests.support.inprocess import App
from tests.support.traffic import wait_until

MIB = 2**20


def stored(app, query):
    app.portal.call(app.service.store.collector.collect)
    with closing(sqlite3.connect(app.settings.database)) as database:
        return database.execute(query).fetchone()[0] or 0


def feed(session, batches, rows=200):
    rng = np.random.default_rng(0)
    for _ in range(batches):
        body = npz(x=rng.normal(size=(rows, 20)), y=rng.choice([-1, 1], rows))
        headers = {"content-type": "application/x-npz"}
        session.request("POST", "update/batch", content=body, headers=headers).raise_for_status()
        yield


@pytest.mark.slow
def test_history_stays_just_under_its_size_and_the_model_loses_nothing(app):
    trimmed = app.create("trimmed", "svm", history={"max_mb": 4})  # over eight snapshots' worth
    sizes = [stored(app, "SELECT sum(length(data)) FROM log") for _ in feed(trimmed, 120, 500)]
    assert max(sizes) <= 4.1 * MIB  # the append at which history begins is kept too
    assert min(sizes[50:]) >= 3.2 * MIB
    assert stored(app, "SELECT count(*) FROM snapshots") <= 10
    whole = app.create("whole", "svm")
    list(feed(whole, 120, 500))
    app.forget_memory()
    assert trimmed.get("model") == whole.get("model")


def test_no_history_keeps_only_what_recovery_needs(app):
    session = app.create("s", "perceptron")
    list(feed(session, 30))
    session.patch(history={"max_mb": 0})
    model = session.get("model")
    assert stored(app, "SELECT sum(length(data)) FROM log") == 0
    assert stored(app, "SELECT count(*) FROM snapshots") == 1
    app.forget_memory()
    assert session.get("model") == model


def test_sessions_leave_memory_by_the_budget_and_come_back_whole(tmp_path):
    with App(tmp_path, memory_bytes=MIB) as app:
        features = {"dimension": 2**15}  # a quarter of the budget each
        sessions = [app.create(f"s{n}", "perceptron", features=features) for n in range(12)]
        for turn in range(1, 4):
            for number, session in enumerate(sessions):
                reply = session.post("update", x={str(turn): number + 1}, y=1)
                assert reply["counter"]["rounds"] == turn
                wait_until(lambda: app.service.cache.nbytes <= MIB)  # eviction is behind the reply
        assert len(app.service.cache) <= 4
        assert sessions[4].get("model")["weights"][:5] == [0, 5, 5, 5, 0]


def test_a_history_smaller_than_a_snapshot_is_not_trimmed_to_nothing(app):
    session = app.create("s", "perceptron", history={"max_mb": 0.1})
    sizes = [stored(app, "SELECT sum(length(data)) FROM log") for _ in feed(session, 60, rows=50)]
    assert min(sizes[10:]) >= 0.05 * MIB
    assert max(sizes) <= 0.3 * MIB
