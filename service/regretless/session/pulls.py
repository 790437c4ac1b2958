"""`pull`: draw an arm and open its round."""

import secrets
from functools import partial
from math import isclose
from typing import Any, NamedTuple

import numpy as np

from regretless.errors import Invalid
from regretless.features.batch import Batch, Column, cell
from regretless.features.config import Features
from regretless.features.space import Encoded, FeatureSpace
from regretless.features.values import compact_json, describe
from regretless.learners.base import Needs
from regretless.learners.kinds import Caveat
from regretless.limits import UNLIMITED, Limits
from regretless.numerics.kernels import Floats, Ints
from regretless.numerics.rows import Rows
from regretless.session.arms import ArmedSession, Available, OpenPull, listed_arms
from regretless.session.call import Answers, Call, Plan, among, warnings_by_row


class _Pulls(NamedTuple):
    """A checked `pull`. `drawn` holds the arms' indices where they come from the log."""

    call: Call
    ids: list[str]
    xs: list[bytes]
    encoded: Encoded | None
    offers: list[tuple[Ints, Available]]
    drawn: list[int] | None


def check_pull(session: ArmedSession, call: Call, *, logged: bool = False) -> Plan:
    """A `logged` batch also says which arm was drawn and with what probability.

    A fork adds a column to pulls that its learner would have drawn with other probabilities:
    `elsewhere` if another policy drew them, and `corrected` if its own did, before a correction.
    Either way they are evidence about the arms, by the `chances` that were logged with them.
    """
    batch, count, limits = call.batch, call.batch.count, call.limits
    session.open.check_room(count, 0, limits)
    drawn = None
    if logged:
        drawn = [session.arms.arm(arm, "arm", row) for row, arm in enumerate(batch.cells("arm"))]
    else:
        chances = count * len(session.arms)
        limits.enforce("max_batch_values", chances, "Pulls times arms", "Send smaller batches")
    ids = ids_or_new(call)
    session.open.check_unused(ids)
    active = session.active_arms()
    everything = active, session.available(active)
    offers = [
        everything if arms is None else _offer(session, arms, row)
        for row, arms in enumerate(batch.cells("arms"))
    ]
    encoded = read_contexts(session, batch, limits)
    # As logged, where a list's 1 becomes 1.0, so that a replay opens the very same pulls.
    contexts = batch.cells("x") if encoded is None else encoded.given
    xs = [compact_json(cell(contexts, row)) for row in range(count)]
    tickets = count * session.reporter.ticket_bytes
    listed = sum(listed_arms(available) for _, available in offers)
    session.open.check_room(count, sum(map(len, (*ids, *xs))) + 8 * listed + tickets, limits)
    return Plan(partial(_pull, session, _Pulls(call, ids, xs, encoded, offers, drawn)), encoded)


def _pull(session: ArmedSession, pulls: _Pulls) -> Answers:
    call, ids, xs, encoded, offers, drawn = pulls
    learner, terms, batch, now = session.learner, session.terms, call.batch, call.now
    arms, probabilities = [], [] if drawn is None else batch.cells("probability")
    reporter, kept = session.reporter, list(batch.cells("chances"))
    elsewhere = "elsewhere" in batch.columns
    if elsewhere or "corrected" in batch.columns:
        session.note(Caveat.ELSEWHERE)
    deadline, summed = now + terms.wait_seconds, terms.rewards == "sum"
    active = len(session.arms) - len(session.retired)
    chances: Floats | None
    for row, (allowed, available) in enumerate(offers):
        x = context(session, encoded, row)
        if drawn is None:
            chances = learner.distribution(x, allowed)
            distribution = chances.tolist()
            position = session.sampler.choose(distribution)
            arm = int(allowed[position])
            probabilities.append(distribution[position])
        else:
            arm = drawn[row]
            session.sampler.skip(1)
            chances = None
            if kept[row] is None and reporter.needs_distribution and not elsewhere:
                chances = _restated(session, batch, allowed, arm, probabilities[row])
        arms.append(session.arms.values[arm])
        if len(allowed) < active:
            session.note(Caveat.RESTRICTED)
        if len(session.open):
            session.note(Caveat.LATE)
        learner.issue(arm, x)
        served = arm, probabilities[row], available
        ticket = reporter.pulled(arm, None if elsewhere else probabilities[row], allowed, chances)
        if kept[row] is not None:
            ticket = reporter.with_chances(ticket, kept[row])
        elif chances is not None:
            kept[row] = reporter.chances(ticket)
        waits = terms.default_reward, summed
        session.open.add(OpenPull(ids[row], now, deadline, xs[row], *served, *waits, ticket=ticket))
        if call.counters is not None:
            call.counters.append(session.counter())

    answers: Answers = {"id": ids, "arm": arms, "probability": probabilities}
    columns: dict[str, Column] = batch.columns | answers
    if encoded is not None:
        columns["x"] = encoded.given
    if any(kept):
        columns["chances"] = kept
    session.log("pull", now, Batch(len(ids), columns))
    return answers | warnings_by_row(len(ids), encoded.warnings if encoded else {})


def _restated(
    session: ArmedSession, batch: Batch, allowed: Ints, arm: int, probability: float
) -> Floats | None:
    """The distribution of a pull that was logged without `chances`, as in formats 1 and 2."""
    if "corrected" not in batch.columns:
        chances = session.learner.distribution(None, allowed)
        if isclose(chances[allowed == arm].sum(), probability):
            return chances
    return np.where(allowed == arm, probability, 1 - probability) if len(allowed) == 2 else None


def read_contexts(session: ArmedSession, batch: Batch, limits: Limits) -> Encoded | None:
    """A contextual bandit's features. A plain one only logs them, once they are found valid."""
    if session.config.needs.reads != "nothing":
        encoded = session.space.encode(batch, "x", limits)
        session.check_growth(encoded, limits)
        return encoded
    if "x" in batch.columns and limits is not UNLIMITED:
        for row, x in enumerate(batch.cells("x")):
            if x is not None:
                with among([row]):
                    unfixed = FeatureSpace(Features(), Needs(), session.arms)
                    unfixed.encode(Batch(1, {"x": [x]}), "x", limits, extend=False)
    return None


def context(session: ArmedSession, encoded: Encoded | None, row: int) -> Rows | None:
    if encoded is None:
        return None
    session.widen(encoded, row)
    return encoded.rows.between(row, row + 1)


def ids_or_new(call: Call) -> list[str]:
    """The ids of a call's rounds, with a new one for each that was given none.

    A new id is random, so that a reward meant for a deleted session of the same name cannot land,
    and in order of time, so that the index of ids grows at one end.
    """
    given = call.ids or [None] * call.batch.count
    time = f"{int(call.now * 1000):011x}"
    random = iter(secrets.token_bytes(7 * given.count(None)).hex(" ", 7).split())
    return [time + next(random) if round_id is None else round_id for round_id in given]


def allowed_arms(session: ArmedSession, arms: Any, row: int) -> Ints:
    """The indices of the arms that a pull's field `arms` allows."""
    if not isinstance(arms, list):
        raise Invalid(f"arms must be a list of the arms allowed, not {describe(arms)}.", row=row)
    chosen = {session.arms.arm(arm, "arms", row) for arm in arms} - session.retired
    if not chosen:
        raise Invalid("arms must allow at least one arm that is not retired.", row=row)
    return np.array(sorted(chosen), np.int64)


def _offer(session: ArmedSession, arms: Any, row: int) -> tuple[Ints, Available]:
    allowed = allowed_arms(session, arms, row)
    return allowed, session.available(allowed)
