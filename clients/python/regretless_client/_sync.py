"""The blocking shell."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, Self

import httpx

from ._client import ClientCalls
from ._exchange import Pause, Plan, Send, Server, T
from ._session import SessionCalls
from .replies import Round, SessionInfo, SessionSummary


class Client(ClientCalls):
    """A connection to a Regretless server. Threads may share one.

    Args:
        url: by default `REGRETLESS_URL`, or else http://127.0.0.1:8000.
        api_key: by default `REGRETLESS_API_KEY`.
        timeout: seconds that an attempt waits for the server; `None` waits for ever.
        retry_for: seconds for which a failing call is retried; 0 turns retries off. By default
            30, but 3 while the server has never answered, so that a wrong URL fails soon.
        transport: an httpx transport, for TLS settings, a proxy, a socket file or tests.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float | None = 60.0,
        retry_for: float | None = None,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self._server = Server(url, api_key, timeout, retry_for)
        self._http = httpx.Client(transport=transport)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def sessions(self, *, page_size: int | None = None) -> Iterator[SessionSummary]:
        """Every session with its counter, fetched a page at a time."""
        return self._pages(self._sessions_page, page_size, None)

    def _open(self, info: SessionInfo) -> "Session":
        return Session(self, info)

    def _pages(
        self, page: Callable[..., Plan[tuple[list[T], Any]]], size: int | None, after: Any
    ) -> Iterator[T]:
        while True:
            items, after = self._run(page(size, after))
            yield from items
            if after is None:
                return

    def _run(self, plan: Plan[T]) -> T:
        with closing(plan):
            try:
                step = next(plan)
                while True:
                    outcome = self._do(step)
                    failed = isinstance(outcome, Exception)
                    step = plan.throw(outcome) if failed else plan.send(outcome)
            except StopIteration as finished:
                result: T = finished.value
                return result

    def _do(self, step: Send | Pause) -> Any:
        if isinstance(step, Pause):
            return time.sleep(step.seconds)
        try:
            with closing(self._http.send(step.request, stream=True)) as response:
                if step.sink is not None and response.is_success:
                    step.sink.writelines(response.iter_bytes())
                else:
                    response.read()
        except httpx.RequestError as error:
            return error
        return response


class Session(SessionCalls):
    """One learner on the server. Get it from `Client.session`."""

    def __init__(self, client: Client, info: SessionInfo) -> None:
        super().__init__(client._server, info)
        self._run, self._open, self._pages = client._run, client._open, client._pages

    def rounds(self, *, after: int | None = None, page_size: int = 1000) -> Iterator[Round]:
        """The kept history in learning order, after round `after`, fetched a page at a time."""
        return self._pages(self._rounds_page, page_size, after)
