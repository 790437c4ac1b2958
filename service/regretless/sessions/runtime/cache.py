"""The sessions in memory: loaded on first use, and sent out again by a budget of bytes."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable

from regretless.sessions.runtime.loaded import LoadedSession

# The objects around a session's arrays, and the gaps that the allocator leaves between them.
_OVERHEAD_BYTES = 22 * 2**10
_EVICTED_AT_ONCE = 64


class CacheEntry:
    """The place of one name. Entering it takes the name's lock."""

    __slots__ = ("_cache", "_lock", "contended_until", "live", "name", "nbytes", "users")

    def __init__(self, cache: "SessionCache", name: str) -> None:
        self.name = name
        self.live: LoadedSession | None = None
        self.contended_until = 0.0  # until then, other replicas are taken to be writing too
        self.users = 0
        self.nbytes = 0
        self._lock = asyncio.Lock()
        self._cache = cache

    async def __aenter__(self) -> "CacheEntry":
        self.users += 1
        try:
            await self._lock.acquire()
        except BaseException:
            self._leave()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        nbytes = 0 if self.live is None else self.live.session.nbytes + _OVERHEAD_BYTES
        self._cache.nbytes += nbytes - self.nbytes
        self.nbytes = nbytes
        self._lock.release()
        self._leave()

    async def vacate(self) -> None:
        """Forget the session, once its writes have ended, so that a reload sees them all."""
        if self.live is not None:
            await self.live.settle()
        self.live = None

    def _leave(self) -> None:
        self.users -= 1
        if not self.users and self.live is None:
            self._cache.remove(self)


class SessionCache:
    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.nbytes = 0
        self._seats: OrderedDict[str, CacheEntry] = OrderedDict()  # the least recently used first
        self._evicting = asyncio.Lock()

    def __len__(self) -> int:
        return len(self._seats)

    def seat(self, name: str) -> CacheEntry:
        """Enter it at once: a seat that nobody is using may be removed."""
        seat = self._seats.get(name)
        if seat is None:
            seat = self._seats[name] = CacheEntry(self, name)
        else:
            self._seats.move_to_end(name)
        return seat

    def peek(self, name: str) -> LoadedSession | None:
        """The session if it is in memory, without its lock and without counting as a use."""
        seat = self._seats.get(name)
        return None if seat is None else seat.live

    def contended(self, name: str, now: float) -> int | None:
        """The session's incarnation, if other replicas have lately been writing to it too."""
        seat = self._seats.get(name)
        if seat is None or seat.live is None or seat.contended_until < now:
            return None
        return seat.live.identity.incarnation

    def remove(self, seat: CacheEntry) -> None:
        del self._seats[seat.name]

    async def keep_budget(self, in_use: str) -> None:
        """The session in use stays, even if it alone is over the budget."""
        async with self._evicting:
            while victims := self._victims(in_use):
                await self.evict(victims)

    async def evict(self, names: Iterable[str] | None = None) -> None:
        """Snapshot these sessions, or all, and let them go."""
        waiting = list(self._seats if names is None else names)
        for start in range(0, len(waiting), _EVICTED_AT_ONCE):
            await asyncio.gather(*map(self._evict, waiting[start : start + _EVICTED_AT_ONCE]))

    def _victims(self, in_use: str) -> list[str]:
        if self.nbytes <= self.budget:
            return []
        # A little more than is needed, so that their snapshots share a commit.
        excess = self.nbytes - self.budget * 0.95
        victims = []
        for seat in self._seats.values():
            if excess <= 0:
                break
            if not seat.users and seat.name != in_use:
                victims.append(seat.name)
                excess -= seat.nbytes
        return victims

    async def _evict(self, name: str) -> None:
        async with self.seat(name) as seat:
            if seat.live is not None and seat.live.sound and seat.live.journal.tail_bytes:
                await seat.live.take_snapshot()
            await seat.vacate()
