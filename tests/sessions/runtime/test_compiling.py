import os
import subprocess
import sys

import pytest

PROGRAM = """
from regretless.numerics.kernels import KERNELS
from regretless.sessions.runtime.compiling import prepare

prepare("perceptron")
ready = [kernel for kernel in KERNELS if kernel.signatures]
print(len(ready), sum(len(kernel.stats.cache_hits) for kernel in ready))
"""


@pytest.mark.slow
def test_with_an_empty_cache_every_kernel_is_compiled_by_another_process(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment)
    ready, read_from_cache = map(int, printed.split())
    assert ready == read_from_cache > 0
