"""From raw entries to the terms of the regression: numbers are standardised and softly binned."""

from math import floor, sqrt
from typing import Annotated, Any, NamedTuple

import numpy as np

from regretless.learners.auto.auto_ranker.scales import Scales, standardised
from regretless.learners.auto.auto_ranker.table import find, pair
from regretless.learners.auto.auto_ranker.whitening import numbers_of
from regretless.learners.ranking import CATEGORY, COMPONENT, LISTED, NUMBER, NUMERAL, Entries
from regretless.numerics.kernels import (
    Floats,
    Ints,
    Matrix,
    allocating_subroutine,
    kernel,
    record,
    subroutine,
)

TERM = record("key", "field", "name", "value")  # the first three are as in an entry
Terms = Annotated[Any, TERM]

_LAST_KNOT = 2.0  # standard deviations
_BIN = 0.5  # the size of a bin beside a slope: a curve needs more evidence than a line
_CONSTANT, _BINS, _EXPOSURE, _WHITENED = 1.0, 7.0, 9.0, 11.0  # keys that no feature has
_FULL_SIZE = 8  # more whitened numbers than this share the size of so many


class Expanded(NamedTuple):
    """An `Offer` as terms. Each part begins with one that is never crossed: the constant, or for a
    candidate its exposure.

    shared: whether candidates share the weights of their crosses with the context.
    """

    terms: Terms
    ends: Ints
    contexts: int
    shared: bool


@subroutine
def _put(terms: Terms, at: int, key: float, field: float, name: float, value: float) -> int:
    term = terms[at]
    term.key, term.field, term.name, term.value = key, field, name, value
    return at + 1


@kernel
def expand(
    scales: Scales,
    whitened_keys: Floats,
    whitening: Matrix,
    exposures: Floats,
    entries: Entries,
    ends: Ints,
) -> tuple[Terms, Ints]:
    """The terms of each part of an offer, and where each part ends.

    Only a part's first terms are crossed, so those of its lists, which may be long, come last.
    """
    terms = np.empty(3 * len(entries) + len(ends) + len(whitened_keys), TERM)
    term_ends, at = np.zeros(len(ends), np.int64), 0
    contexts = len(ends) - 1 - len(exposures)
    for part in range(len(ends) - 1):
        own = entries[ends[part] : ends[part + 1]]
        if part < contexts:
            at = _put(terms, at, _CONSTANT, _CONSTANT, 0.0, 1.0)
        else:
            at = _put(terms, at, _EXPOSURE, _EXPOSURE, 0.0, exposures[part - contexts])
        at = _put_scalars(terms, at, scales, own)
        if part == 0:
            at = _put_whitened(terms, at, whitened_keys, whitening, scales, own)
        term_ends[part + 1] = at = _put_lists(terms, at, scales, own)
    return terms, term_ends


@subroutine
def _put_scalars(terms: Terms, at: int, scales: Scales, entries: Entries) -> int:
    """A number gives its slope and its share of the two nearest bins, once it has a scale."""
    for k in range(len(entries)):
        entry = entries[k]
        if entry.kind in (CATEGORY, NUMERAL):
            at = _put(terms, at, entry.key, entry.field, entry.name, entry.share)
        key = entry.field if entry.kind == NUMERAL else entry.key
        row = find(scales, key) if entry.kind in (NUMBER, NUMERAL) else -1
        if row < 0:
            continue
        z = standardised(scales[row], entry.value)
        place = min(max(z, -_LAST_KNOT), _LAST_KNOT) + _LAST_KNOT
        knot, bins = float(floor(place)), pair(entry.field, _BINS)
        at = _put(terms, at, key, entry.field, 0.0, z * entry.share)
        at = _put(terms, at, pair(key, knot + 1), bins, 0.0, _BIN * (knot + 1 - place))
        if place > knot:
            at = _put(terms, at, pair(key, knot + 2), bins, 0.0, _BIN * (place - knot))
    return at


@subroutine
def _put_lists(terms: Terms, at: int, scales: Scales, entries: Entries) -> int:
    """A vector's component gives only a slope."""
    for k in range(len(entries)):
        entry = entries[k]
        row = find(scales, entry.key) if entry.kind == COMPONENT else -1
        if row >= 0:
            z = standardised(scales[row], entry.value)
            at = _put(terms, at, entry.key, entry.field, entry.name, z * entry.share)
    for k in range(len(entries)):
        entry = entries[k]
        if entry.kind == LISTED:
            at = _put(terms, at, entry.key, entry.field, entry.name, entry.share)
    return at


@allocating_subroutine
def _put_whitened(
    terms: Terms, at: int, keys: Floats, whitening: Matrix, scales: Scales, context: Entries
) -> int:
    numbers, first = numbers_of(keys, scales, context, False), at
    for i in range(len(keys)):
        if whitening[i, i] != 0 and numbers[i] != 0:
            value = 0.0
            for j in range(i + 1):
                value += whitening[i, j] * numbers[j]
            at = _put(terms, at, pair(keys[i], _WHITENED), _WHITENED, 0.0, min(max(value, -4), 4))
    for k in range(first, at):
        terms[k].value *= sqrt(min(1.0, _FULL_SIZE / (at - first)))
    return at
