"""The best comparator in hindsight on the kept history, and the regret against it."""

import asyncio
from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

from regretless.errors import CannotAudit, OverLimit
from regretless.history.audit import best_choice, best_margin, best_weights
from regretless.history.audit.examples import Collector
from regretless.history.audit.findings import Evidence, Finding
from regretless.history.audit.solver import EXACT
from regretless.history.log_view import LogView, turn
from regretless.sessions.runtime.service import Service
from regretless.sessions.state.session import Session

SEARCHES: dict[str, Callable[[Evidence], Finding]] = {
    "logistic": best_weights.for_logistic,
    "svm": best_weights.for_svm,
    "ridge": best_weights.for_ridge,
    "gradient_descent": best_weights.for_descent,
    "perceptron": best_margin.for_perceptron,
    "multiclass_perceptron": best_margin.for_perceptron,
    "hedge": best_choice.for_hedge,
    "weighted_majority": best_choice.for_votes,
    "halving": best_choice.for_table,
    "standard_optimal": best_choice.for_table,
    "disjunction_halving": best_choice.for_disjunctions,
    "winnow": best_choice.for_disjunctions,
    "normalized_winnow": best_choice.for_disjunctions,
}
_BOUND = ("bound", "bound_on", "bound_status")


async def audit(service: Service, name: str) -> bytes:
    async with turn(service):
        kept = await LogView.open(service, name)
        if kept.config.algorithm not in SEARCHES:
            raise CannotAudit(
                f"{kept.config.algorithm} sees only the reward of the arm that it pulled, so its "
                "log holds no best choice in hindsight. POST /evaluate estimates other policies."
            )
        if kept.latest < kept.oldest:
            raise CannotAudit(
                "No round is kept, so there is nothing to audit; send some, or raise "
                "history.max_mb."
            )
        state, collected = await _collect(kept)
        return await asyncio.to_thread(_report, kept, state, collected)


async def _collect(kept: LogView) -> tuple[Session, Collector]:
    """All the kept rounds, or else the latest that fit, from a snapshot on."""
    start = kept.starts[0]
    while True:
        state = await kept.state_at(start)
        collector = Collector(state, kept.labels, kept.service.limits)
        try:
            await kept.scan(start.seq, collector.visit)
        except OverLimit:
            kept.check_time()
            fitting = (s for s in kept.starts if 0 < kept.latest - s.rounds <= collector.rounds)
            if (later := next(fitting, start)).seq <= start.seq:
                raise
            start = later
        else:
            return state, collector


def _report(kept: LogView, state: Session, collected: Collector) -> bytes:
    before: dict[str, Any] = dict(state.counter())
    after: dict[str, Any] = dict(kept.counter)

    def since(key: str) -> Any:
        return None if after[key] is None else after[key] - before[key]

    examples = collected.examples()
    if examples.width == 0:
        raise CannotAudit("The kept rounds have no features, so there are no weights to compare.")
    with np.errstate(all="ignore"):  # a step that overflows is simply not taken
        found = SEARCHES[kept.config.algorithm](
            Evidence(examples, state, kept.labels.values, kept.service.limits)
        )
    served, gap = since(found.measure), found.loss - found.floor
    exact = gap <= EXACT * max(abs(found.loss), abs(served))
    if found.bound is not None:
        bound = dict(zip(_BOUND, (found.bound, "model_errors", "proved"), strict=True))
    else:  # the counter's theorems are about a run from its beginning
        bound = {key: None if before["rounds"] else after[key] for key in _BOUND}
    first = before["rounds"] + 1
    sentences = [f"This covers rounds {first} to {kept.latest}.", found.explanation]
    if not exact:
        sentences.append("Regret against the very best is at least regret, and at most gap more.")
    if first > 1 and found.bound is None and after["bound"] is not None:
        sentences.append("The counter's bound is for the whole run, not for these rounds alone.")
    return orjson.dumps(
        {
            "from_round": first,
            "to_round": kept.latest,
            "measure": found.measure,
            "loss": served,
            "model_errors": since("model_errors"),
            "comparator": {"loss": found.loss, **found.comparator},
            "regret": served - found.loss,
            "regret_kind": "exact" if exact else "lower_bound",
            "gap": gap,
            **bound,
            "explanation": " ".join(sentences),
            "counter": kept.counter,
        }
    )
