"""Running a step on a session so that its result rests only on committed state."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from regretless.errors import Overloaded, Problem, Unavailable
from regretless.limits import Limits
from regretless.sessions.persistence.recovery import recover
from regretless.sessions.requests.idempotency import deadline_receipts
from regretless.sessions.runtime.cache import CacheEntry, SessionCache
from regretless.sessions.runtime.loaded import LoadedSession, Receipts
from regretless.sessions.state.closing import pass_deadlines
from regretless.sessions.state.session import Session
from regretless.store.records import Stale
from regretless.store.store import Store

_T = TypeVar("_T")
_DEADLINES_AT_ONCE = 32
_TRIES = 8
# A replica that has met another at a session takes turns until it has been alone for this long.
_CONTENDED_SECONDS = 5.0


class Service:
    def __init__(
        self,
        store: Store,
        limits: Limits,
        memory_bytes: int,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.store = store
        self.limits = limits
        self.clock = clock
        self.cache = SessionCache(memory_bytes)
        self.rounds = self.loads = self.conflicts = 0

    async def run(self, name: str, step: Callable[[LoadedSession], Awaitable[_T]]) -> _T:
        """Run `step` under the session's lock, then wait until all that it saw is committed.

        If another replica got to the session first, this one catches up and `step` runs again.
        A refusal waits too, since it may rest on a round that then fails to commit.
        """
        arrived = time.perf_counter()
        for _ in range(_TRIES):
            try:
                incarnation = self.cache.contended(name, time.perf_counter())
                if incarnation is None:
                    return await self._attempt(name, step, arrived)
                async with self.store.turns.take(incarnation) as began:
                    return await self._attempt(name, step, arrived, turn_began=began)
            except Stale:
                self.conflicts += 1
        raise Unavailable("Other replicas keep writing to this session. Retry, and route by name.")

    async def view(self, name: str, look: Callable[[Session], _T], *, heavy: bool = False) -> _T:
        """Read a session, off the event loop if it is large."""

        async def step(live: LoadedSession) -> _T:
            slow = heavy or live.large or live.session.slow
            return await asyncio.to_thread(look, live.session) if slow else look(live.session)

        return await self.run(name, step)

    async def bring_up_to_date(self, name: str) -> None:
        """End the session's overdue rounds, and wait until all that it has done is on disk."""
        await self.run(name, _nothing)

    def refuse_if_overloaded(self) -> None:
        if self.store.writer.queued_bytes > self.limits.max_queued_bytes:
            raise Overloaded(
                "More is waiting for the disk than REGRETLESS_MAX_QUEUED_BYTES allows. "
                "Retry shortly."
            )

    async def close(self) -> None:
        await self.cache.evict()
        await self.store.close()

    async def _attempt(
        self,
        name: str,
        step: Callable[[LoadedSession], Awaitable[_T]],
        arrived: float,
        turn_began: float = 0,
    ) -> _T:
        refusal, overtaken = None, False
        async with self.cache.seat(name) as seat:
            live = seat.live
            if live is None or not live.sound or live.read_at < turn_began:
                head = None if live is None else live.journal.head
                live = await self._refresh(seat)
                overtaken = live.journal.head != head
            entries, lookups, recent = live.entries, live.lookups, live.read_at > arrived
            rounds_before = live.session.totals.rounds
            try:
                deadline = live.session.open.next_deadline()
                if deadline is not None and deadline <= self.clock():
                    await self._pass_deadlines(live)
                result = await step(live)
            except Problem as problem:
                refusal = problem
            except BaseException:
                live.abandon()  # it may be half changed
                raise
            commit, fenced = live.last_commit, live.entries > entries
            learned = live.session.totals.rounds - rounds_before
            seen = live.journal.head.seq, live.catch_ups
            # Receipts come straight from the database, so they may be newer than the session.
            fresh = fenced or (recent and live.lookups == lookups)
        if turn_began and overtaken and fenced:
            _expect_company(seat)
        try:
            if commit is not None:
                await commit.committed()
                live.drop_committed()
            if self.store.shared and not fresh:
                await self._check_fresh(live, *seen)
        except Stale:
            # A read that was merely behind catches up without holding up the replica that writes.
            if self.store.shared and (recent or not live.sound):
                _expect_company(seat)
            raise
        self.rounds += learned
        if self.cache.nbytes > self.cache.budget:
            await self.cache.keep_budget(in_use=name)
        if refusal is not None:
            raise refusal
        return result

    async def _refresh(self, seat: CacheEntry) -> LoadedSession:
        if seat.live is not None:
            await seat.live.catch_up()
            if seat.live.sound:
                return seat.live
        # The old one keeps the seat until then, so that calls arriving meanwhile know to queue.
        began = time.perf_counter()
        try:
            recovered = await self.store.read(lambda reader: recover(reader, seat.name))
        finally:
            seat.live = None
        self.loads += 1
        live = seat.live = LoadedSession(recovered, self.store)
        live.read_at = began
        return live

    async def _pass_deadlines(self, live: LoadedSession) -> None:
        now = self.clock()

        def some() -> tuple[bool, Receipts]:
            due = pass_deadlines(live.session, now, _DEADLINES_AT_ONCE)
            return len(due) == _DEADLINES_AT_ONCE, deadline_receipts(due, now, live.journal.calls)

        while await live.change(some):
            await asyncio.sleep(0)

    async def _check_fresh(self, live: LoadedSession, seen: int, catch_ups: int) -> None:
        """Raise `Stale` if another replica has moved the session on since `seen`."""
        head = await self.store.head(live.identity.incarnation)
        if head == seen:
            return
        if head is None or not seen < head <= live.journal.head.seq:
            live.read_at = -1
            raise Stale
        if live.catch_ups != catch_ups:
            raise Stale
        if live.last_commit is not None:
            await live.last_commit.committed()  # if it is, the newer appends were all our own


def _expect_company(seat: CacheEntry) -> None:
    seat.contended_until = time.perf_counter() + _CONTENDED_SECONDS


async def _nothing(_: LoadedSession) -> None:
    return None
