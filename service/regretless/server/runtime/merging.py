"""Single calls of one verb that arrive together, as one batch.

A batch leaves the state that its rounds leave one by one, so no caller can tell, and the rounds
share the work of being checked, read into arrays and logged.
"""

from collections.abc import Iterator, KeysView, Sequence
from itertools import groupby
from typing import NamedTuple

from regretless.errors import Problem
from regretless.features.batch import Batch, Column
from regretless.fields import Verb
from regretless.limits import Limits
from regretless.server.runtime.request import VerbRequest
from regretless.session.base import Session
from regretless.session.call import Call

MERGED_VERBS = ("update", "pull", "rank", "reward")


class Part(NamedTuple):
    """A request and its call or refusal; or several requests, and the call that merges them."""

    requests: Sequence[VerbRequest]
    call: Call | Problem


def merged(
    requests: Sequence[VerbRequest], session: Session, now: float, limits: Limits
) -> Iterator[Part]:
    """The requests in order, with each run of similar ones as one part."""
    for form, run in groupby(requests, _mergeable_form):
        alike = list(run)
        call = _as_one(alike, *form).call_for(session, now, limits) if form and alike[1:] else None
        if isinstance(call, Call):
            yield Part(alike, call._replace(counters=[]))
        else:
            yield from apart(alike, session, now, limits)


def apart(
    requests: Sequence[VerbRequest], session: Session, now: float, limits: Limits
) -> list[Part]:
    """A part for each request. Where a merged call is refused, this shows whose fault it was."""
    return [Part([request], request.call_for(session, now, limits)) for request in requests]


def _mergeable_form(request: VerbRequest) -> tuple[Verb, KeysView[str]] | None:
    rounds = request.rounds
    if isinstance(rounds, Batch) and rounds.single and not request.read_only:
        return (request.verb, rounds.columns.keys()) if request.verb in MERGED_VERBS else None
    return None


def _as_one(alike: list[VerbRequest], verb: Verb, fields: KeysView[str]) -> VerbRequest:
    singles = [request.rounds for request in alike if isinstance(request.rounds, Batch)]
    columns: dict[str, Column] = {
        field: [single.cells(field)[0] for single in singles] for field in fields
    }
    return VerbRequest(verb, Batch(len(alike), columns))
