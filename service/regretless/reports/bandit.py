"""A bandit's report. One with no context also has a table of its arms, and a winner."""

from array import array
from collections.abc import Collection, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np

from regretless.learners.auto.auto_bandit.beliefs import posteriors
from regretless.learners.bandits.best_arm import chances_of_largest
from regretless.learners.base import Label, Shape, Slot
from regretless.learners.kinds import Bandit
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics import gain
from regretless.numerics.kernels import Floats, Ints, record
from regretless.numerics.means import mean_intervals
from regretless.reports.base import (
    DEFAULT_WINDOW,
    Arrays,
    Document,
    Rounds,
    padded,
    ratio,
)
from regretless.reports.rewards import RewardReport
from regretless.reports.winner import TICKET_ARMS, WinnerTest, chances_to_keep

_HEADER = 16  # the bytes of a ticket that `RewardReport` wrote
COUNTS = record("pulls", "waiting", "lost", "orphans")
_OUT_OF_ORDER = (
    "Some pulls are still open though later ones have been rewarded, so the winner assumes that "
    "no arm's rewards arrive sooner than another's. With feedback.default_reward, rewards are "
    "taken in the order of their pulls."
)


class BanditReport(RewardReport):
    """For a contextual bandit, whose arms have no one mean. `bandit_report` picks the class."""

    noun = "pulls"
    needs_distribution = False  # whether `pulled` wants it, for the test of the winner
    ticket_bytes = _HEADER  # at most

    def __init__(self, learner: Bandit[Any], rounds_before: int = 0) -> None:
        low, high = learner.reward_range
        declared = None if max(-low, high) >= MAX_MAGNITUDE else (low, high)
        floor = learner.uniform_share
        super().__init__(rounds_before, declared, floor and 1 / floor)
        self._randomised = learner.randomised

    @property
    def reward_limits(self) -> tuple[float, float]:
        """The declared range, or else that of the rewards so far."""
        return self._range()

    def set_arms(self, arms: int) -> None:
        """Call it whenever arms are added."""
        self.grow(Shape(choices=arms))

    def pulled(
        self, arm: int, probability: float | None, allowed: Ints, distribution: Floats | None = None
    ) -> bytes:
        """Open a pull, and return its ticket. `probability` is None if another policy drew it."""
        if not (self._randomised and probability):
            return self.issue(None)
        return self.issue(1 / (len(allowed) * probability))

    def chances(self, ticket: bytes) -> list[float]:
        """What a ticket keeps of its pull's distribution, for the log: see `chances_to_keep`."""
        return array("d", ticket[_HEADER:]).tolist()

    def with_chances(self, ticket: bytes, chances: list[float]) -> bytes:
        """The ticket of a logged pull, with the `chances` that were logged."""
        return ticket + array("d", chances).tobytes() if self.needs_distribution else ticket

    def rewarded(self, arm: int, reward: float, ticket: bytes = b"", orphan: bool = False) -> None:
        """`orphan` is as in `Feedback`."""
        self.record(reward, ticket)

    def abandoned(self, arm: int, ticket: bytes) -> None:
        self.abandon(ticket)

    def document(
        self,
        window: int = DEFAULT_WINDOW,
        names: Sequence[Label] = (),
        retired: Collection[int] = (),
    ) -> Document:
        return super().document(window)

    def quality(self, names: Sequence[Label] = (), retired: Collection[int] = ()) -> Document:
        return super().quality()


class PlainBanditReport(BanditReport):
    fields: ClassVar = RewardReport.fields | {"arm": (np.int32, 0, 2**31)}
    sums: ClassVar = RewardReport.sums | {"arms": (2, None)}

    arms: Annotated[Any, COUNTS]

    def __init__(self, learner: Bandit[Any], rounds_before: int = 0) -> None:
        super().__init__(learner, rounds_before)
        self.needs_distribution = learner.randomised
        self._test = WinnerTest()
        if learner.randomised:
            self.members["winner"] = self._test
        self._test.grow(Shape())
        self.set_arms(learner.shape.choices)

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return super().layout(shape) | {"arms": Slot((shape.choices,), COUNTS)}

    def grow(self, shape: Shape) -> None:
        super().grow(shape)
        self._declared_bytes = self.footprint(shape)
        if self.needs_distribution:
            self.ticket_bytes = _HEADER + 16 * min(shape.choices, TICKET_ARMS)

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._declared_bytes

    def pulled(
        self, arm: int, probability: float | None, allowed: Ints, distribution: Floats | None = None
    ) -> bytes:
        self.arms["waiting"][arm] += 1
        ticket = super().pulled(arm, probability, allowed)
        if distribution is None or not self._randomised:
            return ticket
        return ticket + chances_to_keep(allowed, distribution, arm, ticket[:8])

    def rewarded(self, arm: int, reward: float, ticket: bytes = b"", orphan: bool = False) -> None:
        low, high = self._range()  # before this reward can move it, or the bet would be unfair
        if len(ticket) > _HEADER and reward > low and self._randomised:
            self._test.bet(arm, min(1.0, (reward - low) / (high - low)), ticket[_HEADER:])
        self._append(reward, self._answer(reward, ticket), arm)
        self.arms["pulls"][arm] += 1
        if ticket:
            self.arms["waiting"][arm] -= 1
        elif orphan:
            self.arms["orphans"][arm] += 1
        self._test.follow(arm, self.arms["pulls"])
        if gain.in_order(self.clock):
            self._test.confirm()

    def abandoned(self, arm: int, ticket: bytes) -> None:
        if ticket:
            self.abandon(ticket)
            self.arms["waiting"][arm] -= 1
            self.arms["lost"][arm] += 1
            if gain.in_order(self.clock):
                self._test.confirm()

    def document(
        self,
        window: int = DEFAULT_WINDOW,
        names: Sequence[Label] = (),
        retired: Collection[int] = (),
    ) -> Document:
        """`names` are those of all the arms, which default to their indices."""
        names = names or range(len(self.arms))
        active = np.delete(np.arange(len(names)), list(retired))
        document = super().document(window)
        document |= {"arms": self._arms(names, active), "winner": None}
        if (winner := self.winner(active)) is not None:
            document["winner"] = names[winner]
            if winner != self._test.winner(active, confirmed=True):
                document["warnings"].append(_OUT_OF_ORDER)
        return document

    def winner(self, active: Ints) -> int | None:
        return self._test.winner(active) if self._randomised else None

    def restored(self) -> None:
        super().restored()
        negative = any((self.arms[name] < 0).any() for name in ("pulls", "lost", "orphans"))
        too_many = (np.abs(self.arms.view(float)) > 2**53).any()
        if self._buffer["arm"].max(initial=-1) >= len(self.arms) or negative or too_many:
            raise ValueError("the report's arms are impossible")

    def _arms(self, names: Sequence[Label], active: Ints) -> list[Document]:
        low, high = self._range()
        span, pulls = high - low, self.arms["pulls"].copy()
        totals, squares = padded(self._lifetime_sums()["arms"], (2, len(names)))
        offsets = totals / np.maximum(pulls, 1)
        # With the range mapped to [0, 1].
        means = np.clip((offsets + (self._origin - low)) / span, 0, 1) * (pulls > 0)
        spreads = np.clip((squares - totals * offsets) / span**2, 0, pulls)
        overtaken = 0 if gain.in_order(self.clock) else self.arms["waiting"].clip(0)
        unanswered = self.arms["lost"] + overtaken
        moments = pulls, pulls * means, spreads + pulls * means**2
        limits = mean_intervals(*moments, unanswered, self.arms["orphans"].copy())
        chances = np.zeros(len(names))
        beliefs = posteriors(pulls[active], means[active], spreads[active])
        chances[active] = chances_of_largest(*beliefs)
        columns = (column.tolist() for column in (pulls, totals, low + span * limits, chances))
        return [
            {
                "arm": name,
                "pulls": int(count),
                "mean": ratio(total + count * self._origin, count),
                "interval": interval,
                "chance_best": chance,
            }
            for name, count, total, interval, chance in zip(names, *columns, strict=True)
        ]

    def _sums(self, rounds: Rounds) -> Arrays:
        arms, rewards = rounds["arm"], rounds["reward"] - self._origin
        sums = [np.bincount(arms, rewards), np.bincount(arms, rewards * rewards)]
        return super()._sums(rounds) | {"arms": np.array(sums, np.float64)}


def bandit_report(learner: Bandit[Any], rounds_before: int = 0) -> BanditReport:
    """The report for a learner that already has its arms."""
    plain = learner.needs(learner.params).reads == "nothing"
    return (PlainBanditReport if plain else BanditReport)(learner, rounds_before)
