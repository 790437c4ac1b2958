"""Bayesian logistic regression on the products, with a Gaussian belief about each weight.

A weight stores only its evidence, apart from its prior. So the prior variance of each group can
be learned as well, and a change to it reaches all of the group's weights at once: groups that
predict nothing fade, and those that matter learn quickly.
"""

from math import exp, sqrt
from typing import Annotated, Any

import numpy as np

from regretless.learners.auto.auto_ranker.products import (
    GROUP,
    PRIOR,
    index_by_name,
    of_candidate,
    of_context,
)
from regretless.learners.auto.auto_ranker.table import find, vacancy
from regretless.learners.auto.auto_ranker.terms import KEY, VALUE, Scales, expand
from regretless.learners.ranking import Entries
from regretless.numerics.kernels import (
    Cube,
    Floats,
    Ints,
    Matrix,
    allocating_subroutine,
    kernel,
    record,
    subroutine,
)

# precision, shift: the evidence, as a Gaussian's natural parameters.
# surprise, noise: the fading sum of recent gradients, and its variance if nothing has changed.
WEIGHT = record("key", "worth", "precision", "shift", "surprise", "noise")
# excess: the factor on a group's prior variance, less 1. certainty: the evidence on its logarithm.
PRIORS = record("excess", "certainty")
# errors, variances: fading sums of squared errors, and of what they would be for clicks.
FIT = record("updates", "weights", "scales", "offset", "errors", "variances")
Weights = Annotated[Any, WEIGHT]
Priors = Annotated[Any, PRIORS]
Fit = Annotated[Any, FIT]

GROUPS = 1024  # two groups that hash alike only share a prior
_FACTOR_PRECISION, _MOST_CERTAINTY = 0.4, 5.0  # of the logarithm of a group's factor
_LEAST_FACTOR, _MOST_FACTOR = 0.02, 100.0
_FADING = 0.98  # of a weight's surprise
_ALARM, _KEPT = 9.0, 0.8  # a squared surprise, in variances; the evidence that outlives one
# Weights that occur together are treated as independent, which overstates what a round shows.
_TEMPERING = 0.6
_WORTH = 1e4  # how many updates longer a weight is kept for each unit of its precision


@subroutine
def _prior(priors: Priors, products: Matrix, k: int) -> float:
    return products[k, PRIOR] * (1 + priors[_group(products, k)].excess)  # type: ignore[no-any-return]


@subroutine
def _group(products: Matrix, k: int) -> int:
    return (int(products[k, GROUP]) >> 1) % GROUPS


@subroutine
def _belief(weights: Weights, priors: Priors, products: Matrix) -> tuple[float, float]:
    """The mean and variance of these products' part of the log-odds."""
    mean = variance = 0.0
    for k in range(len(products)):
        row, x, own = (
            find(weights, products[k, KEY]),
            products[k, VALUE],
            _prior(priors, products, k),
        )
        if row >= 0:
            own /= 1 + own * weights[row].precision
            mean += own * weights[row].shift * x
        variance += own * x * x
    return mean, variance


@allocating_subroutine
def _slot_terms(scales: Scales, entries: Entries, ends: Ints, contexts: int, slot: int) -> Matrix:
    return expand(scales, entries[ends[slot + 1] : ends[slot + 2]] if contexts > 1 else entries[:0])


@kernel
def score(
    weights: Weights,
    priors: Priors,
    scales: Scales,
    fit: Fit,
    entries: Entries,
    ends: Ints,
    contexts: int,
    slots: int,
) -> Cube:
    """The log-odds of each candidate in each slot, and how unsure its own part of them is."""
    scores = np.zeros((2, slots, len(ends) - 1 - contexts))
    context = expand(scales, entries[: ends[1]])
    index, blank = index_by_name(context), context[:1]
    of_slots = [_slot_terms(scales, entries, ends, contexts, slot) for slot in range(slots)]
    slot_indices = [index_by_name(slot_terms) for slot_terms in of_slots]
    common = np.full(slots, _belief(weights, priors, of_context(context, blank, 0))[0])
    for slot in range(slots):
        own = _belief(weights, priors, of_context(blank, of_slots[slot], slot)[1:])[0]
        common[slot] += fit[0].offset + own
    for at in range(scores.shape[2]):
        terms = expand(scales, entries[ends[contexts + at] : ends[contexts + at + 1]])
        mean, variance = _belief(weights, priors, of_candidate(context, index, terms, False))
        for slot in range(slots):
            part = unsure = 0.0
            if len(of_slots[slot]) > 1:
                products = of_candidate(of_slots[slot], slot_indices[slot], terms, True)
                part, unsure = _belief(weights, priors, products)
            scores[0, slot, at] = common[slot] + mean + part
            scores[1, slot, at] = sqrt(variance + unsure)
    return scores


@kernel
def learn(
    weights: Weights,
    priors: Priors,
    scales: Scales,
    fit: Fit,
    entries: Entries,
    ends: Ints,
    contexts: int,
    shown: Ints,
    rewards: Floats,
) -> None:
    """Learn that the candidate in each slot earned its reward, from 0 to 1. NaN teaches nothing."""
    totals, leverage = fit[0], np.zeros(GROUPS)
    context = expand(scales, entries[: ends[1]])
    index = index_by_name(context)
    for slot in range(len(shown)):
        if np.isnan(rewards[slot]):
            continue
        at, slot_terms = contexts + shown[slot], _slot_terms(scales, entries, ends, contexts, slot)
        terms = expand(scales, entries[ends[at] : ends[at + 1]])
        parts = (
            of_context(context, slot_terms, slot),
            of_candidate(context, index, terms, False),
            of_candidate(slot_terms, index_by_name(slot_terms), terms, True),
        )
        mean, variance = totals.offset, 0.0
        for products in parts:
            part, unsure = _belief(weights, priors, products)
            mean, variance = mean + part, variance + unsure
        p = 1 / (1 + exp(-min(max(mean, -30.0), 30.0)))
        # Amounts that are small beside the largest vary less than clicks would.
        totals.errors += (rewards[slot] - p) ** 2 - totals.errors / 4096
        totals.variances += p * (1 - p) - totals.variances / 4096
        dispersion = min(max((totals.errors + 1) / (totals.variances + 1), 0.01), 1.0)
        gradient, curvature = (rewards[slot] - p) / dispersion, p * (1 - p) / dispersion
        totals.updates += 1
        for products in parts:
            _revise(weights, priors, fit, products, gradient, curvature, variance, leverage)
        for products in parts:
            _revise_priors(priors, products, gradient, curvature, leverage)


@subroutine
def _revise(
    weights: Weights,
    priors: Priors,
    fit: Fit,
    products: Matrix,
    gradient: float,
    curvature: float,
    variance: float,
    leverage: Floats,
) -> None:
    """Add one round's evidence to each weight, allowing for the uncertainty of the others.

    `leverage` gathers the derivative of the log-odds by the logarithm of each group's prior.
    """
    for k in range(len(products)):
        key, x, prior = products[k, KEY], products[k, VALUE], _prior(priors, products, k)
        if x == 0:
            continue
        row = find(weights, key)
        if row < 0:
            row = vacancy(weights, key)
            fit[0].weights += weights[row].key == 0
            weight = weights[row]
            weight.key, weight.precision, weight.shift = key, 0.0, 0.0
            weight.surprise = weight.noise = 0.0
        weight = weights[row]
        own = prior / (1 + prior * weight.precision)
        mean = own * weight.shift
        leverage[_group(products, k)] += x * mean * own / prior
        damping = 1 / (1 + curvature * max(variance - own * x * x, 0.0))
        pull, gain = x * gradient * damping, x * x * curvature * damping
        # Gradients that keep one sign mean that the weight has moved, so old evidence fades.
        weight.surprise = _FADING * weight.surprise + pull
        weight.noise = _FADING * _FADING * weight.noise + (gain + pull * pull) / 2
        if weight.surprise**2 > _ALARM * weight.noise:
            weight.precision *= _KEPT
            weight.shift = mean * (1 / prior + weight.precision)
        weight.precision += _TEMPERING * gain
        weight.shift += pull + _TEMPERING * gain * mean
        weight.worth = fit[0].updates + _WORTH * min(weight.precision, 100.0)


@subroutine
def _revise_priors(
    priors: Priors, products: Matrix, gradient: float, curvature: float, leverage: Floats
) -> None:
    """A Newton step on the logarithm of each group's prior, down this round's loss."""
    for k in range(len(products)):
        group = _group(products, k)
        if leverage[group] != 0:
            prior = priors[group]
            prior.certainty = min(
                prior.certainty + curvature * leverage[group] ** 2, _MOST_CERTAINTY
            )
            step = gradient * leverage[group] / (_FACTOR_PRECISION + prior.certainty)
            factor = (1 + prior.excess) * exp(min(max(step, -0.5), 0.5))
            prior.excess, leverage[group] = min(max(factor, _LEAST_FACTOR), _MOST_FACTOR) - 1, 0.0
