"""Letting a thread that callers wait for have the GIL.

A busy event loop lets go of the GIL at every system call: too briefly for a thread to wake and take
it, and so often that Python never forces it to. The thread would then wait tens of milliseconds
each time, so the loop pauses for it.
"""

import asyncio
import time
from typing import TypeVar

_T = TypeVar("_T")
_EVERY_SECONDS, _PAUSE_SECONDS = 0.001, 0.0001


class GivingWay:
    """Makes the running event loop pause now and then, until `stop`."""

    _next_pause = 0.0  # shared, so that many threads cost no more than one

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._timer = loop.call_later(_EVERY_SECONDS, self._pause)

    def stop(self) -> None:
        self._timer.cancel()

    def _pause(self) -> None:
        if time.monotonic() >= GivingWay._next_pause:
            time.sleep(_PAUSE_SECONDS)
            GivingWay._next_pause = time.monotonic() + _EVERY_SECONDS / 2
        self._timer = self._loop.call_later(_EVERY_SECONDS, self._pause)


def giving_way(work: asyncio.Future[_T]) -> asyncio.Future[_T]:
    """`work`, which runs in a thread, with way given to it until it is done."""
    pauses = GivingWay(work.get_loop())
    work.add_done_callback(lambda _: pauses.stop())
    return work
