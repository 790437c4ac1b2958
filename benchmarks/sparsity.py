"""Every row has 30 non-zeros. `multiclass_perceptron` has five classes, and the others two.
Single updates come from 32 connections.
"""

from functools import partial

from benchmarks.harness.sessions import batch_rate, call_rate
from benchmarks.harness.tables import Comparison, Figure
from benchmarks.harness.workloads import sparse_rows

TITLE = "A round costs its non-zeros"
CLASSES = {"perceptron": 2, "multiclass_perceptron": 5, "svm": 2, "logistic": 2}
WIDE, NARROW = 18, 10


def run(bench):
    table = Comparison()
    with bench.server() as server:
        for algorithm, classes in CLASSES.items():
            batches, singles = {}, {}
            for bits in (WIDE, NARROW):
                examples = sparse_rows(2**bits, bench.size(200_000), classes)
                fields = {"algorithm": algorithm, "features": {"dimension": 2**bits}}
                batches[bits] = partial(batch_rate, server, examples, **fields)
                singles[bits] = partial(
                    call_rate, server, "update", examples.calls(), bench.seconds / 3, **fields
                )
            for work, contenders in (("npz batches", batches), ("single updates", singles)):
                rates = bench.interleave(contenders)
                wide, narrow = (Figure(rates[b], "rounds/s", f"2^{b}") for b in (WIDE, NARROW))
                table.compare(f"`{algorithm}`, {work}", wide, narrow)
    return table
