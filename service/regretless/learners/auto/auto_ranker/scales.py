"""Running moments of each number, by which it is standardised."""

from math import copysign, log1p, sqrt
from typing import Annotated, Any

from regretless.learners.auto.auto_ranker.table import find, vacancy
from regretless.learners.ranking import COMPONENT, NUMBER, Entries
from regretless.numerics.kernels import kernel, record, subroutine

# The moments of a number as it is, and on a log scale that turns linear below `unit`.
SCALE = record(
    "key", "worth", "count", "unit", "least", "mean", "variance", "log_mean", "log_variance"
)
Scales = Annotated[Any, SCALE]

MEMORY = 4096.0  # values that running moments follow
_CLIP = 4.0  # standard deviations
_SKEWED = 0.4  # variance over the squared mean; a uniform amount has 1/3
_LOG_SPAN = 16.0


@subroutine
def _logged(value: float, unit: float) -> float:
    return copysign(log1p(abs(value) / unit), value) if unit > 0 else 0.0


@subroutine
def _follow(mean: float, variance: float, value: float, count: float) -> tuple[float, float]:
    """Welford's update, in which one wild value cannot flatten all the rest."""
    step = value - mean
    if count > 16 and variance > 0:
        reach = 2 * _CLIP * sqrt(variance)
        step = min(max(step, -reach), reach)
    return mean + step / count, (1 - 1 / count) * (variance + step * step / count)


@kernel
def observe(scales: Scales, entries: Entries, now: float) -> int:
    """Add the numbers among these entries to their scales. Returns how many rows it filled."""
    filled = 0
    for k in range(len(entries)):
        entry = entries[k]
        if entry.kind not in (NUMBER, COMPONENT):
            continue
        row = find(scales, entry.key)
        if row < 0:
            row = vacancy(scales, entry.key)
            filled += scales[row].key == 0
            scale = scales[row]
            scale.key, scale.count, scale.unit, scale.least = entry.key, 0.0, 0.0, 0.0
            scale.mean = scale.variance = scale.log_mean = scale.log_variance = 0.0
        scale = scales[row]
        if scale.unit == 0 and entry.value != 0:
            scale.unit = min(1.0, max(abs(entry.value) / _LOG_SPAN, 1e-30))
        scale.count = min(scale.count + 1, MEMORY)
        scale.least = min(scale.least, entry.value)
        scale.worth = now + scale.count
        scale.mean, scale.variance = _follow(scale.mean, scale.variance, entry.value, scale.count)
        scale.log_mean, scale.log_variance = _follow(
            scale.log_mean, scale.log_variance, _logged(entry.value, scale.unit), scale.count
        )
    return filled


@subroutine
def standardised(scale: Any, value: float) -> float:
    """In standard deviations; of the logarithm, for an amount with a long tail."""
    mean, variance = scale.mean, scale.variance
    if variance > _SKEWED * mean * mean and scale.least >= 0:
        mean, variance, value = scale.log_mean, scale.log_variance, _logged(value, scale.unit)
    return min(max((value - mean) / sqrt(variance), -_CLIP), _CLIP) if variance > 0 else 0.0
