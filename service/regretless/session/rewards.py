"""`reward`: settle a pull now, hold it until its deadline, or learn from one made elsewhere."""

from functools import partial
from itertools import accumulate
from typing import Any, Literal, NamedTuple

from regretless.errors import IdReused, Invalid, show
from regretless.features.batch import Batch
from regretless.features.space import Encoded
from regretless.features.values import iso_time, not_a_number, numbers_within, times
from regretless.learners.kinds import Caveat, Feedback
from regretless.session.arms import ArmedSession, Available, OpenPull
from regretless.session.call import Answers, Call, Plan, among, as_batch, unknown_round
from regretless.session.counter import Counter
from regretless.session.pulls import context, read_contexts

Outcome = tuple[float, float | None]  # a reward, and what the best arm would have paid


class Rewarded(NamedTuple):
    """A bandit's whole round, as it is logged."""

    id: str | None
    opened_at: float
    x: Any
    available: Available | None
    arm: Any
    probability: float | None
    reward: float
    best_reward: float | None
    source: Literal["reward", "default", "elsewhere"]


def check_reward(session: ArmedSession, call: Call) -> Plan:
    batch = call.batch
    rewards, bests = checked_rewards(session, batch)
    chances = numbers_within(batch, "probability", 0, 1, "send the chance that the arm had")
    moments, arms, xs = times(batch), batch.cells("arm"), batch.cells("x")
    late = session.open.settled_by(call)

    learning: dict[int, Rewarded] = {}
    holding: dict[str, Outcome] = {}
    answers: Answers = {"arm": [], "status": [], "learn_at": []}
    for row, round_id in enumerate(call.ids or [None] * batch.count):
        outcome = rewards[row], bests[row]
        if outcome[0] is None:
            raise not_a_number("reward", None, row)
        opened = late.get(row)
        if opened is None:
            arm = _arm_pulled_elsewhere(session, round_id, arms[row], chances[row], row)
            opened_at = call.now if (moment := moments[row]) is None else moment
            learning[row] = Rewarded(
                round_id, opened_at, xs[row], None, arm, chances[row], *outcome, "elsewhere"
            )
        else:
            arm = session.arms.values[opened.arm]
            _check_agrees(session, opened, arms[row], xs[row], outcome, row)
            if opened.default_reward is None:
                learning[row] = settled(session, opened, outcome, "reward")
            elif opened.summed:
                holding[opened.id] = _added(session, holding.get(opened.id, opened.held), outcome)
            elif opened.held is None:
                holding[opened.id] = outcome
        answers["arm"].append(arm)
        answers["status"].append("learned" if row in learning else "held")
        answers["learn_at"].append(None if row in learning else iso_time(late[row].deadline))

    counters: list[Counter] | None = None if call.counters is None else []
    learn = None
    if learning:
        rounds = as_batch(Rewarded._fields, list(learning.values()))
        if not late and "x" in batch.columns:
            rounds.columns["x"] = batch.columns["x"]  # a matrix knows its width; its rows do not
        with among(list(learning)):
            learn = check_learning(session, call._replace(batch=rounds, counters=counters))

    def change() -> Answers:
        before = None if counters is None else session.counter()
        if learn is not None:
            learn.change()
        if holding:
            held = [(round_id, *outcome) for round_id, outcome in holding.items()]
            hold(session, as_batch(("id", "reward", "best_reward"), held), call.now)
        if before and counters is not None and call.counters is not None:
            learned_by_row = accumulate(int(row in learning) for row in range(batch.count))
            call.counters.extend(counters[done - 1] if done else before for done in learned_by_row)
        return answers

    return Plan(change, None if learn is None else learn.encoded)


def checked_rewards(session: ArmedSession, batch: Batch) -> tuple[list[Any], list[Any]]:
    """Each row's reward and best reward, or None."""
    low, high = session.reward_range
    advice = "params.reward_range sets what is allowed"
    return (
        numbers_within(batch, "reward", low, high, advice),
        numbers_within(batch, "best_reward", low, high, advice),
    )


def _added(session: ArmedSession, held: Outcome | None, outcome: Outcome) -> Outcome:
    """Summed rewards stay within the range. The latest best reward stands for the whole round."""
    if held is None:
        return outcome
    low, high = session.reward_range
    total = min(max(held[0] + outcome[0], low), high)
    return total, held[1] if outcome[1] is None else outcome[1]


def _arm_pulled_elsewhere(
    session: ArmedSession, round_id: str | None, arm: Any, probability: float | None, row: int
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
    session: ArmedSession, opened: OpenPull, arm: Any, x: Any, outcome: Outcome, row: int
) -> None:
    if arm is not None and session.arms.arm(arm, "arm", row) != opened.arm:
        drawn = show(session.arms.values[opened.arm])
        raise IdReused(
            f"arm is {show(arm)}, but the round {show(opened.id)} drew {drawn}.", row=row
        )
    if x is not None:
        session.check_same_features(opened, x, row)
    if opened.held not in (None, outcome) and not opened.summed:
        raise IdReused(f"The round {show(opened.id)} already holds another reward.", row=row)


def settled(
    session: ArmedSession, opened: OpenPull, outcome: Outcome, source: Literal["reward", "default"]
) -> Rewarded:
    pulled = opened.available, session.arms.values[opened.arm], opened.probability
    return Rewarded(opened.id, opened.opened_at, opened.features(), *pulled, *outcome, source)


def check_learning(session: ArmedSession, call: Call) -> Plan:
    """For rows of `Rewarded`. One whose pull is not open here counts as made elsewhere."""
    encoded = read_contexts(session, call.batch, call.limits)
    return Plan(partial(_learn, session, call, encoded), encoded)


def _learn(session: ArmedSession, call: Call, encoded: Encoded | None) -> Answers:
    batch = call.batch
    rounds = list(map(Rewarded._make, zip(*map(batch.cells, Rewarded._fields), strict=True)))
    for start, stop in session.learning_runs(batch.count, call.now, counters=call.counters):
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
            outcome = done.reward, x, done.probability, done.best_reward
            orphan = opened is None and done.source != "elsewhere"
            session.learner.learn(Feedback(arm, *outcome, opened is None, orphan))
            session.totals.reward += done.reward
            ticket = b"" if opened is None else opened.ticket
            session.reporter.rewarded(arm, done.reward, ticket, orphan)
    if encoded is not None:
        batch = Batch(batch.count, batch.columns | {"x": encoded.given})
    session.log("reward", call.now, batch, learned=batch.count)
    return {}


def hold(session: ArmedSession, batch: Batch, now: float) -> Answers:
    outcomes = zip(batch.cells("reward"), batch.cells("best_reward"), strict=True)
    for round_id, outcome in zip(batch.cells("id"), outcomes, strict=True):
        if (opened := session.open.get(round_id)) is not None:
            opened.held = outcome
    session.log("hold", now, batch)
    return {}
