import pytest

from tests.support.inprocess import App, Clock


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with App(tmp_path_factory.mktemp("history")) as app:
        yield app


@pytest.fixture
def app(running):
    """An empty application. Emptying one is quicker than starting another."""
    running.clock.now = Clock().now
    yield running
    for session in running.ok("GET", "/v1/sessions", params={"limit": 1000})["sessions"]:
        running.ok("DELETE", f"/v1/sessions/{session['name']}")
