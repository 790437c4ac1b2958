"""The four kinds of learner, each with its own small protocol.

Only `check` may refuse. The session calls it on a whole batch before anything changes, and
after that the other methods must accept every finite value up to 1e30.
"""

from abc import abstractmethod
from enum import IntFlag
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regretless.learners.base import Learner, P
from regretless.numerics.kernels import Floats, Ints, Matrix
from regretless.numerics.rows import Rows


class Predictions(NamedTuple):
    """One entry a row.

    prediction: class indices (-1 before any class is known) or a regressor's values.
    tickets: what `learn` will need to know of this prediction if the label comes late.
    score, scores: a binary learner's score, or one for each class.
    interval: a regressor's low and high ends, infinite where it is unbounded.
    """

    prediction: NDArray[Any]
    tickets: Matrix | None = None
    score: Floats | None = None
    scores: Matrix | None = None
    probabilities: Matrix | None = None
    interval: Matrix | None = None


class Explanation(NamedTuple):
    """Why each row got its score: the second of two classes', the predicted class's, or the value.

    contributions: `Rows` of each column's part. With `base` they sum to the score, unless they
        are `approximate`. The intercept's part belongs in `base`.
    """

    base: Floats
    contributions: Rows
    approximate: bool = False


class Lesson(NamedTuple):
    """Rounds to learn from, in order. The learner already has the shape that they need.

    y: class indices as int64 (0 is negative and 1 positive), or a regressor's float64 targets.
    known: how many classes may be predicted. A round that brings a new class comes alone,
        with y equal to `known`.
    ticket: set for a late round, which comes alone; empty if `predict` gave no tickets. It may
        date from a time of fewer columns or classes.
    weights: how much each round counts, for a learner whose `Needs.weights` is set. None is 1.
    """

    rows: Rows
    y: NDArray[Any]
    known: int = 2
    ticket: Floats | None = None
    weights: Floats | None = None


class Outcomes(NamedTuple):
    """What the model predicted before each step, and the loss of what was served.

    probabilities: those served, from the ticket for a late round, with 0 for a class that was
        then unknown. One column for each class of the present shape.
    covered: 1 where the interval that was served held the target, else 0.
    """

    prediction: NDArray[Any]
    loss: Floats | None = None
    probabilities: Matrix | None = None
    covered: Floats | None = None


class Supervised(Learner[P]):
    # The length of a ticket in an earlier release, where it differs. `learn` must take those too.
    earlier_ticket_length: ClassVar[int | None] = None

    def check(self, rows: Rows) -> None:
        """Raise `Invalid`, with its `row`, for an x outside the algorithm's input space."""

    @abstractmethod
    def predict(self, rows: Rows) -> Predictions:
        """Changes nothing."""

    def issue(self, rows: Rows) -> Predictions:
        """`predict` for rounds that are opened with ids, and whose tickets will be kept."""
        return self.predict(rows)

    @abstractmethod
    def learn(self, lesson: Lesson) -> Outcomes:
        """Must leave the same bits however the rounds are split into lessons."""

    def ticket_length(self) -> int:
        """The most numbers in a ticket at the present shape. All of them must be finite."""
        return self.shape.choices + 4

    def ticket_length_of(self, row: Rows) -> int:
        """The numbers in the ticket that `issue` would give this row. Changes nothing."""
        tickets = self.predict(row).tickets
        return 0 if tickets is None else tickets.shape[1]

    def predictions_per_explanation(self) -> int:
        """Roughly what `explain` costs for a row."""
        return 1

    def explain(self, rows: Rows) -> Explanation | None:
        """Changes nothing. None where the algorithm has no score to take apart."""
        return None


class Classifier(Supervised[P]):
    """Predicts a class. The session counts served mistakes; the learner, model errors."""

    kind = "classifier"


class Regressor(Supervised[P]):
    """Predicts a number."""

    kind = "regressor"


class Optimiser(Learner[P]):
    """Plays a point, then is told a vector that prices every point."""

    kind = "optimiser"

    @abstractmethod
    def point(self) -> Floats:
        """A copy of the point now played."""

    @abstractmethod
    def step(self, vector: Floats, served: Floats | None) -> float:
        """Learn, and return the loss of the point served: `served` if late, else the current."""


class Caveat(IntFlag):
    """Things that have happened in a bandit's session and that its theorems do not foresee."""

    NONE = 0
    RESTRICTED = 1  # a pull allowed only some of the active arms
    ARMS_CHANGED = 2  # an arm was added or retired
    ELSEWHERE = 4  # a pull made elsewhere was learned from
    UNANSWERED = 8  # a round expired or was cancelled
    DEFAULTED = 16  # a round was settled with the default reward
    LATE = 32  # a pull was issued while another was open


class Feedback(NamedTuple):
    """A reward, in the user's units and inside `reward_range`.

    `x` is one row for a contextual bandit. `probability` is the one stated when the arm was
    drawn; only a pull made `elsewhere`, which was never passed to `issue`, may lack it.
    An `orphan` is one of those that was drawn before a fork's history begins. The pulls drawn with
    it may have been left out because of what they paid, so its reward proves nothing.
    """

    arm: int
    reward: float
    x: Rows | None = None
    probability: float | None = None
    best_reward: float | None = None
    elsewhere: bool = False
    orphan: bool = False


class Bandit(Learner[P]):
    """States a distribution over arms; the session draws from it with one uniform number.

    So a stated probability is the true one by construction, and no learner holds randomness.
    """

    kind = "bandit"
    caveats = Caveat.NONE  # kept up to date, and saved, by the session
    uniform_share: float | None = None  # of the pulls, drawn uniformly: a floor on probabilities

    @property
    @abstractmethod
    def reward_range(self) -> tuple[float, float]: ...

    @property
    def reward_limits(self) -> tuple[float, float]:
        """The range that intervals assume, for a learner that needs none to be declared."""
        return self.reward_range

    @property
    @abstractmethod
    def randomised(self) -> bool:
        """Whether every allowed arm always has a chance, which judging other policies needs."""

    @abstractmethod
    def distribution(self, x: Rows | None, allowed: Ints) -> Floats:
        """The probability of each arm in `allowed`, which ascends. Changes nothing."""

    @abstractmethod
    def issue(self, arm: int, x: Rows | None) -> None:
        """Note that a pull of `arm` was handed out."""

    @abstractmethod
    def learn(self, feedback: Feedback) -> None: ...

    @abstractmethod
    def arm_table(self) -> dict[str, list[Any]]:
        """For each arm: `pulls` learned from, their `mean` reward or None, and any more."""


def labelled(*classes: int) -> Ints:
    """Class indices in the form that a `Lesson` takes."""
    return np.array(classes, np.int64)
