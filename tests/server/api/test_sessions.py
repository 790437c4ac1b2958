import pytest

from regretless.learners.registry import ALGORITHMS

SESSIONS = "/v1/sessions"


def test_a_new_session_has_every_default_filled_in(app):
    response = app.request("POST", SESSIONS, json={"algorithm": "svm"})
    session = response.json()
    assert response.status_code == 201
    assert session["params"] == {"l2": 0.001, "shrink": "always", "serve": "last"}
    assert session["labels"] == [-1, 1]
    assert session["features"] == {
        "dimension": None,
        "normalize": "unit",
        "intercept": False,
        "text": [],
        "categories": [],
        "time": [],
        "ignore": [],
        "hash_after": 32_768,
        "infer": True,
        "dates": None,
        "windows": [],
        "clock": None,
        "window_mb": 32,
        "embed": [],
        "embedding_model": None,
    }
    assert session["feedback"] == {
        "wait_seconds": 30 * 86_400,
        "default_reward": None,
        "default_label": None,
        "rewards": "first",
    }
    assert session["threshold"] is None
    assert session["history"] == {"max_mb": 256}
    assert isinstance(session["seed"], int)
    assert app.ok("GET", f"{SESSIONS}/{session['name']}") == session


def test_the_catalogue_lists_every_algorithm(app):
    listed = {entry["name"]: entry for entry in app.ok("GET", "/v1/algorithms")["algorithms"]}
    assert listed.keys() == ALGORITHMS.keys()
    assert listed["svm"]["kind"] == "classifier"
    assert listed["svm"]["params"]["properties"]["l2"]["default"] == 0.001


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        ({}, 200),
        ({"algorithm": "svm"}, 200),
        ({"algorithm": "svm", "params": {"l2": 1}, "labels": [0, 1]}, 200),
        ({"params": {"serve": "last"}, "features": {"normalize": "unit"}}, 200),
        ({"history": {"max_mb": 256}}, 200),
        ({"algorithm": "perceptron"}, 409),
        ({"params": {"l2": 2}}, 409),
        ({"labels": [False, True]}, 409),
        ({"labels": [1, 0]}, 409),
        ({"seed": 1}, 409),
        ({"history": {"max_mb": 1}}, 200),
        ({"history": {"max_mb": 2}}, 409),
        ({"name": "another"}, 422),
        ({"params": {"lambda": 1}}, 422),
    ],
)
def test_put_compares_the_fields_sent_with_how_the_session_was_or_is(app, sent, status):
    created = {"algorithm": "svm", "params": {"l2": 1.0}, "labels": [0, 1]}
    assert app.request("PUT", f"{SESSIONS}/s", json=created).status_code == 201
    app.ok("PATCH", f"{SESSIONS}/s", json={"history": {"max_mb": 1}})
    assert app.request("PUT", f"{SESSIONS}/s", json=sent).status_code == status


def test_listing_pages_in_order_of_name_without_loading_any_model(app):
    for name in ("b", "a", "C", "d", "e"):
        app.create(name, "perceptron").post("update", x=[1], y=1)
    app.restart()
    pages, after = [], ""
    while after is not None:
        page = app.ok("GET", SESSIONS, params={"limit": 2, "after": after})
        pages.append([(entry["name"], entry["counter"]["rounds"]) for entry in page["sessions"]])
        after = page["next"]
    assert pages == [[("C", 1), ("a", 1)], [("b", 1), ("d", 1)], [("e", 1)]]
    assert len(app.service.cache) == 0


def test_a_deleted_name_starts_afresh(app):
    session = app.create("s", "perceptron")
    session.post("update", x=[1], y=1, id="a")
    assert session.request("DELETE").json()["counter"]["rounds"] == 1
    assert session.request("GET").status_code == 404
    again = app.create("s", "perceptron")
    assert again.post("update", x=[1, 2], y=-1, id="a")["counter"]["rounds"] == 1


def test_keys_make_creating_and_deleting_safe_to_repeat(app):
    def create():
        return app.request("POST", SESSIONS, json={"algorithm": "svm"}, headers=key("c"))

    def key(text):
        return {"Idempotency-Key": text}

    first = create()
    app.restart()
    assert (create().status_code, create().content) == (201, first.content)
    name = first.json()["name"]
    deleted = app.ok("DELETE", f"{SESSIONS}/{name}", headers=key("d"))
    successor = app.create(name, "perceptron")
    assert app.ok("DELETE", f"{SESSIONS}/{name}", headers=key("d")) == deleted
    assert successor.get()["algorithm"] == "perceptron"


def test_the_curve_spans_the_whole_life_in_bounded_space(app):
    session = app.create("s", "perceptron")
    for count in (999, 1, 2, 4321):
        session.post("update/batch", x=[[1]] * count, y=[(-1) ** n for n in range(count)])
        curve = session.get("curve")
        rounds = [point["rounds"] for point in curve["points"]]
        assert 500 <= len(rounds) <= 1000
        assert rounds[:-1] == list(range(rounds[0], rounds[-1], rounds[0]))
        assert curve["points"][-1].items() >= curve["counter"].items()
