"""The classifier's mixture: fixed share (Herbster and Warmuth, 1998) on the members' log losses."""

from math import log
from typing import Annotated, Any

import numpy as np

from regretless.learners.auto.supervised.sheet import MEMBER_ROWS, SERVED
from regretless.learners.base import Shape, Slot, Stateful, Tally
from regretless.numerics.kernels import Cube, Floats, Ints, kernel, record

TOTALS = record("rounds", "errors", "loss", "heaviest", "allowance", "delay_penalty")
_SIZE = len(MEMBER_ROWS)
_FLOOR = 1e-6  # of each member's probability, spread evenly, so that no loss is infinite


class FixedShare(Stateful):
    """Serves p = sum w_i p_i. After label t, with a = 1/(t+1)^2, w_i becomes
    (1 - a) w_i p_i(y) / p(y) + a/N, which keeps the regret under ln 2N on any stream.

    A round of weight c, where C is the largest so far, raises each p_i(y) to the power c/C.
    The bound is then C ln 2 plus an allowance: each rise of C times the largest -ln w_i then.
    A late round adds its served loss less that of the present shares on the served forecasts.

    regrets: the served loss less each member's.
    """

    shares: Floats
    regrets: Floats
    totals: Any

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "shares": Slot((_SIZE,), fill=1 / _SIZE),
            "regrets": Slot((_SIZE,)),
            "totals": Slot((1,), TOTALS),
        }

    def restored(self) -> None:
        if self.shares.min() <= 0 or abs(self.shares.sum() - 1) > 1e-9:
            raise ValueError("the members' shares are not a distribution")

    def run(self, sheets: Cube, y: Ints, weights: Floats, late: bool) -> Floats:
        """Fill in what is served unless it is `late`, and return the losses of any labels."""
        return run_fixed_share(self.shares, self.regrets, self.totals, sheets, y, weights, late)

    def tally(self) -> Tally:
        rounds, errors, loss, heaviest, allowance, penalty = self.totals.item()
        bound = heaviest * log(2) + allowance if rounds else log(2 * _SIZE)
        regret = max(self.regrets.tolist())
        return Tally(
            int(errors), loss, regret, "exact", "best_member", None,
            bound + penalty, "regret", "proved", penalty,
        )  # fmt: skip


@kernel
def run_fixed_share(
    shares: Floats,
    regrets: Floats,
    totals: Annotated[Any, TOTALS],
    sheets: Cube,
    y: Ints,
    importance: Floats,
    late: bool,
) -> Floats:
    total, classes = totals[0], sheets.shape[2]
    losses, chances = np.zeros(len(y)), np.zeros(_SIZE)
    for i in range(len(sheets)):
        for k in range(0 if late else classes):
            for member in range(_SIZE):
                chance = (1 - _FLOOR) * sheets[i, MEMBER_ROWS[member], k] + _FLOOR / classes
                sheets[i, SERVED, k] += shares[member] * chance
        if len(y) == 0:
            continue
        label, weight = y[i], importance[i]
        total.rounds += 1
        if weight > total.heaviest:
            for member in range(_SIZE):
                chances[0] = min(chances[0], shares[member]) if member else shares[0]
            total.allowance -= (weight - total.heaviest) * log(chances[0])
            total.heaviest = weight
        if label >= classes:  # every member is charged alike for a class that none knew
            losses[i] = weight * log(total.rounds)
            total.loss += losses[i]
            continue
        losses[i] = -weight * log(min(sheets[i, SERVED, label], 1.0)) + 0.0
        total.loss += losses[i]
        present = evidence = 0.0
        for member in range(_SIZE):
            chance = (1 - _FLOOR) * sheets[i, MEMBER_ROWS[member], label] + _FLOOR / classes
            regrets[member] += losses[i] + weight * log(chance)
            present += shares[member] * chance
            chances[member] = shares[member] * chance ** (weight / total.heaviest)
            evidence += chances[member]
        total.delay_penalty += losses[i] + weight * log(min(present, 1.0))
        switch = 1 / (total.rounds + 1) ** 2
        for member in range(_SIZE):
            shares[member] = (1 - switch) * chances[member] / evidence + switch / _SIZE
    return losses
