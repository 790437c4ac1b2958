"""Writing what is large ahead of its commit, in pieces, so that other sessions' commits go between.

Staged rows are listed as garbage until the write that they belong to claims them.
"""

import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from sqlalchemy import update

from regretless.server.store import tables
from regretless.server.store.records import Append, Pieces, Write, new_id
from regretless.server.store.statements import Statements
from regretless.server.store.writer import Writer

PIECE_BYTES = 2**20
_RECEIPTS_AT_ONCE = 512


class Staging:
    def __init__(self, writer: Writer, statements: Statements) -> None:
        self._writer, self._statements = writer, statements

    async def snapshot(self, data: memoryview, leave: int | None = None) -> memoryview | Pieces:
        """What to put in an `Append`: a small snapshot as it is, or the pieces of a large one."""
        if len(data) <= (leave or PIECE_BYTES):
            return data
        owner = new_id()

        def add(start: int, cursor: Any) -> None:
            if start == 0:
                self._list(cursor, owner, tables.pieces.name)
            piece = data[start : start + PIECE_BYTES]
            cursor.execute(self._statements.add_piece, (owner, start // PIECE_BYTES, piece))

        for start in range(0, len(data), PIECE_BYTES):
            await self._writer.run(partial(add, start))
        return Pieces(owner)

    async def creation(self, write: Write, leave: int | None = None) -> None:
        """Take the bulk out of the write that will create a session. It may grow and come again.

        leave: the most bytes of a snapshot or of the log that stay in it; by default a piece.
        """
        for append in write.appends:
            if isinstance(append.snapshot, memoryview):
                append.snapshot = await self.snapshot(append.snapshot, leave)
        statements, incarnation = self._statements, write.chain.incarnation
        # The last append stays, since it may yet take more events.
        for some in _pieces(write.appends[:-1], leave or PIECE_BYTES):
            await self._begin(write)
            await self._writer.run(
                partial(statements.add_appends, incarnation=incarnation, appends=some)
            )
            for append in some:
                append.frames = []
        while len(write.receipts) > _RECEIPTS_AT_ONCE and write.chain.ledger == incarnation:
            await self._begin(write)
            receipts = dict(islice(reversed(write.receipts.items()), _RECEIPTS_AT_ONCE))
            await self._writer.run(
                partial(statements.add_receipts, ledger=incarnation, receipts=receipts)
            )
            for _ in receipts:
                write.receipts.popitem()

    async def log(self, write: Write) -> None:
        """Take a large batch's events out of a write, leaving it to make the rows its own."""
        owner = write.staged_log = new_id()
        await self._writer.run(partial(self._list, owner=owner, kind=tables.log.name))
        for append in write.appends:
            add = partial(self._statements.add_appends, incarnation=owner, appends=[append])
            await self._writer.run(add)
            append.frames = []

    async def abandon(self, write: Write) -> None:
        """Give up what was staged for a write. Rows that it has claimed are not touched."""
        owners = [a.snapshot.owner for a in write.appends if isinstance(a.snapshot, Pieces)]
        owners += [write.chain.incarnation] * write.staged

        def condemn(cursor: Any) -> None:
            for owner in owners:
                listed = update(tables.garbage).where(tables.garbage.c.owner == owner)
                self._statements.execute(cursor, listed.values(staged_at=0.0))

        if owners:
            await self._writer.run(condemn)

    async def _begin(self, write: Write) -> None:
        def enlist(cursor: Any) -> None:
            for table in (tables.log, tables.receipts):
                self._list(cursor, write.chain.incarnation, table.name)

        if not write.staged:
            await self._writer.run(enlist)
            write.staged = True

    def _list(self, cursor: Any, owner: int, kind: str) -> None:
        cursor.execute(self._statements.add_garbage, (owner, kind, time.time()))


def _pieces(appends: list[Append], leave: int) -> Iterator[list[Append]]:
    """The appends that hold events, a piece's worth at a time."""
    piece, nbytes = [], 0
    for append in appends:
        if append.frames:
            piece.append(append)
            nbytes += sum(map(len, append.frames))
            if nbytes >= PIECE_BYTES:
                yield piece
                piece, nbytes = [], 0
    if nbytes > leave:
        yield piece
