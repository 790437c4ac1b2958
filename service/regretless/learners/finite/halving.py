"""The halving algorithm: over any finite class, and over a table of hypotheses."""

from abc import abstractmethod
from typing import Annotated, Any

import numpy as np
from pydantic import Field, WithJsonSchema, field_validator

from regretless.errors import ClassTooLarge, Invalid, InvalidConfig, show, show_all
from regretless.learners.base import Label, Needs, P, Params, Setup, Shape, Slot, Tally
from regretless.learners.kinds import Classifier, Lesson, Outcomes, Predictions
from regretless.numerics.kernels import Ints, record
from regretless.numerics.rows import Rows

TOTALS = record("errors", "misfits")
SECONDS_PER_CELL = 2e-8  # to read one of the class's entries

MAX_CELLS = 2**21


class FiniteClass(Classifier[P]):
    """By default this is the halving algorithm: the survivors vote, and ties go to the first.

    A label that no survivor gives is a misfit. It refutes the class and rules nobody out, so
    there is always somebody left to predict.
    """

    size: int  # distinct hypotheses

    ruled_out: Any  # a bit for each hypothesis
    totals: Any
    _survivors: Ints

    @abstractmethod
    def _opinions(self, rows: Rows, row: int) -> Ints:
        """The class that each survivor gives this row."""

    def _choose(self, opinions: Ints) -> int:
        return int(np.bincount(opinions).argmax())

    def _bound(self) -> int:
        return self.size.bit_length() - 1

    def _argument(self) -> str:
        return (
            f"floor(log2 {self.size:,}), because each error rules out at least half of the "
            "hypotheses left"
        )

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"ruled_out": Slot(((self.size + 7) // 8,), np.uint8), "totals": Slot((1,), TOTALS)}

    def footprint(self, shape: Shape) -> int:
        return super().footprint(shape) + 8 * self.size

    def seconds_per_round(self) -> float:
        return 2e-5 + SECONDS_PER_CELL * self.size

    def grow(self, shape: Shape) -> None:
        super().grow(shape)
        self._list_survivors()

    def restored(self) -> None:
        self._list_survivors()
        if not len(self._survivors):
            raise ValueError("every hypothesis is ruled out")

    def predict(self, rows: Rows) -> Predictions:
        choices = [self._choose(self._opinions(rows, row)) for row in range(rows.size)]
        return Predictions(np.array(choices, np.int64))

    def learn(self, lesson: Lesson) -> Outcomes:
        predictions = np.empty(len(lesson.y), np.int64)
        for row, label in enumerate(lesson.y):
            opinions = self._opinions(lesson.rows, row)
            predictions[row] = self._choose(opinions)
            agree = opinions == label
            agreeing = np.count_nonzero(agree)
            if agreeing == 0:
                self.totals["misfits"] += 1
            elif agreeing < len(agree):
                self._keep(self._survivors[agree])
        self.totals["errors"] += np.count_nonzero(predictions != lesson.y)
        return Outcomes(predictions)

    def tally(self) -> Tally:
        errors, misfits = self.totals.item()
        return Tally(
            int(errors),
            bound=float(self._bound()),
            bound_on="model_errors",
            bound_status="violated" if misfits else "proved",
        )

    def guarantee(self) -> str:
        _, misfits = self.totals.item()
        if misfits:
            return (
                f"The bound of {self._bound()} no longer applies: it needs a hypothesis that fits "
                f"every label, and there is none. Labels that no survivor fitted: {misfits:,.0f}. "
                "Each counted as an error and ruled nobody out. For noisy labels use "
                "weighted_majority or logistic."
            )
        return (
            f"While some hypothesis fits every label, model_errors is at most {self._bound()}: "
            f"{self._argument()}. Hypotheses that fit so far: {len(self._survivors):,}."
        )

    def model(self) -> dict[str, Any]:
        return {"alive": len(self._survivors), "class_size": self.size}

    def _keep(self, survivors: Ints) -> None:
        out = np.ones(self.size, np.bool_)
        out[survivors] = False
        self.ruled_out[:] = np.packbits(out)
        self._survivors = survivors

    def _list_survivors(self) -> None:
        self._survivors = np.flatnonzero(np.unpackbits(self.ruled_out, count=self.size) == 0)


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
