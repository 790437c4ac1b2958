"""`regretless stream` loads a CSV of 18 numbers, two categories and a time, in random order:
plainly, and as a backtest. A rate counts the CPU time of the command and of the server, less what
they take for a file of 100 rows. A delay in rows is the worst case, since predictions and labels
then alternate one by one. Memory is each process's peak, in a backtest of `logistic`, whose model
does not grow; its labels are as many rounds late at both sizes.
"""

import os
import subprocess
import tempfile
import uuid
from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks.harness.bench import PRODUCT, Failure
from benchmarks.harness.machine import cpu_seconds, peak_resident_mib, wait_until_idle
from benchmarks.harness.sessions import Session, check_rounds
from benchmarks.harness.tables import Comparison, Figure
from benchmarks.tables import as_csv, example_table

TITLE = "A backtest, against a plain load"
ROWS = 20_000
_FEW = 100
_SECONDS_APART = 600
_BY_TIME = "--event-time", "at", "--label-delay", "7d"
_WAYS = {"plain": (), "a week late": _BY_TIME, "24 rows late": ("--label-delay", "24")}


def run(bench):
    rows, comparison = bench.size(ROWS), Comparison()
    paths = {count: write_table(bench.folder, count) for count in (_FEW, rows, 10 * rows)}
    with bench.server() as server:
        for algorithm in ("auto_classifier", "logistic"):
            load = partial(stream, server, paths, algorithm)
            load(_FEW, _BY_TIME)  # compiling and importing are done once in a server's life
            ways = {way: partial(rate, load, rows, options) for way, options in _WAYS.items()}
            rates = bench.interleave(ways)
            plain = Figure(rates.pop("plain"), "rows/s", "plain load")
            for way, samples in rates.items():
                comparison.compare(f"`{algorithm}`, {way}", Figure(samples, "rows/s"), plain)
    small, large = (peaks(bench, paths, count) for count in (rows, 10 * rows))
    for process in small:
        comparison.compare(
            f"Memory of the {process}, {10 * rows:,} rows",
            Figure([large[process]], "MiB"),
            Figure([small[process]], "MiB", f"{rows:,} rows"),
        )
    return comparison


def write_table(folder, rows):
    seconds = np.random.default_rng(0).integers(_SECONDS_APART * rows, size=rows)
    times = (np.datetime64("2020-01-01T00:00:00") + seconds).astype(str)
    path = folder / f"{rows}.csv"
    path.write_bytes(as_csv(example_table(rows).append_column("at", pa.array(times))))
    return path


def rate(load, rows, options):
    return (rows - _FEW) / (load(rows, options)[0] - load(_FEW, options)[0])


def peaks(bench, paths, rows):
    with bench.server() as server:
        _, command = stream(server, paths, "logistic", rows, _BY_TIME)
        return {"command": command, "server": peak_resident_mib(server)}


def stream(server, paths, algorithm, rows, options):
    """The CPU seconds that both processes took, and the command's peak in MiB."""
    name = uuid.uuid4().hex
    command = [*PRODUCT, "stream", paths[rows], "--session", name, "--url", server.url]
    command += ["--algorithm", algorithm, *options]
    wait_until_idle(server)
    before = cpu_seconds(server)
    with tempfile.TemporaryFile("w+") as said:
        process = subprocess.Popen(command, stdout=said, stderr=said)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            said.seek(0)
            raise Failure(f"regretless stream failed: {said.read()}")
    seconds = usage.ru_utime + usage.ru_stime + cpu_seconds(server) - before
    with Session(server, name, algorithm) as session:
        check_rounds(session.rounds(), rows)
    return seconds, usage.ru_maxrss / 1024
