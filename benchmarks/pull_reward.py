"""`epsilon_greedy` with 10 arms, from 32 connections. Each pull is rewarded under the id that
it returned, and both count as calls. The updates have 20 features.
"""

from functools import partial

from benchmarks.harness.sessions import call_rate
from benchmarks.harness.tables import Comparison, Figure
from benchmarks.harness.workloads import dense

TITLE = "Pulls and rewards"


def run(bench):
    with bench.server() as server:
        measure = partial(call_rate, server, seconds=bench.seconds)
        rates = bench.interleave(
            {
                "pull": partial(measure, "pull", [b"{}"], algorithm="epsilon_greedy", arms=10),
                "update": partial(measure, "update", dense(20).calls()),
            }
        )
    table = Comparison()
    updates = Figure(rates["update"], "calls/s", "our `update`")
    table.compare("`pull`, then `reward`", Figure(rates["pull"], "calls/s"), updates)
    return table
