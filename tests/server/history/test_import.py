import copy
import gzip
import json
import math
import random
from itertools import count, cycle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.cases import CASES, as_batches, play, script
from tests.support.exports import imported, opened_up, sealed
from tests.support.inprocess import App, Handle

BY_TITLE = {case.title: case for case in CASES}
NAMES = (f"copy{number}" for number in count())
JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def app(running):
    return running


@pytest.fixture(scope="module")
def exports(app):
    documents = {}
    for case in CASES:
        session = case.create(app, case.title)
        play(session, as_batches(script(case, 8)))
        documents[case.title] = session.get("export")
    return documents


def send(app, body, **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    name = next(NAMES)
    response = app.request(
        "POST", "/v1/sessions/import", params={"name": name}, content=body, headers=JSON | headers
    )
    if not response.is_success:
        assert app.request("GET", f"/v1/sessions/{name}").status_code == 404
    return response


def refused(app, body, **headers):
    problem = send(app, body, **headers).json()
    assert (problem.get("status"), problem.get("code")) == (422, "invalid_import"), problem
    return problem["detail"]


@pytest.mark.slow
def test_an_export_is_readable_and_comes_back_the_same(app, exports):
    document = exports["svm"]
    assert (document["config"]["params"]["l2"], document["version"]) == (0.1, 1)
    assert document["counter"] == Handle(app, "svm").counter
    assert sealed(document, opened_up(document)) == document
    twin = imported(app, document, "twin")
    assert twin.get("export") == document | {"name": "twin"}
    assert twin.get("rounds")["oldest_round"] == document["counter"]["rounds"] + 1


def test_a_session_moves_with_its_name_and_keys(tmp_path):
    (tmp_path / "old").mkdir()
    call = {"json": {"x": [1], "y": 1}, "headers": {"idempotency-key": "k\xe9y".encode()}}
    with App(tmp_path / "old") as old, App(tmp_path) as new:
        session = old.create("s", "perceptron")
        first = session.request("POST", "update", **call).json()
        assert new.ok("POST", "/v1/sessions/import", json=session.get("export"))["name"] == "s"
        assert Handle(new, "s").request("POST", "update", **call).json() == first
        assert Handle(new, "s").counter["rounds"] == 1
        assert new.request("POST", "/v1/sessions/import", json=session.get("export")).is_error


def test_other_writers_of_json_and_other_processors_are_allowed_for(app, exports):
    document = copy.deepcopy(exports["svm"])
    document["counter"]["bound"] = math.nextafter(document["counter"]["bound"], 0)
    text = json.dumps(document, indent=2, sort_keys=True).replace("/", "\\/")
    assert send(app, text.encode()).status_code == 201


@pytest.mark.parametrize("sizes", [[1e30, -1e30, 1], [1e-200, 5e-324, 0], [1e-200, 1e30, 1e-30]])
@pytest.mark.slow
def test_a_session_that_met_extreme_inputs_is_not_taken_for_an_edited_one(app, sizes):
    for case in CASES:
        session, calls = case.create(app, next(NAMES)), script(case, 6)
        for (_, fields), size in zip(calls, cycle(sizes)):
            for field in fields.keys() & {"x", "y", "gradient", "losses"}:
                fields[field] = stretched(fields[field], size)
        play(session, as_batches(calls))
        assert send(app, session.get("export")).status_code == 201, case.title


def stretched(value, size):
    if isinstance(value, dict):
        return {key: stretched(entry, size) for key, entry in value.items()}
    if isinstance(value, list):
        return [stretched(entry, size) for entry in value]
    return size * math.tanh(value) if isinstance(value, float) else value


@pytest.mark.slow
def test_an_unused_session_of_any_algorithm_imports(app):
    for case in CASES:
        assert send(app, case.create(app, next(NAMES)).get("export")).status_code == 201, case.title


def test_every_truncation_is_refused(app, exports):
    body = json.dumps(exports["ridge"]).encode()
    for length in (*range(0, len(body), len(body) // 40), len(body) - 2, len(body) - 1):
        refused(app, body[:length])
    for missing in (1, 4, 400):
        refused(app, exports["ridge"] | {"snapshot": exports["ridge"]["snapshot"][:-missing]})
    refused(app, gzip.compress(body)[:-9], **{"content-encoding": "gzip"})


def put(whole, path, value):
    for step in path[:-1]:
        whole = whole[step]
    whole[path[-1]] = value


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        (["version"], 2, "newer release"),
        (["format"], "other", "format"),
        (["sha256"], "0" * 64, "checksum"),
        (["snapshot"], "not base64!", "base64"),
        (["snapshot"], 7, "snapshot"),
        (["counter", "mistakes"], 999, "counter.mistakes"),
        (["counter", "regret"], 1.5, "counter.regret"),
        (["counter", "regret"], math.nan, "NaN"),
        (["counter", "loss"], math.inf, "infinity"),
        (["config", "algorithm"], "perceptron", "config.algorithm"),
        (["config", "params", "l2"], 0.2, "config.params"),
        (["config", "labels"], [-1, True], "config.labels"),
        (["config"], {}, "missing"),
    ],
)
def test_clear_parts_must_agree_with_the_snapshot(app, exports, path, value, words):
    document = copy.deepcopy(exports["svm"])
    put(document, path, value)
    assert words in refused(app, document)


@pytest.mark.parametrize(
    ("title", "path", "value", "words"),
    [
        ("svm", ["prefix"], b"RGLS\x09\0\0\0", "format 9"),
        ("svm", ["model", "model.unscaled", 0], math.nan, "NaN"),
        ("svm", ["open", 0, "ticket"], [0.5], "ticket"),
        ("svm", ["open", 0, "x"], [1, 2], "length"),
        ("svm", ["header", "totals", "cancelled"], -1, "greater than"),
        ("svm", ["curve", 0, "rounds"], "many", "integer"),
        ("svm", ["remembered", 0, 4], [1, 2], "inconsistent"),
        ("svm", ["outer", "calls"], 0, "has not happened"),
        ("logistic", ["open", 0, "ticket"], [-1.0] * 9, "ticket"),
        ("logistic", ["remembered", 0, 4, 2, "scores"], 3, "inconsistent"),
        ("descent-linear", ["open", 0, "ticket"], [1.0], "wrong length"),
        ("descent-linear", ["open", 0, "ticket", 0], 1e308, "outside"),
        ("descent-squared", ["open", 0, "ticket"], [1e300], "finite"),
        ("ridge", ["model", "model.weights", 0], 1e300, "finite"),
        ("halving", ["model", "model.totals", 0], -1, "model_errors"),
        ("halving", ["open", 0, "x"], 99, "not a point"),
        ("exp3", ["open", 0, "available"], [0, 1, 2, 9], "not on offer"),
        ("exp3", ["open", 0, "held"], [1, None], "held"),
    ],
)
def test_an_edited_snapshot_with_a_new_checksum_is_refused(app, exports, title, path, value, words):
    contents = opened_up(exports[title])
    put(contents, path, value)
    assert words in refused(app, sealed(exports[title], contents))


ODD_NUMBERS = st.sampled_from([-1, 0, 0.5, 1, 2, 3, 7, 1e-320, 1e15, 2**63, -1e99, 1e99, 1e308])
ODD_VALUES = ODD_NUMBERS | st.sampled_from([None, True, "", "a", [], [0], [0.5] * 5, {}, {"0": 1}])


def edit(data, contents):
    part = data.draw(st.sampled_from(["model", "model", "open", "header", "remembered", "keys"]))
    if part == "model":
        array = contents[part][data.draw(st.sampled_from(sorted(contents[part])))].reshape(-1)
        if array.size:
            numbers = ODD_NUMBERS if array.dtype.kind == "f" else st.integers(0, 127)
            array[data.draw(st.integers(0, array.size - 1))] = data.draw(numbers)
        return
    holder, step = contents, part
    while isinstance(inner := holder[step], dict | list) and inner:
        steps = sorted(inner) if isinstance(inner, dict) else range(len(inner))
        holder, step = inner, data.draw(st.sampled_from(steps))
        if data.draw(st.integers(0, 5)) == 5:
            break
    if holder is not contents:
        holder[step] = copy.deepcopy(data.draw(ODD_VALUES))


@pytest.mark.slow
def test_an_edited_snapshot_is_refused_or_keeps_working(app, exports):
    accepted = []

    @settings(max_examples=80)
    @given(st.data())
    def attempt(data):
        accepted.append(import_edited(app, exports, data))

    attempt()
    assert min(accepted.count(True), accepted.count(False)) >= 10


def import_edited(app, exports, data):
    """Whether an edit that changed the snapshot was accepted. If it was, the session must work."""
    case = data.draw(st.sampled_from(CASES))
    contents = opened_up(exports[case.title])
    edit(data, contents)
    response = send(app, edited := sealed(exports[case.title], contents))
    if response.status_code != 201:
        assert response.status_code in (413, 422), response.text
        return False
    session = Handle(app, response.json()["name"])
    owed = [fields["id"] for verb, fields in script(case, 8) if verb == case.verbs[0]]
    _, told = case.example(random.Random(0))
    calls = [(case.verbs[1], told | {"id": round_id}) for round_id in owed]
    for verb, fields in (*calls, *as_batches(script(case, 8) + script(case, 3, seed=1))):
        assert session.request("POST", verb, json=fields).status_code < 500
    for route in ("model", "curve", "rounds", "export"):
        session.get(route)
    for route in ("fork", "audit"):
        assert session.request("POST", route).status_code < 500
    return edited != exports[case.title] or None


def test_import_has_its_own_size_limit(tmp_path, exports):
    body = json.dumps(exports["ridge"]).encode()
    with App(tmp_path, max_body_bytes=2_000, max_import_bytes=len(body)) as app:
        assert len(body) > 2_000
        assert send(app, body).status_code == 201
        assert send(app, body + b" ").json()["limit"] == "max_import_bytes"
