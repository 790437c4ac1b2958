"""Applying a group of calls to a session, in order, each at most once."""

from collections.abc import KeysView, Sequence
from itertools import groupby

from regretless.errors import Forbidden, Problem
from regretless.inputs.formats.context import Verb
from regretless.sessions.requests import merging, replies
from regretless.sessions.requests.deduplication import Deduplicated, Served
from regretless.sessions.requests.idempotency import id_key
from regretless.sessions.requests.request import Outcome, VerbRequest
from regretless.sessions.runtime.loaded import LoadedSession, Receipts
from regretless.sessions.state.call import Call, among

_Member = tuple[VerbRequest, Call | Problem]


class CallGroup:
    """Calls and their stored receipts, `known`. Each call's new ones join those, for the next."""

    def __init__(
        self,
        loaded: LoadedSession,
        requests: Sequence[VerbRequest],
        calls: Sequence[Call | Problem],
        known: Receipts,
    ) -> None:
        self._session, self._journal = loaded.session, loaded.journal
        self._members = zip(requests, calls, strict=True)
        self._known = known
        self._made: Receipts = {}

    def serve(self) -> tuple[list[Outcome], Receipts]:
        outcomes: list[Outcome] = []
        for form, members in groupby(self._members, _mergeable_form):
            alike = list(members)
            merged = self._serve_merged(alike) if form and len(alike) > 1 else None
            outcomes += merged or [self._serve_alone(request, call) for request, call in alike]
        return outcomes, self._made

    def _serve_alone(self, request: VerbRequest, call: Call | Problem) -> Outcome:
        key, events = request.key, len(self._session.events)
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
        return self._reply(request, call, served, wrote=len(self._session.events) > events)

    def _serve_merged(self, alike: list[_Member]) -> list[Outcome] | None:
        """None, with nothing changed, if any of the calls is a repeat or would be refused."""
        requests = [request for request, _ in alike]
        calls = [call for _, call in alike if isinstance(call, Call)]
        keys = [request.key.stored for request in requests if request.key is not None]
        keys += [id_key(str(call.ids[0])) for call in calls if call.ids]
        if len(set(keys)) < len(keys) or not self._known.keys().isdisjoint(keys):
            return None
        merged = merging.merge(calls)
        try:
            served = self._serve_once(requests[0].verb, merged, self._journal.calls + len(calls))
        except Problem:
            return None
        each = zip(requests, calls, merging.split(merged, served), strict=True)
        return [self._reply(request, call, one, wrote=True) for request, call, one in each]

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

    def _reply(self, request: VerbRequest, call: Call, served: Served, *, wrote: bool) -> bytes:
        """Also counts the call, and keeps its receipts."""
        reply = replies.encode(self._session, request.verb, call, served)
        if request.key is not None and self._session.writes(request.verb, call):
            receipt = request.key.receipt(reply, call.now, self._journal.calls + 1)
            served.receipts[request.key.stored] = receipt
        if wrote or served.receipts:
            self._journal.calls += 1
        for stored, receipt in served.receipts.items():
            self._made[stored] = self._known[stored] = receipt.over(self._known.get(stored))
        return reply


def _mergeable_form(member: _Member) -> tuple[Verb, KeysView[str]] | None:
    request, call = member
    if request.verb in merging.MERGED_VERBS and isinstance(call, Call) and call.batch.single:
        return request.verb, call.batch.columns.keys()
    return None
