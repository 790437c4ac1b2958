"""The database as the event loop sees it: reads in threads, writes through the one writer."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from regretless.errors import Unavailable
from regretless.store.backends.lookups import Lookups
from regretless.store.backends.turns import Turns
from regretless.store.reader import Reader
from regretless.store.records import OUTLIVES_SESSIONS, Chain, Receipt, Write
from regretless.store.statements import Statements
from regretless.store.writer import Writer

logger = logging.getLogger(__name__)

_T = TypeVar("_T")
_READING_THREADS = 8
_KEYS_IN_ONE_STATEMENT = 128
_PROBE = b"/probe"  # the other keys that outlive sessions begin with a session's name


class Store:
    """`shared` says whether other processes may write the same sessions."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.shared = engine.dialect.name != "sqlite"
        self._statements = Statements(engine.dialect.name)
        self.turns = Turns(engine)
        self.writer = Writer(engine, self._statements, self.turns.held)
        self._lookups = Lookups(engine)
        self._threads = ThreadPoolExecutor(_READING_THREADS, "reader")
        self._faults = (SQLAlchemyError, engine.dialect.loaded_dbapi.Error)
        self._loop_connection: Any = None if self.shared else engine.raw_connection()

    async def read(self, query: Callable[[Reader], _T]) -> _T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._read, query)

    async def receipts(self, incarnation: int, keys: Sequence[bytes]) -> dict[bytes, Receipt]:
        if len(keys) > _KEYS_IN_ONE_STATEMENT:
            return await self.read(lambda reader: reader.receipts(incarnation, keys))
        statement, values = self._statements.find_receipts(len(keys)), (incarnation, *keys)
        try:
            if self.shared:
                rows = await self._lookups.ask(statement, *values)
            else:  # in a local file this takes less time than handing it to a thread
                rows = self._loop_connection.cursor().execute(statement, values).fetchall()
        except self._faults as error:
            raise _unreadable(error) from error
        return {key: Receipt(*receipt) for key, *receipt in rows}

    async def head(self, incarnation: int) -> int | None:
        """Where a shared session stands now, or None if it has been deleted."""
        try:
            return await self._lookups.head(incarnation)
        except self._faults as error:
            raise _unreadable(error) from error

    async def probe(self) -> None:
        """Commit a row and read it back. Raises `Unavailable` if either fails."""
        write = Write(Chain(OUTLIVES_SESSIONS), lasting_receipts={_PROBE: Receipt(time.time(), 0)})
        await self.writer.submit(write).committed()
        await self.read(lambda reader: reader.receipts(OUTLIVES_SESSIONS, [_PROBE]))

    async def close(self) -> None:
        await self.writer.close()
        await self.turns.close()
        await self._lookups.close()
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
        if self._loop_connection is not None:
            self._loop_connection.close()
        self.engine.dispose()

    def _read(self, query: Callable[[Reader], _T]) -> _T:
        try:
            with self.engine.connect() as connection:
                if self.shared:
                    connection.execution_options(isolation_level="REPEATABLE READ")
                return query(Reader(connection))
        except self._faults as error:
            raise _unreadable(error) from error


def _unreadable(error: Exception) -> Unavailable:
    logger.error("A read failed: %s", getattr(error, "orig", error))
    return Unavailable("The database could not be read. Retry with the same id or Idempotency-Key.")
