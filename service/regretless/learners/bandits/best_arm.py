"""The chance that each of several independent Beta draws is the largest, by quadrature.

Draw j wins with probability the integral of f_j times every other F_i. In z = logit(x) each
density is smooth and log-concave whatever its counts. The integral runs downwards, in
Gauss-Legendre panels no wider than the sharpest density that they touch, and the same nodes give
each F_i. It ends where the largest draw can no longer lie.
"""

from math import exp, inf, lgamma, log, log1p, pi, sqrt

import numpy as np
from numpy.polynomial import legendre

from regretless.numerics.kernels import Floats, kernel, subroutine

_ORDER = 8
_DEPTH = 18.0  # a density counts as 0 once it is this many e-folds below its peak
_NEGLIGIBLE = 1e-9
_PANEL = 3.0  # in standard deviations; narrower for many draws, whose maximum is sharper
_LEAST = 1e-12  # stands for any smaller chance, so that none is 0


def _rule() -> tuple[Floats, Floats, Floats]:
    """Nodes and weights on [0, 1], and the matrix that integrates from 0 up to each node."""
    nodes, weights = legendre.leggauss(_ORDER)
    basis = np.linalg.inv(legendre.legvander(nodes, _ORDER - 1))
    partial = legendre.legval(nodes, legendre.legint(basis, lbnd=-1)).T
    return (nodes + 1) / 2, weights / 2, np.ascontiguousarray(partial / 2)


_NODES, _WEIGHTS, _PARTIAL = _rule()


@subroutine
def _log_x(z: float) -> float:
    """ln x at z = logit(x). ln(1 - x) is this less z."""
    return min(z, 0.0) - log1p(exp(-abs(z)))


@subroutine
def _stirling_error(n: float) -> float:
    if n > 100:  # lgamma's own rounding would swamp the difference
        return 1 / (12 * n)
    return lgamma(n) - (n - 0.5) * log(n) + n - 0.5 * log(2 * pi)


@subroutine
def _upper_end(a: float, b: float) -> float:
    """Where the density has fallen by _DEPTH. By concavity, Newton's steps end beyond it."""
    mode = log(a / b)
    peak = (a + b) * _log_x(mode) - b * mode
    z = mode + 4 * sqrt(1 / a + 1 / b)
    for _ in range(2):
        log_x = _log_x(z)
        z += ((a + b) * log_x - b * z - peak + _DEPTH) / ((a + b) * exp(log_x) - a)
    return z


@kernel
def chances_of_largest(a: Floats, b: Floats) -> Floats:
    """For draws from Beta(a_j, b_j), with every a_j and b_j at least 1."""
    count = len(a)
    end, spread, offset = np.empty(count), np.empty(count), np.empty(count)
    top = bottom = -inf
    for j in range(count):
        n, mode = a[j] + b[j], log(a[j] / b[j])
        end[j], spread[j] = _upper_end(a[j], b[j]), sqrt(1 / a[j] + 1 / b[j])
        stirling = _stirling_error(n) - _stirling_error(a[j]) - _stirling_error(b[j])
        log_peak = stirling - log(spread[j] * sqrt(2 * pi))
        offset[j] = log_peak - (n * _log_x(mode) - b[j] * mode)
        top, bottom = max(top, end[j]), max(bottom, -_upper_end(b[j], a[j]))

    chances, below = np.zeros(count), np.ones(count)  # below: F_j at the panel's top
    log_x, log_rest, density = np.empty(_ORDER), np.empty(_ORDER), np.empty(_ORDER)
    all_below, hazard = np.empty(_ORDER), np.empty((count, _ORDER))
    panel = _PANEL / sqrt(1 + log(count))
    remaining = 1.0
    while top > bottom and remaining > _NEGLIGIBLE:
        width = inf
        for j in range(count):
            width = min(width, max(panel * spread[j], top - end[j]))
        for i in range(_ORDER):
            z = top - width * _NODES[i]
            log_x[i] = _log_x(z)
            log_rest[i] = log_x[i] - z
            all_below[i] = width * _WEIGHTS[i]
        top -= width
        remaining = 1.0
        for j in range(count):
            if end[j] <= top:
                continue
            mass = 0.0
            for i in range(_ORDER):
                density[i] = exp(a[j] * log_x[i] + b[j] * log_rest[i] + offset[j])
                mass += _WEIGHTS[i] * density[i]
            for i in range(_ORDER):
                above = 0.0
                for k in range(_ORDER):
                    above += _PARTIAL[i, k] * density[k]
                cdf = max(_LEAST, below[j] - width * above)
                all_below[i] *= cdf
                hazard[j, i] = density[i] / cdf
            below[j] = max(0.0, below[j] - width * mass)
            remaining *= below[j]
        for j in range(count):
            if end[j] > top:
                for i in range(_ORDER):
                    chances[j] += hazard[j, i] * all_below[i]

    total = 0.0
    for j in range(count):
        chances[j] = max(_LEAST, chances[j])
        total += chances[j]
    for j in range(count):
        chances[j] /= total
    return chances
