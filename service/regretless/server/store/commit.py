"""The handle by which a caller waits for its write."""

import asyncio

from regretless.server.store.records import Stale, Write, unconfirmed


class Commit:
    """A write on its way to the disk. Its maker may add to it for as long as it is `queued`."""

    __slots__ = ("_waiters", "done", "failure", "nbytes", "queued", "write")

    def __init__(self, write: Write) -> None:
        self.write = write
        self.nbytes = 0
        self.queued = True
        self.done = False
        self.failure: Exception | None = None
        self._waiters: list[asyncio.Future[None]] = []

    async def finished(self) -> None:
        # A future for each waiter, so that one who is cancelled does not cancel the rest.
        if not self.done:
            waiter = asyncio.get_running_loop().create_future()
            self._waiters.append(waiter)
            await waiter

    async def committed(self) -> None:
        """Raises `Stale` if nothing was written, `Unavailable` if that is not known."""
        await self.finished()
        if isinstance(self.failure, Stale):
            raise Stale
        if self.failure is not None:
            raise unconfirmed() from self.failure

    def finish(self) -> None:
        self.done = True
        self.write = Write(self.write.chain)  # let go of the payload
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._waiters.clear()
