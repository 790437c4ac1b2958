"""The range of a regressor's targets, which holds both outliers and wild forecasts in check."""

from typing import Annotated, Any

import numpy as np

from regretless.learners.auto.supervised.window import VALUE, Window
from regretless.learners.base import Shape, Slot, Stateful
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import Floats, Matrix, kernel, record

RANGE = record("rounds", "low", "high", "floor", "ceiling")
_TRUSTED = 20  # the first targets are taken as they come


class TargetRange(Stateful):
    """The lowest and highest target in the window, and from them the limits of a forecast.

    A forecast may leave that range by its width, but not cross 0 if no target has. A target is
    learned as if it were within twice the width, so a true change of level takes a few rounds.
    """

    range: Any

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"range": Slot((1,), RANGE)}

    def of_forecasts(self) -> tuple[float, float]:
        return self.range.item()[3:]  # type: ignore[no-any-return]

    def observe(self, y: Floats) -> tuple[Floats, Matrix]:
        """The targets to learn, and the limits of the forecast that came before each."""
        return observe_targets(self.range, y)

    def refit(self, window: Window) -> None:
        values = window.targets[:, VALUE]
        self.range["low"], self.range["high"] = values.min(), values.max()


@kernel
def observe_targets(ranges: Annotated[Any, RANGE], y: Floats) -> tuple[Floats, Matrix]:
    seen, clipped, limits = ranges[0], np.zeros(len(y)), np.zeros((len(y), 2))
    for i in range(len(y)):
        limits[i, 0], limits[i, 1] = seen.floor, seen.ceiling
        target, width = y[i], seen.high - seen.low
        if seen.rounds == 0:
            seen.low = seen.high = target
        elif seen.rounds >= _TRUSTED and width > 0:
            target = min(max(target, seen.low - 2 * width), seen.high + 2 * width)
        seen.rounds += 1
        clipped[i], seen.low, seen.high = target, min(seen.low, target), max(seen.high, target)
        width = seen.high - seen.low
        seen.floor = max(seen.low - width, 0.0 if seen.low >= 0 else -MAX_MAGNITUDE)
        seen.ceiling = min(seen.high + width, 0.0 if seen.high <= 0 else MAX_MAGNITUDE)
    return clipped, limits
