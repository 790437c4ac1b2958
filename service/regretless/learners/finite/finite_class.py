"""Learners that keep the hypotheses of a finite class which agree with every label so far."""

from abc import abstractmethod
from typing import Any

import numpy as np

from regretless.learners.base import P, Shape, Slot, Tally
from regretless.learners.kinds import Classifier, Lesson, Outcomes, Predictions
from regretless.numerics.kernels import Ints, record
from regretless.numerics.rows import Rows

TOTALS = record("errors", "misfits")
SECONDS_PER_CELL = 2e-8  # to read one of the class's entries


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
