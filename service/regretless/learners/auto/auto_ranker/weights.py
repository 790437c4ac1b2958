"""A Gaussian belief about each weight of a linear model, revised by assumed density filtering.

A weight stores only its evidence, apart from its prior. So the prior variance of each group can
be learned as well, and a change to it reaches all of the group's weights at once: groups that
predict nothing fade, and those that matter learn quickly. A field that matters in one pair is
likely to in others, so the priors of a family also move together. When the world changes, a weight
or a whole group forgets some of its evidence.
"""

from math import exp, log, sqrt
from typing import Annotated, Any

import numpy as np

from regretless.learners.auto.auto_ranker.products import (
    CROSS_PRIOR,
    MOST_CROSSES,
    MOST_SLOT_CROSSES,
    Products,
    index_by_name,
    put_context,
    put_crosses,
    put_matches,
    put_own,
    put_slot,
    room_for,
    slot_terms,
)
from regretless.learners.auto.auto_ranker.table import find, vacancy
from regretless.learners.auto.auto_ranker.terms import Terms
from regretless.numerics.kernels import Cube, Ints, kernel, record, subroutine

# precision, shift: the evidence, as a Gaussian's natural parameters.
# surprise, noise: the fading sum of recent gradients, and its variance if nothing has changed.
# changes: its group's, when the evidence was written. Those since are yet to be applied.
WEIGHT = record("key", "worth", "precision", "shift", "surprise", "noise", "changes")
# excess: the factor on the prior variance, less 1. certainty: the evidence on its logarithm.
# uses, size: its weights' updates, and how many weights those went to. curiosity: see `belief`.
# usual_part, usual_weight: a fading mean of its part, weighted by curvature, and that weight.
# doubt: the log-likelihood ratio, lately, against its weights. changes: the alarms that it raised.
# part, leverage: during an update, its part of the mean, and that part's derivative by the
#   logarithm of the prior.
GROUP = record(
    *("excess", "certainty", "uses", "size", "curiosity"),
    *("usual_part", "usual_weight", "doubt", "changes", "part", "leverage"),
)
# certainty, leverage: as a group's, for a factor on all of its groups. change: during an update,
#   the step in that factor's logarithm.
FAMILY = record("certainty", "leverage", "change")
# What one observation says, in the terms of a generalised linear model.
# gradient, curvature: of its log-likelihood by the linear predictor, times the dispersion.
# variance: of the linear predictor, over the dispersion. prior_scale: a factor on all priors.
# most_precision: beyond this, it moves a weight but makes it no surer. now: updates so far.
STEP = record(
    "gradient", "curvature", "dispersion", "variance", "prior_scale", "most_precision", "now"
)
Weights = Annotated[Any, WEIGHT]
Groups = Annotated[Any, GROUP]
Families = Annotated[Any, FAMILY]
Step = Annotated[Any, STEP]

GROUPS, FAMILIES = 1024, 256  # two that hash alike only share a row
# Of the logarithm of a factor: its precision at first, and the most that evidence adds.
_GROUP_PRECISION, _FAMILY_PRECISION, _MOST_CERTAINTY = 0.4, 2.0, 16.0
_LEAST_FACTOR, _MOST_FACTOR = 0.01, 100.0
# What is left of a weight's surprise after an update; the squared surprise, in variances, that is
# an alarm; and the share of the evidence that outlives one.
_FADING, _ALARM, _KEPT = 0.98, 16.0, 0.8
_UPHEAVAL = 4.0  # the size of a group's change, in prior variances
_GROUP_ALARM = 7.0  # of a group's doubt
_REVERSAL = 1.4  # the rival hypothesis takes this many times its lead from a group; see `_watch`
_USUAL_REUSE = 3.5  # the logarithm of the uses for each weight at which curiosity is 1
# The prior variance of an exceptional weight, and the size of a group in which it is halved.
_EXCEPTIONAL, _SEARCHABLE = 3.6, 60.0
_WORTH = 1e4  # how many updates longer a weight is kept for each unit of its precision


@subroutine
def _group_of(product: Any) -> int:
    return (int(product.group) >> 1) % GROUPS


@subroutine
def _family_of(product: Any) -> int:
    return (int(product.family) >> 1) % FAMILIES


@subroutine
def _kept(weight: Any, group: Any, prior: float) -> float:
    """The share of a weight's stored evidence that still counts.

    Each change adds to the variance of the evidence, so a weak belief loses little.
    """
    if weight.changes >= group.changes:
        return 1.0
    added = _UPHEAVAL * (group.changes - weight.changes) * prior
    return float(1 / (1 + added * weight.precision))


@kernel
def belief(
    weights: Weights, groups: Groups, prior_scale: float, products: Products
) -> tuple[float, float, float]:
    """These products' part of the linear predictor: its mean, its variance, and that variance
    weighted by what resolving it is worth.

    A group's prior is learned from the weights that get shown, so it would never reveal a segment's
    hidden favourite. The third therefore lets any one weight be an exception to its group.
    """
    mean = variance = worthwhile = exception = 0.0
    for k in range(len(products)):
        product = products[k]
        group, row = groups[_group_of(product)], find(weights, product.key)
        own = prior_scale * product.prior * (1 + group.excess)
        wide = prior_scale * _EXCEPTIONAL * min(product.prior / CROSS_PRIOR, 1.0) ** 2
        wide /= 1 + group.size / _SEARCHABLE
        if row >= 0:
            kept = _kept(weights[row], group, own)
            wide /= 1 + wide * kept * weights[row].precision
            own /= 1 + own * kept * weights[row].precision
            mean += own * kept * weights[row].shift * product.value
        variance += own * product.value**2
        worthwhile += own * product.value**2 * group.curiosity
        exception = max(exception, (wide - own) * product.value**2 * group.curiosity)
    return mean, variance, worthwhile + exception


@kernel
def score(
    weights: Weights,
    groups: Groups,
    prior_scale: float,
    terms: Terms,
    ends: Ints,
    contexts: int,
    shared: bool,
    slots: int,
) -> Cube:
    """For each slot and candidate: the linear predictor, and the deviation worth exploring."""
    scores = np.zeros((2, slots, len(ends) - 1 - contexts))
    products, context = room_for(terms), terms[: ends[1]]
    common = belief(weights, groups, prior_scale, products[: put_context(products, 0, context)])[0]
    index = index_by_name(context)
    for candidate in range(scores.shape[2]):
        own = terms[ends[contexts + candidate] : ends[contexts + candidate + 1]]
        at = put_own(products, 0, context[0], own)
        at = put_crosses(products, at, context, own, MOST_CROSSES, shared)
        at = put_matches(products, at, context, index, own)
        mean, _, variance = belief(weights, groups, prior_scale, products[:at])
        for slot in range(slots):
            scores[0, slot, candidate], scores[1, slot, candidate] = mean, variance
    for slot in range(slots):
        of_slot = slot_terms(terms, ends, contexts, slot)
        index, at = index_by_name(of_slot), put_slot(products, 0, slot, of_slot)
        position = belief(weights, groups, prior_scale, products[:at])[0]
        for candidate in range(scores.shape[2]):
            mean = variance = 0.0
            if len(of_slot) > 1:
                own = terms[ends[contexts + candidate] : ends[contexts + candidate + 1]]
                at = put_crosses(products, 0, of_slot, own, MOST_SLOT_CROSSES, shared)
                at = put_matches(products, at, of_slot, index, own)
                mean, _, variance = belief(weights, groups, prior_scale, products[:at])
            scores[0, slot, candidate] += common + position + mean
            scores[1, slot, candidate] = sqrt(scores[1, slot, candidate] + variance)
    return scores


@kernel
def revise(
    weights: Weights, groups: Groups, families: Families, products: Products, steps: Step
) -> int:
    """Learn from the one observation in `steps`. Returns how many free rows it filled."""
    filled = 0
    for k in range(len(products)):
        product = products[k]
        if product.value == 0:
            continue
        group, row = groups[_group_of(product)], find(weights, product.key)
        group.uses += 1
        if row < 0:
            group.size += 1
            row = vacancy(weights, product.key)
            weight = weights[row]
            filled += weight.key == 0
            weight.key, weight.precision, weight.shift = product.key, 0.0, 0.0
            weight.surprise = weight.noise = 0.0
        leverage = _revise_weight(weights[row], group, product, steps[0])
        group.leverage += leverage
        if product.family:
            families[_family_of(product)].leverage += leverage
    _revise_groups(groups, families, products, steps[0])
    return filled


@subroutine
def _revise_groups(groups: Groups, families: Families, products: Products, step: Any) -> None:
    for k in range(len(products)):
        group, family = groups[_group_of(products[k])], families[_family_of(products[k])]
        if family.leverage != 0:
            family.change, family.leverage = _newton(family, _FAMILY_PRECISION, step), 0.0
        if group.leverage != 0:
            change = _newton(group, _GROUP_PRECISION, step)
            factor = (1 + group.excess) * exp(change + family.change * (products[k].family != 0))
            group.excess = min(max(factor, _LEAST_FACTOR), _MOST_FACTOR) - 1
            _watch(group, step)
            _revise_curiosity(group)
        group.part = group.leverage = 0.0
    for k in range(len(products)):
        families[_family_of(products[k])].change = 0.0


@subroutine
def _revise_weight(weight: Any, group: Any, product: Any, step: Any) -> float:
    """Add the observation's evidence, allowing for the uncertainty of the other weights. Returns
    the weight's leverage."""
    x, prior = product.value, step.prior_scale * product.prior * (1 + group.excess)
    kept = _kept(weight, group, prior)
    precision = kept * weight.precision
    own = prior / (1 + prior * precision)
    mean = own * kept * weight.shift
    group.part += x * mean
    damping = 1 / (1 + step.curvature * max(step.variance - own * x * x, 0.0))
    pull, gain = x * step.gradient * damping, x * x * step.curvature * damping

    # Gradients that keep one sign mean that the weight has moved, so old evidence fades.
    weight.surprise = _FADING * weight.surprise + pull
    weight.noise = _FADING**2 * weight.noise + (step.dispersion * gain + pull * pull) / 2
    if weight.surprise**2 > _ALARM * weight.noise:
        precision *= _KEPT
    if precision < step.most_precision:
        precision += gain
    weight.precision, weight.shift = precision, mean * (1 / prior + precision) + pull
    weight.changes = group.changes
    weight.worth = step.now + _WORTH * min(precision, 100.0)
    return float(x * mean * own / prior)


@subroutine
def _newton(factor: Any, precision: float, step: Any) -> float:
    """A step in the logarithm of a group's or family's factor, down this observation's loss."""
    information = step.curvature * factor.leverage**2 / step.dispersion
    factor.certainty = min(factor.certainty + information, _MOST_CERTAINTY)
    change = step.gradient * factor.leverage / step.dispersion / (precision + factor.certainty)
    return float(min(max(change, -1.0), 1.0))


@subroutine
def _revise_curiosity(group: Any) -> None:
    """As in MOSS, optimism grows with the logarithm of the uses for each weight.

    What is learned of a segment and an item pays for ever; of a visit and an item, never.
    """
    reuse = log((group.uses + 1) / min(max(group.size, 1.0), group.uses + 1))
    group.curiosity = (reuse / _USUAL_REUSE) ** 1.5


@subroutine
def _watch(group: Any, step: Any) -> None:
    """Page's test of whether the group still tells good from bad.

    If not, its unused weights are out of date too. Measuring from its usual part leaves a change
    that all candidates share to the constant. The rival hypothesis turns its lead round a little,
    or a group that merely repeats another would raise alarms.
    """
    group.usual_weight = _FADING * group.usual_weight + step.curvature
    group.usual_part += (group.part - group.usual_part) * step.curvature / group.usual_weight
    lead = _REVERSAL * (group.part - group.usual_part)
    curvature = (step.curvature + step.gradient**2 / step.dispersion) / 2
    evidence = -(step.gradient * lead + curvature * lead**2 / 2) / step.dispersion
    group.doubt = max(group.doubt + evidence, 0.0)
    if group.doubt > _GROUP_ALARM:
        group.changes += 1
        group.doubt = 0.0
