"""Serving requests to the verbs, several under one taking of the session's lock.

Each gets the reply, refusal or failure that it would get alone. They share the lock, the look-up of
their ids and keys, and the append.
"""

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial

from regretless.errors import Problem
from regretless.server.runtime import merging, replies, workers
from regretless.server.runtime.deduplication import keys_to_check
from regretless.server.runtime.group import CallGroup
from regretless.server.runtime.loaded import LoadedSession
from regretless.server.runtime.merging import Part
from regretless.server.runtime.request import Outcome, VerbRequest
from regretless.server.runtime.service import Service
from regretless.session.base import Session
from regretless.session.call import Call

_SECONDS_PER_ID = 2e-5  # for its receipt


class _Unattributed(Exception):
    """An unforeseen failure among several requests, none of which has been recorded."""


async def serve(service: Service, name: str, requests: Sequence[VerbRequest]) -> list[Outcome]:
    """The outcome of each request, in order, once all that they rest on is committed."""
    try:
        return await service.run(name, partial(_serve_or_give_up, service, requests))
    except _Unattributed:
        # The session is rebuilt from disk. Its lock is fair, so the requests keep their order.
        return await asyncio.gather(*(_serve_alone(service, name, one) for one in requests))


async def _serve_alone(service: Service, name: str, request: VerbRequest) -> Outcome:
    try:
        (outcome,) = await serve(service, name, [request])
    except Exception as error:
        return error
    return outcome


async def _serve_or_give_up(
    service: Service, requests: Sequence[VerbRequest], loaded: LoadedSession
) -> list[Outcome]:
    head = loaded.journal.head
    try:
        return await _serve_under_lock(service, requests, loaded)
    except Exception as error:
        if isinstance(error, Problem) or len(requests) == 1 or loaded.journal.head != head:
            raise
        raise _Unattributed from error


async def _serve_under_lock(
    service: Service, requests: Sequence[VerbRequest], loaded: LoadedSession
) -> list[Outcome]:
    session = loaded.session
    for request in requests:
        if request.subject is not None:
            request.subject.identity = loaded.identity
    seconds = sum(request.reading_seconds for request in requests)
    service.expect_work(loaded, seconds)
    parts, keys, serving = await workers.run(seconds, _read, service, session, requests)

    admitted = list(_admitted(service, loaded, parts))
    seconds += serving + sum(cost for _, cost in admitted)
    service.expect_work(loaded, seconds)

    known = await loaded.receipts(keys) if keys else {}
    group = CallGroup(loaded, [part for part, _ in admitted], known)
    return await loaded.change(seconds, group.serve)


def _read(
    service: Service, session: Session, requests: Sequence[VerbRequest]
) -> tuple[list[Part], list[bytes], float]:
    """The requests as calls, the ids and keys to look up, and the seconds to serve the calls."""
    parts = list(merging.merged(requests, session, service.clock(), service.limits))
    keys = [request.key.stored for request in requests if request.key is not None]
    seconds = 0.0
    for some, call in parts:
        if isinstance(call, Call):
            verb, ids = some[0].verb, call.ids or []
            keys += keys_to_check(session, verb, ids)
            seconds += session.cost(verb, call.batch) + len(ids) * _SECONDS_PER_ID
    return parts, keys, seconds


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
                each = merging.apart(requests, loaded.session, call.now, call.limits)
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
