"""The areas under the ROC and precision-recall curves, from counts at each distinct score."""

import numpy as np

from regretless.numerics.kernels import Floats, Ints, Matrix
from regretless.reports.base import ratio

BINS = 3072
_KNEE = 8.0  # two thirds of the bins are fixed: 0.01 wide in log-odds near 0, and wider past this


def focus(probabilities: Floats) -> Floats:
    """The centre and spread of these log-odds, where `binned` should put its other bins."""
    if not len(probabilities):
        return np.array([0.0, 1.0])
    low, centre, high = np.quantile(_log_odds(probabilities), (0.25, 0.5, 0.75))
    return np.array([centre, high - low])


def binned(labels: Ints, probabilities: Floats, focus: Floats) -> Matrix:
    """The counts of each class in bins of probability. Those with one `focus` can be added up."""
    odds = _log_odds(probabilities)
    near = odds - focus[0]
    place = 2 * odds / (_KNEE + np.abs(odds)) + near / (1e-12 + abs(focus[1]) + np.abs(near))
    return _counts(labels, ((place + 3) * (BINS / 6)).astype(np.int64), BINS)


def exact(labels: Ints, probabilities: Floats) -> Matrix:
    """The counts of each class at every distinct probability."""
    distinct, ranks = np.unique(probabilities, return_inverse=True)
    return _counts(labels, ranks, len(distinct))


def areas(counts: Matrix) -> dict[str, float | None]:
    """`counts` has a row of negatives and one of positives, by ascending score."""
    negatives, positives = counts[:, ::-1]
    found, flagged = np.cumsum(positives), np.cumsum(positives + negatives)
    return {
        "auc": ratio(negatives @ (found - positives / 2), negatives.sum() * positives.sum()),
        "average_precision": ratio(positives @ (found / np.maximum(flagged, 1)), positives.sum()),
    }


def _counts(labels: Ints, places: Ints, length: int) -> Matrix:
    counts = np.bincount(labels * length + places, minlength=2 * length)
    return counts.reshape(2, length).astype(np.float64)


def _log_odds(probabilities: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(np.clip(np.log(probabilities / (1 - probabilities)), -750, 750))
