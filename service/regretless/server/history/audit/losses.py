"""Convex losses of linear scores, each with a line that lies below it everywhere.

Scores have the shape (vectors, rounds). A loss with corners is smoothed by `softness` for the
solver's sake, but its line stays below the true loss, so the certificate is about the true one.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Tangent(NamedTuple):
    """The total loss, its smoothed form, and the line `offset + slopes . scores` below it."""

    loss: float
    smoothed: float
    slopes: Array
    offset: float


Loss = Callable[[Array, Array, float], Tangent]


def linear(scores: Array, y: Array, softness: float) -> Tangent:
    return _smooth(scores.sum(), np.ones_like(scores), scores)


def squared(scores: Array, y: Array, softness: float) -> Tangent:
    errors = scores - y
    return _smooth(np.square(errors).sum(), 2 * errors, scores)


def logistic(scores: Array, y: Array, softness: float) -> Tangent:
    signs = 2.0 * y - 1
    losses = np.logaddexp(0, -signs * scores)
    return _smooth(losses.sum(), signs * np.expm1(-losses), scores)


def softmax(scores: Array, y: Array, softness: float, weights: Array | float = 1.0) -> Tangent:
    truth = y, np.arange(len(y))
    totals, chances = _softened_maximum(scores - scores[truth])
    chances[truth] -= 1
    return _smooth((weights * totals).sum(), weights * chances, scores)


def absolute(scores: Array, y: Array, softness: float) -> Tangent:
    errors = scores - y
    slopes = np.clip(errors / softness, -1, 1)
    smoothed = (slopes * (errors - softness * slopes / 2)).sum()
    return Tangent(np.abs(errors).sum(), smoothed, slopes, -(slopes * y).sum())


def hinge(scores: Array, y: Array, softness: float) -> Tangent:
    signs = 2.0 * y - 1
    shortfalls = 1 - signs * scores
    shares = np.clip(shortfalls / softness, 0, 1)
    smoothed = (shares * (shortfalls - softness * shares / 2)).sum()
    return Tangent(np.maximum(shortfalls, 0).sum(), smoothed, -signs * shares, shares.sum())


def multiclass_hinge(scores: Array, y: Array, softness: float) -> Tangent:
    truth = y, np.arange(len(y))
    shortfalls = 1 + scores - scores[truth]
    shortfalls[truth] = 0
    totals, shares = _softened_maximum(shortfalls / softness)
    shares[truth] -= 1
    loss = shortfalls.max(axis=0).sum()
    return Tangent(loss, softness * totals.sum(), shares, -shares[truth].sum())


BY_NAME: dict[str, Loss] = {f.__name__: f for f in (linear, squared, logistic, absolute, hinge)}


def _smooth(loss: float, slopes: Array, scores: Array) -> Tangent:
    return Tangent(loss, loss, slopes, loss - (slopes * scores).sum())


def _softened_maximum(values: Array) -> tuple[Array, Array]:
    top = values.max(axis=0)
    weights = np.exp(values - top)
    totals = weights.sum(axis=0)
    return top + np.log(totals), weights / totals
