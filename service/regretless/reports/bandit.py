"""A bandit's report. One with no context also has a table of its arms, and a winner."""

from array import array
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import numpy as np

from regretless.learners.auto.auto_bandit.beliefs import posteriors
from regretless.learners.bandits.best_arm import chances_of_largest
from regretless.learners.base import Label
from regretless.learners.kinds import Bandit
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import Floats, Ints
from regretless.reports.arm_intervals import mean_intervals
from regretless.reports.arrays import Arrays, Saved, padded, ratio, take
from regretless.reports.base import DEFAULT_WINDOW, Document, Rounds
from regretless.reports.rewards import RewardReport
from regretless.reports.winner import TICKET_ARMS, WinnerTest, chances_to_keep

_HEADER = 16  # the bytes of a ticket that `RewardReport` wrote
_COUNTS = _PULLS, _WAITING, _LOST, _ORPHANS = range(4)  # rows, with a column for each arm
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

    def grow(self, arms: int) -> None:
        """Call it whenever arms are added."""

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

    def __init__(self, learner: Bandit[Any], rounds_before: int = 0) -> None:
        super().__init__(learner, rounds_before)
        self.needs_distribution = learner.randomised
        self._counts = np.zeros((len(_COUNTS), 0))
        self._test = WinnerTest()
        self.grow(learner.shape.choices)

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._counts.nbytes + self._test.nbytes

    def grow(self, arms: int) -> None:
        self._counts = padded(self._counts, (len(_COUNTS), arms))
        if self._randomised:
            self._test.grow(arms)
            self.ticket_bytes = _HEADER + 16 * min(arms, TICKET_ARMS)

    def pulled(
        self, arm: int, probability: float | None, allowed: Ints, distribution: Floats | None = None
    ) -> bytes:
        self._counts[_WAITING, arm] += 1
        ticket = super().pulled(arm, probability, allowed)
        if distribution is None or not self._randomised:
            return ticket
        return ticket + chances_to_keep(allowed, distribution, arm, ticket[:8])

    def rewarded(self, arm: int, reward: float, ticket: bytes = b"", orphan: bool = False) -> None:
        low, high = self._range()  # before this reward can move it, or the bet would be unfair
        if len(ticket) > _HEADER and reward > low and self._randomised:
            self._test.bet(arm, min(1.0, (reward - low) / (high - low)), ticket[_HEADER:])
        self._append(reward, self._answer(reward, ticket), arm)
        self._counts[_PULLS, arm] += 1
        if ticket:
            self._counts[_WAITING, arm] -= 1
        elif orphan:
            self._counts[_ORPHANS, arm] += 1
        self._test.follow(arm, self._counts[_PULLS])
        if self._in_order:
            self._test.confirm()

    def abandoned(self, arm: int, ticket: bytes) -> None:
        if ticket:
            self.abandon(ticket)
            self._counts[_WAITING, arm] -= 1
            self._counts[_LOST, arm] += 1
            if self._in_order:
                self._test.confirm()

    def document(
        self,
        window: int = DEFAULT_WINDOW,
        names: Sequence[Label] = (),
        retired: Collection[int] = (),
    ) -> Document:
        """`names` are those of all the arms, which default to their indices."""
        names = names or range(self._counts.shape[1])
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

    def dump(self) -> Arrays:
        return super().dump() | self._test.dump() | {"arms": self._counts.copy()}

    def restore(self, saved: Saved, choices: int = 0) -> None:
        super().restore(saved, choices)
        self.grow(choices)
        self._counts = take(saved, "arms", (len(_COUNTS), choices), -(2**53), 2**53)
        self._test.restore(saved)
        negative = (self._counts[[_PULLS, _LOST, _ORPHANS]] < 0).any()
        if self._buffer["arm"].max(initial=-1) >= choices or negative:
            raise ValueError("the report's arms are impossible")

    def _arms(self, names: Sequence[Label], active: Ints) -> list[Document]:
        low, high = self._range()
        span, pulls = high - low, self._counts[_PULLS]
        totals, squares = padded(self._lifetime_sums()["arms"], (2, len(names)))
        offsets = totals / np.maximum(pulls, 1)
        # With the range mapped to [0, 1].
        means = np.clip((offsets + (self._origin - low)) / span, 0, 1) * (pulls > 0)
        spreads = np.clip((squares - totals * offsets) / span**2, 0, pulls)
        unanswered = self._counts[_LOST] + (0 if self._in_order else self._counts[_WAITING].clip(0))
        moments = pulls, pulls * means, spreads + pulls * means**2
        limits = mean_intervals(*moments, unanswered, self._counts[_ORPHANS])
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
