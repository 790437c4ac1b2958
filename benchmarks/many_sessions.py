"""Each session has 784 features, and gets an update in turn from 32 connections, at least twice
round. The budget is set well under what they would fill, so every call loads one and evicts
another. Growth is the process's peak, less its size after the same load on a single session.
"""

from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import wrk
from benchmarks.harness.machine import peak_resident_mib, resident_mib
from benchmarks.harness.sessions import CONNECTIONS, Session, call_rate, check_rounds
from benchmarks.harness.tables import MIB, Comparison, Figure
from benchmarks.harness.workloads import dense
from regretless_client import Client

TITLE = "Many sessions"
FIELDS = {"features": {"dimension": 784}}


def run(bench):
    count, budget = bench.size(10_000), bench.size(64 * MIB)
    bodies = dense(784).calls()
    with bench.server(memory_bytes=budget) as server:
        alone = call_rate(server, "update", bodies, bench.seconds, **FIELDS)
        at_first = resident_mib(server)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda number: Session(server, f"s{number}", **FIELDS), range(count)))
        rates = use_in_turn(server, count, bodies, bench.seconds)
        growth = peak_resident_mib(server) - at_first
    table = Comparison()
    allowed = Figure([budget / MIB], "MiB", "`REGRETLESS_MEMORY_BYTES`")
    work = f"{count:,} sessions"
    table.compare(f"{work}: growth in memory", Figure([growth], "MiB"), allowed)
    one = Figure([alone], "calls/s", "one session")
    table.compare(f"{work}: updates", Figure(rates, "calls/s"), one)
    return table


def use_in_turn(server, count, bodies, seconds):
    url = f"{server.url}/v1/sessions/s%d/update"
    calls, rates = 0, []
    while calls < 2 * count or len(rates) < 3:
        turns = {"sessions": count, "first": calls}
        outcome = wrk.load(url, bodies, wrk.lasting(seconds), CONNECTIONS, **turns)
        calls += outcome.calls
        rates.append(outcome.rate)
    with Client(server.url) as client:
        counted = sum(session.counter.rounds for session in client.sessions())
    check_rounds(counted, calls, in_flight=CONNECTIONS * len(rates))
    return rates
