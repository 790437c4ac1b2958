"""The classifier's stacks: softmax regressions on the signals, learned by Kalman filters.

Their weights are shared by all classes, so a new class gains from all that they have learned.
"""

from math import exp, log, sqrt
from typing import Annotated, Any

import numpy as np

from regretless.learners.auto.supervised import signals
from regretless.learners.auto.supervised.block import Targets
from regretless.learners.auto.supervised.kalman import Filter, Filters, condition, project
from regretless.numerics.kernels import Cube, Floats, Matrix, kernel, subroutine

# An input is twice its `signal`, or the logarithm of that plus a `doubt` and its class's part of
# a `shared_doubt`. A vote is often unanimous, so it is doubted more than a model is.
INPUT = np.dtype([("signal", np.int64), ("doubt", float), ("shared_doubt", float)])
_MODEL_DOUBT, _VOTE_DOUBT, _NO_LOG = (1e-3, 0.0), (0.0, 0.02), (0.0, 0.0)

# The stack starts as this geometric mean.
_START = {
    signals.LINEAR: 0.1,
    signals.ADDITIVE: 0.15,
    signals.NETWORK: 0.15,
    signals.BOOSTED: 0.15,
    signals.FINE: 0.2,
    signals.SHARP: 0.08,
    signals.SMOOTH: 0.08,
}
_VOTE_PRIOR, _TREND_PRIOR, _LOG_PRIOR = 0.1, 0.25, 0.03  # variances
_SETTLED = 0.8  # the share of those that is taken off the sum of the weights, which is well known
_WANDER = 3e-7
_MODERATION = 0.15
_NOWHERE = -1  # as the signal to write


class ClassStack(Filters):
    """Writes STACK. What holds for the latest rows may not for remote ones, so each kind of row
    has a filter."""

    def __init__(self) -> None:
        trends = range(signals.LAGGED_MEAN, signals.NEWER)
        self._inputs, prior = _design(list(range(signals.LAGGED_MEAN)), trends, _START)
        super().__init__(prior, count=2)

    def run(self, forecasts: Cube, targets: Targets, *, write: bool = True) -> None:
        """Write each round's output, and then learn its target if it has one."""
        output = signals.STACK if write else _NOWHERE
        remote = self.at(1, to_learn=len(targets) > 0)  # first, as it may move the other
        usual = self.at(0, to_learn=False)
        run_class_stack(usual, remote, self._inputs, forecasts, targets, output)

    def lean_on_linear(self, share: float) -> None:
        """Move the start this far towards the linear member, which alone reads rare features."""
        self.at(1, to_learn=True)
        self.weights[:] = (1 - share) * self._prior.weights
        self.weights[:, signals.LINEAR] += share


class AgedClassStack(Filters):
    """Corrects STACK by the signals that lean on the latest labels, with a filter for each age."""

    def __init__(self, ages: int) -> None:
        votes = [signals.STACK, *range(signals.NEWER, signals.LAST)]
        self._inputs, prior = _design(votes, range(signals.LAST, signals.STACK), {signals.STACK: 1})
        super().__init__(prior, count=ages)

    def run(self, forecasts: Cube, targets: Targets, age: int) -> None:
        """Write AGED_STACK, or if there are targets learn from them."""
        output = _NOWHERE if len(targets) else signals.AGED_STACK
        belief = self.at(age, to_learn=len(targets) > 0)
        run_class_stack(belief, belief, self._inputs, forecasts, targets, output)


def _design(votes: list[int], trends: range, start: dict[int, float]) -> tuple[Any, Filter]:
    """The inputs and their prior, for signals that are probabilities and signals that are not."""
    is_vote = [signals.FINE <= signal < signals.STACK for signal in votes]
    logs = [
        (signal, *(_VOTE_DOUBT if vote else _MODEL_DOUBT))
        for signal, vote in zip(votes, is_vote, strict=True)
    ]
    inputs = np.array([*logs, *((signal, *_NO_LOG) for signal in (*votes, *trends))], INPUT)
    size = len(votes)
    weights, covariance = np.zeros(len(inputs)), _TREND_PRIOR * np.eye(len(inputs))
    weights[:size] = [start.get(signal, 0.0) for signal in votes]
    trade_offs = np.eye(size) - _SETTLED / size
    covariance[:size, :size] = _LOG_PRIOR * trade_offs
    covariance[size : 2 * size, size : 2 * size] = _VOTE_PRIOR * trade_offs
    return inputs, Filter(weights, covariance)


@subroutine
def _softmax(weights: Floats, inputs: Any, forecast: Matrix, z: Matrix, p: Floats) -> None:
    """Fill in `z`, which has each class's inputs, and the probabilities."""
    top, total = -1e300, 0.0
    for k in range(len(p)):
        p[k] = 0.0
        for j, one in enumerate(inputs):
            value, doubt = forecast[one.signal, k], one.doubt + one.shared_doubt / len(p)
            z[k, j] = log(value + doubt) if doubt else 2 * value
            p[k] += weights[j] * z[k, j]
        top = max(top, p[k])
    for k in range(len(p)):
        p[k] = exp(p[k] - top) + 1e-12
        total += p[k]
    for k in range(len(p)):
        p[k] /= total


@kernel
def run_class_stack(
    usual: Filter,
    remote: Filter,
    inputs: Annotated[Any, INPUT],
    forecasts: Cube,
    targets: Targets,
    output: int,
) -> None:
    classes = forecasts.shape[2]
    z, p = np.zeros((classes, len(inputs))), np.zeros(classes)
    lead, gain = np.zeros(len(inputs)), np.zeros(len(inputs))
    for i in range(len(forecasts)):
        is_remote = classes > 0 and forecasts[i, signals.REMOTE, 0] > 0
        belief = remote if is_remote else usual
        _softmax(belief.weights, inputs, forecasts[i], z, p)
        for k in range(0 if output == _NOWHERE else classes):
            forecasts[i, output, k] = p[k]
        if not len(targets) or targets[i].output >= classes or classes < 2:
            continue
        # One logistic step on the true class's lead over the others, moderated as MacKay does.
        label, weight, others = int(targets[i].output), targets[i].weight, 0.0
        for k in range(classes):
            others += p[k] * (k != label)
        for j in range(len(inputs)):
            lead[j] = z[label, j]
        for k in range(classes):
            share = p[k] / others * (k != label)
            for j in range(len(inputs)):
                lead[j] -= share * z[k, j]
        variance = project(belief.covariance, lead, gain)
        kappa = 1 / sqrt(1 + _MODERATION * variance)
        wrong = 1 / (1 + (p[label] / others) ** kappa)
        curvature = kappa * kappa * wrong * (1 - wrong)
        copies = weight / (1 + max(weight - 1, 0.0) * kappa * kappa * variance / 4)
        shrink = min(copies * curvature, 0.9 / (variance + 1e-300))
        condition(belief.weights, belief.covariance, gain, copies * kappa * wrong, shrink, _WANDER)
