"""How replicas keep out of each other's way."""

import asyncio

import pytest

from regretless.errors import Unavailable
from regretless.server.runtime.sweeper import Sweeper
from regretless.server.store.database import open_engine
from regretless.server.store.store import Store
from tests.support.inprocess import App, Clock


def test_a_replica_that_freezes_in_its_turn_loses_it(postgres):
    url = postgres.new_database()

    async def scenario():
        frozen, other = Store(open_engine(url, timeout=1)), Store(open_engine(url))
        impatient = Store(open_engine(url, timeout=0.9))
        frozen.replicas._hold_until = lambda ended, _: ended.wait()  # it shows no sign of life
        async with frozen.replicas.lock(7), other.replicas.lock(7):
            with pytest.raises(Unavailable, match="turn"):
                async with impatient.replicas.lock(7):
                    pass
        for store in (frozen, other, impatient):
            await store.close()

    asyncio.run(scenario())


def test_a_replica_that_is_alive_keeps_its_lock_past_the_timeout(postgres):
    url = postgres.new_database()

    async def scenario():
        busy, other = Store(open_engine(url, timeout=1)), Store(open_engine(url))
        assert not await other.replicas.is_locked(7)
        async with busy.replicas.lock(7):
            await asyncio.sleep(1.5)
            assert await other.replicas.is_locked(7)
        for store in (busy, other):
            await store.close()

    asyncio.run(scenario())


def test_a_deadline_is_left_to_the_last_writer_for_a_while(postgres, tmp_path):
    def expired_after_sweep(app):
        app.portal.call(Sweeper(app.service).pass_deadlines)
        return app.ok("GET", "/v1/sessions")["sessions"][0]["counter"]["expired"]

    url, clock = postgres.new_database(), Clock()
    with App(tmp_path, database=url, clock=clock) as other:
        with App(tmp_path, database=url, clock=clock) as home:
            banner = home.create("banner", "ucb1", arms=2, feedback={"wait_seconds": 10})
            banner.post("pull")
            clock.now += 11
            assert expired_after_sweep(home) == 1
            assert other.service.loads == 0
            banner.post("pull")
        clock.now += 11
        assert expired_after_sweep(other) == 1
        clock.now += 3
        assert expired_after_sweep(other) == 2
