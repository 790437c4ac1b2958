"""Garbage collection: trimmed history and deleted sessions' rows go in pieces, in the background.

A write only moves a session's `base`, or lists an owner in the `garbage` table. So its commit is
small however much it discards, and what a crash interrupts is taken up again.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import Table, delete, func, select, update

from regretless.errors import Problem
from regretless.server.store import tables
from regretless.server.store.backends import Backend
from regretless.server.store.reader import Reader
from regretless.server.store.records import Write
from regretless.server.store.statements import Statements
from regretless.server.store.writer import Writer

logger = logging.getLogger(__name__)

_PERIOD_SECONDS = 60.0
_STAGING_SECONDS = 86_400  # after this, another replica's unfinished write is taken to have died
_ROWS_AT_ONCE, _BYTES_AT_ONCE = 500, 8 * 2**20
_END = 2**62


class Hold:
    """Keeps a session's log from `position` on in the database, though it may be trimmed."""

    def __init__(self, incarnation: int) -> None:
        self.incarnation = incarnation
        self.position = 0


class Collector:
    def __init__(
        self,
        backend: Backend,
        writer: Writer,
        statements: Statements,
        read: Callable[[Callable[[Reader], Any]], Awaitable[Any]],
    ) -> None:
        self._backend, self._writer, self._read = backend, writer, read
        self._statements, self._execute = statements, statements.execute
        self._started = time.time()
        self._holds: set[Hold] = set()
        self._trimmed: set[int] = set()  # incarnations that may have history to remove
        self._emptied = False  # whether a session has gone since the file last shrank
        self._wanted = asyncio.Event()
        self._collecting = asyncio.Lock()
        self._task = asyncio.create_task(self._run_forever())

    def note(self, write: Write) -> None:
        """Hear of a committed write that left something to remove."""
        self._emptied |= write.delete
        self.wake(write.chain.incarnation if write.trimmed else None)

    def wake(self, trimmed: int | None = None) -> None:
        if trimmed is not None:
            self._trimmed.add(trimmed)
        self._wanted.set()

    def hold(self, incarnation: int, seconds: float) -> Hold:
        """A hold that ends with the calling task, or after this long. Other replicas ignore it."""
        hold, task = Hold(incarnation), asyncio.current_task()
        assert task is not None

        def release(_: object = None) -> None:
            timer.cancel()
            self._holds.discard(hold)
            if incarnation in self._trimmed:
                self.wake()

        timer = asyncio.get_running_loop().call_later(seconds, release)
        task.add_done_callback(release)
        self._holds.add(hold)
        return hold

    async def collect(self) -> None:
        """Remove all that can go now."""
        async with self._collecting:
            alone = self._backend.replicas is None
            dead = self._started if alone else time.time() - _STAGING_SECONDS
            await self._trim()
            for owner, kind in await self._read(partial(Reader.garbage, staged_before=dead)):
                piece = partial(self._delete_piece, owner, tables.metadata.tables[kind])
                while await self._writer.run(piece):
                    await self._trim()  # a busy session's log must not wait for a large deletion
            while self._emptied:  # the space that trimming frees is soon used again
                self._emptied = False
                if await self._writer.run(self._backend.shrink, transaction=False):
                    self._emptied = True

    async def close(self) -> None:
        self._task.cancel()
        with suppress(asyncio.CancelledError):
            await self._task

    async def _run_forever(self) -> None:
        survey_at = time.monotonic() + _PERIOD_SECONDS
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(survey_at - time.monotonic()):
                    await self._wanted.wait()
            self._wanted.clear()
            try:
                if time.monotonic() >= survey_at:  # for what a crash or a follower left
                    survey_at = time.monotonic() + _PERIOD_SECONDS
                    self._trimmed.update(await self._read(Reader.unswept))
                await self.collect()
            except Problem as problem:
                logger.warning("Garbage collection was cut short: %s", problem)
            except Exception:
                logger.exception("Garbage collection failed")

    async def _trim(self) -> None:
        for incarnation in list(self._trimmed):
            self._trimmed.discard(incarnation)
            while await self._writer.run(partial(self._trim_piece, incarnation)):
                pass
            if self._held_from(incarnation) < _END:
                self._trimmed.add(incarnation)

    def _held_from(self, incarnation: int) -> int:
        holds = self._holds.copy()  # the event loop changes the set while the writer reads it
        return min((h.position for h in holds if h.incarnation == incarnation), default=_END)

    def _trim_piece(self, incarnation: int, cursor: Any) -> bool:
        """True if there may be more."""
        sessions, links, log = tables.sessions.c, tables.links.c, tables.log.c
        this = sessions.incarnation == incarnation
        followed = select(func.min(links.position)).where(links.source == incarnation)
        query = select(sessions.swept, sessions.base, followed.scalar_subquery()).where(this)
        swept, base, position = self._execute(cursor, query).fetchone() or (0, 0, None)
        end = min(base, self._held_from(incarnation), _END if position is None else position)
        if end <= swept:
            return False
        rows = log.incarnation == incarnation, log.seq >= swept
        last = self._end_of_piece(cursor, tables.log, *rows, log.seq < end)
        stop = end if last is None else last + 1
        moved = update(tables.sessions).values(swept=stop).where(this, sessions.swept < stop)
        self._execute(cursor, moved)
        self._execute(cursor, delete(tables.log).where(*rows, log.seq < stop))
        self._statements.drop_snapshots(cursor, incarnation, 0, stop - 1)
        return stop < end

    def _delete_piece(self, owner: int, table: Table, cursor: Any) -> bool:
        """True if there may be more."""
        garbage, (owners, order) = tables.garbage.c, table.primary_key
        listed = garbage.owner == owner, garbage.kind == table.name
        # From here on no write can claim the rows; if one already has, they are not garbage.
        condemn = update(tables.garbage).values(staged_at=0.0).where(garbage.owner == owner)
        if not self._execute(cursor, select(garbage.owner).where(*listed)).fetchall():
            return False
        if not self._execute(cursor, condemn).rowcount:
            return False
        last = self._end_of_piece(cursor, table, owners == owner)
        piece = delete(table).where(owners == owner)
        self._execute(cursor, piece if last is None else piece.where(order <= last))
        if last is None:
            self._execute(cursor, delete(tables.garbage).where(*listed))
        return last is not None

    def _end_of_piece(self, cursor: Any, table: Table, *conditions: Any) -> Any:
        """The key that ends the first piece of these rows, or None if they are all one piece."""
        _, order = table.primary_key
        sizes = select(order.label("key"), func.length(table.c.get("data", order)).label("size"))
        key, size = sizes.where(*conditions).order_by(order).limit(_ROWS_AT_ONCE).subquery().c
        # Summed by the database, since the driver waits for the GIL again at each row it returns.
        totals = select(key, func.count().over(order_by=key), func.sum(size).over(order_by=key))
        key, count, nbytes = totals.subquery().c
        full = (count == _ROWS_AT_ONCE) | (nbytes >= _BYTES_AT_ONCE)
        found = self._execute(cursor, select(key).where(full).order_by(key).limit(1)).fetchall()
        return found[0][0] if found else None
