"""Bayesian regressions on an offer's products: for the chance of an event, and for an amount."""

from abc import abstractmethod
from math import exp, inf, log, log1p, sqrt
from typing import Annotated, Any

import numpy as np

from regretless.learners.auto.auto_ranker.products import Products
from regretless.learners.auto.auto_ranker.scales import MEMORY
from regretless.learners.auto.auto_ranker.table import make_room
from regretless.learners.auto.auto_ranker.terms import Expanded
from regretless.learners.auto.auto_ranker.weights import (
    FAMILIES,
    FAMILY,
    GROUP,
    GROUPS,
    STEP,
    WEIGHT,
    Families,
    Groups,
    Weights,
    belief,
    revise,
    score,
)
from regretless.learners.stateful import Shape, Slot, Stateful
from regretless.limits import MAX_MAGNITUDE
from regretless.numerics.kernels import Cube, record

# count: its targets. varied: 1 once two have differed. constant: their value until then.
# updates: those that it learned from. offset: where the linear predictor began. held: its weights.
FIT = record("count", "varied", "constant", "updates", "offset", "held")
# The mean and variance of the amounts' logarithms, and the mean squared relative error.
SPREAD = record("log_mean", "log_variance", "dispersion")

_MOST_LOG_ODDS, _MOST_LOG = 30.0, log(MAX_MAGNITUDE)
_BIASED_PRECISION = 50.0  # the most that a log of unknown bias can teach of one weight
_LEAST_VARIANCE = 1e-18
_WIDE = 0.5  # the variance of their logarithms at which amounts count as differing widely
_EXPLAINED = 8.0  # the weight in the priors of the variance that the model explains
_TRUNCATION = 1.5  # of a relative error, in deviations of the sum of all so far


class Regression(Stateful):
    """Predicts a constant until its target first varies. Unless it is `eager`, it also learns
    nothing and takes no room until then."""

    weights: Weights
    groups: Groups
    families: Families
    fit: Annotated[Any, FIT]

    def __init__(self, most_weights: int, *, eager: bool = False) -> None:
        super().__init__()
        self.most_weights, self._eager = most_weights, eager

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {
            "weights": Slot((self.most_weights,), WEIGHT, grows=True, optional=True),
            "groups": Slot((GROUPS,), GROUP, grows=True, optional=True),
            "families": Slot((FAMILIES,), FAMILY, grows=True, optional=True),
            "fit": Slot((1,), FIT, optional=True),
        }

    def predict(self, offer: Expanded, slots: int, deviations: float) -> Cube | float:
        """For each slot and candidate: the mean, and what it is if so many deviations higher."""
        _, varied, constant, _, offset, _ = self.fit.item()
        if not varied:
            return float(constant)
        scores = score(self.weights, self.groups, self._prior_scale, *offer, slots)
        scores[0] += offset
        scores[1] = scores[0] + deviations * sqrt(self._dispersion) * scores[1]
        return self._mean(scores)

    def learn(self, products: Products, target: float, *, biased: bool) -> None:
        count, varied, constant, updates, offset, held = self.fit.item()
        constant = constant if count else target
        varied = varied or target != constant
        if not len(self.weights):
            if not (varied or self._eager):
                self.fit[0] = count + 1, varied, constant, updates, offset, held
                return
            offset = self._begin(count, constant, target) if varied else 0.0
            self.extend("groups", GROUPS)
            make_room(self, "weights", 0)
        scale, dispersion = self._prior_scale, self._dispersion
        mean, variance, _ = belief(self.weights, self.groups, scale, products)
        gradient, curvature = self._step(offset + mean, variance, target, updates)
        most = _BIASED_PRECISION if biased else inf
        step = np.array([(gradient, curvature, dispersion, variance, scale, most, updates)], STEP)
        self.extend("families", FAMILIES)
        held += revise(self.weights, self.groups, self.families, products, step)
        self.fit[0] = count + 1, varied, constant, updates + 1, offset, held
        make_room(self, "weights", held)

    def restored(self) -> None:
        sizes = len(self.weights).bit_count(), len(self.groups)
        counts = self.fit[["count", "constant", "updates", "held"]].item()
        unused = sizes == (0, 0) and not self.fit["varied"][0]
        if not (unused or sizes == (1, GROUPS)) or min(counts) < 0:
            raise ValueError("a regression's tables are impossible")

    @property
    def _dispersion(self) -> float:
        """The variance of the target, over what the family of distributions would give it."""
        return 1.0

    @property
    def _prior_scale(self) -> float:
        """Over the dispersion, so that evidence is stored in units that do not change with it."""
        return 1.0

    @abstractmethod
    def _begin(self, count: float, constant: float, target: float) -> float:
        """The offset, when `target` follows so many of `constant`."""

    @abstractmethod
    def _mean(self, predictors: Cube) -> Cube:
        """The inverse of the link."""

    @abstractmethod
    def _step(
        self, predictor: float, variance: float, target: float, updates: float
    ) -> tuple[float, float]:
        """The gradient and the curvature."""


class Chance(Regression):
    """Logistic regression, on targets of 0 and 1."""

    def _begin(self, count: float, constant: float, target: float) -> float:
        return log(count) if constant else -log(count)

    def _mean(self, predictors: Cube) -> Cube:
        return np.asarray(0.5 + 0.5 * np.tanh(predictors / 2))

    def _step(
        self, predictor: float, variance: float, target: float, updates: float
    ) -> tuple[float, float]:
        chance = 1 / (1 + exp(-min(max(predictor, -_MOST_LOG_ODDS), _MOST_LOG_ODDS)))
        return target - chance, chance * (1 - chance)


class Amount(Regression):
    """Gamma regression with a log link, on positive targets.

    It estimates their mean, whatever their distribution; a regression on their logarithms would
    find their median, and undervalue a long tail.
    """

    spread: Annotated[Any, SPREAD]

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return super().layout(shape) | {"spread": Slot((1,), SPREAD, optional=True)}

    def hidden_total(self, rounds: float) -> float:
        """About the standard error of the sum of the amounts in so many rounds, where a rare large
        one is likely: if they differ widely, or if most rounds have none and they are no clicks."""
        count, varied, constant = self.fit.item()[:3]
        log_mean, log_variance, _ = self.spread.item()
        if not count or (not varied and constant == 1):
            return 0.0
        typical = exp(min(log_mean + min(log_variance, 4.0) / 2, _MOST_LOG)) if varied else constant
        likely = min(1.0, max(log_variance / _WIDE, 1 - count / rounds))
        return float(likely * typical * sqrt(count))

    def restored(self) -> None:
        super().restored()
        if min(self.spread.item()[1:]) < 0:
            raise ValueError("a variance is negative")

    @property
    def _dispersion(self) -> float:
        _, log_variance, dispersion = self.spread.item()
        return float(max(dispersion, log_variance / 100, _LEAST_VARIANCE))

    @property
    def _prior_scale(self) -> float:
        _, log_variance, dispersion = self.spread.item()
        variance = log_variance + _EXPLAINED * max(log_variance - dispersion, 0.0)
        return float(max(variance, _LEAST_VARIANCE) / self._dispersion)

    def _begin(self, count: float, constant: float, target: float) -> float:
        offset = log(constant or target)
        variance = (log(target) - offset) ** 2 / 4
        self.spread[0] = offset, variance, variance
        return offset

    def _mean(self, predictors: Cube) -> Cube:
        return np.asarray(np.exp(np.minimum(predictors, _MOST_LOG)))

    def _step(
        self, predictor: float, variance: float, target: float, updates: float
    ) -> tuple[float, float]:
        log_mean, log_variance, dispersion = self.spread.item()
        count = min(updates + 2, MEMORY)
        step = log(target) - log_mean
        log_mean += step / count
        log_variance += (step * (log(target) - log_mean) - log_variance) / count
        # A truncated mean: the limit grows with the count, so a true tail gets its due in time.
        limit = min(_TRUNCATION * sqrt(count * max(dispersion, log_variance)), count + 8)
        error = exp(min(log(target) - predictor, _MOST_LOG)) - 1
        error = min(max(error, -limit), limit)
        self.spread[0] = log_mean, log_variance, dispersion + (error**2 - dispersion) / count
        # The step that moves the mean, and not its logarithm, by `gain` of the way to the target.
        gain = min(max(variance / (1 + variance), 1e-9), 0.99)
        return log1p(gain * error) / gain, 1.0
