"""What `auto_classifier` and `auto_regressor` share: their members, and the order they run in.

A round's forecasts are gathered in a *sheet*, with a row for each signal and a column for each
class, or one for a number. The linear member, the forest and the network fill the first rows.
The stack combines those into one more, and the mixture's row is what is served.
"""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from regretless.learners.auto.supervised import sheet
from regretless.learners.auto.supervised.forest import Forest
from regretless.learners.auto.supervised.network import Network
from regretless.learners.auto.supervised.window import (
    FIRST_SLOT,
    LATEST,
    LINEAR,
    Dense,
    Window,
    block_length,
)
from regretless.learners.base import P, Setup, Shape, Slot
from regretless.learners.kinds import Lesson, Outcomes, Supervised
from regretless.numerics.kernels import Cube, Floats, Matrix
from regretless.numerics.rows import Rows

# A ticket has the dense row's columns before the slots, the rounds learned, and then the sheet.
_ISSUED, _HEADER = FIRST_SLOT, FIRST_SLOT + 1


class Ensemble(Supervised[P]):
    """Runs the members over a block of rounds at a time, each in a compiled loop of its own."""

    kernel_modules: ClassVar[tuple[str, ...]]

    def __init__(self, params: P, setup: Setup) -> None:
        super().__init__(params, setup)
        self.window = self.members["window"] = Window()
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

    def _refit(self) -> None:
        self.window.refit()
        self.forest.refit(self.window)
        self.network.refit(self.window)

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {}

    def ticket_length(self) -> int:
        return _HEADER + sheet.ROWS * max(self.shape.choices, 1)

    def seconds_per_round(self) -> float:
        return 5e-5 + 1e-6 * (self.window.used + self.shape.choices)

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
        return joined(blocks)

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
            self.forest.run(self.window, dense, first, learn, sheets)
            self.network.run(self.window, dense, first, learn, sheets)
        return sheets


def joined(runs: list[Outcomes]) -> Outcomes:
    if len(runs) == 1:
        return runs[0]
    parts: list[Any] = [
        None if part[0] is None else np.concatenate(part) for part in zip(*runs, strict=True)
    ]
    return Outcomes(*parts)
