"""The server's CPU time a single update, with 20 dense features and 32 connections, under a key for
some sessions that is one of 1,000 stored. Beside it are an operator's key on the same server, and
a server with no keys. Within each run the three take many short turns.
"""

from functools import partial

from benchmarks.harness import workloads, wrk
from benchmarks.harness.machine import cpu_seconds
from benchmarks.harness.sessions import CONNECTIONS
from benchmarks.harness.tables import Figure, Table
from regretless_client import Client

TITLE = "The cost of a scoped key"

_TURNS, _STORED_KEYS = 30, 1000


def run(bench):
    bodies = workloads.dense(20).calls()
    with bench.server(api_keys="operator") as keyed, bench.server() as keyless:
        with Client(keyed.url, api_key="operator") as operator, Client(keyless.url) as anyone:
            for number in range(bench.size(_STORED_KEYS)):
                operator.create_key(f"customer{number}-*", "rounds")
            scoped = operator.create_key("acme-*", "rounds").key
            for client in (operator, anyone):
                client.session("acme-a", algorithm="perceptron").update([0.0] * 20, 1)
        callers = [(keyed, {"key": scoped}), (keyed, {"key": "operator"}), (keyless, {})]
        measure = partial(microseconds, callers, bodies, bench.size(_TURNS))
        (runs,) = bench.interleave({"all": measure}).values()
    table = Table("Beside", "With a scoped key", "With that", "Ratio")
    for title, other in (("an operator's key", 1), ("no keys", 2)):
        costs = (Figure([run[caller] for run in runs], "µs") for caller in (0, other))
        table.add(title, *costs, Figure([run[0] / run[other] for run in runs], "x"))
    return table


def microseconds(callers, bodies, turns):
    """The CPU time a call, for each caller."""
    seconds, calls = [0.0] * len(callers), [0] * len(callers)
    for turn in range(turns * len(callers)):
        at = (turn + turn // len(callers)) % len(callers)
        server, options = callers[at]
        url, before = f"{server.url}/v1/sessions/acme-a/update", cpu_seconds(server)
        calls[at] += wrk.load(url, bodies, wrk.lasting(0.1), CONNECTIONS, **options).calls
        seconds[at] += cpu_seconds(server) - before
    return [1e6 * used / count for used, count in zip(seconds, calls, strict=True)]
