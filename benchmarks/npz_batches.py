"""Regretless runs `perceptron` through the Python client's `learn`: encoding, HTTP and commits
are all timed. River's `Perceptron` and Vowpal Wabbit (hinge loss) predict and learn in process,
on the first 20,000 rows at most. Their dicts and lines hold only the non-zeros and are made
beforehand; Vowpal Wabbit parses each line once.
"""

from functools import partial

import vowpalwabbit
from river.linear_model import Perceptron

from benchmarks.harness import workloads
from benchmarks.harness.bench import seconds_taken
from benchmarks.harness.sessions import batch_rate, check_rounds
from benchmarks.harness.tables import Comparison, Figure

TITLE = "npz batches, against libraries in process"


def run(bench):
    rows = bench.size(400_000)
    works = [
        ("20 dense features", workloads.dense(20, rows)),
        ("30 of 2^18 sparse features", workloads.sparse_rows(2**18, rows)),
    ]
    if workloads.MNIST.exists():
        works.append(("MNIST, 3 against 5", workloads.mnist()))
    table = Comparison()
    with bench.server() as server:
        for title, examples in works:
            few = examples.head(bench.size(20_000))
            pairs = list(zip(few.non_zeros(), few.y.tolist(), strict=True))
            features = {"dimension": examples.dimension}
            rates = bench.interleave(
                {
                    "ours": partial(batch_rate, server, examples, features=features),
                    "River": partial(river_rate, pairs),
                    "Vowpal Wabbit": partial(vowpal_rate, [vowpal_line(*pair) for pair in pairs]),
                }
            )
            ours = Figure(rates.pop("ours"), "rounds/s")
            for name, samples in rates.items():
                table.compare(title, ours, Figure(samples, "rounds/s", name))
    if not workloads.MNIST.exists():
        table.report("MNIST, 3 against 5", f"not run: ../shared/data lacks {workloads.MNIST.name}")
    return table


def river_rate(pairs):
    model = Perceptron()

    def stream():
        for x, y in pairs:
            model.predict_one(x)
            model.learn_one(x, y > 0)

    return len(pairs) / seconds_taken(stream)


def vowpal_line(x, y):
    return f"{y} | " + " ".join(f"{position}:{value}" for position, value in x.items())


def vowpal_rate(lines):
    model = vowpalwabbit.Workspace(quiet=True, binary=True, loss_function="hinge", bit_precision=18)

    def stream():
        # This parses, predicts, counts the mistake and learns.
        for line in lines:
            model.learn(line)

    seconds = seconds_taken(stream)
    check_rounds(model.get_weighted_examples(), len(lines))
    model.finish()
    return len(lines) / seconds
