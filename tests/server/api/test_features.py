import gzip
import json

import pytest
from pytest import approx

from tests.support.files import npz


def test_a_list_and_its_sparse_form_are_the_same_x(app):
    session = app.create("s", "perceptron", features={"dimension": 3})
    session.post("predict", x=[0, 2, 0], id="a")
    session.post("update", x={"1": 2.0}, y=1, id="a")
    session.post("update/batch", x=[{"2": 1, "0": 3}, [0, 0, 0]], y=[-1, 1])
    assert session.get("model")["weights"] == [-3, 2, -1]


def test_only_a_stored_x_fixes_the_form(app):
    session = app.create("s", "perceptron")
    session.post("predict", x=[1, 2, 3])
    session.post("predict", x={"a": 1})
    session.post("update", x=[1, 2], y=1)
    assert session.get()["features"]["dimension"] == 2


@pytest.mark.parametrize("x", [[3, 4], [3e-200, 4e-200], [3e29, 4e29], {"a": 3, "b": 4}])
def test_the_intercept_is_appended_after_normalising(app, x):
    session = app.create("s", "perceptron", features={"normalize": "unit", "intercept": True})
    session.post("update", x=x, y=1)
    model = session.get("model")
    assert model["weights"] == approx(
        [0.6, 0.8, 1] if isinstance(x, list) else {"a": 0.6, "b": 0.8}
    )
    assert model["intercept"] == 1


def test_an_unknown_name_counts_in_the_norm_and_is_not_kept(app):
    session = app.create("s", "perceptron", features={"normalize": "unit"})
    session.post("update", x={"a": 1}, y=1)
    assert session.post("predict", x={"a": 3, "b": 4})["score"] == approx(0.6)
    assert session.get("model")["weights"] == {"a": 1}


def test_numbers_categories_and_words_never_collide(app):
    session = app.create("s", "perceptron", features={"text": ["body"]})
    x = {"c": "red", "c=red": 2, "body": "Free, FREE café!", "body:free": 3, "on": True, "no": None}
    session.post("update", x=x, y=1)
    assert session.get("model")["weights"] == {
        "body:café": 1,
        "body:free'": 1,
        "body:free": 3,
        "c=red'": 1,
        "c=red": 2,
        "on": 1,
    }


@pytest.mark.parametrize("labels", [[0, 1], [False, True], ["", "x"], [1, True], [0, False]])
def test_labels_come_back_as_given_and_falsy_ones_are_scored(app, labels):
    session = app.create("s", "perceptron", labels=labels)
    replies = [session.post("update", x=[1], y=y) for y in (labels[0], labels[1], labels[1])]
    assert json.dumps([reply["prediction"] for reply in replies]) == json.dumps([labels[0]] * 3)
    assert [reply["mistake"] for reply in replies] == [False, True, True]
    served = session.post("predict", x=[-1], id="late")["prediction"]
    assert session.post("update", id="late", y=served)["mistake"] is False


@pytest.mark.parametrize("algorithm", ["logistic", "multiclass_perceptron"])
def test_a_new_class_and_a_new_feature_late_in_a_stream_are_learned(app, algorithm):
    session = app.create("s", algorithm)
    assert session.post("predict", x={"a": 1})["prediction"] is None
    session.post("update/batch", x=[{"a": 1}, {"b": 1}] * 2500, y=[0, False] * 2500)
    session.post("update/batch", x=[{"a": 1}, {"b": 1}, {"c": 1}] * 30, y=[0, False, ""] * 30)
    predicted = session.post("predict/batch", x=[{"a": 1}, {"b": 1}, {"c": 1}])
    assert (
        json.dumps(predicted["prediction"]) == json.dumps(predicted["labels"]) == '[0, false, ""]'
    )


def test_every_body_format_gives_the_same_model(app):
    bodies = {
        "application/json": b'{"x": [[1, 0], [0, 2]], "y": [1, -1]}',
        "application/x-ndjson": b'{"x": [1, 0], "y": 1}\n{"x": {"1": 2}, "y": -1}',
        "text/x-libsvm": b"+1 1:1\n-1 2:2\n",
        "application/x-npz": npz(x=[[1, 0], [0, 2]], y=[1, -1]),
    }
    for number, (media_type, body) in enumerate(bodies.items()):
        session = app.create(f"s{number}", "perceptron", features={"dimension": 2})
        headers = {"content-type": media_type, "content-encoding": "gzip"}
        reply = session.request(
            "POST",
            "update/batch",
            content=gzip.compress(body),
            headers=headers,
            params={"rows": False},
        )
        assert reply.json().keys() == {"count", "counter"}
        app.forget_memory()
        assert session.get("model")["weights"] == [1, -2]


def test_accents_and_combining_marks_stay_inside_their_words(app):
    session = app.create("s", "perceptron", features={"text": ["t"]})
    session.post("update", x={"t": "Cafe\u0301 नमस्ते", "city": "Zu\u0308rich"}, y=1)
    assert session.get("model")["weights"].keys() == {"t:café", "t:नमस्ते", "city=Zürich"}


def test_a_null_field_is_an_absent_one(app):
    reply = app.create("s", "hedge").post("update", x=[1, 3], y=1, losses=None, id=None)
    assert reply["prediction"] == 2


def test_a_nested_event_is_learned_late_and_replayed_as_it_was_read(app):
    features = {"categories": ["user.zip"], "time": ["at"], "ignore": ["trace"]}
    session = app.create("s", "perceptron", features=features)
    x = {"user": {"zip": 2134}, "tags": ["a"], "v": [2, 3], "at": "2025-01-01", "trace": {"n": 1}}
    session.post("predict", x=x, id="late")
    session.post("update", id="late", y=1)
    app.forget_memory()
    assert features.items() <= session.get()["features"].items()
    assert session.get("model")["weights"] == {
        **{"at@trend": 0, "at@season_sin": 0, "at@season_cos": 1, "at@weekday=wed": 1},
        **{"tags=a": 1, "user.zip=2134": 1, "v.0": 2, "v.1": 3},
    }


def test_hashed_ids_leave_a_model_of_fixed_size_that_learns_from_the_other_fields(app):
    session = app.create("s", "logistic", labels=[0, 1], features={"hash_after": 200})

    def stream(start, stop, field):
        x = [{"user": f"u{i}", field: "ab"[i % 2]} for i in range(start, stop)]
        return session.post("update/batch", x=x, y=[i % 2 for i in range(start, stop)])["mistake"]

    stream(0, 1000, "plan")
    app.restart()
    assert not any(stream(1000, 3000, "added_later")[-1000:])
    assert len(session.get("model")["weights"]) == 199 + 50 + 2  # the intercept is one of the 200
