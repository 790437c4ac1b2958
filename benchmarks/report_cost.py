"""The server's CPU time a round, beside that of a copy whose reports record nothing. Rounds have
20 dense features. Single updates come from 32 connections, and batches from the Python client.
Within each run the two take many short turns, as the difference is less than a machine's drift.
"""

import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import workloads, wrk
from benchmarks.harness.machine import cpu_seconds, wait_until_idle
from benchmarks.harness.sessions import Session
from benchmarks.harness.tables import Figure, Table

TITLE = "The cost of keeping the report"

_WITHOUT_REPORT = (sys.executable, "-P", str(Path(__file__).parent / "harness/without_report.py"))
_LABELS = {"labels": [-1, 1]}
_TURNS = 30


def run(bench):
    examples = workloads.dense(20, 60_000)
    bodies = examples.calls()
    works = {
        "single updates": lambda session: session.load("update", bodies, wrk.lasting(0.05)),
        "npz batches": lambda session: session.learn(examples),
    }
    table = Table("Work", "With the report", "Without", "Ratio")
    with bench.server() as ours, bench.server(_WITHOUT_REPORT) as bare:
        for title, work in works.items():
            for algorithm, fields in (("perceptron", {}), ("logistic", _LABELS), ("ridge", {})):
                new = partial(Session, algorithm=algorithm, **fields)
                pair = partial(microseconds, (ours, bare), new, examples, work, bench.size(_TURNS))
                (runs,) = bench.interleave({"both": pair}).values()
                costs = (Figure(samples, "µs") for samples in zip(*runs, strict=True))
                table.add(f"{title}, `{algorithm}`", *costs, Figure([a / b for a, b in runs], "x"))
    return table


def microseconds(servers, new, first_rounds, work, turns):
    """Each server's CPU time a round."""
    with new(servers[0]) as one, new(servers[1]) as other:
        for session in (one, other):
            session.learn(first_rounds)  # so that the kernels are loaded and the report is full
        before = used(one), used(other)
        for turn in range(turns):
            for session in (one, other) if turn % 2 else (other, one):
                work(session)
        pairs = zip(before, (used(one), used(other)), strict=True)
        return [1e6 * (end[0] - start[0]) / (end[1] - start[1]) for start, end in pairs]


def used(session):
    wait_until_idle(session.server)
    return cpu_seconds(session.server), session.rounds()
