"""`regretless stream --window`, and what a window is worth in a backtest."""

import pandas as pd
import pytest

import regretless
from regretless_client import InvalidInput, Unsendable
from tests.support.fraud import payments
from tests.support.streaming import Streamer

LOGISTIC = "--target", "fraud", "--algorithm", "logistic"


@pytest.fixture
def cli(shared_server, tmp_path):
    return Streamer(shared_server, tmp_path)


@pytest.mark.parametrize("form", ["csv", pytest.param("parquet", marks=pytest.mark.slow)])
def test_a_file_gives_the_model_that_its_frame_does(cli, form):
    table, path = payments(0, ordinary=80, cards=9, bursts=4, days=2), cli.folder / f"data.{form}"
    table["card"] = table["card"].str.removeprefix("c").astype(int) + 2**60  # too long for a float
    getattr(table, f"to_{form}")(path, index=False)
    times = "--event-time", "at", "--label-delay", "6h"
    cli.counter(path, *LOGISTIC, *times, "--window", "card:1h:amount", "--ignore", "card,shop")
    windows = [{"by": "card", "over": "1h", "of": ["amount"]}]
    features = {"windows": windows, "clock": "at", "ignore": ["card"]}
    model = regretless.Model(algorithm="logistic", labels=[0, 1], features=features)
    model.learn(table[["at", "card", "amount"]], table["fraud"], event_time="at", label_delay="6h")
    assert cli.get("/model")["weights"] == model.model()["weights"]
    assert model.model()["weights"]["card@1h.count"] != 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--window", "card"), "write it as card:1h"),
        (("--window", "card:1h"), "needs --clock"),
        (("--window", "card:1y", "--clock", "at"), "its unit"),
        (("--window", "crad:1h", "--clock", "at"), 'no feature column "crad"'),
    ],
)
def test_a_window_that_cannot_work_is_refused(cli, options, cause):
    path = cli.folder / "data.csv"
    path.write_text("at,card,fraud\n2025-01-01,a,0\n2025-01-02,a,1\n")
    assert cause in cli.refusal(path, *LOGISTIC, *options)


def test_a_history_is_not_loaded_into_windows_that_go_by_arrival(cli):
    fields = {"algorithm": "logistic", "features": {"windows": [{"by": "card", "over": "1h"}]}}
    table = "at,card,fraud\n2025-01-01,a,0\n2025-01-02,a,1\n"
    cli.create(**fields)
    assert "features.clock" in cli.refusal(cli.file(table), "--target", "fraud")
    assert cli.get()["counter"]["rounds"] == 0

    model = regretless.Model(**fields)
    with pytest.raises(Unsendable, match=r"features\.clock"):
        model.learn([({"card": "a"}, 0), ({"card": "a"}, 1)])
    with pytest.raises(InvalidInput, match=r"features\.clock"):
        model.send_batch(table, "text/csv", target="fraud")
    live = model.update_batch(pd.DataFrame({"card": ["a", "a"]}), [0, 1])
    assert (live.counter.rounds, live.get("warnings")) == (2, None)
    assert "one moment" in model.update_batch([{"card": "a"}] * 501, [0] * 501).warnings[0]


def german(rows=12):
    """Each payment is of 1,000.5, half an hour after the last."""
    times = (f"{day:%d.%m.%Y %H:%M}" for day in pd.date_range("2025-03-20", None, rows, "30min"))
    return [f"{n + 1};{at};a;1.000,50 €;{n % 2}\n" for n, at in enumerate(times)]


HEADER, WINDOW = "id;at;card;amount;fraud\n", ("--window", "card:1h:amount")


def sums(cli):
    model = regretless.load(cli.get("/export"))._local._session
    return set(model.windows.each[0].by_key["a"][2::4])


@pytest.mark.parametrize("header", [HEADER, HEADER.upper()])
@pytest.mark.parametrize("ignored", ["card", "at,card,amount"])
@pytest.mark.slow
def test_a_backtest_that_is_run_again_counts_each_round_once(cli, header, ignored):
    path = cli.file("".join([header, *german()]))
    options = *LOGISTIC, *WINDOW, "--event-time", "at", "--label-delay", "1h", "--ignore", ignored
    assert cli.counter(path, *options)["rounds"] == cli.counter(path, *options)["rounds"] == 12
    assert sums(cli) == {1000.5}
    assert ("at@trend" in cli.get("/model")["weights"]) == (ignored == "card")


def test_windows_read_an_ignored_key_of_flat_records(cli):
    path = cli.file('{"at": 1, "card": "a", "amount": 2.5, "fraud": 0}\n' * 2)
    cli.counter(path, *LOGISTIC, *WINDOW, "--clock", "at", "--ignore", "card,amount")
    assert sums(cli) == {2.5}
    assert "cannot be left out" in cli.refusal(path, "--target", "fraud", "--ignore", "at")


def test_windows_read_an_ignored_column_as_a_table_spells_it(cli):
    windows = [{"by": "card", "over": "1h", "of": ["amount"]}]
    features = {"windows": windows, "clock": "at", "ignore": ["at", "card", "amount"]}
    cli.create(algorithm="logistic", labels=[0, 1], features=features)
    path = cli.file("".join([HEADER.title(), *german()]))
    cli.counter(path, "--target", "fraud", "--ignore", "id")
    assert sums(cli) == {1000.5}


@pytest.mark.parametrize("options", [(), ("--label-delay", "2")])
def test_an_unsorted_history_is_refused(cli, options):
    path, options = cli.file("".join([HEADER, *german()[::-1]])), (*LOGISTIC, *WINDOW, *options)
    assert "11 of the 12 rows" in cli.refusal(path, *options, "--clock", "at")
    assert cli.get()["code"] == "unknown_session"
    assert cli.counter(path, *options, "--event-time", "at")["rounds"] == 12


def test_slips_that_leave_a_window_blind_are_told():
    windows = [{"by": "card", "over": "1h", "of": ["amount", "amonut"]}]
    model = regretless.Model(algorithm="logistic", features={"windows": windows, "clock": "at"})
    newest_first = [({"card": "a", "at": -n, "amount": 1}, n % 2) for n in range(200)]
    assert "Sort a history" in model.learn(newest_first).warnings[0]
    (unseen,) = [said for said in model.report().warnings if "adds up nothing" in said]
    assert '"amonut"' in unseen
    serial = model.send_batch("at,card,y\n45739.25,a,1\n", "text/csv")
    assert "as a spreadsheet counts them" in serial.warnings[0]


def test_a_label_time_is_no_clock(cli):
    path = cli.file("at,known,card,fraud\n1,2,a,0\n3,4,a,1\n")
    times = "--event-time", "at", "--label-time", "known", "--clock", "known"
    assert "not known until" in cli.refusal(path, *LOGISTIC, "--window", "card:1h", *times)


@pytest.mark.slow
def test_a_window_finds_bursts_of_fraud_whose_labels_are_a_week_late():
    table = payments(0)

    def average_precision(**features):
        model = regretless.Model(
            algorithm="auto_classifier", labels=[0, 1], seed=0, features=features
        )
        model.learn(table.drop(columns="fraud"), table["fraud"], event_time="at", label_delay="7d")
        return model.report().lifetime["average_precision"]

    assert average_precision() < 0.15
    assert average_precision(windows=[{"by": "card", "over": "1h"}], clock="at") >= 0.75
