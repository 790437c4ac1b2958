"""Two real replicas on a PostgreSQL of their own, which these tests stop and freeze."""

import asyncio
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.parse import quote

import httpx
import pytest

from regretless.server.runtime.sweeper import Sweeper
from regretless.server.store import keys
from tests.support import needs
from tests.support.holding import held_batches
from tests.support.inprocess import App, Clock
from tests.support.postgres import Postgres, free_port
from tests.support.server import Server
from tests.support.traffic import PLAIN, Traffic, metric, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def database():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture(scope="module")
def replicas(database, tmp_path_factory):
    """They start at the same moment on an empty database, so both find a migration to run."""
    settings = {"database": database.new_database(), "database_timeout_seconds": 3}
    pair = [Server(tmp_path_factory.mktemp("replica"), **settings) for _ in range(2)]
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        yield list(pool.map(stack.enter_context, pair))


@pytest.fixture
def pair(replicas):
    with replicas[0].http() as one, replicas[1].http() as other:
        yield one, other


def ok(response):
    assert response.is_success, response.text
    return response.json()


def test_800_updates_with_no_affinity_count_as_800(pair):
    def send(client):
        update = {"x": [1], "y": 1}
        replies = (pair[(client + n) % 2].post(f"{path}/update", json=update) for n in range(100))
        return [ok(reply)["counter"]["rounds"] for reply in replies]

    def total(name):
        return sum(metric(http.get("/metrics").text, f"regretless_{name}_total") for http in pair)

    path, loads_before = "/v1/sessions/crowd", total("session_loads")
    ok(pair[0].put(path, json={"algorithm": "perceptron"}))
    with ThreadPoolExecutor(8) as pool:
        numbers = [number for seen in pool.map(send, range(8)) for number in seen]
    assert sorted(numbers) == list(range(1, 801))
    assert [ok(http.get(path))["counter"]["rounds"] for http in pair] == [800, 800]
    assert total("turns") > 0
    assert total("session_loads") - loads_before < 10, "a turn replays only what it missed"


def test_a_pull_on_one_is_rewarded_on_the_other_and_seeds_hold(pair, app):
    spec = {"algorithm": "epsilon_greedy", "arms": 3, "seed": 7}
    path, alone = "/v1/sessions/banner", app.create("banner", **spec)
    ok(pair[0].put(path, json=spec))
    for n in range(30):
        pull = ok(pair[n % 2].post(f"{path}/pull", json={"id": n}))
        assert pull == alone.post("pull", id=n)
        reward = {"id": n, "reward": pull["arm"] / 2}
        settled = ok(pair[1 - n % 2].post(f"{path}/reward", json=reward))
        assert settled == alone.post("reward", **reward)


def test_one_reward_sent_to_both_at_once_counts_once(pair):
    path = "/v1/sessions/echo"
    ok(pair[0].put(path, json={"algorithm": "ucb1", "arms": 2}))

    def from_all(verb, fields):
        sent = pool.map(lambda n: ok(pair[n % 2].post(f"{path}/{verb}", json=fields)), range(6))
        first, *rest = sent
        assert rest == [first] * 5
        return first

    with ThreadPoolExecutor(6) as pool:
        for n in range(10):
            from_all("pull", {"id": n})
            assert from_all("reward", {"id": n, "reward": 1})["counter"]["rounds"] == n + 1


def test_reads_see_the_other_replica_also_after_delete_and_recreate(pair):
    writer, reader = pair
    path = "/v1/sessions/phoenix"
    for weight in (1.0, 2.0, 3.0):  # each life ends at the same place in its log
        ok(writer.put(path, json={"algorithm": "perceptron"}))
        ok(writer.post(f"{path}/update", json={"x": [weight, 0], "y": 1}))
        assert ok(reader.get(f"{path}/model"))["weights"] == [weight, 0]
        ok(writer.post(f"{path}/update", json={"x": [0, 5], "y": 1}))
        assert ok(reader.post(f"{path}/predict", json={"x": [1, 1]}))["score"] == weight + 5
        ok(writer.delete(path))
    assert reader.get(path).status_code == 404
    ok(writer.put(path, json={"algorithm": "ucb1", "arms": 2}))
    assert ok(reader.post(f"{path}/pull"))["counter"]["opened"] == 1


def test_a_busy_replica_starves_neither_the_reads_nor_the_writes_of_another(replicas, pair):
    path = "/v1/sessions/busy"
    with Traffic([replicas[0].url], "busy") as traffic:
        for n in range(10):
            acknowledged = len(traffic.acknowledged)
            assert ok(pair[1].get(path))["counter"]["rounds"] >= acknowledged
            reply = ok(pair[1].post(f"{path}/update", json={"x": {f"late{n}": 1}, "y": 1}))
            traffic.acknowledged[f"late{n}"] = reply["counter"]["rounds"]
    assert traffic.failures == 0
    traffic.assert_each_counted_once(replicas[1].url)


def test_postgresql_restarts_and_crashes_under_load(database, replicas, pair):
    with Traffic([replica.url for replica in replicas], "restarted") as traffic:
        for stop in (database.stop, database.crash):
            stop()
            wait_until(lambda: pair[0].get("/readyz").status_code == 503)
            assert pair[0].get("/healthz").status_code == 200
            database.start()
            traffic.advance()
    assert traffic.failures > 0
    assert [http.get("/readyz").status_code for http in pair] == [200, 200]
    for replica in replicas:
        traffic.assert_each_counted_once(replica.url)


def test_a_restart_while_idle_fails_no_call(database, pair):
    ok(pair[0].put("/v1/sessions/idle", json={"algorithm": "perceptron"}))
    database.restart()
    ok(pair[0].post("/v1/sessions/idle/update", json={"x": [1], "y": 1}))


@contextmanager
def frozen(*process_ids):
    for process_id in process_ids:
        os.kill(process_id, signal.SIGSTOP)
    try:
        yield
    finally:
        for process_id in process_ids:
            os.kill(process_id, signal.SIGCONT)


def test_a_frozen_postgresql_gives_503s_and_service_resumes(database, replicas):
    ours = "SELECT pid FROM pg_stat_activity WHERE application_name = 'regretless'"
    with Traffic([replica.url for replica in replicas], "frozen") as traffic:
        with frozen(database.process.pid, *(pid for (pid,) in database.execute(ours))):
            wait_until(lambda: traffic.failures >= 8)
        traffic.advance()
    traffic.assert_each_counted_once(replicas[0].url)


@contextmanager
def nginx(folder, replicas, prefix=""):
    """The shipped configuration, with only its addresses changed."""
    program, port = needs.program("nginx", "/usr/sbin"), free_port()
    shipped = (needs.ROOT / "service/deploy/nginx.conf").read_text()
    shipped = shipped.replace("listen 8000", f"listen 127.0.0.1:{port}")
    shipped = shipped.replace("    ~^", f"    ~^{prefix}")
    for number, replica in enumerate(replicas, 1):
        shipped = shipped.replace(f"replica-{number}:8000", replica.url.removeprefix("http://"))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    main = f"daemon off; pid nginx.pid; events {{}} http {{ access_log off; {scratch}\n{shipped}}}"
    (folder / "nginx.conf").write_text(main)
    url = f"http://127.0.0.1:{port}{prefix}"

    def answers():
        try:
            return httpx.get(f"{url}/healthz", **PLAIN).is_success
        except httpx.TransportError:
            assert process.poll() is None, (folder / "error.log").read_text()
            return False

    command = [program, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]
    with subprocess.Popen(command) as process:
        try:
            wait_until(answers)
            yield url
        finally:
            process.terminate()


def test_nginx_keeps_a_session_on_one_replica(replicas, pair, tmp_path):
    def updates():
        pages = [http.get("/metrics").text for http in pair]
        return [metric(page, "regretless_requests_total", route="update") for page in pages]

    homes = set()
    with nginx(tmp_path, replicas) as url, httpx.Client(base_url=url, **PLAIN) as http:
        for n in range(24):
            path, before = f"/v1/sessions/hashed-{n}", updates()
            ok(http.put(path, json={"algorithm": "perceptron"}, headers={"Origin": url}))
            for _ in range(3):
                ok(http.post(f"{path}/update", json={"x": [1], "y": 1}))
            homes.add(tuple(now - then for now, then in zip(updates(), before, strict=True)))
        large = {"x": [[0.123456789]] * 100_000, "y": [1] * 100_000}  # over nginx's own 1 MiB
        assert ok(http.post(f"{path}/update/batch?rows=false", json=large))["count"] == 100_000
        ok(http.post(f"{path}/predict", json={"id": "a//b/../c d", "x": [1]}))
        assert ok(http.delete(f"{path}/rounds/a%2F%2Fb%2F..%2Fc%20d"))["status"] == "cancelled"
        assert http.get(path, headers={"Host": "rebound.example"}).status_code == 403
    assert homes == {(3, 0), (0, 3)}


def test_under_a_path_prefix_an_id_reaches_only_its_own_round(replicas, tmp_path):
    ids = ["../../victim", "https://example.com/a//b?c"]
    with nginx(tmp_path, replicas, "/ml") as url, httpx.Client(**PLAIN) as http:
        path = f"{url}/v1/sessions/prefixed"
        for each in (path, f"{url}/v1/sessions/victim"):
            ok(http.put(each, json={"algorithm": "ucb1", "arms": 2}))
        ok(http.post(f"{path}/pull/batch?rows=false", json={"id": ids}))
        for round_id in ids:
            assert ok(http.delete(f"{path}/rounds/{quote(round_id, safe='')}"))["id"] == round_id
        ok(http.get(f"{url}/v1/sessions/victim"))
        assert http.get(url.removesuffix("/ml") + "/healthz").status_code == 404


def test_a_long_batch_is_not_redone_for_another_replicas_deadlines(database, tmp_path, monkeypatch):
    monkeypatch.setattr(Sweeper, "run_forever", lambda _: asyncio.Event().wait())
    settings = {"database": database.new_database(), "clock": Clock()}
    with App(tmp_path, **settings) as home, App(tmp_path, **settings) as idle:
        session = home.create("s", "perceptron", feedback={"wait_seconds": 10})
        session.post("predict", id="open", x=[1])
        with held_batches(monkeypatch, home, [session]) as batches:
            home.clock.now += 60
            idle.portal.call(Sweeper(idle.service).pass_deadlines)
        assert batches[0].result()["counter"]["rounds"] == 1
        assert (home.service.conflicts, idle.service.loads) == (0, 0)


def test_replicas_are_killed_under_load(replicas, tmp_path):
    """Clients call each directly and through nginx. It comes last, as it leaves none running."""
    with nginx(tmp_path, replicas) as url:
        with Traffic([url, *(replica.url for replica in replicas)], "killed") as traffic:
            replicas[0].kill()
            traffic.advance()
            replicas[0].start()
            traffic.advance()
            replicas[1].kill()
            traffic.advance()
        # nginx leaves a replica alone for its fail_timeout, which may outlast the restart.
        wait_until(lambda: httpx.get(f"{url}/readyz", **PLAIN).is_success)
        traffic.assert_each_counted_once(url)
        replicas[0].kill()
        reply = httpx.post(f"{url}/v1/sessions/killed/update", json={}, **PLAIN)
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.json()["code"] == "storage_unavailable"


def test_a_key_works_at_once_on_every_replica_and_is_soon_revoked_there(database, tmp_path):
    operator = {"Authorization": "Bearer operator"}
    settings = {"database": database.new_database(), "api_keys": "operator"}
    with App(tmp_path, **settings) as one, App(tmp_path, **settings) as other:
        for name in ("a_1", "A_1", "ab"):
            one.ok("PUT", f"/v1/sessions/{name}", json={"algorithm": "ridge"}, headers=operator)
        fields = {"sessions": "a_*", "access": "read"}
        revoked, kept = (one.ok("POST", "/v1/keys", json=fields, headers=operator) for _ in "12")

        def listing(key):
            headers = {"Authorization": f"Bearer {key['key']}"}
            return other.request("GET", "/v1/sessions", headers=headers)

        assert listing(revoked).json()["total"] == listing(kept).json()["total"] == 1
        one.ok("DELETE", f"/v1/keys/{revoked['id']}", headers=operator | {"Idempotency-Key": "k"})
        time.sleep(keys.TRUSTED_SECONDS)
        assert (listing(revoked).status_code, listing(kept).status_code) == (401, 200)
        (listed,) = other.ok("GET", "/v1/keys", headers=operator)["keys"]
        assert listed["id"] == kept["id"]
