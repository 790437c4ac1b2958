import pytest

from regretless.experiments.lab import Lab
from regretless_client import Client


@pytest.fixture(scope="session")
def lab(shared_server):
    with Client(shared_server.url, timeout=180) as client:
        yield Lab(client)
