"""A classifier's report."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from regretless.errors import Invalid
from regretless.learners.base import Label
from regretless.numerics.kernels import Floats, Ints, Matrix
from regretless.reports import curves
from regretless.reports.arrays import Arrays, Saved, padded, ratio, take
from regretless.reports.base import DEFAULT_WINDOW, MAX_WINDOW, Document, Report, Rounds
from regretless.reports.classified import FIELDS, NONE, mistakes, ranked, scored, tabulate
from regretless.reports.classifier_warnings import Serving, classifier_warnings

MOST_CONFUSED = 100  # with more classes there is no confusion matrix

_LEAST = float(np.finfo(np.float64).eps)  # keeps the log loss finite, as in scikit-learn
_PLAINLY = Serving()


class ClassifierReport(Report):
    """Error rate, precision and recall, log loss and the areas under the curves.

    >>> report = ClassifierReport()
    >>> report.record(np.array([0, 0, 0, 1]), np.array([0, 1, 1, 1]))
    >>> recent = report.document(["ham", "spam"])["recent"]
    >>> recent["error_rate"], recent["baseline_error_rate"], recent["confusion"]
    (0.5, 0.25, [[1, 2], [0, 1]])
    """

    fields = FIELDS
    sums: ClassVar = {
        "support": (None,),
        "served": (None,),
        "correct": (None,),
        "confusion": (MOST_CONFUSED, MOST_CONFUSED),
        "log_loss": (2,),  # its total, and the rounds that have one
        "bins": (2, curves.BINS),
    }
    worsened = "Mistakes became more frequent"

    def __init__(self, rounds_before: int = 0) -> None:
        super().__init__(rounds_before)
        self._focus = curves.focus(np.zeros(0))

    def record(self, labels: Ints, served: Ints, chances: Matrix | None = None) -> None:
        """Add rounds: the true and served classes (-1 for none), and their `narrowed` chances."""
        if len(labels) == 1:
            kept = (NONE, NONE) if chances is None else (chances.item(0), chances.item(1))
            self._append(labels.item(), served.item(), *kept)
        else:
            self._extend(labels, served, *((NONE, NONE) if chances is None else chances.T[:2]))

    def document(
        self,
        labels: Sequence[Label],
        window: int = DEFAULT_WINDOW,
        threshold: float | None = None,
        serving: Serving = _PLAINLY,
    ) -> Document:
        """`recent` is as if served at `threshold`."""
        held, latest = self._latest(self.rounds), self._latest(window)
        tried = latest if threshold is None else self._at(threshold, latest, labels)
        lifetime = self._lifetime_sums()
        if not self._folded:
            lifetime["bins"] = curves.exact(*ranked(held))
        recent = self._sums(tried) | {"bins": curves.exact(*ranked(latest))}
        return self._document(
            _metrics(lifetime, labels),
            _metrics(recent, labels),
            self._warnings(window, labels, serving),
        )

    def quality(self, labels: Sequence[Label], serving: Serving = _PLAINLY) -> Document:
        latest = self._latest(DEFAULT_WINDOW)
        rates = (ratio(count, len(latest)) for count in mistakes(latest))
        warnings = self._warnings(DEFAULT_WINDOW, labels, serving)
        return self._quality("error_rate", next(rates), next(rates), warnings)

    def dump(self) -> Arrays:
        return super().dump() | {"focus": self._focus}

    def restore(self, saved: Saved, choices: int = 0) -> None:
        super().restore(saved, choices)
        self._focus = take(saved, "focus", (2,), -1500, 1500)
        sums = self._folded_sums
        highest = np.maximum(self._buffer["label"], self._buffer["served"]).max(initial=-1)
        if highest >= choices or (sums and max(sums["confusion"].shape) > choices):
            raise ValueError("the report has classes that the session lacks")
        if any(((array < 0) | (array > 2**48)).any() for array in sums.values()):
            raise ValueError("the report's counts are impossible")

    def _fold(self, oldest: Rounds) -> None:
        if not self._folded:
            self._focus = curves.focus(ranked(self._latest(MAX_WINDOW))[1])
        super()._fold(oldest)

    def _at(self, threshold: float, rounds: Rounds, labels: Sequence[Label]) -> Rounds:
        if len(labels) != 2:
            raise Invalid(f"threshold needs two classes, and there are {len(labels):,}; omit it.")
        tried, known = rounds.copy(), scored(rounds)
        tried["served"][known] = rounds["of_second"][known] >= threshold
        return tried

    def _sums(self, rounds: Rounds) -> Arrays:
        (support, served, correct), confusion, chances = tabulate(rounds, MOST_CONFUSED)
        return {
            "support": support,
            "served": served,
            "correct": correct,
            "confusion": confusion,
            "log_loss": np.array([-np.log(chances.clip(_LEAST, 1 - _LEAST)).sum(), len(chances)]),
            "bins": curves.binned(*ranked(rounds), self._focus)
            if len(support) <= 2 and len(chances)
            else np.zeros((2, 0)),
        }

    def _scores(self, rounds: Rounds) -> Floats:
        return np.asarray(rounds["label"] != rounds["served"], np.float64)

    def _warnings(self, window: int, labels: Sequence[Label], serving: Serving) -> list[str]:
        rounds = self.rounds_before + self.rounds
        return classifier_warnings(self._latest(MAX_WINDOW), window, rounds, labels, serving)


def _metrics(sums: Arrays, labels: Sequence[Label]) -> Document:
    size = len(labels)
    support, served, correct = (padded(sums[n], (size,)) for n in ("support", "served", "correct"))
    rounds = int(support.sum())
    confusion = None
    if size <= MOST_CONFUSED:
        confusion = [list(map(int, row)) for row in padded(sums["confusion"], (size, size))]
    bins = sums["bins"] if size == 2 else np.zeros((2, 0))
    return {
        "rounds": rounds,
        "error_rate": ratio(rounds - correct.sum(), rounds),
        "baseline_error_rate": ratio(rounds - support.max(initial=0), rounds),
        "log_loss": ratio(*padded(sums["log_loss"], (2,))),
        **curves.areas(bins),
        "classes": [
            {
                "label": label,
                "support": int(true),
                "precision": ratio(right, said),
                "recall": ratio(right, true),
            }
            for label, true, said, right in zip(
                labels, support.tolist(), served.tolist(), correct.tolist(), strict=True
            )
        ],
        "confusion": confusion,
    }
