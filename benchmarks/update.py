"""Regretless runs `perceptron`. A is River's `PAClassifier` behind FastAPI, in memory only.
B is the same, pickled to SQLite (WAL, `synchronous=FULL`) at each update.
"""

from benchmarks.harness.race import race
from benchmarks.harness.workloads import dense

TITLE = "Updates from 32 connections"


def run(bench):
    works = {f"{size} features": {"bodies": dense(size).calls()} for size in (20, 784)}
    return race(bench, works, ("A", "B"))
