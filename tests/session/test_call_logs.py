"""Logs of mixed calls, and batches whose bad rows are skipped, served and in process."""

import io
import json

import pandas as pd
import pytest

import regretless
from regretless.session import snapshot
from regretless_client import Gone, NotFound
from tests.support.cases import CASES, each_case, play, script
from tests.support.inprocess import App, Clock

NDJSON = {"Content-Type": "application/x-ndjson"}
KINDS = ("logistic", "ridge", "descent-linear", "hedge-losses", "linucb", "auto-ranker")
SLOW = pytest.mark.slow
OF_EACH_KIND = [case for case in CASES if case.title in KINDS]


def as_log(calls):
    lines = (c if isinstance(c, str) else json.dumps({"verb": c[0], **c[1]}) for c in calls)
    return "\n".join(lines)


def send(handle, calls, headers=(), **params):
    headers = NDJSON | dict(headers)
    return handle.request("POST", "events", content=as_log(calls), headers=headers, params=params)


def state(handle):
    return [handle.get(route) for route in ("model", "report", "rounds", "curve")]


@pytest.mark.parametrize(
    "case",
    [pytest.param(c, id=c.title, marks=[] if c.title in KINDS else SLOW) for c in CASES],
)
def test_a_log_leaves_and_replies_what_its_calls_do_one_by_one(app, case):
    calls = script(case, 40)
    whole, singly = case.create(app, "whole"), case.create(app, "singly")
    reply, expected = send(whole, calls).json(), play(singly, calls)
    assert (reply["count"], reply["counter"]) == (len(calls), expected[-1]["counter"])
    for row, single in enumerate(expected):
        said = {k: v for k, v in single.items() if k not in ("counter", "labels", "warnings")}
        assert {field: reply[field][row] for field in said} == said
    assert state(whole) == state(singly)
    app.forget_memory()
    assert state(whole) == state(singly)


@each_case(OF_EACH_KIND)
@pytest.mark.slow
def test_a_fault_that_shows_only_after_earlier_lines_undoes_them(app, case):
    calls = script(case, 30)
    failed, clean = case.create(app, "failed"), case.create(app, "clean")
    model = regretless.Model(algorithm=case.algorithm, seed=7, **case.fields)
    for handle in (failed, clean):
        send(handle, calls[:10]).raise_for_status()
    model.events(as_log(calls[:10]))
    # Feedback would be right for this round, had the line before not ended it.
    (_, opening), (settling, feedback) = calls[-1], next(c for c in calls if c[0] == case.verbs[1])
    feedback = {k: v for k, v in feedback.items() if k != "x"} | {"id": opening["id"]}
    bad = [*calls[10:], ("expire", {"id": opening["id"]}), (settling, feedback)]

    refusal = send(failed, bad).json()
    assert (refusal["code"], refusal["line"]) == ("round_expired", len(bad))
    with pytest.raises(Gone):
        model.events(as_log(bad))
    assert state(failed) == state(clean)
    assert dict(model.model()) == clean.get("model")
    # Its ids were not used up, nor its random numbers.
    reply = send(clean, calls[10:]).json()
    assert send(failed, calls[10:]).json() == reply == dict(model.events(as_log(calls[10:])))
    assert state(failed) == state(clean)


def test_many_small_logs_share_one_copy_of_a_model(monkeypatch):
    dump, copies = snapshot.dump, []
    monkeypatch.setattr(snapshot, "dump", lambda session: copies.append(1) or dump(session))
    monkeypatch.setattr("regretless.model.time", Clock())
    model, twin = (regretless.Model(algorithm="perceptron") for _ in range(2))
    for number in range(100):
        x, y = {f"f{number}": 1}, (-1) ** number
        model.events([{"verb": "predict", "id": number, "x": x}] * 2)
        model.update(y=y, id=number)
        twin.predict(x, id=number)
        twin.update(y=y, id=number)
    with pytest.raises(NotFound, match="Line 2"):
        model.events([{"verb": "update", "x": {"a": 1}, "y": 1}, {"verb": "expire", "id": "no"}])
    assert len(copies) == 1
    assert (model.model(), model.report(), model.curve()) == (
        twin.model(),
        twin.report(),
        twin.curve(),
    )


BAD_LINES = [
    ('{"verb": "update", "x": {"a": 1}, "y": 1', "malformed_body"),
    ("[1]", "invalid_file"),
    ("{}", "wrong_verb"),
    ('{"verb": ["update"]}', "wrong_verb"),
    ('{"verb": "pull"}', "wrong_verb"),
    ('{"verb": "predict", "x": {"a": 1}, "y": 1}', "unknown_field"),
    ('{"verb": "update", "colour": "red"}', "unknown_field"),
    ('{"verb": "update", "x": {"a": 1}, "y": "cat"}', "unknown_label"),
    ('{"verb": "update", "x": {"a": NaN}, "y": 1}', "invalid_input"),
    ('{"verb": "update", "id": "never", "y": 1}', "unknown_round"),
    ('{"verb": "predict", "id": "g", "x": {"a": 2}}', "id_reused"),
    (json.dumps({"verb": "predict", "id": "i" * 300, "x": {"a": 1}}), "over_limit"),
    ('{"verb": "expire"}', "invalid_input"),
    ('{"verb": "update", "x": {"a": "\0"}, "y": 1}', "invalid_file"),
]
GOOD = [
    ("predict", {"id": "g", "x": {"a": 1}}),
    *(("update", {"x": {"a": n % 3 - 1, "b": n}, "y": (-1) ** n}) for n in range(len(BAD_LINES))),
]


def test_each_bad_line_is_refused_with_its_place_or_skipped(app):
    handle, clean = app.create("s", "perceptron"), app.create("clean", "perceptron")
    for line, code in BAD_LINES:
        refusal = send(handle, [GOOD[0], "", line]).json()
        assert (refusal["code"], refusal["line"]) == (code, 3), refusal
    assert handle.counter["opened"] == 0

    mixed = [call for pair in zip(GOOD, BAD_LINES, strict=False) for call in (pair[0], pair[1][0])]
    reply = send(handle, [*mixed, GOOD[-1]], on_error="skip").json()
    told = [(error["row"], error["line"], error["code"]) for error in reply["errors"]]
    assert told == [(2 * n + 1, 2 * n + 2, code) for n, (_, code) in enumerate(BAD_LINES)]
    assert reply["count"] == len(GOOD)
    assert reply["prediction"][1::2] == [None] * len(BAD_LINES)
    assert reply["prediction"][::2] == [one["prediction"] for one in play(clean, GOOD)]
    assert state(handle) == state(clean)


def test_a_log_sent_again_counts_once_by_its_ids_or_its_key(app):
    handle = app.create("s", "logistic", labels=[0, 1], feedback={"default_label": 0})
    calls = [("predict", {"id": n, "x": [n]}) for n in range(3)]
    calls += [("update", {"id": 0, "y": 1}), ("expire", {"id": 0}), ("expire", {"id": 1})]
    first = send(handle, calls).json()
    assert [one["y"] for one in handle.get("rounds")["rounds"]] == [1, 0]
    app.restart()
    assert send(handle, calls).json() == first
    unnamed, key = [("update", {"x": [1], "y": 1})] * 2, {"Idempotency-Key": "k"}
    assert send(handle, unnamed, key).json() == send(handle, unnamed, key).json()
    assert send(handle, unnamed[:1], key).json()["code"] == "key_reused"
    assert (handle.counter["rounds"], handle.counter["pending"]) == (4, 1)


def _parquet():
    file = io.BytesIO()
    pd.DataFrame({"a": [1.0, 2, 3, 4, 5], "y": [1.0, None, 3, float("inf"), 5]}).to_parquet(file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("media_type", "body", "params"),
    [
        (
            "application/json",
            json.dumps({"x": [{"a": 1}, 7, {"a": 3}, {"a": 4}, {"a": 5}], "y": [1, 2, 3, "x", 5]}),
            {},
        ),
        ("text/csv", "a,y\n1,1\n2,2,2\n3,3\nfour,4\n5,5\n", {"target": "y"}),
        ("text/csv", "a,y\n1,1\n2,\n\n3,3\n4,many\n5,5\n", {"target": "y"}),
        (
            "application/x-ndjson",
            '{"a":1,"y":1}\n{"a"\n{"a":3,"y":3}\n{"a":4}\n{"a":5,"y":5}',
            {"target": "y"},
        ),
        ("application/vnd.apache.parquet", _parquet(), {"target": "y"}),
    ],
    ids=["json", "ragged-csv", "csv", "ndjson", "parquet"],
)
def test_a_batch_skips_its_bad_rows(app, media_type, body, params):
    handle, clean = app.create("s", "ridge"), app.create("clean", "ridge")
    arguments = {"content": body, "headers": {"Content-Type": media_type}}
    assert handle.request("POST", "update/batch", params=params, **arguments).status_code < 500
    assert handle.counter["rounds"] == 0
    params = params | {"on_error": "skip"}
    reply = handle.request("POST", "update/batch", params=params, **arguments).json()
    expected = clean.post("update/batch", x=[{"a": a} for a in (1, 3, 5)], y=[1, 3, 5])
    assert [error["row"] for error in reply["errors"]] == [1, 3]
    assert (reply["count"], reply["prediction"][::2]) == (3, expected["prediction"])
    assert handle.get("model") == clean.get("model")

    model = regretless.Model(algorithm="ridge")
    assert dict(model.send_batch(body, media_type, **params)) == reply


def test_a_fault_of_the_whole_request_is_not_skipped(app):
    handle = app.create("s", "ridge")
    for route, fields, params in [
        ("update/batch", {"x": [[1]], "z": [1]}, {"on_error": "skip"}),
        ("pull/batch", {"count": 1}, {"on_error": "skip"}),
        ("update/batch", {"x": [[1]], "y": [1]}, {"on_error": "ignore"}),
    ]:
        assert handle.request("POST", route, json=fields, params=params).status_code == 422
    assert handle.request("POST", "events", json={"verb": "predict"}).status_code == 415
    assert send(handle, []).status_code == 422


def test_a_key_that_only_reads_opens_no_round_by_skipping(tmp_path):
    writer, reader = "w" * 32, "r" * 32
    with App(tmp_path, api_keys=writer, read_keys=reader) as app:
        app.client.headers["Authorization"] = f"Bearer {writer}"
        handle = app.create("s", "ridge")
        app.client.headers["Authorization"] = f"Bearer {reader}"
        for fields, status in (({"x": [[1]]}, 200), ({"x": [[1], [2]], "id": [None, "a"]}, 403)):
            reply = handle.request("POST", "predict/batch?on_error=skip", json=fields)
            assert reply.status_code == status
        assert send(handle, [("predict", {"x": [1]})]).status_code == 403


def test_the_delay_of_labels_is_the_same_however_they_are_batched(app):
    handle = app.create("s", "ridge")
    handle.post("predict/batch", x=[[1]] * 3, id=["a", "b", "c"])
    # c waits for 1 round, a for b, c and 2 more, and b for c and 2 more.
    handle.post("update/batch", x=[[1]] * 5, y=[1] * 5, id=[None, "c", None, "a", "b"])
    medians = [handle.get("report", window=n)["recent"]["label_delay"] for n in range(1, 6)]
    assert medians == [3, 3, 3, 1, 1]  # of 0, 1, 0, 4, 3
    assert handle.get("report")["lifetime"]["label_delay"] == 1
