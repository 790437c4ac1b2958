"""An alarm for scores that have risen: conformal p-values in a Shiryaev-Roberts detector.

Each score is ranked among the earlier ones. While nothing changes, a high rank is as likely as a
low one, so betting on high ranks is a fair game, and the sum of the wealths of bets begun at every
round takes `_ALARM` rounds on average to reach `_ALARM`. A model that improves only loses the bet.

In a time series, bad rounds come in spells, and each says less than an independent one would. The
detector measures how much less, and asks for that many times the evidence.
"""

from math import frexp

import numpy as np

from regretless.numerics.kernels import Floats, Ints, kernel, subroutine
from regretless.reports.arrays import Arrays, Saved, take

MOST_ALARMS = 100

_ALARM = 1e6
_STAKES = (0.1, 0.3, 0.9)
_MEMORY = 8192.0  # counts are halved at this total, or a poor start would mask a later decline

# Scores fall in bins that double in width on either side of the origin. The first score that is
# not at the origin sets the unit, and has this many bins below and above it.
_FINER, _COARSER = 32, 15
_ZERO = _FINER + _COARSER + 1
_BINS = 2 * _ZERO + 1

_SEEN, _ORIGIN, _UNIT, _TOP, _WEALTH = range(5)  # places in the state

# Spells show in how much the sums of neighbouring blocks of rounds differ. That outlasts an alarm.
_BLOCK = 128
_FADE = 1 - _BLOCK / _MEMORY
_MOST_CLUSTERING = 30.0
_ROUNDS, _SUM, _LAST_SUM, _DIFFERENCES, _SQUARES, _FACTOR = range(6)  # places in `spells`


class DriftDetector:
    """`centred` measures scores from the first, for those that may vary little and far from 0."""

    def __init__(self, centred: bool) -> None:
        self.centred = centred
        self.alarms: list[int] = []
        self._state = np.zeros(_WEALTH + len(_STAKES))
        self._counts = np.zeros(_BINS)
        self._spells = np.zeros(_FACTOR + 1)

    def scan(self, scores: Floats, first_round: int) -> None:
        """Take the scores of consecutive rounds, higher being worse."""
        rows = np.empty(len(scores), np.int64)
        raised = _scan(scores, self.centred, self._state, self._counts, self._spells, rows)
        self.alarms = [*self.alarms, *(rows[:raised] + first_round).tolist()][-MOST_ALARMS:]

    def dump(self) -> Arrays:
        return {
            "drift.state": self._state.copy(),
            "drift.counts": self._counts.copy(),
            "drift.spells": self._spells.copy(),
            "drift.alarms": np.array(self.alarms, np.int64),
        }

    def restore(self, saved: Saved) -> None:
        self._state = take(saved, "drift.state", self._state.shape)
        self._counts = take(saved, "drift.counts", (_BINS,), 0, _MEMORY)
        self._spells = take(saved, "drift.spells", self._spells.shape, -(2**53), 2**53)
        alarms = take(saved, "drift.alarms", (None,), 1, 2**53, np.int64)
        self.alarms = alarms[-MOST_ALARMS:].tolist()
        if not (self._state[_SEEN] >= 0 and 0 <= self._state[_TOP] < _BINS):
            raise ValueError("the report's drift detector is impossible")


@subroutine
def _bin(score: float, state: Floats) -> int:
    distance = score - state[_ORIGIN]
    if distance == 0:
        return _ZERO
    if state[_UNIT] == 0:
        state[_UNIT] = abs(distance)
    octave = frexp(distance)[1] - frexp(state[_UNIT])[1]
    steps = 1 + _FINER + max(-_FINER, min(_COARSER, octave))
    return _ZERO + steps if distance > 0 else _ZERO - steps


@subroutine
def _measure_spells(surprise: float, spells: Floats) -> None:
    """The factor is the variance of a block's sum, over what independent rounds would give it."""
    spells[_ROUNDS] += 1
    spells[_SUM] += surprise
    spells[_SQUARES] += surprise * surprise
    if int(spells[_ROUNDS]) % _BLOCK:
        return
    if spells[_ROUNDS] > _BLOCK:
        spells[_DIFFERENCES] += (spells[_SUM] - spells[_LAST_SUM]) ** 2 / 2
        spells[_FACTOR] = spells[_DIFFERENCES] / max(spells[_SQUARES], 1.0)
    spells[_LAST_SUM], spells[_SUM] = spells[_SUM], 0.0
    spells[_DIFFERENCES] *= _FADE
    spells[_SQUARES] *= _FADE


@kernel
def _scan(
    scores: Floats, centred: bool, state: Floats, counts: Floats, spells: Floats, rows: Ints
) -> int:
    """Put the rows that raise an alarm in `rows`, and return how many there are."""
    raised, lowest = 0, _ZERO + 1  # the bins between zero and the lowest above it are empty
    while lowest < _BINS and counts[lowest] == 0:
        lowest += 1
    for row in range(len(scores)):
        if centred and state[_SEEN] == 0:
            state[_ORIGIN] = scores[row]
        place = _bin(scores[row], state)
        counts[place] += 1
        if place > _ZERO:
            lowest = min(lowest, place)
        state[_SEEN] += 1
        state[_TOP] = max(state[_TOP], place)
        # Half of the ties is the average of breaking them at random, and just as fair.
        above = counts[place] / 2
        for higher in range(lowest if place == _ZERO else place + 1, int(state[_TOP]) + 1):
            above += counts[higher]
        surprise = 1 - 2 * min(1.0, above / state[_SEEN])
        wealth = 0.0
        for k in range(len(_STAKES)):
            state[_WEALTH + k] = (state[_WEALTH + k] + 1) * (1 + _STAKES[k] * surprise)
            wealth += state[_WEALTH + k] / len(_STAKES)
        _measure_spells(surprise, spells)
        if wealth >= _ALARM and wealth >= _ALARM ** min(spells[_FACTOR], _MOST_CLUSTERING):
            rows[raised] = row
            raised += 1
            state[:] = 0
            counts[:] = 0
        elif state[_SEEN] >= _MEMORY:
            state[_SEEN] /= 2
            for k in range(_BINS):
                counts[k] = counts[k] / 2 if counts[k] > 1e-9 else 0.0
    return raised
