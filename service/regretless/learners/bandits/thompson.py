"""Thompson sampling with Beta posteriors."""

import numpy as np

from regretless.learners.bandits.arms import Arms
from regretless.learners.bandits.best_arm import chances_of_largest
from regretless.learners.bandits.plain_bandit import PlainBandit, PlainParams
from regretless.learners.base import Setup
from regretless.learners.kinds import Feedback
from regretless.numerics.kernels import Floats, Ints, kernel
from regretless.numerics.rows import Rows


class Thompson(PlainBandit[PlainParams]):
    """Pull each arm with the chance that its Beta(1 + successes, 1 + failures) draw is largest.

    A reward r, scaled to [0, 1], is r of a success and 1 - r of a failure. The chances are
    computed rather than sampled, so the probability that a pull states is the one that it had.

    >>> from regretless.learners.base import Shape
    >>> learner = Thompson(PlainParams(), Setup(arms=2))
    >>> learner.grow(Shape(choices=2))
    >>> learner.issue(0, None)
    >>> learner.learn(Feedback(0, 1.0))
    >>> learner.distribution(None, np.arange(2)).round(4).tolist()
    [0.6667, 0.3333]
    """

    name = "thompson"
    params_model = PlainParams
    promise = (
        "With declared means, exact pseudo-regret; otherwise an estimate inside a 95% interval. "
        "No bound with a practical constant is known."
    )

    def __init__(self, params: PlainParams, setup: Setup) -> None:
        super().__init__(params, setup)
        # Only a reward moves the chances, so a run of pulls shares one quadrature.
        self._latest: tuple[bytes, Floats] | None = None

    @property
    def randomised(self) -> bool:
        return True

    def seconds_per_round(self) -> float:
        return super().seconds_per_round() + 1e-5 * self.shape.choices  # the quadrature

    def distribution(self, x: Rows | None, allowed: Ints) -> Floats:
        key, latest = allowed.tobytes(), self._latest
        if latest is None or latest[0] != key:
            latest = self._latest = key, chances_of_largest(*_posteriors(self.arms, allowed))
        return latest[1].copy()

    def learn(self, feedback: Feedback) -> None:
        super().learn(feedback)
        self._latest = None

    def restored(self) -> None:
        super().restored()
        self._latest = None


@kernel
def _posteriors(arms: Arms, allowed: Ints) -> tuple[Floats, Floats]:
    a, b = np.empty(len(allowed)), np.empty(len(allowed))
    for k in range(len(allowed)):
        arm = arms[allowed[k]]
        a[k], b[k] = 1 + arm.recent, 1 + (arm.weight - arm.recent)
    return a, b
