"""A flipped bit on the disk is found by checksum, and never served as a model."""

import orjson
import pytest

from regretless.server.runtime import recovery
from regretless.session import snapshot
from tests.support.inprocess import App
from tests.support.sql import sql


def flip_a_bit(database, table):
    *_, (seq, data) = sql(database, f"SELECT seq, data FROM {table} ORDER BY seq")
    damaged = data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]
    sql(database, f"UPDATE {table} SET data = :data WHERE seq = :seq", data=damaged, seq=seq)


def train(app, max_mb):
    session = app.create("s", "perceptron", history={"max_mb": max_mb})
    session.post("update/batch", x=[[1, 2], [3, -4]], y=[1, -1])
    return session


def test_a_damaged_snapshot_is_rebuilt_from_history(database, tmp_path, caplog):
    with App(tmp_path, database=database) as app:
        session = train(app, max_mb=1)
        model = session.get("model")
        app.restart()
        flip_a_bit(database, "snapshots")
        assert session.get("model") == model
    assert "checksum" in caplog.text


@pytest.mark.parametrize("table", ["snapshots", "log"])
def test_what_cannot_be_rebuilt_is_refused_and_can_be_deleted(database, tmp_path, table):
    with App(tmp_path, database=database) as app:
        session = train(app, max_mb=0)
        app.restart() if table == "snapshots" else app.forget_memory()
        flip_a_bit(database, table)
        for reply in (session.request("GET", "model"), session.request("POST", "predict")):
            assert (reply.status_code, reply.json()["code"]) == (503, "session_damaged")
            assert "checksum" in reply.json()["detail"]
        assert app.ok("GET", "/readyz") == {"status": "ready"}
        app.ok("DELETE", session.path)
        assert train(app, max_mb=0).counter["rounds"] == 2


def test_a_session_that_cannot_be_loaded_at_all_can_be_deleted(app, monkeypatch):
    def run_out_of_memory(*_):
        raise MemoryError

    session = train(app, max_mb=1)
    app.restart()
    monkeypatch.setattr(snapshot, "load", run_out_of_memory)
    assert app.ok("DELETE", session.path)["counter"]["rounds"] == 2
    assert session.request("GET").status_code == 404


def test_a_replay_that_disagrees_with_the_stored_counter_is_logged_and_counted(app, caplog):
    session, before = train(app, max_mb=1), recovery.DISAGREEMENTS.total()
    app.forget_memory()
    counter = session.counter
    assert recovery.DISAGREEMENTS.total() == before
    app.forget_memory()
    stored = orjson.dumps(counter | {"mistakes": 61})
    sql(app.settings.database, "UPDATE sessions SET counter = :stored", stored=stored)
    assert session.counter == counter
    assert recovery.DISAGREEMENTS.total() == before + 1
    assert f"mistakes is {counter['mistakes']}, not 61" in caplog.text
