"""The default regressor."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from regretless.learners.auto.supervised import sheet, window
from regretless.learners.auto.supervised.ada_hedge import AdaHedge
from regretless.learners.auto.supervised.ensemble import Ensemble
from regretless.learners.auto.supervised.intervals import Intervals, ends
from regretless.learners.auto.supervised.least_squares import LeastSquares
from regretless.learners.auto.supervised.target_range import TargetRange
from regretless.learners.auto.supervised.value_stack import ValueStack
from regretless.learners.auto.supervised.window import Dense
from regretless.learners.base import Needs, Params, Setup, Tally
from regretless.learners.kinds import Lesson, Outcomes, Predictions, Regressor
from regretless.numerics.kernels import Cube, Floats, Matrix
from regretless.numerics.rows import Rows

_NONE = np.empty(0)


class AutoRegressorParams(Params):
    coverage: Annotated[float, Field(gt=0, lt=1)] = Field(
        0.9, description="the long-run share of targets that fall in their interval"
    )


class AutoRegressor(Ensemble[AutoRegressorParams], Regressor[AutoRegressorParams]):
    """An AdaHedge mixture of least squares, four non-linear members and a stack of them."""

    name = "auto_regressor"
    params_model = AutoRegressorParams
    kernel_modules = ("regretless.learners.auto.supervised",)
    promise = (
        "The regret is exact: the squared error of what was served, less that of the best of its "
        "six members. On any stream it is at most twice the summed mixability gaps, plus what "
        "clipping outlying targets hid, plus the delay penalty when labels are late. Intervals "
        "cover their share of the labelled rounds in the long run, not of each kind of row."
    )

    def __init__(self, params: AutoRegressorParams, setup: Setup) -> None:
        super().__init__(params, setup)
        self.range = self.members["range"] = TargetRange()
        self.linear = self.members["linear"] = LeastSquares()
        self.stack = self.members["stack"] = ValueStack()
        self.mixture = self.members["mixture"] = AdaHedge()
        self.intervals = self.members["intervals"] = Intervals(params.coverage)

    @classmethod
    def needs(cls, params: AutoRegressorParams) -> Needs:
        return Needs(unknowns=True, weights=True)

    def predict(self, rows: Rows) -> Predictions:
        sheets, tickets = self._forecast(rows)
        return Predictions(sheets[:, sheet.SERVED, 0], tickets, interval=ends(sheets))

    def tally(self) -> Tally:
        return self.mixture.tally()

    def guarantee(self) -> str:
        return self.promise

    def model(self) -> dict[str, Any]:
        return self._model(self.mixture.shares)

    def _refit(self) -> None:
        super()._refit()
        self.linear.refit(self.window)
        self.range.refit(self.window)

    def _linear_forecasts(self, rows: Rows, dense: Dense) -> Matrix:
        forecasts = self.linear.run(self.window, dense, rows, _NONE, _NONE)
        dense[:, window.LINEAR] = forecasts = np.clip(forecasts, *self.range.of_forecasts())
        return forecasts[:, None]

    def _teach_linear(self, lesson: Lesson, dense: Dense) -> tuple[Matrix, Matrix]:
        assert lesson.weights is not None
        self._clipped, self._limits = y, limits = self.range.observe(lesson.y)
        forecasts = self.linear.run(self.window, dense, lesson.rows, y, lesson.weights)
        dense[:, window.LINEAR] = forecasts = np.clip(forecasts, *limits.T)
        return forecasts[:, None], window.targets(0, y, lesson.weights)

    def _explained(self, served: Matrix) -> Floats:
        return served[:, 0]

    def _combine(self, sheets: Cube) -> None:
        self.stack.run(sheets, _NONE, _NONE, False)
        _clip_members(sheets, np.array([self.range.of_forecasts()]))
        self.mixture.run(sheets, _NONE, _NONE, _NONE, False)
        self.intervals.run(sheets, _NONE, False, 0)

    def _settle(self, sheets: Cube, lesson: Lesson, served: Cube | None, delay: int) -> Outcomes:
        y, weights, late = lesson.y, lesson.weights, served is not None
        assert weights is not None
        served = sheets if served is None else served
        self.stack.run(served, self._clipped, weights, late)
        if not late:
            _clip_members(sheets, self._limits)
        losses = self.mixture.run(served, y, self._clipped, weights, late)
        covered = self.intervals.run(served, y, late, delay)
        return Outcomes(served[:, sheet.SERVED, 0], losses, None, covered)


def _clip_members(sheets: Cube, limits: Matrix) -> None:
    members = list(sheet.MEMBER_ROWS)
    sheets[:, members, 0] = np.clip(sheets[:, members, 0], limits[:, :1], limits[:, 1:])
