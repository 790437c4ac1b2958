"""An `auto_bandit` is sent a million units, 10,000 to a batch, and their rounds expire. The server
is then restarted. Memory is what loading that session adds to its resident size. The database also
holds the session's history and the receipts of its ids. Single pulls are timed by the server's CPU.
"""

import json
from functools import partial
from itertools import count, islice

from benchmarks.harness.bench import Failure
from benchmarks.harness.machine import cpu_seconds, resident_mib, wait_until_idle
from benchmarks.harness.sessions import Session
from benchmarks.harness.tables import MIB, Comparison, Figure

TITLE = "Sticky units"
_BATCH, _TIMED = 10_000, 1_000


def run(bench):
    units, table = bench.size(1_000_000), Comparison()
    with bench.server() as server:
        fields = {"algorithm": "auto_bandit", "arms": 3, "feedback": {"wait_seconds": 1}}
        small, large = Session(server, **fields), Session(server, **fields)
        for start in range(0, units, _BATCH):
            body = {"unit": [f"visitor-{n}" for n in range(start, start + _BATCH)]}
            large.call("POST", "/pull/batch", params={"rows": False}, json=body)
        while large.call("GET").json()["counter"]["pending"]:
            wait_until_idle(server)
        server.restart()
        pull_seconds(small, count())  # loads the code
        wait_until_idle(server, 600)
        before = resident_mib(server)
        if (kept := large.call("GET", "/report").json()["units"]) != units:
            raise Failure(f"{kept:,} of {units:,} units were kept.")
        table.report(f"Memory, {units:,} units", Figure([resident_mib(server) - before], "MiB"))
        disk = sum(file.stat().st_size for file in server.folder.glob("regretless.db*"))
        table.report("The whole database", Figure([disk / MIB], "MiB"))
        new, known = count(units), count(0, units // _TIMED // 3)
        times = bench.interleave(
            {
                "first": partial(pull_seconds, large, new),
                "repeated": partial(pull_seconds, large, known),
            }
        )
        first, repeated = ([1e6 * each for each in times[kind]] for kind in times)
        table.compare("A repeated pull", Figure(repeated, "µs"), Figure(first, "µs", "a first"))
        export = large.call("GET", "/export").content
        table.report("Its export", Figure([len(export) / MIB], "MiB"))
    return table


def pull_seconds(session, numbers):
    began = cpu_seconds(session.server)
    for n in islice(numbers, _TIMED):
        session.post("pull", json.dumps({"unit": f"visitor-{n}"}))
    return (cpu_seconds(session.server) - began) / _TIMED
