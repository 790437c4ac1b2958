"""Putting the service together."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache, partial

from fastapi import FastAPI
from sqlalchemy import Engine
from starlette.types import ASGIApp, Receive, Scope, Send

from regretless import __version__, formats
from regretless.numerics.compiling import kernels_behind, load
from regretless.server.api import dashboard, openapi, problems
from regretless.server.api.access import AccessControl
from regretless.server.api.metrics import Metrics, Requests, quality_gauges
from regretless.server.api.middleware import Admission, Monitoring, ReplyHeaders
from regretless.server.api.personalizer import routes as personalizer
from regretless.server.api.routes import health, history, keys, rounds, sessions
from regretless.server.api.routes.health import Readiness
from regretless.server.api.verbs import VerbRouter
from regretless.server.history.live import following
from regretless.server.runtime.memory import RequestMemory
from regretless.server.runtime.replicas import ReplicatedService
from regretless.server.runtime.service import Service
from regretless.server.runtime.sweeper import Sweeper
from regretless.server.runtime.verbs import Coalescer
from regretless.server.settings import Settings
from regretless.server.store.database import open_engine
from regretless.server.store.store import Store


class _Application(FastAPI):
    """Lets `front` see a request before any of FastAPI does, as no middleware can."""

    front: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self
        await self.front(scope, receive, send)

    async def framework(self, scope: Scope, receive: Receive, send: Send) -> None:
        await super().__call__(scope, receive, send)


def compile_readers() -> None:
    """The kernels that read requests, which every algorithm needs."""
    load(kernels_behind(formats))


def create_app(
    settings: Settings, *, engine: Engine | None = None, clock: Callable[[], float] = time.time
) -> FastAPI:
    """The ASGI application. It opens `settings.database` when it starts, unless given an engine."""
    requests, memory = Requests(), RequestMemory(settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        compile_readers()
        store = Store(engine or open_engine(settings.database, settings.database_timeout_seconds))
        parts = store, settings, settings.memory_bytes, clock
        service = ReplicatedService(*parts, store.replicas) if store.replicas else Service(*parts)
        app.state.service = service
        app.state.coalescer = Coalescer(service)
        app.state.quality_gauges = partial(quality_gauges, store, settings.quality_gauges)
        app.state.readiness = Readiness(store)
        app.state.metrics = Metrics(requests, memory, service)
        service.in_background(Sweeper(service).run_forever())
        service.in_background(following.run_forever(service))
        try:
            yield
        finally:
            await service.close()

    app = _Application(
        title="Regretless",
        version=__version__,
        description="Durable online learning, with every counter beside its bound.",
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.openapi = cache(partial(openapi.document, app))  # type: ignore[method-assign]
    guarded = AccessControl(Admission(VerbRouter(app.framework), memory), settings)
    app.front = Monitoring(ReplyHeaders(guarded), requests, log=settings.access_log)
    problems.install(app)
    for routes in (sessions, rounds, history, personalizer, keys, health):
        app.include_router(routes.router)
    dashboard.mount(app)
    return app
