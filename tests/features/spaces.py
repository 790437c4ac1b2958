"""Feature spaces without a session around them."""

from itertools import pairwise

from regretless.features.batch import Batch
from regretless.features.config import Features
from regretless.features.space import FeatureSpace
from regretless.features.vocabulary import Vocabulary
from regretless.learners.base import Needs
from regretless.limits import Limits

LIMITS = Limits()
PLAIN, UNKNOWNS = Needs(), Needs(unknowns=True)


def new_space(needs=PLAIN, **features):
    return FeatureSpace(Features(**features), needs, Vocabulary())


def encode(space, xs, extend=True, limits=LIMITS):
    """Read a list of events or a table, and store it as `update` would."""
    count = len(xs) if isinstance(xs, list) else len(xs.numbers)
    encoded = space.encode(Batch(count, {"x": xs}), "x", limits, extend=extend)
    if encoded.widths:
        space.adopt(encoded)
    return encoded


def read(space, x, extend=True):
    """One event's values by title, with None for NaN."""
    indptr, indices, values = encode(space, [x], extend).rows
    titles = space.titles()
    pairs = list(zip(indices[: indptr[1]].tolist(), values[: indptr[1]].tolist(), strict=True))
    assert len(dict(pairs)) == len(pairs), "a row holds a column twice"
    return {titles[column]: value if value == value else None for column, value in pairs}


def bits(encoded):
    indptr, indices, values = encoded.rows
    spans = pairwise(indptr)
    return [(indices[a:b].tolist(), values[a:b].tobytes()) for a, b in spans]
