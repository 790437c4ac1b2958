"""The server's CPU time a round, beside that of a copy whose reports record nothing. Rounds have
20 dense features. Single updates come from 32 connections, and batches from the Python client.
"""

import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import workloads, wrk
from benchmarks.harness.machine import cpu_seconds
from benchmarks.harness.sessions import Session
from benchmarks.harness.tables import Comparison, Figure

TITLE = "The cost of keeping the report"

_WITHOUT_REPORT = (sys.executable, "-P", str(Path(__file__).parent / "harness/without_report.py"))
_LABELS = {"labels": [-1, 1]}


def run(bench):
    examples = workloads.dense(20, bench.size(1_000_000))
    bodies = examples.calls()
    works = {
        "single updates": lambda session: session.load(
            "update", bodies, wrk.lasting(bench.seconds)
        ),
        "npz batches": lambda session: session.learn(examples),
    }
    table = Comparison()
    with bench.server() as ours, bench.server(_WITHOUT_REPORT) as bare:
        for title, work in works.items():
            for algorithm, fields in (("perceptron", {}), ("logistic", _LABELS), ("ridge", {})):
                cost = partial(microseconds, work, examples.head(20_000), algorithm, fields)
                costs = bench.interleave({"ours": partial(cost, ours), "bare": partial(cost, bare)})
                against = Figure(costs["bare"], "µs", "no report")
                table.compare(f"{title}, `{algorithm}`", Figure(costs["ours"], "µs"), against)
    return table


def microseconds(work, first_rounds, algorithm, fields, server):
    with Session(server, algorithm=algorithm, **fields) as session:
        session.learn(first_rounds)  # so that the kernels are loaded and the report is full
        rounds, began = session.rounds(), cpu_seconds(server)
        work(session)
        return 1e6 * (cpu_seconds(server) - began) / (session.rounds() - rounds)
