"""Long work that lasts exactly as long as a test wants."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from regretless.learners.registry import ALGORITHMS
from tests.support.traffic import wait_until

HELD = 424242.0  # a perceptron does not finish learning this feature value until it is let go


def hold_perceptrons(monkeypatch):
    """Returns the event that lets them go, and the list of the threads that were held."""
    perceptron, release, held = ALGORITHMS["perceptron"], threading.Event(), []
    learn = perceptron.learn

    def slowly(self, lesson):
        if HELD in lesson.rows.values:
            held.append(threading.current_thread().name)
            assert release.wait(60)
        return learn(self, lesson)

    monkeypatch.setattr(perceptron, "learn", slowly)
    monkeypatch.setattr(perceptron, "seconds_per_round", lambda _: 60.0)
    return release, held


def hold_for_good():
    """For a server's own process."""
    hold_perceptrons(pytest.MonkeyPatch())


@contextmanager
def held_batches(monkeypatch, app, sessions, width=1):
    """Gives the futures of one long batch to each of these perceptron sessions."""
    with monkeypatch.context() as patching, ThreadPoolExecutor(len(sessions)) as pool:
        release, held = hold_perceptrons(patching)
        rounds = {"x": [[HELD] * width], "y": [1]}
        batches = [pool.submit(session.post, "update/batch", **rounds) for session in sessions]
        try:
            wait_until(
                lambda: held and all(app.service.cache.entry(s.name).users for s in sessions)
            )
            yield batches
        finally:
            release.set()
