import json

import pytest
from click.testing import CliRunner

from regretless.cli.sessions import sessions
from regretless_client import Client
from tests.support.server import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("sessions"), api_keys="a-key-for-this-test") as running:
        yield running


def run(url, *arguments, key="a-key-for-this-test"):
    runner = CliRunner(env={"REGRETLESS_API_KEY": key}, catch_exceptions=False)
    return runner.invoke(sessions, ["--url", url, *arguments])


def test_the_table_shows_each_counter(server):
    assert "no sessions" in run(server.url).stdout
    with Client(server.url, api_key="a-key-for-this-test") as client:
        client.session("spam", algorithm="perceptron").update([1, 2], 1)
        client.session("banner", algorithm="epsilon_greedy", arms=2).pull()
        # The one hypothesis that fits is found after at most log2(2) mistakes.
        client.session("halves", algorithm="halving", params={"hypotheses": [[0], [1]]})

    header, banner, halves, spam = (line.split() for line in run(server.url).stdout.splitlines())
    assert header == ["NAME", "ALGORITHM", "ROUNDS", "MISTAKES", "REGRET", "PENDING", "BOUND"]
    assert spam == ["spam", "perceptron", "1", "1", "-", "0", "-"]
    assert banner == ["banner", "epsilon_greedy", "0", "-", "about", "0", "1", "-"]
    assert " ".join(halves[-5:]) == "1 on model errors (proved)"
    listed = json.loads(run(server.url, "--json").stdout)
    assert [(s["name"], s["counter"]["opened"]) for s in listed] == [
        ("banner", 1),
        ("halves", 0),
        ("spam", 1),
    ]


def test_a_missing_key_is_explained(server):
    result = run(server.url, key="")
    assert result.exit_code == 1
    assert "REGRETLESS_API_KEY" in result.stderr


def test_a_bad_address_is_explained():
    result = run("not a url")
    assert result.exit_code == 1
    assert "not a server's address" in result.stderr
