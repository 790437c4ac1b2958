"""Bayesian logistic regression on every product of a context's term and a candidate's.

Each weight has its own Gaussian belief, updated by assumed density filtering.
"""

from math import exp, sqrt
from typing import Annotated, Any

import numpy as np

from regretless.learners.auto.auto_ranker.table import find, pair, vacancy
from regretless.learners.auto.auto_ranker.terms import (
    KEY,
    TERMS_PER_ENTRY,
    VALUE,
    Scales,
    expand,
    put,
)
from regretless.learners.ranking import Entries
from regretless.numerics.kernels import Cube, Floats, Ints, kernel, record, subroutine

WEIGHT = record("key", "worth", "mean", "variance")
FIT = record("updates", "weights", "scales", "offset")
Weights = Annotated[Any, WEIGHT]
Fit = Annotated[Any, FIT]

_PRIOR = 0.1


@subroutine
def _sigmoid(score: float) -> float:
    return 1 / (1 + exp(-min(max(score, -30.0), 30.0)))


@subroutine
def _terms(scales: Scales, entries: Entries, ends: Ints, item: int, slot: int) -> Any:
    terms = np.empty((TERMS_PER_ENTRY * (ends[item + 1] - ends[item]) + 1, 3))
    first = put(terms, slot * 0, 1.0, 1.0, 1.0)
    return terms[: expand(scales, entries, ends[item], ends[item + 1], terms, first)]


@kernel
def score(
    weights: Weights,
    scales: Scales,
    fit: Fit,
    entries: Entries,
    ends: Ints,
    contexts: int,
    slots: int,
) -> Cube:
    """The log-odds of each candidate in each slot, and their standard deviations."""
    scores = np.zeros((2, slots, len(ends) - 1 - contexts))
    for slot in range(slots):
        context = _terms(scales, entries, ends, min(slot, contexts - 1), slot)
        for candidate in range(scores.shape[2]):
            terms = _terms(scales, entries, ends, contexts + candidate, slot)
            total, uncertainty = fit[0].offset, 0.0
            for j in range(len(terms)):
                for i in range(len(context)):
                    x = context[i, VALUE] * terms[j, VALUE]
                    row = find(weights, pair(context[i, KEY], terms[j, KEY]))
                    total += weights[row].mean * x if row >= 0 else 0.0
                    uncertainty += (weights[row].variance if row >= 0 else _PRIOR) * x * x
            scores[0, slot, candidate] = total
            scores[1, slot, candidate] = sqrt(uncertainty / (1 + uncertainty))
    return scores


@kernel
def learn(
    weights: Weights,
    scales: Scales,
    fit: Fit,
    entries: Entries,
    ends: Ints,
    contexts: int,
    shown: Ints,
    rewards: Floats,
) -> None:
    """Learn that the candidate in each slot earned its reward, from 0 to 1. NaN teaches nothing."""
    for slot in range(len(shown)):
        if np.isnan(rewards[slot]):
            continue
        fit[0].updates += 1
        context = _terms(scales, entries, ends, min(slot, contexts - 1), slot)
        terms = _terms(scales, entries, ends, contexts + shown[slot], slot)
        rows = np.empty((len(terms), len(context)), np.int64)
        total, uncertainty = fit[0].offset, 0.0
        for j in range(len(terms)):
            for i in range(len(context)):
                key, x = pair(context[i, KEY], terms[j, KEY]), context[i, VALUE] * terms[j, VALUE]
                row = find(weights, key)
                if row < 0:
                    row = vacancy(weights, key)
                    fit[0].weights += weights[row].key == 0
                    weights[row].key, weights[row].mean, weights[row].variance = key, 0.0, _PRIOR
                weights[row].worth, rows[j, i] = fit[0].updates, row
                total += weights[row].mean * x
                uncertainty += weights[row].variance * x * x
        p = _sigmoid(total)
        damping = 1 / (1 + p * (1 - p) * uncertainty)
        for j in range(len(terms)):
            for i in range(len(context)):
                weight, x = weights[rows[j, i]], context[i, VALUE] * terms[j, VALUE]
                weight.mean += weight.variance * x * (rewards[slot] - p) * damping
                weight.variance -= (weight.variance * x) ** 2 * p * (1 - p) * damping
