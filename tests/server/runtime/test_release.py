"""A model's memory is freed when its session leaves, without waiting for the cycle collector."""

import gc
import weakref

import pytest

from regretless.learners.registry import ALGORITHMS
from regretless.server.history.fork.draft import Draft
from regretless.session.base import Session
from tests.support.cases import each_case, play, script
from tests.support.traffic import wait_until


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


def audit(session, case):
    """An algorithm with a comparator is audited, and any other is refused for that reason."""
    if ALGORITHMS[case.algorithm].audit is None:
        assert "has no best fixed comparator" in session.refusal("audit")["detail"]
    else:
        session.post("audit")


@each_case()
@pytest.mark.slow
def test_only_the_sessions_that_exist_stay_in_memory(app, learners, case):
    session = case.create(app, "s")
    play(session, script(case, 12))
    copy, imports = "/v1/sessions/copy", "/v1/sessions/import?name=copy"
    steps = {
        "fork": lambda: (
            session.post("fork", name="copy"),
            app.request("DELETE", copy).raise_for_status(),
        ),
        "replace": lambda: session.post("fork", replace=True),
        "promote": lambda: (
            session.post("fork", name="copy", follow=True),
            session.post("promote", session="copy"),
            app.request("DELETE", copy).raise_for_status(),
        ),
        "import": lambda: (
            app.ok("POST", imports, json=session.get("export")),
            app.request("DELETE", copy).raise_for_status(),
        ),
        "audit": lambda: audit(session, case),
        "erase": lambda: session.post("erase", where={"colour": "red"}),
        "refusal": lambda: session.refusal(case.verbs[1], id="unknown"),
    }
    for name, step in steps.items():
        step()
        assert session.counter["rounds"] > 0
        # A worker may still hold the arguments of a job that has just ended.
        wait_until(lambda: len(learners) == 1, f"the release after {name}", seconds=2)
    app.forget_memory()
    wait_until(lambda: len(learners) == 0, "the last release", seconds=2)


def test_a_call_that_runs_out_of_memory_gives_back_what_it_took(app, learners, monkeypatch):
    session = app.create("s", "perceptron")
    session.post("update", x=[1], y=1)

    def exhausted(_):
        raise MemoryError

    monkeypatch.setattr(Draft, "_record", exhausted)
    # The error is raised again after the reply, for the server to log.
    monkeypatch.setattr(app.transport, "raise_app_exceptions", False)
    assert session.refusal("fork", name="copy")["status"] == 503
    assert app.request("GET", "/v1/sessions/copy").status_code == 404
    wait_until(lambda: len(learners) == 1, "the release", seconds=5)
