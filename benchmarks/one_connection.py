"""Each update waits for the one before, so none shares a commit."""

from benchmarks.harness.race import race
from benchmarks.harness.workloads import dense

TITLE = "Updates from one connection"


def run(bench):
    works = {"20 features": {"bodies": dense(20).calls(), "connections": 1}}
    return race(bench, works, ("B",))
