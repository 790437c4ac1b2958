import gc
import re

import pytest
from hypothesis import HealthCheck, settings

from tests.support.inprocess import App
from tests.support.postgres import Postgres
from tests.support.server import Server

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    """Mark what runs in a browser or on PostgreSQL, be it through a fixture or a parameter."""
    case = item.callspec.id if hasattr(item, "callspec") else ""
    if {"browser", "postgres"} & set(item.fixturenames) or re.search(r"\bpostgres(ql)?\b", case):
        item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all that the imports made
    gc.set_threshold(10_000)


@pytest.fixture
def app(tmp_path):
    with App(tmp_path) as running:
        yield running


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """One real server for the tests that only need a URL. Give sessions names of their own."""
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    """One PostgreSQL server. Take a `new_database()`, and leave the server running."""
    with Postgres() as server:
        yield server
