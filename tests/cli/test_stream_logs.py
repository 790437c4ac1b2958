"""`regretless stream` with logs of calls, backtests and bad lines."""

import json
import subprocess
import sys
import time
from datetime import UTC, datetime

import pandas as pd
import pytest

from tests.support.late_labels import DAY, in_time_order, payments
from tests.support.streaming import Streamer

TIMES = "--target", "y", "--event-time", "at", "--label-time", "known"


@pytest.fixture
def cli(shared_server, tmp_path):
    return Streamer(shared_server, tmp_path)


def as_log(calls):
    return "".join(json.dumps({"verb": verb, **fields}) + "\n" for verb, fields in calls)


def outcome(cli):
    report = cli.get("/report")
    return cli.get("/model")["weights"], report["lifetime"], report["counter"]


def one_by_one(cli, calls, **fields):
    cli.renew()
    cli.create(**fields)
    for verb, body in calls:
        cli.post(f"/{verb}", **body)
    return outcome(cli)


def dated(table, spelling):
    def spell(seconds):
        return spelling(datetime.fromtimestamp(seconds, UTC))

    return [row | {"at": spell(row["at"]), "known": spell(row["known"])} for row in table]


@pytest.mark.parametrize("form", ["csv", "day-first", "piped", "parquet", "ndjson"])
@pytest.mark.slow
def test_a_backtest_of_a_file_equals_its_calls_one_by_one(cli, form):
    table = payments(60)
    rows = dated(table, datetime.isoformat)
    frame, path = pd.DataFrame(rows), cli.folder / "data"
    if form == "parquet":
        pd.DataFrame(dated(table, lambda moment: moment)).to_parquet(path)
    elif form == "ndjson":
        frame.to_json(path, orient="records", lines=True)
    elif form == "day-first":
        pd.DataFrame(dated(table, "{:%d/%m/%Y %H:%M:%S}".format)).to_csv(path, index=False)
    else:
        frame.to_csv(path, index=False)
    source, piped = ("-", path.read_bytes()) if form == "piped" else (path, None)
    options = *TIMES, "--algorithm", "ridge", "--batch-rows", 25
    cli.counter(source, *options, piped=piped)
    tested = outcome(cli)
    assert cli.get()["features"]["ignore"] == ["known"]
    assert cli.counter(source, *options, piped=piped)["opened"] == 60  # as after an interruption

    calls = in_time_order(table)
    for verb, fields in calls:
        if verb == "predict":
            fields["x"]["at"] = rows[fields["id"]]["at"]
    assert tested == one_by_one(cli, calls, algorithm="ridge")


def test_a_label_time_before_its_event_is_refused_with_its_line(cli):
    path = cli.file("at,known,a,y\n5,6,1,0\n\n7,6,2,1\n8,9,3,1\n9,9,1,0\n")
    said = cli.refusal(path, *TIMES, "--algorithm", "logistic")
    assert "Line 4: the label time 6.0 is before the event time 7.0" in said
    assert cli.get()["code"] == "unknown_session"
    rejects = cli.folder / "rejects"
    assert cli.counter(path, *TIMES, "--algorithm", "logistic", "--rejects", rejects)["opened"] == 3
    assert json.loads(rejects.read_text())["content"] == {
        "at": "7",
        "known": "6",
        "a": "2",
        "y": "1",
    }


@pytest.mark.parametrize("default", [0, None])
def test_rows_with_no_label_follow_the_default(cli, default):
    cli.create(algorithm="logistic", labels=[0, 1], feedback={"default_label": default})
    path = cli.file("at,known,a,y\n1,5,1,1\n2,,2,\n3,,3,NA\n4,4,4,1\n")
    counter = cli.counter(path, *TIMES, "--ignore", "at,known")
    labels = [one["y"] for one in cli.get("/rounds")["rounds"]]
    assert labels == ([1, 1] if default is None else [1, 0, 0, 1])
    assert (counter["opened"], counter["pending"]) == (4, 0)
    assert list(cli.get("/columns")["columns"]) == ["a"]


def test_a_new_session_waits_long_enough_for_its_labels(cli):
    path = cli.file("at,a,y\n" + "".join(f"{n * 10 * DAY},{n % 3},{n % 2}\n" for n in range(30)))
    options = "--algorithm", "logistic", "--event-time", "at", "--label-delay", "45d"
    result = cli.run(path, "--target", "y", *options)
    assert cli.get()["feedback"]["wait_seconds"] == 90 * DAY
    assert cli.get("/report")["lifetime"]["label_delay"] == 4
    assert "learned 30 rounds from 60 calls" in result.stdout


def test_a_log_is_checked_whole_and_played(cli):
    calls = in_time_order(payments(40))
    bad = cli.file(as_log([*calls, ("predict", {"x": [1, 2]})]))
    assert "Line 81" in cli.refusal(bad, "--algorithm", "logistic", "--batch-rows", 7)
    assert cli.get()["code"] == "unknown_session"
    cli.counter(cli.file(as_log(calls)), "--algorithm", "logistic", "--batch-rows", 7)
    assert outcome(cli) == one_by_one(cli, calls, algorithm="logistic", labels=[0, 1])


def test_a_log_of_pulls_makes_a_bandit(cli):
    log = as_log([("pull", {"id": "a"}), ("reward", {"id": "a", "reward": 1})])
    assert "--arms" in cli.refusal("-", piped=log)
    assert cli.counter("-", "--arms", "red,blue", piped=log)["reward"] == 1


def test_a_logs_units_are_those_of_live_pulls_and_count_once(cli):
    mapped = "--map", "arm:shown,reward:paid,unit:visitor"
    table = "visitor,shown,paid\n17.0,red,1\n,blue,0\nv1.0,blue,0\n"
    assert 'unit "17" has another row' in cli.refusal(cli.file(table + "17,red,5\n"), *mapped)
    cli.counter(cli.file(table), *mapped)
    assert [one["unit"] for one in cli.get("/rounds")["rounds"]] == ["17", None, "v1.0"]


def test_a_file_of_orders_adds_up_for_each_unit(cli):
    feedback = {"wait_seconds": 600, "default_reward": 0, "rewards": "sum"}
    cli.create(algorithm="auto_bandit", arms=2, feedback=feedback)
    cli.post("/pull", unit="ann")
    cli.counter(cli.file("who,paid\nann,5\nann,7\nann,-2\n"), "--map", "unit:who,reward:paid")
    assert cli.get("/rounds?status=open")["rounds"][0]["reward"] == 10


@pytest.mark.parametrize("stray", ["pull", "rank"])
def test_a_stray_verb_does_not_choose_the_algorithm(cli, stray):
    calls = [(stray, {}), *(("update", {"x": {"a": n}, "y": n / 2}) for n in range(3))]
    assert cli.counter(cli.file(as_log(calls)), "--on-error", "skip")["rounds"] == 3
    assert cli.get()["algorithm"] == "auto_regressor"


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_of_calls_is_not_taken_for_a_table(cli, indent):
    calls = [{"verb": "update", "x": {"a": n}, "y": n} for n in range(2)]
    assert "array of calls" in cli.refusal(cli.file(json.dumps(calls, indent=indent)))


def test_bad_lines_are_kept_with_their_causes(cli):
    cli.create(algorithm="ridge")
    good = as_log([("update", {"x": {"é": 1}, "y": 1})]).replace("\\u00e9", "é").encode()
    bad = [b"garbage", b'{"verb": "update", "id": "lost", "y": 1}', b"\xff\xfe", b"a\0b"]
    rejects = cli.file("an earlier line\n", "rejects")
    piped = bad[0] + b"\n" + b"".join(good + line + b"\n" for line in bad[1:]) + good
    assert cli.counter("-", "--rejects", rejects, piped=piped)["rounds"] == 4
    earlier, *lines = rejects.read_text().splitlines()
    kept = sorted((one["line"], one["code"], one["content"]) for one in map(json.loads, lines))
    assert earlier == "an earlier line"
    assert kept == [
        (1, "malformed_body", "garbage"),
        (3, "unknown_round", bad[1].decode()),
        (5, "invalid_file", "\ufffd\ufffd"),
        (7, "invalid_file", "a\0b"),
    ]


def test_a_table_with_bad_lines_teaches_what_the_others_do(cli):
    lines = [f"{n % 7},{'ab'[n % 2]},{n % 3 // 2}\n" for n in range(40)]
    options = "--target", "y", "--algorithm", "logistic"
    cli.counter(cli.file("".join(["a,b,y\n", *lines])), *options)
    clean = outcome(cli)
    cli.renew()
    lines[30:30] = ["1,a,0,extra\n", "one,a,0\n", "1,a,oops\n", "1,a,\n"]
    result = cli.run(cli.file("".join(["a,b,y\n", *lines])), *options, "--on-error", "skip")
    assert all(f"Skipped line {line}: " in result.stderr for line in (32, 33, 34, 35))
    assert "learned 40 rounds." in result.stdout
    assert outcome(cli) == clean


def test_the_rejects_cannot_overwrite_the_file(cli):
    path = cli.file("a,y\n1,1\n")
    assert "name another" in cli.refusal(path, "--rejects", path)


@pytest.mark.slow
def test_each_line_of_a_live_pipe_is_sent_before_the_next_comes(cli):
    cli.create(algorithm="ridge")
    command = [sys.executable, "-m", "regretless", "stream", *cli.arguments("-", "--on-error=skip")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True, bufsize=1) as process:
        for rounds in (1, 2, 3):
            process.stdin.write(as_log([("update", {"x": [1], "y": 1})]) + "{bad\n")
            deadline = time.monotonic() + 60
            while cli.get()["counter"]["rounds"] < rounds:
                assert time.monotonic() < deadline
                time.sleep(0.02)
    assert process.returncode == 0
