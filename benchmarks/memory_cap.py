"""The server has its default limits, and may allocate only its idle size, its memory for sessions
and the 2 GiB that Operations allows besides. Each request is about the largest that the limits let
in, and is sent three times at once. A reply that is neither a success nor a refusal is a failure.
"""

import resource
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness.bench import Failure
from benchmarks.harness.machine import allocated_mib, peak_resident_mib, reset_peak
from benchmarks.harness.sessions import Session
from benchmarks.harness.tables import MIB, Table, number
from benchmarks.scaling import BATCH, CSV, JSON, NPZ, TABLE, dense, fields, named, packed_ones
from benchmarks.scaling import table as csv_table
from regretless.server.settings import Settings

TITLE = "The largest requests under a memory cap"
_ALLOWANCE = 2048 * MIB
_AT_ONCE = 3
_REFUSALS = (413, 429, 503)
_RETRY_AFTER_SECONDS = 1
_CLASSES = {"algorithm": "logistic", "labels": list(range(1000))}
_BANDIT = {"algorithm": "epsilon_greedy", "arms": 2}
_FOUR_CLASSES = {"algorithm": "multiclass_perceptron", "labels": [0, 1, 2, 3]}
_ON_A_MODEL = [
    ("model", "GET", "/model", b""),
    ("export", "GET", "/export", b""),
    ("audit", "POST", "/audit", b""),
    ("fork", "POST", "/fork", b"{}"),
    ("replace", "POST", "/fork", fields(replace=True)),
]


def run(bench):
    table, size = Table("Request", "Statuses", "Peak resident memory"), bench.size
    with bench.server() as server, server.http() as http:
        for spec in ({}, _CLASSES, _BANDIT, _FOUR_CLASSES):  # compiling is no part of a request
            Session(server, **spec).call("DELETE")
        cap = int(allocated_mib(server) * MIB) + Settings().memory_bytes + _ALLOWANCE
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))

        def crowd(title, method, paths, body=b"", media_type=JSON):
            def send(path):
                # In pieces, since httpx copies the rest of a body after each write.
                pieces = (body[start : start + MIB] for start in range(0, len(body), MIB))
                headers = {"content-type": media_type, "content-length": str(len(body))}
                arguments = {"content": pieces, "headers": headers}
                with http.stream(method, path, timeout=600, **arguments) as reply:
                    if not (reply.is_success or reply.status_code in _REFUSALS):
                        raise Failure(f"{title} gave {reply.read()}\n{server.log()[-2000:]}")
                    for _ in reply.iter_raw():
                        pass
                return reply.status_code

            reset_peak(server)
            with ThreadPoolExecutor(len(paths)) as pool:
                statuses = sorted(Counter(pool.map(send, paths)).items())
            told = ", ".join(f"{times} of {status}" for status, times in statuses)
            table.add(title, told, f"{number(peak_resident_mib(server))} MiB")

        def clear():
            for session in http.get("/v1/sessions").json()["sessions"]:
                http.delete(f"/v1/sessions/{session['name']}").raise_for_status()

        for title, spec, route, media_type, body in _verbs(size):
            paths = [f"{Session(server, **spec).path}/{route}" for _ in range(_AT_ONCE)]
            crowd(title, "POST", paths, body, media_type)
            clear()

        large = Session(server, features={"dimension": size(16_700_000)}, **_FOUR_CLASSES)
        large.post("update", fields(x={"1": 1}, y=1))
        for title, method, route, body in _ON_A_MODEL:
            crowd(f"the largest model: {title}", method, [large.path + route] * _AT_ONCE, body)
        time.sleep(_RETRY_AFTER_SECONDS)  # the refusals' wait, after which a lone call must succeed
        exported = large.call("GET", "/export").content
        paths = [f"/v1/sessions/import?name=copy-{n}" for n in range(_AT_ONCE)]
        crowd("the largest model: import", "POST", paths, exported)
        http.get("/readyz").raise_for_status()
    table.add("the cap", "", f"{number(cap / MIB)} MiB")
    return table


def _verbs(size):
    yield "JSON batch", {}, BATCH, JSON, dense(size(22_000), 1)
    yield "CSV batch", {}, TABLE, CSV, csv_table(size(9_500), 1000)
    yield "npz batch", {}, BATCH, NPZ, packed_ones(size(50_000), 1000)
    yield "named features", {}, "update", JSON, named(size(2_000_000))
    yield "probabilities", _CLASSES, "predict/batch", JSON, fields(x=[[1]] * size(10_000))
    yield "open rounds", _BANDIT, "pull/batch", JSON, fields(count=size(10**6))
