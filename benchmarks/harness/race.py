"""Single updates, on the product and on the baseline services in turn."""

from contextlib import ExitStack
from functools import partial

from benchmarks.harness.bench import BASELINES, PRODUCT
from benchmarks.harness.sessions import call_rate
from benchmarks.harness.tables import Comparison, Figure


def race(bench, works, baselines):
    """`works` maps titles to arguments of `call_rate`."""
    table = Comparison()
    commands = {"ours": PRODUCT} | {name: BASELINES[name] for name in baselines}
    with ExitStack() as stack:
        servers = {name: stack.enter_context(bench.server(c)) for name, c in commands.items()}
        for title, work in works.items():
            measure = partial(call_rate, verb="update", seconds=bench.seconds, **work)
            rates = bench.interleave({name: partial(measure, s) for name, s in servers.items()})
            ours = Figure(rates["ours"], "calls/s")
            for name in baselines:
                table.compare(title, ours, Figure(rates[name], "calls/s", name))
    return table
