"""What the two perceptrons share: the declarations that give them a bound, and that bound.

Both add a step to their weights on each error and on no other round. If no step is longer than
R, and u has the hinge loss L on those rounds, then the M errors satisfy M - L <= |u| R sqrt(M).
"""

from abc import abstractmethod
from math import sqrt
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from regretless.learners.base import Number, Params, Positive, Setup, Shape, Tally
from regretless.learners.kinds import Classifier
from regretless.numerics.kernels import Columns, Floats, Matrix, record, subroutine

TOTALS = record(
    "errors", "longest_squared_step", "squared_steps", "squared_weights", "hinge", "refuted"
)
Totals = Annotated[Any, TOTALS]
Weights = (
    Annotated[list[Number], Field(min_length=1, fail_fast=True)]
    | Annotated[dict[str, Number], Field(min_length=1)]
)
_ROUNDING = 1e-9


class MarginParams(Params):
    comparator: Any = None
    margin: Positive | None = Field(
        None, description="a promise that some unit-norm separator has this margin"
    )

    @model_validator(mode="after")
    def _one_declaration(self) -> Self:
        if self.comparator is not None and self.margin is not None:
            raise ValueError("give comparator or margin, not both")
        return self


P = TypeVar("P", bound=MarginParams)


def columns_of(vectors: list[Weights]) -> tuple[int | None, tuple[str, ...]]:
    """The width that listed weights fix, or the names that named ones do."""
    if vectors and isinstance(vectors[0], list):
        return len(vectors[0]), ()
    # Sorted, because the order of an object's keys may not survive being stored.
    return None, tuple(sorted({str(name) for vector in vectors for name in vector}))


class MarginLearner(Classifier[P]):
    audit = "perceptron"
    promise = (
        "Model errors are bounded against a declared comparator (proved) or margin (conditional)."
    )
    longest_step: ClassVar[str]  # R^2 in terms of X, for `guarantee`

    totals: Any
    _comparator: Matrix  # a row for each weight vector; later columns count as 0

    @abstractmethod
    def _declared(self) -> list[Weights]:
        """The comparator's weight vectors, if there is one."""

    def __init__(self, params: P, setup: Setup) -> None:
        super().__init__(params, setup)
        vectors = self._declared()
        width, names = columns_of(vectors)
        self._comparator_bytes = 8 * len(vectors) * (width or len(names))

    def footprint(self, shape: Shape) -> int:
        return super().footprint(shape) + self._comparator_bytes

    def grow(self, shape: Shape) -> None:
        if not self._buffers:  # not in __init__, which runs before the footprint is approved
            self._comparator = _as_matrix(self._declared())
            self._squared_comparator = float(np.square(self._comparator).sum())
        super().grow(shape)

    def restored(self) -> None:
        if min(self.totals.item()) < 0:
            raise ValueError("a running total is negative")

    def tally(self) -> Tally:
        errors, squared_step, _, _, hinge, refuted = self.totals.item()
        status: Literal["proved", "conditional", "violated"]
        if self.params.comparator is not None:
            a = squared_step * self._squared_comparator
            bound, status = hinge + a / 2 + sqrt(a) * sqrt(a / 4 + hinge), "proved"
        elif self.params.margin is not None:
            bound = squared_step / self.params.margin**2
            status = "violated" if refuted else "conditional"
        else:
            return Tally(int(errors))
        if bound < errors <= bound * (1 + _ROUNDING):
            bound = errors  # the bound is attained, and 2.9999999999999996 would look exceeded
        return Tally(int(errors), bound=bound, bound_on="model_errors", bound_status=status)

    def guarantee(self) -> str:
        errors, _, _, squared_weights, hinge, refuted = self.totals.item()
        margin, radius = self.params.margin, "X is the largest |x| on a round with a model error"
        if self.params.comparator is not None:
            return (
                "On any stream, model_errors is at most L + a/2 + sqrt(a^2/4 + a L), where "
                f"a = {self.longest_step} |u|^2, {radius}, u is the comparator and L its hinge "
                f"loss on those rounds, now {hinge:.6g}."
            )
        if margin is None:
            text = (
                "No bound holds without a declaration. Give comparator (any weights) for a proved "
                "bound on model_errors, or margin for a conditional one."
            )
            if errors and squared_weights:
                text += (
                    " The errors so far show that no unit-norm separator has a margin above "
                    f"{sqrt(squared_weights) / errors:.3g}."
                )
            return text
        if refuted:
            return (
                f"The bound no longer applies: no unit-norm separator has the margin {margin:g} on "
                "this stream, for each error would have lengthened the weights by that much along "
                "it, and they fell short. A comparator gives a bound on any stream."
            )
        return (
            f"If some unit-norm separator has the margin {margin:g} on every round, model_errors "
            f"is at most {self.longest_step} / margin^2, where {radius}. The stream can refute "
            "that promise but never confirm it."
        )


def _as_matrix(vectors: list[Weights]) -> Matrix:
    width, names = columns_of(vectors)
    column_of = {name: column for column, name in enumerate(names)}
    matrix = np.zeros((len(vectors), width or len(names)))
    for row, vector in zip(matrix, vectors, strict=True):
        if isinstance(vector, dict):
            row[[column_of[name] for name in vector]] = list(vector.values())
        else:
            row[:] = vector
    return matrix


@subroutine
def comparator_score(
    comparator: Matrix, row: int, indices: Columns, values: Floats, start: int, stop: int
) -> float:
    score = 0.0
    for k in range(start, stop):
        if indices[k] < comparator.shape[1]:
            score += comparator[row, indices[k]] * values[k]
    return score


@subroutine
def count_error(totals: Totals, squared_step: float, overlap: float, margin: float) -> None:
    """Count a step whose inner product with the weights before it was `overlap`.

    A separator with the promised `margin` forces |w| >= margin * errors. That fails no later than
    the bound does, and stays refuted even if a longer x raises the bound afterwards.
    """
    total = totals[0]
    total.errors += 1
    total.longest_squared_step = max(total.longest_squared_step, squared_step)
    total.squared_steps += squared_step
    total.squared_weights = max(0.0, total.squared_weights + 2 * overlap + squared_step)
    if (margin * total.errors) ** 2 > total.squared_weights + _ROUNDING * total.squared_steps:
        total.refuted = 1
