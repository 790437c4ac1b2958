"""The client for asyncio. It holds only the I/O; the calls are flows of its base classes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, closing
from typing import Any, Self

import httpx

from ._client import BaseClient
from ._flows import Async, Flow, Paginator, Send, Sleep, T
from ._session import BaseSession
from .replies import SessionInfo


class AsyncSession(BaseSession, Async["AsyncSession"]):
    """One learner on the server. Get it from `AsyncClient.session`."""


class AsyncClient(BaseClient[httpx.AsyncBaseTransport], Async[AsyncSession]):
    """`Client` for asyncio: the same arguments and methods, awaited."""

    _http: httpx.AsyncClient
    _http_class, _transport_class = httpx.AsyncClient, httpx.AsyncHTTPTransport

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._http.aclose()

    def _open(self, info: SessionInfo) -> AsyncSession:
        return AsyncSession(self, info)

    async def _paginate(self, paginator: Paginator[T]) -> AsyncIterator[T]:
        while not paginator.exhausted:
            for item in await self._run(paginator.next_page()):
                yield item

    async def _run(self, flow: Flow[T]) -> T:
        outcome = None
        with closing(flow):
            try:
                while True:
                    outcome = await self._perform(flow.send(outcome))
            except StopIteration as finished:
                result: T = finished.value
                return result

    async def _perform(self, step: Send | Sleep) -> Any:
        if isinstance(step, Sleep):
            return await asyncio.sleep(step.seconds)
        try:
            async with aclosing(await self._http.send(step.request, stream=True)) as response:
                if step.sink is not None and response.is_success:
                    async for chunk in response.aiter_bytes():
                        step.sink.write(chunk)
                else:
                    await response.aread()
        except httpx.RequestError as error:
            return error
        return response
