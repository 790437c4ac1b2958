"""The default classifier."""

from typing import Any

import numpy as np

from regretless.learners.auto.supervised import signals
from regretless.learners.auto.supervised.block import NO_TARGETS, Block, Judgement
from regretless.learners.auto.supervised.class_stack import AgedClassStack, ClassStack
from regretless.learners.auto.supervised.ensemble import AGES, Ensemble, Ticket
from regretless.learners.auto.supervised.fixed_share import FixedShare
from regretless.learners.base import Needs, Params, Setup, Tally
from regretless.learners.kinds import Classifier, Lesson, Outcomes, Predictions
from regretless.learners.linear.logistic import Logistic, LogisticParams
from regretless.learners.linear.logistic_scaling import HEADER
from regretless.numerics.kernels import Columns, Cube, Floats, Ints, Matrix
from regretless.numerics.rows import Rows

_LOOSENING = 0.004  # in a block, since the members' worth changes as a sorted file goes on


class AutoClassifier(Ensemble[Params], Classifier[Params]):
    """A fixed-share mixture of `logistic`, boosted trees, three more members and a stack of them.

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
    stack: ClassStack
    mixture: FixedShare
    signal_count = signals.CLASS_SIGNALS
    promise = (
        "The regret is exact: the log loss of what was served, less that of the best of its N = 6 "
        "members. Rounds that come sorted, and remote rows, are served by the stack and count in "
        "the loss alone. On any stream the regret is at most ln 2N, plus the delay penalty when "
        "labels are late. A round's weight multiplies its loss, and enlarges the bound. A class "
        "that was unknown when the prediction was served costs it and every member ln(n + 1), "
        "where n rounds had been learned when its label came."
    )

    def __init__(self, params: Params, setup: Setup) -> None:
        super().__init__(params, setup)
        self.linear = self.members["linear"] = Logistic(LogisticParams(), setup)
        self.stack = self.members["stack"] = ClassStack()
        self.aged_stack = self.members["aged_stack"] = AgedClassStack(AGES)
        self.mixture = self.members["mixture"] = FixedShare()

    @classmethod
    def needs(cls, params: Params) -> Needs:
        return Needs(
            labels="open",
            intercept=True,
            unknowns=True,
            weights=True,
            probabilities=True,
            texts=True,
        )

    def tally(self) -> Tally:
        return self.mixture.tally()

    def guarantee(self) -> str:
        return self.promise

    def _review(self) -> None:
        if not (self.order.has_returned or self.stack.has_learned):
            words = self.text.share_of_words
            sparseness = 4 * words - 2.2 if words else 3 * self.examples.rare_share() - 1.2
            self.stack.lean_on_linear(min(max(sparseness, 0.0), 1.0))

    def _run_linear(self, rows: Rows, block: Block, forecasts: Cube) -> None:
        known, targets = forecasts.shape[2], block.targets
        if len(targets):
            y, weights = targets["output"].astype(np.int64), targets["weight"].copy()
            probabilities = self.linear.learn(Lesson(rows, y, known, None, weights)).probabilities
        else:
            probabilities = self.linear.predict(rows).probabilities
        assert probabilities is not None
        forecasts[:, signals.LINEAR] = probabilities[:, :known]

    def _run_stack(self, forecasts: Cube, block: Block, *, write: bool = True) -> None:
        if block.is_sorted:
            _remove_recency(forecasts)
        self.stack.run(forecasts, NO_TARGETS if block.is_sorted else block.targets, write=write)

    def _validate(self, positions: Ints) -> None:
        rows, targets = self.examples.rows(positions), self.examples.targets[positions]
        forecasts = self._run_members(rows, self._block(rows, NO_TARGETS), self.shape.choices)
        _remove_recency(forecasts)
        targets["weight"] = 1
        self.stack.loosen(_LOOSENING)
        self.stack.run(forecasts, targets, write=False)

    def _run_aged_stack(self, forecasts: Cube, targets: Any, age: int) -> None:
        self.aged_stack.run(forecasts, targets, age)

    def _serve(self, forecasts: Cube, block: Block, lesson: Judgement, age: int) -> Outcomes:
        return self._outcomes(self.mixture.run(forecasts, lesson), forecasts, forecasts, lesson.y)

    def _settle_late(self, served: Cube, lesson: Judgement, ticket: Ticket, now: Cube) -> Outcomes:
        return self._outcomes(self.mixture.run(served, lesson), served, now, lesson.y)

    def _outcomes(self, losses: Floats, served: Cube, now: Cube, y: Floats) -> Outcomes:
        predictions = _likeliest(now[: len(y), signals.SERVED])
        self.mixture.totals["errors"] += np.count_nonzero(predictions != y)
        probabilities = np.zeros((len(y), self.shape.choices))
        probabilities[:, : served.shape[2]] = served[: len(y), signals.SERVED]
        return Outcomes(predictions, losses, probabilities)

    def _predictions(self, forecasts: Cube) -> Predictions:
        probabilities = forecasts[:, signals.SERVED]
        scores = np.log(probabilities)
        score = scores[:, 1] - scores[:, 0] if self.shape.choices == 2 else None
        return Predictions(_likeliest(probabilities), None, score, scores, probabilities)

    def _scores(self, served: Matrix) -> Matrix:
        if served.shape[1] < 2:
            return np.zeros((len(served), 1))
        scores = np.log(served)
        return scores[:, 1:] - scores[:, :1] if served.shape[1] == 2 else scores

    def _linear_strengths(self, features: Columns) -> Floats:
        return np.asarray(np.abs(self.linear.table[features, HEADER::2]).max(axis=1))


def _remove_recency(forecasts: Cube) -> None:
    forecasts[:, signals.LAGGED_VOTE] = forecasts[:, signals.COARSE]
    forecasts[:, signals.LAGGED_MEAN : signals.NEWER] = 0


def _likeliest(probabilities: Matrix) -> Ints:
    classes = probabilities.shape[1]
    return probabilities.argmax(axis=1) if classes else np.full(len(probabilities), -1)
