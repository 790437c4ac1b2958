"""Changing which model is behind a name, without losing a round.

Whatever is to take the name first catches up while the session serves. Then its callers are paused
for the last few events and one transaction. Ids and keys are not copied: they stay with the name.
"""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from math import inf

from regretless.errors import Replaced, Unavailable, show
from regretless.server.history.fork.draft import Draft
from regretless.server.history.live import following
from regretless.server.runtime import etags, lifecycle
from regretless.server.runtime.cache import CacheEntry
from regretless.server.runtime.loaded import LoadedSession
from regretless.server.runtime.recovery import Recovered
from regretless.server.runtime.service import Service
from regretless.server.store.reader import Reader
from regretless.server.store.records import (
    OUTLIVES_SESSIONS,
    Chain,
    Identity,
    Link,
    Move,
    SessionRow,
    Stale,
    Swap,
    Write,
)
from regretless.session.receipts import Key

_TRIES = 8
_CLOSE_ENOUGH_SECONDS, _LONGEST_PAUSE_SECONDS = 0.01, 1.0
_PAUSE_PER_SECOND_TRIED = 0.1
_LEFT_FOR_THE_PAUSE_BYTES = 2**14


@dataclass
class Paused:
    """A session that takes no calls, with its followers level, and the swap being planned for them.

    loaded: those of them that are in memory, by incarnation.
    """

    service: Service
    row: SessionRow
    followers: list[SessionRow]
    loaded: dict[int, LoadedSession]
    swap: Swap
    installed: list[Recovered] = field(default_factory=list)

    def move(self, row: SessionRow, link: Link | None, **columns: object) -> None:
        self.swap.moves.append(Move(row, link, columns))

    def succeed(self, row: SessionRow, draft: Draft, link: Link | None = None) -> Recovered:
        """Give a draft the name and ledger of a session, which the caller moves or deletes."""
        unsaved, identity = draft.unsaved, row.identity
        unsaved.write.chain.ledger = identity.ledger
        unsaved.write.calls = unsaved.journal.calls = row.calls
        unsaved.journal.link = link
        recovered = unsaved.named(identity.name, self.service.clock(), identity.created_at)
        self.swap.writes.append(unsaved.write)
        self.installed.append(recovered)
        return recovered

    def delete(self, row: SessionRow) -> None:
        chain = Chain(row.identity.incarnation, row.identity.ledger)
        self.swap.deleted.append(row)
        self.swap.writes.append(Write(chain, delete=True, leaves_ledger=True))


async def swap(
    service: Service,
    identity: Identity,
    drafts: Sequence[Draft],
    plan: Callable[[Paused], Awaitable[bytes]],
    key: Key | None,
) -> bytes:
    """Pause the session, and commit what `plan` asks for. Gives the reply that `plan` makes."""
    name = identity.name
    for _ in range(_TRIES):
        await _come_close(service, identity, drafts)
        try:
            async with AsyncExitStack() as locks:
                if service.store.replicas is not None:
                    await locks.enter_async_context(
                        service.store.replicas.lock(identity.incarnation)
                    )
                entries = {name: await locks.enter_async_context(service.cache.entry(name))}
                if (first := await lifecycle.first_reply(service, name, key)) is not None:
                    return first  # a retry has overtaken its first try
                paused = await _pause(service, identity, entries, locks)
                await _level(drafts, [paused.row, *paused.followers])
                reply = await plan(paused)
                paused.swap.writes.append(keyed := Write(Chain(OUTLIVES_SESSIONS)))
                lifecycle.remember(keyed, name, key, reply, service.clock())
                await _commit(paused, entries)
                return reply
        except Stale:
            service.conflicts += 1
    raise Unavailable(f"Other replicas keep writing to {show(name)}. Retry.")


async def _come_close(service: Service, identity: Identity, drafts: Sequence[Draft]) -> None:
    """Catch up again and again, for as long as that shortens the pause."""
    began, previous = time.monotonic(), inf
    while True:
        start = time.monotonic()
        _, followers = await service.store.read(partial(_family, identity))
        for row in followers:
            await following.catch_up(service, row.identity.name, 2 * _LONGEST_PAUSE_SECONDS)
        for draft in drafts:
            await draft.catch_up()
            await service.store.staging.creation(draft.unsaved.write, _LEFT_FOR_THE_PAUSE_BYTES)
        took = time.monotonic() - start
        # On an overloaded machine no pass is quick, and a longer pause is better than no swap.
        longest = max(_LONGEST_PAUSE_SECONDS, _PAUSE_PER_SECOND_TRIED * (start - began))
        if took < _CLOSE_ENOUGH_SECONDS or 0.8 * previous < took < longest:
            return
        previous = took
        subject = "Seconds spent catching up with the session"
        advice = "Delete a follower that is slower than the traffic"
        service.limits.enforce("max_history_seconds", int(start - began), subject, advice)


async def _pause(
    service: Service, identity: Identity, entries: dict[str, CacheEntry], locks: AsyncExitStack
) -> Paused:
    own = entries[identity.name].loaded
    if own is not None:
        await own.settle()
    row, followers = await service.store.read(partial(_family, identity))
    in_memory = [own]
    for name in sorted(follower.identity.name for follower in followers):
        in_memory.append(await following.catch_up(service, name, inf))
        entries[name] = await locks.enter_async_context(service.cache.entry(name))
        if (loaded := entries[name].loaded) is not None:
            await loaded.settle()
    if followers:
        row, followers = await service.store.read(partial(_family, identity))
    for follower in followers:
        level = follower.link is not None and follower.link.position == row.head
        if follower.identity.name not in entries or not level:
            raise Stale
    heads = {each.identity: each.head for each in (row, *followers)}
    current = {
        loaded.identity.incarnation: loaded
        for loaded in in_memory
        if loaded and loaded.consistent and heads.get(loaded.identity) == loaded.journal.head.seq
    }
    known = {identity.incarnation: {each.identity.incarnation for each in followers}}
    return Paused(service, row, followers, current, Swap(followers=known))


async def _level(drafts: Sequence[Draft], rows: list[SessionRow]) -> None:
    heads = {row.identity.incarnation: row.head for row in rows}
    for draft in drafts:
        head = heads.get(draft.source.incarnation, draft.position)
        if draft.position < head:
            await draft.catch_up()
        if draft.position != head:
            raise Stale


async def _commit(paused: Paused, entries: dict[str, CacheEntry]) -> None:
    # If it is not known whether the swap was made, they must be loaded again.
    before = {name: entry.loaded for name, entry in entries.items()}
    for entry in entries.values():
        entry.loaded = None
    try:
        await paused.service.store.swap(paused.swap)
    except Stale:
        for name, loaded in before.items():
            entries[name].loaded = loaded
        raise
    for row, link, columns in paused.swap.moves:
        if (loaded := paused.loaded.get(row.identity.incarnation)) is not None:
            names = {key: columns[key] for key in Identity._fields if key in columns}
            loaded.journal.moved(link, columns.get("calls", row.calls))
            identity = row.identity._replace(**names)
            paused.installed.append(Recovered(identity, loaded.session, loaded.journal))
    for recovered in paused.installed:
        if recovered.identity.name == paused.row.identity.name:
            etags.note_subject(recovered.identity)
        if (name := recovered.identity.name) in entries:
            entries[name].loaded = LoadedSession(recovered, paused.service.store)


def _family(identity: Identity, reader: Reader) -> tuple[SessionRow, list[SessionRow]]:
    row = reader.incarnation(identity.incarnation)
    if row is None or row.identity != identity:
        raise Replaced(f"{show(identity.name)} was replaced or deleted meanwhile; retry.")
    return row, reader.followers(identity.incarnation)
