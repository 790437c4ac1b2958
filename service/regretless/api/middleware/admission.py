"""Keeping many large requests at once within memory.

Bodies are refused once too many bytes of them are held. Those that are let in then wait, in
order, until there is room for what they unpack to.
"""

import asyncio
from collections import deque

from regretless.errors import Overloaded
from regretless.limits import Limits

CLAIM = "regretless.claim"  # the request's `Claim`, in its scope


class Admission:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.pending_bytes = 0
        self._unpacked_bytes = 0
        self._waiting: deque[tuple[Claim, int, asyncio.Future[None]]] = deque()

    async def wait_for_room(self, claim: "Claim", nbytes: int) -> None:
        room = asyncio.get_running_loop().create_future()
        self._waiting.append((claim, nbytes, room))
        self.free(0)
        await room

    def free(self, nbytes: int) -> None:
        self._unpacked_bytes -= nbytes
        while self._waiting:
            claim, wanted, room = self._waiting[0]
            if not room.cancelled():
                taken = self._unpacked_bytes
                if taken and taken + wanted > self.limits.max_unpacked_bytes:
                    return
                self._unpacked_bytes += wanted
                claim.unpacked = wanted
                room.set_result(None)
            self._waiting.popleft()


class Claim:
    """The memory of one request. Alone, a request may have all that its own limits allow."""

    __slots__ = ("_admission", "held", "unpacked")

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self.held = self.unpacked = 0

    def hold(self, nbytes: int) -> None:
        """Count this many more bytes of the body."""
        admission = self._admission
        pending = admission.pending_bytes
        if pending > self.held and pending + nbytes > admission.limits.max_pending_bytes:
            raise Overloaded(
                "More large requests are under way than REGRETLESS_MAX_PENDING_BYTES allows. "
                "Retry shortly, or send fewer at once."
            )
        self.held += nbytes
        admission.pending_bytes += nbytes

    async def unpack(self, nbytes: int) -> None:
        await self._admission.wait_for_room(self, nbytes)

    def release(self) -> None:
        self._admission.pending_bytes -= self.held
        self._admission.free(self.unpacked)
