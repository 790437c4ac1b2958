"""This checkout and the git revision in REVISION (by default the last commit) take turns at single
updates of 20 features from 32 connections, with the packages that are installed here. Each session
first learns 10,000 rounds, so that its model is past its cheap youth.
"""

import os
import subprocess
import tarfile
from functools import partial
from pathlib import Path

from benchmarks.harness import wrk
from benchmarks.harness.batches import FORMATS
from benchmarks.harness.bench import PRODUCT, Failure
from benchmarks.harness.machine import wait_until_idle
from benchmarks.harness.sessions import Session
from benchmarks.harness.tables import Comparison, Figure
from benchmarks.harness.workloads import dense

TITLE = "Single updates, against another revision"
_ALGORITHMS = ("perceptron", "auto_classifier", "auto_regressor")


def run(bench):
    revision, table = os.getenv("REVISION", "HEAD"), Comparison()
    source = check_out(revision, bench.folder)
    command = ("env", f"PYTHONPATH={source}/service:{source}/clients/python", *PRODUCT)
    examples = dense(20, bench.size(10_000))
    with bench.server() as ours, bench.server(command) as theirs:
        for algorithm in _ALGORITHMS:
            for server in (ours, theirs):
                with Session(server, algorithm=algorithm):
                    wait_until_idle(server, most_seconds=300)  # it may be compiling
            turn = partial(updates, algorithm, examples, bench.seconds)
            found = bench.interleave({server: partial(turn, server) for server in (ours, theirs)})
            for figure, unit in (("rate", "calls/s"), ("p99_ms", "ms, p99")):
                own, other = ([getattr(one, figure) for one in found[s]] for s in (ours, theirs))
                table.compare(f"`{algorithm}`", Figure(own, unit), Figure(other, unit, revision))
    return table


def check_out(revision, folder):
    archive, top = folder / "source.tar", Path(__file__).parents[1]
    if subprocess.run(["git", "archive", "--output", archive, revision], cwd=top).returncode:
        raise Failure(f"git could not read the revision {revision}.")
    with tarfile.open(archive) as files:
        files.extractall(folder / "source", filter="data")
    return folder / "source"


def updates(algorithm, examples, seconds, server):
    with Session(server, algorithm=algorithm) as session:
        session.post_batch(**FORMATS["npz"](examples))
        wait_until_idle(server)  # a snapshot follows the batch
        outcome = session.load("update", examples.calls(), wrk.lasting(seconds))
    wait_until_idle(server)
    return outcome
