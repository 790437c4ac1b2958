"""`regretless predict`, judged by single calls to the same session."""

import csv
import datetime
import io
import math

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from regretless.cli import predict as command
from regretless_client import Client
from tests.support.files import npz, parquet
from tests.support.streaming import Streamer

XS = [{"a": 1, "town": "007"}, {"a": -2.5, "town": "x1"}, {"a": None, "town": "007"}]
TABLE = 'id,A,town,note\n01,1,007,=1+1\n02,-2.5,x1,"a, b"\n03,,007,\n'


@pytest.fixture
def cli(shared_server, tmp_path, monkeypatch):
    monkeypatch.setattr(command, "_BATCH_ROWS", 2)
    return Streamer(shared_server, tmp_path)


@pytest.fixture
def trained(cli):
    with Client(cli.server.url) as client:

        def make(algorithm, ys, xs=XS):
            session = client.session(cli.name, algorithm=algorithm)
            session.update_batch(xs * 20, ys * 20)
            return session

        yield make


def run(cli, path, *options, piped=None, status=0):
    runner = CliRunner(catch_exceptions=False)
    result = runner.invoke(command.predict, cli.arguments(path, *options), input=piped)
    assert result.exit_code == status, result.output
    return result


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.mark.parametrize("piped", [False, True])
def test_each_row_gets_what_a_single_call_gets(cli, trained, piped):
    session = trained("logistic", ["=yes", "no", "no"])
    before = dict(session.refresh().counter)
    found = rows(run(cli, "-" if piped else cli.file(TABLE), "--keep", "id,a,note", piped=TABLE))
    kept = [[row[name] for name in ("id", "A", "note")] for row in found]
    assert kept == [["01", "1", "'=1+1"], ["02", "-2.5", "a, b"], ["03", "", ""]]
    assert [row["prediction"] for row in found] == ["'=yes", "no", "no"]
    for row, x in zip(found, XS, strict=True):
        given = [float(row["probability_=yes"]), float(row["probability_no"])]
        assert given == session.predict(x).probabilities
    assert dict(session.refresh().counter) == before


def test_parquet_keeps_its_types_and_gains_an_interval(cli, trained):
    session, days = trained("auto_regressor", [1, 5, 2]), [datetime.date(2025, 3, 4)] * 3
    body = parquet(a=[1, -2.5, None], town=["007", "x1", "007"], day=days, key=[2**60, 1, 2])
    run(cli, cli.file(body), "--keep", "day,key", "--out", cli.folder / "out.parquet")
    expected = session.predict_batch(XS)
    low, high = map(list, zip(*expected.interval, strict=True))
    found = pq.read_table(cli.folder / "out.parquet").to_pydict()
    assert found == {"day": days, "key": [2**60, 1, 2]} | {
        "prediction": expected.prediction,
        "low": low,
        "high": high,
    }


@pytest.mark.parametrize(
    ("body", "options"),
    [
        (npz(x=[[1, 0], [0, 1]]), []),
        ("key,p,q\nk1,1,0\nk2,0,1\n", ["--keep", "key"]),
        ('{"x": [1, 0], "id": 1}\n{"x": [0, 1], "id": 2}', ["--keep", "id"]),
    ],
    ids=["npz", "csv", "ndjson"],
)
def test_a_positional_session(cli, trained, body, options):
    trained("perceptron", [1, -1], [[1, 0], [0, 1]])
    run(cli, cli.file(body), *options, "--out", cli.folder / "out.pq")
    found = pq.read_table(cli.folder / "out.pq").to_pydict()
    assert (found["prediction"], found["score"]) == ([1, -1], [1, -1])
    assert cli.get()["counter"]["pending"] == 0


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("a\n1\n2\n1e31\n", [], "Line 4: x["),
        ("a\n1\nold\n", [], 'Line 3: "old"'),
        ("a\n", [], "no rounds"),
        ("a\n1\n", ["--keep", "b"], 'no column "b"'),
        ("a,prediction\n1,1\n", ["--keep", "prediction"], "its own column"),
    ],
)
def test_a_refusal_leaves_the_output_as_it_was(cli, trained, body, options, message):
    trained("logistic", [1, 0, 0])
    out = cli.file("earlier", "out.csv")
    assert message in run(cli, cli.file(body), *options, "--out", out, status=1).stderr
    assert out.read_text() == "earlier"
    assert {path.name for path in cli.folder.iterdir()} == {"data", "out.csv"}


@pytest.mark.parametrize("first", [6, 3], ids=["new rows", "some rows that it has learned"])
def test_each_row_sees_the_earlier_ones_in_its_windows(cli, first):
    features = {"windows": [{"by": "card", "over": "1h"}], "clock": "at", "ignore": ["at"]}
    cli.create(algorithm="ridge", features=features)
    cli.post("/update/batch", x=[{"card": "a", "at": n} for n in range(6)], y=list(range(6)))
    before, weights = cli.get(), cli.get("/model")
    table = "card,at\n" + "".join(f"a,{n}\n" for n in range(first, 11))
    found = [float(row["prediction"]) for row in rows(run(cli, cli.file(table)))]
    own = weights["weights"]
    rest = weights["intercept"] + own["card=a"] + own["card@log_seconds_since"] * math.log(2)
    assert found == pytest.approx([rest + own["card@1h.count"] * n for n in range(first, 11)])
    assert cli.get() == before


def test_a_line_of_ndjson_keeps_a_field_of_its_x(cli, trained):
    trained("logistic", [1, 0, 0])
    path = cli.file('{"id": "k", "x": {"a": 1, "town": "x1"}}\n')
    (found,) = rows(run(cli, path, "--keep", "id,town"))
    assert (found["id"], found["town"]) == ("k", "x1")


def test_a_bandit_does_not_predict(cli):
    cli.create(algorithm="ucb1", arms=2)
    assert "pull" in run(cli, cli.file("a\n1\n"), status=1).stderr


def test_an_export_predicts_as_its_session_does(cli, trained):
    export, path = cli.folder / "model.json", cli.file(TABLE)
    trained("auto_classifier", ["yes", "no", "no"]).export(export)
    served = run(cli, path, "--keep", "id").stdout
    offline = [str(path), "--keep", "id", "--model", str(export), "--url", "unused"]
    assert CliRunner().invoke(command.predict, offline).stdout == served
    assert "either --session or --model" in run(cli, path, "--model", export, status=2).stderr
