"""Putting the service together."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import cache, partial

from fastapi import FastAPI
from sqlalchemy import Engine

from regretless import __version__
from regretless.api import dashboard, openapi, problems
from regretless.api.access import Guard
from regretless.api.admission import Admission
from regretless.api.metrics import Metrics, Requests
from regretless.api.readiness import Readiness
from regretless.api.routes import health, history, rounds, sessions
from regretless.api.verbs import Shortcut
from regretless.api.watch import Watch
from regretless.inputs import json_size, packing
from regretless.learners.kernels import compile_kernels
from regretless.sessions.service import Service
from regretless.sessions.sweeper import Sweeper
from regretless.settings import Settings
from regretless.store.database import open_engine
from regretless.store.store import Store


def create_app(
    settings: Settings, *, engine: Engine | None = None, clock: Callable[[], float] = time.time
) -> FastAPI:
    """The ASGI application. It opens `settings.database` when it starts, unless given an engine."""
    requests, admission = Requests(), Admission(settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        compile_kernels({json_size.__name__, packing.__name__})
        store = Store(engine or open_engine(settings.database, settings.database_timeout_seconds))
        service = app.state.service = Service(store, settings, settings.memory_bytes, clock)
        app.state.readiness = Readiness(store)
        app.state.metrics = Metrics(requests, admission, service)
        sweeping = asyncio.create_task(Sweeper(service).run_forever())
        try:
            yield
        finally:
            sweeping.cancel()
            with suppress(asyncio.CancelledError):
                await sweeping
            await service.close()

    app = FastAPI(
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
    app.add_middleware(Shortcut)  # the last one added sees a request first
    app.add_middleware(Guard, settings)
    app.add_middleware(Watch, requests, admission, log=settings.access_log)
    problems.install(app)
    for routes in (sessions, rounds, history, health):
        app.include_router(routes.router)
    dashboard.mount(app)
    return app
