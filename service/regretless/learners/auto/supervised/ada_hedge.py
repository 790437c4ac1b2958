"""The regressor's mixture: AdaHedge (de Rooij, van Erven, Grunwald and Koolen, 2014)."""

from math import exp, log
from typing import Annotated, Any

import numpy as np

from regretless.learners.auto.supervised.sheet import MEMBER_ROWS, SERVED
from regretless.learners.base import Shape, Slot, Stateful, Tally
from regretless.numerics.kernels import Cube, Floats, kernel, record

TOTALS = record("rounds", "error", "loss", "gap", "faded_gap", "delay_penalty")
_SIZE = len(MEMBER_ROWS)
_FADE = 4  # round s counts about (s / t) ** _FADE in round t
_REACH = 32.0  # recent mean errors beyond the forecasts, past which a target is an outlier


class AdaHedge(Stateful):
    """Serves the mean of the members' forecasts, with shares in proportion to exp(-eta L_i).

    The rate is eta = ln N / Q, where Q sums how far the mean's squared error exceeded the mix
    loss. The regret is then at most 2 Q. The L_i are measured on targets with outliers clipped,
    or one wild target would decide the shares for good, and the bound adds the most that this
    has hidden of any member's lead. A late round adds its served loss less the present shares'.

    The L_i and Q fade together, since the first rounds' errors may dwarf all later ones. What
    fades from Q stays in the bound.

    behind: each L_i less the least. regrets: the served loss less each member's.
    hidden: the part of each regret that is due to clipping the targets.
    """

    shares: Floats
    behind: Floats
    regrets: Floats
    hidden: Floats
    totals: Any

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "shares": Slot((_SIZE,), fill=1 / _SIZE),
            **dict.fromkeys(("behind", "regrets", "hidden"), Slot((_SIZE,))),
            "totals": Slot((1,), TOTALS),
        }

    def restored(self) -> None:
        if self.shares.min() < 0 or abs(self.shares.sum() - 1) > 1e-9:
            raise ValueError("the members' shares are not a distribution")
        if min(self.totals[["rounds", "gap"]].item()) < 0 or self.behind.min() != 0:
            raise ValueError("a total is negative or no member leads")

    def run(self, sheets: Cube, y: Floats, clipped: Floats, weights: Floats, late: bool) -> Floats:
        """Fill in what is served unless it is `late`, and return the losses of any targets."""
        state = self.shares, self.behind, self.regrets, self.hidden, self.totals
        return run_ada_hedge(*state, sheets, y, clipped, weights, late)

    def tally(self) -> Tally:
        _, _, loss, gap, faded_gap, penalty = self.totals.item()
        bound = 2 * (gap + faded_gap) + max(0.0, *self.hidden.tolist()) + penalty
        regret = max(self.regrets.tolist())
        return Tally(
            None, loss, regret, "exact", "best_member", None, bound, "regret", "proved", penalty
        )


@kernel
def run_ada_hedge(
    shares: Floats,
    behind: Floats,
    regrets: Floats,
    hidden: Floats,
    totals: Annotated[Any, TOTALS],
    sheets: Cube,
    y: Floats,
    clipped: Floats,
    importance: Floats,
    late: bool,
) -> Floats:
    total, losses, log_size = totals[0], np.zeros(len(y)), log(_SIZE)
    for i in range(len(sheets)):
        mean, low, high = 0.0, np.inf, -np.inf
        for member in range(_SIZE):
            forecast = sheets[i, MEMBER_ROWS[member], 0]
            mean += shares[member] * forecast
            low, high = min(low, forecast), max(high, forecast)
        mean = min(max(mean, low), high)  # rounding may not take it outside the forecasts
        if not late:
            sheets[i, SERVED, 0] = mean
        if len(y) == 0:
            continue
        weight, served = importance[i], sheets[i, SERVED, 0]
        losses[i] = weight * (served - y[i]) ** 2
        total.loss += losses[i]
        penalty = weight * (served - mean) * (served + mean - 2 * y[i])
        total.delay_penalty += penalty
        target = clipped[i]
        if total.error > 0:
            target = min(max(target, low - _REACH * total.error), high + _REACH * total.error)
        total.error += max(1 / (total.rounds + 1), 0.02) * (abs(target - mean) - total.error)
        # Losses are measured from the mean's, as products, which keep small differences exact.
        lead, before, after = np.inf, 0.0, 0.0
        for member in range(_SIZE):
            forecast = sheets[i, MEMBER_ROWS[member], 0]
            excess = weight * (forecast - mean) * (forecast + mean - 2 * target)
            unseen = 2 * weight * (forecast - mean) * (y[i] - target)
            regrets[member] += penalty - excess + unseen
            hidden[member] += unseen
            before += exp(-log_size * behind[member] / total.gap) if behind[member] > 0 else 1.0
            behind[member] += excess
            lead = min(lead, behind[member])
        for member in range(_SIZE):
            behind[member] -= lead
            after += exp(-log_size * behind[member] / total.gap) if behind[member] > 0 else 1.0
        total.gap += max(total.gap * log(after / before) / log_size - lead, 0.0)
        mass = 0.0
        for member in range(_SIZE):
            shares[member] = (
                exp(-log_size * behind[member] / total.gap) if behind[member] > 0 else 1.0
            )
            mass += shares[member]
        total.rounds += 1
        kept = total.rounds / (total.rounds + _FADE)
        for member in range(_SIZE):
            shares[member] /= mass
            behind[member] *= kept
        total.faded_gap += (1 - kept) * total.gap
        total.gap *= kept
    return losses
