import pytest

from tests.support.inprocess import App, Clock


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with App(tmp_path_factory.mktemp("history")) as app:
        yield app


@pytest.fixture(scope="module")
def running_on_postgres(tmp_path_factory, postgres):
    with App(tmp_path_factory.mktemp("history"), database=postgres.new_database()) as app:
        yield app


@pytest.fixture(params=["running", "running_on_postgres"], ids=["sqlite", "postgres"])
def both_databases(request):
    """Runs a test that uses `app` on PostgreSQL too."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def app(request):
    """An empty application. Emptying one is quicker than starting another."""
    which = "both_databases" if "both_databases" in request.fixturenames else "running"
    running = request.getfixturevalue(which)
    running.clock.now = Clock().now
    yield running
    for session in running.ok("GET", "/v1/sessions", params={"limit": 1000})["sessions"]:
        running.ok("DELETE", f"/v1/sessions/{session['name']}")
