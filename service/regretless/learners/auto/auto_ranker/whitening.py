"""What each of a context's numbers says beyond those before it.

The regression takes its weights as independent, so it is slow to learn from the difference of two
numbers that move together. Cholesky whitening hands it those differences as terms of their own.
"""

import numpy as np

from regretless.learners.auto.auto_ranker.scales import MEMORY, Scales, standardised
from regretless.learners.auto.auto_ranker.table import find
from regretless.learners.ranking import COMPONENT, NUMBER, Entries
from regretless.learners.stateful import Shape, Slot, Stateful
from regretless.numerics.kernels import Floats, Matrix, allocating_subroutine, kernel

MOST_NUMBERS = 32
_REFRESH = 64  # rounds
_RIDGE = 0.03  # keeps the noise in a nearly exact relation from being blown up
_EXPLAINED = 0.1  # the share of its variance that the others must explain, or a number is left be
_ABSENT = 0.02  # the mean square below which a number gives up its place


class Whitening(Stateful):
    """Takes no room until a context has had two numbers."""

    keys: Floats  # of the numbers; 0 marks a free place
    moments: Matrix  # their mean products, once standardised
    transform: Matrix  # a row for each; zeros where whitening would change little
    count: Floats

    def layout(self, shape: Shape) -> dict[str, Slot]:
        square = Slot((MOST_NUMBERS, MOST_NUMBERS), grows=True, optional=True)
        return {
            "keys": Slot((MOST_NUMBERS,), grows=True, optional=True),
            "moments": square,
            "transform": square,
            "count": Slot((1,), optional=True),
        }

    def observe(self, scales: Scales, context: Entries) -> None:
        if not len(self.keys):
            if _count_numbers(context) < 2:
                return
            for name in ("keys", "moments", "transform"):
                self.extend(name, MOST_NUMBERS)
        self.count[0] = count = self.count[0] + 1
        _add(self.keys, self.moments, scales, context, 1 / min(count, MEMORY))
        if count % _REFRESH == 0:
            self._refresh()

    def restored(self) -> None:
        lengths = {len(self.keys), len(self.moments), len(self.transform)}
        bounded = (abs(self.moments) <= 100).all() and (abs(self.transform) <= 100).all()
        if lengths not in ({0}, {MOST_NUMBERS}) or self.count[0] < 0 or not bounded:
            raise ValueError("the numbers' correlations are impossible")
        if len(self.keys):
            self._factor()

    def _factor(self) -> Matrix:
        return np.asarray(np.linalg.cholesky(self.moments + _RIDGE * np.eye(MOST_NUMBERS)), float)

    def _refresh(self) -> None:
        absent = self.moments.diagonal() < _ABSENT
        self.keys[absent] = self.moments[absent] = self.moments[:, absent] = 0
        factor = self._factor()
        explained = 1 - factor.diagonal() ** 2 / (self.moments.diagonal() + _RIDGE)
        by_chance = 2 * np.arange(MOST_NUMBERS) / min(self.count[0], MEMORY)
        self.transform[:] = np.linalg.inv(factor) * (explained > _EXPLAINED + by_chance)[:, None]


@kernel
def _count_numbers(context: Entries) -> int:
    count = 0
    for k in range(len(context)):
        count += context[k].kind in (NUMBER, COMPONENT)
    return count


@allocating_subroutine
def numbers_of(keys: Floats, scales: Scales, context: Entries, admit: bool) -> Floats:
    """The standardised number for each key, or 0. With `admit`, new ones take the free places."""
    numbers, left = np.zeros(len(keys)), 2 * len(keys)
    for k in range(len(context)):
        entry = context[k]
        row = find(scales, entry.key) if left and entry.kind in (NUMBER, COMPONENT) else -1
        if row < 0:
            continue
        left, place = left - 1, -1
        for j in range(len(keys)):
            if keys[j] == entry.key or (admit and place < 0 and keys[j] == 0):
                place = j
        if place >= 0:
            keys[place], numbers[place] = entry.key, standardised(scales[row], entry.value)
    return numbers


@kernel
def _add(keys: Floats, moments: Matrix, scales: Scales, context: Entries, rate: float) -> None:
    numbers = numbers_of(keys, scales, context, True)
    for i in range(len(keys)):
        for j in range(len(keys)):
            moments[i, j] += rate * (numbers[i] * numbers[j] - moments[i, j])
