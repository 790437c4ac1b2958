"""Finding the kernels that some code needs, and compiling them before their first call.

Compiling holds the GIL for seconds. A program that must stay responsive has `fill_cache` do it in
another process, and then reads the result with `load`.
"""

import gc
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from queue import SimpleQueue
from types import ModuleType
from typing import Any

from regretless.numerics.cache import folder
from regretless.numerics.kernels import KERNELS, compile_kernels, signature


def kernels_behind(*roots: type | ModuleType) -> list[Any]:
    """The kernels in the modules of these roots, and in all that those import, however deep."""
    reached: set[str] = set()
    waiting: list[object] = list(roots)
    while waiting:
        value = waiting.pop()
        is_module = isinstance(value, ModuleType)
        name = str(getattr(value, "__name__" if is_module else "__module__", ""))
        if name.startswith("regretless.") and name not in reached:
            reached.add(name)
            waiting += vars(sys.modules[name]).values()
    return [kernel for kernel in KERNELS if kernel.__module__ in reached]


def load(kernels: Iterable[Any]) -> None:
    """Have kernels ready in this process, which compiles those that the cache lacks."""
    compile_kernels({kernel.__module__ for kernel in kernels})


def uncached(kernels: Iterable[Any]) -> list[Any]:
    """The kernels that `fill_cache` can spare this process from compiling."""
    if folder() is None:
        return []
    return [
        kernel
        for kernel in kernels
        if not kernel.signatures and not kernel._cache.holds(signature(kernel), kernel.targetctx)
    ]


def fill_cache(
    kernels: Iterable[Any], niceness: int = 0, on_each: Callable[[], object] = lambda: None
) -> None:
    """Compile kernels in another process, which ends with this one however this one ends.

    If that process fails, the rest are left to `load`.
    """
    # -P keeps the working folder off its path, and a group of its own keeps Ctrl-C from it.
    command, pipe = [sys.executable, "-P", "-m", __name__, str(niceness)], subprocess.PIPE
    with (
        suppress(OSError),
        subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0, process_group=0) as compiler,
    ):
        assert compiler.stdin and compiler.stdout
        for kernel in kernels:
            compiler.stdin.write(f"{kernel.__module__} {kernel.__name__}\n".encode())
            if not compiler.stdout.readline():
                return
            on_each()


def _compile_on_request(niceness: int) -> None:
    """The other process: it reads a kernel's name, and writes a line once that is compiled."""
    requests: SimpleQueue[str] = SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            requests.put(line)
        os._exit(0)  # the system closes the pipe even if the parent is killed

    threading.Thread(target=listen, daemon=True).start()
    gc.disable()  # a fifth of the compiler's time, in a process that is about to end
    if hasattr(os, "nice"):
        os.nice(niceness)
    while True:
        module, name = requests.get().split()
        kernel = getattr(import_module(module), name)
        kernel.compile(signature(kernel))
        print(flush=True)


if __name__ == "__main__":
    _compile_on_request(int(sys.argv[1]))
