"""Explains any model by how its score changes when one feature takes its typical value."""

from collections.abc import Callable

import numpy as np

from regretless.learners.kinds import Explanation
from regretless.numerics.kernels import Floats
from regretless.numerics.rows import Rows

MOST_FEATURES = 256  # of one row, since each costs a prediction
_VALUES_AT_ONCE = 2**20


def explain_by_occlusion(
    rows: Rows, scores_of: Callable[[Rows], Floats], typical: Floats, row_cost: int = 1
) -> Explanation:
    """`scores_of` is given one row and then its variants. `typical` has a value for each column.
    `row_cost` is how many numbers `scores_of` works with for a row, besides its features.

    >>> def product(rows):
    ...     return np.array([rows.dense(i, 2).prod() for i in range(rows.size)])
    >>> found = explain_by_occlusion(Rows.of([3, 5]), product, typical=np.array([1.0, 4.0]))
    >>> found.contributions.values.tolist(), found.base.tolist()
    ([10.0, 3.0], [2.0])
    """
    bases, columns, parts = [], [], []
    for start, stop in zip(rows.indptr[:-1], rows.indptr[1:], strict=True):
        indices, values = rows.indices[start:stop], rows.values[start:stop]
        varied = np.flatnonzero(values != typical[indices])[:MOST_FEATURES]
        scores = np.empty(len(varied) + 1)
        step = max(_VALUES_AT_ONCE // (len(values) + row_cost), 1)
        for first in range(0, max(len(varied), 1), step):
            some = varied[first : first + step]
            variants = np.tile(values, (len(some) + 1, 1))
            variants[np.arange(len(some)) + 1, some] = typical[indices[some]]
            ends = np.arange(len(variants) + 1) * len(values)
            found = scores_of(Rows(ends, np.tile(indices, len(variants)), variants.ravel()))
            scores[0], scores[first + 1 : first + len(found)] = found[0], found[1:]
        columns.append(indices[varied])
        parts.append(scores[0] - scores[1:])
        bases.append(scores[0] - parts[-1].sum())
    indptr = np.cumsum([0, *map(len, parts)])
    contributions = Rows(indptr, np.concatenate(columns), np.concatenate(parts))
    return Explanation(np.array(bases), contributions, approximate=True)
