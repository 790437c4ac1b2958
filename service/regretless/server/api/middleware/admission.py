"""Middleware that counts each request's memory until its reply has left, and ends it cleanly."""

import asyncio
from collections.abc import Awaitable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regretless.server.api import problems
from regretless.server.runtime.coalescing import cut_short
from regretless.server.runtime.memory import Claim, RequestMemory

CLAIM = "regretless.claim"  # the request's `Claim`, in its scope
_PIECE_BYTES = 2**18


class Admission:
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
