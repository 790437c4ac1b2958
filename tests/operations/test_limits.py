"""Each limit admits what is at it, and refuses what is past it, by name and with no change."""

import asyncio
import gc
import gzip
import io
import sqlite3
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import orjson
import pytest

from regretless.errors import Overloaded
from regretless.features.bodies import check_size
from regretless.limits import Limits
from regretless.server.runtime.memory import Claim, RequestMemory
from tests.support.inprocess import App
from tests.support.traffic import metric

PATH = "/v1/sessions/s"
PERCEPTRON, CLASSES = {"algorithm": "perceptron"}, {"algorithm": "multiclass_perceptron"}
BANDIT = {"algorithm": "ucb1", "arms": 2}


def post(route, **fields):
    return "POST", f"{PATH}/{route}", {"json": fields}


def raw(route, content, media_type="application/json", **headers):
    headers["Content-Type"] = media_type
    return "POST", f"{PATH}/{route}", {"content": content, "headers": headers}


def padded(size):
    return b'{"x": [1], "y": 1}'.ljust(size)


def npz(rows):
    file = io.BytesIO()
    np.savez_compressed(file, x=np.zeros((rows, 9)), y=np.ones(rows, np.int64))
    return raw("update/batch", file.getvalue(), "application/x-npz")


def zeros(count):
    return post("update", x=[0] * count, y=1)


def gzipped(size):
    return raw("update", gzip.compress(padded(size)), **{"Content-Encoding": "gzip"})


def lines(text):
    return raw("update/batch?ignore=note", text, "application/x-ndjson")


def libsvm(count, blank=0):
    return raw("update/batch", "1 1:1\n" * count + "\n# note\n" * blank, "text/x-libsvm")


def keyed(length):
    return raw("update", padded(0), **{"Idempotency-Key": "k" * length})


def named(names):
    return post("update", x=dict.fromkeys(names, 1), y=1)


def rows(count):
    return post("update/batch", x=[[1, 1]] * count, y=[1] * count)


def arms(*names):
    return "PATCH", f"{PATH}/arms", {"json": {"add": names}}


BRACKETS_IN_TEXT = post("update", x={'\\"[[[[{{': "]]\\"}, y=1)
NOTE = '{"x": [1], "y": 1, "note": %s}'

# The limit, its value, the session, a call within it, and then one past it.
CASES = [
    ("max_body_bytes", 100, PERCEPTRON, raw("update", padded(100)), raw("update", padded(101))),
    ("max_body_bytes", 100, PERCEPTRON, gzipped(100), gzipped(101)),
    ("max_unpacked_bytes", 8000, PERCEPTRON, npz(100), npz(101)),
    ("max_unpacked_bytes", 10**6, PERCEPTRON, zeros(20_000), zeros(50_000)),
    ("max_unpacked_bytes", 56 * 6000, PERCEPTRON, libsvm(6000), libsvm(6001)),
    ("max_nesting", 2, PERCEPTRON, BRACKETS_IN_TEXT, rows(1)),
    ("max_nesting", 16, PERCEPTRON, rows(50), raw("update", b"[" * 100_000)),
    ("max_nesting", 3, PERCEPTRON, lines(NOTE % "[[]]"), lines(NOTE % "[[[]]]")),
    ("max_batch_rows", 3, PERCEPTRON, rows(3), rows(4)),
    ("max_batch_rows", 3, BANDIT, post("pull/batch", count=3), post("pull/batch", count=10**15)),
    ("max_batch_rows", 9000, PERCEPTRON, libsvm(9000, blank=500), libsvm(9200)),
    ("max_batch_values", 6, BANDIT, post("pull/batch", count=3), post("pull/batch", count=4)),
    ("max_batch_values", 6, PERCEPTRON, rows(3), rows(4)),
    ("max_features", 2, PERCEPTRON, named("ab"), named("c")),
    ("max_classes", 1, CLASSES, post("update", x=[1], y="a"), post("update", x=[1], y="b")),
    ("max_arms", 3, BANDIT, arms(2), arms(3)),
    ("max_model_bytes", 10_000, PERCEPTRON, named("ab"), named(map(str, range(2000)))),
    ("max_open_rounds", 3, BANDIT, post("pull/batch", count=3), post("pull")),
    ("max_open_bytes", 10_000, BANDIT, post("pull"), post("pull", x=[1] * 6000)),
    ("max_units", 2, BANDIT, post("pull/batch", unit=[1, 2, 1]), post("pull", unit=3)),
    ("max_id_length", 4, BANDIT, post("pull", id="abcd"), post("pull", id="abcde")),
    ("max_id_length", 4, PERCEPTRON, keyed(4), keyed(5)),
]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with App(tmp_path_factory.mktemp("limits")) as app:
        yield app


@pytest.fixture
def app(running):
    yield running
    running.request("DELETE", PATH)


@pytest.mark.parametrize(
    ("limit", "value", "spec", "within", "past"), CASES, ids=[case[0] for case in CASES]
)
def test_limit(app, monkeypatch, limit, value, spec, within, past):
    monkeypatch.setattr(app.settings, limit, value)
    app.ok("PUT", PATH, json=spec)
    app.ok(*within[:2], **within[2])
    before = app.ok("GET", f"{PATH}/model")
    refusal = app.request(*past[:2], **past[2])
    assert refusal.status_code == (429 if "open" in limit else 413), refusal.text
    assert f"REGRETLESS_{limit.upper()}" in refusal.json()["detail"]
    assert app.ok("GET", f"{PATH}/model") == before
    assert metric(app.request("GET", "/metrics").text, "regretless_pending_bytes") == 0


def test_an_import_has_its_own_limit(tmp_path):
    with App(tmp_path, max_body_bytes=2000, max_import_bytes=10**5) as app:
        session = app.create("s", "perceptron", features={"dimension": 1000})
        for start in range(0, 1000, 50):
            session.post("update", x={n: -1 / (n + 1) for n in range(start, start + 50)}, y=1)
        export = session.request("GET", "export").content
        assert len(export) > 2000
        path, headers = "/v1/sessions/import?name=t", {"Content-Type": "application/json"}
        refusal = app.request("POST", path, content=export.ljust(10**5 + 1), headers=headers)
        assert refusal.json()["limit"] == "max_import_bytes"
        app.ok("POST", path, content=export, headers=headers)


def assert_told_to_retry(refusal, limit):
    assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "1")
    assert f"REGRETLESS_{limit.upper()}" in refusal.json()["detail"]


def test_a_crowd_is_told_to_retry_and_only_those_let_in_count(tmp_path):
    method, path, arguments = raw("update", padded(40_000))

    async def crowd():
        return await asyncio.gather(
            *(app.client.request(method, path, **arguments) for _ in range(8))
        )

    with App(tmp_path, max_pending_bytes=10**5) as app:
        session = app.create("s", "perceptron")
        refusals = [reply for reply in app.portal.call(crowd) if not reply.is_success]
        assert 0 < len(refusals) < 8
        for refusal in refusals:
            assert_told_to_retry(refusal, "max_pending_bytes")
        assert session.counter["rounds"] == 8 - len(refusals)
        app.ok(method, path, **arguments)


def test_writes_are_refused_while_too_much_waits_for_the_disk(tmp_path):
    rounds = {"x": [[1.5] * 100] * 1000, "y": [1] * 1000}
    with App(tmp_path, max_queued_bytes=10**5) as app, ThreadPoolExecutor() as pool:
        first, second = app.create("first", "perceptron"), app.create("second", "perceptron")
        with closing(sqlite3.connect(app.settings.database)) as stalling:
            stalling.execute("BEGIN IMMEDIATE")
            waiting = pool.submit(first.post, "update/batch", **rounds)
            while not (app.service.store.writer.queued_bytes or waiting.done()):
                time.sleep(0.001)
            refusal = second.request("POST", "update", json={"x": [1], "y": 1})
            assert second.post("predict", x=[1])["counter"]["rounds"] == 0
        assert_told_to_retry(refusal, "max_queued_bytes")
        assert waiting.result()["counter"]["rounds"] == 1000
        assert second.post("update", x=[1], y=1)["counter"]["rounds"] == 1


@pytest.mark.parametrize(
    ("method", "route", "start"),
    [("POST", "update", b"["), ("POST", "update", b""), ("PATCH", "", b"["), ("PATCH", "", b"")],
)
def test_a_refused_body_is_let_go_at_once(app, method, route, start):
    async def pieces():
        yield start * 100
        for _ in range(40):
            yield b" " * 10**5
        yield b"!"

    session, headers = app.create("s", "perceptron"), {"Content-Type": "application/json"}
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(5):
            assert session.request(method, route, content=pieces(), headers=headers).is_client_error
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 2 * 4 * 10**6


def test_large_bodies_wait_in_order_for_room_to_unpack():
    async def scenario():
        memory = RequestMemory(Limits(max_unpacked_bytes=100, max_pending_bytes=10))
        claims = [Claim(memory) for _ in range(4)]
        claims[0].hold(50)  # alone, it may pass the shared limit
        with pytest.raises(Overloaded):
            claims[1].hold(1)
        sizes = zip(claims, (150, 60, 60, 40), strict=True)
        waits = [asyncio.create_task(claim.reserve(size)) for claim, size in sizes]

        async def admitted():
            for _ in range(3):
                await asyncio.sleep(0)
            return [wait.done() and not wait.cancelled() for wait in waits]

        assert await admitted() == [True, False, False, False]
        claims[0].release()
        assert await admitted() == [True, True, False, False]
        waits[2].cancel()
        claims[2].release()
        assert await admitted() == [True, True, False, True]

    asyncio.run(scenario())


@pytest.mark.parametrize("item", ["0", "0.5", "999", '"ab"', "[]", "{}", '{"ab":1.5}', "[[1]]"])
def test_the_estimate_of_parsed_json_is_not_below_what_python_allocates(item):
    text = f"[{','.join([item] * 5000)}]".encode()
    tracemalloc.start()
    try:
        parsed = orjson.loads(text)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(parsed) == 5000
    assert held <= check_size(text, Limits(), nesting=True) <= 4 * held
