"""What choosing by context has earned over giving everyone the best arm.

Each arm is a baseline in the sense of `numerics.gain`: a pull's weight is 1/probability for the arm
that it drew, and 0 for the others. The gain over the best arm is the least of those gains.
"""

from typing import Annotated, Any

import numpy as np

from regretless.learners.stateful import Shape, Slot, Stateful
from regretless.numerics import gain
from regretless.numerics.anytime import RISK
from regretless.numerics.kernels import Ints, Matrix, kernel, record
from regretless.reports.base import Document

# Over an arm's pulls, the sums of these products of the weight w and the reward r. `waiting` and
# `lost` sum w, and their squares w squared, over the pulls with no reward.
ARM = record(
    "w", "wr", "wrr", "ww", "wwr", "wwrr", "waiting", "waiting_squares", "lost", "lost_squares"
)
# The same over all pulls, without weights. first: the number of the first pull that counts.
# origin: rewards are taken from the first, so that rounding cannot hide a small spread.
TOTAL = record("count", "r", "rr", "waiting", "lost", "first", "origin")
Arms = Annotated[Any, ARM]
Total = Annotated[Any, TOTAL]


class ArmGains(Stateful):
    """Counts the pulls with a context that could have drawn any active arm, since the arms
    last changed."""

    arms: Arms
    total: Total

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "arms": Slot((shape.choices,), ARM, optional=True),
            "total": Slot((1,), TOTAL, optional=True),
        }

    def restart(self, first: float) -> None:
        self.arms[:], self.total[:] = 0, 0
        self.total["first"] = first

    def open(self, arm: int, weight: float) -> None:
        _wait(self.arms, self.total, arm, weight, 1.0)

    def close(self, number: float, arm: int, weight: float, reward: float | None) -> None:
        if number >= self.total.item()[5]:
            _close(self.arms, self.total, arm, weight, np.nan if reward is None else reward)

    def over_best(self, active: Ints, limits: Matrix) -> Document | None:
        """The gain for each pull over the best of these arms, given their `limits`."""
        if not len(pulled := self.arms[active[self.arms["w"][active] > 0]]):
            return None
        (count, rewards, *_), (lower, upper) = self.total.item(), limits[active].min(0).tolist()
        value = rewards / count - float((pulled["wr"] / pulled["w"]).max())  # self-normalised
        return {"value": min(max(value, lower), upper), "interval": [lower, upper]}

    def limits(self, low: float, high: float, most_weight: float, *, in_order: bool) -> Matrix:
        """On the gain for each pull over each arm. With 95%, all hold at all times."""
        count, rewards, squares, waiting, lost, _, origin = self.total.item()
        if not count:
            return np.tile([low - high, high - low], (len(self.arms), 1))
        overtaken, span = 0.0 if in_order else 1.0, float(high - low)
        unanswered, limits = lost + overtaken * waiting, []
        for arm in self.arms:
            moments = gain.Moments(
                count=count,
                rewards=rewards,
                excess=count - arm["w"],
                terms=rewards - arm["wr"],
                excess_squared=count - 2 * arm["w"] + arm["ww"],
                crossed=rewards - 2 * arm["wr"] + arm["wwr"],
                terms_squared=squares - 2 * arm["wrr"] + arm["wwrr"],
            )
            unknown = gain.Unknown(
                rounds=unanswered,
                over=abs(arm["lost"] + overtaken * arm["waiting"]),
                under=unanswered,
                squares=unanswered + abs(arm["lost_squares"] + overtaken * arm["waiting_squares"]),
            )
            limits.append(
                gain.total_gain(
                    moments,
                    unknown,
                    low=low - origin,
                    span=span,
                    slots=1.0,
                    most_excess=most_weight - 1,
                    risk=RISK / 2 / len(self.arms),
                )
            )
        return np.asarray((np.array(limits) / (count + unanswered)).clip(-span, span))

    def restored(self) -> None:
        counts = self.total[["count", "rr", "lost", "first"]].item()
        if (
            min(counts) < 0
            or (self.arms["w"] < 0).any()
            or (self.arms["w"].any() and not counts[0])
        ):
            raise ValueError("the report's weighted sums are impossible")


@kernel
def _wait(arms: Arms, total: Total, arm: int, weight: float, sign: float) -> None:
    total[0].waiting = max(total[0].waiting + sign, 0.0)
    arms[arm].waiting += sign * weight
    arms[arm].waiting_squares += sign * weight * weight


@kernel
def _close(arms: Arms, total: Total, arm: int, w: float, reward: float) -> None:
    """A reward of NaN is lost."""
    _wait(arms, total, arm, w, -1.0)
    own, every = arms[arm], total[0]
    if np.isnan(reward):
        every.lost += 1
        own.lost, own.lost_squares = own.lost + w, own.lost_squares + w * w
        return
    if not every.count:
        every.origin = reward
    r = reward - every.origin
    every.count, every.r, every.rr = every.count + 1, every.r + r, every.rr + r * r
    own.w, own.wr, own.wrr = own.w + w, own.wr + w * r, own.wrr + w * r * r
    own.ww, own.wwr, own.wwrr = own.ww + w * w, own.wwr + w * w * r, own.wwrr + (w * r) ** 2
