"""From raw entries to the terms of the regression: numbers are standardised and softly binned."""

from math import copysign, floor, log1p, sqrt
from typing import Annotated, Any

import numpy as np

from regretless.learners.auto.auto_ranker.table import find, pair, vacancy
from regretless.learners.ranking import CATEGORY, COMPONENT, NUMERAL, Entries
from regretless.numerics.kernels import Matrix, allocating_subroutine, kernel, record, subroutine

# Running moments of one number, as it is and on a log scale that turns linear below `unit`.
SCALE = record(
    "key", "worth", "count", "unit", "least", "mean", "variance", "log_mean", "log_variance"
)
Scales = Annotated[Any, SCALE]

KEY, FIELD, NAME, VALUE, TERM_COLUMNS = range(5)  # the first three are those of its entry
_MEMORY = 4096.0  # values that the moments follow
_CLIP = 4.0  # standard deviations
_LAST_KNOT = 2.0
_BIN = 0.5  # the size of a bin beside a slope: a curve needs more evidence than a line
_SKEWED = 0.4  # variance over the squared mean; a uniform amount has 1/3
_CONSTANT, _BINS = 1.0, 7.0  # the key of the constant, and what tells bins from a slope
_LOG_SPAN = 16.0


@subroutine
def _logged(value: float, unit: float) -> float:
    return copysign(log1p(abs(value) / unit), value) if unit > 0 else 0.0


@subroutine
def _follow(mean: float, variance: float, value: float, count: float) -> tuple[float, float]:
    step = value - mean
    if count > 16 and variance > 0:  # one wild value must not flatten all the rest
        reach = 2 * _CLIP * sqrt(variance)
        step = min(max(step, -reach), reach)
    return mean + step / count, (1 - 1 / count) * (variance + step * step / count)


@kernel
def observe(scales: Scales, entries: Entries, now: float) -> int:
    """Add the numbers among these entries to their scales. Returns how many rows it filled."""
    filled = 0
    for k in range(len(entries)):
        entry = entries[k]
        if entry.kind in (CATEGORY, NUMERAL):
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
        scale.count = min(scale.count + 1, _MEMORY)
        scale.least = min(scale.least, entry.value)
        scale.worth = now + scale.count
        scale.mean, scale.variance = _follow(scale.mean, scale.variance, entry.value, scale.count)
        scale.log_mean, scale.log_variance = _follow(
            scale.log_mean, scale.log_variance, _logged(entry.value, scale.unit), scale.count
        )
    return filled


@subroutine
def _standardised(scale: Any, value: float) -> float:
    """In standard deviations; of the logarithm, for an amount with a long tail."""
    mean, variance = scale.mean, scale.variance
    if variance > _SKEWED * mean * mean and scale.least >= 0:
        mean, variance, value = scale.log_mean, scale.log_variance, _logged(value, scale.unit)
    return min(max((value - mean) / sqrt(variance), -_CLIP), _CLIP) if variance > 0 else 0.0


@subroutine
def _put(terms: Matrix, at: int, key: float, field: float, name: float, value: float) -> int:
    terms[at, KEY], terms[at, FIELD], terms[at, NAME], terms[at, VALUE] = key, field, name, value
    return at + 1


@allocating_subroutine
def expand(scales: Scales, entries: Entries) -> Matrix:
    """The terms of a context or a candidate: the constant first, and vectors' components last.

    A number gives its slope and its share of the two nearest bins; a component gives only a
    slope. A number that has no scale yet gives nothing.
    """
    terms = np.empty((3 * len(entries) + 1, TERM_COLUMNS))
    at = _put(terms, 0, _CONSTANT, _CONSTANT, 0.0, 1.0)
    for k in range(2 * len(entries)):
        entry = entries[k % len(entries)]
        if (entry.kind == COMPONENT) != (k >= len(entries)):
            continue
        key = entry.field if entry.kind == NUMERAL else entry.key
        row = -1 if entry.kind == CATEGORY else find(scales, key)
        if row < 0:
            if entry.kind in (CATEGORY, NUMERAL):
                at = _put(terms, at, entry.key, entry.field, entry.name, entry.share)
            continue
        z = _standardised(scales[row], entry.value)
        name = entry.name if entry.kind == COMPONENT else 0.0
        at = _put(terms, at, key, entry.field, name, z * entry.share)
        if entry.kind != COMPONENT:
            place = min(max(z, -_LAST_KNOT), _LAST_KNOT) + _LAST_KNOT
            knot, bins = float(floor(place)), pair(entry.field, _BINS)
            at = _put(terms, at, pair(key, knot + 1), bins, 0.0, _BIN * (knot + 1 - place))
            if place > knot:
                at = _put(terms, at, pair(key, knot + 2), bins, 0.0, _BIN * (place - knot))
    return terms[:at]
