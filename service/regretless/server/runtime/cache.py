"""The LRU cache of loaded sessions, and the lock of each session's name."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext

from regretless.errors import Overloaded
from regretless.limits import MIB
from regretless.server.runtime.loaded import LoadedSession

logger = logging.getLogger(__name__)

# The objects around a session's arrays, and the gaps that the allocator leaves between them.
_OVERHEAD_BYTES = 22 * 2**10
_EVICTED_AT_ONCE = 64
# Shares of the budget. Eviction frees a little more than is needed, so that its snapshots share a
# commit. Loads wait for it only once it has fallen well behind.
_EVICT_DOWN_TO, _LOADS_WAIT_ABOVE = 0.95, 1.25
# Loading or saving a session takes a second copy of it, so large ones go one at a time. None is
# loaded while the sessions in use are this far over the budget.
LARGE_BYTES, _MOST_EXCESS_BYTES = 32 * MIB, 256 * MIB
_QUICK_NAMES_KEPT = 100_000


class CacheEntry:
    """One name in the cache. `async with` takes its lock.

    loads_quickly: when the session was last evicted, it was small and had little log to replay.
    """

    __slots__ = ("_cache", "_lock", "loaded", "loads_quickly", "name", "nbytes", "users")

    def __init__(self, cache: "SessionCache", name: str, loads_quickly: bool) -> None:
        self.name = name
        self.loads_quickly = loads_quickly
        self.loaded: LoadedSession | None = None
        self.users = 0  # who hold the lock or wait for it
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
        self.measure()
        self._lock.release()
        self._leave()

    def measure(self) -> None:
        """Count the session at its present size."""
        nbytes = 0 if self.loaded is None else self.loaded.session.nbytes + _OVERHEAD_BYTES
        self._cache.count(nbytes - self.nbytes)
        self.nbytes = nbytes

    async def unload(self) -> None:
        """Forget the session, once its writes have ended, so that a reload sees them all."""
        if self.loaded is not None:
            await self.loaded.settle()
        self.loaded, self.loads_quickly = None, False

    def _leave(self) -> None:
        self.users -= 1
        if not self.users and self.loaded is None:
            self._cache.remove(self)


class SessionCache:
    """Sessions within a budget of bytes. Eviction runs in the background, where no call waits."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.nbytes = 0
        self._entries: OrderedDict[str, CacheEntry] = OrderedDict()  # least recently used first
        self._evicting: asyncio.Task[None] | None = None
        self._quick_names: set[str] = set()
        self._loading_large, self._saving_large = asyncio.Lock(), asyncio.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def names(self) -> list[str]:
        return list(self._entries)

    def entry(self, name: str) -> CacheEntry:
        """Take its lock at once: an entry that nobody is using may be removed."""
        entry = self._entries.get(name)
        if entry is None:
            entry = self._entries[name] = CacheEntry(self, name, name in self._quick_names)
            self._quick_names.discard(name)
        else:
            self._entries.move_to_end(name)
        return entry

    def peek(self, name: str) -> LoadedSession | None:
        """The session if it is in memory, without its lock and without counting as a use."""
        entry = self._entries.get(name)
        return None if entry is None else entry.loaded

    def remove(self, entry: CacheEntry) -> None:
        del self._entries[entry.name]
        if entry.loads_quickly and len(self._quick_names) < _QUICK_NAMES_KEPT:
            self._quick_names.add(entry.name)

    def count(self, more_bytes: int) -> None:
        """Note a change of size, and begin evicting if the cache is over its budget."""
        self.nbytes += more_bytes
        if self.nbytes > self.budget and self._evicting is None and len(self._entries) > 1:
            self._evicting = asyncio.create_task(self._evict_to_budget())

    async def wait_for_room(self) -> None:
        """Hold a load back while sessions come in faster than they can be evicted."""
        if self._evicting is not None and self.nbytes > self.budget * _LOADS_WAIT_ABOVE:
            await asyncio.wait([self._evicting])

    @asynccontextmanager
    async def room_for_large(self, entry: CacheEntry) -> AsyncIterator[None]:
        """Load a large session inside this. Refuses if those in use leave no room for it."""
        async with self._loading_large:
            self._entries.move_to_end(entry.name)
            self.count(0)
            if self._evicting is not None:
                await asyncio.wait([self._evicting])
            if self.nbytes > self.budget + _MOST_EXCESS_BYTES:
                raise Overloaded(
                    "The sessions in use fill REGRETLESS_MEMORY_BYTES, and this one is large. "
                    "Retry shortly, or raise it."
                )
            yield

    async def save(self, loaded: LoadedSession) -> None:
        """Take a snapshot, under the session's lock."""
        async with self._saving_large if loaded.session.nbytes > LARGE_BYTES else nullcontext():
            await loaded.take_snapshot()

    async def evict(self) -> None:
        """Snapshot and unload every session that is not in use."""
        if self._evicting is not None:
            await asyncio.wait([self._evicting])
        await self._evict_all(list(self._entries.values()), always_snapshot=True)

    async def _evict_to_budget(self) -> None:
        try:
            while victims := self._victims():
                await self._evict_all(victims, always_snapshot=False)
        finally:
            self._evicting = None

    def _victims(self) -> list[CacheEntry]:
        """The session used last stays, even if it alone is over the budget."""
        if self.nbytes <= self.budget:
            return []
        excess = self.nbytes - self.budget * _EVICT_DOWN_TO
        victims, last_used = [], next(reversed(self._entries.values()))
        for entry in self._entries.values():
            if excess <= 0 or entry is last_used:
                break
            if not entry.users:
                victims.append(entry)
                excess -= entry.nbytes
        return victims

    async def _evict_all(self, entries: Sequence[CacheEntry], always_snapshot: bool) -> None:
        for start in range(0, len(entries), _EVICTED_AT_ONCE):
            some = entries[start : start + _EVICTED_AT_ONCE]
            await asyncio.gather(*(self._evict(entry, always_snapshot) for entry in some))

    async def _evict(self, entry: CacheEntry, always_snapshot: bool) -> None:
        if entry.users or (loaded := entry.loaded) is None:
            return
        async with entry:
            try:
                unsaved = loaded.consistent and loaded.journal.tail_bytes
                if unsaved and (always_snapshot or loaded.replay_seconds > loaded.snapshot_seconds):
                    await self.save(loaded)
            except Exception:  # its log still holds everything
                logger.exception("Session %s was evicted without a snapshot", entry.name)
            await entry.unload()
            entry.loads_quickly = loaded.consistent and loaded.loads_quickly
