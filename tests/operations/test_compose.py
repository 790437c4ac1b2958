"""The compose files. Only the smoke test needs a Docker engine."""

import os
import re
import shutil
import subprocess
import uuid

import httpx
import pytest
import yaml

from regretless.server.settings import Settings
from tests.support import needs
from tests.support.postgres import free_port
from tests.support.traffic import wait_until

FILES = ["compose.yaml", "service/deploy/compose.yaml"]
DEPLOY = needs.ROOT / "service" / "deploy"


def working_compose(file):
    """`docker` may be there without its plugin."""
    for program in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(program[0]):
            version = subprocess.run([*program, "version"], capture_output=True, text=True)
            if version.returncode == 0:
                if file != FILES[0] and re.search(r"version v?(1\.|2\.1?\d\.)", version.stdout):
                    pytest.skip(f"{file} needs Compose 2.20 or later")
                return program
    return needs.missing("neither `docker compose` nor docker-compose works")


def composer(file, root=needs.ROOT, **environment):
    project = f"regretless-test-{uuid.uuid4().hex[:8]}"
    command = [*working_compose(file), "--project-name", project, "-f", file]
    environment |= {k: v for k, v in os.environ.items() if not k.startswith("REGRETLESS_")}
    return lambda *arguments: subprocess.check_output(
        [*command, *arguments], cwd=root, env=environment
    )


def test_a_server_is_given_every_setting_but_its_address():
    given = yaml.safe_load((DEPLOY / "server.yaml").read_text())["services"]["server"]
    names = Settings.model_fields.keys() - {"host", "port", "database"}
    assert given["environment"].keys() == {f"REGRETLESS_{name.upper()}" for name in names}


@pytest.mark.parametrize("path", [needs.ROOT / "compose.yaml", DEPLOY / "replicas.yaml"], ids=FILES)
def test_it_stays_on_loopback(path):
    services = yaml.safe_load(path.read_text())["services"].values()
    (published,) = (port for service in services for port in service.get("ports", ()))
    assert published.startswith("127.0.0.1:")


@pytest.mark.parametrize("file", FILES)
@pytest.mark.slow
def test_it_is_valid_keeps_its_data_and_reads_the_top_env_file(file, tmp_path):
    shutil.copytree(DEPLOY, tmp_path / "service" / "deploy")
    shutil.copy(needs.ROOT / "compose.yaml", tmp_path)
    (tmp_path / ".env").write_text("REGRETLESS_API_KEYS=k\nREGRETLESS_MAX_ARMS=5\n")
    config = yaml.safe_load(composer(file, tmp_path)("config"))
    assert config["volumes"]
    servers = [each["environment"] for each in config["services"].values() if "build" in each]
    assert servers
    for given in servers:
        assert (given["REGRETLESS_API_KEYS"], given["REGRETLESS_MAX_ARMS"]) == ("k", "5")
        assert given["REGRETLESS_ALLOWED_HOSTS"], "or any web page could reach it"


def test_the_password_of_an_existing_database_is_replaced(postgres):
    stored = "SELECT rolpassword FROM pg_authid WHERE rolname = 'regretless'"
    before = postgres.execute(stored)
    address = f"postgresql://regretless@127.0.0.1:{postgres.port}/postgres"
    subprocess.run(
        [
            needs.program("psql"),
            "-v",
            "ON_ERROR_STOP=1",
            "-f",
            DEPLOY / "set-password.sql",
            address,
        ],
        env=os.environ | {"POSTGRES_PASSWORD": "it's; $new"},
        check=True,
    )
    assert postgres.execute(stored) != before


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
