"""A classifier's report."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from regretless.errors import Invalid, show
from regretless.learners.base import Label
from regretless.numerics.kernels import Floats, Ints, Matrix
from regretless.reports import curves
from regretless.reports.arrays import Arrays, Saved, padded, ratio, take
from regretless.reports.base import (
    DEFAULT_WINDOW,
    ENOUGH_ROUNDS,
    MAX_WINDOW,
    Document,
    Report,
    Rounds,
)

MOST_CONFUSED = 100  # with more classes there is no confusion matrix

_NONE = -1.0  # in place of a probability, where none was served
_LEAST = float(np.finfo(np.float64).eps)  # keeps the log loss finite, as in scikit-learn
_RANKS_WELL = 0.7


class ClassifierReport(Report):
    """Error rate, precision and recall, log loss and the areas under the curves.

    >>> report = ClassifierReport()
    >>> report.record(np.array([0, 0, 0, 1]), np.array([0, 1, 1, 1]))
    >>> recent = report.document(["ham", "spam"])["recent"]
    >>> recent["error_rate"], recent["baseline_error_rate"], recent["confusion"]
    (0.5, 0.25, [[1, 2], [0, 1]])
    """

    fields: ClassVar = {
        "label": (np.int32, 0, 2**31),
        "served": (np.int32, -1, 2**31),
        "of_label": (np.float64, _NONE, 1),  # the probability given to the true class
        "of_second": (np.float64, _NONE, 1),  # and to the second class, of two
    }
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

    def record(self, labels: Ints, served: Ints, probabilities: Matrix | None = None) -> None:
        """Add rounds: the true and served classes (-1 for none), and the probabilities served.

        Pass no probabilities for a round that brings a new class, which none was given to.
        """
        if probabilities is None or probabilities.shape[1] < 2:
            if len(labels) == 1:
                self._append(labels[0], served[0], _NONE, _NONE)
            else:
                self._extend(labels, served, *[np.full(len(labels), _NONE)] * 2)
        elif len(labels) == 1:
            label = labels[0]
            self._append(label, served[0], probabilities[0, label], probabilities[0, 1])
        else:
            of_label = probabilities[np.arange(len(labels)), labels]
            self._extend(labels, served, of_label, probabilities[:, 1])

    def document(
        self,
        labels: Sequence[Label],
        window: int = DEFAULT_WINDOW,
        threshold: float | None = None,
        has_threshold: bool = False,
    ) -> Document:
        """`recent` is as if served at `threshold`. `has_threshold`: the session has its own."""
        held, latest = self._latest(self.rounds), self._latest(window)
        tried = latest if threshold is None else self._at(threshold, latest, labels)
        lifetime = self._lifetime_sums()
        if not self._folded:
            lifetime["bins"] = curves.exact(*_ranked(held))
        recent = self._sums(tried) | {"bins": curves.exact(*_ranked(latest))}
        return self._document(
            _metrics(lifetime, labels),
            _metrics(recent, labels),
            self._warnings(latest, labels, has_threshold),
        )

    def quality(self, labels: Sequence[Label], has_threshold: bool = False) -> Document:
        latest = self._latest(DEFAULT_WINDOW)
        rates = (ratio(count, len(latest)) for count in _errors(latest))
        warnings = self._warnings(latest, labels, has_threshold)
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
            self._focus = curves.focus(_ranked(self._latest(MAX_WINDOW))[1])
        super()._fold(oldest)

    def _at(self, threshold: float, rounds: Rounds, labels: Sequence[Label]) -> Rounds:
        if len(labels) != 2:
            raise Invalid(f"threshold needs two classes, and there are {len(labels):,}; omit it.")
        tried, scored = rounds.copy(), _scored(rounds)
        tried["served"][scored] = rounds["of_second"][scored] >= threshold
        return tried

    def _sums(self, rounds: Rounds) -> Arrays:
        label, served = rounds["label"].astype(np.int64), rounds["served"].astype(np.int64)
        answered = served >= 0
        size = min(MOST_CONFUSED, 1 + max(label.max(initial=-1), served.max(initial=-1)))
        shown = answered & (label < size) & (served < size)
        pairs = np.bincount((label * size + served)[shown], minlength=size * size)
        chances = rounds["of_label"][_scored(rounds)]
        counts = {
            "support": np.bincount(label),
            "served": np.bincount(served[answered]),
            "correct": np.bincount(label[label == served]),
            "confusion": pairs.reshape(size, size),
            "log_loss": np.array([-np.log(chances.clip(_LEAST, 1 - _LEAST)).sum(), len(chances)]),
            "bins": curves.binned(*_ranked(rounds), self._focus)
            if size <= 2 and len(chances)
            else np.zeros((2, 0)),
        }
        return {name: array.astype(np.float64) for name, array in counts.items()}

    def _scores(self, rounds: Rounds) -> Floats:
        return np.asarray(rounds["label"] != rounds["served"], np.float64)

    def _warnings(self, latest: Rounds, labels: Sequence[Label], has_threshold: bool) -> list[str]:
        rounds = self.rounds_before + self.rounds
        if rounds >= ENOUGH_ROUNDS and len(labels) > rounds / 2:
            return [
                f"There are {len(labels):,} classes in {rounds:,} rounds. If y is an amount, "
                "predict it with auto_regressor."
            ]
        if len(latest) < ENOUGH_ROUNDS:
            return []
        if _in_runs(self._latest(MAX_WINDOW)["label"]):
            return [
                "Labels arrive in long runs, so repeating the last one scores well and the error "
                "rate flatters the model. If the rows were sorted by label, shuffle them."
            ]
        errors, baseline = _errors(latest)
        if errors < baseline or errors == 0:
            return []
        commonest = show(labels[int(np.bincount(latest["label"]).argmax())])
        said = (
            f"In the last {len(latest):,} rounds the model made {errors:,} mistakes, which is no "
            f"better than the baseline: always answering {commonest} makes {baseline:,}."
        )
        auc = curves.areas(curves.exact(*_ranked(latest)))["auc"] if len(labels) == 2 else None
        if auc is None or auc < _RANKS_WELL:
            return [f"{said} It may need more rounds, other features or another algorithm."]
        if has_threshold:  # more mistakes were the price chosen for more recall
            return []
        return [
            f"{said} Yet it ranks well (AUC {auc:.2f}), so set a threshold, and judge it by "
            "precision and recall."
        ]


def _scored(rounds: Rounds) -> NDArray[np.bool_]:
    return np.asarray((rounds["of_label"] >= 0) & (rounds["served"] >= 0))


def _ranked(rounds: Rounds) -> tuple[Ints, Floats]:
    """The labels and second class's probabilities of the rounds that have them."""
    kept = _scored(rounds) & (rounds["label"] < 2)
    return rounds["label"][kept].astype(np.int64), rounds["of_second"][kept].clip(0, 1)


def _errors(rounds: Rounds) -> tuple[int, int]:
    """The mistakes served, and those of always answering the commonest label of these rounds."""
    label = rounds["label"]
    commonest = int(np.bincount(label).max(initial=0))
    return int(np.count_nonzero(label != rounds["served"])), len(label) - commonest


def _in_runs(labels: Ints) -> bool:
    """Whether the label changes under a tenth as often as it would if they were shuffled."""
    counts = np.bincount(labels)
    expected = len(labels) - counts @ counts / len(labels)
    return bool(expected >= 30 and np.count_nonzero(labels[1:] != labels[:-1]) < expected / 10)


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
