"""What a file's reader decides or is told of a column stays with the session."""

import pytest

from tests.support.inprocess import App

TABLE = "store,zip,day,cost,note,y\n" + "".join(
    f'{101 + n % 2},0213{n % 3},{n % 28 + 1:02}/03/2024,"$1,20{n % 4}.50",x,{n % 2}\n'
    for n in range(40)
)
KEPT = {"categories": ["store", "zip"], "time": ["day"], "ignore": ["note"], "dates": "day-first"}


@pytest.fixture
def app(tmp_path):
    with App(tmp_path) as app:
        yield app


def send(session, table, verb="update", **options):
    headers = {"content-type": "text/csv"}
    return session.request("POST", f"{verb}/batch", content=table, headers=headers, params=options)


@pytest.fixture
def session(app):
    session = app.create("shop", "logistic", labels=[0, 1])
    assert send(session, TABLE, categories="store", ignore="note").is_success
    return session


def test_the_put_that_made_a_session_still_agrees_once_a_file_has_added_to_it(app):
    fields = {"algorithm": "logistic", "labels": [0, 1], "features": {"ignore": ["email"]}}
    session = app.create("shop", **fields)
    assert send(session, TABLE, ignore="note").is_success
    assert session.get()["features"]["ignore"] == ["email", "note"]
    assert app.request("PUT", "/v1/sessions/shop", json=fields).status_code == 200
    fields["features"]["ignore"] = ["note"]
    assert app.request("PUT", "/v1/sessions/shop", json=fields).status_code == 409


def test_later_calls_are_read_alike(session):
    assert session.get()["features"].items() >= KEPT.items()
    spelled = {"store": 102, "day": "04/03/2024", "note": "other"}
    plain = session.post("predict", x={"store": "102", "day": "2024-03-04"})
    assert session.post("predict", x=spelled) == plain
    assert plain["score"] > session.post("predict", x=spelled | {"store": 101})["score"]
    later = send(session, "store,day\n102,04/03/2024\n", "predict").json()
    assert later["probabilities"] == [plain["probabilities"]]


def test_it_is_the_session_that_declaring_them_gives(app, session):
    declared = app.create("declared", "logistic", labels=[0, 1], features=KEPT)
    send(declared, TABLE, ignore="note")
    assert declared.get("model") == session.get("model")


@pytest.mark.parametrize("way", ["crash", "restart", "fork", "import", "other algorithm"])
def test_it_lasts(app, session, way):
    model, path = session.get("model"), session.path
    if way in ("crash", "restart"):
        app.forget_memory() if way == "crash" else app.restart()
    elif way == "import":
        export = session.request("GET", "export").json()
        app.ok("POST", "/v1/sessions/import", params={"name": "copy"}, json=export)
    else:
        session.post("fork", name="copy", **{} if way == "fork" else {"algorithm": "svm"})
    path = path if way in ("crash", "restart") else "/v1/sessions/copy"
    assert app.ok("GET", path)["features"].items() >= KEPT.items()
    assert way == "other algorithm" or app.ok("GET", f"{path}/model") == model


def test_a_fork_can_take_it_back_and_a_challenger_hears_of_more(app, session):
    session.post("fork", name="copy", features={"ignore": []}, follow=True)
    send(session, "branch,y\n007,1\n")
    session.get("compare", **{"with": "copy"})
    features = app.ok("GET", "/v1/sessions/copy")["features"]
    assert (features["ignore"], features["categories"]) == ([], ["store", "zip", "branch"])


def test_a_refused_batch_or_a_prediction_declares_nothing(app):
    session = app.create("shop", "logistic", labels=[0, 1])
    assert send(session, "zip,y\n007,1\n008,5\n").status_code == 422
    assert send(session, "zip\n007\n", "predict").is_success
    assert session.get()["features"]["categories"] == []


def test_a_column_that_the_session_has_met_keeps_its_kind(session):
    send(session, "store,cost,y\n101,5,1\n", ignore="cost")
    assert session.get()["features"]["ignore"] == ["note"]


@pytest.mark.parametrize(
    ("where", "erased"),
    [({"day": "04/03/2024"}, 2), ({"cost": "$1,201.50"}, 10), ({"day": "03/04/2024"}, 0)],
)
def test_erase_finds_a_value_by_its_own_spelling(session, where, erased):
    session.post("erase", where=where)
    assert session.counter["rounds"] == 40 - erased


def test_the_reply_says_what_was_left_out(app):
    reply = send(app.create("sales", "ridge"), "a,y\n1,2\n3,4\nTotal,6\n").json()
    assert (reply["count"], "holds totals" in reply["warnings"][0]) == (2, True)


def test_erase_takes_a_point_in_money_for_thousands(app):
    session = app.create("euros", "ridge")
    send(session, "cost;y\n1.200 €;1\n1,20 €;2\n")
    session.post("erase", where={"cost": "1.200 €"})
    assert [one["x"] for one in session.get("rounds")["rounds"]] == [{"cost": 1.2}]


def test_the_fields_are_listed_with_their_categories(app):
    session = app.create("s", "perceptron", features={"text": ["note"]})
    session.post("update", x={"user": {"age": 3, "plan": "Gold"}, "note": "hi", "at": [1, 2]}, y=1)
    session.post(
        "update", x={"user": {"plan": "free"}, "tag": [*map("t{}".format, range(1001))]}, y=1
    )
    fields = {".".join(field.pop("path")): field for field in session.get("columns")["fields"]}
    tags = fields.pop("tag")
    assert (len(tags["categories"]), tags["partial"]) == (1000, True)
    assert fields == {
        "user.age": {"holds": "number"},
        "user.plan": {"holds": "category", "categories": ["Gold", "free"], "partial": False},
        "note": {"holds": "text"},
        "at": {"holds": "list"},
    }
