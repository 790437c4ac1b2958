"""Challengers, for tests that need them level with their source."""

from contextlib import asynccontextmanager
from math import inf

from regretless.server.history.live import following
from tests.support.exports import forked


def challenger(source, name="challenger", **fields):
    return forked(source, name, follow=True, **fields)


def level(follower):
    """Bring it up to its source now, without waiting for the background task."""
    app = follower.app
    app.portal.call(following.catch_up, app.service, follower.name, inf)
    return follower


def held_back(follower):
    """A `with` block in which it cannot follow, as its lock is taken."""

    @asynccontextmanager
    async def locked():
        async with follower.app.service.cache.entry(follower.name):
            yield

    return follower.app.portal.wrap_async_context_manager(locked())
