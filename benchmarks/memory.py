"""Resident memory of the server's process, after each step in turn. Rows have 20 features.
A peak is the highest since the process started.
"""

from functools import partial

from benchmarks.harness import wrk
from benchmarks.harness.batches import FORMATS
from benchmarks.harness.bench import BASELINES, PRODUCT
from benchmarks.harness.machine import peak_resident_mib, resident_mib
from benchmarks.harness.sessions import Session, check_rounds
from benchmarks.harness.tables import Comparison, Figure
from benchmarks.harness.workloads import dense

TITLE = "Resident memory"


def run(bench):
    examples = dense(20, bench.size(100_000))
    batches = {name: encode(examples) for name, encode in FORMATS.items()}
    samples = bench.interleave(
        {
            "ours": partial(sizes, bench, PRODUCT, examples, batches),
            "A": partial(sizes, bench, BASELINES["A"], examples, {}),
        }
    )
    table = Comparison()
    for step in samples["ours"][0]:
        ours = Figure([sample[step] for sample in samples["ours"]], "MiB")
        if step in samples["A"][0]:
            table.compare(step, ours, Figure([sample[step] for sample in samples["A"]], "MiB", "A"))
        else:
            table.report(step, ours)
    return table


def sizes(bench, command, examples, batches):
    rows = len(examples.y)
    with bench.server(command) as server:
        found = {"Just started": resident_mib(server)}
        Session(server).load("update", examples.calls(), wrk.lasting(bench.seconds / 2))
        found["After updates from 32 connections"] = resident_mib(server)
        for name, batch in batches.items():
            check_rounds(Session(server).post_batch(**batch)["counter"]["rounds"], rows)
            found[f"Peak, after a {rows:,}-row {name} batch"] = peak_resident_mib(server)
    return found
