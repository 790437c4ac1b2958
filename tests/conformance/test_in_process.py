"""A `Model` is a served session without the server: the same replies, errors and bits."""

import copy
import pickle

import pytest

import regretless
from regretless_client import APIError
from tests.support.cases import as_batches, each_case, script
from tests.support.exports import imported, opened_up
from tests.support.inprocess import App


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with App(tmp_path_factory.mktemp("in-process")) as running:
        yield running


@pytest.fixture
def pair(app, case, monkeypatch):
    monkeypatch.setattr("regretless.model.time", app.clock)
    yield (
        regretless.Model(algorithm=case.algorithm, **{"seed": 7, **case.fields}),
        case.create(app, "served"),
    )
    for session in app.ok("GET", "/v1/sessions")["sessions"]:
        app.ok("DELETE", f"/v1/sessions/{session['name']}")


def play(model, route, fields):
    return dict(getattr(model, route.replace("/", "_"))(**fields))


def bits(export):
    contents = opened_up(export)
    arrays = {name: array.tobytes() for name, array in contents.pop("model").items()}
    return contents | arrays | {"remembered": sorted(contents["remembered"])}


@each_case()
def test_a_model_replies_as_a_session_does_and_ends_with_its_bits(case, pair):
    model, served = pair
    calls = [*script(case, 12), *as_batches(script(case, 8, 1, late=False))]
    for route, fields in calls:
        assert play(model, route, fields) == served.post(route, **fields)
    for route, fields in calls[:4]:  # repeats
        assert play(model, route, fields) == served.post(route, **fields)
    for route in ("report", "model", "curve", "columns"):
        assert dict(getattr(model, route)()) == served.get(route)
    assert bits(model.export()) == bits(served.get("export"))


@each_case()
def test_a_model_refuses_as_a_session_does(case, pair):
    model, served = pair
    _, feedback = case.verbs
    wrong = "update" if feedback == "reward" else "reward"
    for route, fields in ((feedback, {"id": "unknown"}), (wrong, {}), ("predict", {"x": "text"})):
        with pytest.raises(APIError) as refusal:
            play(model, route, fields)
        assert refusal.value.problem == served.refusal(route, **fields)


@each_case()
def test_exports_copies_and_pickles_go_on_as_their_original(app, case, pair):
    model, served = pair
    calls = script(case, 12)
    for route, fields in calls[:13]:
        play(model, route, fields), served.post(route, **fields)
    twins = [copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    twins.append(regretless.load(served.get("export")))
    uploaded = imported(app, model.export(), "uploaded")
    for route, fields in calls[13:] + calls[:2]:
        expected = served.post(route, **fields)
        assert uploaded.post(route, **fields) == expected
        assert [play(one, route, fields) for one in (model, *twins)] == [expected] * 5
    assert [bits(twin.export()) for twin in twins] == [bits(model.export())] * 4
