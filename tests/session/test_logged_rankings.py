"""A ranker learns from rankings that were shown elsewhere, and claims only what they support."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx

from regretless.formats import PARQUET
from regretless_client import Client
from tests.support.streaming import Streamer

OFFER = [{"id": item} for item in (1, 2, 3)]
FAVOURITE = {"phone": 2, "desk": 3}
ROW = {"x": {"on": "phone"}, "candidates": OFFER, "ranking": [2, 1], "rewards": [1, 0]}


def log(count=300):
    """Of a system that shows the first item in half of rounds. Only favourites are clicked."""
    rng, chances = np.random.default_rng(0), {1: 0.5, 2: 0.25, 3: 0.25}
    for _ in range(count):
        device, item = str(rng.choice(list(FAVOURITE))), int(rng.choice([1, 1, 2, 3]))
        shown = {"ranking": [item], "probabilities": [chances[item]]}
        yield {
            "x": {"on": device},
            "candidates": OFFER,
            "rewards": [1 * (item == FAVOURITE[device])],
        } | shown


def columns(rows, without=""):
    return {field: [row[field] for row in rows] for field in rows[0] if field != without}


def favourites(session):
    ask = session.post
    return {on: ask("predict", x={"on": on}, candidates=OFFER)["prediction"] for on in FAVOURITE}


def test_a_log_without_probabilities_teaches_but_proves_nothing(app):
    session = app.create("s", "auto_ranker")
    session.post("reward/batch", **columns(list(log()), without="probabilities"))
    assert favourites(session) == FAVOURITE
    counter = session.counter
    assert (counter["rounds"], counter["regret"], counter["regret_interval"]) == (300, 0, [0, 0])
    assert session.get("report")["lifetime"]["gain"] is None
    assert "no probabilities" in session.refusal("evaluate", policy={"type": "uniform"})["detail"]


def test_a_log_with_probabilities_values_other_policies(app):
    session, rows = app.create("s", "auto_ranker"), list(log(600))
    session.post("reward/batch", **columns(rows))
    session.post("reward", **ROW)
    found = session.post("evaluate", policy={"type": "uniform"})
    by_hand = np.mean([row["rewards"][0] / 3 / row["probabilities"][0] for row in rows])
    assert found["ips"]["value"] == approx(by_hand)
    assert found["ips"]["interval"][0] < 1 / 3 < found["ips"]["interval"][1]
    assert "rest on the probabilities given" in found["warnings"][0]
    assert "1 rankings have no probabilities" in found["warnings"][1]
    assert session.counter["regret"] == 0  # it has shown nothing itself


def test_logged_rounds_are_replayed_listed_forked_moved_and_erased(app):
    session = app.create("s", "auto_ranker")
    session.post("fork", name="challenger", follow=True)
    opened = session.post("rank", candidates=OFFER)["id"]
    mixed = {field: [value, None] for field, value in ROW.items()} | {"rewards": [[1, 0], [1]]}
    session.post("reward/batch", **mixed, id=[None, opened], time=["2024-05-01", None])
    session.post("reward/batch", **columns(list(log(50))))
    first, second, *_ = session.get("rounds")["rounds"]
    assert (first["source"], first["opened_at"][:10]) == ("elsewhere", "2024-05-01")
    assert first["ranking"] == [{"id": 2, "probability": None}, {"id": 1, "probability": None}]
    assert (second["source"], second["id"]) == ("reward", opened)

    def scores(name):
        asked = {"x": {"on": "phone"}, "candidates": OFFER}
        return app.ok("POST", f"/v1/sessions/{name}/predict", json=asked)["scores"]

    before = scores("s")
    app.forget_memory()
    session.post("fork", name="copy")
    app.ok("POST", "/v1/sessions/import", params={"name": "moved"}, json=session.get("export"))
    assert before == scores("s") == scores("copy") == scores("moved")
    assert app.ok("GET", "/v1/sessions/challenger/compare?with=s")["rounds"] == 1
    on_phones = 1 + sum(row["x"]["on"] == "phone" for row in log(50))
    assert session.post("erase", where={"on": "phone"})["erased"] == on_phones


def test_a_repeat_counts_once(app):
    session = app.create("s", "auto_ranker")
    for _ in range(2):
        assert session.post("reward", id="old-1", **ROW)["counter"]["rounds"] == 1
    assert session.refusal("reward", id="old-1", **ROW | {"ranking": [1, 2]})["code"] == "id_reused"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ranking": None}, "ranking is missing"),
        ({"ranking": [2, 9]}, "9, which is not in candidates"),
        ({"ranking": [2, "2"]}, "twice"),
        ({"ranking": [2, 1.5]}, "ranking[1]"),
        ({"slots": 3}, "2 ids for 3 slots"),
        ({"rewards": [1]}, "a list of 2"),
        ({"probabilities": [0.5]}, "a list of 2"),
        ({"probabilities": [0.5, 0]}, "probabilities[1]"),
        ({"probabilities": [0.5, 1], "candidates": None}, "needs the candidates"),
        ({"id": "open"}, "was ranked here"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_learned(app, change, cause):
    session = app.create("s", "auto_ranker")
    session.post("rank", id="open", candidates=OFFER, slots=2)
    fields = {field: [ROW.get(field), value] for field, value in (ROW | change).items()}
    refusal = session.refusal("reward/batch", **fields)
    assert (cause in refusal["detail"], refusal["row"]) == (True, 1), refusal
    assert session.counter["rounds"] == 0


def as_parquet(rows):
    flat = [row["x"] | {key: row[key] for key in row.keys() - {"x"}} for row in rows]
    pq.write_table(pa.Table.from_pylist(flat), saved := io.BytesIO())
    return saved.getvalue()


@pytest.mark.parametrize("others", [{}, {"hour": 9}])
@pytest.mark.parametrize("bandit", [False, True])
def test_a_parquet_logs_column_x_is_the_context(app, bandit, others):
    session = app.create("s", "auto_bandit", arms=2) if bandit else app.create("s", "auto_ranker")
    row = {"x": ROW["x"], "arm": 1, "reward": 1} if bandit else ROW
    pq.write_table(pa.Table.from_pylist([row | others, row | {"x": None}]), saved := io.BytesIO())
    sent = {"content": saved.getvalue(), "headers": {"content-type": PARQUET}}
    app.ok("POST", f"{session.path}/reward/batch", **sent)
    first, second = session.get("rounds")["rounds"]
    assert (first["x"], second["x"] or None) == ({"on": "phone"} | others, None)


def as_csv(rows):
    lines = (f"{row['x']['on']},{row['ranking'][0]},{row['rewards'][0]}\n" for row in rows)
    return "on,item,click\n" + "".join(lines)


@pytest.mark.parametrize(
    ("name", "write", "options"),
    [
        ("log.ndjson", lambda rows: "\n".join(map(json.dumps, rows)), ()),
        ("log.parquet", as_parquet, ()),
        ("log.csv", as_csv, ("--map", "ranking:item,reward:click")),
    ],
)
def test_a_file_is_streamed(shared_server, tmp_path, name, write, options):
    streamer = Streamer(shared_server, tmp_path)
    path = streamer.file(write(log()), name)
    assert streamer.counter(path, *options)["rounds"] == 300
    with Client(shared_server.url) as client:
        session = client.session(streamer.name)
        assert session.predict({"on": "desk"}, candidates=OFFER).prediction == 3
        assert session.reward(**ROW, probabilities=[0.25, 0.5]).counter.rounds == 301
        assert session.reward_batch(**columns([ROW, ROW])).counter.rounds == 303
