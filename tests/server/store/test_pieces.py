"""What is large is written and removed in pieces, between other sessions' commits."""

import asyncio
from pathlib import Path

import numpy as np
import pytest

from regretless.server.store import collector, staging
from regretless.server.store.backup import copy
from regretless.server.store.records import Append, Chain, Identity, Mark, Stale, Write
from regretless.session import snapshot
from regretless.session.receipts import id_key
from tests.support.exports import bits, forked
from tests.support.feeding import checkpoint
from tests.support.inprocess import App, Handle
from tests.support.sql import sql

TABLES = ("sessions", "configs", "origins", "log", "snapshots", "pieces", "receipts", "garbage")


@pytest.fixture
def app(database, tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "PIECE_BYTES", 4096)
    monkeypatch.setattr(collector, "_ROWS_AT_ONCE", 100)
    with App(tmp_path, database=database) as running:
        yield running


def rows(app):
    counts = ", ".join(f"(SELECT count(*) FROM {table})" for table in TABLES)
    return dict(zip(TABLES, *sql(app.settings.database, f"SELECT {counts}"), strict=True))


def collect(app):
    app.portal.call(app.service.store.collector.collect)


def test_a_large_snapshot_is_stored_copied_and_replaced_in_pieces(app, tmp_path):
    session = app.create("s", "perceptron", history={"max_mb": 0})
    for y in (1, -1):
        session.post("update", x=np.arange(5000).tolist(), y=y)
        state = bits(session)
        app.restart()
        collect(app)
        assert bits(session) == state
        whole = len(snapshot.dump(app.service.cache.peek("s").session))
        stored = sql(app.settings.database, "SELECT length(data) FROM pieces ORDER BY seq")
        assert whole > 5000 * 8
        assert [size for (size,) in stored] == [4096] * (whole // 4096) + [whole % 4096]
        assert rows(app)["log"] == 0
    copy(app.settings.database, str(tmp_path / "copy.db"))
    with App(tmp_path, database=str(tmp_path / "copy.db")) as restored:
        assert bits(Handle(restored, "s")) == state


def test_a_deletion_is_one_small_commit_and_a_restart_finishes_it(app):
    session = app.create("s", "perceptron")
    session.post("update/batch", id=list(range(1200)), x=[[1, 2]] * 1200, y=[1] * 1200)
    session.post("update", x=[1, 2], y=1)
    checkpoint(session)
    fork = forked(session, "fork")  # which is written ahead, in pieces
    assert rows(app)["garbage"] == 0
    assert fork.post("update", id=7, x=[1, 2], y=1)["counter"]["rounds"] == 1201
    app.portal.call(app.service.store.collector.close)
    session.request("DELETE")
    fork.request("DELETE")
    assert (rows(app)["sessions"], rows(app)["receipts"]) == (0, 2400)
    app.restart()
    collect(app)
    assert rows(app) == dict.fromkeys(TABLES, 0)


class CountingCursor:
    """Counts the times that the driver gives up the GIL: for each statement run and row read."""

    def __init__(self, cursor, steps):
        self._cursor, self._steps = cursor, steps

    def __getattr__(self, name):
        return getattr(self._cursor, name)

    def execute(self, *statement):
        self._steps.append(1)
        self._cursor.execute(*statement)
        return self

    def executemany(self, statement, rows):
        self._steps.append(len(rows))
        self._cursor.executemany(statement, rows)

    def fetchall(self):
        rows = self._cursor.fetchall()
        self._steps.append(len(rows))
        return rows


@pytest.mark.parametrize("removal", ["deleted", "forgotten"])
def test_ids_are_removed_without_a_wait_for_the_gil_for_each(app, monkeypatch, removal):
    session, store, steps = app.create("s", "perceptron"), app.service.store, []
    session.post("update/batch", id=list(range(1200)), x=[[1, 2]] * 1200, y=[1] * 1200)
    app.create("other", "perceptron").post("update", id=0, x=[1, 2], y=1)
    ledger, cursor = app.service.cache.peek("s").identity.ledger, store.writer._cursor
    monkeypatch.setattr(store.writer, "_cursor", lambda: CountingCursor(cursor(), steps))

    async def forget():  # the last hundred are later than the time given, so they stay
        old = [(ledger, id_key(str(n)), 1e18 * (n < 1100)) for n in range(1200)]
        await store.writer.submit(Write(Chain(0), forgotten=old)).committed()

    if removal == "deleted":
        session.request("DELETE")
        collect(app)
    else:
        app.portal.call(forget)
    assert rows(app)["receipts"] == (1 if removal == "deleted" else 101)
    assert 0 < sum(steps) < 1200 / 8


def test_pieces_that_were_collected_cannot_be_claimed(app):
    store = app.service.store

    async def scenario():
        write = Write(Chain(7), create=(Identity(7, "s", "", "", 0.0, 7), b""))
        write.appends.append(Append(Mark(1, 0, 0), snapshot=memoryview(bytes(10_000))))
        await store.staging.creation(write)
        await store.collector.collect()
        assert (await asyncio.to_thread(rows, app))["pieces"] == 3
        await store.staging.abandon(write)
        await store.collector.collect()
        with pytest.raises(Stale):
            await store.writer.submit(write).committed()

    app.portal.call(scenario)
    assert rows(app) == dict.fromkeys(TABLES, 0)


def test_the_file_gives_back_a_deleted_sessions_space(tmp_path):
    with App(tmp_path) as app:
        session = app.create("s", "perceptron", features={"dimension": 2**19})  # 4 MiB
        session.post("update", x={"1": 1}, y=1)
        app.restart()
        assert Path(app.settings.database).stat().st_size > 2**22
        session.request("DELETE")
        collect(app)
    assert Path(app.settings.database).stat().st_size < 2**17
