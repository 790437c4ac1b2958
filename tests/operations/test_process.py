"""One real server as an operator meets it: its log, its metrics, its disk and its signals."""

import json
import resource
import signal
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from click.testing import CliRunner

from regretless.cli.main import main
from regretless.server.runtime.recovery import DISAGREEMENTS
from regretless.server.store.database import open_engine
from regretless.server.store.records import CannotOpen
from tests.support.holding import HELD, hold_for_good
from tests.support.inprocess import App
from tests.support.server import Server
from tests.support.traffic import Traffic, metric, wait_until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("process")) as running:
        yield running


def test_metrics_count_what_happened_under_labels_that_callers_cannot_choose(app):
    session = app.create("private-name", "perceptron")
    session.post("update/batch", x=[[1], [2], [3]], y=[1, 1, 1])
    for _ in range(2):
        session.post("update", id="repeated", x=[1], y=1)
    session.refusal("update", x=[1], y=7)
    session.get("model")
    for n in range(5):
        app.request(f"PRIVATE{n}", f"/private-{n}")
    page = app.request("GET", "/metrics").text
    assert "private" not in page.lower()
    for route, status, count in [
        ("update", "200", 2),
        ("update", "422", 1),
        ("update_batch", "200", 1),
        ("get_model", "200", 1),
        ("other", "404", 5),
    ]:
        assert metric(page, "regretless_requests_total", route=route, status=status) == count
    assert metric(page, "regretless_request_seconds_count", route="update") == 3
    assert metric(page, "regretless_rounds_total") == 4
    assert metric(page, "regretless_commits_total") == 3
    assert metric(page, "regretless_resident_sessions") == 1


@pytest.mark.slow
def test_a_backup_under_load_restores_whole(server, tmp_path):
    command = ["backup", str(tmp_path / "regretless.db"), "--database", server.settings["database"]]
    with Traffic([server.url], "copied") as traffic:
        before = len(traffic.acknowledged)
        result = CliRunner().invoke(main, list(map(str, command)))
        assert result.exit_code == 0, result.output
        traffic.advance()
    assert traffic.failures == 0
    assert [path.name for path in tmp_path.iterdir()] == ["regretless.db"]
    with App(tmp_path) as restored:
        model = restored.ok("GET", "/v1/sessions/copied/model")
        rounds = model["counter"]["rounds"]
        kept = [name for name, number in traffic.acknowledged.items() if number <= rounds]
        assert before <= rounds == len(kept)
        assert model["weights"] == dict.fromkeys(kept, 1)
        for name, total in ((kept[0], traffic.acknowledged[kept[0]]), ("new", rounds + 1)):
            update = {"id": name, "x": {name: 1}, "y": 1}
            reply = restored.ok("POST", "/v1/sessions/copied/update", json=update)
            assert reply["counter"]["rounds"] == total


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_gives_503s_until_there_is_room(server):
    """The kernel refuses to let the server's files grow, as it does when the disk is full."""

    def limit_files(nbytes):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (nbytes, -1))

    with server.http() as http:
        with Traffic([server.url], "full") as traffic:
            limit_files(0)
            try:
                wait_until(lambda: traffic.failures > 20)
                assert http.get("/readyz").status_code == 503
                rounds = http.get("/v1/sessions").json()["sessions"][-1]["counter"]["rounds"]
                assert rounds == len(traffic.acknowledged)
            finally:
                limit_files(-1)
            traffic.advance()
        traffic.assert_each_counted_once(server.url)
        limit_files(0)
        wait_until(lambda: http.get("/readyz").status_code == 503)
        limit_files(-1)
        assert http.get("/readyz").status_code == 200, "it must mend with no other traffic"


def test_a_second_server_is_refused_until_the_first_is_dead(server, tmp_path):
    alias = tmp_path / "alias.db"
    alias.symlink_to(server.settings["database"])
    with pytest.raises(CannotOpen, match="in use by another Regretless server"):
        open_engine(str(alias))
    server.kill()
    open_engine(str(alias)).dispose()


def test_sigterm_drains_snapshots_and_exits_0_and_no_key_is_logged(tmp_path):
    body = b'{"x": [1], "y": 1}'
    head = (
        b"POST /v1/sessions/s/update HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer s3cret\r\n"
        b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body)
    )
    with Server(tmp_path, api_keys="s3cret", access_log=True) as server:
        address = "127.0.0.1", server.settings["port"]

        def has_stopped_listening():
            with socket.socket() as probe:
                return probe.connect_ex(address) != 0

        with server.http(headers={"Authorization": "Bearer s3cret"}) as http:
            http.put("/v1/sessions/s", json={"algorithm": "perceptron"}).raise_for_status()
            http.get("/v1/sessions?key=s3cret", headers={"Authorization": "Bearer s3cret2"})
            slow = socket.create_connection(address)
            slow.sendall(head + body[:5])
            under_way = "regretless_requests_under_way"
            wait_until(lambda: metric(http.get("/metrics").text, under_way) == 2)
        with slow:
            server.process.send_signal(signal.SIGTERM)
            wait_until(has_stopped_listening)
            slow.sendall(body[5:])
            assert slow.recv(1000).startswith(b"HTTP/1.1 200")
        assert server.process.wait(60) == 0
    with closing(sqlite3.connect(tmp_path / "regretless.db")) as database:
        latest = "SELECT rounds FROM snapshots JOIN sessions USING (incarnation) WHERE seq = head"
        assert database.execute(latest).fetchall() == [(1,)]
    assert "s3cret" not in server.log()
    entries = list(map(json.loads, server.log().splitlines()[1:]))
    assert entries[-1]["message"] == "Stopped"
    logged = {(entry.get("path"), entry.get("status")) for entry in entries}
    assert {("/v1/sessions", 401), ("/v1/sessions/s/update", 200)} <= logged


@pytest.mark.slow
def test_a_drain_ends_on_time_with_503s(tmp_path):
    """The server's worker thread never finishes, and one caller never sends its body."""
    with (
        Server(tmp_path, prepare=hold_for_good, drain_seconds=0) as server,
        server.http() as http,
        ThreadPoolExecutor() as pool,
        socket.create_connection(("127.0.0.1", server.settings["port"])) as silent,
    ):
        http.put("/v1/sessions/s", json={"algorithm": "perceptron"}).raise_for_status()
        silent.sendall(b"POST /v1/sessions HTTP/1.1\r\nContent-Length: 9\r\n\r\n")
        held = pool.submit(http.post, "/v1/sessions/s/update", json={"x": [HELD], "y": 1})
        wait_until(lambda: metric(http.get("/metrics").text, "regretless_requests_under_way") == 3)
        server.process.send_signal(signal.SIGTERM)
        assert (held.result().status_code, held.result().headers["retry-after"]) == (503, "1")
        assert silent.recv(100).startswith(b"HTTP/1.1 503")
        assert server.process.wait(25) == 0


def test_a_replay_that_disagrees_is_counted(app, monkeypatch):
    monkeypatch.setitem(DISAGREEMENTS, "perceptron", DISAGREEMENTS["perceptron"] + 1)
    page = app.request("GET", "/metrics").text
    assert metric(page, "regretless_replay_disagreements_total") == DISAGREEMENTS.total() > 0
