"""A large batch is written in pieces, with other sessions' commits between, yet counts whole."""

import asyncio
import io

import numpy as np
import pytest

from regretless.server.runtime import frames, loaded
from regretless.server.store.records import unconfirmed
from regretless_client._batching import BATCH_BYTES
from tests.support.inprocess import App
from tests.support.sql import sql

ROUNDS = {"x": [[n, 1] for n in range(400)], "y": [1, -1] * 200}
KEY = {"Idempotency-Key": "k"}


@pytest.fixture(params=["sqlite", "postgresql"])
def app(request, tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "PIECE_BYTES", 4096)
    monkeypatch.setattr("regretless.server.runtime.journal._ROW_BYTES", 1)
    monkeypatch.setattr(loaded, "_STAGED_BYTES", 4096)
    monkeypatch.setattr(loaded, "_STAGED_BYTES_ALONE", 4096)
    settings = {}
    if request.param == "postgresql":
        settings["database"] = request.getfixturevalue("postgres").new_database()
    with App(tmp_path, **settings) as running:
        yield running


def after_two_pieces(app, monkeypatch, interrupt):
    """Await `interrupt()` once, when the batch's first two pieces are in the database."""
    writer, run, done = app.service.store.writer, app.service.store.writer.run, []

    async def running(job, **options):
        if not done and await asyncio.to_thread(log_rows, app) == 2:
            done.append(True)
            await interrupt()
        return await run(job, **options)

    monkeypatch.setattr(writer, "run", running)


def log_rows(app):
    return sql(app.settings.database, "SELECT count(*) FROM log")[0][0]


def test_another_session_commits_between_the_pieces_and_sees_none_of_them(app, monkeypatch):
    session, other, listed = app.create("large", "perceptron"), app.create("other", "ridge"), []

    async def meanwhile():
        (await app.client.post(f"{other.path}/update", json={"x": [1], "y": 1})).raise_for_status()
        listed.extend((await app.client.get("/v1/sessions")).json()["sessions"])

    after_two_pieces(app, monkeypatch, meanwhile)
    session.post("update/batch", **ROUNDS)
    assert [each["counter"]["rounds"] for each in listed] == [0, 1]
    model = session.get("model")
    app.forget_memory()
    assert session.get("model") == model
    assert [each["x"] for each in session.get("rounds", limit=1000)["rounds"]] == ROUNDS["x"]
    assert sql(app.settings.database, "SELECT * FROM garbage") == []


def test_a_batch_that_fails_halfway_counts_for_nothing_until_it_is_repeated(app, monkeypatch):
    session = app.create("s", "perceptron")

    async def fail():
        raise unconfirmed()

    after_two_pieces(app, monkeypatch, fail)
    assert session.request("POST", "update/batch", json=ROUNDS, headers=KEY).status_code == 503
    assert session.counter["rounds"] == 0
    for _ in range(2):
        assert session.request("POST", "update/batch", json=ROUNDS, headers=KEY).is_success
        app.forget_memory()
        assert session.counter["rounds"] == 400


@pytest.mark.parametrize("last_to_write", ["s", "other"])
def test_a_batch_of_the_clients_size_is_staged_only_while_others_write(tmp_path, last_to_write):
    file, rows = io.BytesIO(), BATCH_BYTES // (8 * 101)
    np.savez(file, x=np.ones((rows, 100)), y=np.ones(rows))
    with App(tmp_path) as app:
        session, jobs, writer = app.create("s", "perceptron"), [], app.service.store.writer
        run, sessions = writer.run, {"s": session, "other": app.create("other", "perceptron")}
        sessions[last_to_write].post("update", x=[1] * 100, y=1)
        writer.run = lambda job, **options: jobs.append(job) or run(job, **options)
        npz = {"content": file.getvalue(), "headers": {"Content-Type": "application/x-npz"}}
        assert session.request("POST", "update/batch", **npz).json()["count"] == rows
        assert bool(jobs) == (last_to_write == "other")
