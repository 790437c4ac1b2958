"""What an expert would notice in a classifier's latest rounds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regretless.errors import show
from regretless.learners.base import Label
from regretless.reports import curves
from regretless.reports.base import ENOUGH_ROUNDS, Rounds, verdict
from regretless.reports.classified import mistakes, ranked

_RANKS_WELL = 0.7  # an AUC
_ENOUGH_MISTAKES = 30  # to tell a model from its baseline


class Serving(NamedTuple):
    """What the warnings need to know of the session."""

    has_threshold: bool = False
    has_default_label: bool = False
    unanswered: int = 0  # the predictions that still wait for their label, or never got one


def classifier_warnings(
    held: Rounds, window: int, rounds: int, labels: Sequence[Label], serving: Serving
) -> list[str]:
    """The first that applies, since it explains the others. `held` is the latest of `rounds`."""
    if len(held) < ENOUGH_ROUNDS:
        return []
    said = (
        _many_classes(len(labels), rounds)
        or (not serving.has_default_label and _one_label(held, labels, serving.unanswered))
        or _runs(held, serving.unanswered)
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


def _runs(rounds: Rounds, unanswered: int) -> str | None:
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
    if unanswered or errors < ENOUGH_ROUNDS or changes > min(0.8 * errors, shuffled / 2):
        return None
    return (
        f"In the last {len(label):,} rounds the model made {errors:,} mistakes, and repeating the "
        f"last label makes {changes:,}. Send that label as a feature, or use auto_classifier."
    )


def _no_better(
    latest: Rounds, held: Rounds, labels: Sequence[Label], has_threshold: bool
) -> str | None:
    errors, baseline = mistakes(latest)
    if len(latest) < ENOUGH_ROUNDS or baseline < _ENOUGH_MISTAKES:  # too few to judge by
        latest, (errors, baseline) = held, mistakes(held)
    if errors < _ENOUGH_MISTAKES or not (poor := verdict(errors, baseline)):
        return None
    commonest = show(labels[int(np.bincount(latest["label"]).argmax())])
    said = (
        f"In the last {len(latest):,} rounds the model made {errors:,} mistakes, which is {poor}: "
        f"always answering {commonest} makes {baseline:,}."
    )
    auc = curves.areas(curves.exact(*ranked(latest)))["auc"] if len(labels) == 2 else None
    if auc is None or auc < _RANKS_WELL:
        return f"{said} It may need more rounds, other features or another algorithm."
    if has_threshold:  # more mistakes were the price chosen for more recall
        return None
    return (
        f"{said} Yet it ranks well (AUC {auc:.2f}), so set a threshold, and judge it by precision "
        "and recall."
    )
