"""Reading the rounds that a classifier's report holds."""

import numpy as np
from numpy.typing import NDArray

from regretless.numerics.kernels import Floats, Ints
from regretless.reports.base import Rounds


def scored(rounds: Rounds) -> NDArray[np.bool_]:
    """Which rounds were served with probabilities."""
    return np.asarray((rounds["of_label"] >= 0) & (rounds["served"] >= 0))


def ranked(rounds: Rounds) -> tuple[Ints, Floats]:
    """The labels and second class's probabilities of the rounds that have them."""
    kept = scored(rounds) & (rounds["label"] < 2)
    return rounds["label"][kept].astype(np.int64), rounds["of_second"][kept].clip(0, 1)


def mistakes(rounds: Rounds) -> tuple[int, int]:
    """The mistakes served, and those of always answering the commonest label of these rounds."""
    label = rounds["label"]
    commonest = int(np.bincount(label).max(initial=0))
    return int(np.count_nonzero(label != rounds["served"])), len(label) - commonest
