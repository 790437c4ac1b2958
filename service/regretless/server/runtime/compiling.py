"""Having an algorithm's kernels ready, without making other sessions wait for the compiler."""

import asyncio
import logging
import threading
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor

from regretless.learners.registry import ALGORITHMS, DEFAULTS
from regretless.numerics.compiling import fill_cache, load, uncached
from regretless.session.kinds import kernels_of

logger = logging.getLogger(__name__)

_THREADS = ThreadPoolExecutor(len(ALGORITHMS), "compiling")  # they only wait for a process
_PREPARING: dict[str, Future[None]] = {}
_NICENESS = 10  # sessions that are serving come first
_LOCK = threading.Lock()
_ONE_COMPILER: dict[str, threading.Lock] = defaultdict(threading.Lock)  # for each algorithm


async def ready(algorithm: str | None) -> None:
    """Wait for the kernels without taking a worker. Others refuse an unknown algorithm."""
    if algorithm in ALGORITHMS:
        await asyncio.shield(asyncio.wrap_future(_preparing(algorithm)))


def prepare(algorithm: str | None) -> None:
    """`ready`, for code that is off the event loop."""
    if algorithm in ALGORITHMS:
        _preparing(algorithm).result()


def is_preparing(algorithm: str) -> bool:
    """Whether calls that need it are waiting for its kernels."""
    begun = _PREPARING.get(algorithm)
    return begun is not None and not begun.done()


def start_on_the_defaults() -> None:
    """Cache the default algorithms' kernels in the background. They take no memory until used."""

    def cache_each() -> None:
        for algorithm in DEFAULTS:
            _cache(algorithm)

    threading.Thread(target=cache_each, name="compiling", daemon=True).start()


def _preparing(algorithm: str) -> Future[None]:
    with _LOCK:
        begun = _PREPARING.get(algorithm)
        if begun is None or (begun.done() and begun.exception()):
            begun = _PREPARING[algorithm] = _THREADS.submit(_prepare, algorithm)
        return begun


def _prepare(algorithm: str) -> None:
    _cache(algorithm)
    load(kernels_of(algorithm))


def _cache(algorithm: str) -> None:
    with _ONE_COMPILER[algorithm]:
        if missing := uncached(kernels_of(algorithm)):
            logger.info("Compiling", extra={"facts": {"algorithm": algorithm}})
            fill_cache(missing, _NICENESS)
