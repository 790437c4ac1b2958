import json

import pytest
from click.testing import CliRunner

from regretless.cli.keys import keys
from regretless_client import Client, Forbidden, Unauthorized
from tests.clients.test_javascript import node
from tests.support.server import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("keys"), api_keys="operator", access_log=True) as running:
        yield running


def test_a_key_is_created_used_listed_and_revoked(server):
    def run(*arguments, key="operator"):
        runner = CliRunner(env={"REGRETLESS_API_KEY": key, "REGRETLESS_URL": server.url})
        return runner.invoke(keys, arguments, catch_exceptions=False)

    assert "no keys" in run("list").stdout
    (secret,) = run("create", "acme-*", "--access", "all", "--note", "A\x1b[2J").stdout.split()
    (entry,) = json.loads(run("list", "--json").stdout)
    row = [entry["id"], "acme-*", "all", entry["created_at"][:10], r"A\x1b[2J"]
    assert run("list").stdout.splitlines()[1].split() == row
    assert "REGRETLESS_API_KEYS" in run("list", key=secret).stderr
    with Client(server.url, api_key=secret) as client:
        assert client.session("acme-a", algorithm="perceptron").update([1], 1).counter.rounds == 1
        with pytest.raises(Forbidden):
            client.session("other")
        assert run("revoke", entry["id"]).exit_code == 0
        with pytest.raises(Unauthorized):
            client.session("acme-a")
    assert run("revoke", entry["id"]).exit_code == 1
    assert entry["id"] in next(line for line in server.log().splitlines() if "/update" in line)
    assert secret not in server.log()


def test_the_python_client_keeps_a_secret_out_of_its_repr(server):
    with Client(server.url, api_key="operator") as client:
        made = client.create_key("a", "read")
        assert made.key not in repr(made)
        assert client.revoke_key(made.id).note is None


def test_the_javascript_client_manages_keys(server):
    script = """
        import assert from "node:assert/strict";
        import { Client } from "regretless-client";
        const operator = new Client({ apiKey: "operator" });
        const { key, ...entry } = await operator.createKey({ sessions: "js-*", access: "read" });
        const scoped = new Client({ apiKey: key });
        assert.deepEqual(await operator.listKeys(), [entry]);
        await assert.rejects(scoped.session("other"), { status: 403 });
        assert.deepEqual(await operator.revokeKey(entry.id), entry);
        await assert.rejects(scoped.sessionsPage(), { status: 401 });
        console.log("done");
    """
    assert node("--input-type=module", "-e", script, REGRETLESS_URL=server.url) == "done\n"
