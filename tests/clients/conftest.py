import inspect
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal

import regretless_client as rc


class Awaited:
    """An async client or session behind blocking methods, so that one test serves both shells."""

    def __init__(self, portal, target):
        self._portal, self._target = portal, target

    def __getattr__(self, name):
        attribute = getattr(self._target, name)
        if not callable(attribute):
            return attribute

        async def run(*args, **kwargs):
            result = attribute(*args, **kwargs)
            if inspect.isasyncgen(result):
                return [item async for item in result]
            result = await result
            return Awaited(self._portal, result) if isinstance(result, rc.AsyncSession) else result

        return lambda *args, **kwargs: self._portal.call(lambda: run(*args, **kwargs))


@pytest.fixture(scope="module", params=["sync", "async"])
def client(request, shared_server):
    with ExitStack() as stack:
        if request.param == "sync":
            yield stack.enter_context(rc.Client(shared_server.url))
        else:
            portal = stack.enter_context(start_blocking_portal())
            opened = portal.wrap_async_context_manager(rc.AsyncClient(shared_server.url))
            yield Awaited(portal, stack.enter_context(opened))
