"""The client's retries, against a scripted transport and a clock that only sleeping moves."""

import asyncio
import copy
import io
import random
import socket

import httpx
import pytest

import regretless_client as rc
from regretless_client import _exchange, _sync

OK = {"name": "s", "algorithm": "perceptron", "count": 1, "counter": {"rounds": 1}}


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(_exchange, "time", clock)
    monkeypatch.setattr(_sync, "time", clock)
    monkeypatch.delenv("REGRETLESS_API_KEY", raising=False)
    return clock


class Script:
    """Answers each request with the next outcome, and with success once they run out."""

    def __init__(self, *outcomes):
        self.outcomes = list(outcomes)
        self.requests = []

    def __call__(self, request):
        self.requests.append(request)
        outcome = self.outcomes.pop(0) if self.outcomes else httpx.Response(200, json=OK)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def client(self, **options):
        return rc.Client("http://127.0.0.1:1", transport=httpx.MockTransport(self), **options)

    def session(self, **options):
        later, self.outcomes = self.outcomes, []
        session = self.client(**options).session("s")
        self.outcomes, self.requests = later, []
        return session

    @property
    def keys(self):
        return [request.headers.get("Idempotency-Key") for request in self.requests]


def problem(status, code, headers=None, **more):
    return httpx.Response(status, json={"code": code, "detail": "why", **more}, headers=headers)


def refused(times):
    return [httpx.ConnectError("refused")] * times


def test_a_write_keeps_one_key_through_every_passing_fault():
    script = Script(
        httpx.ConnectError("refused"),
        httpx.ReadTimeout("slow"),
        httpx.RemoteProtocolError("cut"),
        httpx.Response(502, text="<html>Bad Gateway</html>"),
        httpx.Response(504),
        problem(503, "storage_unavailable"),
        problem(429, "too_many_open_rounds"),
    )
    session = script.session()
    assert session.update([1], 1).counter.rounds == 1
    session.update([1], 1)
    first, second = script.keys[0], script.keys[-1]
    assert script.keys == [first] * 8 + [second]
    assert None not in (first, second) and first != second


def test_only_writes_without_an_id_need_a_key():
    script = Script()
    session = script.session()
    session.predict([1]), session.predict_batch([[1]]), session.model(), session.audit()
    session.update(id="a", y=1), session.reward("a", 1), session.pull(id="a")
    assert script.keys == [None] * 7
    script.requests.clear()
    session.pull(), session.reward(arm="a", reward=1), session.update_batch([[1]], [1])
    session.predict_batch([[1]], id=["a"]), session.cancel("a"), session.fork("b")
    session.change_arms(add=["b"]), session.send_batch("", "text/csv"), session.learn([([1], 1)])
    assert len(set(script.keys) - {None}) == 9


def test_retry_after_is_waited_out_unless_it_is_past_the_budget(clock):
    Script(problem(503, "overloaded", {"Retry-After": "7"})).session().pull()
    assert 7 <= clock.now <= 7.05
    script = Script(problem(429, "too_many_open_rounds", {"Retry-After": "3600"}))
    with pytest.raises(rc.TooManyRequests):
        script.session().pull()
    assert len(script.requests) == 1


def test_a_server_that_once_answered_gets_thirty_seconds(clock):
    script = Script(httpx.ReadError("reset"), *refused(100))
    with pytest.raises(rc.ConnectionFailed, match="may have been applied") as caught:
        script.session().pull()
    assert clock.now == pytest.approx(30)
    assert 18 <= len(script.requests) <= 38  # six short pauses, then 1 to 2 s each
    assert caught.value.idempotency_key == script.keys[0]


@pytest.mark.parametrize(("retry_for", "seconds"), [(None, 3), (0, 0), (45, 45)])
def test_a_server_that_never_answered_is_given_up_on_soon(clock, retry_for, seconds):
    with pytest.raises(rc.ConnectionFailed, match=r"127\.0\.0\.1:1.*check the URL"):
        Script(*refused(100)).client(retry_for=retry_for).session("s")
    assert clock.now == pytest.approx(seconds)


def test_retrying_leaves_the_callers_random_numbers_alone():
    before = random.getstate()
    Script(*refused(3)).session().pull()
    assert random.getstate() == before


@pytest.mark.parametrize(
    ("status", "code", "error"),
    [
        (422, "invalid_input", rc.InvalidInput),
        (401, "unauthorized", rc.Unauthorized),
        (409, "id_reused", rc.Conflict),
        (410, "round_expired", rc.Gone),
        (413, "over_limit", rc.OverLimit),
        (500, "internal", rc.APIError),
        (503, "session_damaged", rc.Unavailable),
    ],
)
def test_a_lasting_refusal_is_raised_at_once(status, code, error):
    script = Script(problem(status, code, row=4))
    with pytest.raises(error) as caught:
        script.session().pull()
    assert len(script.requests) == 1
    raised = copy.copy(caught.value)  # rebuilt as it is when it crosses to another process
    assert (raised.status, raised.code) == (status, code)
    assert (raised.row, str(raised)) == (4, f"why ({status} {code})")


@pytest.mark.parametrize(
    "reply",
    [
        httpx.Response(200, html="<p>Welcome"),
        httpx.Response(404, json={"detail": "Not Found"}),
        httpx.Response(301, headers={"Location": "/elsewhere"}),
    ],
)
def test_another_kind_of_server_is_named_as_such(reply):
    with pytest.raises(rc.UnexpectedReply, match="check the URL"):
        Script(reply).client().session("s")


def test_a_delete_whose_reply_was_lost_succeeds_but_not_one_of_nothing():
    Script(httpx.ReadError("reset"), problem(404, "unknown_session")).session().delete()
    with pytest.raises(rc.NotFound):
        Script(*refused(1), problem(404, "unknown_session")).session().delete()


def cut_download():
    def chunks():
        yield b'{"half of a long'
        raise httpx.ReadError("reset")

    return httpx.Response(200, content=chunks(), headers={"Content-Type": "application/json"})


def test_a_cut_download_starts_again():
    file = io.BytesIO()
    Script(cut_download(), httpx.Response(200, json={})).session().export(file)
    assert file.getvalue() == b"{}"


def test_a_failed_download_leaves_the_old_file(tmp_path):
    path = tmp_path / "s.json"
    path.write_text("old")
    with pytest.raises(rc.ConnectionFailed):
        Script(cut_download()).session(retry_for=0).export(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_the_async_shell_retries_too(monkeypatch):
    monkeypatch.setattr(_exchange, "_FIRST_PAUSE", 0.001)
    script = Script(httpx.Response(200, json=OK), *refused(1), problem(503, "overloaded"))

    async def pull():
        async with rc.AsyncClient(transport=httpx.MockTransport(script)) as client:
            return await (await client.session("s")).pull()

    assert asyncio.run(pull()).counter.rounds == 1
    assert script.keys[1:] == [script.keys[1]] * 3


def test_the_url_and_key_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("REGRETLESS_URL", "http://127.0.0.1:1/prefix/")
    monkeypatch.setenv("REGRETLESS_API_KEY", "sesame\n")
    script = Script()
    client = rc.Client(transport=httpx.MockTransport(script))
    client.session("s")
    assert script.requests[0].url == "http://127.0.0.1:1/prefix/v1/sessions/s"
    assert script.requests[0].headers["Authorization"] == "Bearer sesame"
    assert "sesame" not in repr(client)


@pytest.mark.parametrize("url", ["localhost:8000", "ftp://localhost", "http://", "http://a:b"])
def test_what_is_no_address_is_refused_at_once(url):
    with pytest.raises(ValueError, match="write it like"):
        rc.Client(url)


@pytest.mark.parametrize("outcome", [httpx.ReadTimeout("slow"), httpx.Response(504)])
@pytest.mark.parametrize("call", ["fork", "audit"])
def test_a_job_gets_an_hour_and_is_not_started_twice(call, outcome):
    script = Script(outcome)
    with pytest.raises(rc.RegretlessError, match="may still finish"):
        getattr(script.session(), call)()
    assert [request.extensions["timeout"]["read"] for request in script.requests] == [3600]


def test_an_id_stays_out_of_the_path():
    script = Script()
    script.session().cancel("../../victim")
    [request] = script.requests
    assert request.url.path == "/v1/sessions/s/rounds"
    assert request.url.params["id"] == "../../victim"


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_server_on_this_machine_is_not_called_through_a_proxy(shared_server, monkeypatch, scheme):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("no_proxy", "NO_PROXY", "http_proxy", "HTTP_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("all_proxy", f"{scheme}://127.0.0.1:{proxy.getsockname()[1]}")
        with rc.Client(shared_server.url, timeout=5, retry_for=0) as client:
            assert client.sessions_page(search="no such session").total == 0
