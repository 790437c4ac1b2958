"""`reward`: settle a pull now, hold it until its deadline, or learn from one made elsewhere."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Literal, NamedTuple, cast

from regretless.errors import IdReused, Invalid, show
from regretless.inputs.batch import Batch, Column
from regretless.inputs.fields import iso_time, not_a_number, numbers_within, times
from regretless.learners.kinds import Bandit, Caveat, Feedback
from regretless.limits import Limits
from regretless.sessions.state.call import (
    Answers,
    Call,
    among,
    check_same_features,
    settling,
    unknown_round,
)
from regretless.sessions.state.counter import Counter
from regretless.sessions.state.open_rounds import OpenRound
from regretless.sessions.state.pulls import context, read_contexts
from regretless.sessions.state.session import Session


class Rewarded(NamedTuple):
    """A bandit's whole round, as it is logged. `available` is as in `OpenRound`."""

    id: str | None
    opened_at: float
    x: Any
    available: int | list[int] | None
    arm: Any
    probability: float | None
    reward: float
    best_reward: float | None
    source: Literal["reward", "default", "elsewhere"]


def reward(session: Session, call: Call) -> Answers:
    batch = call.batch
    rewards, bests = checked_rewards(session, batch)
    chances = numbers_within(batch, "probability", 0, 1, "send the chance that the arm had")
    moments, arms, xs = times(batch), batch.cells("arm"), batch.cells("x")
    late = settling(session, call)

    learning: dict[int, Rewarded] = {}
    holding: list[tuple[str, float, float | None]] = []
    answers: Answers = {"arm": [], "status": [], "learn_at": []}
    for row, round_id in enumerate(call.ids or [None] * batch.count):
        outcome = rewards[row], bests[row]
        if outcome[0] is None:
            raise not_a_number("reward", None, row)
        opened = late.get(row)
        if opened is None:
            arm = _arm_pulled_elsewhere(session, round_id, arms[row], chances[row], row)
            opened_at = call.now if moments[row] is None else cast(float, moments[row])
            learning[row] = Rewarded(
                round_id, opened_at, xs[row], None, arm, chances[row], *outcome, "elsewhere"
            )
        else:
            arm = session.arms.values[opened.served]
            _check_agrees(session, opened, arms[row], xs[row], outcome, row)
            if opened.default_reward is None:
                learning[row] = settled(session, opened, outcome, "reward")
            elif opened.held is None:
                holding.append((opened.id, *outcome))
        answers["arm"].append(arm)
        answers["status"].append("learned" if row in learning else "held")
        answers["learn_at"].append(None if row in learning else iso_time(late[row].deadline))

    counters = None if call.counters is None else [session.counter()]
    if learning:
        rounds = as_batch(Rewarded._fields, list(learning.values()))
        if not late and "x" in batch.columns:
            rounds.columns["x"] = batch.columns["x"]  # a matrix knows its width; its rows do not
        with among(list(learning)):
            learn(session, rounds, call.now, call.limits, counters)
    if holding:
        hold(session, as_batch(("id", "reward", "best_reward"), holding), call.now)
    if counters and call.counters is not None:
        learned_by_row = accumulate(int(row in learning) for row in range(batch.count))
        call.counters.extend(counters[learned] for learned in learned_by_row)
    return answers


def checked_rewards(session: Session, batch: Batch) -> tuple[list[Any], list[Any]]:
    """Each row's reward and best reward, or None."""
    low, high = cast(Bandit[Any], session.learner).reward_range
    advice = "params.reward_range sets what is allowed"
    return (
        numbers_within(batch, "reward", low, high, advice),
        numbers_within(batch, "best_reward", low, high, advice),
    )


def _arm_pulled_elsewhere(
    session: Session, round_id: str | None, arm: Any, probability: float | None, row: int
) -> Any:
    if arm is None and round_id is not None:
        raise unknown_round(round_id, "For a pull made elsewhere, send its arm.", row)
    if arm is None:
        raise Invalid(
            "id is missing; send the pull's id, or the arm of one made elsewhere.", row=row
        )
    if probability == 0:
        raise Invalid("probability is 0, yet the arm was pulled; send its true chance.", row=row)
    return session.arms.values[session.arms.arm(arm, "arm", row)]


def _check_agrees(
    session: Session, opened: OpenRound, arm: Any, x: Any, outcome: tuple[Any, Any], row: int
) -> None:
    if arm is not None and session.arms.arm(arm, "arm", row) != opened.served:
        drawn = show(session.arms.values[opened.served])
        raise IdReused(
            f"arm is {show(arm)}, but the round {show(opened.id)} drew {drawn}.", row=row
        )
    if x is not None:
        check_same_features(session, opened, x, row)
    if opened.held not in (None, outcome):
        raise IdReused(f"The round {show(opened.id)} already holds another reward.", row=row)


def settled(
    session: Session,
    opened: OpenRound,
    outcome: tuple[float, float | None],
    source: Literal["reward", "default"],
) -> Rewarded:
    pulled = opened.available, session.arms.values[opened.served], opened.probability
    return Rewarded(opened.id, opened.opened_at, opened.features(), *pulled, *outcome, source)


def as_batch(fields: Sequence[str], rows: Sequence[tuple[Any, ...]]) -> Batch:
    columns: dict[str, Column] = dict(zip(fields, map(list, zip(*rows, strict=True)), strict=True))
    return Batch(len(rows), columns)


def learn(
    session: Session,
    batch: Batch,
    now: float,
    limits: Limits,
    counters: list[Counter] | None = None,
) -> None:
    """Learn from rows of `Rewarded`. One whose pull is not open here counts as made elsewhere."""
    learner = cast(Bandit[Any], session.learner)
    rounds = list(map(Rewarded._make, zip(*map(batch.cells, Rewarded._fields), strict=True)))
    encoded = read_contexts(session, batch, limits)
    if encoded is not None:
        session.admit(encoded, limits)
        batch = Batch(batch.count, batch.columns | {"x": encoded.given})
    for start, stop in session.learning_runs(batch.count, now, counters=counters):
        for row in range(start, stop):
            done = rounds[row]
            opened = session.open.get(done.id)
            if opened is None:
                session.note(Caveat.ELSEWHERE)
            else:
                session.open.close(opened)
            if done.source == "default":
                session.note(Caveat.DEFAULTED)
            arm, x = session.arms.arm(done.arm, "arm", row), context(session, encoded, row)
            learner.learn(
                Feedback(arm, done.reward, x, done.probability, done.best_reward, opened is None)
            )
            session.totals.reward += done.reward
    session.log("reward", now, batch, learned=batch.count)


def hold(session: Session, batch: Batch, now: float) -> None:
    outcomes = zip(batch.cells("reward"), batch.cells("best_reward"), strict=True)
    for round_id, outcome in zip(batch.cells("id"), outcomes, strict=True):
        if (opened := session.open.get(round_id)) is not None:
            opened.held = outcome
    session.log("hold", now, batch)
