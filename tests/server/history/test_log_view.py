"""A reader sees one history, whatever happens to the session meanwhile."""

import asyncio

import pytest

from regretless.errors import HistoryTrimmed, Overloaded
from regretless.server.history import transfer
from regretless.server.history.log_view import LogView
from regretless.session.events import learned
from tests.support.feeding import checkpoint

pytestmark = pytest.mark.usefixtures("both_databases")


def feed(session, batches):
    for _ in range(batches):
        session.post("update/batch", x=[[1.5] * 5] * 100, y=[1] * 100)
        checkpoint(session)


def test_what_is_being_read_outlives_its_trimming_and_then_goes(app):
    session = app.create("s", "perceptron", history={"max_mb": 0.02})
    feed(session, 10)
    collect = app.service.store.collector.collect

    async def read_slowly():
        view = await LogView.open(app.service, "s")
        await asyncio.to_thread(feed, session, 10)
        await collect()
        events = []
        await view.scan(await view.seek(view.oldest - 1), events.append)
        assert (await view.state_at(view.starts[0])).totals.rounds == view.oldest - 1
        return view, sum(map(learned, events))

    view, count = app.portal.call(read_slowly)
    assert count == 1000 - view.oldest + 1 > 0
    assert session.get("rounds", limit=1)["oldest_round"] > 1000
    app.portal.call(collect)
    with pytest.raises(HistoryTrimmed):
        app.portal.call(view.seek, view.oldest)


def test_a_snapshot_that_is_superseded_during_a_read_is_made_again(app):
    session = app.create("s", "perceptron")
    feed(session, 1)
    app.portal.call(app.service.cache.evict)
    view = app.portal.call(LogView.open, app.service, "s")
    feed(session, 1)
    app.portal.call(app.service.cache.evict)
    assert view.starts[-1] not in app.portal.call(LogView.open, app.service, "s").starts
    assert app.portal.call(view.state_at, view.starts[-1]).totals.rounds == 100


def test_an_export_is_counted_before_it_is_made(app):
    app.create("s", "perceptron", features={"dimension": 10_000})
    counted = []

    async def download(hold):
        return b"".join([chunk async for chunk in transfer.export(app.service, "s", hold)])

    def refuse(_):
        raise Overloaded("No room.")

    body = app.portal.call(download, counted.append)
    assert 80_000 <= counted[0] <= sum(counted) <= len(body)
    with pytest.raises(Overloaded):
        app.portal.call(download, refuse)
