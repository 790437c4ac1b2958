"""A small job never waits behind large ones."""

import asyncio
import threading
from contextlib import AsyncExitStack, asynccontextmanager

from regretless.server.history.log_view import turn
from regretless.server.runtime import workers


@asynccontextmanager
async def overrun(service):
    """Every turn and thread for work that is not short is taken."""
    done, orders = threading.Event(), (workers.MEDIUM, workers.LONG)
    async with AsyncExitStack() as turns:
        for seconds in orders * service.limits.max_history_jobs:
            await turns.enter_async_context(turn(service, seconds))
        work = asyncio.gather(*(workers.run(seconds, done.wait) for seconds in orders * 128))
        try:
            yield
        finally:
            done.set()
            await work


def test_a_small_session_is_forked_exported_and_erased_while_large_jobs_run(app):
    session = app.create("s", "logistic")
    session.post("update/batch", id=[1, 2], x=[{"user": "ada"}, {"user": "bob"}], y=[1, 1])

    async def small_jobs():
        client = app.client
        async with overrun(app.service), asyncio.timeout(60):  # only so that a failure ends
            export = await client.get(f"{session.path}/export")
            return [
                export,
                await client.post("/v1/sessions/import?name=imported", json=export.json()),
                await client.post(f"{session.path}/fork", json={"name": "f", "follow": True}),
                await client.post(f"{session.path}/erase", json={"where": {"user": "ada"}}),
                await client.post(f"{session.path}/fork", json={"drop": [1], "replace": True}),
            ]

    assert [reply.status_code for reply in app.portal.call(small_jobs)] == [200, 201, 201, 200, 200]
