"""The report as users get it: over HTTP, in the listing and in Prometheus's gauges."""

import numpy as np
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from sklearn import metrics

from regretless.limits import UNLIMITED
from regretless.session import snapshot
from regretless.session.kinds import new_session
from regretless.session.saved import Saved
from tests.support.cases import CASES, as_batches, each_case, play, script
from tests.support.inprocess import App, Handle
from tests.support.needs import ROOT


def rows(count, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 2))
    return x.tolist(), x @ [2, -1] + rng.normal(size=count)


def answered_late(session, x, y):
    """Predict 50 rounds at a time, and label the 50 before them in any order."""
    rng, served, order = np.random.default_rng(0), [], []
    for start in range(0, len(x) + 50, 50):
        if start < len(x):
            ids = list(range(start, start + 50))
            served.append(session.post("predict/batch", x=x[start : start + 50], id=ids))
        if start:
            order += (start - 50 + rng.permutation(50)).tolist()
            session.post("update/batch", id=order[-50:], y=y[order[-50:]].tolist())
    return lambda field: np.concatenate([reply[field] for reply in served])[order], y[order]


def test_late_labels_are_judged_by_what_was_served(app):
    session, (x, signal) = app.create("s", "logistic", labels=[0, 1], threshold=0.3), rows(400)
    served, y = answered_late(session, x, 1 * (signal > 1))
    report = session.get("report", window=120)
    for period, last in (("lifetime", slice(None)), ("recent", slice(-120, None))):
        got, truth, chances = report[period], y[last], served("probabilities")[last]
        matrix = metrics.confusion_matrix(truth, served("prediction")[last])
        assert got["confusion"] == matrix.tolist()
        assert got["log_loss"] == pytest.approx(metrics.log_loss(truth, chances))
        assert got["auc"] == pytest.approx(metrics.roc_auc_score(truth, chances[:, 1]))
    assert report["lifetime"]["error_rate"] == report["counter"]["mistakes"] / 400
    tried = session.get("report", threshold=0.8)["recent"]["confusion"]
    assert tried == metrics.confusion_matrix(y, served("probabilities")[:, 1] >= 0.8).tolist()


def test_late_targets_are_judged_by_what_was_served(app):
    session, (x, signal) = app.create("s", "ridge"), rows(400)
    served, y = answered_late(session, x, signal + 100)
    report = session.get("report")
    assert report["recent"]["mae"] == pytest.approx(np.abs(y - served("prediction")).mean())


def test_ridge_fits_a_line_far_from_the_origin_unless_told_not_to(app):
    x = np.random.default_rng(0).normal(size=(2000, 1))
    for name, fields, mae in (("s", {}, 0), ("t", {"features": {"intercept": False}}, 100)):
        session = app.create(name, "ridge", **fields)
        session.post("update/batch", x=x.tolist(), y=(100 + 2 * x[:, 0]).tolist())
        assert session.get("report")["recent"]["mae"] == pytest.approx(mae, abs=0.2)
    app.ok("PUT", "/v1/sessions/t", json={"algorithm": "ridge"})  # as a program does at its start


@each_case([case for case in CASES if case.algorithm in ("logistic", "hedge", "auto_bandit")])
def test_the_report_is_the_same_after_batching_a_crash_a_restart_a_fork_or_an_import(app, case):
    calls = script(case, 30)
    session, batched = (app.create(name, case.algorithm, seed=1, **case.fields) for name in "sb")
    play(session, calls)
    play(batched, as_batches(calls))
    report = session.get("report")
    assert report["lifetime"]["rounds"] == report["counter"]["rounds"] > 0
    session.post("fork", name="f")
    export = session.get("export")
    app.ok("POST", "/v1/sessions/import", params={"name": "i"}, json=export)
    app.forget_memory()
    assert [Handle(app, name).get("report") for name in "sbfi"] == [report] * 4
    app.restart()
    assert session.get("report") == report


def test_a_winner_survives_a_crash_while_its_clicks_are_held(app):
    feedback = {"wait_seconds": 60, "default_reward": 0}
    session = app.create("s", "auto_bandit", arms=["a", "b"], feedback=feedback, seed=1)
    pulls = session.post("pull/batch", count=100)
    clicked = [i for i, arm in zip(pulls["id"], pulls["arm"], strict=True) if arm == "b"]
    session.post("reward/batch", id=clicked, reward=[1] * len(clicked))
    assert session.get("report")["winner"] is None
    app.forget_memory()
    app.clock.now += 61
    report = session.get("report")
    assert (report["winner"], report["warnings"]) == ("b", [])


def test_a_session_saved_with_no_report_begins_one(app):
    session = app.create("s", "perceptron")
    session.post("update/batch", x=[[1], [2]], y=[1, 1])
    old = snapshot.load(app.portal.call(app.service.view, "s", snapshot.dump), UNLIMITED)
    old.dump(saved := Saved())
    saved.take_arrays("report")
    opened = new_session(old.config, UNLIMITED)
    opened.restore(saved, UNLIMITED)
    report = opened.report(10, None, UNLIMITED)
    assert (report["since_round"], report["lifetime"]["rounds"]) == (3, 0)
    assert report["recent"]["error_rate"] is None


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ({"window": 0}, "window"),
        ({"window": 10_001}, "10000"),
        ({"threshold": "nan"}, "threshold"),
        ({"threshold": 0.5}, "gives probabilities"),
        ({"windows": 5}, "windows"),
    ],
)
def test_a_bad_query_is_refused(app, query, said):
    reply = app.create("s", "perceptron").request("GET", "report", params=query)
    assert reply.status_code == 422
    assert said in reply.json()["detail"]


def test_ids_as_features_and_a_near_limit_are_warned_of(tmp_path):
    with App(tmp_path, max_features=350) as app:
        session = app.create("s", "logistic")
        xs = [{"order": f"o{i}", "size": i % 2} for i in range(300)]
        session.post("update/batch", x=xs, y=[i % 2 for i in range(300)])
        ids, limit = session.get("report")["warnings"]
    assert "order" in ids
    assert "near the limit of 350" in limit and "REGRETLESS_MAX_FEATURES" in limit


def test_the_listing_and_gauges_show_recent_quality_without_loading_a_model(tmp_path):
    x, signal = rows(200)
    with App(tmp_path, quality_gauges=1) as app:
        for name in ("old", "new"):
            app.clock.now += 1
            session = app.create(name, "perceptron")
            session.post("update/batch", x=x, y=np.sign(signal).astype(int).tolist())
        recent = session.get("report")["recent"]
        app.restart()
        listed = app.ok("GET", "/v1/sessions")["sessions"][0]["quality"]
        text = app.request("GET", "/metrics").text
        assert app.service.loads == 0
    assert listed == {
        "rounds": 200,
        "metric": "error_rate",
        "value": recent["error_rate"],
        "baseline": recent["baseline_error_rate"],
        "drifting": False,
        "warnings": 0,
    }
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    gauges = {s.name: s for s in samples if "session" in s.labels}
    assert {s.labels["session"] for s in samples if "session" in s.labels} == {"new"}
    assert gauges["regretless_session_quality"].value == recent["error_rate"]
    rules = yaml.safe_load((ROOT / "service/deploy/alerts.yml").read_text())["groups"][0]["rules"]
    assert all(any(name in rule["expr"] for name in gauges) for rule in rules)


def test_no_session_is_named_in_the_metrics_unless_asked(app):
    app.create("private", "perceptron").post("update/batch", x=[[1]] * 20, y=[1] * 20)
    assert "private" not in app.request("GET", "/metrics").text


def test_a_regressors_trend_is_its_error_in_equal_stretches(app):
    session, (x, y) = app.create("s", "ridge"), rows(100)
    assert session.get("report")["trend"] == []
    served = session.post("update/batch", x=x, y=y.tolist())["prediction"]
    means = np.append(0, np.cumsum(y)[:-1] / np.arange(1, 100))
    trend = session.get("report")["trend"]
    assert [(one["round"], one["rounds"]) for one in trend] == [(n, 20) for n in range(20, 101, 20)]
    for key, guesses in ("mae", served), ("baseline_mae", means):
        expected = np.abs(y - guesses).reshape(5, 20).mean(axis=1)
        assert [one[key] for one in trend] == pytest.approx(expected)
