"""What `regretless stream` warns of, and the options that it then names."""

import json
import re
import shlex
from datetime import date, timedelta
from unittest.mock import Mock

import numpy as np
import pytest
from click.testing import CliRunner

from regretless.cli.report import report
from regretless.cli.streaming import source
from regretless_client import ConnectionFailed, Session
from tests.support.files import npz, parquet
from tests.support.streaming import Streamer

ROWS = range(120)
NOISE = np.random.default_rng(0).random(120).round(3).tolist()
MIXED = [int(n > 0.5) for n in NOISE]


@pytest.fixture
def cli(shared_server, tmp_path):
    return Streamer(shared_server, tmp_path)


def table(a, y):
    return "a,y\n" + "".join(f"{cell},{label}\n" for cell, label in zip(a, y, strict=True))


def learned(cli):
    return [(row["x"], row["y"]) for row in cli.get("/rounds?limit=1000")["rounds"]]


@pytest.mark.parametrize(
    ("a", "y", "warning", "remedy"),
    [
        (NOISE, sorted(MIXED), "only 2 runs", "--shuffle"),
        (NOISE, [int(n * 1e6) for n in NOISE], "each becomes a class", "--algorithm ridge"),
        ([f"u{n}" for n in ROWS], MIXED, "new value in nearly every row", "--ignore a"),
    ],
    ids=["sorted", "prices", "ids"],
)
@pytest.mark.slow
def test_a_warning_names_the_option_that_ends_it(cli, a, y, warning, remedy):
    path = cli.file(table(a, y).replace("\n", ",1\n").replace("y,1", "y,b", 1))
    said = cli.run(path, "--algorithm", "logistic").stderr
    [printed] = [line for line in said.splitlines() if line.startswith("Warning")]
    assert warning in printed
    assert all(word in printed for word in remedy.split())
    cli.renew()
    result = cli.run(path, *remedy.split())
    assert result.exit_code == 0, result.stderr
    assert "Warning" not in result.stderr


@pytest.mark.parametrize("name", ["Invoice No.", "kg, net", "it's $HOME; `x`", 'a "b"', "100%"])
def test_advice_can_be_pasted_into_a_shell(cli, name):
    body = '"{}",b,y\n'.format(name.replace('"', '""')) + "1,1,0\n2,2,1\nx,3,0\n"
    advice = re.search(r"use (--categories .*) if the column", cli.refusal(cli.file(body)))[1]
    assert cli.counter(cli.file(body), *shlex.split(advice))["rounds"] == 3
    assert cli.get()["features"]["categories"] == [name]


@pytest.mark.parametrize("other", ["OSLO", "Oslo.", "\uff2fslo"])
def test_two_spellings_of_a_category_are_named(cli, other):
    printed = cli.run(cli.file(table(["Oslo", "Bergen", other], [0, 1, 0]))).stderr
    assert f'holds both "Oslo" and "{other}"' in printed


def test_labels_that_follow_the_time_are_not_called_sorted(cli):
    assert "Warning" not in cli.run(cli.file(table(NOISE, [n // 10 % 2 for n in ROWS]))).stderr


def files(a, y):
    """The same rounds in each format. A label of None is left out."""
    rows = list(zip(a, y, strict=True))
    labels = np.array(y, float)
    return {
        "csv": table(a, ["NA" if label is None else label for label in y]),
        "ndjson": "\n".join(json.dumps({"x": {"a": x}, "y": label}) for x, label in rows),
        "libsvm": "\n".join(f"{'' if label is None else label} 1:{x}" for x, label in rows),
        "parquet": parquet(a=a, y=y, row_group_size=7),
        "npz": npz(x=a, y=labels),
        "csr": npz(data=a, indices=[0] * len(a), indptr=range(len(a) + 1), y=labels, shape=[30, 1]),
    }


@pytest.mark.parametrize("format_name", files([1] * 30, [1] * 30))
@pytest.mark.slow
def test_shuffling_and_skipping_are_alike_in_every_format(cli, format_name, monkeypatch):
    monkeypatch.setattr(source, "_CACHED_BYTES", 0)
    a, y = list(range(1, 31)), [None if n % 3 == 0 else n % 2 for n in range(1, 31)]
    body = files(a, y)[format_name]
    assert "--skip-unlabelled" in cli.refusal(cli.file(body))

    def order(path, *options):
        cli.renew()
        printed = cli.run(path, "--skip-unlabelled", "--batch-rows", 7, *options, piped=body).stderr
        assert "Rows skipped for want of a label: 10." in printed
        pairs = [(next(iter(x.values() if isinstance(x, dict) else x)), y) for x, y in learned(cli)]
        assert all(label == x % 2 for x, label in pairs)
        return [x for x, _ in pairs]

    labelled = [n for n in a if n % 3]
    shuffled = [labelled[at] for at in np.argsort(np.random.PCG64(5).random_raw(20))]
    assert order(cli.file(body)) == labelled
    assert order("-", "--shuffle", "--seed", 5, "--skip", 3) == shuffled[3:]


def test_a_refusal_names_the_files_own_place_after_a_shuffle(cli):
    a = [*NOISE[:40], 1e31, *NOISE[41:]]
    assert "Line 42: x[" in cli.refusal(cli.file(table(a, MIXED)), "--shuffle")
    assert "Row 40 " in cli.refusal(cli.file(parquet(a=a, y=MIXED)), "--shuffle")


def test_the_servers_refusal_is_placed_below_cells_that_span_lines(cli):
    cli.counter(cli.file("a,t,y\n1,x,0\n2,y,1\n"))
    body = 'Title\n\na,t,y\n,"two\nlines",0\n\nold,x,1\n'
    assert 'Line 7: "old"' in cli.refusal(cli.file(body))


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("% meter\n@RELATION meter\n@attribute y {up,down}\n@data\n0.4,up\n0.1,down\n", "ARFF"),
        ("1 |f 3:0.5 9:0.25\n-1 |f 4:0.5 7:0.1\n", "Vowpal Wabbit"),
        ("0 | price:.23 sqft:.25\n1 2 'second| price:.18 sqft:.15\n", "Vowpal Wabbit"),
        ("a   b  y\n1   2  0\n", "--delimiter whitespace"),
    ],
)
def test_another_format_is_named(cli, body, name):
    assert name in cli.refusal(cli.file(body))


def test_an_empty_limit_variable_is_unset(cli, monkeypatch):
    monkeypatch.setenv("REGRETLESS_MAX_CLASSES", "")
    assert cli.counter(cli.file("a,y\n1,0\n2,1\n"))["rounds"] == 2
    monkeypatch.setenv("REGRETLESS_MAX_CLASSES", "many")
    assert "REGRETLESS_MAX_CLASSES: " in cli.refusal(cli.file("a,y\n1,0\n"))


def test_a_column_of_times_is_called_so(cli):
    path = cli.file(table([date(2020, 1, 1) + timedelta(n) for n in ROWS], MIXED))
    assert 'Times: "a".' in cli.run(path, "--time", "a").stderr


def test_it_ends_with_the_report_that_the_report_command_prints(cli):
    path = cli.file(table([1] * 120, [0, 1, 1, 1] * 30))
    closing = cli.run(path, "--algorithm", "perceptron", "--no-intercept").stdout
    # The weight is 0 or 1: wrong at each 0, and at the 1 that follows it.
    rows = [" ".join(line.split()) for line in closing.splitlines()]
    assert "error rate 50.0% 50.0%" in rows
    assert "always the commonest label 25.0% 25.0%" in rows
    assert "no better than the baseline" in " ".join(rows)
    arguments = [cli.name, "--url", cli.server.url]
    assert closing.endswith(CliRunner().invoke(report, arguments).stdout.partition("\n")[2])
    as_json = CliRunner().invoke(report, [*arguments, "--window", "4", "--json"]).stdout
    assert json.loads(as_json) == cli.get("/report?window=4")


def test_a_report_that_cannot_be_read_does_not_fail_the_run(cli, monkeypatch):
    monkeypatch.setattr(Session, "report", Mock(side_effect=ConnectionFailed("no reply")))
    result = cli.run(cli.file(table(NOISE, MIXED)))
    assert (result.exit_code, "learned 120 rounds" in result.stdout) == (0, True)
    assert "The report could not be read: no reply" in result.stderr
