"""The distribution over slates, slot by slot.

A slate comes from one of three sources: the baseline, which is the order sent; uniform choice;
or the model. Mixing whole slates bounds the importance weight of the first two however many
slots there are. Every candidate also has a floor under its chance in each slot.
"""

from math import exp, sqrt

import numpy as np

from regretless.numerics.kernels import Floats, Ints, Matrix, allocating_subroutine, kernel

BASELINE_SHARE, _MOST_BASELINE_SHARE = 0.015, 0.05  # the least and most chance of its slate
_BASELINE_COST = 0.01  # the share of the expected reward that is spent on measuring it
UNIFORM_SHARE = 0.01  # the least chance of any slate, relative to uniform choice
FLOOR = 0.0025  # of each slot's chance, shared evenly by the candidates that it may hold

_HEAT = 0.04  # of the distance from an expected reward to an optimistic one


@kernel
def explore(
    expected: Floats, optimistic: Floats, reach: float, free: Floats, chances: Floats
) -> None:
    """The model's chances of the `free` candidates: a softmax of their optimistic rewards, as hot
    as those are uncertain. That explores much as Thompson sampling does, but its probabilities are
    known exactly.

    With a `reach`, each also gets SquareCB's inverse-gap weight; see `Estimates`.
    """
    top, count = -1, 0.0
    for i in range(len(free)):
        count += free[i]
        if free[i] and (top < 0 or optimistic[i] > optimistic[top]):
            top = i
    total, width = 0.0, reach / sqrt(count)
    for i in range(len(free)):
        gap, chances[i] = optimistic[top] - optimistic[i], free[i]
        if free[i] and gap > 0:
            doubt = (optimistic[top] - expected[top] + optimistic[i] - expected[i]) / 2
            chances[i] = exp(-gap / max(_HEAT * doubt, 1e-300))
            chances[i] = max(chances[i], width / (count * width + gap))
        total += chances[i]
    for i in range(len(free)):
        chances[i] /= total


@allocating_subroutine
def _baseline_share(expected: Matrix, baseline: Ints, barred: Matrix) -> float:
    """A baseline that is nearly as good as the model needs many rounds to tell apart, and they cost
    little. A poor one needs few."""
    slots, count = expected.shape
    taken, best, lost = np.zeros(count), 0.0, 0.0
    for slot in range(slots):
        top = baseline[slot]
        for i in range(count):
            free = not (taken[i] or (len(barred) and barred[slot, i]))
            if free and (taken[top] or expected[slot, i] > expected[slot, top]):
                top = i
        taken[top] = 1.0
        best += abs(expected[slot, top])
        lost += expected[slot, top] - expected[slot, baseline[slot]]
    affordable = _BASELINE_COST * best / lost if lost > 0 else 1.0
    return min(max(affordable, BASELINE_SHARE), _MOST_BASELINE_SHARE)


@kernel
def fill(
    expected: Matrix,
    optimistic: Matrix,
    reach: float,
    baseline: Ints,
    barred: Matrix,
    uniforms: Floats,
    shown: Ints,
) -> Matrix:
    """Draw the slots of `shown` that are -1. Returns every candidate's chance in each slot, given
    the slots before it."""
    slots, count = expected.shape
    chances, taken = np.zeros((slots, count)), np.zeros(count)
    free, modelled = np.empty(count), np.empty(count)
    # The chance of each source. The floors dilute them, so these two start higher.
    by_baseline = _baseline_share(expected, baseline, barred) / (1 - FLOOR) ** slots
    by_uniform = UNIFORM_SHARE / (1 - FLOOR) ** slots
    by_model = 1 - by_baseline - by_uniform
    for slot in range(slots):
        left = 0.0
        for i in range(count):
            free[i] = 0.0 if taken[i] or (len(barred) and barred[slot, i]) else 1.0
            left += free[i]
        explore(expected[slot], optimistic[slot], reach, free, modelled)
        choice, below = shown[slot], 0.0
        for i in range(count):
            if free[i]:
                mixed = by_model * modelled[i] + by_uniform / left
                mixed += by_baseline if i == baseline[slot] else 0.0
                chances[slot, i] = min(1.0, (1 - FLOOR) * mixed + FLOOR / left)
                if shown[slot] < 0 and below <= uniforms[slot]:
                    choice = i
                below += chances[slot, i]
        shown[slot], taken[choice] = choice, 1.0
        # Bayes' rule: how likely each source is, given the slots so far.
        by_model *= modelled[choice]
        by_uniform = max(by_uniform / left, 1e-300)
        by_baseline *= 1.0 if choice == baseline[slot] else 0.0
        total = by_model + by_uniform + by_baseline
        by_model, by_uniform = by_model / total, by_uniform / total
        by_baseline /= total
    return chances
