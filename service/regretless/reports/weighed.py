"""What pulls that were made elsewhere, or decided by their context, say of each arm's mean.

These may have shown an arm to the visitors who suit it, so a pull is weighed in inverse proportion
to its probability, and counts for nothing without one. The arm's least likely pull counts as a
whole one and the others as fractions, so the intervals for plain pulls still hold.
"""

from typing import Annotated, Any

import numpy as np

from regretless.learners.stateful import Shape, Slot, Stateful
from regretless.numerics.kernels import Cube, Matrix, kernel, record

CHANCES = record("least", "most")
Chances = Annotated[Any, CHANCES]
_RAREST = 1e-30


class WeighedPulls(Stateful):
    """Rewards are given as distances from the report's first."""

    sums: Cube  # by arm, plain and then weighted: the count, total and squares
    chances: Chances

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "sums": Slot((shape.choices, 2, 3), grows=True, optional=True),
            "chances": Slot((shape.choices,), CHANCES, grows=True, optional=True),
        }

    def add(self, arm: int, reward: float, probability: float | None, floor: float = 1.0) -> None:
        """`floor` is the least probability that any context could have given the arm, if known."""
        if arm >= len(self.sums):
            self.extend("sums", self.shape.choices)
            self.extend("chances", self.shape.choices)
        _add(self.sums, self.chances, arm, reward, probability or 1.0, floor)

    @property
    def unrandomised(self) -> bool:
        """Whether any came without a probability, or was certain."""
        return bool(self.chances["most"].max(initial=0) == 1)

    def uneven(self, arms: int) -> Any:
        """For each arm, whether some of its pulls were randomised and others more likely."""
        least, most = self.chances["least"], self.chances["most"]
        return np.pad((least > 0) & (least < most), (0, arms - len(least)))

    def reweighed(self, sums: Matrix) -> Matrix:
        """Rows of the arms' counts, totals and squares, with these pulls weighed."""
        own, (plain, weighted) = sums.copy(), self.sums.transpose(1, 2, 0)
        known = own[:, : len(self.sums)]
        known -= plain
        known *= known[0] > 0  # clear what rounding has left
        known += weighted * self.chances["least"]
        return own

    def restored(self) -> None:
        chances = self.chances.view(float)
        fits = len(self.sums) == len(self.chances) and (self.sums[:, :, ::2] >= 0).all()
        if not (fits and ((chances >= 0) & (chances <= 1)).all()):
            raise ValueError("the report's sums of weighed pulls are impossible")


@kernel
def _add(
    sums: Cube, chances: Chances, arm: int, reward: float, probability: float, floor: float
) -> None:
    seen, probability, weight = chances[arm], max(probability, _RAREST), 0.0
    seen.most = max(seen.most, probability)
    if probability < 1:
        weight, least = 1 / probability, max(min(probability, floor), _RAREST)
        seen.least = min(seen.least, least) if seen.least else least
    for power, term in enumerate((1.0, reward, reward * reward)):
        sums[arm, 0, power] += term
        sums[arm, 1, power] += weight * term
