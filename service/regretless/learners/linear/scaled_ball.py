"""Weights inside a ball, kept as `factor * unscaled` so that shrinking them all is one product.

The sum of past iterates is kept the same way, as `past + factor_sum * unscaled`. A small factor
costs that sum its accuracy, so a step that would take the factor under 1e-4 first folds it in.
A fold visits only the columns in `live`, and some eighty folds take an untouched column to zero
and off that list, so steps cost their non-zeros, amortised, however hard they shrink.

Only a step may fold. If a read did, the bits would depend on when somebody looked.
"""

from math import sqrt
from typing import Annotated, Any

import numba
import numpy as np
from numpy.typing import NDArray

from regretless.learners.base import Slot
from regretless.numerics.kernels import Columns, Floats, record, subroutine

# `fill` is |w|^2 over the squared radius. Every field starts at 0, which is a valid w = 0.
SCALE = record("factor", "factor_sum", "fill", "live_count")
Scale = Annotated[Any, SCALE]
Flags = Annotated[NDArray[np.uint8], numba.uint8[::1]]

_SMALLEST_FACTOR = 1e-4


def ball_layout(width: int) -> dict[str, Slot]:
    return {
        "live": Slot((width,), np.int32),
        "is_live": Slot((width,), np.uint8),
        "scale": Slot((1,), SCALE),
    }


def check_ball(live: Columns, is_live: Flags, scale: Scale) -> None:
    """Raise `ValueError` for a restored state that no steps could have made."""
    factor, factor_sum, fill, live_count = scale.item()
    if not (0 <= factor <= 1 and factor_sum >= 0 and 0 <= fill <= 1):
        raise ValueError("the weights' scale is out of range")
    flagged = np.flatnonzero(is_live)
    if live_count != len(flagged) or not np.array_equal(np.sort(live[: len(flagged)]), flagged):
        raise ValueError("the list of non-zero weights disagrees with their flags")


@subroutine
def project_step(scale: Scale, keep: float, stride: float, overlap: float, radius: float) -> float:
    """The factor that takes `keep * w + step` back into the ball; also updates `fill`.

    `stride` is |step| and `overlap` is w.step.
    """
    unit = max(stride, radius)  # squares in this unit cannot overflow
    kept = keep * radius / unit
    squared = kept * kept * scale[0].fill + 2 * keep * overlap / unit / unit + (stride / unit) ** 2
    reach = sqrt(max(0.0, squared)) * unit / radius
    scale[0].fill = min(1.0, reach) ** 2
    return 1.0 / max(1.0, reach)


@subroutine
def shrink_and_add(
    unscaled: Floats,
    past: Floats,
    live: Columns,
    is_live: Flags,
    scale: Scale,
    keep: float,
    rate: float,
    indices: Columns,
    values: Floats,
) -> None:
    """Set w to `keep * w + rate * x`. `past` is empty where no average is wanted."""
    now = scale[0]
    now.factor *= keep
    if now.factor < _SMALLEST_FACTOR:
        _fold(unscaled, past, live, is_live, scale)
    if rate == 0:
        return
    rate /= now.factor
    for k in range(len(indices)):
        column, change = indices[k], rate * values[k]
        unscaled[column] += change
        if len(past):
            past[column] -= now.factor_sum * change
        if not is_live[column]:
            is_live[column] = 1
            live[int(now.live_count)] = column
            now.live_count += 1


@subroutine
def _fold(unscaled: Floats, past: Floats, live: Columns, is_live: Flags, scale: Scale) -> None:
    now = scale[0]
    count = 0
    for k in range(int(now.live_count)):
        column = live[k]
        if len(past):
            past[column] += now.factor_sum * unscaled[column]
        unscaled[column] *= now.factor
        if unscaled[column] == 0:
            is_live[column] = 0
        else:
            live[count] = column
            count += 1
    now.factor, now.factor_sum, now.live_count = 1.0, 0.0, count
