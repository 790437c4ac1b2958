"""Keys for some sessions only."""

import re
import sqlite3
from contextlib import closing

import pytest

from regretless.server.store import backup
from tests.support.inprocess import App

OPERATOR = {"Authorization": "Bearer operator"}
ACCESS = ("read", "rounds", "all")
SESSION = "/v1/sessions/{name}"
VERBS = ("update", "pull", "reward", "rank", "activate")
# The least access that each route needs, written apart from the service's own table. A new route
# fails the walk until it is listed here, and any name in its query or body belongs in OTHER_NAMES.
NEEDS = {
    "read": [
        *("GET /healthz", "GET /readyz", "GET /metrics", "GET /v1/algorithms", "GET /v1/sessions"),
        *("GET /openapi.json", "GET /dashboard/access", f"GET {SESSION}"),
        *(f"GET {SESSION}/{route}" for route in ("model", "columns", "curve", "report")),
        *(f"GET {SESSION}/{route}" for route in ("rounds", "export", "compare")),
        *(f"POST {SESSION}/{route}" for route in ("predict", "predict/batch", "audit", "evaluate")),
        f"GET {SESSION}/personalizer/v1.0/model",
    ],
    "rounds": [
        *(f"POST {SESSION}/{verb}{batch}" for verb in VERBS for batch in ("", "/batch")),
        f"POST {SESSION}/events",
        *(f"POST {SESSION}/personalizer/v1.0/{call}" for call in ("rank", "events/e/reward")),
    ],
    "all": [
        *("POST /v1/sessions", "POST /v1/sessions/import"),
        *("POST /dashboard/columns", "POST /dashboard/rounds"),
        *(f"{method} {SESSION}" for method in ("PUT", "PATCH", "DELETE")),
        *(f"PATCH {SESSION}/arms", f"DELETE {SESSION}/rounds", f"DELETE {SESSION}/rounds/{{id}}"),
        *(f"POST {SESSION}/{edit}" for edit in ("fork", "promote", "erase")),
    ],
    "operator": [
        "GET /v1/keys",
        "POST /v1/keys",
        "DELETE /v1/keys/{id}",
        "GET /v1/not-yet-a-route",
    ],
}
OTHER_NAMES = {
    "create": lambda name: ("POST", "", {"json": {"name": name, "algorithm": "perceptron"}}),
    "import": lambda name: ("POST", "/import", {"params": {"name": name}, "json": {}}),
    "fork": lambda name: ("POST", "/acme-a/fork", {"json": {"name": name}}),
    "follow": lambda name: ("POST", "/acme-a/fork", {"json": {"name": name, "follow": True}}),
    "keep_as": lambda name: ("POST", "/acme-a/fork", {"json": {"replace": True, "keep_as": name}}),
    "compare": lambda name: ("GET", "/acme-a/compare", {"params": {"with": name}}),
    "promote": lambda name: ("POST", "/acme-a/promote", {"json": {"session": name}}),
    "evaluate": lambda name: (
        *("POST", "/acme-a/evaluate"),
        {"json": {"policy": {"type": "session", "name": name}}},
    ),
}


def bearer(app, sessions, access):
    fields = {"sessions": sessions, "access": access}
    return {"Authorization": f"Bearer {app.ok('POST', '/v1/keys', json=fields)['key']}"}


def started(folder, **settings):
    """The client's own calls are an operator's."""
    app = App(folder, api_keys="operator", read_keys="reader", **settings).__enter__()
    app.client.headers.update(OPERATOR)
    return app


@pytest.fixture
def app(tmp_path):
    app = started(tmp_path, quality_gauges=10)
    yield app
    app.__exit__()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    app = started(tmp_path_factory.mktemp("keys"))
    for name in ("acme-a", "other"):
        app.create(name, "perceptron")
    yield app
    app.__exit__()


def names(app, headers, **params):
    page = app.ok("GET", "/v1/sessions", headers=headers, params=params)
    return [session["name"] for session in page["sessions"]], page["total"], page["next"]


def test_every_route_is_classified(shared):
    paths = shared.asgi.openapi()["paths"]
    declared = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert declared <= {route for routes in NEEDS.values() for route in routes}


@pytest.mark.parametrize("access", ACCESS)
@pytest.mark.parametrize("sessions", ["acme-*", "acme-b", "*"])
def test_every_route_inside_and_outside_a_keys_sessions(shared, sessions, access):
    headers, order = bearer(shared, sessions, access), list(NEEDS)

    def call(route, name):
        method, path = route.format(name=name, id="0").split()
        return shared.request(method, path, headers=headers, json={"name": "acme-b", "?": 0})

    for needed, routes in NEEDS.items():
        for route in routes:
            inside = call(route, "acme-b")
            allowed = order.index(needed) <= order.index(access)
            assert inside.status_code not in (401, 500), route
            assert (inside.status_code != 403) == allowed, route
            if "{name}" in route and sessions != "*":
                replies = [call(route, name) for name in ("other", "absent", "ACME-b", "acme")]
                assert {reply.status_code for reply in replies} == {403}, route
                assert len({(reply.text, str(reply.headers)) for reply in replies}) == 1, route


@pytest.mark.parametrize("call", OTHER_NAMES.values(), ids=OTHER_NAMES)
def test_a_name_in_a_query_or_body_is_held_to_the_key(shared, call):
    headers = bearer(shared, "acme-*", "all")

    def reply(name):
        method, route, arguments = call(name)
        return shared.request(method, f"/v1/sessions{route}", headers=headers, **arguments)

    existing, absent = reply("other"), reply("absent")
    assert (existing.status_code, existing.text) == (403, absent.text)
    assert reply("acme-a").status_code in (409, 422)
    assert names(shared, OPERATOR)[0] == ["acme-a", "other"]


def test_an_import_cannot_take_the_name_in_its_file(app):
    app.create("other", "perceptron")
    export, headers = app.ok("GET", "/v1/sessions/other/export"), bearer(app, "acme-*", "all")
    for _ in ("while the name exists", "and once it is free"):
        reply = app.request("POST", "/v1/sessions/import", json=export, headers=headers)
        assert reply.status_code == 403
        app.request("DELETE", "/v1/sessions/other")
    app.ok("POST", "/v1/sessions/import?name=acme-1", json=export, headers=headers)


def test_generated_names_are_the_keys_own_and_a_retry_meets_only_its_own_first_try(app):
    made = {}
    for prefix in ("acme-", "bolt-", "acme-"):
        headers = bearer(app, f"{prefix}*", "all") | {"Idempotency-Key": "same"}
        name = app.ok("POST", "/v1/sessions", json={"algorithm": "ridge"}, headers=headers)["name"]
        assert re.fullmatch(f"{prefix}session-[0-9a-f]+", made.setdefault(prefix, name))
        assert name == made[prefix]
    headers = bearer(app, "acme-*", "all")
    assert app.ok("POST", f"/v1/sessions/{name}/fork", headers=headers)["name"].startswith("acme-")
    one = bearer(app, "acme", "all")
    refusal = app.request("POST", "/v1/sessions", json={"algorithm": "ridge"}, headers=one)
    assert (refusal.status_code, "send that as name" in refusal.text) == (403, True)


def test_listings_and_metrics_hold_only_the_keys_sessions(app):
    for name in ("A_x", "a", "a_", "a_1", "a_z", "ab", "b"):
        app.clock.now += 1
        app.create(name, "perceptron").post("update/batch", x=[[1]] * 10, y=[1] * 10)
    headers = bearer(app, "a_*", "read")
    assert names(app, headers) == (["a_", "a_1", "a_z"], 3, None)
    assert names(app, headers, limit=1, after="a_") == (["a_1"], 3, "a_1")
    assert names(app, headers, sort="updated") == (["a_z", "a_1", "a_"], 3, None)
    assert names(app, headers, search="b") == ([], 0, None)
    assert names(app, bearer(app, "a", "read")) == (["a"], 1, None)
    metrics = app.request("GET", "/metrics", headers=headers).text
    assert set(re.findall('session="(.*?)"', metrics)) == {"a_", "a_1", "a_z"}
    assert all(line.startswith(("#", "regretless_session_")) for line in metrics.splitlines())
    assert (
        "regretless_rounds" in app.request("GET", "/metrics", headers=bearer(app, "*", "read")).text
    )


def test_ties_across_a_keys_edge_give_no_name_away(app):
    own, other = app.create("acme-a", "logistic"), app.create("secret-source", "logistic")
    own.post("update", x={"user": "u1"}, y=1)
    for source, name in ((own, "acme-rival"), (own, "secret-rival"), (other, "acme-copy")):
        source.post("fork", name=name, follow=True)
    headers = bearer(app, "acme-*", "all")
    for method, route, body in (
        ("GET", "/acme-a", None),
        ("PUT", "/acme-a", {"algorithm": "logistic"}),
        ("POST", "/acme-a/fork", {"replace": True}),
        ("POST", "/acme-a/promote", {"session": "acme-rival"}),
        ("POST", "/acme-a/erase", {"where": {"user": "u1"}}),
    ):
        reply = app.ok(method, f"/v1/sessions{route}", json=body, headers=headers)
        assert reply["followers"] == ["acme-rival"], route
    for route in ("", "/acme-copy"):
        assert "secret" not in app.request("GET", f"/v1/sessions{route}", headers=headers).text
    assert own.get()["followers"] == ["acme-rival", "secret-rival"]
    assert app.ok("GET", "/v1/sessions/secret-rival")["counter"]["rounds"] == 0


def test_a_refusal_does_not_name_a_challenger_outside_the_key(app, tmp_path):
    own = app.create("acme-a", "logistic")
    own.post("update", x={"user": "u1"}, y=1)
    own.post("fork", name="secret-rival", follow=True)
    app.forget_memory()
    with closing(sqlite3.connect(tmp_path / "regretless.db")) as database, database:
        database.execute(
            "UPDATE log SET data = x'00' WHERE incarnation IN (SELECT incarnation FROM links)"
        )
    erase = {"json": {"where": {"user": "u1"}}}
    assert "secret-rival" in own.request("POST", "erase", **erase).text
    refusal = own.request("POST", "erase", headers=bearer(app, "acme-*", "all"), **erase)
    assert "(hidden) is damaged" in refusal.text


def test_a_scoped_read_key_cannot_open_a_round_and_a_rounds_key_can(shared):
    def status(access):
        path, headers = "/v1/sessions/acme-a/predict", bearer(shared, "acme-a", access)
        return shared.request("POST", path, json={"x": [1], "id": "a"}, headers=headers).status_code

    assert (status("read"), status("rounds")) == (403, 200)


def test_the_personalizer_header_takes_a_scoped_key(shared):
    key = bearer(shared, "acme-*", "rounds")["Authorization"].split()[1]
    for name, status in (("acme-absent", 404), ("absent", 403), ("other", 403)):
        path = f"/v1/sessions/{name}/personalizer/v1.0/events/e/activate"
        reply = shared.request("POST", path, headers={"Ocp-Apim-Subscription-Key": key})
        assert (reply.status_code, "innerError" in reply.text) == (status, True)


@pytest.mark.parametrize(
    "path",
    ["acme-a%2F..%2Fother", "acme-a/%2e%2e/other", "other%0A", "/other", "other/", "%6Fther/model"],
)
def test_an_odd_path_does_not_leave_the_keys_sessions(shared, path):
    reply = shared.request("GET", f"/v1/sessions/{path}", headers=bearer(shared, "acme-*", "all"))
    assert reply.status_code in (403, 404)


def test_a_key_is_shown_once_stored_as_a_hash_carried_by_backups_and_revoked(app, tmp_path):
    asked = {"sessions": "acme-*", "access": "read", "note": "Acmé <b>"}
    retried = {"json": asked, "headers": {"Idempotency-Key": "once"}}
    entry = app.ok("POST", "/v1/keys", **retried)
    secret = entry.pop("key")
    assert entry == asked | {"id": entry["id"], "created_at": "2027-01-15T08:00:00.000Z"}
    repeat = app.request("POST", "/v1/keys", **retried)
    assert (repeat.status_code, entry["id"] in repeat.text) == (409, True)
    assert app.ok("GET", "/v1/keys") == {"keys": [entry]}
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("regretless.db*"))
    assert entry["id"].encode() in stored
    assert secret[3:].encode() not in stored

    headers, path = {"Authorization": f"Bearer {secret}"}, f"/v1/keys/{entry['id']}"
    app.ok("GET", "/v1/sessions", headers=headers)
    backup.copy(app.settings.database, str(tmp_path / "copy.db"))
    for _ in range(2):
        assert app.ok("DELETE", path, headers={"Idempotency-Key": "revoke"}) == entry
    assert app.request("GET", "/v1/sessions", headers=headers).status_code == 401
    assert app.request("DELETE", path).json()["code"] == "unknown_key"
    assert app.ok("GET", "/v1/keys") == {"keys": []}
    with App(tmp_path, api_keys="another", database=str(tmp_path / "copy.db")) as restored:
        restored.ok("GET", "/v1/sessions", headers=headers)


@pytest.mark.parametrize(
    "fields",
    [
        *({"sessions": text} for text in ("", "a*b", "**", "*a", "a b", "a\n", "a" * 129, ["a"])),
        *({"access": access} for access in ("operator", "write", None)),
        *({"note": note} for note in ("a\0", "a" * 201)),
    ],
)
def test_a_bad_key_request_names_its_field(shared, fields):
    reply = shared.request("POST", "/v1/keys", json={"sessions": "a", "access": "read"} | fields)
    assert (reply.status_code, next(iter(fields)) in reply.json()["detail"]) == (422, True)


def test_keys_are_not_managed_by_a_read_key_or_where_nobody_is_checked(shared, tmp_path):
    reader = {"Authorization": "Bearer reader"}
    assert shared.request("GET", "/v1/keys", headers=reader).status_code == 403
    with App(tmp_path) as keyless:
        refusal = keyless.request("POST", "/v1/keys", json={"sessions": "a", "access": "read"})
        assert (refusal.status_code, "REGRETLESS_API_KEYS" in refusal.text) == (403, True)
