import csv
import io
import json

import numpy as np
import pytest

from regretless.server.api.streaming import streamed
from regretless.server.history import log_view
from regretless.server.history import rounds as listing
from regretless.server.history.spreadsheet import MAX_COLUMNS
from regretless.server.store.reader import Reader
from tests.support.feeding import checkpoint

CSV, NDJSON = {"accept": "text/csv"}, {"accept": "application/x-ndjson"}
START = "2027-01-15T08:00:00.000Z"


def table(session):
    response = session.request("GET", "rounds", headers=CSV)
    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    return list(csv.DictReader(io.StringIO(response.text, newline="")))


def counting(app, batches, size, **fields):
    """A session whose round n has the target n."""
    session = app.create("counting", "ridge", **fields)
    feed(session, batches, size)
    return session


def feed(session, batches, size):
    done = session.counter["rounds"]
    for first in range(done + 1, done + 1 + batches * size, size):
        session.post("update/batch", x=[[1]] * size, y=list(range(first, first + size)))
        checkpoint(session)


def test_rounds_come_in_learning_order_with_what_was_served(app):
    session = app.create("s", "multiclass_perceptron")
    session.post("predict", id="late", x={"a": 1})
    app.clock.now += 1.5
    session.post("update", x={"b": "red"}, y=False)
    session.post("update", id="late", y="spam")
    later = "2027-01-15T08:00:01.500Z"
    same = {"learned_at": later, "prediction": None, "mistake": True, "loss": None}
    assert session.get("rounds") == {
        "rounds": [
            {"round": 1, "id": None, "opened_at": later, "x": {"b": "red"}, "y": False, **same},
            {"round": 2, "id": "late", "opened_at": START, "x": {"a": 1}, "y": "spam", **same},
        ],
        "next": None,
        "oldest_round": 1,
        "counter": session.counter,
    }


def test_a_bandits_rounds_say_where_each_reward_came_from(app):
    feedback = {"wait_seconds": 5, "default_reward": 0}
    session = app.create("s", "exp3", arms=["a", "b", 3], feedback=feedback)
    session.post("pull", arms=[3])
    session.post("reward", arm="b", reward=0.5, probability=0.25)
    app.clock.now += 6
    fields = ("arms", "arm", "probability", "reward", "source")
    assert [[one[field] for field in fields] for one in session.get("rounds")["rounds"]] == [
        [None, "b", 0.25, 0.5, "elsewhere"],
        [[3], 3, 1.0, 0.0, "default"],
    ]


def test_arrays_are_listed_as_json_would_have_given_them(app):
    session, file = app.create("s", "perceptron"), io.BytesIO()
    np.savez(file, x=np.array([[0, 255]], np.uint8), y=np.array([-1.0]))
    headers = {"content-type": "application/x-npz"}
    session.request("POST", "update/batch", content=file.getvalue(), headers=headers)
    line = session.request("GET", "rounds", headers=NDJSON).text
    assert '"x":[0,255],"y":-1,"prediction":-1,"mistake":false' in line


def test_pages_and_formats_agree(app, monkeypatch):
    monkeypatch.setattr(log_view, "_PAGE_BYTES", 2_000)
    session = counting(app, 9, 70)
    paged, after = [], 0
    while after is not None:
        page = session.get("rounds", after=after, limit=45)
        paged, after = paged + page["rounds"], page["next"]
    assert [(one["round"], one["y"]) for one in paged] == [(n, n) for n in range(1, 631)]
    lines = session.request("GET", "rounds", headers=NDJSON).text.splitlines()
    assert list(map(json.loads, lines)) == paged
    assert [float(row["loss"]) for row in table(session)] == [one["loss"] for one in paged]
    assert session.get("rounds")["next"] == 100
    assert session.get("rounds", after=10**6)["rounds"] == []
    weighed = {"accept": "text/csv;q=0.5, application/x-ndjson;q=0.9"}
    assert session.request("GET", "rounds", headers=weighed).text.splitlines() == lines


def test_a_page_reads_only_its_own_part_of_the_log(app, monkeypatch):
    session, read, log_page = counting(app, 40, 10), [], Reader.log_page

    def watched(*arguments):
        read.extend(appends := log_page(*arguments))
        return appends

    monkeypatch.setattr(log_view, "_PAGE_BYTES", 1)
    monkeypatch.setattr(Reader, "log_page", watched)
    assert [one["y"] for one in session.get("rounds", after=309, limit=2)["rounds"]] == [310, 311]
    assert len(read) == 2


def test_a_reader_who_fell_behind_the_trimming_is_told(app):
    session = counting(app, 30, 100, history={"max_mb": 0.02})
    page = session.get("rounds", limit=1)
    oldest = page["oldest_round"]
    assert 1 < oldest == page["rounds"][0]["round"] == page["rounds"][0]["y"]
    assert session.get("rounds", after=oldest - 1, limit=1) == page
    problem = session.request("GET", "rounds", params={"after": oldest - 2}).json()
    assert (problem["status"], problem["oldest_round"]) == (410, oldest)


@pytest.mark.parametrize("writer", [listing.as_json, listing.as_ndjson, listing.as_csv])
@pytest.mark.parametrize("cause", ["history_trimmed", "unknown_session"])
@pytest.mark.slow
def test_a_stream_that_is_cut_does_not_look_complete(app, monkeypatch, writer, cause):
    monkeypatch.setattr(log_view, "_PAGE_BYTES", 1)
    session = counting(app, 5, 100, history={"max_mb": 0.03})
    span = app.portal.call(listing.Span.open, app.service, session.name, 0, None)
    body = app.portal.call(streamed, writer(span), "text/plain").body_iterator
    if cause == "history_trimmed":
        feed(session, 20, 100)
    else:
        session.request("DELETE")
        counting(app, 5, 100)
    received = []

    async def receive():
        async for chunk in body:
            received.append(chunk)

    with pytest.raises(ConnectionAbortedError):
        app.portal.call(receive)
    assert received[-1] == f'\n"INCOMPLETE: {cause}'.encode()


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\uff1d1", "'a"])
def test_text_that_a_spreadsheet_would_run_is_marked_as_text(app, text):
    classifier = app.create("c", "perceptron", labels=[-1, text])
    classifier.post("update", id=text, x={text: text, "n": -1}, y=text)
    (row,) = table(classifier)
    assert [row["id"], row["y"], row[f"x.{text}"]] == [f"'{text}"] * 3
    assert [row["prediction"], row["x.n"]] == ["-1", "-1"]
    bandit = app.create("b", "ucb1", arms=[text])
    bandit.post("reward", arm=text, reward=1)
    assert table(bandit)[0]["arm"] == f"'{text}"


def test_other_text_is_kept_whole_and_always_quoted(app):
    session, text = app.create("s", "logistic"), '<script>"a",b\n</script>;=1+1'
    session.post("update", x={text: 2}, y=text)
    session.post("update", x={"later": True}, y="a;=1+1")
    first, second = table(session)
    assert (first["y"], first[f"x.{text}"], first["x.later"]) == (text, "2", "")
    assert second["x.later"] == "true"
    assert ',"a;=1+1",' in session.request("GET", "rounds", headers=CSV).text


def test_features_too_many_for_columns_share_one_cell(app):
    session = app.create("s", "perceptron")
    session.post("update", x=[0.5] * (MAX_COLUMNS + 1), y=1)
    assert json.loads(table(session)[0]["x"]) == [0.5] * (MAX_COLUMNS + 1)
