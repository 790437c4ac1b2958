"""What another policy would have earned on a bandit's or a ranker's log."""

from typing import cast

import numpy as np
import orjson
from pydantic import ConfigDict

from regretless.errors import CannotEvaluate, Invalid
from regretless.server.history.evaluate.estimates import SMALLEST_PROBABILITY, Sample, estimate
from regretless.server.history.evaluate.policies import (
    PolicySpec,
    SessionPolicy,
    rival_for,
    was_trained,
)
from regretless.server.history.evaluate.weighing import ArmWeighing, SlateWeighing, Weighing
from regretless.server.history.fork.config import RoundNumber
from regretless.server.history.log_view import LogView, turn
from regretless.server.runtime import workers
from regretless.server.runtime.service import Service
from regretless.session.validation import Strict

FEW_SAMPLES = 100
_NOTABLE_SHARE = 0.01
_WEIGHINGS: dict[str, type[Weighing]] = {"bandit": ArmWeighing, "ranker": SlateWeighing}


class Evaluate(Strict):
    model_config = ConfigDict(json_schema_extra={"examples": [{"policy": {"type": "uniform"}}]})

    policy: PolicySpec
    from_round: RoundNumber | None = None
    to_round: RoundNumber | None = None


async def evaluate(service: Service, name: str, request: Evaluate) -> bytes:
    async with turn(service):
        log, spec = await LogView.open(service, name), request.policy
        rounds = _range(log, request)
        rival = await rival_for(log, spec)
        weighing = _WEIGHINGS[log.config.learner.kind](log, spec, rival, *rounds)
        await log.scan(log.starts[0].seq, weighing.visit, rounds[1] + 1)
        warnings = weighing.warnings()
        if (
            isinstance(spec, SessionPolicy)
            and rival is not None
            and await was_trained(spec.name, rival, log, weighing.trail)
        ):
            warnings.append(
                "The policy was trained on some of these rounds, which flatters it. Evaluate it on "
                "rounds that it has not seen."
            )
        if dropped := weighing.attrition.dropped:
            warnings.append(
                f"Rounds that expired or were cancelled are left out ({dropped:,}). If failures go "
                "unreported, the estimates are too high; feedback.default_reward counts them."
            )
        low, high = cast(tuple[float, float], log.reward_limits)
        limits = min(low, low * weighing.most_slots), max(high, high * weighing.most_slots)
        return await workers.run(
            workers.MEDIUM, _report, log, rounds, weighing.sample(), limits, warnings
        )


def _range(log: LogView, request: Evaluate) -> tuple[int, int]:
    if log.config.learner.kind not in _WEIGHINGS:
        raise CannotEvaluate(
            f"{log.config.algorithm} is not a bandit. It saw every outcome, so POST /fork can "
            "replay its history into another algorithm."
        )
    if log.latest < log.oldest:
        raise CannotEvaluate("No rewarded round is kept, so there is nothing to evaluate on.")
    first, last = request.from_round or log.oldest, request.to_round or log.latest
    log.require(first, "from_round")
    log.require(last, "to_round")
    if last < first:
        raise Invalid(f"to_round {last} is before from_round {first}; swap them.")
    return first, last


def _report(
    log: LogView,
    rounds: tuple[int, int],
    sample: Sample,
    reward_range: tuple[float, float],
    warnings: list[str],
) -> bytes:
    (first, last), weights = rounds, sample.weights
    if not weights.max() > SMALLEST_PROBABILITY:
        raise CannotEvaluate(
            f"None of the rounds {first} to {last} chose what the policy would, so they "
            "say nothing of it. Log more rounds."
        )
    with np.errstate(under="ignore"):
        ips, snips = estimate(sample, *reward_range)
        effective = float(weights.sum() ** 2 / np.square(weights).sum())
        pending = log.counter["pending"] if last == log.latest else 0
        doubts = _doubts(sample, effective, pending)
    return orjson.dumps(
        {
            "from_round": first,
            "to_round": last,
            "ips": ips._asdict(),
            "snips": snips._asdict(),
            "effective_samples": effective,
            "logged_value": float(sample.rewards.mean()),
            "warnings": [*warnings, *doubts],
            "counter": log.counter,
        }
    )


def _doubts(sample: Sample, effective: float, pending: int) -> list[str]:
    warnings, weights = [], sample.weights
    if effective < FEW_SAMPLES:
        warnings.append(
            f"The effective sample is too small: {effective:.1f} rounds, under {FEW_SAMPLES}. "
            "Trust the intervals, not the values."
        )
    if sample.missing:
        warnings.append(
            f"{sample.missing:,} pulls made among these rounds have no reward in them. The "
            "intervals allow any reward for each; the values leave them out, and may be biased."
        )
    if (untraced := np.count_nonzero(~sample.traced)) > _NOTABLE_SHARE * len(weights):
        warnings.append(
            f"{untraced:,} of these rounds were pulled before the history begins, so they may be a "
            "biased sample. The intervals leave them out; the values do not."
        )
    if pending > max(1, _NOTABLE_SHARE * len(weights)):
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
