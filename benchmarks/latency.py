"""One connection calls without ids, while another session takes batches of 20 features back to
back. The percentile is wrk's, which also counts the calls that a stall kept it from sending.
"""

import time
from functools import partial

from benchmarks.harness import wrk
from benchmarks.harness.batches import FORMATS
from benchmarks.harness.sessions import Session, check_rounds
from benchmarks.harness.tables import Comparison, Figure
from benchmarks.harness.workloads import dense

TITLE = "Latency beside large batches"


def run(bench):
    rows = bench.size(100_000)
    examples = dense(20, rows)
    batches = {name: encode(examples) for name, encode in FORMATS.items()}
    calls = {"predict": examples.calls(fields=["x"]), "update": examples.calls()}
    table = Comparison()
    with bench.server() as server, Session(server) as session:
        session.learn(examples.head(1000))
        for verb, bodies in calls.items():
            p99 = partial(p99_during, session, verb, bodies)
            contenders = {"idle": partial(p99, wrk.lasting(bench.seconds))}
            for name, batch in batches.items():
                contenders[name] = partial(beside_batches, server, p99, batch, rows, bench.seconds)
            samples = bench.interleave(contenders)
            idle = Figure(samples.pop("idle"), "ms", "idle")
            for name, busy in samples.items():
                work = f"p99 of `{verb}` beside {rows:,}-row {name} batches"
                table.compare(work, Figure(busy, "ms"), idle)
    return table


def p99_during(session, verb, bodies, during):
    return session.load(verb, bodies, during, connections=1).p99_ms


def beside_batches(server, p99, batch, rows, seconds):
    with Session(server) as neighbour:

        def feed():
            sent, end = 0, time.monotonic() + seconds
            while time.monotonic() < end:
                sent += rows
                check_rounds(neighbour.post_batch(**batch)["counter"]["rounds"], sent)

        return p99(feed)
