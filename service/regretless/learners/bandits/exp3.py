"""The EXP3 rule of Auer, Cesa-Bianchi, Freund and Schapire, on losses and with no horizon."""

from math import exp, inf, log, sqrt
from typing import Annotated, Any

import numpy as np

from regretless.learners.bandits.arms import Arms, Clock
from regretless.learners.bandits.plain_bandit import PlainBandit, PlainParams
from regretless.learners.base import Shape, Slot
from regretless.learners.kinds import Feedback
from regretless.numerics.kernels import Floats, Ints, kernel, record, subroutine
from regretless.numerics.rows import Rows

TOTALS = record("delay_penalty")

# Weights stop at e^-40 of the leader's, so every probability is positive with a finite inverse.
_DEEPEST = -40.0
_RAREST = 1e-30


class Exp3(PlainBandit[PlainParams]):
    """Draw arm j in proportion to exp(-eta_t L_j), with eta_t = sqrt(ln K / (t K)).

    L_j sums loss / probability over j's pulls, where loss = 1 - reward. Against any fixed
    sequence of rewards, expected regret is at most 2 sqrt(T K ln K) + sum min(1, eta_t open_t),
    where open_t counts the rounds still open at pull t.

    That estimate favours an arm that is not on offer or not answered, as it gathers no loss. So
    once the theorem is void, L_j sums (loss - mean loss) / max(probability, eta_t) instead: an
    absent arm keeps its place, and no one round moves a weight by more than a factor e.

    >>> from regretless.learners.base import Setup
    >>> learner = Exp3(PlainParams(), Setup(arms=2))
    >>> learner.grow(Shape(choices=2))
    >>> learner.issue(0, None)
    >>> learner.learn(Feedback(0, 0.25, probability=0.5))
    >>> learner.losses.tolist()
    [1.5, 0.0]
    """

    name = "exp3"
    params_model = PlainParams
    promise = (
        "Expected regret is at most 2 sqrt(T K ln K), even on rewards fixed by an adversary. "
        "With declared means the counter shows exact pseudo-regret beside that bound; "
        "otherwise an estimate inside a 95% interval that holds for such rewards too."
    )
    theorem = (
        "For any rewards fixed in advance, expected regret is at most 2 sqrt(T K ln K) times the "
        "width of reward_range, plus a penalty for late rewards."
    )

    losses: Floats
    totals: Any

    @property
    def randomised(self) -> bool:
        return True

    @property
    def means_move(self) -> bool:
        return True

    def layout(self, shape: Shape) -> dict[str, Slot]:
        own = {"losses": Slot((shape.choices,)), "totals": Slot((1,), TOTALS)}
        return super().layout(shape) | own

    def grow(self, shape: Shape) -> None:
        known = self.shape.choices
        super().grow(shape)
        if known:
            self.losses[known:] = self.losses[:known].min()  # level with the leader

    def distribution(self, x: Rows | None, allowed: Ints) -> Floats:
        return _distribution(self.losses, self.clock, allowed, self.memory)

    def issue(self, arm: int, x: Rows | None) -> None:
        super().issue(arm, x)
        _charge_delay(self.totals, self.clock, self.shape.choices)

    def learn(self, feedback: Feedback) -> None:
        super().learn(feedback)
        arm, probability = feedback.arm, feedback.probability
        loss = 1 - self.scaled(feedback.reward)
        if probability and self.theorem_applies and not feedback.elsewhere:
            self.losses[arm] += loss / max(probability, _RAREST)
        else:
            known = (self.arms, self.clock, self.decay, self.memory)
            _add_centred(self.losses, arm, loss, float(probability or 0.0), *known)

    def moving_estimate(self) -> float | None:
        if not self.theorem_applies:  # `losses` no longer estimates the arms' total losses
            return super().moving_estimate()
        return float(self.clock["rounds"][0] - self.arms["total"].sum() - self.losses.min())

    def expected_bound(self) -> tuple[float, float]:
        (pulls, _), (penalty,), arms = self.clock.item(), self.totals.item(), self.shape.choices
        return 2 * sqrt(pulls * arms * log(arms)) + penalty, penalty


@subroutine
def _eta(arms: int, pull: float) -> float:
    return sqrt(log(max(2, arms)) / (arms * pull))


@kernel
def _distribution(losses: Floats, clock: Clock, allowed: Ints, memory: float) -> Floats:
    eta = _eta(len(losses), min(clock[0].issued + 1, memory))
    least = inf
    for arm in allowed:
        least = min(least, losses[arm])
    probabilities = np.empty(len(allowed))
    total = 0.0
    for k in range(len(allowed)):
        probabilities[k] = exp(max(_DEEPEST, eta * (least - losses[allowed[k]])))
        total += probabilities[k]
    for k in range(len(allowed)):
        probabilities[k] /= total
    return probabilities


@kernel
def _charge_delay(totals: Annotated[Any, TOTALS], clock: Clock, arms: int) -> None:
    others_open = clock[0].issued - clock[0].rounds - 1
    totals[0].delay_penalty += min(1.0, _eta(arms, clock[0].issued) * others_open)


@kernel
def _add_centred(
    losses: Floats,
    arm: int,
    loss: float,
    probability: float,
    arms: Arms,
    clock: Clock,
    decay: float,
    memory: float,
) -> None:
    """A probability of 0 is unknown, and the arm's share of the pulls stands in for it."""
    weight = reward = 0.0
    for j in range(len(arms)):
        losses[j] *= decay
        weight += arms[j].weight
        reward += arms[j].recent
    chance = probability if probability > 0 else arms[arm].weight / weight
    eta = _eta(len(arms), min(clock[0].issued, memory))
    losses[arm] += (loss - (1 - reward / weight)) / max(chance, eta)
