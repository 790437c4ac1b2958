"""Bounded thread pools for work that would hold up the event loop, chosen by its estimated time.

Work queues only behind work of its own order of magnitude, so long batches never delay a create or
a single slow round, however many of them there are.
"""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from regretless.server.gil import giving_way

_T = TypeVar("_T")
_Arguments = TypeVarTuple("_Arguments")

# The most seconds of work that each place takes. They also serve as estimates, where work has no
# better one. Handing `INLINE` work to a thread would slow it more than it would spare others.
INLINE, SHORT, MEDIUM, LONG = 0.004, 0.1, 2.0, float("inf")

# Copying, hashing or serialising arrays, and parsing or writing text.
COPIED_BYTES_PER_SECOND, PARSED_BYTES_PER_SECOND = 100e6, 20e6

# Python code in these threads shares the GIL with the event loop, so more would only slow it.
_THREADS = max(2, (os.cpu_count() or 1) // 2)
_POOLS = {
    SHORT: ThreadPoolExecutor(2 * _THREADS, "short"),
    MEDIUM: ThreadPoolExecutor(_THREADS, "medium"),
    LONG: ThreadPoolExecutor(_THREADS, "long"),
}


async def run(seconds: float, work: Callable[[*_Arguments], _T], *arguments: *_Arguments) -> _T:
    """The result of `work(*arguments)`, which is expected to take about `seconds`.

    If the caller is cancelled, work that has not begun is dropped; work that has runs on unheard.
    """
    if seconds <= INLINE:
        return work(*arguments)
    running = asyncio.get_running_loop().run_in_executor(_POOLS[order(seconds)], work, *arguments)
    return await (giving_way(running) if seconds <= SHORT else running)


def order(seconds: float) -> float:
    """`SHORT`, `MEDIUM` or `LONG`: the least of them that this much work fits in."""
    return SHORT if seconds <= SHORT else MEDIUM if seconds <= MEDIUM else LONG


def copying(nbytes: int) -> float:
    """The seconds that it takes to copy, hash, save or load this many bytes."""
    return nbytes / COPIED_BYTES_PER_SECOND


def parsing(nbytes: int) -> float:
    """The seconds that it takes to read or write this many bytes of JSON or CSV."""
    return nbytes / PARSED_BYTES_PER_SECOND
