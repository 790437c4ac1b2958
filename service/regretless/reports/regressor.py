"""A regressor's report."""

from math import sqrt
from typing import ClassVar

import numpy as np

from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import Floats
from regretless.reports.base import (
    DEFAULT_WINDOW,
    ENOUGH_ROUNDS,
    MAX_WINDOW,
    Arrays,
    Document,
    Report,
    Rounds,
    padded,
    ratio,
    verdict,
)

_FARTHEST = 1e100  # a wilder prediction counts as this, so that its square is finite
_NONE = -1
_STRETCHES, _SHORTEST_STRETCH = 40, 20
_TRENDING = ("rounds", "mae", "baseline_mae")


class RegressorReport(Report):
    """Absolute and squared error, beside the error of predicting the mean of the earlier targets.

    >>> report = RegressorReport()
    >>> report.record(np.array([2.0, 4.0, 9.0]), np.array([0.0, 3.0, 6.0]))
    >>> recent = report.document()["recent"]
    >>> recent["mae"], recent["baseline_mae"] == (2 + 2 + 6) / 3
    (2.0, True)
    """

    fields: ClassVar = {
        "target": (np.float64, -MAX_MAGNITUDE, MAX_MAGNITUDE),
        "served": (np.float64, -_FARTHEST, _FARTHEST),
        "total": (np.float64, -_FARTHEST, _FARTHEST),  # of the targets so far, this one included
        "mean": (np.float64, -_FARTHEST, _FARTHEST),  # of the earlier targets
        "covered": (np.int8, _NONE, 1),
    }
    sums: ClassVar = {"errors": (5,)}
    worsened = "Errors grew"

    def record(self, targets: Floats, served: Floats, covered: Floats | None = None) -> None:
        """Add rounds: the targets, what was served, and 1 where its interval held the target."""
        before = self.rounds
        total = self._buffer[self._held - 1].item()[2] if before else 0.0
        if len(targets) == 1:
            target, guess = targets.item(), max(-_FARTHEST, min(_FARTHEST, served.item()))
            held = _NONE if covered is None else covered[0]
            self._append(target, guess, total + target, total / max(before, 1), held)
            return
        totals = np.cumsum(np.concatenate(([total], targets)))  # in order, so batches do not matter
        self._extend(
            targets,
            np.fmax(-_FARTHEST, np.fmin(_FARTHEST, served)),
            totals[1:],
            totals[:-1] / np.maximum(np.arange(before, before + len(targets)), 1),
            _NONE if covered is None else covered,
        )

    def document(self, window: int = DEFAULT_WINDOW) -> Document:
        latest = self._latest(window)
        recent = _metrics(self._sums(latest), len(latest))
        warnings = _warnings(recent)
        document = self._document(_metrics(self._lifetime_sums(), self.rounds), recent, warnings)
        return document | {"trend": self._trend()}

    def quality(self) -> Document:
        latest = self._latest(DEFAULT_WINDOW)
        recent = _metrics(self._sums(latest), len(latest))
        warnings = _warnings(recent)
        return self._quality("mae", recent["mae"], recent["baseline_mae"], warnings)

    def _trend(self) -> list[Document]:
        """The error and the baseline's in equal stretches of the latest rounds."""
        latest, points = self._latest(MAX_WINDOW), []
        last = self.rounds_before + self.rounds - len(latest)
        count = min(_STRETCHES, max(1, len(latest) // _SHORTEST_STRETCH))
        for some in np.array_split(latest, count) if len(latest) else ():
            last += len(some)
            metrics = _metrics(self._sums(some), len(some))
            points.append({"round": last} | {key: metrics[key] for key in _TRENDING})
        return points

    def _sums(self, rounds: Rounds) -> Arrays:
        errors, covered = self._scores(rounds), rounds["covered"]
        baseline = np.abs(rounds["target"] - rounds["mean"]).sum()
        intervals = np.count_nonzero(covered == 1), np.count_nonzero(covered != _NONE)
        squares = np.square(errors).sum()
        return {"errors": np.array([errors.sum(), squares, baseline, *intervals])}

    def _scores(self, rounds: Rounds) -> Floats:
        return np.asarray(np.abs(rounds["target"] - rounds["served"]))


def _metrics(sums: Arrays, rounds: int) -> Document:
    errors, squares, baseline, covered, intervals = padded(sums["errors"], (5,))
    return {
        "rounds": rounds,
        "mae": ratio(errors, rounds),
        "rmse": sqrt(abs(squares) / rounds) if rounds > 0 else None,
        "baseline_mae": ratio(baseline, rounds),
        "coverage": ratio(covered, intervals),
    }


def _warnings(recent: Document) -> list[str]:
    rounds, mae, baseline = recent["rounds"], recent["mae"], recent["baseline_mae"]
    if rounds < ENOUGH_ROUNDS or mae == 0 or not (poor := verdict(mae, baseline)):
        return []
    return [
        f"In the last {rounds:,} rounds the mean absolute error was {mae:.4g}, which is {poor}: "
        f"predicting the mean so far gives {baseline:.4g}. The model may need more rounds, other "
        "features or another algorithm."
    ]
