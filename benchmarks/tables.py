"""The table has 18 numbers and two categories a row, and `logistic` learns it. Every figure of ours
includes HTTP, checking, the log and its commits. The peer is Vowpal Wabbit's own file driver with
logistic loss, on the same rows in its text format; it keeps nothing. `regretless stream` is a new
process, timed from its start to its exit. The bandit has 10 arms, and each `pull/batch` of 5,000 is
followed by its `reward/batch`. Its peer is Vowpal Wabbit's own bandit (`--cb_explore 10`), through
the Python binding, since a file cannot answer a pull.
"""

import io
import random
import subprocess
from functools import partial

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import vowpalwabbit

from benchmarks.harness import workloads
from benchmarks.harness.bench import PRODUCT, Failure, seconds_taken
from benchmarks.harness.sessions import Session, check_rounds
from benchmarks.harness.tables import Comparison, Figure
from regretless.formats import CSV, PARQUET

TITLE = "Tables and named batches, against Vowpal Wabbit reading a file"
ROWS = 200_000
_REQUEST_ROWS = 50_000
_PULLS = 5_000
_BANDIT = "`thompson`, pulls then rewards"
_CATEGORIES = {"country": 40, "device": 5}


def run(bench):
    table = example_table(bench.size(ROWS))
    csv_path, vowpal_path = bench.folder / "table.csv", bench.folder / "table.vw"
    csv_path.write_bytes(as_csv(table))
    vowpal_path.write_text("".join(map(vowpal_line, table.to_pylist())))
    parts = [table[start : start + _REQUEST_ROWS] for start in range(0, len(table), _REQUEST_ROWS)]
    with bench.server() as server:

        def batches(write, media_type):
            return partial(batch_rate, server, list(map(write, parts)), media_type, len(table))

        ours = {
            "CSV to the batch route": batches(as_csv, CSV),
            "Parquet to the batch route": batches(as_parquet, PARQUET),
            "JSON with names to the batch route": batches(as_json, "application/json"),
            "`regretless stream` on the CSV": partial(stream_rate, server, csv_path, len(table)),
            _BANDIT: partial(bandit_rate, server, len(table) // 10),
        }
        for measure in ours.values():
            measure()  # compiling and importing are done once in a server's life
        peers = {
            "Vowpal Wabbit": partial(vowpal_rate, vowpal_path, len(table)),
            "Vowpal Wabbit's bandit": partial(vowpal_bandit_rate, len(table) // 10),
        }
        rates = bench.interleave(ours | peers)
    comparison = Comparison()
    for title in ours:
        peer = "Vowpal Wabbit's bandit" if title == _BANDIT else "Vowpal Wabbit"
        comparison.compare(
            title, Figure(rates[title], "rows/s"), Figure(rates[peer], "rows/s", peer)
        )
    return comparison


def example_table(rows):
    x, y = workloads.dense(18, rows)
    rng = np.random.default_rng(3)
    columns = {f"feature_{at}": np.ascontiguousarray(column) for at, column in enumerate(x.T)}
    for name, count in _CATEGORIES.items():
        columns[name] = [f"{name}_{code}" for code in rng.integers(count, size=rows)]
    return pa.table(columns | {"y": y})


def as_csv(table):
    file = io.BytesIO()
    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(quoting_style="none"))
    return file.getvalue()


def as_parquet(table):
    file = io.BytesIO()
    pyarrow.parquet.write_table(table, file)
    return file.getvalue()


def as_json(table):
    return orjson.dumps({"x": table.drop_columns("y").to_pylist(), "y": table["y"].to_pylist()})


def vowpal_line(row):
    label = row.pop("y")
    features = (v if name in _CATEGORIES else f"{name}:{v}" for name, v in row.items())
    return f"{label} | {' '.join(features)}\n"


def batch_rate(server, bodies, media_type, rows):
    with Session(server, algorithm="logistic", labels=[-1, 1]) as session:
        seconds = sum(seconds_taken(session.post_batch, body, media_type) for body in bodies)
        check_rounds(session.rounds(), rows)
    return rows / seconds


def stream_rate(server, path, rows):
    command = [*PRODUCT, "stream", path, "--session", "table", "--url", server.url]
    command += ["--algorithm", "logistic"]

    def stream():
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise Failure(f"regretless stream failed: {done.stderr}")

    seconds = seconds_taken(stream)
    with Session(server, "table", "logistic") as session:
        check_rounds(session.rounds(), rows)
    return rows / seconds


def bandit_rate(server, rounds):
    rng, count = np.random.default_rng(0), min(_PULLS, rounds)

    def play(session):
        pulls = session.post("pull/batch", orjson.dumps({"count": count}))
        clicks = rng.random(count) < 0.02 + 0.01 * np.array(pulls["arm"])
        body = orjson.dumps({"id": pulls["id"], "reward": (1 * clicks).tolist()})
        session.post("reward/batch?rows=false", body)

    with Session(server, algorithm="thompson", arms=10) as session:
        seconds = sum(seconds_taken(play, session) for _ in range(rounds // count))
        check_rounds(session.rounds(), rounds)
    return rounds / seconds


def vowpal_bandit_rate(rounds):
    rng = random.Random(0)

    def play():
        model = vowpalwabbit.Workspace("--cb_explore 10 --quiet")
        for _ in range(rounds):
            chances = model.predict("| bias")
            (arm,) = rng.choices(range(10), chances)
            cost = -(rng.random() < 0.02 + 0.01 * arm)
            model.learn(f"{arm + 1}:{cost}:{chances[arm]} | bias")
        model.finish()

    return rounds / seconds_taken(play)


def vowpal_rate(path, rows):
    def drive():
        model = vowpalwabbit.Workspace(f"-d {path} --loss_function logistic --quiet")
        check_rounds(model.get_weighted_examples(), rows)
        model.finish()

    return rows / seconds_taken(drive)
