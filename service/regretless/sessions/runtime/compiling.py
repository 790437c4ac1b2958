"""Having an algorithm's kernels ready, without making other sessions wait for the compiler.

Compiling holds the GIL for seconds, so another process does it, and this one reads the result
from numba's cache.
"""

import asyncio
import gc
import os
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor

from numba.core import event

from regretless.learners.registry import ALGORITHMS, compile_learner
from regretless.numerics.cache import folder
from regretless.reports.compiling import compile_report

_THREADS = ThreadPoolExecutor(len(ALGORITHMS), "compiling")  # they only wait for a process
_PREPARING: dict[str, Future[None]] = {}
_LOCK = threading.Lock()
_NICENESS = 10


class _NotCached(Exception):
    pass


class _OnlyFromCache(event.Listener):  # type: ignore[misc]
    """numba announces a compilation only once its cache has missed. Listeners hear all threads."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def on_start(self, _: object) -> None:
        if threading.get_ident() == self._thread:
            raise _NotCached

    def on_end(self, _: object) -> None:
        return


async def ready(algorithm: str | None) -> None:
    """Wait for the kernels without taking a worker. Others refuse an unknown algorithm."""
    if algorithm in ALGORITHMS:
        await asyncio.shield(asyncio.wrap_future(_preparing(algorithm)))


def prepare(algorithm: str | None) -> None:
    """`ready`, for code that is off the event loop."""
    if algorithm in ALGORITHMS:
        _preparing(algorithm).result()


def _preparing(algorithm: str) -> Future[None]:
    with _LOCK:
        begun = _PREPARING.get(algorithm)
        if begun is None or (begun.done() and begun.exception()):
            begun = _PREPARING[algorithm] = _THREADS.submit(_prepare, algorithm)
        return begun


def _prepare(algorithm: str) -> None:
    try:
        with event.install_listener("numba:compile", _OnlyFromCache()):
            _compile(algorithm)
    except _NotCached:
        if folder() is not None:
            # -P keeps the working folder off its path. If it fails, this process does the work.
            subprocess.run([sys.executable, "-P", "-m", __name__, algorithm], check=False)
        _compile(algorithm)


def _compile(algorithm: str) -> None:
    compile_learner(ALGORITHMS[algorithm])
    compile_report(ALGORITHMS[algorithm].kind)


if __name__ == "__main__":
    gc.disable()  # a fifth of the compiler's time, in a process that is about to end
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    _compile(sys.argv[1])
