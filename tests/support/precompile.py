"""Fills the cache of compiled code on every core, or each test process would compile it all."""

import gc
import os
from concurrent.futures import ProcessPoolExecutor

import regretless.api.app  # noqa: F401  (it imports every kernel)
from regretless.numerics.kernels import KERNELS, compile_kernels

if __name__ == "__main__":
    modules = dict.fromkeys(kernel.__module__ for kernel in KERNELS)
    with ProcessPoolExecutor(min(os.cpu_count(), 4), initializer=gc.disable) as pool:
        list(pool.map(compile_kernels, [{module} for module in modules]))
