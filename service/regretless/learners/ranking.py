"""The protocol of a learner that ranks candidates, and the form in which it is given them."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from regretless.learners.base import Learner, P
from regretless.numerics.kernels import Floats, Ints, Matrix, record

# One feature of a context or a candidate. The first three are hashes: odd, and below 2^52.
#   key: the feature. field: its field, which a category's values or a vector's components share.
#   name: its value or position alone, which a feature of the other side may have too.
#   value: the number, if it is one. share: 1, or less where a field holds many features.
ENTRY = record("key", "field", "name", "kind", "value", "share")
Entries = Annotated[Any, ENTRY]
KEY_MASK = 2**52 - 1  # exact in a float64

# The kinds of entry. A numeral is a category that also reads as `value` once its field holds
# numbers. A whole number may be an id, so it comes again: as a category, or in a list as `LISTED`.
CATEGORY, NUMBER, COMPONENT, NUMERAL, LISTED = 0.0, 1.0, 2.0, 3.0, 4.0

Rewards = Sequence[float | None]  # one for each slot; None where it is not known


class Offer(NamedTuple):
    """The context, any slots' features, then the candidates. Each part lies between two `ends`.

    contexts: the parts before the candidates; 1, and one more for each slot if any has features.
    """

    entries: Entries
    ends: Ints
    contexts: int


class Slots(NamedTuple):
    """The places to fill.

    baseline: for each slot, the position of the candidate that the order sent would put there.
    barred: 1 where a slot (a row) may not hold a candidate (a column). It may have no rows.
    """

    baseline: Ints
    barred: Matrix


class Slate(NamedTuple):
    """For each slot: its candidate's position, the chance of that given the slots before it, and
    the reward that is expected there."""

    shown: list[int]
    probabilities: list[float]
    scores: list[float]


class Ranker(Learner[P]):
    """States a distribution over slates, and draws from it with the session's uniform numbers.

    A round is announced by `issue`, and ends in `learn` or `abandon`. Its `weight` is the
    baseline's chance of its slate, which is 0 or 1, over the chance that the slate had.
    """

    kind = "ranker"
    most_uniform_weight: float  # a limit on uniform choice's chance of a slate, over this one's

    @property
    @abstractmethod
    def reward_range(self) -> tuple[float, float]:
        """What the reward of one slot may be."""

    @property
    @abstractmethod
    def reward_limits(self) -> tuple[float, float]:
        """The range that intervals assume: as declared, or else that of the rewards so far."""

    @abstractmethod
    def seconds_to_score(self, context: float, slots: list[float], candidate: float) -> float:
        """The rough cost of one candidate, given about how many features each part has."""

    @abstractmethod
    def predict(self, offer: Offer) -> tuple[Floats, Floats]:
        """Each candidate's expected reward and chance, if there were one slot. Changes nothing."""

    @abstractmethod
    def draw(self, offer: Offer, slots: Slots, uniforms: Floats) -> Slate:
        """A slate, given a number from [0, 1) for each slot. Changes nothing."""

    @abstractmethod
    def probabilities(self, offer: Offer, slots: Slots, shown: list[int]) -> list[float]:
        """Those that `draw` would state for this slate. Changes nothing."""

    @abstractmethod
    def issue(self, weight: float, slots: int) -> int:
        """Note that a slate was shown. Returns the round's number, from 1, for `learn`."""

    @abstractmethod
    def learn(
        self, offer: Offer, shown: list[int], rewards: Rewards, weight: float, number: int
    ) -> None: ...

    @abstractmethod
    def learn_elsewhere(
        self, offer: Offer, shown: list[int], rewards: Rewards, *, randomised: bool
    ) -> None:
        """Learn from a slate that another system chose, which says nothing of this one's regret."""

    @abstractmethod
    def abandon(self, weight: float, slots: int) -> None:
        """End a round that was issued and got no reward."""
