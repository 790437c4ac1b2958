"""The report of a policy that chooses and is rewarded: its mean reward and its gain."""

import struct
from typing import ClassVar

import numpy as np

from regretless.numerics.kernels import Floats
from regretless.reports import gain
from regretless.reports.arrays import Arrays, Saved, padded, ratio, take
from regretless.reports.base import (
    DEFAULT_WINDOW,
    ENOUGH_ROUNDS,
    MAX_WINDOW,
    Document,
    Fields,
    Report,
    Rounds,
)

NO_WEIGHT = -1.0
_LARGEST = 1e40
_FEW_UNANSWERED = 0.05  # the share of rounds that the recent gain may leave out
_ENOUGH_UNANSWERED = 20

# Places in the state. Rounds are numbered as they open, which shows whether they close in order.
_OPENED, _CLOSED, _LAST_ANSWERED, _FIRST, _LOWEST, _HIGHEST = range(6)
_WAITING, _LOST = 6, 10  # each begins a sum of `gain.exposure`
_STATE = 14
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
    sums: ClassVar[dict[str, tuple[int | None, ...]]] = {"reward": (1,), "gain": (gain.MOMENTS,)}
    centred_scores = True
    worsened = "Rewards fell"
    noun: ClassVar[str] = "rounds"  # what warnings call them

    def __init__(
        self,
        rounds_before: int = 0,
        reward_range: tuple[float, float] | None = None,
        most_weight: float | None = None,
    ) -> None:
        super().__init__(rounds_before)
        self._declared = reward_range
        self._most_weight = most_weight
        self._state = [0.0] * _STATE

    def issue(self, weight: float | None) -> bytes:
        """Open a round. `weight` is as in `gain`, or None if the policy is not randomised."""
        weight = NO_WEIGHT if weight is None else min(weight, _LARGEST)
        self._state[_OPENED] += 1
        self._expose(_WAITING, weight, 1)
        return _TICKET.pack(self._state[_OPENED], weight)

    def record(self, reward: float, ticket: bytes = b"") -> None:
        """Add a round's reward. One made elsewhere, or opened before the report, has no ticket."""
        self._append(reward, self._answer(reward, ticket))

    def abandon(self, ticket: bytes) -> None:
        """Close a round that expired or was cancelled."""
        if len(ticket) >= _TICKET.size:
            self._expose(_LOST, self._close(ticket)[1], 1)

    def document(self, window: int = DEFAULT_WINDOW) -> Document:
        latest = self._latest(window)
        recent, unanswered = self._sums(latest), self._unanswered()
        if not self._mostly_answered():
            recent["gain"] = np.zeros(0)
        return self._document(
            self._metrics(self._lifetime_sums(), self.rounds, unanswered),
            self._metrics(recent, len(latest), np.zeros_like(unanswered)),
            self._warnings(),
        )

    def quality(self) -> Document:
        """The baseline is an estimate of what uniform choice would have earned."""
        latest = self._latest(DEFAULT_WINDOW)
        mean = ratio(latest["reward"].sum(), len(latest))
        gained = gain.estimate(self._moments(latest)) if self._mostly_answered() else None
        baseline = None if mean is None or gained is None else mean - gained
        return self._quality("mean_reward", mean, baseline, self._warnings())

    def dump(self) -> Arrays:
        return super().dump() | {"state": np.array(self._state)}

    def restore(self, saved: Saved, choices: int = 0) -> None:
        super().restore(saved, choices)
        self._state = take(saved, "state", (_STATE,), -1e100, 1e100).tolist()
        if self._state[_LOWEST] > self._state[_HIGHEST]:
            raise ValueError("the report's range of rewards is impossible")

    @property
    def _origin(self) -> float:
        """Sums are taken from the first reward, so that rounding cannot hide a small spread."""
        return self._state[_FIRST]

    @property
    def _in_order(self) -> bool:
        """Whether every round still open is later than all that have been answered."""
        return self._state[_CLOSED] >= self._state[_LAST_ANSWERED]

    def _range(self) -> tuple[float, float]:
        if self._declared:
            return self._declared
        state = self._state
        low, high = state[_LOWEST], state[_HIGHEST]
        if low == high or state[_LOST] or 2 * state[_CLOSED] < state[_OPENED]:
            low, high = min(low, 0.0), max(high, 0.0)  # the zeros may be what is not reported
        return (low, high) if high - low > 1e-100 else (0.0, 1.0)

    def _answer(self, reward: float, ticket: bytes) -> float:
        """Note a reward, and return its round's weight."""
        state = self._state
        if not self._held:
            state[_FIRST] = state[_LOWEST] = state[_HIGHEST] = reward
        elif not state[_LOWEST] <= reward <= state[_HIGHEST]:
            state[_LOWEST if reward < state[_LOWEST] else _HIGHEST] = reward
        if len(ticket) < _TICKET.size:
            return NO_WEIGHT
        number, weight = self._close(ticket)
        state[_LAST_ANSWERED] = max(state[_LAST_ANSWERED], number)
        return weight

    def _close(self, ticket: bytes) -> tuple[float, float]:
        number, weight = _TICKET.unpack_from(ticket)
        weight = min(weight, _LARGEST) if weight >= 0 else NO_WEIGHT
        self._state[_CLOSED] += 1
        self._expose(_WAITING, weight, -1)
        if self._state[_WAITING] == 0:  # clear what rounding has left
            self._state[_WAITING:_LOST] = [0.0] * (_LOST - _WAITING)
        return min(number, self._state[_OPENED]), weight

    def _expose(self, start: int, weight: float, sign: int) -> None:
        # Not a loop, since this runs twice for every round.
        state, (one, over, under, square) = self._state, gain.exposure(weight if weight >= 0 else 1)
        state[start] += sign * one
        state[start + 1] += sign * over
        state[start + 2] += sign * under
        state[start + 3] += sign * square

    def _unanswered(self) -> Floats:
        """The rounds whose absence may bias the rest. Those that only wait their turn cannot."""
        lost = np.array(self._state[_LOST:])
        return lost if self._in_order else lost + self._state[_WAITING:_LOST]

    def _mostly_answered(self) -> bool:
        return bool(self._unanswered()[0] <= _FEW_UNANSWERED * self.rounds)

    def _moments(self, rounds: Rounds) -> Floats:
        weighed = rounds["weight"] >= 0
        return gain.moments(rounds["weight"][weighed], rounds["reward"][weighed] - self._origin)

    def _sums(self, rounds: Rounds) -> Arrays:
        return {"reward": np.array([rounds["reward"].sum()]), "gain": self._moments(rounds)}

    def _scores(self, rounds: Rounds) -> Floats:
        return np.asarray(-rounds["reward"])

    def _metrics(self, sums: Arrays, rounds: int, unanswered: Floats) -> Document:
        low, high = self._range()
        moments, start = padded(sums["gain"], (gain.MOMENTS,)), low - self._origin
        return {
            "rounds": rounds,
            "mean_reward": ratio(sums["reward"].sum(), rounds),
            "gain": gain.gain(moments, unanswered, start, high - low, self._most_weight),
        }

    def _warnings(self) -> list[str]:
        if said := self._about_feedback():
            return [said]
        lifetime = self._metrics(self._lifetime_sums(), self.rounds, self._unanswered())["gain"]
        if lifetime and lifetime["interval"][1] < 0:
            return [
                f"It has earned {-lifetime['value']:.3g} a round less than the baseline, uniform "
                "choice. Check that higher rewards are better ones, and whether they have changed."
            ]
        return []

    def _about_feedback(self) -> str | None:
        lowest, highest = self._state[_LOWEST], self._state[_HIGHEST]
        unanswered, lost = int(self._unanswered()[0]), int(self._state[_LOST])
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
