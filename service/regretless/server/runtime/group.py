"""Applying a group of calls to a session, in order, each at most once."""

from collections.abc import Sequence

from regretless.errors import Forbidden, Problem
from regretless.fields import Verb
from regretless.server.runtime import merging, replies
from regretless.server.runtime.deduplication import Deduplicated, Served
from regretless.server.runtime.idempotency import id_key
from regretless.server.runtime.loaded import LoadedSession, Receipts
from regretless.server.runtime.merging import Part
from regretless.server.runtime.request import Outcome, VerbRequest
from regretless.session.call import Call, among


class CallGroup:
    """Calls and their stored receipts, `known`. Each call's new ones join those, for the next."""

    def __init__(self, loaded: LoadedSession, parts: Sequence[Part], known: Receipts) -> None:
        self._session, self._journal = loaded.session, loaded.journal
        self._parts = parts
        self._known = known
        self._made: Receipts = {}

    def serve(self) -> tuple[list[Outcome], Receipts]:
        outcomes: list[Outcome] = []
        for requests, call in self._parts:
            if isinstance(call, Problem) or len(requests) == 1:
                outcomes.append(self._serve_alone(requests[0], call))
            elif (together := self._serve_merged(requests, call)) is not None:
                outcomes += together
            else:
                each = merging.apart(requests, self._session, call.now, call.limits)
                outcomes += [self._serve_alone(request, own) for (request,), own in each]
        return outcomes, self._made

    def _serve_alone(self, request: VerbRequest, call: Call | Problem) -> Outcome:
        session, key, events = self._session, request.key, len(self._session.events)
        try:
            if key is not None and key.stored in self._known and not isinstance(call, Forbidden):
                return key.first_reply(self._known[key.stored])
            if isinstance(call, Problem):
                return call
            served = self._serve_once(request.verb, call, self._journal.calls + 1)
        except Problem as problem:
            if isinstance(call, Call):
                call.batch.locate(problem)
            return problem
        reply = replies.encode(session, request.verb, call, served)
        if key is not None and session.writes(request.verb, call):
            served.receipts[key.stored] = key.receipt(reply, call.now, self._journal.calls + 1)
        if len(session.events) > events or served.receipts:
            self._journal.calls += 1
        self._keep(served.receipts)
        return reply

    def _serve_merged(self, requests: Sequence[VerbRequest], call: Call) -> list[bytes] | None:
        """None, with nothing changed, if any of the calls is a repeat or would be refused."""
        keyed = {row: request.key for row, request in enumerate(requests) if request.key}
        keys = [key.stored for key in keyed.values()]
        keys += [id_key(round_id) for round_id in call.ids or () if round_id]
        if len(set(keys)) < len(keys) or not self._known.keys().isdisjoint(keys):
            return None
        before = self._journal.calls
        try:
            served = self._serve_once(requests[0].verb, call, before + len(requests))
        except Problem:
            return None
        each = replies.encode_each(served.answers, call.counters or [])
        for row, key in keyed.items():
            served.receipts[key.stored] = key.receipt(each[row], call.now, before + row + 1)
        self._journal.calls += len(requests)
        self._keep(served.receipts)
        return each

    def _serve_once(self, verb: Verb, call: Call, number: int) -> Served:
        """Apply the rows that are new, as the session's call `number`, and repeat the rest."""
        session = self._session
        if call.ids is None:
            answers = session.serve(verb, call) if call.batch.count else {}
            return Served(answers, session.counter(), {})
        rows = Deduplicated(session, verb, call, self._known)
        with among(rows.new):
            answers = session.serve(verb, rows.new_call()) if rows.new else {}
        return rows.complete(answers, number)

    def _keep(self, receipts: Receipts) -> None:
        for stored, receipt in receipts.items():
            self._made[stored] = self._known[stored] = receipt.over(self._known.get(stored))
