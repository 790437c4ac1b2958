"""A classifier's report."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from regretless.errors import Invalid, show
from regretless.learners.base import Label, Shape, Slot
from regretless.numerics.kernels import Floats, Ints, Matrix, kernel
from regretless.reports import curves
from regretless.reports.base import (
    DEFAULT_WINDOW,
    ENOUGH_ROUNDS,
    MAX_WINDOW,
    Arrays,
    Document,
    Fields,
    Report,
    Rounds,
    dtype_of,
    padded,
    ratio,
    verdict,
)

NONE = -1.0  # in place of a probability, where none was served
FIELDS: Fields = {
    "label": (np.int32, 0, 2**31),
    "served": (np.int32, -1, 2**31),
    "of_label": (np.float64, NONE, 1),  # the probability given to the true class
    "of_second": (np.float64, NONE, 1),  # and to the second class, of two
    "of_served": (np.float32, NONE, 1),  # and to the class that was served
}
Classified = Annotated[Any, dtype_of(FIELDS)]

_EVEN = 0.5  # the threshold that makes the fewest mistakes
CUTOFFS = (0.0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)

_RANKS_WELL = 0.7  # an AUC
_ENOUGH_MISTAKES = 30  # to tell a model from its baseline

MOST_CONFUSED = 100  # with more classes there is no confusion matrix

_LEAST = float(np.finfo(np.float64).eps)  # keeps the log loss finite, as in scikit-learn


class Serving(NamedTuple):
    """What the warnings need to know of the session."""

    has_threshold: bool = False
    has_default_label: bool = False
    unanswered: int = 0  # the predictions that still wait for their label, or never got one
    has_late_labels: bool = False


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

    focus: Floats
    threshold: Floats  # at which drift is judged once it has been changed; until then `NONE`

    def __init__(self, rounds_before: int = 0) -> None:
        super().__init__(rounds_before)
        self.focus[:] = curves.focus(np.zeros(0))

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"focus": Slot((2,)), "threshold": Slot((1,), fill=NONE, optional=True)}

    def record(self, labels: Ints, served: Ints, chances: Matrix | None = None) -> None:
        """Add rounds: the true and served classes (-1 for none), and their `narrowed` chances."""
        if len(labels) == 1:
            kept = (NONE, NONE, NONE) if chances is None else chances[0].tolist()
            self._append(labels.item(), served.item(), *kept)
        else:
            self._extend(labels, served, *((NONE, NONE, NONE) if chances is None else chances.T))

    def change_threshold(self, threshold: float | None) -> None:
        """From now on compare all rounds, earlier and open ones too, as if served at this one."""
        self._scan()
        self.threshold[0] = _EVEN if threshold is None else threshold
        since_alarm = self.rounds_before + self.rounds - self._drift.alarms.max(initial=0)
        self._drift.rebase(self._scores(self._latest(min(MAX_WINDOW, int(since_alarm)))))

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
            lifetime["bins"] = curves.exact(*_ranked(held))
        recent = self._sums(tried) | {"bins": curves.exact(*_ranked(latest))}
        return self._document(
            _metrics(lifetime, labels),
            _metrics(recent, labels),
            self._warnings(window, labels, serving),
        ) | {"confidence": _confidence(latest)}

    def quality(self, labels: Sequence[Label], serving: Serving = _PLAINLY) -> Document:
        latest = self._latest(DEFAULT_WINDOW)
        errors, baseline = _mistakes(latest)
        warnings = self._warnings(DEFAULT_WINDOW, labels, serving)
        # A threshold trades mistakes for recall, so losing to the baseline is no sign of trouble.
        traded = self._thresholded(serving) and errors >= baseline and not warnings
        rival = None if traded else ratio(baseline, len(latest))
        return self._quality("error_rate", ratio(errors, len(latest)), rival, warnings)

    def restored(self) -> None:
        choices = self.shape.choices
        sums = self._folded_sums
        highest = np.maximum(self._buffer["label"], self._buffer["served"]).max(initial=-1)
        if highest >= choices or (sums and max(sums["confusion"].shape) > choices):
            raise ValueError("the report has classes that the session lacks")
        if np.abs(self.focus).max() > 1500:
            raise ValueError("the report's focus is impossible")
        if any(((array < 0) | (array > 2**48)).any() for array in sums.values()):
            raise ValueError("the report's counts are impossible")

    def _fold(self, oldest: Rounds) -> None:
        if not self._folded:
            self.focus[:] = curves.focus(_ranked(self._latest(MAX_WINDOW))[1])
        super()._fold(oldest)

    def _at(self, threshold: float, rounds: Rounds, labels: Sequence[Label]) -> Rounds:
        if len(labels) != 2:
            raise Invalid(f"threshold needs two classes, and there are {len(labels):,}; omit it.")
        return _served_at(threshold, rounds)

    def _thresholded(self, serving: Serving) -> bool:
        """Whether a threshold is in force, or the latest rounds were served at one."""
        if serving.has_threshold or self.threshold[0] == NONE:
            return serving.has_threshold
        latest = self._latest(DEFAULT_WINDOW)
        return _mistakes(_served_at(_EVEN, latest)) != _mistakes(latest)

    def _sums(self, rounds: Rounds) -> Arrays:
        (support, served, correct), confusion, chances = _tabulate(rounds, MOST_CONFUSED)
        return {
            "support": support,
            "served": served,
            "correct": correct,
            "confusion": confusion,
            "log_loss": np.array([-np.log(chances.clip(_LEAST, 1 - _LEAST)).sum(), len(chances)]),
            "bins": curves.binned(*_ranked(rounds), self.focus)
            if len(support) <= 2 and len(chances)
            else np.zeros((2, 0)),
        }

    def _scores(self, rounds: Rounds) -> Floats:
        if self.threshold[0] != NONE:
            rounds = _served_at(self.threshold.item(), rounds)
        return np.asarray(rounds["label"] != rounds["served"], np.float64)

    def _warnings(self, window: int, labels: Sequence[Label], serving: Serving) -> list[str]:
        rounds, held = self.rounds_before + self.rounds, self._latest(MAX_WINDOW)
        if len(labels) == 2 and (serving.has_threshold or self.threshold[0] != NONE):
            held = _served_at(_EVEN, held)  # the warnings are about the model, not the trade
        return _first_warning(held, window, rounds, labels, serving)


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


def _confidence(rounds: Rounds) -> list[Document] | None:
    """What answering only from each cut-off up would have done. None without probabilities."""
    rounds = rounds[(rounds["of_served"] >= 0) & (rounds["served"] >= 0)]
    wrong = rounds["label"] != rounds["served"]
    table = []
    for cutoff in CUTOFFS if len(rounds) else ():
        answered = wrong[rounds["of_served"] >= cutoff]
        table.append(
            {
                "cutoff": cutoff,
                "rounds": len(answered),
                "share": len(answered) / len(rounds),
                "error_rate": ratio(answered.sum(), len(answered)),
            }
        )
    return table or None


def _first_warning(
    held: Rounds, window: int, rounds: int, labels: Sequence[Label], serving: Serving
) -> list[str]:
    """The first that applies, since it explains the others. `held` is the latest of `rounds`."""
    if len(held) < ENOUGH_ROUNDS:
        return []
    said = (
        _many_classes(len(labels), rounds)
        or (not serving.has_default_label and _one_label(held, labels, serving.unanswered))
        or _runs(held, awaited=serving.unanswered > 0 or serving.has_late_labels)
        or _no_better(held[-window:], held, labels, serving.has_threshold)
    )
    return [said] if said else []


def _many_classes(classes: int, rounds: int) -> str | None:
    if classes <= rounds / 2:
        return None
    return (
        f"There are {classes:,} classes in {rounds:,} rounds. If y is an amount, predict it with "
        "auto_regressor or ridge."
    )


def _one_label(rounds: Rounds, labels: Sequence[Label], unanswered: int) -> str | None:
    label = rounds["label"]
    if unanswered < len(label) or (label != label[0]).any():
        return None
    return (
        f"The last {len(label):,} labels were all {show(labels[label[0]])}, while {unanswered:,} "
        "predictions got none. If silence means another label, set feedback.default_label."
    )


def _runs(rounds: Rounds, *, awaited: bool) -> str | None:
    """Compares how often the label changes with how often it would if the rounds were shuffled."""
    label = rounds["label"]
    counts, changes = np.bincount(label), np.count_nonzero(label[1:] != label[:-1])
    shuffled = len(label) - counts @ counts / len(label)
    if shuffled >= _ENOUGH_MISTAKES and changes < shuffled / 10:
        return (
            "Labels arrive in long runs, so repeating the last one scores well and the error rate "
            "flatters the model. If the rows were sorted by label, shuffle them."
        )
    errors = np.count_nonzero(label != rounds["served"])
    # Where labels are awaited, the last one would not have been known in time.
    if awaited or errors < ENOUGH_ROUNDS or changes > min(0.8 * errors, shuffled / 2):
        return None
    return (
        f"In the last {len(label):,} rounds the model made {errors:,} mistakes, and repeating the "
        f"last label makes {changes:,}. If that label is known in time, send it as a feature; "
        "auto_classifier uses it by itself where predictions have ids."
    )


def _no_better(
    latest: Rounds, held: Rounds, labels: Sequence[Label], has_threshold: bool
) -> str | None:
    errors, baseline = _mistakes(latest)
    if len(latest) < ENOUGH_ROUNDS or baseline < _ENOUGH_MISTAKES:  # too few to judge by
        latest, (errors, baseline) = held, _mistakes(held)
    if errors < _ENOUGH_MISTAKES or not (poor := verdict(errors, baseline)):
        return None
    commonest = show(labels[int(np.bincount(latest["label"]).argmax())])
    said = (
        f"In the last {len(latest):,} rounds the model made {errors:,} mistakes, which is {poor}: "
        f"always answering {commonest} makes {baseline:,}."
    )
    auc = curves.areas(curves.exact(*_ranked(latest)))["auc"] if len(labels) == 2 else None
    if auc is None or auc < _RANKS_WELL:
        return f"{said} It may need more rounds, other features or another algorithm."
    if has_threshold:  # more mistakes were the price chosen for more recall
        return None
    return (
        f"{said} Yet it ranks well (AUC {auc:.2f}), so set a threshold, and judge it by precision "
        "and recall."
    )


def narrowed(labels: Ints, served: Ints, probabilities: Matrix, new_class: bool = False) -> Matrix:
    """For each round, the probabilities of the true class, the second class and the one served.

    The first two are `NONE` where there was no choice, or where the true class was new.
    """
    had_choice = probabilities.shape[1] >= 2 and not new_class
    if len(labels) == 1:
        of = probabilities.item
        reported = (of(labels.item()), of(1)) if had_choice else (NONE, NONE)
        return np.array([[*reported, of(served.item())]])
    rows, chances = np.arange(len(labels)), np.full((len(labels), 3), NONE)
    chances[:, 2] = probabilities[rows, served]
    if had_choice:
        chances[:, 0], chances[:, 1] = probabilities[rows, labels], probabilities[:, 1]
    return chances


def _served_at(threshold: float, rounds: Rounds) -> Rounds:
    """A copy in which the choices between the first two classes are made at this threshold."""
    served, tried = rounds["served"], rounds.copy()
    chosen = (rounds["of_label"] >= 0) & (served >= 0) & (served < 2)
    tried["served"][chosen] = rounds["of_second"][chosen] >= threshold
    return tried


@kernel
def _ranked(rounds: Classified) -> tuple[Ints, Floats]:
    """The labels and second class's probabilities of the rounds that have them."""
    labels, chances, kept = np.empty(len(rounds), np.int64), np.empty(len(rounds)), 0
    for one in rounds:
        if one.of_label >= 0 and one.served >= 0 and one.label < 2:
            labels[kept], chances[kept] = one.label, min(max(one.of_second, 0.0), 1.0)
            kept += 1
    return labels[:kept], chances[:kept]


@kernel
def _tabulate(rounds: Classified, most_confused: int) -> tuple[Matrix, Matrix, Floats]:
    """How often each class was true, served and both; the confusion matrix of the first classes;
    and the probabilities that were given to the true ones."""
    classes = 0
    for one in rounds:
        classes = max(classes, one.label + 1, one.served + 1)
    size = min(classes, most_confused)
    counts, confusion = np.zeros((3, classes)), np.zeros((size, size))
    chances, kept = np.empty(len(rounds)), 0
    for one in rounds:
        counts[0, one.label] += 1
        if one.served < 0:
            continue
        counts[1, one.served] += 1
        counts[2, one.label] += one.label == one.served
        if max(one.label, one.served) < size:
            confusion[one.label, one.served] += 1
        if one.of_label >= 0:
            chances[kept] = one.of_label
            kept += 1
    return counts, confusion, chances[:kept]


def _mistakes(rounds: Rounds) -> tuple[int, int]:
    """The mistakes served, and those of always answering the commonest label of these rounds."""
    label = rounds["label"]
    commonest = int(np.bincount(label).max(initial=0))
    return int(np.count_nonzero(label != rounds["served"])), len(label) - commonest
