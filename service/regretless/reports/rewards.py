"""The report of a policy that chooses and is rewarded: its mean reward and its gain."""

import struct
from typing import Annotated, Any, ClassVar

import numpy as np

from regretless.learners.stateful import Shape, Slot
from regretless.numerics import gain
from regretless.numerics.anytime import RISK
from regretless.numerics.kernels import Floats, record
from regretless.reports.base import (
    DEFAULT_WINDOW,
    ENOUGH_ROUNDS,
    MAX_WINDOW,
    Arrays,
    Document,
    Fields,
    Report,
    Rounds,
    padded,
    ratio,
)

NO_WEIGHT = -1.0
_LARGEST = 1e40
_FEW_UNANSWERED = 0.05  # the share of rounds that the recent gain may leave out
_ENOUGH_UNANSWERED = 20

SEEN = record("first", "lowest", "highest")  # of the rewards
_MOMENTS = len(gain.Moments._fields)
_TICKET = struct.Struct("dd")  # a round's number and weight


class RewardReport(Report):
    """A round is announced by `issue`, whose ticket then goes to `record` or to `abandon`.

    reward_range: None takes the range from the rewards seen.
    most_weight: a limit on every weight, where the policy has a floor under its probabilities.

    >>> report = RewardReport(reward_range=(0, 1))
    >>> report.record(1.0, report.issue(weight=0.5))
    >>> report.record(0.0, report.issue(weight=1.5))
    >>> recent = report.document()["recent"]
    >>> recent["mean_reward"], recent["gain"]["value"]
    (0.5, 0.25)
    """

    fields: ClassVar[Fields] = {
        "reward": (np.float64, -_LARGEST, _LARGEST),
        "weight": (np.float64, NO_WEIGHT, _LARGEST),
    }
    sums: ClassVar[dict[str, tuple[int | None, ...]]] = {"reward": (1,), "gain": (_MOMENTS,)}
    centred_scores = True
    worsened = "Rewards fell"
    noun: ClassVar[str] = "rounds"  # what warnings call them

    clock: gain.Clock
    unknowns: gain.Unknowns
    seen: Annotated[Any, SEEN]

    def __init__(
        self,
        rounds_before: int = 0,
        reward_range: tuple[float, float] | None = None,
        most_weight: float | None = None,
    ) -> None:
        super().__init__(rounds_before)
        self._declared = reward_range
        self._most_weight = most_weight

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "clock": Slot((1,), gain.CLOCK),
            "unknowns": Slot((2,), gain.UNKNOWN),
            "seen": Slot((1,), SEEN),
        }

    def issue(self, weight: float | None) -> bytes:
        """Open a round. `weight` is as in `gain`, or None if the policy is not randomised."""
        weight = NO_WEIGHT if weight is None else min(weight, _LARGEST)
        number = gain.open_round(self.clock, self.unknowns, _or_neutral(weight), 1)
        return _TICKET.pack(number, weight)

    def record(self, reward: float, ticket: bytes = b"") -> None:
        """Add a round's reward. One made elsewhere, or opened before the report, has no ticket."""
        self._append(reward, self._answer(reward, ticket))

    def abandon(self, ticket: bytes) -> None:
        """Close a round that expired or was cancelled."""
        if len(ticket) >= _TICKET.size:
            _, weight = read_ticket(ticket)
            gain.close_round(self.clock, self.unknowns, _or_neutral(weight), 1, 1, 0.0)

    def document(self, window: int = DEFAULT_WINDOW) -> Document:
        latest = self._latest(window)
        recent, unanswered = self._sums(latest), self._unanswered()
        if not self._mostly_answered():
            recent["gain"] = np.zeros(0)
        return self._document(
            self._metrics(self._lifetime_sums(), self.rounds, unanswered),
            self._metrics(recent, len(latest), gain.Unknown()),
            self._warnings(),
        )

    def quality(self) -> Document:
        """The baseline is an estimate of what uniform choice would have earned."""
        latest = self._latest(DEFAULT_WINDOW)
        mean = ratio(latest["reward"].sum(), len(latest))
        gained = _estimate(self._moments(latest)) if self._mostly_answered() else None
        baseline = None if mean is None or gained is None else mean - gained
        quality = self._quality("mean_reward", mean, baseline, self._warnings())
        return quality | {"gain": self._lifetime_gain()}

    def restored(self) -> None:
        _, lowest, highest = self.seen.item()
        sums = np.concatenate([self.clock.item(), self.seen.item(), *self.unknowns.tolist()])
        if lowest > highest or np.abs(sums).max() > 1e100:
            raise ValueError("the report's sums of rewards are impossible")

    @property
    def _origin(self) -> float:
        """Sums are taken from the first reward, so that rounding cannot hide a small spread."""
        return float(self.seen["first"][0])

    @property
    def _lost(self) -> float:
        return float(self.unknowns["rounds"][gain.LOST])

    def _range(self) -> tuple[float, float]:
        if self._declared:
            return self._declared
        (_, low, high), (opened, closed, _) = self.seen.item(), self.clock.item()
        if low == high or self._lost or 2 * closed < opened:
            low, high = min(low, 0.0), max(high, 0.0)  # the zeros may be what is not reported
        return (low, high) if high - low > 1e-100 else (0.0, 1.0)

    def _answer(self, reward: float, ticket: bytes) -> float:
        """Note a reward, and return its round's weight."""
        first, lowest, highest = self.seen.item()
        if not self._held:
            self.seen[0] = reward, reward, reward
        elif not lowest <= reward <= highest:
            self.seen[0] = first, min(lowest, reward), max(highest, reward)
        if len(ticket) < _TICKET.size:
            return NO_WEIGHT
        number, weight = read_ticket(ticket)
        gain.close_round(self.clock, self.unknowns, _or_neutral(weight), 1, 0, number)
        return weight

    def _unanswered(self) -> gain.Unknown:
        return gain.unanswered(self.clock, self.unknowns)

    def _mostly_answered(self) -> bool:
        return self._unanswered().rounds <= _FEW_UNANSWERED * self.rounds

    def _moments(self, rounds: Rounds) -> Floats:
        weighed = rounds["weight"] >= 0
        weights, rewards = rounds["weight"][weighed], rounds["reward"][weighed] - self._origin
        each = gain.Moments.of(weights, rewards, count=np.ones(len(weights)))
        return np.array([column.sum() for column in each])

    def _sums(self, rounds: Rounds) -> Arrays:
        return {"reward": np.array([rounds["reward"].sum()]), "gain": self._moments(rounds)}

    def _scores(self, rounds: Rounds) -> Floats:
        return np.asarray(-rounds["reward"])

    def _metrics(self, sums: Arrays, rounds: int, unanswered: gain.Unknown) -> Document:
        return {
            "rounds": rounds,
            "mean_reward": ratio(sums["reward"].sum(), rounds),
            "gain": self._gain(padded(sums["gain"], (_MOMENTS,)), unanswered),
        }

    def _gain(self, moments: Floats, unanswered: gain.Unknown) -> Document | None:
        """`value` and a 95% `interval`, which allows any reward in each unanswered round."""
        if (value := _estimate(moments)) is None:
            return None
        (low, high), sums = self._range(), gain.Moments(*moments.tolist())
        least, most = gain.total_gain(
            sums,
            unanswered,
            low=low - self._origin,
            span=high - low,
            slots=1,
            most_excess=self._most_weight and max(1.0, self._most_weight - 1),
            risk=RISK / 2,
        )
        rounds = sums.count + unanswered.rounds
        lower, upper = max(low - high, least / rounds), min(high - low, most / rounds)
        return {"value": min(max(value, lower), upper), "interval": [lower, upper]}

    def _lifetime_gain(self) -> Document | None:
        return self._gain(padded(self._lifetime_sums()["gain"], (_MOMENTS,)), self._unanswered())

    def _warnings(self) -> list[str]:
        if said := self._about_feedback():
            return [said]
        lifetime = self._lifetime_gain()
        if lifetime and lifetime["interval"][1] < 0:
            return [
                f"It has earned {-lifetime['value']:.3g} a round less than the baseline, uniform "
                "choice. Check that higher rewards are better ones, and whether they have changed."
            ]
        return []

    def _about_feedback(self) -> str | None:
        _, lowest, highest = self.seen.item()
        unanswered, lost = int(self._unanswered().rounds), int(self._lost)
        silence = f"while {unanswered:,} {self.noun} went unanswered"
        remedy = "set feedback.default_reward to 0, with feedback.wait_seconds."
        if lowest > 0 and unanswered >= _ENOUGH_UNANSWERED and self.rounds >= 5:
            if lowest == highest:
                return (
                    f"Every reward has been {lowest:g} {silence}, so all choices look alike. If "
                    f"only clicks are reported, {remedy}"
                )
            if unanswered > self.rounds:
                return (
                    f"No reward has been 0 {silence}, so the means are of successes alone. If "
                    f"only those are reported, {remedy}"
                )
        if lost >= ENOUGH_ROUNDS and lost > self.rounds / 4:
            return (
                f"{lost:,} {self.noun} expired or were cancelled, against {self.rounds:,} "
                "rewarded, which widens every interval. Lengthen feedback.wait_seconds, or set "
                "feedback.default_reward."
            )
        # Clicks may be rare, so it takes many more zeros to be suspicious.
        if lowest == highest and self.rounds >= (ENOUGH_ROUNDS if lowest else MAX_WINDOW):
            return (
                f"All {self.rounds:,} rewards have been {lowest:g}, so there is nothing to learn. "
                "Check that both good and bad outcomes are reported, within feedback.wait_seconds."
            )
        return None


def read_ticket(ticket: bytes) -> tuple[float, float]:
    """A round's number and weight. The ticket may have come in an import."""
    number, weight = _TICKET.unpack_from(ticket)
    return number, min(weight, _LARGEST) if weight >= 0 else NO_WEIGHT


def _or_neutral(weight: float) -> float:
    return float(weight) if weight >= 0 else 1.0


def _estimate(moments: Floats) -> float | None:
    """The gain a round. None if the policy has all but stopped trying some of the choices."""
    sums = gain.Moments(*moments.tolist())
    if sums.count < 1 or sums.excess > sums.count / 2:  # the weights should average 1
        return None
    return float((sums.terms - sums.excess * sums.rewards / sums.count) / sums.count)
