"""Each kind of bad input: its status, a message that names the cause, and no change."""

import gzip
import json

import pytest

from regretless.session import snapshot
from tests.support.files import npz
from tests.support.inprocess import App

JSON = {"content-type": "application/json"}
DEEP = "[" * 2000 + "]" * 2000

BAD_ROUNDS = [
    ("lists/update", '{"x": [1, 2], "y": 1', 400, "not valid JSON"),
    ("lists/update", b'{"x": "\xff"}', 400, "not valid JSON"),
    ("lists/update", "[1, 2]", 422, "must be a JSON object"),
    ("lists/update", '{"x": [1, NaN], "y": 1}', 422, "x[1] is NaN"),
    ("lists/update", '{"x": [-Infinity, 1], "y": 1}', 422, "x[0] is infinity"),
    ("lists/update", '{"x": [1e999, 1], "y": 1}', 422, "x[0] is infinity"),
    ("lists/update", '{"x": [1, 1.1e30], "y": 1}', 422, "x[1] is 1.1e+30"),
    ("lists/update", '{"x": {"1": -2e30}, "y": 1}', 422, "x[1] is -2e+30"),
    ("lists/update", {"x": [1, 10**40], "y": 1}, 422, "x[1] is 1e+40"),
    ("lists/update", {"x": [1, 2, 3], "y": 1}, 422, "length 3"),
    ("lists/update", {"x": [1, "2"], "y": 1}, 422, 'x[1] must be a number, not the string "2"'),
    ("lists/update", {"x": [True, 2], "y": 1}, 422, "x[0] must be a number, not the boolean"),
    ("lists/update", {"x": [None, 2], "y": 1}, 422, "x[0] is missing"),
    ("lists/update", {"x": [[1], [2]], "y": 1}, 422, "x[0] must be a number"),
    ("lists/update", {"x": "1,2", "y": 1}, 422, "x must be a list"),
    ("lists/update", {"x": {"age": 1}, "y": 1}, 422, "positional"),
    ("lists/update", {"x": {"2": 1}, "y": 1}, 422, '"0" to "1"'),
    ("lists/update", {"x": {"01": 1}, "y": 1}, 422, '"0" to "1"'),
    ("lists/update", {"x": [1, 2], "y": 0}, 422, "unknown label 0"),
    ("lists/update", {"x": [1, 2], "y": True}, 422, "unknown label true"),
    ("lists/update", {"x": [1, 2], "y": "1"}, 422, 'unknown label "1"'),
    ("lists/update", {"x": [1, 2], "y": [1]}, 422, "y must be a string, integer or boolean"),
    ("lists/update", {"x": [1, 2]}, 422, "y is missing"),
    ("lists/update", {"y": 1}, 422, "x is missing"),
    ("lists/update", {"x": [1, 2], "y": 1, "weight": 2}, 422, 'Unknown field "weight"'),
    ("lists/update", {"x": [1, 2], "y": 1, "id": ""}, 422, "id must be"),
    ("lists/update", {"x": [1, 2], "y": 1, "id": "i" * 257}, 413, "MAX_ID_LENGTH"),
    ("lists/update", '{"x": [1, 2], "y": 1, "id": "\\ud800"}', 422, "lone surrogate"),
    ("lists/update", {"id": "never", "y": 1}, 404, '"never"'),
    ("lists/update", {"id": "open", "x": [9, 9], "y": 1}, 409, "x differs"),
    ("lists/update", {"id": "settled", "y": -1}, 409, "other content"),
    ("lists/update", {"id": "cancelled", "y": 1}, 410, "cancelled"),
    ("lists/predict", {"id": "open", "x": [9, 9]}, 409, "other content"),
    ("lists/predict", {"id": "settled", "x": [1, 2]}, 409, "earlier round"),
    ("lists/pull", {}, 422, "use predict and update"),
    ("lists/update/batch", {"x": [[1, 2], [1]], "y": [1, 1]}, 422, "Row 1 (counting from 0): x"),
    ("lists/update/batch", {"x": [[1, 2]] * 2, "y": [1, 5]}, 422, "Row 1 (counting from 0): y"),
    ("lists/update/batch", {"x": [[1, 2]] * 2, "y": [1]}, 422, "y has length 1"),
    ("lists/update/batch", {"x": [[1, 2]], "y": 1}, 422, "y must be a list"),
    ("lists/update/batch", {"id": ["settled", "open", "no"], "y": [1, 1, 1]}, 404, "Row 2"),
    ("lists/update/batch", {"id": ["open", "open"], "y": [1, -1]}, 409, "Row 1"),
    ("lists/update/batch?rows=no", {"x": [[1, 2]], "y": [1]}, 422, "rows must be"),
    ("lists/update/batch?row=false", {"x": [[1, 2]], "y": [1]}, 422, '"row"'),
    ("names/update", {"x": [1], "y": "a"}, 422, "named"),
    ("names/update", {"x": {"new": 1, "deep": {"a": 1e31}}, "y": "new"}, 422, 'x["deep"]'),
    ("names/update", {"x": {"new": 1}, "y": 0.5}, 422, "y must be a string, integer or boolean"),
    ("names/update", '{"x": {"\\udc00": 1}, "y": "a"}', 422, "lone surrogate"),
    ("names/update/batch", {"x": [{"new": 1}, {"a": 1e31}], "y": ["b", "c"]}, 422, "Row 1"),
    ("ridge/update", {"x": [1], "y": True}, 422, "y must be a number"),
    ("ridge/update", {"x": [1], "y": 1e31}, 422, "y is 1e+31"),
    ("table/update", {"x": 2, "y": 0}, 422, "x"),
    ("table/update", {"x": True, "y": 0}, 422, "point's index"),
    ("experts/update", {"x": {"a": 1}, "y": 1}, 422, 'lacks the expert "b"'),
    ("experts/update", {"x": {"a": 1, "b": 1}, "losses": {"a": 1, "b": 1}}, 422, "one or the"),
    ("votes/update/batch", {"x": [[1, -1], {"0": 1}], "y": [1, 1]}, 422, "there are 2 experts"),
    ("bandit/update", {"x": [1], "y": 1}, 422, "use pull and reward"),
    ("bandit/pull", {"arms": ["c"]}, 422, 'unknown arm "c"'),
    ("bandit/pull", {"arms": [True]}, 422, "unknown arm true"),
    ("bandit/pull", {"arms": []}, 422, "at least one arm"),
    ("bandit/pull", {"x": [1e31]}, 422, "x[0]"),
    ("bandit/pull/batch", {"count": -1}, 422, "count must be"),
    ("bandit/pull/batch", {"count": 10**9}, 413, "MAX_BATCH_ROWS"),
    ("bandit/reward", {"id": "open", "reward": 1.5}, 422, "reward_range"),
    ("bandit/reward", {"id": "open", "reward": True}, 422, "reward must be a number"),
    ("bandit/reward", {"id": "open"}, 422, "reward is missing"),
    ("bandit/reward", {"id": "never", "reward": 1}, 404, '"never"'),
    ("bandit/reward", {"reward": 1}, 422, "id is missing"),
    ("bandit/reward", {"arm": "a", "reward": 1, "probability": 0}, 422, "probability"),
    ("bandit/reward", {"arm": "a", "reward": 1, "time": "yesterday"}, 422, "ISO 8601"),
    ("bandit/reward/batch", {"arm": ["a", "z"], "reward": [1, 1]}, 422, "Row 1"),
    ("nobody/update", {"x": [1], "y": 1}, 404, '"nobody"'),
    ("no%00body/update", {"x": [1], "y": 1}, 404, "No session"),
]

BAD_SESSIONS = [
    ({}, 422, "algorithm is missing"),
    ({"algorithm": "magic"}, 422, "choose one of logistic"),
    ({"algorithm": "svm", "name": "lists"}, 409, '"lists" exists'),
    ({"algorithm": "svm", "name": "import"}, 422, "name"),
    ({"algorithm": "svm", "name": "my model"}, 422, "letters, digits"),
    ({"algorithm": "svm", "name": "a\n"}, 422, "name"),
    ({"algorithm": "svm", "name": "a" * 129}, 422, "name"),
    ({"algorithm": "svm", "colour": 1}, 422, 'Unknown field "colour"'),
    ({"algorithm": "svm", "params": {"lambda": 1}}, 422, '"l2", "shrink", "serve"'),
    ({"algorithm": "svm", "params": {"l2": 0}}, 422, "params.l2"),
    ({"algorithm": "svm", "params": {"l2": "1"}}, 422, "params.l2"),
    ({"algorithm": "svm", "params": {"l2": True}}, 422, "params.l2"),
    ({"algorithm": "svm", "features": {"size": 1}}, 422, '"dimension"'),
    ({"algorithm": "svm", "features": {"dimension": 2, "text": ["a"]}}, 422, "positional"),
    ({"algorithm": "svm", "features": {"dimension": 10**9}}, 413, "MAX_FEATURES"),
    ({"algorithm": "ridge", "features": {"dimension": 10**6}}, 413, "MAX_MODEL_BYTES"),
    ({"algorithm": "svm", "labels": [1, 2, 3]}, 422, "[negative, positive]"),
    ({"algorithm": "svm", "labels": [1, 1]}, 422, "twice"),
    ({"algorithm": "svm", "labels": [0.5, 1]}, 422, "labels[0]"),
    ({"algorithm": "logistic", "labels": [None] * 5000}, 422, "labels[0]"),
    ({"algorithm": "svm", **dict.fromkeys(map(str, range(2000)))}, 422, "2,000 faults"),
    ({"algorithm": "svm", "arms": 2}, 422, "arms are for bandits"),
    ({"algorithm": "svm", "seed": -1}, 422, "seed"),
    ({"algorithm": "winnow"}, 422, "features.dimension"),
    ({"algorithm": "ucb1"}, 422, "needs arms"),
    ({"algorithm": "ucb1", "arms": True}, 422, "arms"),
    ({"algorithm": "ucb1", "arms": 10**12}, 413, "MAX_ARMS"),
    ({"algorithm": "ucb1", "arms": 2, "feedback": {"default_reward": 0}}, 422, "wait_seconds"),
    (
        {"algorithm": "disjunction_halving", "params": {"k": 3}, "features": {"dimension": 1000}},
        422,
        "166,667,501",
    ),
]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with App(tmp_path_factory.mktemp("errors")) as app:
        lists = app.create("lists", "perceptron")
        lists.post("update", id="settled", x=[1, 2], y=1)
        lists.post("predict/batch", id=["open", "cancelled"], x=[[1, 2]] * 2)
        lists.request("DELETE", "rounds/cancelled")
        app.create("names", "logistic").post("update", x={"a": 1}, y="a")
        app.create("ridge", "ridge")
        app.create("votes", "weighted_majority")
        app.create("table", "halving", params={"hypotheses": [[0, 1], [1, 1]]})
        app.create("experts", "hedge").post("update", x={"a": 1, "b": 2}, y=1)
        app.create("bandit", "thompson", arms=["a", 1]).post("pull", id="open")
        yield app


def everything(app):
    names = [session["name"] for session in app.ok("GET", "/v1/sessions")["sessions"]]
    return {name: app.portal.call(app.service.view, name, snapshot.dump) for name in names}


def assert_refused(app, method, path, statuses, cause, **request):
    before = everything(app)
    response = app.request(method, path, **request)
    problem = response.json()
    assert response.status_code == problem["status"]
    assert problem["status"] in (statuses if isinstance(statuses, tuple) else (statuses,)), problem
    assert response.headers["content-type"] == "application/problem+json"
    assert cause in problem["detail"]
    assert problem["code"].islower()
    assert everything(app) == before


@pytest.mark.parametrize(("route", "body", "status", "cause"), BAD_ROUNDS)
def test_a_bad_round(app, route, body, status, cause):
    content = json.dumps(body) if isinstance(body, dict) else body
    path = f"/v1/sessions/{route}"
    assert_refused(app, "POST", path, status, cause, content=content, headers=JSON)


@pytest.mark.parametrize(("fields", "status", "cause"), BAD_SESSIONS)
def test_a_bad_session(app, fields, status, cause):
    assert_refused(app, "POST", "/v1/sessions", status, cause, json=fields)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("GET", "/v2", None, 404, "no route"),
        ("GET", "/v1/sessions/lists/update", None, 405, "takes POST"),
        ("GET", "/v1/sessions?limit=0", None, 422, "limit"),
        ("DELETE", "/v1/sessions/nobody", None, 404, "nobody"),
        ("DELETE", "/v1/sessions/lists/rounds/never", None, 404, "never"),
        ("DELETE", "/v1/sessions/lists/rounds/settled", None, 409, "already has its feedback"),
        ("DELETE", "/v1/sessions/lists/rounds/cancelled", None, 410, "cancelled"),
        ("PATCH", "/v1/sessions/lists", {"params": {}}, 422, '"feedback", "history"'),
        ("PATCH", "/v1/sessions/lists", {"feedback": {"default_reward": 0}}, 422, "for bandits"),
        ("PATCH", "/v1/sessions/bandit", {"feedback": {"default_reward": 0}}, 422, "wait_seconds"),
        ("PATCH", "/v1/sessions/lists/arms", {"add": ["a"]}, 422, "not a bandit"),
        ("PATCH", "/v1/sessions/bandit/arms", {"add": ["b"], "retire": ["z"]}, 422, '"z"'),
        ("PATCH", "/v1/sessions/bandit/arms", {"retire": ["a", 1]}, 422, "no arm"),
    ],
)
def test_another_bad_call(app, method, path, body, status, cause):
    assert_refused(app, method, path, status, cause, json=body)


@pytest.mark.parametrize("path", ["/v1/sessions", "/v1/sessions/lists/update"])
@pytest.mark.parametrize(
    ("headers", "body", "status", "cause"),
    [
        ({"content-type": "text/plain"}, b"{}", 415, "Content-Type: application/json"),
        ({}, b"{}", 415, "missing"),
        (JSON | {"content-encoding": "br"}, b"{}", 415, "gzip"),
        (JSON | {"content-encoding": "gzip"}, gzip.compress(b"{}")[:-3], 400, "gzip"),
        (JSON | {"content-length": str(2**26 + 1)}, b"{}", 413, "MAX_BODY_BYTES"),
        (JSON, f'{{"x": {DEEP}, "params": {DEEP}}}', (400, 413, 422), ""),
    ],
    ids=["type", "no type", "encoding", "cut gzip", "too long", "too deep"],
)
def test_a_bad_body(app, path, headers, body, status, cause):
    assert_refused(app, "POST", path, status, cause, content=body, headers=headers)


def test_nan_in_an_array_names_its_row(app):
    body = npz(x=[[1, 2], [3, float("nan")]], y=[1, 1])
    headers = {"content-type": "application/x-npz"}
    path = "/v1/sessions/lists/update/batch"
    cause = "Row 1 (counting from 0): x[1] is NaN"
    assert_refused(app, "POST", path, 422, cause, content=body, headers=headers)
