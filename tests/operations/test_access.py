import re

import pytest
from click.testing import CliRunner

from regretless.cli.main import main
from tests.support.inprocess import App

FULL, READ = {"Authorization": "Bearer full-2"}, {"Authorization": "bearer reading"}
PATH = "/v1/sessions/s"


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    keys = {"api_keys": "full-1, full-2,", "read_keys": "reading,full-2"}
    with App(tmp_path_factory.mktemp("keyed"), **keys) as app:
        app.ok("PUT", PATH, json={"algorithm": "perceptron"}, headers=FULL)
        app.ok("POST", f"{PATH}/update", json={"x": [1], "y": 1}, headers=FULL)
        yield app


def operations(app):
    for path, methods in app.asgi.openapi()["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), re.sub("{.*?}", "s", path), operation


def test_every_route_needs_a_key_unless_openapi_says_otherwise(keyed):
    public = set()
    for method, path, operation in operations(keyed):
        reply = keyed.request(method, path)
        if operation.get("security") == []:
            public.add(path)
            assert reply.status_code == 200
        else:
            assert (reply.status_code, reply.json()["code"]) == (401, "unauthorized"), path
            assert reply.headers["www-authenticate"] == "Bearer"
    assert public == {"/healthz", "/readyz"}
    for path in ("/", "/docs", "/static/app.js"):
        assert keyed.request("GET", path).status_code == 200
    for path in ("/openapi.json", "/nowhere", "/healthz/", "//v1/sessions"):
        assert keyed.request("GET", f"http://127.0.0.1{path}").status_code == 401
    assert keyed.request("GET", "/static/%2e%2e/v1/sessions").status_code == 404


@pytest.mark.parametrize(
    "header",
    [
        b"",
        b"Bearer",
        b"Bearer ",
        b"Bearer full",
        b"Bearer full-12",
        b"Basic full-1",
        b"Bearer \xff",
    ],
)
def test_a_wrong_key_is_refused_and_not_echoed(keyed, header):
    reply = keyed.request("GET", PATH, headers={"Authorization": header})
    assert reply.status_code == 401
    assert "full" not in reply.text


def test_a_read_key_may_do_just_what_changes_nothing(keyed):
    before = keyed.ok("GET", PATH, headers=READ)
    for method, path, _ in operations(keyed):
        reads = (method == "GET" and path != "/v1/keys") or re.search(
            "/(predict|predict/batch|audit|evaluate)$", path
        )
        status = keyed.request(method, path, headers=READ).status_code
        assert (status == 403) != bool(reads), (method, path)
    assert keyed.ok("POST", f"{PATH}/predict", json={"x": [2]}, headers=READ)["score"] == 2
    assert keyed.ok("GET", PATH, headers=READ) == before


@pytest.mark.parametrize(
    ("route", "media_type", "without_id", "with_id"),
    [
        ("predict", "application/json", '{"x": [1], "id": null}', '{"x": [1], "\\u0069d": 0}'),
        ("predict/batch", "application/json", '{"x": [[1]]}', '{"x":[[1],[1]],"id":[null,"a"]}'),
        ("predict/batch", "application/x-ndjson", '{"x": [1]}', '{"x":[1]}\n{"x":[1],"id":"a"}'),
    ],
)
def test_a_read_key_may_predict_but_not_open_a_round(keyed, route, media_type, without_id, with_id):
    headers = READ | {"Content-Type": media_type}
    keyed.ok("POST", f"{PATH}/{route}", content=without_id, headers=headers)
    refusal = keyed.request("POST", f"{PATH}/{route}", content=with_id, headers=headers)
    assert (refusal.status_code, refusal.json()["code"]) == (403, "forbidden")
    assert keyed.ok("GET", PATH, headers=READ)["counter"]["pending"] == 0


def test_with_keys_any_host_will_do(keyed):
    keyed.ok("GET", PATH, headers=FULL | {"Host": "ml.example", "Origin": "https://app.example"})


def status(app, **headers):
    return app.request("GET", "/v1/sessions", headers=headers).status_code


def test_without_keys_foreign_hosts_and_origins_are_refused(app):
    for host in ("localhost", "LOCALHOST:8000", "127.0.0.1:9", "127.0.0.2", "[::1]:8000"):
        assert status(app, Host=host) == status(app, Host=host, Origin=f"http://{host}") == 200
    for host in (
        "a.example",
        "localhost.a.example",
        "127.0.0.1.a.example",
        "localhost:1@a.example",
    ):
        assert status(app, Host=host) == status(app, Host=host, Origin=f"http://{host}") == 403
    for origin in ("https://a.example", "null", "http://127.0.0.1:3000", ""):
        assert status(app, Origin=origin) == 403
    banner = app.create("banner", "ucb1", arms=2)
    refusal = banner.request("POST", "pull", headers={"Origin": "https://a.example"})
    assert refusal.json()["code"] == "foreign_origin"
    assert banner.counter["opened"] == 0


@pytest.mark.parametrize(("allowed", "stranger"), [("", 200), ("Regretless, other", 403)])
def test_no_auth_takes_any_host_unless_some_are_named(tmp_path, allowed, stranger):
    with App(tmp_path, no_auth=True, allowed_hosts=allowed) as app:
        assert status(app, Host="regretless:8000") == status(app, Host="localhost") == 200
        assert status(app, Host="a.example") == stranger
        assert status(app, Origin="https://a.example") == 403


@pytest.mark.parametrize(
    ("environment", "advice"),
    [
        ({"REGRETLESS_HOST": "0.0.0.0"}, "--no-auth"),
        ({"REGRETLESS_HOST": "::", "REGRETLESS_API_KEYS": ""}, "--no-auth"),
        ({"REGRETLESS_API_KEYS": " , "}, "REGRETLESS_API_KEYS"),
        ({"REGRETLESS_READ_KEYS": "s3cret with spaces"}, "REGRETLESS_READ_KEYS"),
    ],
)
def test_serve_will_not_start_open_by_accident(tmp_path, environment, advice):
    arguments = ["serve", "--port", "0", "--database", str(tmp_path / "no" / "folder.db")]
    result = CliRunner().invoke(main, arguments, env=environment)
    assert result.exit_code == 2
    assert advice in result.output
    assert "s3cret" not in result.output
