"""Regret against the baseline, estimated from the rounds that happened to show its slate.

A round's weight w is 1/probability if it showed the baseline's slate, and otherwise 0. For any
constant c, (w - 1)(reward - c) is then an unbiased estimate of the round's regret, with no
assumption on how a slot's reward depends on the other slots.
"""

from regretless.learners.ranking import Rewards
from regretless.learners.stateful import Shape, Slot, Stateful
from regretless.numerics.anytime import RISK, lower_bound
from regretless.numerics.kernels import Floats

_UNKNOWN = 3  # sums over slots whose reward is unknown; see `_exposure`
_FIRST_SHARE = 0.9  # of the risk, for as long as no round has more slots than the first


class BaselineRegret(Stateful):
    """Keeps the sums from which the estimate and its interval follow, for any range of rewards.

    A weight is at most `most_weight` in a round with one slot, and `most_long_weight` in others.
    """

    clock: (
        Floats  # rounds issued, rounds ended, the latest answered, the most slots, the first slots
    )
    sums: Floats  # see `settle`
    waiting: Floats
    lost: Floats

    def __init__(self, most_weight: float, most_long_weight: float) -> None:
        super().__init__()
        self._most_weight, self._most_long_weight = most_weight, most_long_weight

    def layout(self, shape: Shape) -> dict[str, Slot]:
        unknown = Slot((_UNKNOWN,))
        return {"clock": Slot((5,)), "sums": Slot((7,)), "waiting": unknown, "lost": unknown}

    def issue(self, weight: float, slots: int) -> int:
        issued, ended, answered, most_slots, first_slots = self.clock.tolist()
        self.clock[:] = issued + 1, ended, answered, max(most_slots, slots), first_slots or slots
        self.waiting += _exposure(weight, slots, slots)
        return int(issued) + 1

    def settle(self, rewards: Rewards, weight: float, number: int) -> None:
        known = [reward for reward in rewards if reward is not None]
        self._end(weight, len(rewards), len(rewards) - len(known))
        self.clock[2] = max(self.clock[2], number)
        reward, count = sum(known), len(known)
        term, tilt = (weight - 1) * reward, (weight - 1) * count
        self.sums += (reward, count, term, tilt, term * term, term * tilt, tilt * tilt)

    def abandon(self, weight: float, slots: int) -> None:
        self._end(weight, slots, slots)

    def estimate(self, low: float, high: float) -> tuple[float, tuple[float, float]]:
        """The regret, and a 95% interval that holds at all times for rewards in this range."""
        _, ended, answered, slots, first_slots = self.clock.tolist()
        if not answered:
            return 0.0, (0.0, 0.0)
        rewards, count, terms, tilts, terms_squared, crossed, tilts_squared = self.sums.tolist()
        # Rounds that only wait their turn cannot bias those before them.
        over, under, unknown_squares = (
            self.lost if ended >= answered else self.lost + self.waiting
        ).tolist()
        span = high - low
        total = (terms - low * tilts) / span  # in spans, from here on
        squares = abs(terms_squared - 2 * low * crossed + low * low * tilts_squared) / span / span
        squares += abs(unknown_squares)
        # The limits on a term depend on the most slots, so each such number has a share of risk.
        more = slots - first_slots
        risk = RISK / 2 * ((1 - _FIRST_SHARE) / (more * (more + 1)) if more else _FIRST_SHARE)
        largest = max(self._most_weight - 1, (self._most_long_weight - 1) * slots)
        lower = lower_bound(total - under, squares, slots, risk)
        upper = -lower_bound(-total - over, squares, largest, risk)
        most = count + under + over
        lower, upper = span * max(lower, -most), span * min(upper, most)
        # Self-normalised, which is far steadier than `total`. `tilts + count` sums the weights.
        weights = tilts + count
        regret = count * (terms + rewards) / weights - rewards if weights > 0.5 else 0.0
        return min(max(regret, lower), upper), (lower, upper)

    def restored(self) -> None:
        issued, ended, answered, slots, first_slots = self.clock.tolist()
        in_order = 0 <= min(ended, answered) <= max(ended, answered) <= issued
        if not (in_order and slots >= first_slots >= bool(issued)):
            raise ValueError("the counts of rounds are impossible")

    def _end(self, weight: float, slots: int, unknown: int) -> None:
        self.clock[1] += 1
        self.waiting -= _exposure(weight, slots, slots)
        if self.clock[1] == self.clock[0]:
            self.waiting[:] = 0  # clear what rounding has left
        if unknown:
            self.lost += _exposure(weight, unknown, slots)


def _exposure(weight: float, unknown: int, slots: int) -> tuple[float, float, float]:
    """How far some unknown rewards may raise and lower a round's term, and its largest square."""
    tilt = weight - 1
    return max(tilt, 0.0) * unknown, max(-tilt, 0.0) * unknown, (tilt * slots) ** 2
