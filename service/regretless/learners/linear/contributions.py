"""Takes a linear score apart into one term for each feature."""

from collections.abc import Callable

import numpy as np

from regretless.learners.kinds import Explanation
from regretless.numerics.kernels import Columns, Floats
from regretless.numerics.rows import Rows


def explain_sum(
    rows: Rows, term: Callable[[Columns, Floats], Floats], intercept: int, offset: float = 0.0
) -> Explanation:
    """For a score that is `offset` plus `term(column, value)` over a row's entries.

    The intercept's term goes into the base, and terms of 0 are left out.

    >>> weights = np.array([2.0, 0.0, 5.0])
    >>> found = explain_sum(Rows.of([3, 4, 1]), lambda at, x: weights[at] * x, intercept=2)
    >>> found.base.tolist(), found.contributions.dense(0, 3).tolist()
    ([5.0], [6.0, 0.0, 0.0])
    """
    entries = slice(rows.indptr[0], rows.indptr[-1])
    columns = rows.indices[entries]
    with np.errstate(under="ignore"):
        terms = term(columns, rows.values[entries])
    row_of = np.repeat(np.arange(rows.size), np.diff(rows.indptr))
    base, constant = np.full(rows.size, offset), columns == intercept
    base[row_of[constant]] += terms[constant]
    listed = ~constant & (terms != 0)
    indptr = np.searchsorted(row_of[listed], np.arange(rows.size + 1))
    return Explanation(base, Rows(indptr, columns[listed], terms[listed]))


def explain_dot(rows: Rows, weights: Floats, intercept: int) -> Explanation:
    """For the score `weights . x`."""
    return explain_sum(rows, lambda columns, x: weights[columns] * x, intercept)
