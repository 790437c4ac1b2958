"""The event loop pauses for a thread that callers wait for, and only for as long as it works."""

import threading
from types import SimpleNamespace

import pytest

from regretless.server import gil
from regretless.server.runtime import workers
from tests.support.traffic import wait_until

HAND_OVERS = {
    "short work": lambda store, work: workers.run(workers.SHORT, work),
    "a read": lambda store, work: store.read(lambda _: work()),
    "a write": lambda store, work: store.writer.run(lambda _: work()),
}


@pytest.mark.parametrize("hand_over", HAND_OVERS.values(), ids=HAND_OVERS)
def test_the_loop_pauses_until_the_thread_is_done(app, monkeypatch, hand_over):
    pauses, started = threading.Semaphore(0), []
    clock = SimpleNamespace(monotonic=gil.time.monotonic, sleep=lambda _: pauses.release())
    monkeypatch.setattr(gil, "time", clock)
    begin = gil.GivingWay.__init__
    monkeypatch.setattr(gil.GivingWay, "__init__", lambda *a: started.append(a[0]) or begin(*a))

    def wait_for_three_pauses():
        return all(pauses.acquire(timeout=60) for _ in range(3))

    assert app.portal.call(hand_over, app.service.store, wait_for_three_pauses)
    wait_until(lambda: all(one._timer.cancelled() for one in started))
