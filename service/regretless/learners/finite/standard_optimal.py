"""Littlestone's Standard Optimal Algorithm."""

import numpy as np

from regretless.learners.base import Setup, Shape
from regretless.learners.finite.halving import Halving, TableParams
from regretless.learners.finite.littlestone import Littlestone
from regretless.numerics.kernels import Ints


class StandardOptimal(Halving):
    """Predict the label whose supporters have the largest Littlestone dimension.

    At most one label can keep the survivors' dimension, so each error lowers it, and
    M <= Ldim(C). No deterministic learner can promise less (Littlestone, 1988).

    >>> thresholds = [[int(point < cut) for point in range(7)] for cut in range(8)]
    >>> singletons = [[int(point == one) for point in range(8)] for one in range(8)]
    >>> for table in (thresholds, singletons):
    ...     learner = StandardOptimal(TableParams(hypotheses=table), Setup())
    ...     learner.grow(Shape(width=1, choices=2))
    ...     print(learner.tally().bound)
    3.0
    1.0
    """

    name = "standard_optimal"
    promise = (
        "At most the class's Littlestone dimension in model errors, the least that a deterministic "
        "learner can promise; proved while some hypothesis fits every label."
    )

    def __init__(self, params: TableParams, setup: Setup) -> None:
        super().__init__(params, setup)
        self._littlestone = Littlestone(self._table)

    def seconds_per_round(self) -> float:
        searches = self._littlestone.dimension > 1  # of no fixed length, so taken to be long
        return super().seconds_per_round() + 5e-3 * searches

    def footprint(self, shape: Shape) -> int:
        return super().footprint(shape) + self._littlestone.nbytes

    def _choose(self, opinions: Ints) -> int:
        votes = np.bincount(opinions)
        if votes[-1] < len(opinions):
            for depth in range(self._littlestone.dimension, 0, -1):
                for label in np.flatnonzero(votes >= 2**depth):
                    if self._littlestone.reaches(self._survivors[opinions == label], depth):
                        return int(label)
        return int(opinions.min())

    def _bound(self) -> int:
        return self._littlestone.dimension

    def _argument(self) -> str:
        return "the Littlestone dimension of the class, which each error lowers"
