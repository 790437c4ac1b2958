"""The database as the event loop sees it: reads in threads, writes through the one writer."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from regretless.server.gil import giving_way
from regretless.server.store.collector import Collector
from regretless.server.store.database import backend_for
from regretless.server.store.keys import Keys
from regretless.server.store.reader import DriverReader, Reader
from regretless.server.store.records import OUTLIVES_SESSIONS, Chain, Swap, Write, unreadable
from regretless.server.store.staging import Staging
from regretless.server.store.statements import Statements
from regretless.server.store.writer import Writer
from regretless.session.receipts import HAS_VEILED, Receipt, veiled

_T = TypeVar("_T")
_READING_THREADS = 8
_KEYS_IN_ONE_STATEMENT = 128
_PROBE = b"/probe"  # the other keys that outlive sessions begin with a session's name


class Store:
    """`replicas` is None where no other process can write to the same sessions."""

    def __init__(self, engine: Engine) -> None:
        self._backend = backend_for(engine)
        self._statements = Statements(engine.dialect.name)
        self._threads = ThreadPoolExecutor(_READING_THREADS, "reader")
        self._faults = (SQLAlchemyError, engine.dialect.loaded_dbapi.Error)
        self.replicas = self._backend.replicas
        self.writer = Writer(self._backend, self._statements)
        self.keys = Keys(self._backend, self.writer, self._statements)
        self.staging = Staging(self.writer, self._statements)
        self.stage_snapshot = self.staging.snapshot
        self.collector = Collector(self._backend, self.writer, self._statements, self.read)
        self.writer.on_garbage = self.collector.note

    async def read(self, query: Callable[[Reader], _T]) -> _T:
        loop = asyncio.get_running_loop()
        return await giving_way(loop.run_in_executor(self._threads, self.read_here, query))

    async def read_briefly(self, load: Callable[[Reader], _T]) -> _T:
        """`read`, for loading a small session. From a local file that costs less than a thread."""
        if (connection := self._backend.local_connection) is None:
            return await self.read(load)
        try:
            return load(DriverReader(connection.cursor().execute("BEGIN"), self._statements))
        except self._faults as error:
            raise unreadable(error) from error
        finally:
            connection.rollback()

    def read_here(self, query: Callable[[Reader], _T]) -> _T:
        """Run a query in the calling thread, which must not be the event loop's."""
        try:
            with self._backend.reading.connect() as connection:
                return query(Reader(connection))
        except self._faults as error:
            raise unreadable(error) from error

    async def receipts(self, ledger: int, keys: Sequence[bytes]) -> dict[bytes, Receipt]:
        """The receipts of these keys, veiled or not. Only an erasure costs a second query."""
        found = await self._receipts(ledger, [*keys, HAS_VEILED])
        if found.pop(HAS_VEILED, None):
            plain = {veiled(key): key for key in keys}
            for hidden, receipt in (await self._receipts(ledger, list(plain))).items():
                later = found.get(plain[hidden])
                found[plain[hidden]] = later.over(receipt) if later else receipt
        return found

    async def _receipts(self, ledger: int, keys: Sequence[bytes]) -> dict[bytes, Receipt]:
        if len(keys) > _KEYS_IN_ONE_STATEMENT:
            return await self.read(lambda reader: reader.receipts(ledger, keys))
        rows = await self._backend.fetch(self._statements.find_receipts(len(keys)), (ledger, *keys))
        return {key: Receipt(*receipt) for key, *receipt in rows}

    async def follower_names(self, source: int) -> list[str]:
        rows = await self._backend.fetch(self._statements.follower_names, (source,))
        return sorted(name for (name,) in rows)

    async def probe(self) -> None:
        """Commit a row and read it back. Raises `Unavailable` if either fails."""
        write = Write(Chain(OUTLIVES_SESSIONS), lasting_receipts={_PROBE: Receipt(time.time(), 0)})
        await self.writer.submit(write).committed()
        await self.read(lambda reader: reader.receipts(OUTLIVES_SESSIONS, [_PROBE]))

    async def swap(self, swap: Swap) -> None:
        """Raises `Stale` if nothing was written, `Unavailable` if that is not known."""
        await self.writer.run(partial(self._statements.swap, swap))
        for write in swap.writes:
            if write.leaves_garbage:
                self.collector.note(write)

    async def scrub(self) -> None:
        """Remove all deleted rows and, on SQLite, every trace of them in its files."""
        await self.collector.collect()
        await self.writer.run(self._backend.scrub, transaction=False)

    async def close(self) -> None:
        await self.collector.close()
        await self.writer.close()
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
        await self._backend.close()
