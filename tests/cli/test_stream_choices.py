"""What `regretless stream` chooses unaided, and one table by every way in."""

import datetime
import json
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest

from regretless.formats import CSV, JSON_ARRAY, PARQUET, XLSX
from regretless.formats.guesses import Task, in_order, is_row_number, task_of
from regretless_client import Client
from tests.support.files import parquet, workbook
from tests.support.streaming import Streamer

ROWS = range(40)
RANKING = {"candidates": [{"id": "a"}, {"id": "b"}], "ranking": ["b"], "rewards": [1]}
NOISE = np.random.default_rng(0).random(40).round(3).tolist()


@pytest.fixture
def cli(shared_server, tmp_path):
    return Streamer(shared_server, tmp_path)


def as_csv(**columns):
    rows = (columns, *zip(*columns.values(), strict=True))
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("values", "name", "expected"),
    [
        (["a", "b", "c"], "y", Task(True)),
        ([0, 1] * 9, "y", Task(True)),
        ([True, False], "y", Task(True)),
        ([1, 2, 3, 4, 5] * 9, "stars", Task(True, in_doubt=True)),
        ([200, 404, 500] * 9, "status", Task(True, in_doubt=True)),
        ([*range(26)] * 9, "class", Task(True, in_doubt=True)),
        ([*range(26)] * 9, "visits", Task(False, in_doubt=True)),
        ([120_000, 250_000, 99_000], "price", Task(False, in_doubt=True)),
        (range(0, 9999, 7), "price", Task(False)),
        ([1, 1.5, "oops"], "y", Task(False)),
    ],
)
def test_classes_or_amounts(values, name, expected):
    assert task_of(Counter(values), name) == expected


@pytest.mark.parametrize(
    "counts",
    [
        {"ok": 9, "fraud": 1},
        {"No": 1, "Yes": 9},
        {"nein": 1, "ja": 9},
        {0: 1, 1: 9},
        {False: 1, True: 9},
        {2: 9, 1: 1},
        {"a": 5, "b": 5},
        {"a": 1, "b": 9, "c": 5},
    ],
    ids=str,
)
def test_the_positive_label_is_yes_or_else_the_rarer(counts):
    assert in_order([*counts.items()]) == in_order([*counts.items()][::-1]) == list(counts)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("No", range(1, 41), True),
        ("PassengerId", range(892, 2000, 9), True),
        ("day", range(40), False),
        ("a", range(1980, 2020), False),
        ("a", range(0, 400, 10), False),
        ("a", range(5), False),
    ],
)
def test_row_numbers(name, values, expected):
    assert is_row_number(name, list(values)) == expected


@pytest.mark.parametrize("piped", [False, True])
def test_a_target_is_enough(cli, piped):
    body = as_csv(
        id=[f"0{n}" for n in ROWS],
        row=ROWS,
        zip=[f"0{2100 + n % 7}" for n in ROWS],
        review=[f"it was very good, {n} times".replace(",", "") for n in ROWS],
        day=[f"{n % 28 + 1}/03/2024" for n in ROWS],
        size=NOISE,
        price=[1000 * int(900 * n) for n in NOISE],
    )
    path = "-" if piped else cli.file(body)
    said = cli.run(path, "--target", "price", piped=body).stderr
    expected = {"text": ["review"], "categories": ["zip"], "time": ["day"], "ignore": ["id", "row"]}
    assert cli.get()["algorithm"] == "auto_regressor"
    assert cli.get()["features"].items() >= (expected | {"dates": "day-first"}).items()
    for words in ("taken for amounts", 'Text: "review"', '"row" only names', "--numbers row"):
        assert words in said
    assert "Warning" not in said
    assert cli.counter(path, "--target", "price", piped=body)["rounds"] == 80


def test_numbers_keeps_a_counting_column(cli):
    cli.counter(cli.file(as_csv(row=ROWS, a=NOISE, y=NOISE)), "--numbers", "row")
    assert cli.get("/columns")["columns"] == {"row": "number", "a": "number"}


def test_ratings_say_how_to_choose_the_other(cli):
    said = cli.run(cli.file(as_csv(a=NOISE, y=[1 + n % 5 for n in ROWS]))).stderr
    assert "use --algorithm auto_regressor" in said
    assert cli.get()["labels"] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("body", "options", "algorithm"),
    [
        ("arm,reward\nred,1\nblue,0\n", [], "auto_bandit"),
        ("item,click\nred,1\nblue,0\n", ["--map", "arm:item,reward:click"], "auto_bandit"),
        ('{"arm": "a", "reward": 1}\n{"arm": "b", "reward": 0}', [], "auto_bandit"),
        ("arm,reward,cured\na,1,yes\nb,2,no\n", ["--target", "cured"], "auto_classifier"),
        (2 * (json.dumps(RANKING) + "\n"), [], "auto_ranker"),
        ("1.5 1:2\n2.5 1:3\n", [], "auto_regressor"),
    ],
)
def test_the_fields_choose_the_algorithm(cli, body, options, algorithm):
    assert cli.counter(cli.file(body), *options)["rounds"] == 2
    assert cli.get()["algorithm"] == algorithm


def test_dates_that_parquet_holds_as_strings(cli):
    body = parquet(day=["04/03/2025", "05/03/2025"], y=[0, 1])
    assert "--dates day-first" in cli.refusal(cli.file(body))
    cli.counter(cli.file(body), "--dates", "day-first", "--algorithm", "logistic")
    assert "day@weekday=tue" in cli.get("/model")["weights"]


@pytest.mark.slow
def test_one_table_gives_the_same_rounds_by_every_way(cli):
    days = [datetime.date(2025, 3, 4), datetime.date(2025, 3, 24)]
    times = [datetime.datetime(2025, 3, 4, 17, 30), datetime.datetime(2025, 3, 24)]
    columns = {"day": days, "at": times, "zip": ["02134", "10001"], "town": ["Zürich", None]}
    columns |= {"cost": [1200.5, None], "share": [0.125, 0.07], "y": [-7.25, 3.0]}
    frame = pd.DataFrame(columns)
    rows = list(zip(*columns.values(), strict=True))
    american = (
        "day,at,zip,town,cost,share,y\r\n"
        '3/4/2025,3/4/2025 5:30 PM,02134,Zürich,"$1,200.50",12.5%,(7.25)\r\n'
        "3/24/2025,3/24/2025 12:00 AM,10001,,#N/A,7.0%,3.00\r\n"
        'Total,,,,"$1,200.50",,(4.25)\r\n'
    )
    german = (
        "Bericht;;;;;;\r\nday;at;zip;town;cost;share;y\r\n"
        "04.03.2025;04.03.2025 17:30;02134;Zürich;1.200,50 €;12,5 %;-7,25\r\n"
        "24.03.2025;24.03.2025 00:00;10001;;-;7,0 %;3\r\n"
    )
    records = [dict(zip(columns, row, strict=True)) for row in rows]
    files = [
        (frame.to_csv(index=False).encode(), CSV),
        (american.encode("utf-8-sig"), CSV),
        (german.encode("cp1252"), CSV),
        (workbook(list(columns), *rows), XLSX),
        (json.dumps(records, default=str, indent=2).encode(), JSON_ARRAY),
        (frame.to_parquet(), PARQUET),
    ]
    expected = [
        {"day": "2025-03-04", "at": "2025-03-04T17:30:00+00:00", "zip": "02134", "town": "Zürich"}
        | {"cost": 1200.5, "share": 0.125, "y": -7.25},
        {"day": "2025-03-24", "at": "2025-03-24T00:00:00+00:00", "zip": "10001", "town": None}
        | {"cost": None, "share": 0.07, "y": 3},
    ]
    with Client(cli.server.url) as client:

        def learned_by(learn, *arguments):
            cli.renew()
            session = client.session(cli.name, algorithm="auto_regressor", seed=0)
            learn(session, *arguments)
            assert [one.x | {"y": one.y} for one in session.rounds()] == expected
            return session.predict({"day": "2025-04-01", "zip": "02134", "cost": 9}).prediction

        predictions = set()
        for body, media_type in files:
            predictions |= {
                learned_by(lambda s, *file: s.send_batch(*file), body, media_type),
                learned_by(lambda _, body: cli.counter(cli.file(body)), body),
                learned_by(lambda _, body: cli.counter("-", piped=body), body),
            }
        for one in (frame, pl.DataFrame(columns)):
            xs = one[list(columns)[:-1]]
            predictions.add(learned_by(lambda s, *data: s.learn(*data), xs, one["y"]))
    assert len(predictions) == 1
