"""What the soak's servers are forked from, so that a restart loads no module and no kernel."""

import tests.support.preloaded  # noqa: F401
from benchmarks.soak import swaps, twin
from regretless.numerics.compiling import load
from regretless.session.kinds import kernels_of

for name in {*swaps.ALGORITHMS, *(case.algorithm for case in twin.LANES)}:
    load(kernels_of(name))
