"""A bandit's report. Unless it is for contexts alone, it has a table of its arms, and a winner."""

from array import array
from collections.abc import Collection, Sequence
from math import inf
from typing import Annotated, Any, ClassVar

import numpy as np

from regretless.learners.auto.auto_bandit.beliefs import posteriors
from regretless.learners.bandits.best_arm import chances_of_largest
from regretless.learners.bandits.plain_bandit import PlainBandit
from regretless.learners.base import Label, Shape, Slot
from regretless.learners.kinds import Bandit, Feedback
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics import gain
from regretless.numerics.kernels import Floats, Ints, Matrix, record
from regretless.numerics.means import mean_intervals
from regretless.reports.base import (
    DEFAULT_WINDOW,
    Arrays,
    Document,
    Rounds,
    padded,
    ratio,
)
from regretless.reports.personalised import ArmGains
from regretless.reports.rewards import RewardReport, read_ticket
from regretless.reports.weighed import WeighedPulls
from regretless.reports.winner import TICKET_ARMS, WinnerTest, chances_to_keep

_HEADER = 16  # the bytes of a ticket that `RewardReport` wrote
# Where the chances would begin, this says that a weight for `ArmGains` comes first.
_WEIGHT = array("d", [-1]).tobytes()
COUNTS = record("pulls", "waiting", "lost", "orphans")
_MUCH_SILENCE = 0.1  # unanswered pulls for each answered one
_FLUKE = 1_000  # outliers commoner than one in so many hold back a winner that they would overturn
_SORTED = (
    "The pulls made elsewhere show one arm for longer than their probabilities allow, or their "
    "rewards only rise or fall, so they are no evidence for a winner. Send them in the order in "
    "which they happened, not sorted by arm or reward, each with the probability that its own arm "
    "had."
)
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
        """Call it whenever arms are added or retired."""
        self.grow(Shape(choices=arms))

    def pulled(
        self,
        arm: int,
        probability: float | None,
        allowed: Ints,
        distribution: Floats | None = None,
        *,
        comparable: bool = False,
    ) -> bytes:
        """Open a pull, and return its ticket. `probability` is None if another policy drew it.

        comparable: it had a context, and could have drawn any active arm.
        """
        if not (self._randomised and probability):
            return self.issue(None)
        return self.issue(1 / (len(allowed) * probability))

    def chances(self, ticket: bytes) -> list[float]:
        """What a ticket keeps of its pull's distribution, for the log: see `chances_to_keep`."""
        return array("d", ticket[_HEADER:]).tolist()

    def with_chances(self, arm: int, ticket: bytes, chances: list[float]) -> bytes:
        """The ticket of a logged pull, with the `chances` that were logged."""
        if not self.needs_distribution:
            return ticket
        return ticket[:_HEADER] + array("d", chances).tobytes()

    def rewarded(self, feedback: Feedback, ticket: bytes = b"") -> None:
        self.record(feedback.reward, ticket)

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

    def __init__(self, learner: PlainBandit[Any], rounds_before: int = 0) -> None:
        super().__init__(learner, rounds_before)
        self.needs_distribution = learner.randomised
        self._learner = learner
        self.members["winner"] = self._test = WinnerTest(self._declared)
        self.members["weighed"] = self._weighed = WeighedPulls()
        self._gains = ArmGains() if learner.needs(learner.params).hashes else None
        if self._gains is not None:
            self.members["personalised"] = self._gains
        self.set_arms(learner.shape.choices)

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return super().layout(shape) | {"arms": Slot((shape.choices,), COUNTS)}

    def grow(self, shape: Shape) -> None:
        super().grow(shape)
        self._declared_bytes = self.footprint(shape)
        if self.needs_distribution:
            self.ticket_bytes = _HEADER + 24 + 16 * min(shape.choices, TICKET_ARMS)

    def set_arms(self, arms: int) -> None:
        super().set_arms(arms)
        if self._gains is not None:
            self._gains.restart(first=self.clock["opened"][0] + 1)

    @property
    def nbytes(self) -> int:
        spare = self._test.spare_bytes + self._weighed.spare_bytes
        return super().nbytes + self._declared_bytes - spare

    def pulled(
        self,
        arm: int,
        probability: float | None,
        allowed: Ints,
        distribution: Floats | None = None,
        *,
        comparable: bool = False,
    ) -> bytes:
        self.arms["waiting"][arm] += 1
        ticket = super().pulled(arm, probability, allowed)
        if distribution is None or not self._randomised:
            offered_all = len(allowed) == len(self.arms)
            chances = [probability] if probability and offered_all else []
            return self.with_chances(arm, ticket, chances)
        floor = None
        if self._learner.personalises:
            floor = (self._learner.uniform_share or 0.0) / len(allowed)
        kept = chances_to_keep(allowed, distribution, arm, ticket[:8], floor)
        if comparable and probability:
            ticket += _WEIGHT + array("d", [1 / probability]).tobytes()
        return self._opened(arm, ticket + kept)

    def with_chances(self, arm: int, ticket: bytes, chances: list[float]) -> bytes:
        return self._opened(arm, super().with_chances(arm, ticket, chances))

    def rewarded(self, feedback: Feedback, ticket: bytes = b"") -> None:
        arm, reward = feedback.arm, float(feedback.reward)
        chances = self._closed(arm, ticket, reward)
        if feedback.elsewhere and feedback.probability and not feedback.orphan:
            chances = array("d", [feedback.probability]).tobytes()
        number = read_ticket(ticket)[0] if len(ticket) >= _HEADER else inf
        opened, _, _ = self.clock.item()
        self._test.observe(arm, reward, chances, self._much_silence(), number, opened)
        self._append(reward, self._answer(reward, ticket), arm)
        pulls = self.arms["pulls"]
        pulls[arm] += 1
        if ticket:
            self.arms["waiting"][arm] -= 1
            if len(chances) % 16 and len(chances) > 32:  # floors: its context chose among arms
                kept = array("d", chances)
                self._weighed.add(arm, reward - self._origin, min(kept[-1], 1.0), floor=kept[1])
        elif feedback.orphan:
            self.arms["orphans"][arm] += 1
        elif feedback.elsewhere:
            self._weighed.add(arm, reward - self._origin, feedback.probability)
        self._test.follow(arm, pulls)
        if gain.in_order(self.clock):
            self._test.confirm()

    def abandoned(self, arm: int, ticket: bytes) -> None:
        if ticket:
            self._closed(arm, ticket, None)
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
        document |= {"arms": self._arms(names, active), "winner": None, "basis": self._basis()}
        if self._gains is not None:
            document["personalised"] = self._personalised(self._gains, active)
        if self._test.distrusts_log:
            document["warnings"].append(_SORTED)
        if (winner := self.winner(active)) is not None:
            document["winner"] = names[winner]
            if winner != self._test.winner(active, self._much_silence(), confirmed=True):
                document["warnings"].append(_OUT_OF_ORDER)
        return document

    def winner(self, active: Ints) -> int | None:
        winner = self._test.winner(active, self._much_silence())
        if winner is not None and self._test.fence.outliers * _FLUKE > self.rounds:
            pulls, earned = self._learner.arms["pulls"], self._learner.arms["earned"]
            means = earned / np.maximum(pulls, 1)
            if (means[active[pulls[active] > 0]] > means[winner]).any():
                return None
        return winner

    def restored(self) -> None:
        super().restored()
        negative = any((self.arms[name] < 0).any() for name in ("pulls", "lost", "orphans"))
        too_many = (np.abs(self.arms.view(float)) > 2**53).any()
        if self._buffer["arm"].max(initial=-1) >= len(self.arms) or negative or too_many:
            raise ValueError("the report's arms are impossible")

    def _opened(self, arm: int, ticket: bytes) -> bytes:
        if self._gains is not None and (weight := _split(ticket)[0]):
            self._gains.open(arm, weight)
        return ticket

    def _closed(self, arm: int, ticket: bytes, reward: float | None) -> bytes:
        """Returns the chances, for the test of the winner."""
        weight, chances = _split(ticket)
        if self._gains is not None and weight:
            self._gains.close(array("d", ticket[:8])[0], arm, weight, reward)
        return chances

    def _personalised(self, gains: ArmGains, active: Ints) -> Document | None:
        most_weight = len(active) / (self._learner.uniform_share or 1.0)
        limits = gains.limits(*self._range(), most_weight, in_order=gain.in_order(self.clock))
        return gains.over_best(active, limits)

    def _much_silence(self) -> bool:
        """Whether it seems that only successes are reported."""
        _, lowest, _ = self.seen.item()
        return bool(lowest > 0 and self._unanswered().rounds > _MUCH_SILENCE * self.rounds)

    def _basis(self) -> str:
        """What the test compares, and on whose word."""
        said, fence = ["The test compares the arms' mean rewards."], self._test.fence
        if outliers := fence.outliers:
            (low, high), count = fence.limits, "some" if fence.lapses else outliers
            said = [
                f"The test compares the arms' means with rewards capped to between {low:.4g} and "
                f"{high:.4g}, as {count} lay far beyond all others. Each arm's mean is "
                "uncapped; declare params.reward_range to test those."
            ]
        if self._much_silence():
            said.append("Many pulls have no reward, so those count as paying nothing.")
        if logged := int(self._test.log["pulls"].item()):
            said.append(
                f"It rests on the probabilities given for {logged:,} logged pulls, and assumes "
                "that no arm's chance was ever far below the least that they show."
            )
        if self._weighed.unrandomised:
            said.append(
                "Pulls logged without a probability may be a biased sample, so neither the test "
                "nor the arms' intervals use them."
            )
        return " ".join(said)

    def _arms(self, names: Sequence[Label], active: Ints) -> list[Document]:
        low, high = self._range()
        pulls = self.arms["pulls"]
        plain = np.vstack([pulls, padded(self._lifetime_sums()["arms"], (2, len(names)))])
        weighed = self._weighed.reweighed(plain)
        counts, means, spreads = self._scaled(weighed)
        overtaken = 0 if gain.in_order(self.clock) else self.arms["waiting"].clip(0)
        unanswered = self.arms["lost"] + overtaken
        moments = counts, counts * means, spreads + counts * means**2
        limits = low + (high - low) * mean_intervals(
            *moments, unanswered, self.arms["orphans"].copy()
        )
        shown = np.where(self._weighed.uneven(len(names)), weighed, plain)
        chances = np.zeros(len(names))
        if (believed := self._learner.chances_of_being_best(active)) is None:
            believed = chances_of_largest(*posteriors(*self._scaled(shown[:, active])))
        chances[active] = believed
        columns = (column.tolist() for column in (pulls, shown.T, limits, chances))
        return [
            {
                "arm": name,
                "pulls": int(pulled),
                "mean": ratio(total + count * self._origin, count),
                "interval": interval,
                "chance_best": chance,
            }
            for name, pulled, (count, total, _), interval, chance in zip(
                names, *columns, strict=True
            )
        ]

    def _scaled(self, sums: Matrix) -> tuple[Floats, Floats, Floats]:
        """The arms' counts, means and spreads, with the range mapped to [0, 1]."""
        (counts, totals, squares), (low, high) = np.ascontiguousarray(sums), self._range()
        offsets = totals / np.where(counts > 0, counts, 1)
        means = np.clip((offsets + (self._origin - low)) / (high - low), 0, 1) * (counts > 0)
        return counts, means, np.clip((squares - totals * offsets) / (high - low) ** 2, 0, counts)

    def _sums(self, rounds: Rounds) -> Arrays:
        arms, rewards = rounds["arm"], rounds["reward"] - self._origin
        sums = [np.bincount(arms, rewards), np.bincount(arms, rewards * rewards)]
        return super()._sums(rounds) | {"arms": np.array(sums, np.float64)}


def _split(ticket: bytes) -> tuple[float, bytes]:
    """The weight that it notes, or 0, and its chances."""
    if not ticket.startswith(_WEIGHT, _HEADER) or len(ticket) < _HEADER + 16:
        return 0.0, ticket[_HEADER:]
    (weight,) = array("d", ticket[_HEADER + 8 : _HEADER + 16])
    return min(abs(weight), MAX_MAGNITUDE), ticket[_HEADER + 16 :]  # an import's may be anything


def bandit_report(learner: Bandit[Any], rounds_before: int = 0) -> BanditReport:
    """The report for a learner that already has its arms."""
    if isinstance(learner, PlainBandit):
        return PlainBanditReport(learner, rounds_before)
    return BanditReport(learner, rounds_before)
