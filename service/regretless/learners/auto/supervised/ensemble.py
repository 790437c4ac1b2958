"""What `auto_classifier` and `auto_regressor` share: their members, and the order they run in.

A round's forecasts are gathered in a *sheet*, with a row for each signal and a column for each
class, or one for a number. The other members fill the first rows.
The stack combines those into one more, and the mixture's row is what is served.
"""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from regretless.learners.auto.supervised import sheet
from regretless.learners.auto.supervised.additive import Additive
from regretless.learners.auto.supervised.forest import Forest
from regretless.learners.auto.supervised.network import Network
from regretless.learners.auto.supervised.occlusion import MOST_FEATURES, explain_by_occlusion
from regretless.learners.auto.supervised.window import (
    CAPACITY,
    FIRST_SLOT,
    LATEST,
    Dense,
    Window,
    block_length,
)
from regretless.learners.base import P, Setup, Shape, Slot, TopFeatures
from regretless.learners.kinds import Explanation, Lesson, Outcomes, Supervised
from regretless.numerics.kernels import Cube, Floats, Matrix
from regretless.numerics.rows import Rows

# A ticket has the dense row's columns before the slots, the rounds learned, and then the sheet.
_ISSUED, _HEADER = FIRST_SLOT, FIRST_SLOT + 1
_LISTED, _JUDGED, _PREDICTIONS = 20, 32, 1024  # features, and rows and predictions to find them by


class Ensemble(Supervised[P]):
    """Runs the members over a block of rounds at a time, each in a compiled loop of its own."""

    examples_kept = CAPACITY
    kernel_modules: ClassVar[tuple[str, ...]]

    def __init__(self, params: P, setup: Setup) -> None:
        super().__init__(params, setup)
        self.window = self.members["window"] = Window()
        self.additive = self.members["additive"] = Additive()
        self.forest = self.members["forest"] = Forest(setup.seed)
        self.network = self.members["network"] = Network(setup.seed)

    @abstractmethod
    def _linear_forecasts(self, rows: Rows, dense: Dense) -> Matrix:
        """The linear member's, with a column for each output. Also fills `dense[:, LINEAR]`."""

    @abstractmethod
    def _teach_linear(self, lesson: Lesson, dense: Dense) -> tuple[Matrix, Matrix]:
        """As `_linear_forecasts`, learning each round in turn. Also gives the window's targets."""

    @abstractmethod
    def _combine(self, sheets: Cube) -> None:
        """Fill in the rest of each sheet."""

    @abstractmethod
    def _settle(self, sheets: Cube, lesson: Lesson, served: Cube | None, delay: int) -> Outcomes:
        """Teach the stack and the mixture. `served` is the sheet of a late round's ticket."""

    @abstractmethod
    def _explained(self, served: Matrix) -> Floats:
        """The score to explain, of each of one row's variants. The row itself is the first."""

    def _refit(self) -> None:
        self.window.refit()
        self.additive.refit(self.window)
        self.forest.refit(self.window)
        self.network.refit(self.window)

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {}

    def ticket_length(self) -> int:
        return _HEADER + sheet.ROWS * max(self.shape.choices, 1)

    def seconds_per_round(self) -> float:
        return 5e-5 + 1e-6 * (self.window.used + self.shape.choices)

    def predictions_per_explanation(self) -> int:
        return min(self.shape.width, MOST_FEATURES)

    def explain(self, rows: Rows) -> Explanation:
        def scores_of(variants: Rows) -> Floats:
            return self._explained(self._forecast(variants)[0][:, sheet.SERVED])

        return explain_by_occlusion(rows, scores_of, self.window.typical(), self.ticket_length())

    def _importances(self) -> TopFeatures:
        """The features with the largest shares in the explanations of some recent examples."""
        sizes, positions = np.zeros(self.shape.width), self.window.sample()
        if len(positions):
            wanted = min(_PREDICTIONS // self.window.used, _JUDGED)
            examples = self.window.examples(positions[:: -(-len(positions) // wanted)])
            _, columns, parts = self.explain(examples).contributions
            np.add.at(sizes, columns, np.abs(parts))
        top = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _LISTED)]
        return TopFeatures(top, sizes[top] / sizes.sum())

    def _model(self, shares: Floats) -> dict[str, Any]:
        members = dict(zip(sheet.MEMBERS, shares.tolist(), strict=True))
        return {"members": members, "importances": self._importances()}

    def forget_examples(self) -> None:
        self.window = self.members["window"] = self.window.emptied()
        self.forest = self.members["forest"] = Forest(self.setup.seed)
        self.forest.grow(self.shape)

    def _forecast(self, rows: Rows) -> tuple[Cube, Matrix]:
        """Each row's sheet, and its ticket, of which the sheet is a view."""
        dense = self.window.read(rows, store=False)
        dense[:, LATEST] = self.window.latest
        sheets = self._sheets(dense, self._linear_forecasts(rows, dense), self.window.rounds, False)
        self._combine(sheets)
        tickets = np.empty((rows.size, _HEADER + sheets[0].size))
        tickets[:, :_ISSUED], tickets[:, _ISSUED] = dense[:, :FIRST_SLOT], self.window.rounds
        tickets[:, _HEADER:] = sheets.reshape(rows.size, sheets[0].size)
        return sheets, tickets

    def learn(self, lesson: Lesson) -> Outcomes:
        rows, y, known, ticket, weights = lesson
        weights = np.ones(len(y)) if weights is None else weights
        blocks, start = [], 0
        while start < len(y):
            length = block_length(self.window.rounds)
            due = start + length - self.window.rounds % length
            stop = min(due, len(y))
            block = Lesson(
                rows.between(start, stop), y[start:stop], known, ticket, weights[start:stop]
            )
            blocks.append(self._learn_block(block))
            if stop == due:
                self._refit()
            start = stop
        return _joined(blocks)

    def _learn_block(self, lesson: Lesson) -> Outcomes:
        window, ticket, first = self.window, lesson.ticket, self.window.rounds
        dense = window.read(lesson.rows, store=True)
        dense[0, LATEST], dense[1:, LATEST] = window.latest, lesson.y[:-1]
        if ticket is not None:
            # Members must learn what the latest target is worth at the age it has when serving.
            dense[0, LATEST] = ticket[LATEST]
        linear, targets = self._teach_linear(lesson, dense)
        window.label(dense, targets, lesson.y[-1])
        sheets = self._sheets(dense, linear, first, True)
        if ticket is None:
            return self._settle(sheets, lesson, None, 0)
        served = ticket[_HEADER:].reshape(1, sheet.ROWS, (len(ticket) - _HEADER) // sheet.ROWS)
        return self._settle(sheets, lesson, served, max(first - int(ticket[_ISSUED]), 0))

    def _sheets(self, dense: Dense, linear: Matrix, first: int, learn: bool) -> Cube:
        outputs = linear.shape[1]
        sheets = np.zeros((len(dense), sheet.ROWS, outputs))
        sheets[:, sheet.LINEAR] = linear
        if outputs or learn:
            self.additive.run(self.window, dense, first, learn, sheets)
            self.forest.run(self.window, dense, first, learn, sheets)
            self.network.run(self.window, dense, first, learn, sheets)
        return sheets


def _joined(runs: list[Outcomes]) -> Outcomes:
    if len(runs) == 1:
        return runs[0]
    parts: list[Any] = [
        None if part[0] is None else np.concatenate(part) for part in zip(*runs, strict=True)
    ]
    return Outcomes(*parts)
