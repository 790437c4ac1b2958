"""The client that blocks. It holds only the I/O; the calls are flows of its base classes."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any, Self

import httpx

from ._client import BaseClient
from ._flows import Flow, Paginator, Send, Sleep, Sync, T
from ._session import BaseSession
from .replies import SessionInfo


class Session(BaseSession, Sync["Session"]):
    """One learner on the server. Get it from `Client.session`."""


class Client(BaseClient[httpx.BaseTransport], Sync[Session]):
    """A connection to a Regretless server. Threads may share one.

    Args:
        url: by default `REGRETLESS_URL`, or else http://127.0.0.1:8000.
        api_key: by default `REGRETLESS_API_KEY`.
        timeout: seconds that an attempt waits for the server; `None` waits for ever.
        job_timeout: the same for a call that reads a whole history, such as `fork`. By default an
            hour, or `timeout` if that is longer.
        retry_for: seconds for which a failing call is retried; 0 turns retries off. By default
            30, but 3 while the server has never answered, so that a wrong URL fails soon.
        transport: an httpx transport, for TLS settings, a proxy, a socket file or tests.
    """

    _http: httpx.Client
    _http_class, _transport_class = httpx.Client, httpx.HTTPTransport

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def _open(self, info: SessionInfo) -> Session:
        return Session(self, info)

    def _paginate(self, paginator: Paginator[T]) -> Iterator[T]:
        while not paginator.exhausted:
            yield from self._run(paginator.next_page())

    def _run(self, flow: Flow[T]) -> T:
        outcome = None
        with closing(flow):
            try:
                while True:
                    outcome = self._perform(flow.send(outcome))
            except StopIteration as finished:
                result: T = finished.value
                return result

    def _perform(self, step: Send | Sleep) -> Any:
        if isinstance(step, Sleep):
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
