"""Every metric against scikit-learn's, on more rounds than a report holds."""

import numpy as np
import pytest
from sklearn import metrics

from regretless.errors import Invalid
from regretless.reports.base import MAX_WINDOW
from regretless.reports.classifier import ClassifierReport, Serving, narrowed
from regretless.reports.optimiser import OptimiserReport
from regretless.reports.regressor import RegressorReport

ROUNDS = 17_001


def classified(classes, rounds=ROUNDS, lean=0.0, scale=1.5):
    """Labels drawn from the probabilities that were served."""
    rng = np.random.default_rng(classes)
    logits = scale * rng.normal(size=(rounds, classes))
    logits[:, 0] += lean
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return labels, chances.argmax(axis=1), chances


def reported(kind, *columns, rounds_before=0):
    report = kind(rounds_before)
    if kind is ClassifierReport and len(columns) == 3 and columns[2] is not None:
        columns = (*columns[:2], narrowed(*columns))
    report.record(*columns)
    return report


def test_the_confidence_table_counts_the_recent_rounds_at_or_above_each_cutoff():
    labels, served = np.array([0, 0, 1, 2, 2]), np.array([1, 0, 1, 0, 2])
    chances = [[0, 1, 0], [0.9, 0.1, 0], [0.2, 0.5, 0.3], [0.7, 0.1, 0.2], [0.3, 0.3, 0.4]]
    report = reported(ClassifierReport, labels, served, np.array(chances))
    table = {row.pop("cutoff"): row for row in report.document("abc", window=4)["confidence"]}
    assert table[0] == {"rounds": 4, "share": 1, "error_rate": 1 / 4}
    assert table[0.5] == {"rounds": 3, "share": 3 / 4, "error_rate": 1 / 3}
    assert table[0.9] == {"rounds": 1, "share": 1 / 4, "error_rate": 0}
    assert table[0.95] == {"rounds": 0, "share": 0, "error_rate": None}
    assert reported(ClassifierReport, labels, served).document("abc")["confidence"] is None


@pytest.mark.parametrize("classes", [2, 5])
def test_a_classifiers_metrics_are_scikit_learns(classes):
    columns = classified(classes, lean=2.0)
    document = reported(ClassifierReport, *columns).document(range(classes), 700)
    for period, rows in (("lifetime", ROUNDS), ("recent", 700)):
        got, (y, served, chances) = document[period], (column[-rows:] for column in columns)
        precision, recall, _, support = metrics.precision_recall_fscore_support(y, served)
        assert got["rounds"] == rows
        assert got["error_rate"] == pytest.approx(metrics.zero_one_loss(y, served))
        assert got["baseline_error_rate"] == pytest.approx(np.mean(y != 0))
        assert got["log_loss"] == pytest.approx(metrics.log_loss(y, chances), rel=1e-12)
        assert got["confusion"] == metrics.confusion_matrix(y, served).tolist()
        for key, expected in (("precision", precision), ("recall", recall), ("support", support)):
            assert [row[key] for row in got["classes"]] == pytest.approx(expected)
        areas = [None, None]
        if classes == 2:
            scorers = metrics.roc_auc_score, metrics.average_precision_score
            areas = [scorer(y, chances[:, 1]) for scorer in scorers]
        tolerance = 1e-12 if period == "recent" else 0.002
        assert [got["auc"], got["average_precision"]] == pytest.approx(areas, abs=tolerance)


@pytest.mark.parametrize(("centre", "spread"), [(0, 0.01), (-4.6, 0.03), (0, 15), (-60, 5)])
def test_the_binned_auc_is_close_however_the_scores_crowd(centre, spread):
    rng = np.random.default_rng(0)
    y = (rng.random(ROUNDS) < 0.05).astype(np.int64)
    second = 1 / (1 + np.exp(-centre - spread * (rng.normal(size=ROUNDS) + y)))
    report = reported(ClassifierReport, y, y * 0, np.stack([1 - second, second], axis=1))
    auc = report.document([0, 1])["lifetime"]["auc"]
    assert auc == pytest.approx(metrics.roc_auc_score(y, second), abs=0.005)


def test_another_threshold_changes_only_the_recent_decisions():
    y, served, chances = classified(2, 500, lean=2.0)
    report = reported(ClassifierReport, y, served, chances)
    plain, tried = report.document([0, 1]), report.document([0, 1], threshold=0.2)
    expected = metrics.confusion_matrix(y, chances[:, 1] >= 0.2).tolist()
    assert tried["recent"]["confusion"] == expected != plain["recent"]["confusion"]
    assert tried["lifetime"] == plain["lifetime"]
    with pytest.raises(Invalid, match="two classes"):
        report.document([0, 1, 2], threshold=0.2)


def test_a_round_with_no_class_to_serve_is_a_mistake_with_no_log_loss():
    report = reported(ClassifierReport, np.array([0]), np.array([-1]), np.zeros((1, 2)))
    second = np.array([1])
    report.record(second, second, narrowed(second, second, np.array([[0.5, 0.5]])))
    recent = report.document("ab")["recent"]
    assert (recent["error_rate"], recent["log_loss"]) == (0.5, pytest.approx(np.log(2)))
    assert recent["classes"][0] == {"label": "a", "support": 1, "precision": None, "recall": 0}


def test_a_regressors_metrics_are_scikit_learns():
    rng = np.random.default_rng(0)
    y = 1000 + np.linspace(0, 9, ROUNDS) + rng.normal(size=ROUNDS)
    served, covered = y + rng.normal(size=ROUNDS), 1.0 * (rng.random(ROUNDS) < 0.9)
    so_far = np.append(0, np.cumsum(y)[:-1] / np.arange(1, ROUNDS))
    document = reported(RegressorReport, y, served, covered).document(MAX_WINDOW)
    for period, rows in (("lifetime", ROUNDS), ("recent", MAX_WINDOW)):
        assert document[period] == pytest.approx(
            {
                "rounds": rows,
                "mae": metrics.mean_absolute_error(y[-rows:], served[-rows:]),
                "rmse": metrics.root_mean_squared_error(y[-rows:], served[-rows:]),
                "baseline_mae": metrics.mean_absolute_error(y[-rows:], so_far[-rows:]),
                "coverage": covered[-rows:].mean(),
            }
        )


def test_an_optimiser_reports_its_mean_loss():
    document = reported(OptimiserReport, np.arange(20_000.0), rounds_before=7).document(3)
    assert document["since_round"] == 8
    assert document["lifetime"] == {"rounds": 20_000, "mean_loss": 9_999.5}
    assert document["recent"] == {"rounds": 3, "mean_loss": 19_998}


def test_a_report_is_small_when_young_and_bounded_with_any_classes():
    assert reported(ClassifierReport, *classified(2, 10)).nbytes < 2_500
    labels = np.arange(100_000) % 10_000
    report = reported(ClassifierReport, labels, labels[::-1])
    assert report.nbytes < 700_000
    assert report.document(range(10_000))["lifetime"]["confusion"] is None


def warnings(y, served, chances=None, **serving):
    labels, options = range(y.max() + 1), {"serving": Serving(**serving)}
    report = reported(ClassifierReport, y, served, chances)
    said = report.document(labels, **options)["warnings"]
    assert report.quality(labels, **options)["warnings"] == len(said)
    return " ".join(said)


def test_a_classifiers_warnings():
    y, served, chances = classified(2, 1000, lean=4.5)
    assert warnings(*classified(2, 1000)) == ""
    assert "no better than the baseline: always answering 0" in warnings(y, served[::-1])
    assert "set a threshold" in warnings(y, y * 0, chances)
    assert warnings(y, y * 0, chances, has_threshold=True) == ""
    assert "shuffle" in warnings(np.arange(900) // 300, np.arange(900) // 301)
    assert "auto_regressor" in warnings(np.arange(200), np.arange(200) - 1)


def test_a_lead_of_a_few_mistakes_is_hardly_better_and_a_few_rare_ones_say_nothing():
    y = np.random.default_rng(0).permutation(1000) % 2
    flipped = np.where(np.arange(1000) % 100 < 48, 1 - y, y)
    assert "480 mistakes, which is hardly better than the baseline" in warnings(y, flipped)
    rare = 1 * (np.arange(10_000) % 200 == 0)
    assert warnings(rare[:1000], rare[:1000] * 0) == ""
    assert "In the last 10,000 rounds the model made 50" in warnings(rare, rare * 0)
    assert warnings(rare, rare * (np.arange(10_000) < 9000)) == ""


def test_labels_of_one_class_among_unanswered_predictions():
    y = np.ones(100, np.int64)
    assert "feedback.default_label" in warnings(y, y, unanswered=900)
    assert warnings(y, y) == warnings(y, y, unanswered=900, has_default_label=True) == ""


def test_a_model_that_loses_to_the_last_label_is_told_so_unless_labels_come_late():
    y = np.arange(1000) // 10 % 2
    served = np.where(np.arange(1000) % 5 == 0, 1 - y, y)
    assert "200 mistakes, and repeating the last label makes 99" in warnings(y, served)
    assert warnings(y, served, unanswered=1) == warnings(y, served, has_late_labels=True) == ""


def test_a_regressors_warnings():
    y = np.random.default_rng(0).normal(100, 1, 2000)
    assert reported(RegressorReport, y, y + 0.1).document()["warnings"] == []
    (warning,) = reported(RegressorReport, y, y[::-1]).document()["warnings"]
    assert "no better than the baseline" in warning


@pytest.mark.parametrize(("before", "after"), [(None, 0.03), (0.3, 0.05), (0.03, None)])
@pytest.mark.parametrize("worsens", [False, True])
def test_a_change_of_threshold_is_no_drift_and_hides_none(before, after, worsens):
    rng, report = np.random.default_rng(0), ClassifierReport()

    def serve(count, threshold, informed=True):
        chance = 1 / (1 + np.exp(4 - 2 * rng.normal(size=count)))
        y = 1 * (rng.random(count) < (chance if informed else 0.5))
        served = 1 * (chance >= (threshold or 0.5))
        report.record(y, served, narrowed(y, served, np.c_[1 - chance, chance]))

    serve(6000, before)
    report.change_threshold(after)
    serve(0 if worsens else 2000, before)  # these were open at the change
    serve(600, after, informed=not worsens)
    serving = Serving(has_threshold=after is not None)
    document = report.document([0, 1], serving=serving)
    assert bool(document["drift"]["alarms"]) == worsens
    if not worsens:
        assert document["warnings"] == []
        assert report.quality([0, 1], serving)["baseline"] is None
