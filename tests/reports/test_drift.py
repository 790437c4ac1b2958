import numpy as np
import pytest

from regretless.reports.classifier import ClassifierReport
from regretless.reports.drift import MOST_ALARMS, DriftDetector


def alarms(scores, centred=False):
    detector = DriftDetector(centred)
    detector.scan(np.asarray(scores, float), 1)
    return detector.alarms.tolist()


def test_a_doubled_error_rate_is_noticed_within_a_thousand_rounds():
    rng, rates = np.random.default_rng(0), np.repeat([0.1, 0.2], 5000)
    delays = [min(alarms(rng.random(10_000) < rates), default=10_000) - 5000 for _ in range(41)]
    assert 0 < np.median(delays) < 1000


def test_an_improving_model_raises_under_one_alarm_in_100_000_rounds():
    rng, errors = np.random.default_rng(0), 0.1 + 0.4 / np.sqrt(1 + np.arange(200_000) / 50)
    assert sum(len(alarms(rng.random(200_000) < errors)) for _ in range(5)) < 10
    assert sum(len(alarms(abs(rng.normal(0, errors)))) for _ in range(5)) < 10


@pytest.mark.parametrize("scale", [1e-20, 1.0, 1e20])
def test_errors_of_any_scale(scale):
    errors = scale * abs(np.random.default_rng(0).normal(0, np.repeat([1, 2], 2000)))
    assert [2000 < alarm < 2300 for alarm in alarms(errors)] == [True]


def test_a_small_shift_far_from_zero():
    losses = np.random.default_rng(0).normal(np.repeat([1e6, 1e6 + 1], 2000))
    assert [2000 < alarm < 2300 for alarm in alarms(losses, centred=True)] == [True]


def test_only_the_latest_alarms_are_kept():
    raised = alarms(np.arange(300_000) // 1024 % 2)
    assert len(raised) == MOST_ALARMS and raised[-1] > 297_000


def test_errors_that_always_come_in_spells_raise_an_alarm_only_when_they_worsen():
    rng = np.random.default_rng(0)
    rates = np.repeat(rng.choice([0.05, 0.7], 2000, p=[0.75, 0.25]), 30)
    rates[50_000:] = 0.8
    raised = np.array(alarms(rng.random(len(rates)) < rates))
    assert np.count_nonzero((raised > 1000) & (raised <= 50_000)) <= 1
    assert 50_000 < raised[-1] < 51_000


def test_an_alarm_names_the_sessions_round_and_warns_while_it_is_recent():
    report, labels = ClassifierReport(rounds_before=50), np.arange(20_000) % 2
    report.record(labels, np.where(np.arange(20_000) < 19_500, labels, 1 - labels))
    document = report.document([0, 1])
    (alarm,) = document["drift"]["alarms"]
    assert 19_550 < alarm < 19_600
    assert f"before round {alarm:,}" in document["warnings"][0]
    assert "before round" not in " ".join(report.document([0, 1], 100)["warnings"])
