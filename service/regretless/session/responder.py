"""Carrying out a session's calls, each at most once, and replying in JSON.

The server and the in-process `Model` both go through this, so they reply alike.
"""

from collections.abc import Callable, Sequence
from typing import Any, cast

import orjson

from regretless.errors import Problem
from regretless.features.batch import Batch
from regretless.features.values import refuse_unknown, round_ids
from regretless.fields import Verb
from regretless.limits import Limits
from regretless.session import replies
from regretless.session.base import Session
from regretless.session.call import Answers, Call, among, unknown_round
from regretless.session.call_log import EXPIRE, CallLog
from regretless.session.deduplication import Deduplicated, Served
from regretless.session.pending import OpenRound
from regretless.session.receipts import (
    CANCELLED,
    EXPIRED,
    Key,
    Receipt,
    Receipts,
    id_key,
    why_closed,
)


def checked_call(
    session: Session, verb: Verb, batch: Batch, now: float, limits: Limits, *, rows: bool = True
) -> Call:
    """A batch as a call, once its fields and ids are found right. Changes nothing."""
    try:
        refuse_unknown(batch.columns, session.fields(verb), verb)
        batch = session.identified(verb, batch, now)
        ids = round_ids(batch, limits) if "id" in batch.columns else []
    except Problem as problem:
        batch.locate(problem)
        raise
    return Call(batch, ids if any(ids) else None, now, limits, rows)


class Responder:
    """Serves calls in order. A refused call raises its `Problem`, and changes nothing.

    known: the receipts of the calls' ids and keys. Each call's new ones join them, for the next.
    calls: how many calls have written to the session, by which receipts age.
    made: the new receipts, for the owner to keep.
    """

    def __init__(self, session: Session, known: Receipts, calls: int) -> None:
        self.session = session
        self.known = known
        self.calls = calls
        self.made: Receipts = {}

    def first_reply(self, key: Key | None) -> bytes | None:
        """What was replied under this key, if it has been used."""
        if key is None or key.stored not in self.known:
            return None
        return key.first_reply(self.known[key.stored])

    def serve(self, verb: Verb, call: Call, key: Key | None) -> bytes:
        session, events = self.session, len(self.session.events)
        try:
            served = self._serve_new_rows(verb, call, self.calls + 1)
        except Problem as problem:
            call.batch.locate(problem)
            raise
        reply = replies.encode(session, verb, call, served)
        if key is not None and session.writes(verb, call):
            served.receipts[key.stored] = key.receipt(reply, call.now, self.calls + 1)
        if len(session.events) > events or served.receipts:
            self.calls += 1
        self._keep(served.receipts)
        return reply

    def serve_merged(
        self, verb: Verb, call: Call, keys: Sequence[Key | None]
    ) -> list[bytes] | None:
        """The replies of single calls that were merged into one, with a key or None for each.

        None, with nothing changed, if any of them is a repeat, is too late or would be refused.
        """
        keyed = {row: key for row, key in enumerate(keys) if key}
        stored = [key.stored for key in keyed.values()]
        stored += [id_key(round_id) for round_id in call.ids or () if round_id]
        if len(set(stored)) < len(stored) or not self.known.keys().isdisjoint(stored):
            return None
        try:
            if self.session.too_late(verb, call):
                return None
            served = self._serve_new_rows(verb, call, self.calls + len(keys))
        except Problem:
            return None
        each = replies.encode_each(served.answers, call.counters or [])
        for row, key in keyed.items():
            served.receipts[key.stored] = key.receipt(each[row], call.now, self.calls + row + 1)
        self.calls += len(keys)
        self._keep(served.receipts)
        return each

    def serve_log(self, log: CallLog, key: Key | None) -> bytes:
        """Play a log as one call.

        A later line's fault may show only once the earlier ones are applied. So if this raises and
        the session has new `events`, its owner must go back to the state that it had before.
        """
        session, events, number = self.session, len(self.session.events), self.calls + 1
        known = {
            stored: self.known[stored] for stored in log.receipt_keys() if stored in self.known
        }
        trial = Responder(session, known, number)

        def serve(verb: str, call: Call) -> Answers:
            if verb == EXPIRE:
                return trial._expire(call)
            served = trial._serve_new_rows(cast(Verb, verb), call, number)
            trial._keep(served.receipts)
            return served.answers

        reply = replies.encode_log(session, log, log.play(serve))
        if key is not None and log.writes:
            trial.made[key.stored] = key.receipt(reply, log.now, number)
        if len(session.events) > events or trial.made:
            self.calls = number
        self._keep(trial.made)
        return reply

    def cancel(self, round_id: str, now: float, key: Key | None) -> bytes:
        """Close an open round without learning from it."""
        session, stored = self.session, id_key(round_id)
        opened, receipt = session.open.get(round_id), self.known.get(stored)
        if opened is None and receipt is None:
            raise unknown_round(round_id, "There is nothing to cancel.")
        if opened is None or opened.answered:
            raise why_closed(round_id, receipt or Receipt(now, 0))

        def drop() -> dict[str, Any]:
            session.drop("cancel", [round_id], now)
            self._keep({stored: Receipt(now, self.calls + 1, closed=CANCELLED)})
            return {"id": round_id, "status": "cancelled", "counter": session.counter()}

        return self.change(drop, now, key)

    def change(self, act: Callable[[], dict[str, Any]], now: float, key: Key | None) -> bytes:
        """Make a change besides the verbs', and keep its reply under its key."""
        reply = orjson.dumps(act())
        if self.session.events or key is not None:
            self.calls += 1
        if key is not None:
            self._keep({key.stored: key.receipt(reply, now, self.calls)})
        return reply

    def pass_deadlines(self, now: float, most: int) -> bool:
        """End up to `most` rounds whose wait is over. True if more may be due."""
        due = self.session.pass_deadlines(now, most)
        self._remember_ended(due, now)
        return len(due) == most

    def _expire(self, call: Call) -> Answers:
        """End these rounds' waits now. One that is already closed is left as it is."""
        named = {one: self.session.open.get(one) for one in call.ids or () if one}
        for round_id, opened in named.items():
            if opened is None and id_key(round_id) not in self.known:
                raise unknown_round(round_id, "It has no wait to end.")
        due = [opened for opened in named.values() if opened is not None]
        self.session.end_waits(due, call.now)
        self._remember_ended(due, call.now)
        return {"id": call.batch.cells("id")}

    def _remember_ended(self, due: list[OpenRound], now: float) -> None:
        for opened in due:
            # Held feedback keeps its first reply, and is remembered afresh from now.
            closed = None if opened.answered and not opened.accumulates else EXPIRED
            self._keep({id_key(opened.id): Receipt(now, self.calls, closed=closed)})

    def _serve_new_rows(self, verb: Verb, call: Call, number: int) -> Served:
        """Apply the rows that are new, as the session's call `number`, and repeat the rest."""
        session = self.session
        if call.ids is None:
            answers = session.serve(verb, call) if call.batch.count else {}
            return Served(answers, session.counter(), {})
        rows = Deduplicated(session, verb, call, self.known)
        with among(rows.new):
            answers = session.serve(verb, rows.new_call()) if rows.new else {}
        return rows.complete(answers, number)

    def _keep(self, receipts: Receipts) -> None:
        for stored, receipt in receipts.items():
            # Put last, so that `known` stays in order of age.
            self.made[stored] = self.known[stored] = receipt.over(self.known.pop(stored, None))
