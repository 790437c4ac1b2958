"""The server as real HTTP clients meet it, well behaved or not."""

import asyncio
import json
import socket
import subprocess
import threading
import uuid
from http.client import HTTPResponse

import pytest

from regretless.server.api import incoming
from regretless.server.api.server import Server, listen
from tests.support import needs
from tests.support.traffic import wait_until

H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
# Only "c" may be drawn, so a lost body shows as another arm or id.
ROUND = [("pull", '{"id": "mine", "arms": ["c"]}'), ("reward", '{"id": "mine", "reward": 1}')]
JAVA = """
import java.net.URI;
import java.net.http.*;

class Post {
    public static void main(String[] given) throws Exception {
        var client = HttpClient.newHttpClient();
        for (int at = 0; at < given.length; at += 2) {
            var request = HttpRequest.newBuilder(URI.create(given[at]))
                .header("Content-Type", "application/json")
                .POST(HttpRequest.BodyPublishers.ofString(given[at + 1]));
            System.out.println(
                client.send(request.build(), HttpResponse.BodyHandlers.ofString()).body());
        }
    }
}
"""


@pytest.fixture
def path(shared_server):
    path = f"/v1/sessions/{uuid.uuid4().hex}"
    with shared_server.http() as http:
        http.put(path, json={"algorithm": "ucb1", "arms": ["a", "b", "c"]}).raise_for_status()
    return path


def assert_played(replies):
    pulled, rewarded = map(json.loads, replies)
    assert (pulled["id"], pulled["arm"]) == ("mine", "c")
    assert (rewarded["counter"]["rounds"], rewarded["counter"]["reward"]) == (1, 1)


@pytest.mark.slow
def test_java_at_its_defaults_plays_a_round(shared_server, path, tmp_path):
    needs.program("javac")  # a runtime alone cannot run a source file
    (tmp_path / "Post.java").write_text(JAVA)
    calls = [part for verb, body in ROUND for part in (f"{shared_server.url}{path}/{verb}", body)]
    command = [needs.program("java"), "-XX:TieredStopAtLevel=1", tmp_path / "Post.java", *calls]
    assert_played(subprocess.check_output(command).splitlines())


def test_curl_with_http2_plays_a_round(shared_server, path):
    curl = needs.program("curl")
    if b"HTTP2" not in subprocess.check_output([curl, "--version"]):
        needs.missing("curl has no HTTP/2")
    command = [curl, "--silent", "--noproxy", "*", "--http2", "-HContent-Type: application/json"]
    assert_played(
        subprocess.check_output([*command, "--data", body, f"{shared_server.url}{path}/{verb}"])
        for verb, body in ROUND
    )


def head(path, framing):
    start = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return start.encode() + H2C + framing + b"\r\n\r\n"


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("piece", [1, 10_000])
def test_an_offer_to_upgrade_loses_no_body_however_it_is_sent(shared_server, path, chunked, piece):
    replies = []
    with socket.create_connection(("127.0.0.1", shared_server.settings["port"]), 60) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        for verb, text in ROUND:
            body, framing = text.encode(), b"Content-Length: %d" % len(text)
            if chunked:
                body = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
                framing = b"Transfer-Encoding: chunked"
            request = head(f"{path}/{verb}", framing) + body
            for start in range(0, len(request), piece):
                connection.sendall(request[start : start + piece])
            response = HTTPResponse(connection)
            response.begin()
            replies.append(response.read())
    assert_played(replies)


def test_a_caller_that_waits_for_100_continue_gets_it_and_then_its_reply(shared_server, path):
    replies = []
    with socket.create_connection(("127.0.0.1", shared_server.settings["port"]), 60) as connection:
        for verb, text in ROUND:
            framing = b"Expect: 100-continue\r\nContent-Length: %d" % len(text)
            connection.sendall(head(f"{path}/{verb}", framing))
            assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
            connection.sendall(text.encode())
            response = HTTPResponse(connection)
            response.begin()
            replies.append(response.read())
    assert_played(replies)


def test_a_rounds_reply_arrives_whole_in_one_read(shared_server, path):
    with socket.create_connection(("127.0.0.1", shared_server.settings["port"]), 60) as connection:
        for opened in range(1, 21):
            connection.sendall(head(f"{path}/pull", b"Content-Length: 0"))
            _, _, body = connection.recv(10_000).partition(b"\r\n\r\n")
            assert json.loads(body)["counter"]["opened"] == opened


@pytest.mark.parametrize("route", ["pull", "pull/batch", "fork"])
def test_a_body_shorter_than_announced_is_not_acted_on(app, route):
    session = app.create("s", "ucb1", arms=2)
    reply = session.request("POST", route, content=b"", headers={"Content-Length": "30"})
    assert reply.json()["code"] == "malformed_body"
    (listed,) = app.ok("GET", "/v1/sessions")["sessions"]
    assert listed["counter"]["opened"] == 0


def test_a_caller_that_sends_no_body_is_timed_out(app, monkeypatch):
    async def nothing():
        yield await asyncio.Future()

    session = app.create("s", "ucb1", arms=2)
    monkeypatch.setattr(incoming, "SILENT_SECONDS", 0.01)
    assert "fell silent" in session.request("POST", "pull", content=nothing()).json()["detail"]


@pytest.mark.parametrize("sent", [b"", b"GET / HT", b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"])
@pytest.mark.slow
def test_a_connection_that_neither_sends_nor_reads_is_dropped(monkeypatch, sent):
    async def endless(scope, receive, send):
        if scope["type"] == "lifespan":
            await send({"type": f"{(await receive())['type']}.complete"})
            return
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": bytes(2**24), "more_body": True})
        await send({"type": "http.response.body"})

    async def no_exit(self, sockets):
        self.servers[0].close()

    monkeypatch.setattr(incoming, "SILENT_SECONDS", 0.3)
    monkeypatch.setattr(Server, "shutdown", no_exit)
    server = Server(endless, 0)
    with listen("127.0.0.1", 0) as listener:
        serving = threading.Thread(target=server.run, args=([listener],))
        serving.start()
        try:
            with socket.create_connection(listener.getsockname()) as connection:
                connection.sendall(sent)
                wait_until(lambda: server.server_state.connections)
                wait_until(lambda: not server.server_state.connections)
        finally:
            server.should_exit = True
            serving.join()


def test_connections_send_without_delay_on_any_event_loop():
    with listen("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        with accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="needs IPv6")
def test_listening_on_every_ipv6_address_takes_ipv4_too():
    with listen("::", 0) as listener:
        assert not listener.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY)


@pytest.mark.parametrize("route", ["/healthz", "/readyz"])
def test_health_routes_answer_head(app, route):
    assert app.request("HEAD", route).status_code == 200


def test_a_name_with_a_slash_reaches_no_route_of_another_session(app):
    app.create("p", "ucb1", arms=2)
    for method, path in (("GET", "p%2Fexport"), ("POST", "p%2fpull")):
        assert app.request(method, f"/v1/sessions/{path}").json()["code"] == "unknown_session"
