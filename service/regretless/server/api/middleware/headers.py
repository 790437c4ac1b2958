"""Middleware that gives replies their `Cache-Control`, and those of a session their `ETag`."""

import re
from collections.abc import Awaitable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regretless.server.runtime.etags import SUBJECT, Subject, etag

_SESSION = re.compile("/v1/sessions/([^/]+)")
# What a reply holds depends on the key, and a browser's Back shows a stored one without asking.
_NO_STORE = b"cache-control", b"no-store"


class ReplyHeaders:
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
