"""What a randomised policy earned over a baseline, from importance weights.

A round's weight w is the chance that the baseline had of doing the same, over the chance that the
policy had. For any constant c, (1 - w)(reward - c) is then an unbiased estimate of the round's
gain. The choice of c decides which way that estimate is bounded. A round may have several slots,
whose rewards are summed, with no assumption on how one depends on the others.
"""

from typing import Annotated, Any, NamedTuple

from regretless.numerics.anytime import lower_bound
from regretless.numerics.kernels import kernel, record, subroutine

# Rounds are numbered as they open, which shows whether they close in order.
CLOCK = record("opened", "closed", "last_answered")
# Sums over rounds with unknown rewards: how far their weights are over and under 1, for each such
# reward, and the largest square that their terms could have. One row each for WAITING and LOST.
UNKNOWN = record("rounds", "over", "under", "squares")
WAITING, LOST = range(2)
Clock = Annotated[Any, CLOCK]
Unknowns = Annotated[Any, UNKNOWN]


class Moments(NamedTuple):
    """The sums from which the gain follows for every c.

    A round's `excess` is 1 - w for each of its `count` rewards, and its term is (1 - w) reward.
    """

    count: Any
    rewards: Any
    excess: Any
    terms: Any
    excess_squared: Any
    crossed: Any
    terms_squared: Any

    @classmethod
    def of(cls, weight: Any, reward: Any, count: Any) -> "Moments":
        """Of one round, or, given arrays, of each of many."""
        excess, term = (1 - weight) * count, (1 - weight) * reward
        return cls(count, reward, excess, term, excess * excess, excess * term, term * term)


class Unknown(NamedTuple):
    """A row of `UNKNOWN`."""

    rounds: float = 0.0
    over: float = 0.0
    under: float = 0.0
    squares: float = 0.0


@subroutine
def _add(sums: Any, sign: float, weight: float, unknown: int, slots: int) -> None:
    sums.rounds += sign
    sums.over += sign * max(weight - 1, 0.0) * unknown
    sums.under += sign * max(1 - weight, 0.0) * unknown
    sums.squares += sign * ((1 - weight) * slots) ** 2


@kernel
def open_round(clock: Clock, unknowns: Unknowns, weight: float, slots: int) -> float:
    """Count a round as waiting, and return its number."""
    clock[0].opened += 1
    _add(unknowns[WAITING], 1.0, weight, slots, slots)
    return float(clock[0].opened)


@kernel
def close_round(
    clock: Clock, unknowns: Unknowns, weight: float, slots: int, lost: int, number: float
) -> None:
    """End a round, with `lost` of its slots' rewards unknown. `number` is 0 if it got no answer."""
    now, waiting = clock[0], unknowns[WAITING]
    now.closed += 1
    now.last_answered = max(now.last_answered, min(number, now.opened))
    _add(waiting, -1.0, weight, slots, slots)
    if waiting.rounds == 0:  # clear what rounding has left
        waiting.over = waiting.under = waiting.squares = 0.0
    if lost:
        _add(unknowns[LOST], 1.0, weight, lost, slots)


def in_order(clock: Clock) -> bool:
    """Whether every round still open is later than all that have been answered."""
    _, closed, last_answered = clock.item()
    return bool(closed >= last_answered)


def unanswered(clock: Clock, unknowns: Unknowns) -> Unknown:
    """The rounds whose absence may bias the rest. Those that only wait their turn cannot."""
    waiting, lost = unknowns.tolist()
    if in_order(clock):
        return Unknown(*map(abs, lost))
    return Unknown(*(abs(a + b) for a, b in zip(lost, waiting, strict=True)))


def total_gain(
    sums: Moments,
    unknown: Unknown,
    *,
    low: float,
    span: float,
    slots: float,
    most_excess: float | None,
    risk: float,
) -> tuple[float, float]:
    """Limits on the summed gain at all times, each with this risk, whatever the unknown rewards.

    most_excess: a limit on (w - 1) times the slots, where probabilities have a floor.
    """

    def limit(sign: int, centre: float, worst: float, below: float) -> float:
        total = sign * (sums.terms - centre * sums.excess) - worst * span
        squares = sums.terms_squared - 2 * centre * sums.crossed
        squares = abs(squares + centre * centre * sums.excess_squared)
        return sign * lower_bound(total, squares + unknown.squares * span**2, below * span, risk)

    upper = limit(-1, centre=low, worst=unknown.under, below=slots)
    if most_excess is None:
        return limit(1, centre=low + span, worst=unknown.under, below=slots), upper
    # Far closer where most rewards are low, as clicks are.
    return limit(1, centre=low, worst=unknown.over, below=most_excess), upper
