"""Regret against the baseline, estimated from the rounds that happened to show its slate.

A round's weight is 1/probability if it showed the baseline's slate, and otherwise 0. The regret is
then the negative of the gain in `numerics.gain`.
"""

from typing import Annotated, Any

from regretless.learners.ranking import Rewards
from regretless.learners.stateful import Shape, Slot, Stateful
from regretless.numerics import gain
from regretless.numerics.anytime import RISK
from regretless.numerics.kernels import Floats, record

SLOTS = record("most", "first")  # of any round, and of the first
_FIRST_SHARE = 0.9  # of the risk, for as long as no round has more slots than the first


class BaselineRegret(Stateful):
    """Keeps the sums from which the estimate and its interval follow, for any range of rewards.

    A weight is at most `most_weight`.
    """

    clock: gain.Clock
    unknowns: gain.Unknowns
    moments: Floats
    slots: Annotated[Any, SLOTS]

    def __init__(self, most_weight: float) -> None:
        super().__init__()
        self._most_weight = most_weight

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "clock": Slot((1,), gain.CLOCK),
            "unknowns": Slot((2,), gain.UNKNOWN),
            "moments": Slot((len(gain.Moments._fields),)),
            "slots": Slot((1,), SLOTS),
        }

    def issue(self, weight: float, slots: int) -> int:
        most, first = self.slots.item()
        self.slots[0] = max(most, slots), first or slots
        return int(gain.open_round(self.clock, self.unknowns, float(weight), slots))

    def settle(self, rewards: Rewards, weight: float, number: int) -> None:
        known = [reward for reward in rewards if reward is not None]
        slots, lost = len(rewards), len(rewards) - len(known)
        gain.close_round(self.clock, self.unknowns, float(weight), slots, lost, float(number))
        self.moments += gain.Moments.of(weight, reward=sum(known), count=len(known))

    def abandon(self, weight: float, slots: int) -> None:
        gain.close_round(self.clock, self.unknowns, float(weight), slots, slots, 0.0)

    def estimate(self, low: float, high: float) -> tuple[float, tuple[float, float]]:
        """The regret, and a 95% interval that holds at all times for rewards in this range."""
        if not self.clock["last_answered"][0]:
            return 0.0, (0.0, 0.0)
        slots, first_slots = self.slots.item()
        sums = gain.Moments(*self.moments.tolist())
        unknown = gain.unanswered(self.clock, self.unknowns)
        # The limits on a term depend on the most slots, so each such number has a share of risk.
        more = slots - first_slots
        least_gain, most_gain = gain.total_gain(
            sums,
            unknown,
            low=low,
            span=high - low,
            slots=slots,
            most_excess=(self._most_weight - 1) * slots,
            risk=RISK / 2 * ((1 - _FIRST_SHARE) / (more * (more + 1)) if more else _FIRST_SHARE),
        )
        most = (high - low) * (sums.count + unknown.under + unknown.over)
        lower, upper = max(-most_gain, -most), min(-least_gain, most)
        # Self-normalised, which is far steadier than the sum of the terms.
        weights, weighted = sums.count - sums.excess, sums.rewards - sums.terms
        regret = sums.count * weighted / weights - sums.rewards if weights > 0.5 else 0.0
        return min(max(regret, lower), upper), (lower, upper)

    def restored(self) -> None:
        (opened, closed, answered), (slots, first_slots) = self.clock.item(), self.slots.item()
        in_order = 0 <= min(closed, answered) <= max(closed, answered) <= opened
        if not (in_order and slots >= first_slots >= bool(opened)):
            raise ValueError("the counts of rounds are impossible")
