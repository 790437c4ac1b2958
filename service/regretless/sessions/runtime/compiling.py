"""Having an algorithm's kernels ready, without making other sessions wait for the compiler.

Compiling holds the GIL for seconds, so another process does it, and this one reads the result
from numba's cache.
"""

import os
import subprocess
import sys
import threading
from functools import cache

from numba.core import event

from regretless.learners.registry import ALGORITHMS, compile_learner
from regretless.numerics.cache import folder
from regretless.reports.compiling import compile_report

_LOCKS = {algorithm: threading.Lock() for algorithm in ALGORITHMS}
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


def prepare(algorithm: str | None) -> None:
    """Blocks, so call it off the event loop. An unknown algorithm is for others to refuse."""
    if algorithm is not None and algorithm in _LOCKS:
        with _LOCKS[algorithm]:
            _prepare(algorithm)


@cache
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
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    _compile(sys.argv[1])
