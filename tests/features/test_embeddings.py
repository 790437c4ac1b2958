"""`features.embed`, with a tiny model in which some words are synonyms."""

import sys

import numpy as np
import orjson
import pytest
from onnx import TensorProto, helper, numpy_helper

from regretless.features import embeddings
from regretless.features.batch import Batch
from regretless.limits import UNLIMITED
from regretless.server.runtime import workers
from regretless.session.config import SessionSpec, resolve
from regretless.session.kinds import new_session
from tests.support.exports import bits, forked, imported

SYNONYMS = [("refund", "money"), ("password", "login"), ("parcel", "delivery")]
EMBED = {"embed": ["t"]}
X, Y = [{"t": known} for known, _ in SYNONYMS] * 8, [0, 1, 2] * 8
UNSEEN = [{"t": synonym} for _, synonym in SYNONYMS]


def write_model(folder, order):
    words = ["?", *(word for pair in SYNONYMS for word in pair)]
    table = np.eye(4, dtype=np.float32)[[3, *np.repeat(order, 2)]]
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "synonyms",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, None])],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, [1, None, 4])],
        [numpy_helper.from_array(table, "table")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    vocabulary = {word: n for n, word in enumerate(words)}
    tokenizer = {
        "version": "1.0",
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
    }
    folder.mkdir()
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    (folder / "tokenizer.json").write_bytes(orjson.dumps(tokenizer))
    return str(folder)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(embeddings, "_loaded", {})
    monkeypatch.setenv(embeddings.SETTING, write_model(tmp_path / "first", [0, 1, 2]))
    return str(tmp_path / "first")


def test_a_vector_is_the_mean_of_its_tokens_at_length_1():
    vector = embeddings.embedder().embed("refund money parcel")
    assert vector == pytest.approx(np.array([2, 0, 1, 0]) / 5**0.5)


@pytest.mark.parametrize("algorithm", ["auto_classifier", "logistic", "auto_regressor"])
def test_a_synonym_is_understood(app, algorithm):
    session = app.create("s", algorithm, features=EMBED, seed=0)
    session.post("update/batch", x=[{"t": f"{x['t']} w{n}"} for n, x in enumerate(X * 3)], y=Y * 3)
    served = session.post("predict/batch", x=UNSEEN)["prediction"]
    assert np.diff(served).min() > 0.2


def test_an_embedded_field_that_never_comes_is_told(app):
    session = app.create("s", "logistic", features={"embed": ["t", "subject"]})
    session.post("update/batch", x=X * 9, y=Y * 9)
    (said,) = [one for one in session.get("report")["warnings"] if "features.embed" in one]
    assert '"subject"' in said


@pytest.mark.slow
@pytest.mark.parametrize(("features", "asked"), [({}, 0), (EMBED, 1)], ids=["words", "embedded"])
def test_a_ranker_matches_a_query_with_a_title_that_it_has_never_met(app, features, asked):
    session, rng = (
        app.create("s", "auto_ranker", features=features, seed=0),
        np.random.default_rng(0),
    )
    right = []
    for n in range(150):
        wanted, order = rng.integers(3), rng.permutation(3)
        candidates = [{"id": f"{n}-{k}", "x": {"t": f"all about {SYNONYMS[k][0]}"}} for k in order]
        query = {"t": f"my {SYNONYMS[wanted][asked * (n >= 120)]}"}
        reply = session.post("rank", x=query, candidates=candidates)
        right.append(reply["ranking"][0]["id"] == f"{n}-{wanted}")
        if n < 120:
            session.post("reward", id=reply["id"], rewards=[float(right[-1])])
    assert np.mean(right[120:]) > 0.75


@pytest.mark.slow
def test_batches_recovery_forks_and_imports_give_the_same_bits(app):
    batch, single = (app.create(name, "auto_classifier", features=EMBED, seed=0) for name in "ab")
    batch.post("update/batch", x=X * 6, y=Y * 6)
    for x, y in zip(X * 6, Y * 6, strict=True):
        single.post("update", x=x, y=y)
    expected = bits(batch)
    app.forget_memory()
    assert bits(single) == bits(forked(single, "fork")) == expected
    assert bits(imported(app, batch.get("export"), "copy")) == expected


def test_another_model_is_refused_until_the_right_one_is_back(app, folder, tmp_path, monkeypatch):
    session = app.create("s", "auto_classifier", features=EMBED)
    session.post("update/batch", x=X, y=Y)
    export, before = session.get("export"), bits(session)
    recorded = session.get()["features"]["embedding_model"]
    other = write_model(tmp_path / "other", [2, 0, 1])
    monkeypatch.setenv(embeddings.SETTING, other)
    app.forget_memory()
    importing = app.request("POST", "/v1/sessions/import?name=copy", json=export).json()
    for refusal in (session.refusal("update", x=X[0], y=0), importing):
        assert (refusal["status"], refusal["code"]) == (501, "no_embedding_model")
        assert recorded in refusal["detail"] and embeddings.SETTING in refusal["detail"]

    monkeypatch.setenv(embeddings.SETTING, f"{other},{folder}")
    assert bits(session) == before
    assert (
        forked(session, "same", algorithm="logistic").get()["features"]["embedding_model"]
        == recorded
    )
    moved = forked(session, "moved", features={"embedding_model": other})
    assert moved.get()["features"]["embedding_model"].startswith(f"{other}@")
    assert moved.post("predict/batch", x=UNSEEN)["prediction"] == [0, 1, 2]


@pytest.mark.parametrize("fault", ["extra", "files", "name"])
def test_what_is_missing_is_named_and_nothing_is_created(app, fault, tmp_path, monkeypatch):
    features, remedy = EMBED, embeddings.SETTING
    if fault == "extra":
        monkeypatch.setitem(sys.modules, "onnxruntime", None)
        remedy = 'pip install "regretless[embeddings]"'
    elif fault == "files":
        (tmp_path / "first" / "model.onnx").write_text("cut short")
    else:  # only the operator chooses what is loaded
        features = EMBED | {"embedding_model": write_model(tmp_path / "other", [2, 0, 1])}
    spec = {"algorithm": "auto_classifier", "features": features}
    refusal = app.request("POST", "/v1/sessions", json=spec).json()
    assert refusal["code"] == "no_embedding_model" and remedy in refusal["detail"]
    assert app.ok("GET", "/v1/sessions")["sessions"] == []


def test_even_one_short_text_is_too_costly_for_the_event_loop():
    spec = SessionSpec(algorithm="auto_classifier", features=EMBED)
    session = new_session(resolve(spec, UNLIMITED), UNLIMITED)
    short, long = (session.cost("predict", Batch(1, {"x": [{"t": t}]})) for t in ("a", "a " * 500))
    assert workers.INLINE < short < long / 3
