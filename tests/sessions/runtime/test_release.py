"""A model's memory is freed when its session leaves, without waiting for the cycle collector."""

import gc
import time
import weakref

import pytest

from regretless.sessions.state.session import Session
from tests.support.cases import each_case, play, script


@pytest.fixture
def learners(monkeypatch):
    """Those of all the sessions made in the test that are still in memory."""
    alive, init = weakref.WeakSet(), Session.__init__

    def recording(self, *arguments):
        init(self, *arguments)
        alive.add(self.learner)

    monkeypatch.setattr(Session, "__init__", recording)
    gc.disable()
    yield alive
    gc.enable()


def settles_at(count, learners):
    """A worker may still hold the arguments of a job that has just ended."""
    for _ in range(200):
        if len(learners) == count:
            break
        time.sleep(0.01)
    return len(learners) == count


@each_case()
@pytest.mark.slow
def test_only_the_sessions_that_exist_stay_in_memory(app, learners, case):
    session = case.create(app, "s")
    play(session, script(case, 12))
    copy, imports = "/v1/sessions/copy", "/v1/sessions/import?name=copy"
    steps = {
        "fork": lambda: (session.post("fork", name="copy"), app.request("DELETE", copy)),
        "replace": lambda: session.post("fork", replace=True),
        "promote": lambda: (
            session.post("fork", name="copy", follow=True),
            session.post("promote", session="copy"),
            app.request("DELETE", copy),
        ),
        "import": lambda: (
            app.ok("POST", imports, json=session.get("export")),
            app.request("DELETE", copy),
        ),
        "audit": lambda: session.request("POST", "audit"),
        "erase": lambda: session.request("POST", "erase", json={"where": {"colour": "red"}}),
        "refusal": lambda: session.refusal(case.verbs[1], id="unknown"),
    }
    for name, step in steps.items():
        step()
        assert session.counter["rounds"] > 0
        assert settles_at(1, learners), name
    app.forget_memory()
    assert settles_at(0, learners)
