"""An alarm for scores that have risen: conformal p-values in a Shiryaev-Roberts detector.

Each score is ranked among the earlier ones. While nothing changes, a high rank is as likely as a
low one, so betting on high ranks is a fair game, and the sum of the wealths of bets begun at every
round takes `_ALARM` rounds on average to reach `_ALARM`. A model that improves only loses the bet.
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


class DriftDetector:
    """`centred` measures scores from the first, for those that may vary little and far from 0."""

    def __init__(self, centred: bool) -> None:
        self.centred = centred
        self.alarms: list[int] = []
        self._state = np.zeros(_WEALTH + len(_STAKES))
        self._counts = np.zeros(_BINS)

    def scan(self, scores: Floats, first_round: int) -> None:
        """Take the scores of consecutive rounds, higher being worse."""
        rows = np.empty(len(scores), np.int64)
        raised = _scan(scores, self.centred, self._state, self._counts, rows)
        self.alarms = [*self.alarms, *(rows[:raised] + first_round).tolist()][-MOST_ALARMS:]

    def dump(self) -> Arrays:
        return {
            "drift.state": self._state.copy(),
            "drift.counts": self._counts.copy(),
            "drift.alarms": np.array(self.alarms, np.int64),
        }

    def restore(self, saved: Saved) -> None:
        self._state = take(saved, "drift.state", self._state.shape)
        self._counts = take(saved, "drift.counts", (_BINS,), 0, _MEMORY)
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


@kernel
def _scan(scores: Floats, centred: bool, state: Floats, counts: Floats, rows: Ints) -> int:
    """Put the rows that raise an alarm in `rows`, and return how many there are."""
    raised = 0
    for row in range(len(scores)):
        if centred and state[_SEEN] == 0:
            state[_ORIGIN] = scores[row]
        place = _bin(scores[row], state)
        counts[place] += 1
        state[_SEEN] += 1
        state[_TOP] = max(state[_TOP], place)
        # Half of the ties is the average of breaking them at random, and just as fair.
        above = counts[place] / 2
        for higher in range(place + 1, int(state[_TOP]) + 1):
            above += counts[higher]
        surprise = 1 - 2 * min(1.0, above / state[_SEEN])
        wealth = 0.0
        for k in range(len(_STAKES)):
            state[_WEALTH + k] = (state[_WEALTH + k] + 1) * (1 + _STAKES[k] * surprise)
            wealth += state[_WEALTH + k]
        if wealth >= _ALARM * len(_STAKES):
            rows[raised] = row
            raised += 1
            state[:] = 0
            counts[:] = 0
        elif state[_SEEN] >= _MEMORY:
            state[_SEEN] /= 2
            for k in range(_BINS):
                counts[k] = counts[k] / 2 if counts[k] > 1e-9 else 0.0
    return raised
