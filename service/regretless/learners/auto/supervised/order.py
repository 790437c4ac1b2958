"""Tells when targets come in sorted order, as they do from a file that is sorted by them.

The order of such rows says nothing about the world, so the ensemble then leans on no recency,
teaches its online members on kept rows too, and judges no member by the next row. A classifier
instead withholds a random few of the rows, by giving them a weight of 0, as a validation set.
"""

from math import log
from typing import Annotated, Any

import numpy as np

from regretless.learners.auto.supervised.block import Targets
from regretless.learners.auto.supervised.draws import below
from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.kernels import Floats, Ints, kernel, record

# `returns` counts the changes to a class that had come before, or the turns of a number.
# `evidence` is in nats: how unlikely the latest rounds would be in a random order.
# `holdout` is the share of rows that are withheld.
ORDER = record(
    "rounds", "is_sorted", "clock", "last", "direction", "returns", "evidence", "holdout"
)

_CONVINCED, _MOST_EVIDENCE, _RETURN = 150.0, 200.0, 50.0
_STEP = 2.0  # the evidence in one more step of a number in the same direction
_MOST_HOLDOUT, _HOLDOUT_ROWS = 0.1, 384
_FEWEST_TO_WITHHOLD = 16  # rows of a class; its first few are worth more as examples


class Order(Stateful):
    """Rows count as sorted from the start until the first return, and later on strong evidence.

    counts: the rounds of each class.
    """

    order: Any
    counts: Floats

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"order": Slot((1,), ORDER), "counts": Slot((shape.choices,))}

    def restored(self) -> None:
        if min(self.rounds, self.order["clock"][0], self.counts.min(initial=0)) < 0:
            raise ValueError("a count of rounds is negative")

    @property
    def rounds(self) -> int:
        return int(self.order.item()[0])

    @property
    def has_varied(self) -> bool:
        return bool(np.count_nonzero(self.counts) > 1 or self.order["direction"][0])

    @property
    def has_returned(self) -> bool:
        return bool(self.order["returns"][0])

    def stance(self) -> tuple[int, bool]:
        """The rounds so far, and whether they count as sorted. That changes between blocks only."""
        rounds, is_sorted, *_ = self.order.item()
        return int(rounds), bool(is_sorted)

    def observe(self, targets: Targets, *, may_withhold: bool) -> None:
        """Count these rounds, and set their clocks."""
        observe_order(self.order, self.counts, targets, may_withhold)

    def refit(self, *, may_withhold: bool) -> None:
        order = self.order[0]
        order["is_sorted"] = not order["returns"] or order["evidence"] > _CONVINCED
        share = min(_MOST_HOLDOUT, _HOLDOUT_ROWS / (order["rounds"] - order["clock"] + 1))
        order["holdout"] = share * order["is_sorted"] * may_withhold

    @property
    def holdout(self) -> float:
        return float(self.order.item()[-1])

    def withheld(self, kept: Targets) -> Ints:
        """The positions of the kept examples that are still withheld. The others are let in."""
        (positions,) = np.nonzero(kept["weight"] == 0)
        stays = 1 - 2 * (kept["clock"][positions] % 1) < self.holdout
        kept["weight"][positions[~stays]] = 1
        return np.compress(stays, positions)


@kernel
def observe_order(
    orders: Annotated[Any, ORDER], counts: Floats, targets: Targets, may_withhold: bool
) -> None:
    order = orders[0]
    for target in targets:
        now = target.output if len(counts) else target.value
        gain, returned = 0.0, False
        if len(counts):
            seen = counts[int(now)]
            gain = log(order.rounds / seen) if now == order.last and seen else 0.0
            returned = now != order.last and seen > 0
            counts[int(now)] += 1
        elif order.rounds and now != order.last:
            direction = 1.0 if now > order.last else -1.0
            gain, returned = _STEP, direction == -order.direction
            order.direction = direction
        order.evidence = min(order.evidence + gain, _MOST_EVIDENCE)
        if returned:
            order.returns += 1
            order.evidence = max(order.evidence - _RETURN, 0.0)
        order.rounds += 1
        order.last = now
        order.clock += not order.is_sorted
        target.clock = order.clock + (below(int(order.rounds), 2**20) + 1) / 2**21 * order.is_sorted
        is_spare = may_withhold and len(counts) > 0 and counts[int(now)] > _FEWEST_TO_WITHHOLD
        if is_spare and target.weight == 1 and 1 - 2 * (target.clock % 1) < order.holdout:
            target.weight = 0
