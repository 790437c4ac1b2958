"""A test that names the best arm, and may be read after every round.

For each pair of arms it bets that the next reward will come from the first more often than the
pull's probabilities imply. Unless the first is the better arm that is at best a fair game, whatever
the policy and however the two means move, so the wealth seldom grows large (Ville's inequality).
An arm is the winner once its bets against every other arm have all done so.
"""

from math import exp, log

import numpy as np
from xxhash import xxh3_64_intdigest

from regretless.learners.stateful import Shape, Slot, Stateful
from regretless.numerics.anytime import RISK
from regretless.numerics.kernels import Cube, Floats, Ints, Matrix, kernel

TICKET_ARMS = 16  # the most arms whose probabilities an open pull keeps
PAIRED_ARMS = 32  # with more, only the most pulled arm is tested against the rest

_ODDS = (1.05, 1.1, 1.2, 1.4, 2.0, 3.0)  # one bet for each ratio of the two means
_HEADROOM = 20.0  # wealth stops at e^20 times the goal, so a winner that falls behind soon goes
# An arm becomes the one tested by passing the last one's pulls by a quarter. 2^53 pulls allow
# fewer such changes than this, and the risk is shared between them.
_LEAD, _MOST_CHANGES = 1.25, 200


def chances_to_keep(allowed: Ints, distribution: Floats, arm: int, salt: bytes) -> bytes:
    """What the bets will need of a pull: pairs of an arm and its probability, as float64s."""
    uniform = (xxh3_64_intdigest(salt) >> 11) * 2.0**-53 if len(allowed) > TICKET_ARMS else 0.0
    return _thinned(allowed, distribution, arm, uniform).tobytes()


class WinnerTest(Stateful):
    tested: Ints  # the one arm that is tested, where there are too many for every pair; else -1
    wealth: Cube  # its logarithm, by arm, rival and bet
    beaten: Matrix

    def __init__(self) -> None:
        super().__init__()
        self._unconfirmed = False

    def layout(self, shape: Shape) -> dict[str, Slot]:
        arms = shape.choices
        rows = arms if arms <= PAIRED_ARMS else 1
        return {
            "tested": Slot((1,), np.int64, fill=-1),
            "wealth": Slot((rows, arms, len(_ODDS))),
            "beaten": Slot((rows, arms)),
        }

    def grow(self, shape: Shape) -> None:
        super().grow(shape)
        if shape.choices > PAIRED_ARMS and self._tested < 0:
            self._test(0)

    def bet(self, arm: int, reward: float, chances: bytes) -> None:
        """Settle the bets on one pull, whose reward is scaled to (0, 1]."""
        kept = np.frombuffer(chances, count=len(chances) // 8).copy()
        _settle(self.wealth, self._tested, arm, reward, kept, self._goal + _HEADROOM)
        self._unconfirmed = True

    def follow(self, arm: int, pulls: Floats) -> None:
        """Start afresh on `arm`, just pulled, if it is now clearly the favourite of many."""
        if self._tested >= 0 and pulls[arm] > _LEAD * pulls[self._tested]:
            self._test(arm)

    def confirm(self) -> None:
        """Remember which bets have reached the goal. Call it only when no pull is overdue."""
        if self._unconfirmed:
            _judge(self.wealth, self.beaten, self._goal)
            self._unconfirmed = False

    def winner(self, active: Ints, confirmed: bool = False) -> int | None:
        """The arm that has beaten every other in `active`, by the bets as they now stand."""
        beaten = self.beaten
        if not confirmed:
            _judge(self.wealth, beaten := beaten.copy(), self._goal)
        if self._tested < 0:
            arms, wins = active, beaten[np.ix_(active, active)].sum(axis=1)
        else:
            arms, wins = active[active == self._tested], beaten[:, active].sum(axis=1)
        won = [int(arm) for arm, n in zip(arms, wins, strict=False) if n == len(active) - 1 > 0]
        return won[0] if won else None

    def restored(self) -> None:
        arms = self.shape.choices
        if not (
            (0 <= self._tested < arms if arms > PAIRED_ARMS else self._tested == -1)
            and (self.wealth <= 100).all()
            and ((self.beaten >= 0) & (self.beaten <= 1)).all()
        ):
            raise ValueError("the report's test of the winner is impossible")
        self._unconfirmed = True

    @property
    def _tested(self) -> int:
        return int(self.tested.item())

    @property
    def _goal(self) -> float:
        return log((max(1, self.shape.choices) if self._tested < 0 else _MOST_CHANGES) / RISK)

    def _test(self, arm: int) -> None:
        self.tested[0], self.wealth[:], self.beaten[:] = arm, 0.0, 0.0


@kernel
def _thinned(allowed: Ints, distribution: Floats, arm: int, uniform: float) -> Floats:
    """Every arm if they are few, else a systematic sample that includes the one pulled.

    The sample is evenly spaced points on the cumulative distribution, one of them at random in
    the pulled arm's share. Given the points, each is equally likely to be that one, so an arm's
    share of the points serves exactly as its probability.
    """
    kept = np.empty(2 * min(len(allowed), TICKET_ARMS))
    if len(allowed) <= TICKET_ARMS:
        for k in range(len(allowed)):
            kept[2 * k], kept[2 * k + 1] = allowed[k], distribution[k]
        return kept
    start = 0.0
    for k in range(len(allowed)):
        if allowed[k] == arm:
            start += uniform * distribution[k]
            break
        start += distribution[k]
    offset, cumulative, placed, size = start * TICKET_ARMS % 1.0, 0.0, 0, 0
    for k in range(len(allowed)):
        cumulative += distribution[k]
        before = placed
        while placed < TICKET_ARMS and offset + placed < cumulative * TICKET_ARMS:
            placed += 1
        if placed > before:
            kept[size], kept[size + 1] = allowed[k], (placed - before) / TICKET_ARMS
            size += 2
    return kept[:size]


@kernel
def _settle(wealth: Cube, tested: int, arm: int, reward: float, kept: Floats, most: float) -> None:
    own = 0.0
    for k in range(0, len(kept) - 1, 2):
        if kept[k] == arm:
            own = kept[k + 1]
    for k in range(0, len(kept) - 1, 2):
        chance = kept[k + 1]
        # A ticket may have come in an import.
        if not (0 <= kept[k] < wealth.shape[1] and 0 < chance <= 1 and 0 < own <= 1):
            continue
        other, share = int(kept[k]), own / (own + chance)
        for bet in range(len(_ODDS) if other != arm else 0):
            odds = _ODDS[bet]
            if tested < 0 or tested == arm:
                row = arm if tested < 0 else 0
                won = log(1 - reward + reward * odds / (odds * share + 1 - share))
                wealth[row, other, bet] = min(most, wealth[row, other, bet] + won)
            if tested < 0 or tested == other:
                row = other if tested < 0 else 0
                wealth[row, arm, bet] += log(1 - reward + reward / (odds * (1 - share) + share))


@kernel
def _judge(wealth: Cube, beaten: Matrix, goal: float) -> None:
    """A rival is beaten once the mean wealth reaches the goal, until that is back under 1."""
    for row in range(wealth.shape[0]):
        for rival in range(wealth.shape[1]):
            richest = -np.inf
            for bet in range(len(_ODDS)):
                richest = max(richest, wealth[row, rival, bet])
            if richest >= goal or beaten[row, rival]:
                mean = 0.0
                for bet in range(len(_ODDS)):
                    mean += exp(wealth[row, rival, bet]) / len(_ODDS)
                beaten[row, rival] = mean >= (1.0 if beaten[row, rival] else exp(goal))
