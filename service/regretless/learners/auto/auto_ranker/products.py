"""The regression's inputs: products of a context's terms with a candidate's."""

from typing import Annotated, Any

import numpy as np

from regretless.learners.auto.auto_ranker.table import pair
from regretless.learners.auto.auto_ranker.terms import Terms
from regretless.numerics.kernels import Ints, allocating_subroutine, kernel, record, subroutine

# The products of two fields make a group, whose weights start with the same prior variance. The
# groups that cross one field of a context make a family; other products have 0 for that.
PRODUCT = record("key", "group", "family", "prior", "value")
Products = Annotated[Any, PRODUCT]

_CONSTANT_PRIOR, _CONTEXT_PRIOR, _SINGLE_PRIOR = 4.0, 0.025, 0.06
CROSS_PRIOR, _MATCH_PRIOR = 0.1, 0.3
_DILUTION = 0.45  # the more fields a context has, the less each is likely to matter
_SLOT, _MATCH = 3.0, 5.0  # keys that no feature has

# Limits that keep a round's cost in proportion to its size.
MOST_CROSSES, MOST_SLOT_CROSSES = 2048, 512  # of a candidate with the context, and with a slot
_MOST_CROSSED = 64  # of a candidate's terms
_MOST_MATCHES = 16  # pairs of fields
_MOST_NAMESAKES = 4  # terms of a context that one name can match


@subroutine
def _put(products: Products, at: int, key: float, group: float, prior: float, value: float) -> int:
    product = products[at]
    product.key, product.group, product.prior, product.value = key, group, prior, value
    product.family = 0.0
    return at + 1


@allocating_subroutine
def room_for(terms: Terms) -> Products:
    """Enough for all the products of any one placing of these terms."""
    crosses = min(len(terms) ** 2, MOST_CROSSES + MOST_SLOT_CROSSES)
    return np.empty(len(terms) + crosses + 2 * _MOST_MATCHES + 1, PRODUCT)


@subroutine
def put_context(products: Products, at: int, context: Terms) -> int:
    for i in range(len(context)):
        term = context[i]
        prior = _CONTEXT_PRIOR if i else _CONSTANT_PRIOR
        at = _put(products, at, term.key, term.field, prior, term.value)
    return at


@subroutine
def put_own(products: Products, at: int, constant: Any, terms: Terms) -> int:
    """A candidate's terms by themselves."""
    for j in range(len(terms)):
        key, group = pair(constant.key, terms[j].key), pair(constant.field, terms[j].field)
        at = _put(products, at, key, group, _SINGLE_PRIOR, terms[j].value)
    return at


@subroutine
def put_slot(products: Products, at: int, slot: int, terms: Terms) -> int:
    """A slot's position and its own terms."""
    for i in range(1, len(terms)):
        at = _put(products, at, terms[i].key, terms[i].field, _SINGLE_PRIOR, terms[i].value)
    return _put(products, at, pair(_SLOT, slot + 1.0), _SLOT, _SINGLE_PRIOR, 1.0 * (slot > 0))


@subroutine
def put_crosses(
    products: Products, at: int, context: Terms, terms: Terms, most: int, shared: bool
) -> int:
    """Only the first terms of each side are crossed, so that long vectors cost their length. If
    `shared`, all the terms of a candidate's field have the same weights. Those then get the
    evidence of every candidate, so they need a narrower prior."""
    crossed, fields = min(len(terms), _MOST_CROSSED), 0
    for i in range(1, min(len(context), most // crossed)):
        fields += context[i].field != context[i - 1].field
    prior = CROSS_PRIOR * (2 / max(fields, 2)) ** _DILUTION / (1 + shared)
    for j in range(1, crossed):
        own = terms[j].field if shared else terms[j].key
        for i in range(1, min(len(context), most // crossed)):
            key, group = pair(context[i].key, own), pair(context[i].field, terms[j].field)
            at = _put(products, at, key, group, prior, context[i].value * terms[j].value)
            products[at - 1].family = context[i].field
    return at


@allocating_subroutine
def index_by_name(context: Terms) -> Ints:
    """A hash table of the positions of a context's named terms, in which 0 marks a free row."""
    index = np.zeros(4 * len(context), np.int64)
    for i in range(1, len(context)):
        row, namesakes = (int(context[i].name) >> 1) % len(index), 0
        while context[i].name and index[row]:
            namesakes += context[index[row]].name == context[i].name
            row = (row + 1) % len(index)
        if context[i].name and namesakes < _MOST_NAMESAKES:
            index[row] = i
    return index


@subroutine
def put_matches(products: Products, first: int, context: Terms, index: Ints, terms: Terms) -> int:
    """For two fields, the sum of their products that share a name.

    That is the dot product of two vectors, or the tags in common, so one weight learns what would
    take many crosses.
    """
    at = first
    for j in range(1, len(terms)):
        probe = (int(terms[j].name) >> 1) % len(index)
        while terms[j].name and index[probe]:
            other, probe = context[index[probe]], (probe + 1) % len(index)
            if other.name != terms[j].name:
                continue
            key, row = pair(pair(other.field, terms[j].field), _MATCH), first
            while row < at and products[row].key != key:
                row += 1
            if row == at and at - first < _MOST_MATCHES:
                at = _put(products, at, key, key, _MATCH_PRIOR, 0.0)
            if row < at:
                products[row].value += other.value * terms[j].value
    return at


@allocating_subroutine
def slot_terms(terms: Terms, ends: Ints, contexts: int, slot: int) -> Terms:
    """Only the constant, where the slots have no features."""
    return terms[ends[slot + 1] : ends[slot + 2]] if contexts > 1 else terms[:1]


@kernel
def of_placing(
    terms: Terms, ends: Ints, contexts: int, shared: bool, slot: int, candidate: int
) -> Products:
    """All the products of one candidate in one slot."""
    products, part = room_for(terms), contexts + candidate
    context, own = terms[: ends[1]], terms[ends[part] : ends[part + 1]]
    of_slot = slot_terms(terms, ends, contexts, slot)
    at = put_context(products, 0, context)
    at = put_slot(products, at, slot, of_slot)
    at = put_own(products, at, context[0], own)
    for other, most in ((context, MOST_CROSSES), (of_slot, MOST_SLOT_CROSSES)):
        at = put_crosses(products, at, other, own, most, shared)
        at = put_matches(products, at, other, index_by_name(other), own)
    return products[:at]
