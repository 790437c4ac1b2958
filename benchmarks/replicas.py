"""Replicas: `python -m benchmarks.replicas`. One session on a PostgreSQL on loopback.

Shows what routing by name is worth, and that without it neither replica starves.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import orjson

from benchmarks.harness import wrk
from benchmarks.harness.bench import Bench
from benchmarks.harness.sessions import Session, check_rounds
from tests.support.postgres import Postgres

X = [n / 20 for n in range(20)]
BODIES = {
    "update": [orjson.dumps({"x": X, "y": y}) for y in (1, -1, 1)],
    "predict": [orjson.dumps({"x": X})],
}
# The verb and the connections at each replica.
LOADS = [
    [("update", 32)],
    [("predict", 32)],
    [("update", 16), ("update", 16)],
    [("update", 31), ("update", 1)],
    [("update", 31), ("predict", 1)],
]


def measure(bench, replicas, load):
    def drive(replica, share):
        verb, connections = share
        url = f"{replica.url}{session.path}/{verb}"
        return wrk.load(url, BODIES[verb], wrk.lasting(bench.seconds), connections)

    with Session(replicas[0]) as session, ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(drive, replicas, load))
        updates = [o.calls for o, (verb, _) in zip(outcomes, load, strict=True) if verb == "update"]
        check_rounds(session.rounds(), sum(updates), in_flight=32)
    return outcomes


def main():
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        bench, url = Bench(Path(folder), quick=False), postgres.new_database()
        with bench.server(database=url) as one, bench.server(database=url) as other:
            contenders = [partial(measure, bench, (one, other), load) for load in LOADS]
            samples = bench.interleave(dict(enumerate(contenders)))
    for number, load in enumerate(LOADS):
        for (verb, connections), *outcomes in zip(load, *samples[number], strict=True):
            rate, p99 = median(o.rate for o in outcomes), median(o.p99_ms for o in outcomes)
            print(f"{verb} x{connections}: {rate:,.0f} a second, p99 {p99:.0f} ms", end="    ")
        print()


if __name__ == "__main__":
    main()
