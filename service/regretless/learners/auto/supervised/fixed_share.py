"""The classifier's mixture: fixed share (Herbster and Warmuth, 1998) on the members' log losses."""

from math import log
from typing import Annotated, Any, NamedTuple

import numpy as np

from regretless.learners.auto.supervised.block import Judgement
from regretless.learners.auto.supervised.signals import AGED_STACK, MEMBER_SIGNALS, REMOTE, SERVED
from regretless.learners.base import Shape, Slot, Stateful, Tally
from regretless.numerics.bundles import bundle
from regretless.numerics.kernels import Cube, Floats, Matrix, kernel, record, subroutine

TOTALS = record("rounds", "errors", "loss", "heaviest", "allowance", "delay_penalty")
_SIZE = len(MEMBER_SIGNALS)
_FLOOR = 1e-6  # of each member's probability, spread evenly, so that no loss is infinite


@bundle
class Mixture(NamedTuple):
    shares: Floats
    regrets: Floats
    hidden: Floats
    totals: Annotated[Any, TOTALS]


class FixedShare(Stateful):
    """Serves p = sum w_i p_i. After label t, with a = 1/(t+1)^2, w_i becomes
    (1 - a) w_i p_i(y) / p(y) + a/N, which keeps the regret under ln 2N on any stream.

    A round of weight c, where C is the largest so far, raises each p_i(y) to the power c/C.
    The bound is then C ln 2 plus an allowance: each rise of C times the largest -ln w_i then.
    A late round adds its served loss less that of the present shares on the served forecasts.

    The shares learn from capped weights, and the bound adds the most that this has hidden of any
    member's lead. A round that is not judged, or is remote, serves the stack, and adds to the
    loss alone.

    regrets: the served loss less each member's. hidden: the part of each that is due to the cap.
    """

    shares: Floats
    regrets: Floats
    hidden: Floats
    totals: Any

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "shares": Slot((_SIZE,), fill=1 / _SIZE),
            **dict.fromkeys(("regrets", "hidden"), Slot((_SIZE,))),
            "totals": Slot((1,), TOTALS),
        }

    def restored(self) -> None:
        if self.shares.min() <= 0 or abs(self.shares.sum() - 1) > 1e-9:
            raise ValueError("the members' shares are not a distribution")

    def run(self, forecasts: Cube, lesson: Judgement) -> Floats:
        """Write what is served unless it is late, and return the losses of any labels."""
        mixture = Mixture(self.shares, self.regrets, self.hidden, self.totals)
        return run_fixed_share(mixture, forecasts, lesson)

    def resume(self, tally: Tally, rounds: int) -> None:
        """Go on from another mixture's tally. Each member is then counted as having made the
        losses of that one's best, and the next round adds the cost of starting again."""
        penalty = tally.delay_penalty or 0.0
        allowance = ((tally.bound or 0.0) - penalty) * (rounds > 0)
        self.totals[0] = rounds, tally.model_errors, tally.loss, 0.0, allowance, penalty
        self.regrets[:], self.hidden[:] = tally.regret, 0.0
        self.shares[:] = 0.99 * self.shares + 0.01 / _SIZE

    def tally(self) -> Tally:
        _, errors, loss, heaviest, allowance, penalty = self.totals.item()
        bound = heaviest * log(2) + allowance if allowance else log(2 * _SIZE)
        return Tally(
            model_errors=int(errors),
            loss=loss,
            regret=max(self.regrets.tolist()),
            regret_kind="exact",
            regret_against="best_member",
            bound=bound + max(0.0, *self.hidden.tolist()) + penalty,
            bound_on="regret",
            bound_status="proved",
            delay_penalty=penalty,
        )


@subroutine
def _probability(forecast: Matrix, signal: int, k: int) -> float:
    return float((1 - _FLOOR) * forecast[signal, k] + _FLOOR / forecast.shape[1])


@kernel
def run_fixed_share(mixture: Mixture, forecasts: Cube, lesson: Judgement) -> Floats:
    shares, total, classes = mixture.shares, mixture.totals[0], forecasts.shape[2]
    losses, evidence = np.zeros(len(lesson.targets)), np.zeros(_SIZE)
    for i, forecast in enumerate(forecasts):
        is_judged = lesson.is_judged and classes > 0 and not forecast[REMOTE, 0]
        for k in range(0 if lesson.is_late else classes):
            forecast[SERVED, k] = 0.0
            for member, signal in enumerate(MEMBER_SIGNALS):
                share = shares[member] if is_judged else signal == AGED_STACK
                forecast[SERVED, k] += share * _probability(forecast, signal, k)
        if not len(losses):
            continue
        label, capped, weight = (
            int(lesson.targets[i].output),
            lesson.targets[i].weight,
            lesson.weights[i],
        )
        total.rounds += 1
        # Every member is charged alike for a class that none knew.
        loss = (
            log(total.rounds) if label >= classes else 0.0 - log(min(forecast[SERVED, label], 1.0))
        )
        losses[i] = weight * loss
        total.loss += losses[i]
        if label >= classes or not is_judged:
            continue
        if capped > total.heaviest:
            least = 1.0
            for share in shares:
                least = min(least, share)
            total.allowance -= (capped - total.heaviest) * log(least)
            total.heaviest = capped
        present = mass = 0.0
        for member, signal in enumerate(MEMBER_SIGNALS):
            present += shares[member] * _probability(forecast, signal, label)
        total.delay_penalty += weight * (loss + log(min(present, 1.0)))
        for member, signal in enumerate(MEMBER_SIGNALS):
            probability = _probability(forecast, signal, label)
            mixture.regrets[member] += weight * (loss + log(probability))
            mixture.hidden[member] += (weight - capped) * log(probability / present)
            evidence[member] = shares[member] * probability ** (capped / total.heaviest)
            mass += evidence[member]
        switch = 1 / (total.rounds + 1) ** 2
        for member in range(_SIZE):
            shares[member] = (1 - switch) * evidence[member] / mass + switch / _SIZE
    return losses
