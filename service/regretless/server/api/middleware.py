"""What is done around every request, outermost first: counting it, its headers and its memory."""

import asyncio
import logging
import re
from collections.abc import Awaitable
from time import perf_counter
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regretless.server.api import problems
from regretless.server.api.grants import GRANT
from regretless.server.api.metrics import Requests
from regretless.server.runtime.etags import SUBJECT, Subject, etag
from regretless.server.runtime.memory import Claim, RequestMemory
from regretless.server.runtime.verbs import cut_short

logger = logging.getLogger("regretless.requests")

ROUTE = "regretless.route"  # set in the scope by whatever answers ahead of the router
_SESSION = re.compile("/v1/sessions/([^/]+)")
# What a reply holds depends on the key, and a browser's Back shows a stored one without asking.
_NO_STORE = b"cache-control", b"no-store"
CLAIM = "regretless.claim"  # the request's `Claim`, in its scope
_PIECE_BYTES = 2**18


class Monitoring:
    """Counts and logs every request."""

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
                if GRANT in scope and scope[GRANT].id:
                    facts["key_id"] = scope[GRANT].id
                logger.info("A request ended", extra={"facts": facts})


def _declared_route(scope: Scope) -> str:
    route: Any = scope.get("route")
    return str(route.name) if getattr(route, "include_in_schema", False) else "other"


class ReplyHeaders:
    """Gives replies their `Cache-Control`, and those of a session their `ETag`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        named = _SESSION.match(scope.get("path", ""))
        subject = Subject(named[1] if named else None)

        def send_with_headers(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                headers = message["headers"] = list(message.get("headers", ()))
                if named or _NO_STORE[0] not in dict(headers):  # static files have their own
                    headers.append(_NO_STORE)
                if subject.identity is not None:
                    headers.append((b"etag", etag(subject.identity).encode()))
            return send(message)

        token = SUBJECT.set(subject)
        try:
            await self._app(scope, receive, send_with_headers)
        finally:
            SUBJECT.reset(token)


class Admission:
    """Counts each request's memory until its reply has left, and ends it cleanly."""

    def __init__(self, app: ASGIApp, memory: RequestMemory) -> None:
        self._app = app
        self._memory = memory

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        claim = scope[CLAIM] = Claim(self._memory)
        replying = False

        def send_counted(message: Message) -> Awaitable[None]:
            nonlocal replying
            replying = True
            if len(message.get("body", b"")) > _PIECE_BYTES:
                return _send_in_pieces(message, send, claim)
            return send(message)

        try:
            await self._app(scope, receive, send_counted)
        except asyncio.CancelledError:  # the server's drain has run out
            if replying or scope["type"] != "http":
                raise
            await problems.respond(cut_short())(scope, receive, send)
        finally:
            claim.release()


async def _send_in_pieces(message: Message, send: Send, claim: Claim) -> None:
    """The server would buffer a whole body uncounted; with pieces, it waits for the reader."""
    body, more = message["body"], message.get("more_body", False)
    if not more:
        claim.release(keep=len(body))
    for start in range(0, len(body), _PIECE_BYTES):
        stop = start + _PIECE_BYTES
        await send({**message, "body": body[start:stop], "more_body": more or stop < len(body)})
        await asyncio.sleep(0)
