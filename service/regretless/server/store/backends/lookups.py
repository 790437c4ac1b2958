"""The small questions that a replica asks PostgreSQL on most calls, at one round trip each.

A `Reader` would spend three more on testing its connection and on a transaction.
"""

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from regretless.server.store.records import unreadable

_THREADS = 2
_HEADS = "SELECT incarnation, head FROM sessions WHERE incarnation = ANY(%s::bigint[])"
_Heads = asyncio.Task[dict[int, int]]


class Lookups:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._threads = ThreadPoolExecutor(_THREADS, "lookup")
        self._connections: dict[int, Any] = {}
        self._wanted: set[int] = set()
        self._next: _Heads | None = None
        self._asking = asyncio.Lock()

    async def head(self, incarnation: int) -> int | None:
        """None if it is deleted. Callers share a query, but never one that began before them."""
        self._wanted.add(incarnation)
        if self._next is None:
            self._next = asyncio.create_task(self._heads())
        return (await asyncio.shield(self._next)).get(incarnation)

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown)
        for connection in self._connections.values():
            connection.invalidate()

    async def _heads(self) -> dict[int, int]:
        async with self._asking:
            wanted, self._wanted, self._next = self._wanted, set(), None
            return dict(await self.ask(_HEADS, list(wanted)))

    async def ask(self, query: str, *values: Any) -> list[Any]:
        loop = asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(self._threads, self._fetch, query, values)
        except (SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error) as error:
            raise unreadable(error) from error

    def _fetch(self, query: str, values: Sequence[Any]) -> list[Any]:
        thread = threading.get_ident()
        if (connection := self._connections.get(thread)) is not None:
            try:
                return list(connection.cursor().execute(query, values).fetchall())
            except self._engine.dialect.loaded_dbapi.Error:  # it may have died while idle
                self._connections.pop(thread).invalidate()
        connection = self._connections[thread] = self._engine.raw_connection()
        cast(Any, connection.driver_connection).autocommit = True
        return list(connection.cursor().execute(query, values).fetchall())
