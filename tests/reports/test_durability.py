"""The same bits however rounds are batched, read or restored, and no trust in what was saved."""

from itertools import pairwise

import numpy as np
import orjson
import pytest

from regretless.learners.bandits.thompson import Thompson
from regretless.reports.bandit import bandit_report
from regretless.reports.classifier import ClassifierReport, narrowed
from regretless.reports.optimiser import OptimiserReport
from regretless.reports.regressor import RegressorReport
from tests.support.report_traffic import Traffic

ROUNDS = 14_500
RNG = np.random.default_rng(0)
RISING = np.linspace(0.05, 0.6, ROUNDS)
LABELS, SECOND = RNG.integers(0, 2, ROUNDS), RNG.random(ROUNDS)
CLASSES = LABELS, LABELS ^ (SECOND < RISING)
KINDS = {
    ClassifierReport: (*CLASSES, narrowed(*CLASSES, np.stack([1 - SECOND, SECOND], axis=1))),
    RegressorReport: (SECOND, SECOND + RNG.normal(0, RISING), 1.0 * LABELS),
    OptimiserReport: (RNG.normal(5 * RISING),),
}


def read(report):
    labels = ["ab"] if isinstance(report, ClassifierReport) else []
    return orjson.dumps([report.document(*labels), report.quality(*labels)])


def stored(report):
    return {name: (array.shape, array.tobytes()) for name, array in report.dump().items()}


def restored(fresh, saved, choices=2):
    fresh.restore(saved, choices)
    return fresh


@pytest.mark.parametrize("kind", KINDS)
def test_batches_reads_and_restores_change_no_bit(kind):
    whole, pieces = kind(3), kind(3)
    whole.record(*KINDS[kind])
    for start, stop in pairwise([0, 1, 2, 40, 11_999, 12_000, 12_001, 12_002, 14_001, ROUNDS]):
        read(pieces)
        pieces = restored(kind(), pieces.dump())
        pieces.record(*(column[start:stop] for column in KINDS[kind]))
    assert stored(pieces) == stored(whole)
    assert read(pieces) == read(whole)
    assert orjson.loads(read(whole))[0]["drift"]["alarms"]


def test_a_field_that_never_varies_is_saved_once_and_restored_for_every_round():
    labels, served, probabilities = KINDS[ClassifierReport]
    steady = ClassifierReport()
    steady.record(labels[:500], served[:500])
    saved = steady.dump()
    assert [len(saved[f"latest.{name}"]) for name in steady.fields] == [500, 500, 1, 1, 1]
    restarted = restored(ClassifierReport(), saved)
    for report in (steady, restarted):
        report.record(labels[500:600], served[500:600], probabilities[500:600])
    assert restarted.dump()["latest.of_second"].tolist() == [-1] * 500 + list(SECOND[500:600])
    assert read(restarted) == read(steady)


@pytest.mark.parametrize("arms", [2, 40])
def test_a_bandits_report_is_restored_with_pulls_open(arms):
    steady, restarted = Traffic(Thompson, arms, 0), Traffic(Thompson, arms, 0)
    for traffic in (steady, restarted):
        for _ in range(3):
            drawn, pulls = traffic.pull(200)
            if traffic is restarted:
                traffic.report = restored(
                    bandit_report(traffic.learner), traffic.report.dump(), arms
                )
            traffic.reward(pulls, drawn == 1, range(199, 10, -1))
    assert stored(restarted.report) == stored(steady.report)
    assert read(restarted.report) == read(steady.report)


def numbers(value):
    if isinstance(value, dict | list | tuple):
        for member in value.values() if isinstance(value, dict) else value:
            yield from numbers(member)
    elif not (value is None or isinstance(value, str)):
        yield float(value)


def forgeries(saved):
    for name, array in saved.items():
        yield {other: value for other, value in saved.items() if other != name}
        for changed in (array[:-1], array[None], array.astype(np.float32), np.tile(array, 2)):
            yield saved | {name: changed}
        for value in (0, -1, 2, np.nan, 1e99, -1e249) if array.dtype.kind == "f" else (0, -2, 99):
            yield saved | {name: np.full_like(array, value)}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", [*KINDS, "bandit"])
@pytest.mark.slow
def test_a_forged_report_is_refused_or_harmless(kind):
    traffic = Traffic(Thompson, 2, 0)
    if kind == "bandit":
        traffic.clicks([0.1, 0.2], 12_001)
        report, fresh = traffic.report, lambda: bandit_report(traffic.learner)
    else:
        report, fresh = kind(), kind
        report.record(*KINDS[kind])
    refused = 0
    for saved in forgeries(report.dump()):
        try:
            traffic.report = report = restored(fresh(), saved)
        except ValueError:
            refused += 1
            continue
        if kind == "bandit":
            traffic.clicks([0.5, 0.5], 5)
        else:
            report.record(*(column[:2000] for column in KINDS[kind]))
        labels = ["ab"] if kind is ClassifierReport else []
        # JSON would hide a NaN as null.
        assert np.isfinite(list(numbers([report.document(*labels), report.quality(*labels)]))).all()
    assert refused > 25
