"""The HTTP server: uvicorn, adapted to clients that offer HTTP/2 or fall silent."""

import asyncio
import logging
import os
import socket
import threading
from typing import Any

import httptools
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from regretless.server.api import incoming

logger = logging.getLogger(__name__)

# uvicorn and httpx would both drop an idle connection at 5 s, and race.
_KEEP_ALIVE_SECONDS = 75
# After the drain. Snapshots only shorten the next start, so it is safe to exit without them.
_SNAPSHOT_SECONDS = 30
_EXIT_SECONDS = 1


class _HeadWithBody:
    """The transport for one POST, whose successful reply goes out in one write.

    uvicorn sends the head alone, which costs a system call and a packet: a tenth of a round.
    """

    __slots__ = ("_head", "_transport")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head: bytes | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._head is None and data.startswith(b"HTTP/1.1 200"):
            self._head = data
        else:
            self._transport.write(self._head + data if self._head else data)
            self._head = b""


class _Protocol(HttpToolsProtocol):
    _silence: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._drop_if_silent()

    def connection_lost(self, exc: Exception | None) -> None:
        self._heard()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            self._feed(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        if self.cycle is None:
            return
        if self.cycle.response_complete:
            self._drop_if_silent()  # in the next request's head, or the rest of a refused body
        elif not self.cycle.more_body:
            self.cycle.scope[incoming.ARRIVED] = True  # type: ignore[literal-required]

    def _feed(self, data: bytes) -> None:
        """Decline every `Upgrade`, such as the h2c that Java and `curl --http2` offer.

        The parser takes what follows such a head for the new protocol, and so loses the body. A
        new parser is given the request again without the offer.
        """
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                if not self._should_upgrade():  # CONNECT
                    raise httptools.HttpParserError from None
                version = self.parser.get_http_version().encode()
                head = [b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)]
                head += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
                data = b"\r\n".join([*head, b"", data[upgrade.args[0] :]])
                self.parser = httptools.HttpRequestParser(self)

    def _should_upgrade(self) -> bool:
        """True keeps uvicorn from starting the request, which `_feed` then hands it again."""
        return any(name == b"upgrade" for name, _ in self.headers)

    def on_headers_complete(self) -> None:
        if self._silence is not None and not self.flow.write_paused:
            self._heard()
        earlier = self.cycle
        super().on_headers_complete()
        if self.cycle is not earlier and self.scope["method"] == "POST":
            self.cycle.transport = _HeadWithBody(self.transport)  # type: ignore[assignment]

    def pause_writing(self) -> None:
        super().pause_writing()
        self._drop_if_silent()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._heard()

    def _drop_if_silent(self) -> None:
        self._heard()
        self._silence = self.loop.call_later(incoming.SILENT_SECONDS, self.transport.abort)

    def _heard(self) -> None:
        if self._silence is not None:
            self._silence.cancel()
            self._silence = None


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, drain_seconds: int) -> None:
        self._drain_seconds = drain_seconds
        config = uvicorn.Config(
            app,
            http=_Protocol,
            lifespan="on",
            access_log=False,
            log_config=None,
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=drain_seconds,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Python would wait for every worker thread, though nobody wants what they still do."""
        _exit_within(self._drain_seconds + _SNAPSHOT_SECONDS)
        await super().shutdown(sockets)
        logger.info("Stopped")
        _exit_within(_EXIT_SECONDS)


def _exit_within(seconds: float) -> None:
    timer = threading.Timer(seconds, os._exit, (0,))
    timer.daemon = True
    timer.start()


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. `::` takes IPv4 too."""
    listener = socket.create_server(
        (host, port),
        family=socket.AF_INET6 if ":" in host else socket.AF_INET,
        backlog=2048,
        dualstack_ipv6=host == "::" and socket.has_dualstack_ipv6(),
    )
    # Connections inherit this. uvloop would set it for them, but asyncio's own loop would not.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener
