"""An alarm for scores that have risen: conformal p-values in a Shiryaev-Roberts detector.

Each score is ranked among the earlier ones. While nothing changes, a high rank is as likely as a
low one, so betting on high ranks is a fair game, and the sum of the wealths of bets begun at every
round takes `_ALARM` rounds on average to reach `_ALARM`. A model that improves only loses the bet.

In a time series, bad rounds come in spells, and each says less than an independent one would. The
detector measures how much less, and asks for that many times the evidence.
"""

from math import frexp
from typing import Annotated, Any

import numpy as np

from regretless.learners.stateful import Shape, Slot, Stateful
from regretless.numerics.kernels import Floats, Ints, kernel, record, subroutine

MOST_ALARMS = 100

_ALARM = 1e6
_STAKES = (0.1, 0.3, 0.9)
_MEMORY = 8192.0  # counts are halved at this total, or a poor start would mask a later decline

# Scores fall in bins that double in width on either side of the origin. The first score that is
# not at the origin sets the unit, and has this many bins below and above it.
_FINER, _COARSER = 32, 15
_ZERO = _FINER + _COARSER + 1
_BINS = 2 * _ZERO + 1

BINNING = record("seen", "origin", "unit", "top")  # top is the highest bin in use
Binning = Annotated[Any, BINNING]

# Spells show in how much the sums of neighbouring blocks of rounds differ. That outlasts an alarm.
_BLOCK = 128
_FADE = 1 - _BLOCK / _MEMORY
_MOST_CLUSTERING = 30.0
SPELLS = record("rounds", "total", "last_total", "differences", "squares", "factor")
Spells = Annotated[Any, SPELLS]


class DriftDetector(Stateful):
    """`centred` measures scores from the first, for those that may vary little and far from 0."""

    binning: Binning
    counts: Floats
    wealth: Floats  # for each stake
    spells: Spells
    alarms: Ints  # the rounds of the latest

    def __init__(self, centred: bool) -> None:
        super().__init__()
        self.centred = centred
        self.grow(Shape())

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "binning": Slot((1,), BINNING),
            "counts": Slot((_BINS,)),
            "wealth": Slot((len(_STAKES),)),
            "spells": Slot((1,), SPELLS),
            "alarms": Slot((MOST_ALARMS,), np.int64, grows=True),
        }

    def scan(self, scores: Floats, first_round: int) -> None:
        """Take the scores of consecutive rounds, higher being worse."""
        rows = np.empty(len(scores), np.int64)
        arrays = self.binning, self.counts, self.wealth, self.spells
        if raised := _scan(scores, self.centred, *arrays, rows):
            latest = np.append(self.alarms, rows[:raised] + first_round)[-MOST_ALARMS:]
            self.extend("alarms", len(latest))
            self.alarms[:] = latest

    def rebase(self, scores: Floats) -> None:
        """Begin again with these as the earlier scores, which raise no alarm."""
        for array in (self.binning, self.counts, self.wealth, self.spells):
            array[:] = 0
        rows = np.empty(len(scores), np.int64)
        _scan(scores, self.centred, self.binning, self.counts, self.wealth, self.spells, rows)

    def restored(self) -> None:
        seen, _, _, top = self.binning.item()
        if not (
            seen >= 0
            and 0 <= top < _BINS
            and 0 <= self.counts.min() <= self.counts.max() <= _MEMORY
            and max(map(abs, self.spells.item())) <= 2**53
            and ((self.alarms >= 1) & (self.alarms <= 2**53)).all()
        ):
            raise ValueError("the report's drift detector is impossible")


@subroutine
def _bin(score: float, bins: Any) -> int:
    distance = score - bins.origin
    if distance == 0:
        return _ZERO
    if bins.unit == 0:
        bins.unit = abs(distance)
    octave = frexp(distance)[1] - frexp(bins.unit)[1]
    steps = 1 + _FINER + max(-_FINER, min(_COARSER, octave))
    return _ZERO + steps if distance > 0 else _ZERO - steps


@subroutine
def _measure_spells(surprise: float, spell: Any) -> None:
    """The factor is the variance of a block's sum, over what independent rounds would give it."""
    spell.rounds += 1
    spell.total += surprise
    spell.squares += surprise * surprise
    if int(spell.rounds) % _BLOCK:
        return
    if spell.rounds > _BLOCK:
        spell.differences += (spell.total - spell.last_total) ** 2 / 2
        spell.factor = spell.differences / max(spell.squares, 1.0)
    spell.last_total, spell.total = spell.total, 0.0
    spell.differences *= _FADE
    spell.squares *= _FADE


@kernel
def _scan(
    scores: Floats,
    centred: bool,
    binning: Binning,
    counts: Floats,
    wealth: Floats,
    spells: Spells,
    rows: Ints,
) -> int:
    """Put the rows that raise an alarm in `rows`, and return how many there are."""
    bins, spell = binning[0], spells[0]
    raised, lowest = 0, _ZERO + 1  # the bins between zero and the lowest above it are empty
    while lowest < _BINS and counts[lowest] == 0:
        lowest += 1
    for row in range(len(scores)):
        if centred and bins.seen == 0:
            bins.origin = scores[row]
        place = _bin(scores[row], bins)
        counts[place] += 1
        if place > _ZERO:
            lowest = min(lowest, place)
        bins.seen += 1
        bins.top = max(bins.top, place)
        # Half of the ties is the average of breaking them at random, and just as fair.
        above = counts[place] / 2
        for higher in range(lowest if place == _ZERO else place + 1, int(bins.top) + 1):
            above += counts[higher]
        surprise = 1 - 2 * min(1.0, above / bins.seen)
        mean = 0.0
        for k in range(len(_STAKES)):
            wealth[k] = (wealth[k] + 1) * (1 + _STAKES[k] * surprise)
            mean += wealth[k] / len(_STAKES)
        _measure_spells(surprise, spell)
        if mean >= _ALARM and mean >= _ALARM ** min(spell.factor, _MOST_CLUSTERING):
            rows[raised] = row
            raised += 1
            bins.seen = bins.origin = bins.unit = bins.top = 0.0
            wealth[:] = 0
            counts[:] = 0
        elif bins.seen >= _MEMORY:
            bins.seen /= 2
            for k in range(_BINS):
                counts[k] = counts[k] / 2 if counts[k] > 1e-9 else 0.0
    return raised
