"""The asyncio shell."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, closing
from typing import Any, Self

import httpx

from ._client import ClientCalls
from ._exchange import Pause, Plan, Send, Server, T
from ._session import SessionCalls
from .replies import Round, SessionInfo, SessionSummary


class AsyncClient(ClientCalls):
    """`Client` for asyncio: the same arguments and methods, awaited."""

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float | None = 60.0,
        retry_for: float | None = None,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self._server = Server(url, api_key, timeout, retry_for)
        self._http = httpx.AsyncClient(transport=transport)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._http.aclose()

    def sessions(self, *, page_size: int | None = None) -> AsyncIterator[SessionSummary]:
        """Every session with its counter, fetched a page at a time."""
        return self._pages(self._sessions_page, page_size, None)

    def _open(self, info: SessionInfo) -> "AsyncSession":
        return AsyncSession(self, info)

    async def _pages(
        self, page: Callable[..., Plan[tuple[list[T], Any]]], size: int | None, after: Any
    ) -> AsyncIterator[T]:
        while True:
            items, after = await self._run(page(size, after))
            for item in items:
                yield item
            if after is None:
                return

    async def _run(self, plan: Plan[T]) -> T:
        with closing(plan):
            try:
                step = next(plan)
                while True:
                    outcome = await self._do(step)
                    failed = isinstance(outcome, Exception)
                    step = plan.throw(outcome) if failed else plan.send(outcome)
            except StopIteration as finished:
                result: T = finished.value
                return result

    async def _do(self, step: Send | Pause) -> Any:
        if isinstance(step, Pause):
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


class AsyncSession(SessionCalls):
    """One learner on the server. Get it from `AsyncClient.session`."""

    def __init__(self, client: AsyncClient, info: SessionInfo) -> None:
        super().__init__(client._server, info)
        self._run, self._open, self._pages = client._run, client._open, client._pages

    def rounds(self, *, after: int | None = None, page_size: int = 1000) -> AsyncIterator[Round]:
        """The kept history in learning order, after round `after`, fetched a page at a time."""
        return self._pages(self._rounds_page, page_size, after)
