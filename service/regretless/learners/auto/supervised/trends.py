"""Fading means of the targets and of the stack's residuals, for the stacks to read."""

from regretless.learners.auto.supervised import signals
from regretless.learners.auto.supervised.block import BLOCK, Targets
from regretless.learners.auto.supervised.votes import LAG
from regretless.learners.base import Shape, Slot, Stateful
from regretless.numerics.kernels import Cube, Matrix, kernel

_SHARES = (1.0, 0.2, 0.02, 1.0, 0.1, 0.01)  # of the latest round, in each signal from LAST on
_LAGGED = [signals.SLOW_MEAN - signals.LAST, signals.SLOW_RESIDUAL - signals.LAST]


class Trends(Stateful):
    """means: by output, then signal. earlier: the slow means after each of the last few blocks."""

    means: Matrix
    earlier: Cube

    def layout(self, shape: Shape) -> dict[str, Slot]:
        outputs = max(shape.choices, 1)
        return {
            "means": Slot((outputs, len(_SHARES))),
            "earlier": Slot((outputs, LAG // BLOCK + 1, len(_LAGGED))),
        }

    def write_lagged(self, forecasts: Cube) -> None:
        forecasts[:, signals.LAGGED_MEAN : signals.NEWER] = self.earlier[: forecasts.shape[2], 0].T

    def write_latest(self, forecasts: Cube) -> None:
        forecasts[:, signals.LAST : signals.STACK] = self.means[: forecasts.shape[2]].T

    def learn(self, forecasts: Cube, targets: Targets, rounds: int) -> None:
        learn_trends(self.means, forecasts, targets, rounds)

    def refit(self) -> None:
        self.earlier[:, :-1] = self.earlier[:, 1:]
        self.earlier[:, -1] = self.means[:, _LAGGED]


@kernel
def learn_trends(means: Matrix, forecasts: Cube, targets: Targets, rounds: int) -> None:
    for i, target in enumerate(targets):
        for k in range(len(means)):
            value = target.value * (k == target.output)
            forecast = forecasts[i, signals.STACK, k] if k < forecasts.shape[2] else 0.0
            for at, share in enumerate(_SHARES):
                if signals.LAST + at < signals.RESIDUAL:
                    means[k, at] += max(share, 1 / (rounds + i + 1)) * (value - means[k, at])
                elif rounds + i > 0:
                    means[k, at] += share * (value - forecast - means[k, at])
