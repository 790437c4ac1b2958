"""How often each candidate is on offer.

Whatever draws up the shortlist offers popular items more, so this says something of an item long
before it has been shown. It is a rate, since a count would only tell the old from the new.
"""

from math import log
from typing import Annotated, Any

import numpy as np

from regretless.learners.auto.auto_ranker.table import find, make_room, vacancy
from regretless.learners.ranking import Entries, Offer
from regretless.learners.stateful import Shape, Slot, Stateful
from regretless.numerics.kernels import Floats, Ints, kernel, record

OFFERED = record("key", "worth", "count", "since")  # since: the offers before its first
CLOCK = record("offers", "held")
Offered = Annotated[Any, OFFERED]

_MOST_CANDIDATES = 2**16
_WORTH = 100.0  # how many offers longer a candidate is kept for each of its own


class Exposure(Stateful):
    """Knows a candidate by its first entry, which is its id."""

    offered: Offered
    clock: Annotated[Any, CLOCK]

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "offered": Slot((_MOST_CANDIDATES,), OFFERED, grows=True, optional=True),
            "clock": Slot((1,), CLOCK, optional=True),
        }

    def relative(self, offer: Offer) -> Floats:
        """The logarithm of each candidate's rate, less their mean; 0 for one that is new."""
        return _relative(self.offered, offer.entries, _starts(offer), self.clock.item()[0])

    def observe(self, offer: Offer) -> None:
        if len(starts := _starts(offer)) > 1:  # a lone candidate was chosen, and not just offered
            offers, held = self.clock.item()
            make_room(self, "offered", held + len(starts))
            self.clock[0] = offers + 1, held + _count(self.offered, offer.entries, starts, offers)

    def restored(self) -> None:
        (offers, held), known = self.clock.item(), self.offered[self.offered["key"] != 0]
        counted = (known["count"] >= 1) & (known["since"] >= 0) & (known["since"] < offers)
        if len(self.offered).bit_count() > 1 or min(offers, held) < 0 or not counted.all():
            raise ValueError("the counts of offers are impossible")


def _starts(offer: Offer) -> Ints:
    return offer.ends[offer.contexts : -1]


@kernel
def _count(offered: Offered, entries: Entries, starts: Ints, now: float) -> int:
    """Returns how many free rows it filled."""
    filled = 0
    for k in range(len(starts)):
        key = entries[starts[k]].key
        row = find(offered, key)
        if row < 0:
            row = vacancy(offered, key)
            filled += offered[row].key == 0
            offered[row].key, offered[row].count, offered[row].since = key, 0.0, now
        offered[row].count += 1
        offered[row].worth = now + _WORTH * min(offered[row].count, _WORTH)
    return filled


@kernel
def _relative(offered: Offered, entries: Entries, starts: Ints, now: float) -> Floats:
    rates, total, known = np.zeros(len(starts)), 0.0, 0
    for k in range(len(starts)):
        row = find(offered, entries[starts[k]].key)
        rates[k] = log(offered[row].count / (now - offered[row].since)) if row >= 0 else np.nan
        if row >= 0:
            total, known = total + rates[k], known + 1
    for k in range(len(starts)):
        rates[k] = 0.0 if np.isnan(rates[k]) else rates[k] - total / known
    return rates
