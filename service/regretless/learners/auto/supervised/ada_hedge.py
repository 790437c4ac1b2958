"""The regressor's mixture: AdaHedge (de Rooij, van Erven, Grunwald and Koolen, 2014)."""

from math import exp, log
from typing import Annotated, Any, NamedTuple

import numpy as np

from regretless.learners.auto.supervised.block import Judgement
from regretless.learners.auto.supervised.signals import (
    AGED_STACK,
    ERROR,
    MEMBER_SIGNALS,
    OFFSET,
    REMOTE,
    SERVED,
)
from regretless.learners.auto.supervised.value_stack import limited
from regretless.learners.base import Shape, Slot, Stateful, Tally
from regretless.numerics.bundles import bundle
from regretless.numerics.kernels import Cube, Floats, Matrix, kernel, record, subroutine

TOTALS = record("rounds", "loss", "gap", "faded_gap", "delay_penalty")
# The fading mean of the expected `error`, and in units of that the `mean` error before the offset.
BIAS = record("error", "mean")
_SIZE = len(MEMBER_SIGNALS)
_BIAS_ROUNDS, _MOST_UNITS = 300.0, 100.0
_REACH = 3.0  # expected errors, by which a member may differ from the stack
_FADE = 4  # round s counts about (s / t) ** _FADE in round t


@bundle
class Mixture(NamedTuple):
    shares: Floats
    behind: Floats
    regrets: Floats
    hidden: Floats
    totals: Annotated[Any, TOTALS]
    bias: Annotated[Any, BIAS]


class AdaHedge(Stateful):
    """Serves the mean of the members' forecasts, with shares in proportion to exp(-eta L_i).

    The rate is eta = ln N / Q, where Q sums how far the mean's squared error exceeded the mix
    loss. The regret is then at most 2 Q. The L_i are measured on clipped targets and weights,
    or one wild round would decide the shares for good, and the bound adds the most that this
    has hidden of any member's lead. A late round adds its served loss less the present shares'.
    A round that is not judged, or is remote, serves the stack, and adds to the loss alone.

    Every member is offset by the recent mean error, so that forecasts add up to the targets.

    The L_i and Q fade together, since the first rounds' errors may dwarf all later ones. What
    fades from Q stays in the bound.

    behind: each L_i less the least. regrets: the served loss less each member's.
    hidden: the part of each regret that is due to that clipping.
    """

    shares: Floats
    behind: Floats
    regrets: Floats
    hidden: Floats
    totals: Any
    bias: Any

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "shares": Slot((_SIZE,), fill=1 / _SIZE),
            **dict.fromkeys(("behind", "regrets", "hidden"), Slot((_SIZE,))),
            "totals": Slot((1,), TOTALS),
            "bias": Slot((1,), BIAS),
        }

    def restored(self) -> None:
        if self.shares.min() < 0 or abs(self.shares.sum() - 1) > 1e-9:
            raise ValueError("the members' shares are not a distribution")
        if min(self.totals[["rounds", "gap"]].item()) < 0 or self.behind.min() != 0:
            raise ValueError("a total is negative or no member leads")

    def run(self, forecasts: Cube, lesson: Judgement) -> Floats:
        """Write what is served unless it is late, and return the losses of any targets."""
        mixture = Mixture(
            self.shares, self.behind, self.regrets, self.hidden, self.totals, self.bias
        )
        return run_ada_hedge(mixture, forecasts, lesson)

    def resume(self, tally: Tally, rounds: int) -> None:
        """Go on from another mixture's tally. Each member is then counted as having made the
        losses of that one's best. The bound holds whatever shares the next round is served by."""
        penalty = tally.delay_penalty or 0.0
        self.totals[0] = 0, tally.loss, 0.0, ((tally.bound or 0.0) - penalty) / 2, penalty
        self.regrets[:], self.hidden[:], self.behind[:] = tally.regret, 0.0, 0.0

    def tally(self) -> Tally:
        _, loss, gap, faded_gap, penalty = self.totals.item()
        return Tally(
            loss=loss,
            regret=max(self.regrets.tolist()),
            regret_kind="exact",
            regret_against="best_member",
            bound=2 * (gap + faded_gap) + max(0.0, *self.hidden.tolist()) + penalty,
            bound_on="regret",
            bound_status="proved",
            delay_penalty=penalty,
        )


@subroutine
def _member(forecast: Matrix, signal: int) -> float:
    """A member's forecast, held near the stack's. One that is good on large series may then have
    a share, and still not swamp the small ones."""
    centre, reach = forecast[AGED_STACK, 0], _REACH * forecast[ERROR, 0]
    near = min(max(forecast[signal, 0], centre - reach), centre + reach)
    return limited(near + forecast[OFFSET, 0], forecast)


@subroutine
def _mass(behind: float, gap: float) -> float:
    """A member's share before they are normalised. The leader's is 1, also while Q is 0."""
    return exp(-log(_SIZE) * behind / gap) if behind > 0 else 1.0


@kernel
def run_ada_hedge(mixture: Mixture, forecasts: Cube, lesson: Judgement) -> Floats:
    shares, behind, total = mixture.shares, mixture.behind, mixture.totals[0]
    losses, bias = np.zeros(len(lesson.targets)), mixture.bias[0]
    for i, forecast in enumerate(forecasts):
        is_judged = lesson.is_judged and not forecast[REMOTE, 0]
        if is_judged and not lesson.is_late:
            forecast[OFFSET, 0] = bias.mean * forecast[ERROR, 0]
        mean, low, high = 0.0, np.inf, -np.inf
        for member, signal in enumerate(MEMBER_SIGNALS):
            mean += shares[member] * _member(forecast, signal)
            low, high = min(low, _member(forecast, signal)), max(high, _member(forecast, signal))
        mean = min(max(mean, low), high)  # rounding may not take it outside the forecasts
        if not lesson.is_late:
            forecast[SERVED, 0] = mean if is_judged else forecast[AGED_STACK, 0]
        if not len(losses):
            continue
        target, y, weight, served = (
            lesson.targets[i],
            lesson.y[i],
            lesson.weights[i],
            forecast[SERVED, 0],
        )
        losses[i] = weight * (served - y) ** 2
        total.loss += losses[i]
        if not is_judged:
            continue
        miss = target.value - served + forecast[OFFSET, 0]
        share = min(target.weight / _BIAS_ROUNDS, 0.01)
        bias.error += max(2 / (total.rounds + 2), 0.02) * (forecast[ERROR, 0] - bias.error)
        units = min(max(miss / bias.error, -_MOST_UNITS), _MOST_UNITS) if bias.error else 0.0
        bias.mean += share * (units - bias.mean)
        # Differences of losses are taken as products, which keep small ones exact.
        penalty = weight * (served - mean) * (served + mean - 2 * y)
        total.delay_penalty += penalty
        lead, before, after = np.inf, 0.0, 0.0
        for member, signal in enumerate(MEMBER_SIGNALS):
            own = _member(forecast, signal)
            excess = weight * (own - mean) * (own + mean - 2 * y)
            seen = target.weight * (own - mean) * (own + mean - 2 * target.value)
            mixture.regrets[member] += penalty - excess
            mixture.hidden[member] += seen - excess
            before += _mass(behind[member], total.gap)
            behind[member] += seen
            lead = min(lead, behind[member])
        for member in range(_SIZE):
            behind[member] -= lead
            after += _mass(behind[member], total.gap)
        total.gap += max(total.gap * log(after / before) / log(_SIZE) - lead, 0.0)
        mass = 0.0
        for member in range(_SIZE):
            shares[member] = _mass(behind[member], total.gap)
            mass += shares[member]
        total.rounds += 1
        kept = total.rounds / (total.rounds + _FADE)
        for member in range(_SIZE):
            shares[member] /= mass
            behind[member] *= kept
        total.faded_gap += (1 - kept) * total.gap
        total.gap *= kept
    return losses
