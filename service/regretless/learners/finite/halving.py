"""The halving algorithm, over a table of hypotheses."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, WithJsonSchema, field_validator

from regretless.errors import ClassTooLarge, Invalid, InvalidConfig, show, show_all
from regretless.learners.base import Label, Needs, Params, Setup, Shape
from regretless.learners.finite.finite_class import FiniteClass
from regretless.numerics.kernels import Ints
from regretless.numerics.rows import Rows

MAX_CELLS = 2**21


def _key(label: Label) -> tuple[str, Label]:
    """Labels are told apart by type as well as value, because True == 1."""
    return type(label).__name__, label


# Labels are checked in Python, which lets other threads run; pydantic would hold the interpreter
# lock for the whole table.
_Cell = Annotated[Any, WithJsonSchema({"type": ["boolean", "integer", "string"]})]
_Hypothesis = Annotated[list[_Cell], Field(min_length=1)]


class TableParams(Params):
    hypotheses: list[_Hypothesis] = Field(
        min_length=1,
        fail_fast=True,
        description="a row for each hypothesis, holding its label for each point",
    )

    @field_validator("hypotheses", mode="before")
    @classmethod
    def _small_enough(cls, table: Any) -> Any:
        if isinstance(table, list):
            cells = sum(len(row) if isinstance(row, list) else 1 for row in table)
            if cells > MAX_CELLS:
                raise ClassTooLarge(
                    f"params.hypotheses: {len(table):,} hypotheses with {cells:,} labels in all "
                    f"are over the limit of {MAX_CELLS:,} labels. Send their votes to "
                    "weighted_majority instead, or the points' features to logistic."
                )
        return table

    @field_validator("hypotheses")
    @classmethod
    def _labels_every_point(cls, table: list[list[Label]]) -> list[list[Label]]:
        for number, row in enumerate(table):
            if len(row) != len(table[0]):
                raise ValueError(
                    f"row {number} has {len(row)} labels and row 0 has {len(table[0])}; "
                    "every hypothesis must label every point"
                )
            for label in row:
                if type(label) not in (bool, int, str):
                    raise ValueError(
                        f"row {number} holds {show(label)}; a label is a string, an integer or a "
                        "boolean"
                    )
        return table

    def labels(self) -> tuple[Label, ...]:
        """The table's labels: booleans, then integers, then strings, each in order."""
        found = {(type(label), label) for row in self.hypotheses for label in row}
        return tuple(sorted((label for _, label in found), key=_key))


class Halving(FiniteClass[TableParams]):
    """Predict what most of the surviving hypotheses say, then drop those that were wrong.

    A label that loses the vote has at most half of the survivors, however many labels there are.
    So if the truth is in the class C, M <= floor(log2 |C|) (Barzdin and Freivalds, 1972).

    >>> from regretless.learners.kinds import Lesson, labelled
    >>> learner = Halving(TableParams(hypotheses=[[0, 0], [1, 0], [0, 1]]), Setup())
    >>> learner.grow(Shape(width=1, choices=2))
    >>> learner.learn(Lesson(Rows.of([1], [0]), labelled(1, 0))).prediction.tolist()
    [0, 0]
    >>> learner.model()["alive"], learner.tally().model_errors
    (1, 1)
    """

    name = "halving"
    params_model = TableParams
    audit = "table"
    promise = (
        "At most log2 of the class's size in model errors, proved while some hypothesis fits "
        "every label."
    )

    def __init__(self, params: TableParams, setup: Setup) -> None:
        super().__init__(params, setup)
        labels = setup.labels or params.labels()
        code = {(type(label), label): index for index, label in enumerate(labels)}
        distinct = dict.fromkeys(
            tuple(code[type(label), label] for label in row) for row in params.hypotheses
        )
        self.size = len(distinct)
        self._table = np.empty((len(params.hypotheses[0]), self.size), np.int64)
        for hypothesis, row in enumerate(distinct):
            self._table[:, hypothesis] = row

    @classmethod
    def needs(cls, params: TableParams) -> Needs:
        labels = params.labels()
        return Needs(reads="point", labels="declared", default_labels=labels, transforms=False)

    @classmethod
    def complete(cls, params: TableParams, setup: Setup) -> TableParams:
        if setup.labels is not None:
            declared = set(map(_key, setup.labels))
            for label in params.labels():
                if _key(label) not in declared:
                    raise InvalidConfig(
                        f"params.hypotheses holds {show(label)}, which is not among the labels "
                        f"{show_all(setup.labels)}. Add it, or leave labels out to use the table's."
                    )
        return params

    def footprint(self, shape: Shape) -> int:
        lists = 8 * len(self.params.hypotheses) * (len(self._table) + 8)
        return super().footprint(shape) + self._table.nbytes + lists

    def check(self, rows: Rows) -> None:
        for row in range(rows.size):
            point = _point(rows, row)
            if not (point.is_integer() and 0 <= point < len(self._table)):
                raise Invalid(
                    f"x is {point:.15g}, which is not a point of the table. "
                    f"Give an integer from 0 to {len(self._table) - 1}.",
                    row=row,
                )

    def _opinions(self, rows: Rows, row: int) -> Ints:
        opinions: Ints = self._table[int(_point(rows, row))].take(self._survivors)
        return opinions


def _point(rows: Rows, row: int) -> float:
    start = rows.indptr[row]
    return float(rows.values[start]) if start < rows.indptr[row + 1] else 0.0
