"""`regretless stream --window`, and what a window is worth in a backtest."""

import pytest

import regretless
from regretless_client import Unsendable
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
    assert model.update_batch([{"card": "a"}] * 2, [0, 1]).counter.rounds == 2  # live traffic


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
