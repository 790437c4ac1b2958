"""The Kalman filter, with which the stacks and the least squares learn their weights."""

from typing import NamedTuple

from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.bundles import bundle
from regretless.numerics.kernels import Cube, Floats, Matrix, subroutine


@bundle
class Filter(NamedTuple):
    """A Gaussian belief about some weights."""

    weights: Floats
    covariance: Matrix


class Filters(Stateful):
    """Up to `count` filters, which all start from one prior."""

    weights: Matrix
    covariances: Cube

    def __init__(self, prior: Filter, count: int) -> None:
        super().__init__()
        self._prior, self._count = prior, count

    def layout(self, shape: Shape) -> dict[str, Slot]:
        size = len(self._prior.weights)
        return {
            "weights": Slot((self._count, size), grows=True),
            "covariances": Slot((self._count, size, size), grows=True),
        }

    def restored(self) -> None:
        if len(self.weights) != len(self.covariances):
            raise ValueError("a filter lacks its weights or their covariance")

    def reset(self, first: int = 0) -> None:
        self.weights[first:], self.covariances[first:] = self._prior

    @property
    def has_learned(self) -> bool:
        return bool((self.covariances != self._prior.covariance).any())

    def loosen(self, share: float) -> None:
        """Move the covariances this far back to the prior's, so that old evidence fades."""
        self.covariances += share * (self._prior.covariance - self.covariances)

    def at(self, index: int, *, to_learn: bool) -> Filter:
        """A filter takes no room until it learns."""
        if index >= (held := len(self.weights)):
            if not to_learn:
                return self._prior
            self.extend("weights", index + 1)
            self.extend("covariances", index + 1)
            self.reset(held)
        return Filter(self.weights[index], self.covariances[index])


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
