"""Start-up runs from launching the process, on a new database, to the reply from `/healthz`.
The first round includes creating its session. Compiled code is already in numba's cache.
"""

from functools import partial

from benchmarks.harness.bench import BASELINES, PRODUCT, seconds_taken
from benchmarks.harness.first_call import first_round
from benchmarks.harness.tables import Comparison, Figure

TITLE = "Start-up"


def run(bench):
    ours, baseline = partial(start, bench, PRODUCT), partial(start, bench, BASELINES["A"])
    ours()  # fills the cache, if need be
    samples = bench.interleave({"ours": ours, "A": baseline})
    table = Comparison()
    for work in samples["ours"][0]:
        figure, against = ([sample[work] for sample in samples[name]] for name in ("ours", "A"))
        table.compare(work, Figure(figure, "s"), Figure(against, "s", "A"))
    return table


def start(bench, command):
    server = bench.server(command)
    starting = seconds_taken(server.start)
    try:
        return {"Start-up": starting, "First round": seconds_taken(first_round, server)}
    finally:
        server.stop()
