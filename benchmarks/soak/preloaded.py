"""What the soak's servers are forked from, so that a restart loads no module and no kernel."""

import tests.support.preloaded  # noqa: F401
from benchmarks.soak import swaps, twin
from regretless.learners.registry import ALGORITHMS, compile_learner
from regretless.reports.compiling import compile_report

for name in {*swaps.ALGORITHMS, *(case.algorithm for case in twin.LANES)}:
    compile_learner(ALGORITHMS[name])
    compile_report(ALGORITHMS[name].kind)
