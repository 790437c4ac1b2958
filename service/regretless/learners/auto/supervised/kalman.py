"""The Kalman filter's step, with which the stacks and the least squares learn their weights."""

from regretless.numerics.kernels import Floats, Matrix, subroutine


@subroutine
def project(covariance: Matrix, z: Floats, gain: Floats) -> float:
    """Set `gain` to covariance @ z, and return z @ gain: the variance of the forecast."""
    size = len(z)
    assert covariance.shape[1] >= size and len(gain) >= size
    for j in range(size):
        gain[j] = 0.0
    for i in range(size):
        value = z[i]
        if value != 0:
            for j in range(size):
                gain[j] += covariance[i, j] * value
    variance = 0.0
    for i in range(size):
        variance += gain[i] * z[i]
    return max(variance, 0.0)


@subroutine
def condition(
    weights: Floats, covariance: Matrix, gain: Floats, step: float, shrink: float, wander: float
) -> None:
    """Move the weights by `step` times the gain, and take `shrink` times its square from their
    covariance. Each variance then grows by `wander`, up to 1, so that the weights can drift."""
    size = len(gain)
    assert covariance.shape[1] >= size
    for i in range(size):
        value = gain[i]
        weights[i] += step * value
        if value != 0:
            for j in range(size):
                covariance[i, j] -= shrink * (value * gain[j])
        if covariance[i, i] < 1:
            covariance[i, i] += wander
