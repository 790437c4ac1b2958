"""Middleware that counts and logs every request."""

import logging
from collections.abc import Awaitable
from time import perf_counter
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regretless.server.api.metrics import Requests

logger = logging.getLogger("regretless.requests")

ROUTE = "regretless.route"  # set in the scope by whatever answers ahead of the router


class Monitoring:
    def __init__(self, app: ASGIApp, requests: Requests, log: bool) -> None:
        self._app = app
        self._requests = requests
        self._log = log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        status, began = 500, perf_counter()

        def send_noting_status(message: Message) -> Awaitable[None]:
            nonlocal status
            status = message.get("status", status)
            return send(message)

        self._requests.under_way += 1
        try:
            await self._app(scope, receive, send_noting_status)
        finally:
            self._requests.under_way -= 1
            seconds = perf_counter() - began
            route = scope.get(ROUTE) or _declared_route(scope)
            self._requests.record(route, status, seconds)
            if self._log:
                # Neither headers nor the query: either may hold a key.
                facts = {"method": scope["method"], "path": scope["path"], "route": route}
                facts |= {"status": status, "seconds": round(seconds, 6)}
                logger.info("A request ended", extra={"facts": facts})


def _declared_route(scope: Scope) -> str:
    route: Any = scope.get("route")
    return str(route.name) if getattr(route, "include_in_schema", False) else "other"
