"""What the client puts on the wire, and how it reads what comes back."""

import datetime
import io
import json
import subprocess
import sys
from decimal import Decimal
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from scipy import sparse

import regretless_client as rc
from regretless_client.replies import Model


@pytest.fixture
def sent():
    return []


@pytest.fixture
def session(sent):
    def answer(request):
        count = 0
        if request.method == "POST":
            sent.append(request)
            count = np.size(body_of(request).get("y", []))
        return httpx.Response(200, json={"name": "s", "count": count, "counter": {"rounds": 0}})

    return rc.Client(transport=httpx.MockTransport(answer)).session("s")


def body_of(request):
    if request.headers["Content-Type"] == "application/x-npz":
        return dict(np.load(io.BytesIO(request.content)))
    return json.loads(request.content)


def dense_x(body):
    if "x" in body:
        return np.asarray(body["x"])
    parts = (body["data"], body["indices"], body["indptr"])
    return sparse.csr_array(parts, shape=tuple(body["shape"])).toarray()


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (np.array([[1, 2], [3, 4]], np.uint8), [1, 2, 3, 4]),
        (np.array([True, False]), [1, 0]),
        ((np.float32(0.5), Decimal("1.5")), [0.5, 1.5]),
        ({"a": np.bool_(True), "b": np.str_("red"), "c": None}, {"a": True, "b": "red", "c": None}),
        (sparse.csr_array([[0, 2.0, 0]]), {"1": 2.0}),
        (sparse.csc_matrix([[0, 2.0, 3.0]]), {"1": 2.0, "2": 3.0}),
        (np.int64(0), 0),
    ],
)
def test_features_take_their_json_form(session, sent, x, expected):
    session.update(x, np.bool_(False))
    assert json.dumps(body_of(sent[0])) == json.dumps({"x": expected, "y": False})


def test_a_time_is_sent_in_utc(session, sent):
    noon = datetime.datetime(2025, 1, 1, 12, tzinfo=datetime.timezone(datetime.timedelta(hours=2)))
    session.reward(arm=0, reward=0, time=noon)
    assert body_of(sent[0]) == {"arm": 0, "reward": 0, "time": "2025-01-01T10:00:00+00:00"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.update([1, float("nan")], 1), "x[1] is nan"),
        (lambda s: s.update({"age": np.float32("inf")}, 1), "x['age'] is inf"),
        (lambda s: s.reward("a", float("nan")), "reward is nan"),
        (lambda s: s.learn(np.array([[1, 2], [3, np.nan]]), [1, 1]), "x[1][1] is nan"),
        (lambda s: s.learn(sparse.csr_array([[0, 0], [0, np.inf]]), [1, 1]), "x[1][1] is inf"),
        (lambda s: s.learn(np.ones((2, 2)), np.array([1, np.nan])), "y[1] is nan"),
        (lambda s: s.update(np.ma.array([1, 2], mask=[0, 1]), 1), "masked"),
        (lambda s: s.update(b"12", 1), "type bytes"),
        (lambda s: s.update(sparse.eye_array(2), 1), "matrix of 2 rows"),
        (lambda s: s.learn(np.ones((3, 2))), "learn(X, y)"),
        (lambda s: s.learn(np.ones((3, 2)), [1, 1]), "3 examples in X and 2 labels"),
        (lambda s: s.learn(np.ones((3, 2)), iter([1, 1])), "3 examples in X and 2 labels"),
        (lambda s: s.learn(iter([[1], [2]]), iter([1])), "same length"),
        (lambda s: s.learn([{"x": [1], "y": 1}]), "a pair (x, y)"),
        (lambda s: s.cancel(""), "not empty"),
    ],
)
def test_what_cannot_be_sent_is_named_and_nothing_goes(session, sent, call, message):
    with pytest.raises(rc.Unsendable) as caught:
        call(session)
    assert message in str(caught.value)
    assert sent == []


X = np.arange(700.0).reshape(100, 7) * (np.arange(700).reshape(100, 7) % 3 == 0)
Y = np.arange(100) % 2


def bare_csr():
    full = sparse.csr_array(X)
    return SimpleNamespace(data=full.data, indices=full.indices, indptr=full.indptr, shape=X.shape)


def reusing_one_array():
    row = np.empty(7)
    for x, y in zip(X, Y, strict=True):
        row[:] = x
        yield row, y


@pytest.mark.parametrize(
    ("arguments", "content_type"),
    [
        (lambda: (X, Y), "application/x-npz"),
        (lambda: (np.asfortranarray(X), Y.tolist()), "application/x-npz"),
        (lambda: (sparse.csc_array(X), Y), "application/x-npz"),
        (lambda: (bare_csr(), iter(Y)), "application/x-npz"),
        (lambda: (zip(sparse.csr_matrix(X), Y, strict=True),), "application/x-npz"),
        (lambda: (reusing_one_array(),), "application/x-npz"),
        (lambda: (X.tolist(), Y), "application/json"),
    ],
)
def test_learn_sends_every_example_once_in_order(session, sent, arguments, content_type):
    assert session.learn(*arguments(), batch_bytes=600, batch_rows=30).count == 100
    bodies = [body_of(request) for request in sent]
    assert np.array_equal(np.concatenate([dense_x(body) for body in bodies]), X)
    assert np.array_equal(np.concatenate([body["y"] for body in bodies]), Y)
    assert {request.headers["Content-Type"] for request in sent} == {content_type}
    assert {request.url.query for request in sent} == {b"rows=false"}
    assert 4 <= len(sent) <= 10  # 30 rows at the most, and 10 dense rows fill 600 bytes


def test_labels_of_mixed_types_keep_them(session, sent):
    session.learn(np.ones((3, 1)), [1, "1", True])
    assert json.dumps(body_of(sent[0])["y"]) == '[1, "1", true]'


def test_repeated_sparse_entries_are_summed_without_touching_the_matrix(session, sent):
    matrix = sparse.csr_array(([1.0, 2.0], [1, 1], [0, 2]), shape=(1, 2))
    session.learn(matrix, [1])
    assert body_of(sent[0])["data"].tolist() == [3.0]
    assert matrix.data.tolist() == [1.0, 2.0]


def test_learn_reads_no_further_than_a_batch_and_says_where_it_stopped(session, sent):
    def examples():
        for row in range(100):
            assert len(sent) == row // 10
            yield {"a": float("nan") if row == 25 else 1.0}, 1

    with pytest.raises(rc.Unsendable, match=r"x\[5\]\['a'\] is nan") as caught:
        session.learn(examples(), batch_rows=10)
    assert caught.value.learned == 20


def test_replies_take_new_keys_and_lack_old_ones():
    model = Model({"arms": [{"arm": "a", "pulls": 2}], "novelty": 7, "counter": {"rounds": 2}})
    assert (model.arms[0].pulls, model.arms[0].mean, model.novelty) == (2, None, 7)
    assert (model.weights, model.counter.rounds) == (None, 2)
    assert json.loads(json.dumps(dict(model))) == model
    with pytest.raises(AttributeError, match="wieghts"):
        _ = model.wieghts


def test_plain_values_never_import_numpy():
    program = """
import sys, httpx, regretless_client
reply = {"name": "s", "count": 1, "counter": {}}
transport = httpx.MockTransport(lambda request: httpx.Response(200, json=reply))
session = regretless_client.Client(transport=transport).session("s")
session.update([1], 1), session.update_batch([[1]], [1]), session.learn([({"a": 1}, 1)])
print({"numpy", "scipy", "regretless"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
