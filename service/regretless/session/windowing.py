"""How the rounds of every kind of session meet its windows.

A check under `windowed` is given a batch with two more columns, which its event then keeps:

    windows: each round's window features. Whatever reads x adds them to it.
    joins: whether the round joined the windows here, as it does once, when it opens.

A replay works the features out again, so a fork may have other windows or leave rounds out. It
relies on the logged ones only for a round whose opening it has not seen.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import orjson

from regretless.features.batch import Batch
from regretless.features.windows import Reader, Served, with_windows
from regretless.fields import OPENING_VERBS
from regretless.limits import Limits
from regretless.session.base import Session
from regretless.session.call import Answers, Call, Plan

_Check = TypeVar("_Check", bound=Callable[..., Plan])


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
            return answers

        return plan._replace(change=change)

    return cast(_Check, checked)


def windowed_prediction(check: _Check) -> _Check:
    """The same for `predict`, which without ids only reads the windows."""
    opening = windowed(check)

    @wraps(check)
    def checked(session: Session, call: Call) -> Plan:
        if not session.windows.each:
            return check(session, call)
        if call.ids is not None:
            return opening(session, call)
        reader, xs = Reader(session.windows, session.space.features, call.limits), call.batch
        served = [reader.read(x, call.now, row, joins=False) for row, x in enumerate(xs.cells("x"))]
        return check(session, call._replace(batch=_adding(xs, {"windows": served})))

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


def _adding(batch: Batch, columns: dict[str, list[Any]]) -> Batch:
    return Batch(batch.count, {**batch.columns, **columns}, batch.single)
