import sqlite3
from pathlib import Path

import pytest

from regretless.server.store import backup
from regretless.server.store.backup import CannotCopy, copy
from regretless.server.store.database import open_engine
from tests.support.inprocess import App
from tests.support.sql import sql


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_copy_of_either_kind_continues_as_the_original_does(
    database, kind, new_database, tmp_path
):
    def carry_on(app):
        path = "/v1/sessions/banner"
        return [
            app.ok("POST", f"{path}/pull", json={"id": "open"}),
            app.ok("POST", f"{path}/reward", json={"id": "open", "reward": 1}),
            app.ok("POST", f"{path}/pull/batch", json={"id": list(range(20))}),
        ]

    target = new_database(kind)
    with App(tmp_path, database=database) as app:
        banner = app.create("banner", "epsilon_greedy", arms=3)
        banner.post("pull/batch", count=5)
        app.restart()
        banner.post("pull", id="open")
        assert copy(database, target) == 1
        expected = carry_on(app)
    with pytest.raises(CannotCopy, match=r"exists|already"):
        copy(database, target)
    with App(tmp_path, database=target) as app:
        assert carry_on(app) == expected


def test_rows_committed_during_a_copy_are_all_left_out(postgres, tmp_path, monkeypatch):
    source, migrate = postgres.new_database(), backup.database.migrate
    with App(tmp_path, database=source) as app:
        session = app.create("s", "perceptron")

        def learn_meanwhile(*arguments):
            session.post("update", x=[1], y=1)
            migrate(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(backup.database, "migrate", learn_meanwhile)
            copy(source, str(tmp_path / "regretless.db"))
    with App(tmp_path) as restored:
        assert restored.ok("GET", "/v1/sessions/s")["counter"]["rounds"] == 0


def test_a_copy_that_fails_leaves_nothing(new_database, tmp_path, monkeypatch):
    def run_out_of_room(_, draft):
        draft.write_bytes(b"half")
        raise sqlite3.OperationalError("database or disk is full")

    source, target = new_database("sqlite"), str(tmp_path / "copy.db")
    with pytest.raises(CannotCopy, match="There is no database"):
        copy(source, target)
    assert not Path(source).exists()
    open_engine(source).dispose()
    monkeypatch.setattr(backup, "_copy_file", run_out_of_room)
    with pytest.raises(CannotCopy, match="disk is full"):
        copy(source, target)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("collected", [True, False])
def test_a_copy_holds_nothing_of_a_deleted_session(database, tmp_path, collected):
    emails = [f"user{n}@example.com" for n in range(300)]
    with App(tmp_path, database=database) as app:
        if not collected:
            app.portal.call(app.service.store.collector.close)
        app.create("other", "perceptron")
        session = app.create("s", "perceptron")
        session.post("update/batch", id=emails, x=[{"to": to} for to in emails], y=[1] * 300)
        session.request("DELETE")
        if collected:
            app.portal.call(app.service.store.collector.collect)
        assert copy(database, str(tmp_path / "copy.db")) == 1
    assert b"@example.com" not in (tmp_path / "copy.db").read_bytes()
    assert sql(tmp_path / "copy.db", "PRAGMA auto_vacuum") == [(2,)]  # so that it can shrink


def test_a_restore_is_not_laid_under_an_old_write_ahead_log(app, tmp_path):
    (tmp_path / "restored.db-wal").touch()
    with pytest.raises(CannotCopy, match=r"restored\.db-wal exists"):
        copy(app.settings.database, str(tmp_path / "restored.db"))
