"""The rounds that a classifier's report holds, and reading them."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from regretless.numerics.kernels import Floats, Ints, Matrix, kernel
from regretless.reports.base import Fields, Rounds, dtype_of

NONE = -1.0  # in place of a probability, where none was served
FIELDS: Fields = {
    "label": (np.int32, 0, 2**31),
    "served": (np.int32, -1, 2**31),
    "of_label": (np.float64, NONE, 1),  # the probability given to the true class
    "of_second": (np.float64, NONE, 1),  # and to the second class, of two
}
Classified = Annotated[Any, dtype_of(FIELDS)]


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


def scored(rounds: Rounds) -> NDArray[np.bool_]:
    """Which rounds were served with probabilities."""
    return np.asarray((rounds["of_label"] >= 0) & (rounds["served"] >= 0))


@kernel
def ranked(rounds: Classified) -> tuple[Ints, Floats]:
    """The labels and second class's probabilities of the rounds that have them."""
    labels, chances, kept = np.empty(len(rounds), np.int64), np.empty(len(rounds)), 0
    for one in rounds:
        if one.of_label >= 0 and one.served >= 0 and one.label < 2:
            labels[kept], chances[kept] = one.label, min(max(one.of_second, 0.0), 1.0)
            kept += 1
    return labels[:kept], chances[:kept]


@kernel
def tabulate(rounds: Classified, most_confused: int) -> tuple[Matrix, Matrix, Floats]:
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


def mistakes(rounds: Rounds) -> tuple[int, int]:
    """The mistakes served, and those of always answering the commonest label of these rounds."""
    label = rounds["label"]
    commonest = int(np.bincount(label).max(initial=0))
    return int(np.count_nonzero(label != rounds["served"])), len(label) - commonest
