"""Replies count against memory, as bodies do."""

import asyncio
import io
import tracemalloc

import numpy as np
import orjson
import pytest

from regretless.errors import Overloaded
from regretless.limits import Limits
from regretless.server.runtime import cache, service
from regretless.server.runtime.memory import Claim, RequestMemory
from regretless.session import replies
from regretless.session.base import Session
from tests.support.holding import held_batches
from tests.support.inprocess import App
from tests.support.traffic import metric


def test_a_small_request_for_a_huge_reply_is_refused_and_opens_nothing(app):
    session = app.create("s", "logistic", labels=list(range(1000)))
    refusal = session.refusal("predict/batch", x=[[1]] * 20_000, id=list(range(20_000)))
    assert (refusal["status"], refusal["limit"]) == (413, "max_unpacked_bytes")
    assert session.counter["opened"] == 0
    assert metric(app.request("GET", "/metrics").text, "regretless_pending_bytes") == 0


def test_a_model_too_large_to_write_out_is_refused(app):
    session = app.create(
        "s", "multiclass_perceptron", labels=list(range(10)), features={"dimension": 3_000_000}
    )
    refusal = session.request("GET", "model").json()
    assert (refusal["status"], refusal["limit"]) == (413, "max_unpacked_bytes")
    assert "Export" in refusal["detail"]


def test_a_large_session_is_not_loaded_while_those_in_use_fill_the_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(service, "LARGE_BYTES", 2**16)
    monkeypatch.setattr(cache, "_MOST_EXCESS_BYTES", 0)
    with App(tmp_path, memory_bytes=2**17) as app:
        busy, large, small = (app.create(name, "perceptron") for name in ("busy", "large", "small"))
        for session, width in ((large, 2**14), (small, 1), (busy, 2**14)):
            session.post("update", x=[1] * width, y=1)
        app.restart()
        with held_batches(monkeypatch, app, [busy], width=2**14):
            assert large.request("GET").json()["code"] == "overloaded"
            assert small.counter["rounds"] == 1
        assert large.counter["rounds"] == 1


def test_the_estimate_of_a_reply_covers_what_it_takes(app, monkeypatch):
    session = app.create("s", "logistic", labels=list(range(100)))
    session.post("update/batch", x=[[n / 7] for n in range(100)], y=list(range(100)))
    expected = []
    monkeypatch.setattr(Claim, "expect_reply", lambda _, nbytes, advice: expected.append(nbytes))
    tracemalloc.start()
    try:
        session.request("POST", "predict/batch", json={"x": [[1]] * 500}).raise_for_status()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak <= expected[0] <= 3 * peak


def test_replies_and_bodies_share_one_budget():
    memory = RequestMemory(Limits(max_pending_bytes=100))
    first, second = Claim(memory), Claim(memory)
    first.expect_reply(90, "")
    with pytest.raises(Overloaded):
        second.hold(20)
    first.release(keep=30)  # built, and waiting for its reader
    second.expect_reply(70, "")
    assert memory.pending_bytes == 100


def test_one_sessions_queue_leaves_room_for_the_others():
    async def scenario():
        memory = RequestMemory(Limits(max_unpacked_bytes=100))
        claims = [Claim(memory) for _ in range(4)]
        for claim, name in zip(claims, "aaab", strict=True):
            claim.session = name
        waits = [asyncio.create_task(claim.reserve(40)) for claim in claims]
        await asyncio.sleep(0)
        assert [claim.reserved for claim in claims] == [40, 0, 0, 40]
        for claim, wait in zip(claims, waits, strict=True):
            await wait
            claim.release()

    asyncio.run(scenario())


def test_a_short_compressed_file_reserves_what_it_unpacks_to(tmp_path, monkeypatch):
    file, reserved, reserve = io.BytesIO(), [], Claim.reserve
    np.savez_compressed(file, x=np.zeros((1000, 200)), y=np.ones(1000))
    monkeypatch.setattr(Claim, "reserve", lambda c, n: reserved.append(n) or reserve(c, n))
    with App(tmp_path) as app:
        sent = {"content": file.getvalue(), "headers": {"Content-Type": "application/x-npz"}}
        app.create("s", "perceptron").request("POST", "update/batch", **sent).raise_for_status()
    assert len(file.getvalue()) < 10_000 < 1000 * 200 * 8 <= reserved[0]


@pytest.mark.parametrize("rows", [0, 1, 5000, 5001, 20_003])
def test_json_in_pieces_is_the_same_json(rows):
    document = {"count": rows, "a": list(range(rows)), "b": [[0.5, None]] * rows, "c": {"d": []}}
    assert b"".join(replies.in_pieces(dict(document))) == orjson.dumps(document)


@pytest.mark.slow
def test_an_import_holds_its_body_and_little_more_than_two_copies_of_its_model(app):
    width, classes = 1_000_000, 4
    fields = {"labels": list(range(classes)), "features": {"dimension": width}}
    session = app.create("s", "multiclass_perceptron", **fields)
    session.post("update", x={"1": 1}, y=1)
    body = session.request("GET", "export").content
    sent = {"content": body, "headers": {"content-type": "application/json"}}
    tracemalloc.start()
    try:
        app.ok("POST", "/v1/sessions/import?name=copy", **sent)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < len(body) + 2.75 * 8 * width * classes


def test_running_out_of_memory_is_a_refusal_that_learns_nothing(app, monkeypatch):
    session, log = app.create("s", "perceptron"), Session.log

    def exhausted(*_, **__):
        raise MemoryError

    monkeypatch.setattr(Session, "log", exhausted)
    refusal = session.refusal("update", x=[1], y=1)
    monkeypatch.setattr(Session, "log", log)
    assert (refusal["status"], refusal["code"]) == (503, "overloaded")
    assert session.post("update", x=[1], y=1)["counter"]["rounds"] == 1
