"""The whole application inside the test's process, with a clock that the test moves."""

from contextlib import ExitStack

import httpx
from anyio.from_thread import start_blocking_portal

from regretless.server.api.app import create_app
from regretless.server.settings import Settings


class Clock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now


class App:
    """`with App(folder) as app:` then `app.ok("POST", "/v1/sessions", json=...)`.

    Keyword arguments are settings.
    """

    def __init__(self, folder, *, clock=None, **settings):
        self.clock = clock or Clock()
        self.settings = Settings(**{"database": str(folder / "regretless.db"), **settings})

    def __enter__(self):
        with ExitStack() as stack:
            self.portal = stack.enter_context(start_blocking_portal())
            self.asgi = create_app(self.settings, clock=self.clock)
            entered = self.portal.wrap_async_context_manager
            stack.enter_context(entered(self.asgi.router.lifespan_context(self.asgi)))
            self.transport = httpx.ASGITransport(self.asgi)
            client = httpx.AsyncClient(transport=self.transport, base_url="http://127.0.0.1")
            self.client = stack.enter_context(entered(client))
            self.service = self.asgi.state.service
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def forget_memory(self):
        """Lose every session as a crash would: with no snapshot, so that the log is replayed."""

        async def forget():
            for name in self.service.cache.names():
                async with self.service.cache.entry(name) as entry:
                    await entry.unload()

        self.portal.call(forget)

    def request(self, method, path, **arguments):
        return self.portal.call(lambda: self.client.request(method, path, **arguments))

    def ok(self, method, path, **arguments):
        response = self.request(method, path, **arguments)
        assert response.is_success, response.text
        return response.json()

    def create(self, name, algorithm, **fields):
        self.ok("POST", "/v1/sessions", json={"name": name, "algorithm": algorithm, **fields})
        return Handle(self, name)


class Handle:
    """One session of an `App`: `handle.post("update", x=[1], y=1)` asserts success."""

    def __init__(self, app, name):
        self.app = app
        self.name = name
        self.path = f"/v1/sessions/{name}"

    def request(self, method, route="", **arguments):
        return self.app.request(method, f"{self.path}/{route}".rstrip("/"), **arguments)

    def get(self, route="", **params):
        return self.app.ok("GET", f"{self.path}/{route}".rstrip("/"), params=params)

    def post(self, route, /, **fields):
        return self.app.ok("POST", f"{self.path}/{route}", json=fields)

    def patch(self, route="", /, **fields):
        return self.app.ok("PATCH", f"{self.path}/{route}".rstrip("/"), json=fields)

    def refusal(self, route, /, **fields):
        """The problem document of a POST that must fail."""
        response = self.request("POST", route, json=fields)
        assert response.headers["content-type"] == "application/problem+json", response.text
        return response.json()

    @property
    def counter(self):
        return self.get()["counter"]
