"""The way of a request to a verb, from its parsed body to its committed reply, in that order.

1. Small requests that reach a session together are gathered into a group.
2. Under one taking of the session's lock, each run of similar single calls is merged into a batch.
   A batch leaves the state that its rounds leave one by one, so no caller can tell.
3. The calls are admitted, their ids and keys are looked up at once, and they are served in order.
4. One append holds them all, and each gets the reply, refusal or failure that it would get alone.
"""

import asyncio
from collections.abc import Iterator, KeysView, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import NamedTuple

from regretless.errors import Forbidden, Problem, Unavailable
from regretless.features.batch import Batch, Column
from regretless.fields import Verb
from regretless.formats import read_batch
from regretless.formats.options import FileOptions
from regretless.limits import Limits
from regretless.server.runtime import workers
from regretless.server.runtime.etags import SUBJECT, Subject
from regretless.server.runtime.loaded import LoadedSession
from regretless.server.runtime.memory import Claim
from regretless.server.runtime.service import Service
from regretless.session import replies
from regretless.session.base import Session
from regretless.session.call import Call, read_only_refusal
from regretless.session.deduplication import keys_to_check
from regretless.session.receipts import Key
from regretless.session.responder import Responder, checked_call

MERGED_VERBS = ("update", "pull", "rank", "reward")
_MOST_TOGETHER = 64
_LOOP_PASSES_FROM_SOCKET = 2
_SECONDS_PER_ID = 2e-5  # for its receipt

Outcome = bytes | Exception  # a reply in JSON, a refusal, or an unforeseen failure


class File(NamedTuple):
    """A batch that can be read only under the session's lock, as the session says how."""

    body: bytes
    media_type: str
    charset: str | None
    options: FileOptions


@dataclass(slots=True)
class VerbRequest:
    """What was sent to a verb.

    rounds: a `Problem` if the body could not be parsed. It is told only once the session, the verb
        and the key have been found right.
    rows: whether the reply lists each round.
    read_only: whether the caller may change nothing.
    claim: where the reply's memory is counted.
    reading_seconds: an estimate for checking the rounds and turning them into arrays, or 0 if they
        are few enough to share a group with other requests.
    subject: for the reply's ETag, since another request's task may serve this one.
    """

    verb: Verb
    rounds: Batch | File | Problem
    key: Key | None = None
    rows: bool = True
    read_only: bool = False
    claim: Claim | None = None
    reading_seconds: float = 0.0
    subject: Subject | None = field(default_factory=SUBJECT.get)

    def call_for(self, session: Session, now: float, limits: Limits) -> Call | Problem:
        """The rounds with their fields and ids checked, or the refusal. Changes nothing."""
        batch = self.rounds
        try:
            session.fields(self.verb)
            if isinstance(batch, Problem):
                return batch
            if isinstance(batch, File):
                batch = read_batch(*batch, session.reading(self.verb, limits))
            call = checked_call(session, self.verb, batch, now, limits, rows=self.rows)
        except Problem as problem:
            return problem
        if self.read_only and session.writes(self.verb, call):
            return read_only_refusal()
        return call


_Followers = list[tuple[VerbRequest, asyncio.Future[Outcome]]]


class Part(NamedTuple):
    """A request and its call or refusal; or several requests, and the call that merges them."""

    requests: Sequence[VerbRequest]
    call: Call | Problem


class _Unattributed(Exception):
    """An unforeseen failure among several requests, none of which has been recorded."""


class Coalescer:
    """The first request of a group leads: its task serves those that have joined it."""

    def __init__(self, service: Service) -> None:
        self.limits = service.limits
        self.service = service
        self._loop = asyncio.get_running_loop()  # asking for it each time is a system call
        self._open_groups: dict[str, _Followers] = {}

    async def submit(self, name: str, request: VerbRequest) -> bytes:
        """The request's reply in JSON, once it is committed. Raises its refusal or failure."""
        followers = self._open_groups.get(name)
        if request.reading_seconds:
            (outcome,) = await serve(self.service, name, [request])
        elif followers is None or len(followers) + 1 >= _MOST_TOGETHER:
            outcome = await self._lead(name, request)
        else:
            answered: asyncio.Future[Outcome] = self._loop.create_future()
            followers.append((request, answered))
            outcome = await answered
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _lead(self, name: str, request: VerbRequest) -> Outcome:
        followers: _Followers = []
        try:
            await self._gather(name, followers)
            requests = [request, *(follower for follower, _ in followers)]
            own, *others = await serve(self.service, name, requests)
        except BaseException as error:
            for _, answered in followers:
                if not answered.cancelled():
                    answered.set_exception(error if isinstance(error, Exception) else cut_short())
            raise
        for (_, answered), outcome in zip(followers, others, strict=True):
            if not answered.cancelled():
                answered.set_result(outcome)
        if followers:
            await asyncio.sleep(0)  # answered ahead of them, its next request would come alone
        return own

    async def _gather(self, name: str, followers: _Followers) -> None:
        """While requests keep joining, more are likely on the sockets. A lone one does not wait."""
        self._open_groups[name] = followers
        try:
            await asyncio.sleep(0)
            joined = 0
            while joined < len(followers) < _MOST_TOGETHER - 1:
                joined = len(followers)
                for _ in range(_LOOP_PASSES_FROM_SOCKET):
                    await asyncio.sleep(0)
        finally:
            if self._open_groups.get(name) is followers:
                del self._open_groups[name]


def cut_short() -> Unavailable:
    return Unavailable(
        "The server is stopping, and the call may or may not have been made. "
        "Retry with the same id or Idempotency-Key."
    )


async def serve(service: Service, name: str, requests: Sequence[VerbRequest]) -> list[Outcome]:
    """The outcome of each request, in order, once all that they rest on is committed."""

    async def alone(request: VerbRequest) -> Outcome:
        try:
            return (await serve(service, name, [request]))[0]
        except Exception as error:
            return error

    try:
        return await service.run(name, partial(_serve_under_lock, service, requests))
    except _Unattributed:
        # The session is rebuilt from disk. Its lock is fair, so the requests keep their order.
        return await asyncio.gather(*map(alone, requests))


async def _serve_under_lock(
    service: Service, requests: Sequence[VerbRequest], loaded: LoadedSession
) -> list[Outcome]:
    head = loaded.journal.head
    for request in requests:
        if request.subject is not None:
            request.subject.identity = loaded.identity
    try:
        seconds = sum(request.reading_seconds for request in requests)
        service.expect_work(loaded, seconds)
        parts, keys, serving = await workers.run(seconds, _read, service, loaded.session, requests)

        admitted = list(_admitted(service, loaded, parts))
        seconds += serving + sum(cost for _, cost in admitted)
        service.expect_work(loaded, seconds)

        responder = loaded.responder(await loaded.receipts(keys) if keys else {})
        respond = partial(_respond, responder, [part for part, _ in admitted])
        return await loaded.change(seconds, responder, respond)
    except Exception as error:
        if isinstance(error, Problem) or len(requests) == 1 or loaded.journal.head != head:
            raise
        raise _Unattributed from error


def _read(
    service: Service, session: Session, requests: Sequence[VerbRequest]
) -> tuple[list[Part], list[bytes], float]:
    """The requests as calls, the ids and keys to look up, and the seconds to serve the calls."""
    parts = list(_merged(requests, session, service.clock(), service.limits))
    keys = [request.key.stored for request in requests if request.key is not None]
    seconds = 0.0
    for some, call in parts:
        if isinstance(call, Call):
            verb, ids = some[0].verb, call.ids or []
            keys += keys_to_check(session, verb, ids)
            seconds += session.cost(verb, call.batch) + len(ids) * _SECONDS_PER_ID
    return parts, keys, seconds


def _merged(
    requests: Sequence[VerbRequest], session: Session, now: float, limits: Limits
) -> Iterator[Part]:
    """The requests in order, with each run of similar ones as one part."""
    for form, run in groupby(requests, _mergeable_form):
        alike = list(run)
        call = _as_one(alike, *form).call_for(session, now, limits) if form and alike[1:] else None
        if isinstance(call, Call):
            yield Part(alike, call._replace(counters=[]))
        else:
            yield from _apart(alike, session, now, limits)


def _apart(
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


def _admitted(
    service: Service, loaded: LoadedSession, parts: list[Part]
) -> Iterator[tuple[Part, float]]:
    """Each part with the seconds for its reply, or with its refusal if there is no room."""
    for part in parts:
        requests, call = part
        if isinstance(call, Problem):
            yield part, 0.0
            continue
        try:
            yield part, _admit(service, loaded, requests[0], call)
        except Problem as problem:
            if len(requests) == 1:
                yield Part(requests, problem), 0.0
            else:
                each = _apart(requests, loaded.session, call.now, call.limits)
                yield from _admitted(service, loaded, each)


def _admit(service: Service, loaded: LoadedSession, request: VerbRequest, call: Call) -> float:
    """The seconds to write the call's reply, unless the disk or memory has no room for it."""
    session = loaded.session
    if session.writes(request.verb, call):
        loaded.refuse_if_following()
        service.refuse_if_overloaded()
    reply_bytes = session.reply_values(request.verb, call) * replies.VALUE_BYTES
    if reply_bytes > replies.UNCOUNTED_BYTES and request.claim is not None:
        request.claim.expect_reply(reply_bytes, "Send smaller batches")
    return workers.copying(reply_bytes)


def _respond(responder: Responder, parts: list[Part]) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for requests, call in parts:
        if isinstance(call, Problem) or len(requests) == 1:
            outcomes.append(_respond_alone(responder, requests[0], call))
            continue
        keys = [request.key for request in requests]
        if (together := responder.serve_merged(requests[0].verb, call, keys)) is not None:
            outcomes += together
        else:
            outcomes += _respond(
                responder, _apart(requests, responder.session, call.now, call.limits)
            )
    return outcomes


def _respond_alone(responder: Responder, request: VerbRequest, call: Call | Problem) -> Outcome:
    """A repeat gets its first reply even if it would now be refused, unless for its API key."""
    try:
        if not isinstance(call, Forbidden) and (first := responder.first_reply(request.key)):
            return first
        return (
            call if isinstance(call, Problem) else responder.serve(request.verb, call, request.key)
        )
    except Problem as problem:
        return problem
