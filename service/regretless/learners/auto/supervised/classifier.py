"""The default classifier."""

from typing import Any

import numpy as np

from regretless.learners.auto.supervised import sheet, window
from regretless.learners.auto.supervised.class_stack import ClassStack
from regretless.learners.auto.supervised.ensemble import Ensemble
from regretless.learners.auto.supervised.fixed_share import FixedShare
from regretless.learners.auto.supervised.window import Dense
from regretless.learners.base import Needs, Params, Setup, Tally
from regretless.learners.kinds import Classifier, Lesson, Outcomes, Predictions
from regretless.learners.linear.logistic import Logistic, LogisticParams
from regretless.numerics.kernels import Cube, Floats, Ints, Matrix
from regretless.numerics.rows import Rows

_NO_LABELS, _NO_WEIGHTS = np.empty(0, np.int64), np.empty(0)


class AutoClassifier(Ensemble[Params], Classifier[Params]):
    """A fixed-share mixture of `logistic`, four non-linear members and a stack of them.

    >>> from regretless.learners.base import Shape
    >>> learner = AutoClassifier(Params(), Setup())
    >>> learner.grow(Shape(width=3, choices=2, intercept=2))
    >>> x = np.random.default_rng(0).normal(size=(500, 2))
    >>> _ = learner.learn(Lesson(Rows.of(*np.c_[x, np.ones(500)]), 1 * (x[:, 0] * x[:, 1] > 0)))
    >>> learner.predict(Rows.of([1, 1, 1], [1, -1, 1], [-1, -1, 1])).prediction.tolist()
    [1, 0, 1]
    """

    name = "auto_classifier"
    params_model = Params
    kernel_modules = ("regretless.learners.auto.supervised", "regretless.learners.linear.logistic")
    promise = (
        "The regret is exact: the log loss of what was served, less that of the best of its N = 6 "
        "members. On any stream it is at most ln 2N, plus the delay penalty when labels are late. "
        "A round's weight multiplies its loss, and the bound grows with the largest weight."
    )

    def __init__(self, params: Params, setup: Setup) -> None:
        super().__init__(params, setup)
        self.linear = self.members["linear"] = Logistic(LogisticParams(), setup)
        self.stack = self.members["stack"] = ClassStack()
        self.mixture = self.members["mixture"] = FixedShare()

    @classmethod
    def needs(cls, params: Params) -> Needs:
        return Needs(
            labels="open",
            intercept=True,
            unknowns=True,
            weights=True,
            probabilities=True,
        )

    def predict(self, rows: Rows) -> Predictions:
        sheets, tickets = self._forecast(rows)
        chances = sheets[:, sheet.SERVED]
        scores = np.log(chances)
        score = scores[:, 1] - scores[:, 0] if self.shape.choices == 2 else None
        return Predictions(_likeliest(chances), tickets, score, scores, chances)

    def tally(self) -> Tally:
        return self.mixture.tally()

    def guarantee(self) -> str:
        if self.setup.labels is not None:
            return self.promise
        return (
            f"{self.promise} A class that was unknown when the prediction was served costs it and "
            "every member ln(n + 1), where n rounds had been learned when its label came."
        )

    def model(self) -> dict[str, Any]:
        return self._model(self.mixture.shares)

    def _linear_forecasts(self, rows: Rows, dense: Dense) -> Matrix:
        chances = self.linear.predict(rows).probabilities
        assert chances is not None
        dense[:, window.LINEAR] = _summary(chances)
        return chances

    def _teach_linear(self, lesson: Lesson, dense: Dense) -> tuple[Matrix, Matrix]:
        rows, y, known, _, weights = lesson
        chances = self.linear.learn(Lesson(rows, y, known, None, weights)).probabilities
        assert chances is not None and weights is not None
        dense[:, window.LINEAR] = _summary(chances[:, :known])
        return chances[:, :known], window.targets(y, 1.0, weights)

    def _explained(self, served: Matrix) -> Floats:
        if served.shape[1] < 2:
            return np.zeros(len(served))
        scores = np.log(served)
        return (
            scores[:, 1] - scores[:, 0] if served.shape[1] == 2 else scores[:, served[0].argmax()]
        )

    def _combine(self, sheets: Cube) -> None:
        self.stack.run(sheets, _NO_LABELS, _NO_WEIGHTS, False)
        self.mixture.run(sheets, _NO_LABELS, _NO_WEIGHTS, False)

    def _settle(self, sheets: Cube, lesson: Lesson, served: Cube | None, delay: int) -> Outcomes:
        y, weights, late = lesson.y, lesson.weights, served is not None
        assert weights is not None
        if served is None:
            served = sheets
        else:
            self._combine(sheets)
        self.stack.run(served, y, weights, late)
        losses = self.mixture.run(served, y, weights, late)
        predictions = _likeliest(sheets[:, sheet.SERVED])
        self.mixture.totals["errors"] += np.count_nonzero(predictions != y)
        chances = np.zeros((len(y), self.shape.choices))
        chances[:, : served.shape[2]] = served[:, sheet.SERVED]
        return Outcomes(predictions, losses, chances)


def _likeliest(chances: Matrix) -> Ints:
    return chances.argmax(axis=1) if chances.shape[1] else np.full(len(chances), -1)


def _summary(chances: Matrix) -> Floats | Ints:
    """One number for the other members: the second of two classes' chance, or else the class."""
    return chances[:, 1] if chances.shape[1] == 2 else _likeliest(chances).clip(0)
