import pytest


@pytest.fixture
def new_database(request, tmp_path_factory):
    """`new_database(kind)` gives the address of one that does not exist yet, or is empty."""

    def make(kind):
        if kind == "postgres":
            return request.getfixturevalue("postgres").new_database()
        return str(tmp_path_factory.mktemp("database") / "regretless.db")

    return make


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, new_database):
    return new_database(request.param)
