"""The memory of requests under way, in two budgets.

Bodies and replies are *pending*: a request that would pass `max_pending_bytes` is told to retry.
What a body unpacks to is *reserved*: a request waits until it fits in `max_unpacked_bytes`. Alone,
a request may have all that its own limits allow.
"""

import asyncio
from collections import Counter

from regretless.errors import OverLimit, Overloaded
from regretless.limits import MIB, Limits

# Reservations up to a sixteenth of the budget have a queue of their own, with a quarter as much
# room, so that one huge request does not hold up the ordinary ones.
_MODEST_SHARE, _MODEST_ROOM_SHARE = 16, 4
_REQUEST_BUDGETS = 3  # a request and its reply together may take this many `max_unpacked_bytes`
_ALWAYS_ALLOWED_REPLY_BYTES = 32 * MIB


class _Queue:
    """Grants reservations in order. One session gets at most half the room, beyond its first."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._taken: Counter[str] = Counter()  # by session
        self._waiting: list[tuple[Claim, int, asyncio.Future[None]]] = []

    async def take(self, claim: "Claim", nbytes: int) -> None:
        granted = asyncio.get_running_loop().create_future()
        self._waiting.append((claim, nbytes, granted))
        self._grant()
        await granted

    def give_back(self, claim: "Claim") -> None:
        self._taken -= {claim.session: claim.reserved}
        claim.reserved = 0
        self._grant()

    def _grant(self) -> None:
        for claim, nbytes, granted in self._waiting:
            total, own = self._taken.total(), self._taken[claim.session]
            if granted.cancelled() or (claim.session and own and own + nbytes > self._room / 2):
                continue
            if total and total + nbytes > self._room:
                break
            self._taken[claim.session] += nbytes
            claim.reserved = nbytes
            granted.set_result(None)
        self._waiting = [waiter for waiter in self._waiting if not waiter[2].done()]


class RequestMemory:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.pending_bytes = 0
        self._large = _Queue(limits.max_unpacked_bytes)
        self._modest = _Queue(limits.max_unpacked_bytes // _MODEST_ROOM_SHARE)

    def queue_for(self, nbytes: int) -> _Queue:
        modest = nbytes * _MODEST_SHARE <= self.limits.max_unpacked_bytes
        return self._modest if modest else self._large


class Claim:
    """One request's share of the budgets."""

    __slots__ = ("_memory", "_queue", "_reply_bytes", "pending", "reserved", "session")

    def __init__(self, memory: RequestMemory) -> None:
        self.session = ""  # the one that the request is for, where that is known
        self.pending = self.reserved = self._reply_bytes = 0
        self._memory = memory
        self._queue: _Queue | None = None

    def hold(self, nbytes: int) -> None:
        """Count this many more pending bytes, or refuse the request."""
        memory = self._memory
        others = memory.pending_bytes > self.pending
        if others and memory.pending_bytes + nbytes > memory.limits.max_pending_bytes:
            raise Overloaded(
                "More large requests are under way than REGRETLESS_MAX_PENDING_BYTES allows. "
                "Retry shortly, or send fewer at once."
            )
        self.pending += nbytes
        memory.pending_bytes += nbytes

    async def reserve(self, nbytes: int) -> None:
        """Wait for room to work in, in place of any that the request has."""
        self._unreserve()
        self._queue = self._memory.queue_for(nbytes)
        await self._queue.take(self, nbytes)

    def expect_reply(self, nbytes: int, advice: str) -> None:
        """Count what building the reply takes, or refuse. Waiting under a lock could deadlock."""
        budget = self._memory.limits.max_unpacked_bytes
        allowed = max(_REQUEST_BUDGETS * budget - self.reserved, budget)
        if nbytes > max(allowed, _ALWAYS_ALLOWED_REPLY_BYTES):
            raise OverLimit(
                f"The reply would take about {nbytes:,} bytes to build, and {allowed:,} are "
                f"allowed. {advice}, or raise REGRETLESS_MAX_UNPACKED_BYTES.",
                limit="max_unpacked_bytes",
            )
        if nbytes > self._reply_bytes:
            self.hold(nbytes - self._reply_bytes)
            self._reply_bytes = nbytes

    def release(self, keep: int = 0) -> None:
        """Give back everything but `keep` pending bytes, for a reply that is still being sent."""
        self._memory.pending_bytes += keep - self.pending
        self.pending = keep
        self._unreserve()

    def _unreserve(self) -> None:
        if self._queue is not None:
            self._queue.give_back(self)
            self._queue = None
