"""The first start has an empty `NUMBA_CACHE_DIR`, and the second has what the first left there.
A first round includes creating its session. While `logistic` and `svm` compile, one connection
calls `predict` on a `perceptron` session.
"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import wrk
from benchmarks.harness.bench import PRODUCT, seconds_taken
from benchmarks.harness.first_call import first_round
from benchmarks.harness.sessions import Session
from benchmarks.harness.tables import Comparison, Figure
from benchmarks.harness.workloads import dense

TITLE = "A fresh install"
COMPILED_LATER = ("logistic", "svm")


def run(bench):
    installs = bench.interleave({"install": partial(install, bench)})["install"]
    firsts, seconds, idles, compilings, recompiled = zip(*installs, strict=True)
    table = Comparison()
    for work in firsts[0]:
        first = Figure([times[work] for times in firsts], "s")
        table.compare(work, first, Figure([times[work] for times in seconds], "s", "second start"))
    for work, field in (("p99 of", "p99_ms"), ("Slowest", "slowest_ms")):
        busy, idle = ([getattr(run, field) for run in runs] for runs in (compilings, idles))
        title = f"{work} `predict` while others compile"
        table.compare(title, Figure(busy, "ms"), Figure(idle, "ms", "idle"))
    table.report("Cache files written at the second start", max(recompiled))
    return table


def install(bench):
    cache = Path(tempfile.mkdtemp(dir=bench.folder))
    server = bench.server(("env", f"NUMBA_CACHE_DIR={cache}", *PRODUCT))
    bodies = dense(20).calls(fields=["x"])
    first, second = {}, {}
    try:
        start(server, first)
        # Until the defaults are cached, the server is compiling them and so is not idle.
        subprocess.run(("env", f"NUMBA_CACHE_DIR={cache}", *PRODUCT, "compile"), check=True)
        predict = partial(Session(server).load, "predict", bodies, connections=1)
        idle = predict(wrk.lasting(bench.seconds / 2))
        compiling = predict(partial(play_first_rounds, server, COMPILED_LATER, first))
        server.stop()
        cached = files_in(cache)
        start(server, second)
        play_first_rounds(server, COMPILED_LATER, second)
    finally:
        server.stop()
    return first, second, idle, compiling, len(files_in(cache) - cached)


def start(server, times):
    times["Start-up"] = seconds_taken(server.start)
    play_first_rounds(server, ["perceptron"], times)


def play_first_rounds(server, algorithms, times):
    for algorithm in algorithms:
        times[f"First round of `{algorithm}`"] = seconds_taken(first_round, server, algorithm)


def files_in(cache):
    return {(file, file.stat().st_mtime_ns) for file in cache.rglob("*.nb?")}
