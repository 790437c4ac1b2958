"""Creating, finding, listing and deleting sessions. Replies are JSON."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from hashlib import blake2b
from typing import Any, NamedTuple

import orjson

from regretless.errors import (
    Damaged,
    InvalidConfig,
    Problem,
    SessionExists,
    UnknownField,
    UnknownSession,
    show,
)
from regretless.inputs.fields import iso_time
from regretless.limits import Limits
from regretless.sessions.persistence import snapshot
from regretless.sessions.persistence.journal import ORIGIN, Entry, Journal
from regretless.sessions.persistence.recovery import Recovered, find
from regretless.sessions.requests.idempotency import Key
from regretless.sessions.runtime import compiling
from regretless.sessions.runtime.loaded import LoadedSession
from regretless.sessions.runtime.service import Service
from regretless.sessions.state import views
from regretless.sessions.state.config import Config, SessionSpec, check_name, resolve, validate
from regretless.sessions.state.session import Session
from regretless.store.records import OUTLIVES_SESSIONS, Chain, Identity, SessionRow, Stale, Write


class UnsavedSession:
    """A session that is not stored yet, and everything that will be stored with it."""

    def __init__(self, session: Session, *, trained: bool = False) -> None:
        """A `trained` session's history begins at its present state."""
        compiling.prepare(session.config.algorithm)
        self.session = session
        self.journal = Journal(ORIGIN, [], base=0, calls=0)
        # Random, so that no replica can mistake a new life of a name for an old one.
        self.write = Write(Chain(1 + secrets.randbits(62)))
        if trained:
            self.journal.begin_at(self.write, session, snapshot.dump(session))
        self.record(Entry([]))

    def record(self, entry: Entry) -> None:
        """Add what has been done to the session to its history."""
        self.journal.record(self.write, self.session, entry)
        if self.journal.snapshot_due(self.session):
            self.journal.record_snapshot(self.write, self.session, snapshot.dump(self.session))


class Found(NamedTuple):
    created: bool
    reply: bytes


async def install(
    service: Service,
    name: str | None,
    build: Callable[[], Awaitable[UnsavedSession]],
    key: Key | None,
) -> bytes:
    """Store the session that `build` makes, unless the name is taken."""
    name = _new_name(key) if name is None else check_name(name)
    taken = await service.store.read(lambda reader: reader.session(name)) is not None
    if (first := await _first_reply(service, name, key)) is not None:
        return first
    if taken:
        raise _taken(name)
    service.refuse_if_overloaded()
    unsaved = await build()
    session, write, now = unsaved.session, unsaved.write, service.clock()
    kind = session.learner.kind
    identity = Identity(write.chain.incarnation, name, session.config.algorithm, kind, now)
    write.create = identity, orjson.dumps(session.config.document())
    reply = orjson.dumps(views.describe(session, identity))
    async with service.cache.seat(name) as seat:
        if not await _commit(service, name, write, key, reply):
            if (first := await _first_reply(service, name, key)) is None:
                raise _taken(name)
            return first
        await seat.vacate()
        seat.live = LoadedSession(Recovered(identity, session, unsaved.journal), service.store)
    await service.cache.keep_budget(in_use=name)
    return reply


async def create(service: Service, spec: SessionSpec, key: Key | None) -> bytes:
    def build() -> UnsavedSession:
        compiling.prepare(spec.algorithm)  # first, as checking some params runs kernels
        return UnsavedSession(Session(resolve(spec, service.limits), service.limits))

    return await install(service, spec.name, lambda: asyncio.to_thread(build), key)


async def get_or_create(service: Service, name: str, spec: SessionSpec, key: Key | None) -> Found:
    if spec.name not in (None, check_name(name)):
        raise InvalidConfig(f"name is {show(spec.name)} in the body but {show(name)} in the path.")
    if (first := await _first_reply(service, name, key)) is not None:
        return Found(True, first)

    async def agree(live: LoadedSession) -> bytes:
        await asyncio.to_thread(_check_agrees, name, spec, live.session.config, service.limits)
        return await _described(live)

    try:
        return Found(False, await service.run(name, agree))
    except UnknownSession:
        pass
    try:
        return Found(True, await create(service, spec.model_copy(update={"name": name}), key))
    except SessionExists:
        return Found(False, await service.run(name, agree))


def _check_agrees(name: str, spec: SessionSpec, config: Config, limits: Limits) -> None:
    """The fields sent agree if, laid over the session's own, they resolve to the same session."""
    created = config.document()
    for field, sent in spec.model_dump(exclude_none=True, exclude={"name"}).items():
        laid_over = created[field] | sent if isinstance(sent, dict) else sent
        try:
            asked = resolve(validate(SessionSpec, created | {field: laid_over}), limits).document()
            agrees = orjson.dumps(asked) == orjson.dumps(created)  # as text, true is not 1
        except Problem as problem:
            if isinstance(problem, UnknownField) and field == "params":
                raise
            agrees = False
        if not agrees:
            raise SessionExists(
                f"The session {show(name)} exists with {field} {show(created[field])}, not "
                f"{show(sent)}. Use another name, or delete it first."
            )


async def describe(service: Service, name: str) -> bytes:
    return await service.run(name, _described)


async def _described(live: LoadedSession) -> bytes:
    """In a thread, since params can be a large table."""
    document = await asyncio.to_thread(views.describe, live.session, live.identity)
    return orjson.dumps(document)


async def delete(service: Service, name: str, key: Key | None) -> bytes:
    """Replies with the session as it last was; if it is damaged, with its name and counter."""
    if (first := await _first_reply(service, name, key)) is not None:
        return first
    with suppress(Damaged, UnknownSession):
        await service.bring_up_to_date(name)
    async with service.cache.seat(name) as seat:
        live = seat.live
        await seat.vacate()
        while (first := await _first_reply(service, name, key)) is None:
            row = await service.store.read(lambda reader: find(reader, name))
            known = live is not None and live.identity == row.identity
            document = views.describe(live.session, row.identity) if live and known else {}
            reply = orjson.dumps(document | _summary(row))
            write = Write(Chain(row.identity.incarnation), delete=True)
            if await _commit(service, name, write, key, reply):
                return reply
        return first


async def listing(service: Service, after: str, limit: int) -> bytes:
    rows = await service.store.read(lambda reader: reader.sessions(after, limit + 1))
    following = rows[limit - 1].identity.name if len(rows) > limit else None
    return orjson.dumps({"sessions": list(map(_summary, rows[:limit])), "next": following})


def _summary(row: SessionRow) -> dict[str, Any]:
    _, name, algorithm, kind, created_at = row.identity
    return {
        "name": name,
        "algorithm": algorithm,
        "kind": kind,
        "created_at": iso_time(created_at),
        "counter": orjson.Fragment(row.counter),
    }


async def _commit(service: Service, name: str, write: Write, key: Key | None, reply: bytes) -> bool:
    """False if someone else took the name, or deleted the session, first."""
    if key is not None:
        write.lasting_receipts[_lasting(name, key)] = key.receipt(reply, service.clock())
    try:
        await service.store.writer.submit(write).committed()
    except Stale:
        return False
    return True


async def _first_reply(service: Service, name: str, key: Key | None) -> bytes | None:
    if key is None:
        return None
    found = await service.store.receipts(OUTLIVES_SESSIONS, [_lasting(name, key)])
    return next(map(key.first_reply, found.values()), None)


def _lasting(name: str, key: Key) -> bytes:
    return name.encode()[:128] + b"/" + key.stored


def _new_name(key: Key | None) -> str:
    """A retry gets the same name, so that it meets its first try on whichever replica."""
    unique = secrets.token_hex(6) if key is None else blake2b(key.stored, digest_size=6).hexdigest()
    return f"session-{unique}"


def _taken(name: str) -> SessionExists:
    return SessionExists(
        f"A session named {show(name)} exists. Choose another name, or PUT to get or create."
    )
