import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from regretless.server.store import tables
from regretless.server.store.database import address, engine_for, migrate, open_engine
from regretless.server.store.records import CannotOpen
from tests.support.inprocess import App
from tests.support.postgres import free_port
from tests.support.sql import sql
from tests.support.traffic import wait_until


def test_the_tables_and_the_migrations_agree(database):
    engine = open_engine(database)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
    engine.dispose()


def ask_the_writer(app, question):
    app.create("s", "perceptron")
    return app.service.store.writer._connection.cursor().execute(question).fetchone()[0]


def test_sqlite_commits_survive_a_power_cut(app):
    assert ask_the_writer(app, "PRAGMA synchronous") == 2  # FULL
    assert sql(app.settings.database, "PRAGMA journal_mode") == [("wal",)]


@pytest.mark.parametrize(("asked", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_postgresql_commits_are_synchronous_whatever_its_default(postgres, tmp_path, asked, used):
    url = postgres.new_database()
    postgres.execute(f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = {asked}")
    with App(tmp_path, database=url) as app:
        assert ask_the_writer(app, "SHOW synchronous_commit") == used


def test_a_replica_waits_for_another_that_is_migrating(postgres):
    url = postgres.new_database()
    opening = f"from regretless.server.store.database import open_engine; open_engine({url!r})"
    first = engine_for(address(url))
    with first.begin() as connection:
        migrate(connection)
        second = subprocess.Popen([sys.executable, "-c", opening])
        wait_until(lambda: postgres.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))
    first.dispose()
    assert second.wait() == 0


def test_a_newer_database_is_refused_and_left_untouched(database):
    open_engine(database).dispose()
    sql(database, "UPDATE alembic_version SET version_num = '9999'")
    before = None if "://" in database else Path(database).read_bytes()
    with pytest.raises(CannotOpen, match=r"9999.*newer.*Upgrade Regretless"):
        open_engine(database)
    assert sql(database, "SELECT * FROM alembic_version") == [("9999",)]
    assert before is None or Path(database).read_bytes() == before


def test_other_files_are_refused_and_left_untouched(tmp_path):
    (tmp_path / "notes.txt").write_text("not a database\n" * 100)
    sql(tmp_path / "shop.db", "CREATE TABLE sessions (cookie TEXT)")
    for name, cause in (("notes.txt", "not a database"), ("shop.db", "not Regretless's")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(CannotOpen, match=cause):
            open_engine(str(tmp_path / name))
        assert (tmp_path / name).read_bytes() == before
    for path in (tmp_path, tmp_path / "missing" / "regretless.db"):
        with pytest.raises(CannotOpen, match="a file, in a folder that exists"):
            open_engine(str(path))


def test_postgresql_is_reached_by_every_form_of_address(postgres):
    name = postgres.new_database().rpartition("/")[2]
    closed, port = free_port(), postgres.port
    for form in (
        f"host=127.0.0.1 port={port} user=regretless dbname={name} password='a b'",
        f"postgres://regretless@127.0.0.1:{closed},127.0.0.1:{port}/{name}",
        f"host=127.0.0.1,127.0.0.1 port={port} user=regretless dbname={name}",
    ):
        open_engine(form).dispose()
        assert sql(form, "SELECT current_database()") == [(name,)]


def test_a_database_without_an_encoding_serves(postgres, tmp_path):
    postgres.execute("CREATE DATABASE raw ENCODING 'SQL_ASCII' TEMPLATE template0")
    url = f"postgresql://regretless@127.0.0.1:{postgres.port}/raw"
    with App(tmp_path, database=url) as app:
        session = app.create("s", "perceptron")
        session.post("update", id="\xe9", x={"\xe9": 1}, y=1)
        app.forget_memory()
        assert session.get("model")["weights"] == {"\xe9": 1}


def test_an_outside_write_lock_holds_up_writes_but_not_the_event_loop(app):
    session = app.create("s", "perceptron")
    with closing(sqlite3.connect(app.settings.database)) as outside, ThreadPoolExecutor() as pool:
        outside.execute("BEGIN IMMEDIATE")
        update = pool.submit(session.post, "update", x=[1], y=1)
        wait_until(lambda: app.service.store.writer.queued_bytes)
        assert app.ok("GET", "/v1/sessions")["sessions"][0]["counter"]["rounds"] == 0
        assert not update.done()
        outside.rollback()
        assert update.result()["counter"]["rounds"] == 1


def test_a_password_is_never_shown():
    place = f"127.0.0.1:{free_port()}/learning"
    for url in (f"postgresql://me:s3cret@{place}", f"postgresql://me@{place}?password=s3cret"):
        with pytest.raises(CannotOpen, match=place) as refusal:
            open_engine(url)
        assert "s3cret" not in str(refusal.value)
    for keywords in (f"host=127.0.0.1 port={free_port()} password=s3cret", "password=a s3cret"):
        with pytest.raises(CannotOpen) as refusal:
            open_engine(keywords)
        assert "s3cret" not in str(refusal.value)


def test_a_sqlite_without_returning_is_refused_before_any_file_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(CannotOpen, match=r"has SQLite 3\.34\.1, and Regretless needs 3\.35"):
        open_engine(str(tmp_path / "old.db"))
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 35, 0))
    open_engine(str(tmp_path / "old.db")).dispose()
