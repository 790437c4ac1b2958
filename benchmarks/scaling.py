"""Sizes: `python -m benchmarks.scaling [WORD]`, on Linux, at the default limits.

Ten times the input should take about ten times as long, and a request past a limit should be
refused quickly and in little memory. The server runs under a cap on memory, and each call under
a cap on time.
"""

import gzip
import io
import resource
import sys
import tempfile
import time
import zipfile
from itertools import count

import numpy as np
import orjson

from benchmarks.harness.bench import PRODUCT
from benchmarks.harness.machine import peak_resident_mib, reset_peak
from regretless.limits import MIB, Limits
from tests.support.server import Server

MEMORY_CAP, SECONDS_CAP = 4096 * MIB, 120
WORST_RATIO = 20
LIMITS = Limits()
BODY = LIMITS.max_body_bytes
JSON, NDJSON, CSV = "application/json", "application/x-ndjson", "text/csv"
LIBSVM, NPZ = "text/x-libsvm", "application/x-npz"
BATCH, TABLE = "update/batch?rows=false", "update/batch?rows=false&target=y"
PERCEPTRON, CLASSES = {"algorithm": "perceptron"}, {"algorithm": "multiclass_perceptron"}
BANDIT, RIDGE = {"algorithm": "epsilon_greedy", "arms": 2}, {"algorithm": "ridge"}
ROW = [0.25] * 20
NAMES = count()


def fields(**values):
    return orjson.dumps(values)


def filled(start, item, end, size=BODY):
    return start + item * ((size - len(start) - len(end)) // len(item)) + end


def arrays(**named):
    file = io.BytesIO()
    np.savez(file, **named)
    return file.getvalue()


def packed_ones(rows, width):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, shape in (("x", (rows, width)), ("y", (rows,))):
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, np.broadcast_to(np.uint8(1), shape))
    return file.getvalue()


def named(n):
    return fields(x={f"f{i}": 1 for i in range(n)}, y=1)


def with_ids(n):
    return fields(x=[[1]] * n, y=[1] * n, id=[*range(n)])


def dense(rows, item):
    row = orjson.dumps([item] * 1000)
    return b'{"y":%s,"x":[%s]}' % (orjson.dumps([1] * rows), b",".join([row] * rows))


def table(rows, width):
    header = ",".join(["y", *(f"f{i}" for i in range(width))]).encode()
    return header + (b"\n1" + b",1" * width) * rows


# What grows, its usual size, the session, the route, the media type, and the body for a size.
GROWING = [
    ("JSON rows", 10_000, PERCEPTRON, BATCH, JSON, lambda n: fields(x=[ROW] * n, y=[1] * n)),
    ("NDJSON rows", 5_000, PERCEPTRON, BATCH, NDJSON, lambda n: (fields(x=ROW, y=1) + b"\n") * n),
    ("CSV rows", 5_000, PERCEPTRON, TABLE, CSV, lambda n: table(n, 20)),
    ("CSV columns", 2_000, PERCEPTRON, TABLE, CSV, lambda n: table(5, n)),
    ("LIBSVM rows", 5_000, PERCEPTRON, BATCH, LIBSVM, lambda n: b"1 1:1 5:2 9:3\n" * n),
    ("npz rows", 20_000, PERCEPTRON, BATCH, NPZ, lambda n: arrays(x=[ROW] * n, y=[1] * n)),
    ("named features", 20_000, PERCEPTRON, "update", JSON, named),
    ("ids", 2_000, PERCEPTRON, BATCH, JSON, with_ids),
    ("open rounds", 2_000, BANDIT, "pull/batch?rows=false", JSON, lambda n: fields(count=n)),
]  # fmt: skip

# What is sent, the session, the route, the media type, and the body.
TOO_MUCH = [
    ("body", PERCEPTRON, "update", JSON, lambda: b" " * (BODY + 1)),
    ("gzip", PERCEPTRON, "update", JSON, lambda: gzip.compress(b" " * BODY) * 100),
    ("nesting", PERCEPTRON, "update", JSON, lambda: b"[" * BODY),
    ("JSON zeros", PERCEPTRON, "update", JSON, lambda: filled(b'{"y":1,"x":[', b"0,", b"0]}")),
    ("JSON objects", PERCEPTRON, BATCH, JSON, lambda: filled(b'{"x":[', b"{},", b"{}]}")),
    ("JSON cut short", PERCEPTRON, "update", JSON, lambda: b'{"x":[' + b"0," * 8_000_000),
    ("JSON NaN", PERCEPTRON, "update", JSON, lambda: b'{"x":[' + b"0," * 8_000_000 + b"NaN]}"),
    ("NDJSON lists", PERCEPTRON, BATCH, NDJSON, lambda: filled(b'{"x":[', b"[],", b"[]]}")),
    ("NDJSON rows", PERCEPTRON, BATCH, NDJSON, lambda: b'{"x":[1],"y":1}\n' * 1_000_001),
    ("CSV rows", PERCEPTRON, TABLE, CSV, lambda: table(BODY // 5, 1)),
    ("CSV values", PERCEPTRON, TABLE, CSV, lambda: table(33_000, 1000)),
    ("CSV columns", PERCEPTRON, TABLE, CSV, lambda: filled(b"y", b",a", b"\n1")),
    ("LIBSVM rows", PERCEPTRON, BATCH, LIBSVM, lambda: filled(b"", b"1 1:1\n", b"")),
    ("npz bytes", PERCEPTRON, BATCH, NPZ, lambda: packed_ones(1000, 600_000)),
    ("npz values", PERCEPTRON, BATCH, NPZ, lambda: packed_ones(1000, 400_000)),
    ("batch rows", BANDIT, "pull/batch", JSON, lambda: fields(count=10**12)),
    ("features", PERCEPTRON, "update", JSON, lambda: fields(x=[0] * (2**24 + 1), y=1)),
    ("classes", CLASSES, BATCH, JSON, lambda: fields(x=[[1]] * 10**5, y=[*range(10**5)])),
    ("arms", PERCEPTRON, None, JSON, lambda: fields(algorithm="ucb1", arms=10**12)),
    ("model bytes", RIDGE, "update", JSON, lambda: named(100_000)),
    ("open rounds", BANDIT, "pull/batch", JSON, lambda: fields(count=10**6)),
    ("id length", BANDIT, "pull", JSON, lambda: fields(id="a" * (BODY - 100))),
]  # fmt: skip


def call(http, spec, route, media_type, body):
    """The reply and its time. A bandit begins with one round open."""
    path = f"/v1/sessions/s{next(NAMES)}"
    http.put(path, json=spec).raise_for_status()
    if spec is BANDIT:
        http.post(f"{path}/pull").raise_for_status()
    headers = {"Content-Type": media_type}
    if body.startswith(b"\x1f\x8b"):
        headers["Content-Encoding"] = "gzip"
    began = time.perf_counter()
    target = f"{path}/{route}" if route else "/v1/sessions"
    reply = http.post(target, content=body, headers=headers, timeout=SECONDS_CAP)
    seconds = time.perf_counter() - began
    http.delete(path).raise_for_status()
    return reply, seconds


def grows_in_proportion(http, title, usual, *request, body):
    def fastest(size):
        sent = body(size)
        calls = [call(http, *request, sent) for _ in range(3)]
        return min(seconds for reply, seconds in calls if reply.raise_for_status())

    small, large = fastest(usual), fastest(10 * usual)
    print(f"{title:16} {usual:7,} in {small:6.3f} s; ten times that takes {large / small:4.1f}x")
    return large / small < WORST_RATIO


def try_size(server, http, title, *request, body):
    sent = body()
    reset_peak(server)
    reply, seconds = call(http, *request, sent)
    outcome = reply.json().get("limit") or reply.json().get("code", "")
    peak = peak_resident_mib(server)
    print(f"{title:16} {reply.status_code} {outcome:20} {seconds:6.2f} s {peak:5.0f} MiB")
    return reply


def main(word=""):
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, command=PRODUCT) as server,
        server.http() as http,
    ):
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        passed = [
            grows_in_proportion(http, *case[:-1], body=case[-1])
            for case in GROWING
            if word in f"growing {case[0]}"
        ]
        passed += [
            try_size(server, http, *case[:-1], body=case[-1]).is_client_error
            for case in TOO_MUCH
            if word in f"refused {case[0]}"
        ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
