"""The docs name all that the service offers, and their examples run."""

import json
import os
import re
import subprocess
import sys

import pytest

from regretless import errors
from regretless.cli.main import main
from regretless.learners.registry import ALGORITHMS
from regretless.server.api.app import create_app
from regretless.server.settings import Settings
from regretless.session.counter import COUNTER_KEYS
from tests.docs.printed import assert_as_claimed
from tests.support.needs import ROOT, program
from tests.support.server import Server

# The examples leave seeds out, as a user would. Their tests must not depend on luck.
SEEDING = """
import random
from regretless_client import Client

def seeded(client, *name, unseeded=Client.session, **fields):
    return unseeded(client, *name, **{"seed": 0} | fields if "algorithm" in fields else fields)

random.seed(0)
Client.session = seeded
"""
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text()


def blocks(path, language):
    return re.findall(rf"^```{language}\n(.*?)^```", path.read_text(), re.DOTALL | re.MULTILINE)


def each_page(pages):
    return pytest.mark.parametrize("path", pages, ids=lambda path: path.name)


def test_the_committed_openapi_file_is_current():
    assert json.loads(page("openapi.json")) == create_app(Settings()).openapi(), "run make openapi"


def test_every_route_is_documented():
    for path, operations in json.loads(page("openapi.json"))["paths"].items():
        for method in operations:
            route = re.sub(r"\w+/batch$", "{verb}/batch", path)
            assert f"`{method.upper()} {route}`" in page("api.md")


def test_every_error_code_and_counter_key_is_documented():
    problems = [p for p in vars(errors).values() if isinstance(p, type) and hasattr(p, "code")]
    codes = {problem.code for problem in problems if problem is not errors.Conflict}
    assert [name for name in (*codes, *COUNTER_KEYS) if f"`{name}`" not in page("api.md")] == []


def test_every_setting_is_documented():
    names = [f"REGRETLESS_{name.upper()}" for name in Settings.model_fields]
    assert [name for name in names if name not in page("operations.md")] == []


def test_every_algorithm_and_param_is_documented():
    for name, learner in ALGORITHMS.items():
        (text,) = [p.read_text() for p in PAGES if f"## `{name}`\n" in p.read_text()]
        for param in learner.params_model.model_fields:
            assert f"`{param}`" in text


def test_every_command_is_in_the_readme():
    for command in main.list_commands(None):
        assert f"regretless {command}" in PAGES[0].read_text()


@each_page(PAGES)
def test_links_lead_somewhere(path):
    prose = re.sub(r"```.*?```|\$\$.*?\$\$|`.*?`", "", path.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("docs")) as running:
        yield running


def run(server, folder, *command):
    *program_and_flags, text = command
    text = re.sub(r"(http://)?(127\.0\.0\.1|localhost):8000", server.url, text)
    environment = os.environ | {"REGRETLESS_URL": server.url}
    done = subprocess.run(
        [*program_and_flags, text], cwd=folder, env=environment, capture_output=True, text=True
    )
    with server.http() as http:
        for session in http.get("/v1/sessions").json()["sessions"]:
            http.delete(f"/v1/sessions/{session['name']}")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@each_page([path for path in PAGES if blocks(path, "python")])
@pytest.mark.slow
def test_python_examples_run(path, server, tmp_path):
    script = "\n".join([SEEDING, *blocks(path, "python")])
    printed = run(server, tmp_path, sys.executable, "-c", script)
    assert_as_claimed(path.name, printed)


@pytest.mark.slow
def test_the_kafka_guide_counts_repeated_messages_once_and_keeps_bad_ones(server, tmp_path):
    path = ROOT / "docs" / "guides" / "kafka.md"
    (messages,), (feed, resend) = blocks(path, "json"), blocks(path, "sh")
    new_label = '{"verb": "update", "id": "pay-82", "x": {"amount": 2}, "y": 2}\n'
    (tmp_path / "topic").write_text(messages + new_label + messages)
    script = f"""set -e -o pipefail
        curl() {{ {program("curl")} --silent --fail-with-body "$@"; echo; }}
        jq() {{ {program("jq")} "$@"; }}
        kcat() {{ cat topic; }}
        regretless() {{ {sys.executable} -m regretless "$@" --json; }}
        {feed}
        curl -X PATCH localhost:8000/v1/sessions/fraud --json '{{"labels": [2]}}'
        {resend}"""
    printed = run(server, tmp_path, program("bash"), "-c", script)
    _, fed, _, resent = map(json.loads, printed.splitlines())
    assert (fed["opened"], fed["rounds"], resent["rounds"]) == (1, 1, 2)


@pytest.mark.parametrize(
    ("path", "rounds"), [(PAGES[0], 2), (ROOT / "docs" / "api.md", 3)], ids=["README", "api"]
)
def test_curl_examples_run(path, rounds, server, tmp_path):
    examples = [block for block in blocks(path, "sh") if block.startswith("curl")]
    assert examples
    strict = f'set -e; curl() {{ {program("curl")} --silent --fail-with-body "$@"; echo; }}\n'
    printed = run(server, tmp_path, program("bash"), "-c", strict + "\n".join(examples))
    replies = list(map(json.loads, printed.splitlines()))
    assert len(replies) == "".join(examples).count("curl ")
    assert replies[-1]["counter"]["rounds"] == rounds
