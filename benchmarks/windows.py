"""The server's CPU time for a single update from 32 connections, with and without two windows: of
an hour by card, with the amount, and of a day by shop. Events have 20 fields and no clock, over
1,500 cards and 200 shops; the two sessions take short turns. Then the server's resident memory
as one window meets ever more keys, in a session that keeps no history.
"""

import time
from functools import partial

import numpy as np
import orjson

from benchmarks.harness import workloads
from benchmarks.harness.machine import cpu_seconds, resident_mib, wait_until_idle
from benchmarks.harness.sessions import Session
from benchmarks.harness.tables import Figure, Table

TITLE = "The cost of windows"

_WINDOWS = [{"by": "card", "over": "1h", "of": ["amount"]}, {"by": "shop", "over": "1d"}]
_TURNS, _TURN_ROUNDS = 10, 600
_BATCH = 10_000


def run(bench):
    table = Table("Measure", "Value", "Compared with", "Ratio")
    with bench.server() as server:
        for algorithm in ("auto_classifier", "logistic"):
            pair = partial(microseconds, server, algorithm, bench.size(_TURNS))
            (runs,) = bench.interleave({"both": pair}).values()
            costs = (Figure(samples, "µs") for samples in zip(*runs, strict=True))
            title = f"`{algorithm}`, with windows and without"
            table.add(title, *costs, Figure([a / b for a, b in runs], "x"))
    keys = bench.size(1_000_000)
    with bench.server() as server:
        early, late = mebibytes(server, keys)
    sizes = Figure([late], "MiB"), Figure([early], "MiB"), Figure([late / early], "x")
    table.add(f"Memory after {keys:,} keys, and after a fifth of them", *sizes)
    return table


def payments():
    rng, (x, y) = np.random.default_rng(0), workloads.dense(17)
    for numbers, label in zip(x.tolist(), y.tolist(), strict=True):
        event = {f"feature_{i}": value for i, value in enumerate(numbers)}
        event |= {"card": f"c{rng.integers(1_500)}", "shop": f"s{rng.integers(200)}"}
        yield orjson.dumps({"x": event | {"amount": round(rng.lognormal(3), 2)}, "y": label})


def microseconds(server, algorithm, turns):
    """The CPU time a round, with the windows and without."""
    bodies, new = list(payments()), partial(Session, server, algorithm=algorithm, labels=[-1, 1])
    with new(features={"windows": _WINDOWS}) as windowed, new() as plain:
        used = {windowed: np.zeros(2), plain: np.zeros(2)}
        for session in used:
            session.post_batch(b"\n".join(bodies), "application/x-ndjson")
        for turn in range(turns):
            for session in (windowed, plain) if turn % 2 else (plain, windowed):
                before = cpu_seconds(server), session.rounds()
                session.load("update", bodies, partial(wait_for, session, before[1] + _TURN_ROUNDS))
                wait_until_idle(server)
                used[session] += np.subtract((cpu_seconds(server), session.rounds()), before)
        return [1e6 * seconds / rounds for seconds, rounds in used.values()]


def wait_for(session, rounds):
    while session.rounds() < rounds:
        time.sleep(0.1)


def mebibytes(server, keys):
    features = {"windows": _WINDOWS[:1], "ignore": ["card"]}
    session, sizes = Session(server, features=features, history={"max_mb": 0}), []
    for start in range(0, keys, _BATCH):
        xs = [{"card": f"c{n}", "amount": 1} for n in range(start, start + _BATCH)]
        session.post_batch(orjson.dumps({"x": xs, "y": [1] * _BATCH}), "application/json")
        sizes.append(resident_mib(server))
    return max(sizes[: max(1, len(sizes) // 5)]), max(sizes)
