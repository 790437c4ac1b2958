"""Updates from 32 connections. B is sent the same ids, but neither checks nor stores them."""

from benchmarks.harness.race import race
from benchmarks.harness.workloads import dense

TITLE = "Named features, and an id on every call"


def run(bench):
    named = dense(20).calls(named=True)
    works = {
        "20 named features": {"bodies": named},
        "20 features, with ids": {"bodies": dense(20).calls(), "ids": True},
        "784 features, with ids": {"bodies": dense(784).calls(), "ids": True},
        "20 named features, with ids": {"bodies": named, "ids": True},
    }
    return race(bench, works, ("B",))
