"""Feedback that is held until its round's deadline, as the default label or reward is.

Learned on arrival, the reported outcomes would all come before the defaults of the same time. The
model would see a stream sorted by outcome, and its report would measure one.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

from regretless.features.batch import Batch
from regretless.features.values import iso_time
from regretless.session.base import Session
from regretless.session.call import Answers, Call, Plan, among, as_batch
from regretless.session.counter import Counter


class Holds(NamedTuple):
    """The rows of a call whose feedback is to be held.

    rounds: by row.
    feedback: what each round will hold, by id. A repeat of what it holds already is left out.
    answers: the fields of those rows' replies.
    """

    rounds: dict[int, Any]
    feedback: dict[str, tuple[Any, ...]]
    answers: Answers


def learn_or_hold(
    session: Session, call: Call, holds: Holds, check_learning: Callable[[Call], Plan]
) -> Plan:
    """Plan a call that holds some rows' feedback. `check_learning` is given the other rows."""
    count, held = call.batch.count, holds.rounds
    others = [row for row in range(count) if row not in held]
    counters: list[Counter] = []
    rest = call
    if held:
        rest = call._replace(
            batch=call.batch.select(others),
            ids=call.ids and [call.ids[row] for row in others],
            counters=None if call.counters is None else counters,
        )
    with among(others):
        learning = check_learning(rest) if others else Plan(dict)

    def change() -> Answers:
        before = session.counter() if held else None
        learned = learning.change() | {"status": ["learned"] * len(others)}
        if before is None:
            return learned | {"learn_at": [None] * count}
        if holds.feedback:
            rows = [(round_id, *feedback) for round_id, feedback in holds.feedback.items()]
            hold(session, as_batch(session.round_class.HOLD, rows), call.now)
        if call.counters is not None:  # holding leaves the counter as it is
            after = [before, *counters]
            call.counters.extend(after[n] for n in accumulate(r not in held for r in range(count)))
        waiting = holds.answers | {
            "status": ["held"] * len(held),
            "learn_at": [iso_time(opened.deadline) for opened in held.values()],
        }
        return interleaved(count, (list(held), waiting), (others, learned))

    return Plan(change, learning.encoded)


def hold(session: Session, batch: Batch, now: float) -> Answers:
    """Carry out a `hold` event."""
    for round_id, *feedback in zip(*map(batch.cells, session.round_class.HOLD), strict=True):
        if (opened := session.open.get(round_id)) is not None and opened.teaches_at_deadline:
            opened.held = tuple(feedback)
    session.log("hold", now, batch)
    return {}


def interleaved(count: int, *parts: tuple[list[int], Answers]) -> Answers:
    """The answers of a whole batch, from those of some of its rows."""
    whole: dict[str, list[Any]] = {}
    for rows, answers in parts:
        for field, values in answers.items():
            column = whole.setdefault(field, [None] * count)
            for row, value in zip(rows, values, strict=True):
                column[row] = value
    return whole
