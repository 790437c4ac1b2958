"""Long work in one session keeps no other waiting. The work is held, so nothing here is timed."""

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from regretless.learners.registry import ALGORITHMS
from regretless.server.runtime import compiling
from regretless.server.runtime.recovery import recover
from regretless.server.runtime.sweeper import Sweeper
from regretless.session import snapshot
from tests.support.holding import HELD, held_batches, hold_perceptrons
from tests.support.inprocess import App
from tests.support.traffic import wait_until


def test_more_long_batches_than_threads_hold_up_no_other_call(app, monkeypatch):
    busy = [app.create(f"s{n}", "perceptron") for n in range(os.cpu_count() + 5)]
    with held_batches(monkeypatch, app, busy) as batches:
        other = app.create("other", "ucb1", arms=2)
        assert other.post("pull/batch", id=[f"{n:0200}" for n in range(200)])["count"] == 200
        assert other.counter["pending"] == 200
        assert other.get("model")["arms"]
        app.ok("GET", "/readyz")
        assert not any(batch.done() for batch in batches)
    assert [batch.result()["count"] for batch in batches] == [1] * len(busy)


def test_a_body_that_fills_the_room_for_unpacking_holds_up_no_ordinary_one(tmp_path, monkeypatch):
    with App(tmp_path, max_unpacked_bytes=2 * 10**6) as app:
        busy, other = app.create("busy", "perceptron"), app.create("other", "ucb1", arms=2)
        with held_batches(monkeypatch, app, [busy], width=35_000) as (batch,):
            assert other.post("pull/batch", id=[f"{n:0200}" for n in range(200)])["count"] == 200
            assert not batch.done()


def test_a_costly_call_leaves_the_event_loop_even_after_cheap_ones(app, monkeypatch):
    session = app.create("s", "perceptron")
    for _ in range(5):
        session.post("update", id="repeated", x=[1], y=1)
    release, held = hold_perceptrons(monkeypatch)
    release.set()
    session.post("update", x=[HELD], y=1)
    assert held[0].startswith("long")


def test_a_busy_session_does_not_stop_the_deadlines_of_others(app, monkeypatch):
    monkeypatch.setattr("regretless.server.runtime.sweeper._SESSIONS_AT_ONCE", 1)
    monkeypatch.setattr("regretless.server.runtime.sweeper._WAIT_FOR_SESSION_SECONDS", 0.01)
    sessions = [app.create(f"s{n}", "perceptron", feedback={"wait_seconds": n}) for n in (1, 2)]
    for session in sessions:
        session.post("predict", id="a", x=[1])
    with held_batches(monkeypatch, app, sessions[:1]):
        app.clock.now += 3
        app.portal.call(Sweeper(app.service).pass_deadlines)
        wait_until(lambda: app.ok("GET", "/v1/sessions")["sessions"][1]["counter"]["expired"])


def hold_snapshots(monkeypatch):
    began, release, dump = threading.Event(), threading.Event(), snapshot.dump

    def slowly(session):
        began.set()
        assert release.wait(60)
        return dump(session)

    monkeypatch.setattr(snapshot, "dump", slowly)
    return began, release


def test_a_large_snapshot_is_taken_behind_the_reply(app, monkeypatch):
    session = app.create("s", "perceptron", features={"dimension": 2**17})
    began, release = hold_snapshots(monkeypatch)
    app.service.cache.peek("s").journal.tail_seconds = 3600
    with ThreadPoolExecutor() as pool:
        try:
            pool.submit(session.post, "update", x={"1": 1}, y=1).result(30)
            assert began.wait(30)
        finally:
            release.set()
    wait_until(lambda: app.service.cache.peek("s").journal.tail_bytes == 0)


def test_no_call_waits_for_the_eviction_of_another_session(tmp_path, monkeypatch):
    with App(tmp_path, memory_bytes=2**20) as app:
        small = app.create("small", "perceptron")
        large = app.create("large", "perceptron", features={"dimension": 2**17})
        large.post("update", x={"1": 1}, y=1)
        app.service.cache.peek("large").journal.tail_seconds = 1
        began, release = hold_snapshots(monkeypatch)
        with ThreadPoolExecutor() as pool:
            try:
                for _ in range(2):
                    pool.submit(small.post, "update", x=[1], y=1).result(30)
                    assert began.wait(30)
            finally:
                release.set()
        wait_until(lambda: app.service.cache.peek("large") is None)
        assert large.get("model")["weights"][:3] == [0, 1, 0]


def test_a_large_session_is_not_saved_again_for_the_sake_of_one_round(tmp_path, monkeypatch):
    with App(tmp_path, memory_bytes=2**20) as app:
        large = app.create("large", "perceptron", features={"dimension": 2**22})
        large.post("update", x={"1": 1}, y=1)
        app.service.cache.peek("large").journal.tail_seconds = 1e-4
        began, release = hold_snapshots(monkeypatch)
        release.set()
        app.create("small", "perceptron")
        wait_until(lambda: app.service.cache.peek("large") is None)
        assert not began.is_set()
        assert large.post("predict", x={"1": 2})["score"] == 2
        app.forget_memory()


def test_only_a_session_known_to_load_quickly_is_loaded_on_the_event_loop(app, monkeypatch):
    def noting_thread(*arguments, **named):
        threads.append(threading.current_thread().name)
        return recover(*arguments, **named)

    threads = []
    monkeypatch.setattr("regretless.server.runtime.service.recover", noting_thread)
    small = app.create("small", "perceptron")
    large = app.create("large", "perceptron", features={"dimension": 2**17})
    small.post("update", x=[3], y=1)
    app.portal.call(app.service.cache.evict)
    assert (small.get("model")["weights"], large.counter["rounds"]) == ([3], 0)
    app.forget_memory()  # after which nothing is known of it
    assert small.counter["rounds"] == 1
    assert [name.startswith("reader") for name in threads] == [False, True, True]


def test_sessions_that_wait_for_the_compiler_hold_up_no_other_creation(app, monkeypatch):
    app.create("first", "perceptron")
    compiled, waiting = Future(), []
    monkeypatch.setitem(compiling._PREPARING, "ridge", compiled)
    ready = compiling.ready
    monkeypatch.setattr(compiling, "ready", lambda name: waiting.append(name) or ready(name))
    with ThreadPoolExecutor(os.cpu_count() + 5) as pool:
        slow = [pool.submit(app.create, f"s{n}", "ridge") for n in range(os.cpu_count() + 5)]
        try:
            wait_until(lambda: len(waiting) == len(slow))
            app.create("other", "perceptron")
        finally:
            compiled.set_result(None)
    assert all(created.result() for created in slow)


LONG = [1] * 7000
MANY = [{"id": number} for number in range(500)]
SMALL_REQUESTS = {
    "slots": {"candidates": MANY, "slots": 100},
    "slot features": {"candidates": MANY[:200], "slots": [{"x": LONG[:50]}] * 60},
    "vectors": {"x": LONG, "candidates": [{"id": 1, "x": LONG}]},
    "crosses": {"x": LONG[:999], "candidates": [one | {"x": LONG[:40]} for one in MANY[:150]]},
}


def threads_of(monkeypatch, algorithm, method):
    """The list in which each call of a learner's method notes whether a worker made it."""
    learner, noted = ALGORITHMS[algorithm], []
    original = getattr(learner, method)

    def noting(*arguments):
        noted.append(threading.current_thread().name.startswith(("short", "medium", "long")))
        return original(*arguments)

    monkeypatch.setattr(learner, method, noting)
    return noted


@pytest.mark.parametrize("name", SMALL_REQUESTS)
def test_a_small_ranking_that_is_much_work_leaves_the_event_loop(app, monkeypatch, name):
    session = app.create("s", "auto_ranker")
    in_worker = threads_of(monkeypatch, "auto_ranker", "draw")
    session.post("rank", x={"device": "phone"}, candidates=MANY[:20], slots=3)
    session.post("rank", **SMALL_REQUESTS[name])
    assert in_worker == [False, True]


@pytest.mark.parametrize(
    ("algorithm", "settings", "verb", "fields"),
    [
        ("auto_ranker", {}, "rank", {"candidates": MANY[:1]}),
        ("square_cb", {"arms": 200}, "pull", {}),
    ],
)
@pytest.mark.slow
def test_a_large_round_is_learned_off_the_event_loop_however_it_ends(
    app, monkeypatch, algorithm, settings, verb, fields
):
    session = app.create("s", algorithm, **settings)
    in_worker = threads_of(monkeypatch, algorithm, "learn")
    session.post(verb, id="rewarded", x=2 * LONG, **fields)
    session.post("reward", id="rewarded", reward=1)
    session.patch(feedback={"default_reward": 0, "wait_seconds": 1})
    session.post(verb, x=2 * LONG, **fields)
    app.clock.now += 2
    assert session.counter["rounds"] == 2
    assert in_worker == [True, True]


def test_a_wide_row_of_many_classes_leaves_the_event_loop(app, monkeypatch):
    session = app.create("s", "multiclass_perceptron", labels=list(range(200)))
    in_worker = threads_of(monkeypatch, "multiclass_perceptron", "learn")
    session.post("update", x=LONG, y=1)
    assert in_worker == [True]
