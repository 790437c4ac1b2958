"""The regression's inputs: products of a context's terms with a candidate's."""

import numpy as np

from regretless.learners.auto.auto_ranker.table import pair
from regretless.learners.auto.auto_ranker.terms import FIELD, KEY, NAME, VALUE
from regretless.numerics.kernels import Matrix, allocating_subroutine, subroutine

# The products of two fields make a GROUP, whose weights start with one PRIOR variance.
GROUP, PRIOR, PRODUCT_COLUMNS = FIELD, NAME, 4

_CONSTANT_PRIOR, _SINGLE_PRIOR, _CROSS_PRIOR, _MATCH_PRIOR = 4.0, 0.1, 0.06, 0.3
_MOST_CROSSED, _MOST_CROSSES, _MOST_MATCHES = 64, 2048, 16
_SLOT, _MATCH = 3.0, 5.0  # keys that no feature has


@subroutine
def _put(products: Matrix, at: int, key: float, group: float, prior: float, value: float) -> int:
    products[at, KEY], products[at, GROUP] = key, group
    products[at, PRIOR], products[at, VALUE] = prior, value
    return at + 1


@allocating_subroutine
def of_context(context: Matrix, slot: int) -> Matrix:
    """Those that are the same for every candidate: the context's own terms, and the slot's."""
    products = np.empty((len(context) + 1, PRODUCT_COLUMNS))
    for i in range(len(context)):
        prior = _SINGLE_PRIOR if i else _CONSTANT_PRIOR
        _put(products, i, context[i, KEY], context[i, FIELD], prior, context[i, VALUE])
    _put(products, len(context), pair(_SLOT, slot + 1.0), _SLOT, _SINGLE_PRIOR, 1.0 * (slot > 0))
    return products


@allocating_subroutine
def of_candidate(context: Matrix, terms: Matrix) -> Matrix:
    """A candidate's own terms, their crosses with the context's, and how well the two match.

    Two fields match by the sum of their products that share a name: the dot product of two
    vectors, or the tags in common. One weight then learns what would take many crosses. Only
    the first terms of each side are crossed, so that long vectors cost no more than their length.
    """
    crossed = min(len(terms), _MOST_CROSSED)
    partners = min(len(context), _MOST_CROSSES // crossed)
    products = np.empty((len(terms) + crossed * partners + _MOST_MATCHES, PRODUCT_COLUMNS))
    at = 0
    for j in range(1, len(terms)):
        for i in range(partners if j < crossed else 1):
            key, group = (
                pair(context[i, KEY], terms[j, KEY]),
                pair(context[i, FIELD], terms[j, FIELD]),
            )
            prior, value = _CROSS_PRIOR if i else _SINGLE_PRIOR, context[i, VALUE] * terms[j, VALUE]
            at = _put(products, at, key, group, prior, value)
    first, i = at, 0
    for j in range(1, len(terms)):
        # The search goes on from the last match, so that two vectors take one pass.
        for _ in range(len(context) if terms[j, NAME] else 0):
            i = i + 1 if i + 1 < len(context) else 0
            if context[i, NAME] != terms[j, NAME]:
                continue
            key, row = pair(pair(context[i, FIELD], terms[j, FIELD]), _MATCH), first
            while row < at and products[row, KEY] != key:
                row += 1
            if row == at and at - first < _MOST_MATCHES:
                at = _put(products, at, key, key, _MATCH_PRIOR, 0.0)
            if row < at:
                products[row, VALUE] += context[i, VALUE] * terms[j, VALUE]
            break
    return products[:at]
