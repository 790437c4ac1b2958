"""Explains any model by how its score changes when one feature takes its typical value."""

from collections.abc import Callable

import numpy as np

from regretless.learners.kinds import Explanation
from regretless.numerics.kernels import Floats
from regretless.numerics.rows import Rows

MOST_FEATURES = 256  # of one row, since each costs a prediction


def explain_by_occlusion(
    rows: Rows, scores_of: Callable[[Rows], Floats], typical: Floats
) -> Explanation:
    """`scores_of` is given one row and then its variants. `typical` has a value for each column.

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
        variants = np.tile(values, (len(varied) + 1, 1))
        variants[np.arange(len(varied)) + 1, varied] = typical[indices[varied]]
        ends = np.arange(len(variants) + 1) * len(values)
        scores = scores_of(Rows(ends, np.tile(indices, len(variants)), variants.ravel()))
        columns.append(indices[varied])
        parts.append(scores[0] - scores[1:])
        bases.append(scores[0] - parts[-1].sum())
    indptr = np.cumsum([0, *map(len, parts)])
    contributions = Rows(indptr, np.concatenate(columns), np.concatenate(parts))
    return Explanation(np.array(bases), contributions, approximate=True)
