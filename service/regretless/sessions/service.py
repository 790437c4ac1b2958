"""Running a step on a session so that its result rests only on committed state."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from regretless.errors import Overloaded, Problem, Unavailable
from regretless.limits import Limits
from regretless.sessions.live import Live, Receipts
from regretless.sessions.recovery import recover
from regretless.sessions.residents import Residents, Seat
from regretless.sessions.retries import deadline_receipts
from regretless.sessions.session import Session
from regretless.sessions.verbs.closing import pass_deadlines
from regretless.store.records import Stale
from regretless.store.store import Store

_T = TypeVar("_T")
_DEADLINES_AT_ONCE = 32
_CONTENTION_SECONDS = 10.0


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
        self.residents = Residents(memory_bytes)

    async def run(self, name: str, step: Callable[[Live], Awaitable[_T]]) -> _T:
        """Run `step` under the session's lock, then wait until all that it saw is committed.

        If another process got to the session first, it is reloaded and `step` runs again.
        A refusal waits too, since it may rest on a round that then fails to commit.
        """
        give_up = time.monotonic() + _CONTENTION_SECONDS
        while True:
            try:
                return await self._attempt(name, step)
            except Stale:
                if time.monotonic() > give_up:
                    raise Unavailable(
                        "Other replicas keep writing to this session. Retry, and route by name."
                    ) from None
                await asyncio.sleep(random.uniform(0, 0.005))

    async def view(self, name: str, look: Callable[[Session], _T], *, heavy: bool = False) -> _T:
        """Read a session, off the event loop if it is large."""

        async def step(live: Live) -> _T:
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
        await self.residents.evict()
        await self.store.close()

    async def _attempt(self, name: str, step: Callable[[Live], Awaitable[_T]]) -> _T:
        refusal = None
        async with self.residents.seat(name) as seat:
            live = (
                seat.live if seat.live is not None and seat.live.sound else await self._load(seat)
            )
            entries = live.entries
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
            commit, seen, fenced = live.last_commit, live.journal.head.seq, live.entries > entries
        if commit is not None:
            await commit.committed()
        if self.store.shared and not fenced:
            await self._check_fresh(live, seen)
        if self.residents.nbytes > self.residents.budget:
            await self.residents.keep_budget(in_use=name)
        if refusal is not None:
            raise refusal
        return result

    async def _load(self, seat: Seat) -> Live:
        await seat.vacate()
        seat.live = Live(
            await self.store.read(lambda reader: recover(reader, seat.name)), self.store
        )
        return seat.live

    async def _pass_deadlines(self, live: Live) -> None:
        now = self.clock()

        def some() -> tuple[bool, Receipts]:
            due = pass_deadlines(live.session, now, _DEADLINES_AT_ONCE)
            return len(due) == _DEADLINES_AT_ONCE, deadline_receipts(due, now, live.journal.calls)

        while await live.change(some):
            await asyncio.sleep(0)

    async def _check_fresh(self, live: Live, seen: int) -> None:
        """Raise `Stale` if another process has moved the session on since `seen`."""
        row = await self.store.read(lambda reader: reader.session(live.identity.name))
        if row is None or row.identity != live.identity or row.head > live.journal.head.seq:
            live.abandon()
            raise Stale
        if row.head > seen and live.last_commit is not None:
            await live.last_commit.committed()  # if it is, the newer appends were all our own


async def _nothing(_: Live) -> None:
    return None
