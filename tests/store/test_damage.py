"""A flipped bit on the disk is found by checksum, and never served as a model."""

import pytest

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
