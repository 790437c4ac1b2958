"""How the rounds of every kind of session meet its windows.

A check under `windowed` is given a batch with two more columns, which its event then keeps:

    windows: each round's window features. Whatever reads x adds them to it.
    joins: whether the round joined the windows here, as it does once, when it opens.

A replay works the features out again, so a fork may have other windows or leave rounds out. It
relies on the logged ones only for a round whose opening it has not seen.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import orjson

from regretless.features.batch import Batch
from regretless.features.windows import Reader, Served, is_unsorted, with_windows
from regretless.fields import OPENING_VERBS
from regretless.limits import Limits
from regretless.session.base import Session
from regretless.session.call import Answers, Call, Plan

_Check = TypeVar("_Check", bound=Callable[..., Plan])
_MOST_AT_ONE_MOMENT = 500  # rounds; a larger batch is more likely a history than live traffic
_AT_ONE_MOMENT = (
    "The windows go by the time of arrival, so they count all these rows as one moment. A history "
    "needs features.clock."
)
_UNSORTED = (
    "Many rows come after a later one with the same key, whose windows missed them. Sort a "
    "history by features.clock."
)


def windowed(check: _Check) -> _Check:
    """For the check of a call that opens or learns rounds, and logs its rows as its last event."""

    @wraps(check)
    def checked(session: Session, call: Call, **options: Any) -> Plan:
        if not session.windows.each:
            return check(session, call, **options)
        reader = Reader(session.windows, session.space.features, call.limits)
        added = _columns(session, reader, call)
        plan = check(session, call._replace(batch=_adding(call.batch, added)), **options)

        def change() -> Answers:
            reader.commit()
            answers = plan.change()
            verb, _, _, logged = session.events[-1]
            logged.columns |= added
            if verb in OPENING_VERBS:
                session.open.set_windows(logged.cells("id"), added["windows"])
            if session.space.features.clock is None and sum(added["joins"]) > _MOST_AT_ONE_MOMENT:
                return _warning(answers, call, _AT_ONE_MOMENT)
            return _warning_if_unsorted(answers, call, reader)

        return plan._replace(change=change)

    return cast(_Check, checked)


def windowed_prediction(check: _Check) -> _Check:
    """The same for `predict`, which without ids only reads the windows, unless it scores a file."""
    opening = windowed(check)

    @wraps(check)
    def checked(session: Session, call: Call) -> Plan:
        if not session.windows.each:
            return check(session, call)
        if call.ids is not None:
            return opening(session, call)
        windows, xs = session.windows, call.batch.cells("x")
        new_reader = partial(Reader, windows, session.space.features, call.limits)
        if windows.scored == 0:  # the file takes over from its start, lest a row meet itself
            start = new_reader().earliest(xs, call.now)
            for one in windows.each:
                one.forget_from(start)
        reader, joins = new_reader(), windows.scored is not None
        served = [reader.read(x, call.now, row, joins=joins) for row, x in enumerate(xs)]
        plan = check(session, call._replace(batch=_adding(call.batch, {"windows": served})))

        def change() -> Answers:
            reader.commit()
            windows.scored = (windows.scored or 0) + len(xs)
            return _warning_if_unsorted(plan.change(), call, reader)

        return plan._replace(change=change) if joins else plan

    return cast(_Check, checked)


def as_if_opened(session: Session, batch: Batch, now: float, limits: Limits) -> Batch:
    """Another session's openings, each x with the features that this one would give it."""
    if not session.windows.each:
        return batch
    reader = Reader(session.windows, session.space.features, limits)
    served = _columns(session, reader, Call(batch, None, now, limits))["windows"]
    return _adding(batch, {"x": with_windows(batch.cells("x"), served), "windows": served})


def as_served(session: Session, batch: Batch) -> Batch:
    """Another session's rounds, each x with those of its logged features that this one reads."""
    if not session.windows.each:
        return batch
    served = list(map(session.windows.own, batch.cells("windows")))
    return _adding(batch, {"x": with_windows(batch.cells("x"), served), "windows": served})


def _columns(session: Session, reader: Reader, call: Call) -> dict[str, list[Any]]:
    cells = call.batch.cells
    if call.ids is None and call.batch.columns.keys().isdisjoint(("id", "opened_at", "joins")):
        fresh = [reader.read(x, call.now, row, joins=True) for row, x in enumerate(cells("x"))]
        return {"windows": fresh, "joins": [True] * len(fresh)}
    xs, ids, opened_at = cells("x"), call.ids or cells("id"), cells("opened_at")
    joins = list(cells("joins"))
    if "joins" not in call.batch.columns:
        # Only feedback says when its round opened, and a pull made elsewhere when it was made.
        sources = zip(opened_at, cells("source"), strict=True)
        joins = [moment is None or source == "elsewhere" for moment, source in sources]
    served: list[Served] = []
    for row, logged in enumerate(cells("windows")):
        if (opened := session.open.get(ids[row])) is not None:
            joins[row] = False
            served.append(orjson.loads(opened.windows))
        elif joins[row]:
            arrival = call.now if opened_at[row] is None else opened_at[row]
            served.append(reader.read(xs[row], arrival, row, joins=True))
        else:
            served.append(session.windows.own(logged))
    return {"windows": served, "joins": joins}


def _warning_if_unsorted(answers: Answers, call: Call, reader: Reader) -> Answers:
    unsorted = is_unsorted(reader.late, call.batch.count)
    return _warning(answers, call, _UNSORTED) if unsorted else answers


def _warning(answers: Answers, call: Call, sentence: str) -> Answers:
    """Add a warning on a whole batch. One with `counters` is only single calls, merged."""
    if call.counters is None:
        said = answers.setdefault("warnings", [None] * call.batch.count)
        said[0] = [*(said[0] or ()), sentence]
    return answers


def _adding(batch: Batch, columns: dict[str, list[Any]]) -> Batch:
    return Batch(batch.count, {**batch.columns, **columns}, batch.single)
