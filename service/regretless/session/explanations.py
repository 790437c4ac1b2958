"""A learner's account of its scores, in the names that users gave the features."""

from typing import Any

import numpy as np

from regretless.features.space import FeatureSpace
from regretless.learners.kinds import Explanation


def explanations(found: Explanation | None, wanted: list[bool], space: FeatureSpace) -> list[Any]:
    """For each row that wants one, its contributions other than 0, the largest first."""
    return [
        _explanation(found, row, space) if found is not None and asked else None
        for row, asked in enumerate(wanted)
    ]


def _explanation(found: Explanation, row: int, space: FeatureSpace) -> dict[str, Any]:
    indptr, indices, values = found.contributions
    entries = slice(indptr[row], indptr[row + 1])
    order = np.argsort(-np.abs(values[entries]), kind="stable")
    parts = zip(indices[entries][order].tolist(), values[entries][order].tolist(), strict=True)
    return {
        "base": float(found.base[row]),
        "contributions": [
            {"feature": space.title(column), "value": value} for column, value in parts if value
        ],
        "approximate": found.approximate,
    }
