"""The API keys that are kept in the database, as hashes, and remembered once they have been used.

A revoked key keeps its row. So one count of those rows, at most a second old, tells a replica
whether every key that it remembers still holds, and a call seldom waits for the database.
"""

import asyncio
import time
from math import inf
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select, update

from regretless.server.store import tables
from regretless.server.store.backends import Backend
from regretless.server.store.reader import Reader
from regretless.server.store.records import Stale, Write
from regretless.server.store.statements import Statements
from regretless.server.store.writer import Writer

TRUSTED_SECONDS = 1.0


class StoredKey(NamedTuple):
    """All that is known of a key but its hash."""

    id: str
    sessions: str
    access: str
    note: str | None
    created_at: float


_keys = tables.api_keys.c
_VALID = select(*(_keys[name] for name in StoredKey._fields)).where(_keys.revoked_at.is_(None))
_BY_DIGEST = _VALID.where(_keys.digest == bindparam("digest"))
_BY_ID = _VALID.where(_keys.id == bindparam("id"))
_ALL = _VALID.order_by(_keys.created_at, _keys.id)
_REVOCATIONS = select(func.count()).where(_keys.revoked_at.is_not(None))


def valid_keys(reader: Reader) -> list[StoredKey]:
    """Those that have not been revoked, oldest first."""
    return list(map(StoredKey._make, reader.rows(_ALL)))


class Keys:
    """Finds, adds and revokes stored keys."""

    def __init__(self, backend: Backend, writer: Writer, statements: Statements) -> None:
        self._backend, self._writer, self._statements = backend, writer, statements
        self._remembered: dict[bytes, StoredKey] = {}
        self._revocations, self._trusted_until = 0, -inf
        # Apart, so that a flood of wrong keys takes one connection and holds up no key in use.
        self._counting, self._looking_up = asyncio.Lock(), asyncio.Lock()

    def recall(self, digest: bytes) -> StoredKey | None:
        """The key with this hash, if it is known to hold without asking the database."""
        return self._remembered.get(digest) if time.monotonic() < self._trusted_until else None

    async def find(self, digest: bytes) -> StoredKey | None:
        """The key with this hash, unless there is none or it has been revoked."""
        asked = time.monotonic()
        async with self._counting:
            if asked >= self._trusted_until:
                began = time.monotonic()
                ((revocations,),) = await self._fetch(_REVOCATIONS)
                if revocations != self._revocations:
                    self._remembered, self._revocations = {}, revocations
                self._trusted_until = began + TRUSTED_SECONDS
        # A revocation replaces the dictionary, so a lookup that it overtakes is not remembered.
        remembered = self._remembered
        if digest not in remembered:
            async with self._looking_up:
                if digest not in remembered and (rows := await self._fetch(_BY_DIGEST, digest)):
                    remembered[digest] = StoredKey(*rows[0])
        return remembered.get(digest)

    async def with_id(self, key_id: str) -> StoredKey | None:
        rows = await self._fetch(_BY_ID, key_id)
        return StoredKey(*rows[0]) if rows else None

    async def add(self, key: StoredKey, digest: bytes) -> None:
        """Raises `Stale` if its id is taken."""
        row = self._statements.insert(tables.api_keys).values(digest=digest, **key._asdict())
        await self._change(row.on_conflict_do_nothing())

    async def revoke(self, key_id: str, now: float, receipt: Write) -> None:
        """Commits the `receipt` with it. Raises `Stale` if it has been revoked already."""
        valid = update(tables.api_keys).where(_keys.id == key_id, _keys.revoked_at.is_(None))
        try:
            await self._change(valid.values(revoked_at=now), receipt)
        finally:
            self._remembered = {}

    async def _change(self, statement: Any, also: Write | None = None) -> None:
        def job(cursor: Any) -> None:
            if not self._statements.execute(cursor, statement).rowcount:
                raise Stale
            if also is not None:
                self._statements.apply(cursor, also)

        await self._writer.run(job)

    async def _fetch(self, query: Any, *values: Any) -> list[Any]:
        sql, _ = self._statements.prepared(query)
        return await self._backend.fetch(sql, values)
