"""What another policy would have earned on a bandit's log."""

import asyncio
from array import array
from typing import Any, cast

import numpy as np
import orjson

from regretless.errors import CannotEvaluate, Invalid, show
from regretless.history.evaluate import estimates
from regretless.history.evaluate.overlap import Trail, was_trained
from regretless.history.evaluate.policies import Learned, Offer, Policy, PolicySpec, policy_for
from regretless.history.fork.config import RoundNumber
from regretless.history.log_view import LogView, turn
from regretless.learners.bandits.arms import BanditParams
from regretless.numerics.kernels import Floats
from regretless.sessions.runtime.service import Service
from regretless.sessions.state.config import Strict
from regretless.sessions.state.events import Event, learned, part, pieces
from regretless.sessions.state.rewards import Rewarded

FEW_SAMPLES = 100
_ROUNDS_AT_ONCE = 256
_ROUNDING = 1e-12
_SMALLEST_PROBABILITY = 1e-30
_PENDING_SHARE = 0.01


class Evaluate(Strict):
    policy: PolicySpec
    from_round: RoundNumber | None = None
    to_round: RoundNumber | None = None


async def evaluate(service: Service, name: str, request: Evaluate) -> bytes:
    async with turn(service):
        kept = await LogView.open(service, name)
        first, last = _range(kept, request)
        policy = await policy_for(kept, request.policy)
        log = _Weighing(kept, policy, first, last)
        await kept.scan(await kept.seek(first - 2), log.visit, last + 1)
        trained = isinstance(policy, Learned) and await was_trained(policy, kept, log.trail)
        with np.errstate(under="ignore"):
            return await asyncio.to_thread(_report, kept, log, trained)


def _range(kept: LogView, request: Evaluate) -> tuple[int, int]:
    if kept.config.learner.kind != "bandit":
        raise CannotEvaluate(
            f"{kept.config.algorithm} is not a bandit. It saw every outcome, so POST /fork can "
            "replay its history into another algorithm."
        )
    if kept.latest < kept.oldest:
        raise CannotEvaluate("No rewarded round is kept, so there is nothing to evaluate on.")
    first, last = request.from_round or kept.oldest, request.to_round or kept.latest
    kept.require(first, "from_round")
    kept.require(last, "to_round")
    if last < first:
        raise Invalid(f"to_round {last} is before from_round {first}; swap them.")
    return first, last


class _Weighing:
    """Gives each round its weight: the policy's chance of the logged arm over the logger's."""

    def __init__(self, kept: LogView, policy: Policy, first: int, last: int) -> None:
        self.first, self.last = first, last
        self.weights, self.rewards, self.trail = array("d"), array("d"), Trail()
        self.heaviest = 1.0
        self.unanswered = 0
        self._kept, self._policy = kept, policy
        arms = range(len(kept.arms))
        self._active = tuple(a for a in arms if a not in kept.retired) if kept.retired else arms

    def visit(self, event: Event) -> None:
        if event.verb in ("expire", "cancel") and self.first - 1 <= event.rounds <= self.last:
            self.unanswered += event.batch.count
        start = max(0, self.first - 1 - event.rounds)
        stop = min(learned(event), self.last - event.rounds)
        if start >= stop:
            return
        for piece in pieces(part(event, start, stop), _ROUNDS_AT_ONCE):
            self._kept.check_time()
            self.trail.visit(piece)
            rows = zip(*map(piece.batch.cells, Rewarded._fields), strict=True)
            for number, row in enumerate(rows, piece.rounds + 1):
                try:
                    self._weigh(Rewarded._make(row))
                except Invalid as problem:
                    raise CannotEvaluate(
                        f"Round {number} cannot support this policy: {problem} Choose other rounds "
                        "with from_round and to_round, or another policy."
                    ) from None

    def _weigh(self, done: Rewarded) -> None:
        if done.probability is None or done.probability < _SMALLEST_PROBABILITY:
            raise Invalid("it was logged without a usable probability for its arm.")
        offer: Offer = self._active  # a pull made elsewhere does not say
        if done.available is not None:
            offered = done.available
            offer = range(offered) if isinstance(offered, int) else tuple(offered)
        chance = self._policy.chance(self._kept.arms.arm(done.arm, "arm"), offer, done.x)
        if 1 - chance > _ROUNDING:
            if done.probability == 1:
                raise Invalid(
                    f"{show(done.arm)} was pulled with probability 1, so the policy's other arms "
                    "had no chance. Only a logger that draws at random can judge other policies."
                )
            # Some arm that was not pulled would have had at least this weight.
            self.heaviest = max(self.heaviest, (1 - chance) / (1 - done.probability))
        self.weights.append(chance / done.probability)
        self.rewards.append(done.reward)


def _report(kept: LogView, log: _Weighing, trained: bool) -> bytes:
    weights, rewards = np.array(log.weights), np.array(log.rewards)
    if not weights.max() > _SMALLEST_PROBABILITY:
        raise CannotEvaluate(
            f"None of the rounds {log.first} to {log.last} pulled an arm that the policy would, so "
            "they say nothing of it. Log more rounds."
        )
    heaviest = max(log.heaviest, float(weights.max()))
    low, high = cast(BanditParams, kept.config.params).reward_range
    effective = float(weights.sum() ** 2 / np.square(weights).sum())
    reply: dict[str, Any] = {
        "from_round": log.first,
        "to_round": log.last,
        "ips": estimates.ips(weights, rewards, heaviest, low, high)._asdict(),
        "snips": estimates.snips(weights, rewards, heaviest, low, high)._asdict(),
        "effective_samples": effective,
        "logged_value": float(rewards.mean()),
        "warnings": _warnings(kept, log, weights, effective, trained),
        "counter": kept.counter,
    }
    return orjson.dumps(reply)


def _warnings(
    kept: LogView, log: _Weighing, weights: Floats, effective: float, trained: bool
) -> list[str]:
    warnings = []
    if effective < FEW_SAMPLES:
        warnings.append(
            f"The effective sample is too small: {effective:.1f} rounds, under {FEW_SAMPLES}. "
            "Trust the intervals, not the values."
        )
    if trained:
        warnings.append(
            "The policy was trained on some of these rounds, which flatters it. Evaluate it on "
            "rounds that it has not seen."
        )
    if log.unanswered:
        warnings.append(
            f"Rounds that expired or were cancelled are left out ({log.unanswered:,}). If failures "
            "go unreported, the estimates are too high; feedback.default_reward counts them."
        )
    pending = kept.counter["pending"]
    if log.last == kept.latest and pending > max(1, _PENDING_SHARE * len(weights)):
        warnings.append(
            f"{pending:,} rounds still wait for a reward. If good rewards come sooner, the "
            "estimates are too high."
        )
    mean, error = float(weights.mean()), float(weights.std()) / len(weights) ** 0.5
    if effective >= FEW_SAMPLES and abs(mean - 1) > max(4 * error, 0.01):
        warnings.append(
            f"The weights average {mean:.3g} where they should average 1: the logged probabilities "
            "may be wrong, or some of the policy's arms had little or no chance."
        )
    return warnings
