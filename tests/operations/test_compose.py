"""The compose files. Only the smoke test needs a Docker engine."""

import os
import shutil
import subprocess
import uuid

import httpx
import pytest
import yaml

from regretless.settings import Settings
from tests.support import needs
from tests.support.postgres import free_port
from tests.support.traffic import wait_until

FILES = ["compose.yaml", "service/deploy/compose.yaml"]


def composer(file, **environment):
    standalone = shutil.which("docker-compose")
    program = [standalone] if standalone else [needs.program("docker"), "compose"]
    command = [*program, "--project-name", f"regretless-test-{uuid.uuid4().hex[:8]}", "-f", file]
    environment |= {k: v for k, v in os.environ.items() if not k.startswith("REGRETLESS_")}
    return lambda *arguments: subprocess.check_output(
        [*command, *arguments], cwd=needs.ROOT, env=environment
    )


@pytest.mark.parametrize("file", FILES)
def test_it_is_valid_keeps_its_data_and_stays_on_loopback(file):
    assert yaml.safe_load(composer(file)("config"))["volumes"]
    services = yaml.safe_load((needs.ROOT / file).read_text())["services"].values()
    (published,) = (port for service in services for port in service.get("ports", ()))
    assert published.startswith("127.0.0.1:")
    known = {f"REGRETLESS_{name.upper()}" for name in Settings.model_fields} | {"PGPASSWORD"}
    for environment in (service["environment"] for service in services if "build" in service):
        assert environment.keys() <= known
        assert environment["REGRETLESS_ALLOWED_HOSTS"], "or any web page could reach it"


@pytest.mark.parametrize("file", FILES)
def test_up_learns_and_keeps_it_across_down(file):
    if not os.environ.get("REGRETLESS_TEST_DOCKER"):
        pytest.skip("it builds images: set REGRETLESS_TEST_DOCKER=1 where a Docker engine runs")
    port = free_port()
    compose = composer(file, REGRETLESS_PORT=str(port))

    def is_ready():
        try:
            return http.get("/readyz").is_success
        except httpx.TransportError:
            return False

    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http:
        try:
            for rounds in (1, 2):
                compose("up", "--build", "--detach")
                wait_until(is_ready)
                http.put("/v1/sessions/s", json={"algorithm": "perceptron"}).raise_for_status()
                reply = http.post("/v1/sessions/s/update", json={"x": [1], "y": 1})
                assert reply.json()["counter"]["rounds"] == rounds
                assert http.get("/v1/sessions", headers={"Host": "a.example"}).status_code == 403
                compose("down")
        finally:
            compose("down", "--volumes", "--rmi", "local")
