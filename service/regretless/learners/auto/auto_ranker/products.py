"""The regression's inputs: products of a context's terms with a candidate's."""

import numpy as np

from regretless.learners.auto.auto_ranker.table import pair
from regretless.learners.auto.auto_ranker.terms import FIELD, KEY, NAME, VALUE
from regretless.numerics.kernels import Ints, Matrix, allocating_subroutine, subroutine

# The products of two fields make a GROUP, whose weights start with one PRIOR variance.
GROUP, PRIOR, PRODUCT_COLUMNS = FIELD, NAME, 4

_CONSTANT_PRIOR, _SINGLE_PRIOR, _CROSS_PRIOR, _MATCH_PRIOR = 4.0, 0.1, 0.06, 0.3
# Limits that keep a round's cost in proportion to its size.
MOST_CROSSES, MOST_SLOT_CROSSES = 2048, 512  # of a candidate with the context, and with a slot
_MOST_CROSSED = 64  # of a candidate's terms
_MOST_MATCHES = 16  # pairs of fields
_MOST_NAMESAKES = 4  # terms of a context that one name can match
_SLOT, _MATCH = 3.0, 5.0  # keys that no feature has


@subroutine
def _put(products: Matrix, at: int, key: float, group: float, prior: float, value: float) -> int:
    products[at, KEY], products[at, GROUP] = key, group
    products[at, PRIOR], products[at, VALUE] = prior, value
    return at + 1


@allocating_subroutine
def of_context(context: Matrix, slot_terms: Matrix, slot: int) -> Matrix:
    """Those that are the same for every candidate: the context's own terms, and the slot's."""
    products, at = np.empty((len(context) + len(slot_terms), PRODUCT_COLUMNS)), 0
    for i in range(len(context)):
        prior = _SINGLE_PRIOR if i else _CONSTANT_PRIOR
        at = _put(products, at, context[i, KEY], context[i, FIELD], prior, context[i, VALUE])
    for i in range(1, len(slot_terms)):
        term = slot_terms[i]
        at = _put(products, at, term[KEY], term[FIELD], _SINGLE_PRIOR, term[VALUE])
    _put(products, at, pair(_SLOT, slot + 1.0), _SLOT, _SINGLE_PRIOR, 1.0 * (slot > 0))
    return products


@allocating_subroutine
def index_by_name(context: Matrix) -> Ints:
    """A hash table of the positions of a context's named terms, in which 0 marks a free row."""
    size = 4
    while size < 4 * len(context):
        size *= 2
    index = np.zeros(size, np.int64)
    for i in range(1, len(context)):
        row, namesakes = (int(context[i, NAME]) >> 1) % size, 0
        while index[row]:
            namesakes += context[index[row], NAME] == context[i, NAME]
            row = (row + 1) % size
        if context[i, NAME] and namesakes < _MOST_NAMESAKES:
            index[row] = i
    return index


@allocating_subroutine
def of_candidate(context: Matrix, index: Ints, terms: Matrix, with_slot: bool) -> Matrix:
    """A candidate's own terms, their crosses with the context's, and how well the two match.

    Two fields match by the sum of their products that share a name: the dot product of two
    vectors, or the tags in common. One weight then learns what would take many crosses. Only
    the first terms of each side are crossed, so that long vectors cost no more than their length.

    `with_slot` says that `context` is a slot's features, which leaves out the own terms.
    """
    crossed = min(len(terms), _MOST_CROSSED)
    partners = min(len(context), (MOST_SLOT_CROSSES if with_slot else MOST_CROSSES) // crossed)
    products = np.empty((len(terms) + crossed * partners + _MOST_MATCHES, PRODUCT_COLUMNS))
    at = 0
    for j in range(1, len(terms)):
        for i in range(int(with_slot), partners if j < crossed else 1):
            key = pair(context[i, KEY], terms[j, KEY])
            group = pair(context[i, FIELD], terms[j, FIELD])
            prior, value = _CROSS_PRIOR if i else _SINGLE_PRIOR, context[i, VALUE] * terms[j, VALUE]
            at = _put(products, at, key, group, prior, value)
    return products[: _put_matches(products, at, context, index, terms)]


@subroutine
def _put_matches(products: Matrix, first: int, context: Matrix, index: Ints, terms: Matrix) -> int:
    at = first
    for j in range(1, len(terms)):
        probe = (int(terms[j, NAME]) >> 1) % len(index)
        while terms[j, NAME] and index[probe]:
            i, probe = index[probe], (probe + 1) % len(index)
            if context[i, NAME] != terms[j, NAME]:
                continue
            key, row = pair(pair(context[i, FIELD], terms[j, FIELD]), _MATCH), first
            while row < at and products[row, KEY] != key:
                row += 1
            if row == at and at - first < _MOST_MATCHES:
                at = _put(products, at, key, key, _MATCH_PRIOR, 0.0)
            if row < at:
                products[row, VALUE] += context[i, VALUE] * terms[j, VALUE]
    return at
