"""While each job runs, one connection updates a small session and another calls `/healthz`. The
percentiles are wrk's, which also count the calls that a stall kept it from sending. `/readyz` is
asked ten times a second, and anything but 200 is a failure. Sessions get 64 MiB of memory.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

import orjson

from benchmarks.harness import wrk
from benchmarks.harness.batches import as_csv, as_npz
from benchmarks.harness.bench import Failure
from benchmarks.harness.sessions import Session
from benchmarks.harness.tables import MIB, Table, number
from benchmarks.harness.workloads import dense

TITLE = "A bystander beside heavy jobs"
_AFTERWARDS_SECONDS = 0.5  # snapshots and deletions go on behind the reply


def run(bench):
    bodies = dense(20).calls()
    table = Table("Beside", "p99 of `update`", "p99 of `/healthz`")
    with bench.server(memory_bytes=bench.size(64 * MIB)) as server, Session(server) as bystander:
        # The least of several, since a slow idle figure would flatter every ratio.
        runs = [percentiles(bystander, bodies, wrk.lasting(bench.seconds)) for _ in range(3)]
        idle = [min(figures) for figures in zip(*runs, strict=True)]
        table.add("nothing", *(f"{number(ms)} ms" for ms in idle))
        for title, job in JOBS.items():
            with ExitStack() as stack:

                def new(stack=stack, **fields):
                    return stack.enter_context(Session(server, **fields))

                busy = percentiles(bystander, bodies, job(new, bench.size))
            pairs = zip(busy, idle, strict=True)
            table.add(title, *(f"{number(ms)} ms, {number(ms / usual)}x" for ms, usual in pairs))
    return table


def percentiles(bystander, bodies, job):
    health = []

    def whole_job():
        job()
        time.sleep(_AFTERWARDS_SECONDS)

    def beside_health():
        health.append(wrk.load(f"{bystander.server.url}/healthz", [], whole_job, 1, method="GET"))

    with staying_ready(bystander.server):
        updates = bystander.load("update", bodies, beside_health, connections=1)
    return updates.p99_ms, health[0].p99_ms


@contextmanager
def staying_ready(server):
    done = threading.Event()

    def ask():
        with server.http() as http:
            while not done.wait(0.1):
                if (reply := http.get("/readyz")).status_code != 200:
                    raise Failure(f"/readyz gave {reply.text}")

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask)
        try:
            yield
        finally:
            done.set()
        asking.result()


# Each job makes its sessions with `new`, scales with `size`, and returns what is to be measured.


def wide_table(new, size):
    return partial(new(algorithm="ridge").post_batch, **as_csv(dense(800, size(1500))))


def six_batches(new, size):
    batch = as_npz(dense(600, size(800)))
    sessions = [new(algorithm="ridge") for _ in range(6)]

    def send():
        with ThreadPoolExecutor(len(sessions)) as pool:
            list(pool.map(lambda session: session.post_batch(**batch), sessions))

    return send


def costly_after_cheap(new, size):
    session, rows = new(algorithm="logistic", labels=list(range(size(2000)))), range(200)
    x = dense(32, len(rows)).x.tolist()
    first, second = (
        orjson.dumps({"id": [f"{tag}{row}" for row in rows], "x": x, "y": list(rows)})
        for tag in "ab"
    )
    for _ in range(2):
        session.post("update/batch", first)
    return partial(session.post, "update/batch", second)


def large_reply(new, size):
    session = new(algorithm="logistic", labels=list(range(1000)))
    body = orjson.dumps({"x": [[1]] * size(2000)})
    return partial(session.call, "POST", "/predict/batch", content=body)


def large_model(new, size):
    session = new(features={"dimension": size(9_000_000)})
    session.post("update", b'{"x": {"1": 1}, "y": 1}')
    return session


def evictions(new, size):
    session = large_model(new, size)
    return lambda: [session.post("update", b'{"x": {"1": 1}, "y": 1}') for _ in range(3)]


def export(new, size):
    return partial(large_model(new, size).call, "GET", "/export")


def deletion(new, size):
    session, ids = new(), range(size(100_000))
    batch = {"id": [f"{n:032x}" for n in ids], "x": [[1]] * len(ids), "y": [1] * len(ids)}
    session.post_batch(orjson.dumps(batch), "application/json")

    def delete():
        session.call("DELETE")
        session.call("PUT", json={"algorithm": "perceptron"})
        time.sleep(1)

    return delete


def on_history(method, route, **arguments):
    def job(new, size):
        session = new(algorithm="logistic")
        session.post_batch(**as_csv(dense(20, size(30_000))))
        return partial(session.call, method, route, **arguments)

    return job


JOBS = {
    "a wide CSV into `ridge`": wide_table,
    "six long batches at once": six_batches,
    "a costly batch after a repeated one": costly_after_cheap,
    "a batch with a large reply": large_reply,
    "a model too large for the budget": evictions,
    "its export": export,
    "deleting a session with many ids": deletion,
    "downloading a history": on_history("GET", "/rounds", headers={"accept": "text/csv"}),
    "an audit": on_history("POST", "/audit"),
    "a replacement": on_history("POST", "/fork", json={"replace": True}),
    "an erasure": on_history("POST", "/erase", json={"where": {"feature_0": 1}}),
}
