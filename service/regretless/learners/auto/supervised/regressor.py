"""The default regressor."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from regretless.learners.auto.supervised import signals
from regretless.learners.auto.supervised.ada_hedge import AdaHedge
from regretless.learners.auto.supervised.block import Block, Judgement
from regretless.learners.auto.supervised.ensemble import AGES, Ensemble, Ticket
from regretless.learners.auto.supervised.intervals import Intervals, ends
from regretless.learners.auto.supervised.least_squares import LeastSquares
from regretless.learners.auto.supervised.value_stack import AgedValueStack, ValueStack
from regretless.learners.base import Needs, Params, Setup, Tally
from regretless.learners.kinds import Outcomes, Predictions, Regressor
from regretless.numerics.kernels import Columns, Cube, Floats, Matrix
from regretless.numerics.rows import Rows


class AutoRegressorParams(Params):
    coverage: Annotated[float, Field(gt=0, lt=1)] = Field(
        0.9, description="the long-run share of targets that fall in their interval"
    )


class AutoRegressor(Ensemble[AutoRegressorParams], Regressor[AutoRegressorParams]):
    """An AdaHedge mixture of least squares, boosted trees, three more members and a stack."""

    name = "auto_regressor"
    params_model = AutoRegressorParams
    stack: ValueStack
    mixture: AdaHedge
    signal_count = signals.VALUE_SIGNALS
    promise = (
        "The regret is exact: the squared error of what was served, less that of the best of its "
        "six members, each held near the stack and offset by the recent mean error. Rounds that "
        "come sorted, and remote rows, are served by the stack and count in the loss alone. On any "
        "stream the regret is at most twice the summed mixability gaps, plus what clipping wild "
        "targets and weights hid, plus the delay penalty when labels are late. Intervals cover at "
        "least their share of the labelled rounds in the long run; for each kind of row that is an "
        "aim and no promise."
    )

    def __init__(self, params: AutoRegressorParams, setup: Setup) -> None:
        super().__init__(params, setup)
        self.linear = self.members["linear"] = LeastSquares(self.columns)
        self.stack = self.members["stack"] = ValueStack()
        self.aged_stack = self.members["aged_stack"] = AgedValueStack(AGES)
        self.mixture = self.members["mixture"] = AdaHedge()
        self.intervals = Intervals(self.columns, params.coverage, AGES + 1)
        self.members["intervals"] = self.intervals

    @classmethod
    def needs(cls, params: AutoRegressorParams) -> Needs:
        return Needs(unknowns=True, weights=True, texts=True)

    def tally(self) -> Tally:
        return self.mixture.tally()

    def guarantee(self) -> str:
        return self.promise

    def _review(self) -> None:
        self.linear.restate()
        self.stack.review(self.examples)

    def _follow_change(self) -> None:
        super()._follow_change()
        self.linear.doubt()

    def _run_linear(self, rows: Rows, block: Block, forecasts: Cube) -> None:
        self.linear.run(rows, block, forecasts)

    def _run_stack(self, forecasts: Cube, block: Block, *, write: bool = True) -> None:
        self.stack.run(forecasts, block.targets, block.is_sorted, write=write)

    def _run_aged_stack(self, forecasts: Cube, targets: Any, age: int) -> None:
        self.aged_stack.run(forecasts, targets, age)

    def _serve(self, forecasts: Cube, block: Block, lesson: Judgement, age: int) -> Outcomes:
        losses = self.mixture.run(forecasts, lesson)
        covered = self.intervals.run(block.x, forecasts, lesson.y, age)
        return Outcomes(forecasts[:, signals.SERVED, 0], losses, None, covered)

    def _settle_late(self, served: Cube, lesson: Judgement, ticket: Ticket, now: Cube) -> Outcomes:
        losses, delay = (
            self.mixture.run(served, lesson),
            max(self.order.rounds - 1 - ticket.rounds, 0),
        )
        covered = self.intervals.learn_late(served[0], float(lesson.y[0]), ticket.age, delay)
        return Outcomes(served[:, signals.SERVED, 0], losses, None, covered)

    def _predictions(self, forecasts: Cube) -> Predictions:
        return Predictions(forecasts[:, signals.SERVED, 0], interval=ends(forecasts))

    def _scores(self, served: Matrix) -> Matrix:
        return served

    def _linear_strengths(self, features: Columns) -> Floats:
        return np.asarray(np.abs(self.linear.sparse["weight"][features]))
