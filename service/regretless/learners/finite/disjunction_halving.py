"""The halving algorithm over every disjunction of at most k bits."""

from math import comb
from typing import Annotated, Any

import numba
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from regretless.errors import ClassTooLarge
from regretless.learners.base import Needs, Params, Setup, Shape, Slot, Tally
from regretless.learners.finite.halving import SECONDS_PER_CELL, FiniteClass
from regretless.learners.kinds import Lesson, Outcomes
from regretless.numerics.kernels import Columns, Floats, Ints, kernel
from regretless.numerics.rows import Rows

Members = Annotated[NDArray[np.int32], numba.int32[:, ::1]]

MAX_DISJUNCTIONS = 5_000_000
_COUNTED_UP_TO = 10**18


class DisjunctionHalvingParams(Params):
    k: int = Field(ge=1, lt=2**31, description="the most bits that the true disjunction may have")


class DisjunctionHalving(FiniteClass[DisjunctionHalvingParams]):
    """Let every disjunction of at most k of the d bits vote, the empty one included.

    There are N = C(d, 0) + ... + C(d, k), so M <= floor(log2 N) <= k log2(d + 1).

    >>> learner = DisjunctionHalving(DisjunctionHalvingParams(k=3), Setup(dimension=100))
    >>> learner.grow(Shape(width=100, choices=2))
    >>> learner.model()["alive"], learner.tally().bound
    (166751, 17.0)
    """

    name = "disjunction_halving"
    params_model = DisjunctionHalvingParams
    audit = "disjunctions"
    promise = (
        "At most k log2(dimension + 1) model errors, proved while some disjunction of at most k "
        "bits fits every label."
    )

    saw_non_bit: Any

    def __init__(self, params: DisjunctionHalvingParams, setup: Setup) -> None:
        super().__init__(params, setup)
        self._bits = setup.dimension or 0
        self._k = min(params.k, self._bits)
        self.size = _class_size(self._bits, self._k)

    @classmethod
    def needs(cls, params: DisjunctionHalvingParams) -> Needs:
        return Needs(labels="binary", dimension="declared", transforms=False)

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {**super().layout(shape), "saw_non_bit": Slot((1,))}

    def footprint(self, shape: Shape) -> int:
        return super().footprint(shape) + 4 * self.size * self._k

    def seconds_per_round(self) -> float:
        return super().seconds_per_round() + SECONDS_PER_CELL * self.size * (self._k - 1)

    def grow(self, shape: Shape) -> None:
        if not self._buffers:  # not in __init__, which runs before the footprint is approved
            self._members = np.empty((self.size, self._k), np.int32)
            _enumerate(self._members, self._bits)
        super().grow(shape)

    def learn(self, lesson: Lesson) -> Outcomes:
        values = lesson.rows.values[lesson.rows.indptr[0] : lesson.rows.indptr[-1]]
        if ((values != 0) & (values != 1)).any():
            self.saw_non_bit[0] = 1
        return super().learn(lesson)

    def tally(self) -> Tally:
        tally = super().tally()
        return tally._replace(bound_status="violated") if self.saw_non_bit[0] else tally

    def guarantee(self) -> str:
        if self.saw_non_bit[0]:
            return (
                "The theorem is about bits, and some x held a value other than 0 and 1. Values "
                f"above 0 are read as 1 and the rest as 0. On that reading: {super().guarantee()}"
            )
        return super().guarantee()

    def model(self) -> dict[str, Any]:
        """Once a single hypothesis is left, `disjunction` lists its bits."""
        first = self._members[self._survivors[0]]
        found = first[first < self._bits].tolist() if len(self._survivors) == 1 else None
        return {**super().model(), "disjunction": found}

    def _opinions(self, rows: Rows, row: int) -> Ints:
        x = slice(rows.indptr[row], rows.indptr[row + 1])
        return _evaluate(
            self._members, self._survivors, self._bits, rows.indices[x], rows.values[x]
        )


def _class_size(bits: int, k: int) -> int:
    size = 0
    for members in range(k + 1):
        size += comb(bits, members)
        if size > _COUNTED_UP_TO:
            break
    if size > MAX_DISJUNCTIONS:
        count = f"{size:,}" if size <= _COUNTED_UP_TO else f"more than {_COUNTED_UP_TO:,}"
        raise ClassTooLarge(
            f"params.k: there are {count} disjunctions of at most {k:,} of {bits:,} bits, and the "
            f"limit is {MAX_DISJUNCTIONS:,}. Use winnow, which learns the same class with one "
            "weight for each bit."
        )
    return size


@kernel
def _enumerate(members: Members, bits: int) -> None:
    """A row for each disjunction, shortest first, padded with `bits`: a column that is never on."""
    k = members.shape[1]
    members[:] = bits
    filled = 1
    for parent in range(len(members)):
        used = 0
        while used < k and members[parent, used] < bits:
            used += 1
        if used == k:
            break
        for bit in range(members[parent, used - 1] + 1 if used else 0, bits):
            for place in range(used):
                members[filled, place] = members[parent, place]
            members[filled, used] = bit
            filled += 1


@kernel
def _evaluate(
    members: Members, survivors: Ints, bits: int, indices: Columns, values: Floats
) -> Ints:
    on = np.zeros(bits + 1, np.uint8)
    for k in range(len(indices)):
        on[indices[k]] = values[k] > 0
    opinions = np.empty(len(survivors), np.int64)
    for i in range(len(survivors)):
        fires = 0
        for place in range(members.shape[1]):
            fires |= on[members[survivors[i], place]]
        opinions[i] = fires
    return opinions
