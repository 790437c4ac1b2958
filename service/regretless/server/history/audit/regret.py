"""The best comparator in hindsight on the kept history, and the regret against it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

from regretless.errors import CannotAudit, OverLimit
from regretless.server.history.audit import best_choice, best_weights
from regretless.server.history.audit.examples import Collector, Evidence, Finding
from regretless.server.history.audit.solver import EXACT
from regretless.server.history.log_view import LogView, turn
from regretless.server.runtime import workers
from regretless.server.runtime.service import Service
from regretless.session.base import Session

# One for each class of comparators. A learner names the one that fits it in `Learner.audit`.
SEARCHES: dict[str, Callable[[Evidence], Finding]] = {
    "logistic": best_weights.for_logistic,
    "svm": best_weights.for_svm,
    "ridge": best_weights.for_ridge,
    "descent": best_weights.for_descent,
    "perceptron": best_weights.for_perceptron,
    "forecasts": best_choice.for_hedge,
    "votes": best_choice.for_votes,
    "table": best_choice.for_table,
    "disjunctions": best_choice.for_disjunctions,
}
_BOUND = ("bound", "bound_on", "bound_status")
_ROUNDING = 1e-14  # of a long sum of losses, as a share of it
_SWAMPED = 1e-4  # a regret known no better than to this share of itself is not exact


async def audit(service: Service, name: str) -> bytes:
    async with turn(service):
        log = await LogView.open(service, name)
        if (search := log.config.learner.audit) is None:
            raise CannotAudit(
                f"{log.config.algorithm} has no best fixed comparator that its log could show. For "
                "a bandit or a ranker, POST /evaluate estimates other policies. Otherwise fork the "
                "session into logistic or ridge, and audit the fork."
            )
        if log.latest < log.oldest:
            raise CannotAudit(
                "No round is kept, so there is nothing to audit; send some, or raise "
                "history.max_mb."
            )
        state, collected = await _collect(log)
        return await workers.run(workers.LONG, _report, log, state, collected, SEARCHES[search])


async def _collect(log: LogView) -> tuple[Session, Collector]:
    """All the kept rounds, or else the latest that fit, from a snapshot on."""
    start = log.starts[0]
    while True:
        state = await log.state_at(start)
        collector = Collector(state, log.labels, log.service.limits)
        try:
            await log.scan(start.seq, collector.visit)
        except OverLimit:
            log.check_time()
            fitting = (s for s in log.starts if 0 < log.latest - s.rounds <= collector.rounds)
            if (later := next(fitting, start)).seq <= start.seq:
                raise
            start = later
        else:
            return state, collector


def _report(
    log: LogView, state: Session, collected: Collector, search: Callable[[Evidence], Finding]
) -> bytes:
    before: dict[str, Any] = dict(state.counter())
    after: dict[str, Any] = dict(log.counter)

    def since(key: str) -> Any:
        return None if None in (before[key], after[key]) else after[key] - before[key]

    examples = collected.examples()
    if examples.width == 0:
        raise CannotAudit("The kept rounds have no features, so there are no weights to compare.")
    with np.errstate(all="ignore"):  # a step that overflows is simply not taken
        found = search(Evidence(examples, state, log.labels.values, log.service.limits))
    if (served := since(found.measure)) is None:
        raise CannotAudit(
            "The loss of what this session served was not recorded. Fork it with from_round, and "
            "audit the fork."
        )
    whole = not before["rounds"]
    regret, gap, exact = _regret(found, served, after, whole)
    if found.bound is not None:
        bound = dict(zip(_BOUND, (found.bound, "model_errors", "proved"), strict=True))
    else:  # the counter's theorems are about a run from its beginning
        bound = {key: after[key] if whole else None for key in _BOUND}

    first = before["rounds"] + 1
    sentences = [f"This covers rounds {first} to {log.latest}.", found.explanation]
    if examples.imputed:
        sentences.append("It reads an unknown value as its column's mean.")
    if not exact:
        sentences.append(
            "Regret against the best such comparator is at least regret, and at most gap more."
        )
    if found.penalty is not None:
        sentences.append(
            f"Only the comparator pays its penalty, {found.penalty:.6g}. Regret against the best "
            "unpenalised weights is higher by at least that, and perhaps by far more."
        )
    if not whole and found.bound is None and after["bound"] is not None:
        sentences.append("The counter's bound is for the whole run, not for these rounds alone.")
    penalty = {} if found.penalty is None else {"penalty": found.penalty}
    return orjson.dumps(
        {
            "from_round": first,
            "to_round": log.latest,
            "measure": found.measure,
            "loss": served,
            "model_errors": since("model_errors"),
            "comparator": {"loss": found.loss, **penalty, **found.comparator},
            "regret": regret,
            "regret_kind": "exact" if exact else "lower_bound",
            "regret_against": "best_penalised" if penalty else "best_fixed",
            "gap": gap,
            **bound,
            "explanation": " ".join(sentences),
            "counter": log.counter,
        }
    )


def _regret(
    found: Finding, served: float, counter: dict[str, Any], whole: bool
) -> tuple[float, float, bool]:
    """The regret, how much higher it may be, and whether it is exact."""
    regret, gap = served - found.loss, found.loss - found.floor
    solved = gap <= EXACT * max(abs(found.loss), abs(served))
    if found.measure == "mistakes":
        return regret, gap, solved
    rounding = _ROUNDING * max(abs(found.loss), abs(counter["loss"]))
    if gap * solved + rounding <= _SWAMPED * abs(regret):
        return regret, gap, solved
    # The two losses all but cancel. A counter sums its regret round by round, so it does not.
    if whole and counter["regret_kind"] == "exact":
        return counter["regret"], 0.0, True
    return regret - rounding, gap + 2 * rounding, False
