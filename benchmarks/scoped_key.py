"""The server's CPU time a single update, with 20 dense features and 32 connections, under a key for
some sessions that is one of 100 stored. Beside it are a server called with an operator's key, and
one with no keys. Each run starts the three anew, and they take many short turns.
"""

from contextlib import ExitStack
from functools import partial

from benchmarks.harness import workloads, wrk
from benchmarks.harness.machine import cpu_seconds, wait_until_idle
from benchmarks.harness.sessions import CONNECTIONS
from benchmarks.harness.tables import Figure, Table
from regretless_client import Client

TITLE = "The cost of a scoped key"

_TURNS, _STORED_KEYS = 30, 100
_OPERATOR = "an-operators-key-" * 4


def run(bench):
    measure = partial(microseconds, bench, workloads.dense(20).calls())
    (runs,) = bench.interleave({"all": measure}).values()
    table = Table("Beside", "With a scoped key", "With that", "Ratio")
    for other in ("an operator's key", "no keys"):
        costs = (Figure([run[caller] for run in runs], "µs") for caller in ("scoped", other))
        table.add(other, *costs, Figure([run["scoped"] / run[other] for run in runs], "x"))
    return table


def microseconds(bench, bodies):
    """Each server's CPU time a call, with whatever it does between its turns."""
    with ExitStack() as stack:
        callers = {}
        for title in ("scoped", "an operator's key", "no keys"):
            key = "" if title == "no keys" else _OPERATOR
            server = stack.enter_context(bench.server(api_keys=key))
            with Client(server.url, api_key=key) as client:
                client.session("acme-a", algorithm="perceptron").update([0.0] * 20, 1)
                for _ in range(_STORED_KEYS if title == "scoped" else 0):
                    key = client.create_key("acme-*", "rounds").key
            url, options = f"{server.url}/v1/sessions/acme-a/update", {"key": key} if key else {}
            load = partial(wrk.load, url, bodies, wrk.lasting(0.1), CONNECTIONS, **options)
            callers[title] = server, load
        for server, _ in callers.values():
            wait_until_idle(server, most_seconds=120)  # a new server loads the defaults' kernels
        before = {title: cpu_seconds(server) for title, (server, _) in callers.items()}
        calls = dict.fromkeys(callers, 0)
        for turn in range(bench.size(_TURNS)):
            for title in reversed(callers) if turn % 2 else callers:
                calls[title] += callers[title][1]().calls
        return {
            title: 1e6 * (cpu_seconds(server) - before[title]) / calls[title]
            for title, (server, _) in callers.items()
        }
