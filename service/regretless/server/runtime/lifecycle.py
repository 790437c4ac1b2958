"""Creating, finding, listing and deleting sessions. Replies are JSON."""

import re
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from typing import Any, NamedTuple, cast

import orjson

from regretless.errors import (
    Invalid,
    InvalidConfig,
    Problem,
    Replaced,
    SessionExists,
    UnknownField,
    UnknownSession,
    show,
)
from regretless.features.values import iso_time
from regretless.limits import MIB, Limits
from regretless.server.runtime import compiling, etags, workers
from regretless.server.runtime.journal import ORIGIN, Entry, Journal
from regretless.server.runtime.loaded import LoadedSession
from regretless.server.runtime.recovery import Recovered, find
from regretless.server.runtime.service import Service
from regretless.server.store.reader import Reader
from regretless.server.store.records import (
    OUTLIVES_SESSIONS,
    Chain,
    Identity,
    Link,
    SessionRow,
    Stale,
    Write,
    new_id,
)
from regretless.session import snapshot
from regretless.session.base import Session
from regretless.session.config import Config, SessionSpec, check_name, resolve
from regretless.session.kinds import new_session
from regretless.session.receipts import Key
from regretless.session.validation import validate

_LOADED_TO_DESCRIBE_BYTES = 64 * MIB
_LEADS = {"following": None, "lag": None}
_PART_OF_A_NAME = re.compile("[A-Za-z0-9._-]*")


class UnsavedSession:
    """A session that is not stored yet, and everything that will be stored with it."""

    def __init__(self, session: Session, *, trained: bool = False) -> None:
        """A `trained` session's history begins at its present state."""
        compiling.prepare(session.config.algorithm)
        self.session = session
        self.journal = Journal(ORIGIN, [], base=0, calls=0)
        self.write = Write(Chain(new_id()))
        if trained:
            self.journal.begin_at(self.write, session, snapshot.dump(session))
        self.record(Entry([]))

    def record(self, entry: Entry) -> None:
        """Add what has been done to the session to its history."""
        self.journal.record(self.write, self.session, entry)
        if self.journal.snapshot_due(self.session):
            self.journal.record_snapshot(self.write, self.session, snapshot.dump(self.session))

    def named(self, name: str, now: float, created_at: float | None = None) -> Recovered:
        """Make its write the one that creates it under this name."""
        config, write = self.session.config, self.write
        chain, born = write.chain, now if created_at is None else created_at
        identity = Identity(
            chain.incarnation, name, config.algorithm, config.learner.kind, born, chain.ledger
        )
        write.create = identity, orjson.dumps(config.stored())
        write.link = self.journal.link
        if self.journal.following:
            write.next_deadline = None
        write.updated_at = self.journal.updated_at = now
        return Recovered(identity, self.session, self.journal)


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
    name = new_name(key) if name is None else check_name(name)
    exists = await service.store.read(lambda reader: reader.session(name)) is not None
    if (first := await first_reply(service, name, key)) is not None:
        return first
    if exists:
        raise taken(name)
    service.refuse_if_overloaded()
    unsaved = await build()
    await service.store.staging.creation(unsaved.write)
    recovered = unsaved.named(name, service.clock())
    link = unsaved.journal.link
    ties = await service.store.read(partial(_following, link)) if link else {}
    reply = await description(recovered.identity, recovered.session, ties)
    async with service.cache.entry(name) as entry:
        if await _commit(service, name, unsaved.write, key, reply):
            await entry.unload()
            entry.loaded = LoadedSession(recovered, service.store)
            etags.note_subject(recovered.identity)
            first = reply
    if first is None:
        await service.store.staging.abandon(unsaved.write)
        if (first := await first_reply(service, name, key)) is None:
            if link and not await service.store.read(lambda reader: reader.session(name)):
                raise Replaced("The session to follow was replaced or deleted meanwhile; retry.")
            raise taken(name)
    await service.cache.wait_for_room()
    return first


async def create(service: Service, spec: SessionSpec, key: Key | None) -> bytes:
    def new() -> UnsavedSession:
        return UnsavedSession(new_session(resolve(spec, service.limits), service.limits))

    async def build() -> UnsavedSession:
        await compiling.ready(spec.algorithm)  # first, as checking some params runs kernels
        return await workers.run(workers.SHORT, new)

    return await install(service, spec.name, build, key)


async def get_or_create(service: Service, name: str, spec: SessionSpec, key: Key | None) -> Found:
    if spec.name not in (None, check_name(name)):
        raise InvalidConfig(f"name is {show(spec.name)} in the body but {show(name)} in the path.")
    if (first := await first_reply(service, name, key)) is not None:
        return Found(True, first)

    async def agree(loaded: LoadedSession) -> bytes:
        origin = await service.store.read(lambda reader: reader.origin(loaded.identity))
        session, limits = loaded.session, service.limits
        await workers.run(workers.SHORT, _check_agrees, name, spec, session, origin, limits)
        return await _described(service, loaded)

    try:
        return Found(False, await service.run(name, agree))
    except UnknownSession:
        pass
    try:
        return Found(True, await create(service, spec.model_copy(update={"name": name}), key))
    except SessionExists:
        return Found(False, await service.run(name, agree))


def _check_agrees(
    name: str, spec: SessionSpec, session: Session, origin: bytes, limits: Limits
) -> None:
    """Each setting that was sent must be as the name was created, or as the session is now."""
    config, described = session.config, session.describe()
    created = Config.from_stored(orjson.loads(origin))
    documents = created.document(), config.document() | session.terms.document()
    for field, sent in spec.model_dump(exclude_none=True, exclude={"name"}).items():
        for key, value in sent.items() if isinstance(sent, dict) else [(None, sent)]:
            present = described.get(field) if key is None else described[field].get(key)
            counted = field == "arms" and isinstance(value, int) and value == len(present or ())
            if _same(list(range(value)) if counted else value, present):
                continue  # such as arms that were added, or labels that were learned
            outcomes = [_laid_over(each, field, key, value, limits) for each in documents]
            if any(map(_same, outcomes, documents)):
                continue
            if field == "params" and all(isinstance(each, UnknownField) for each in outcomes):
                raise cast(UnknownField, outcomes[-1])
            setting = field if key is None else f"{field}.{key}"
            raise SessionExists(
                f"The session {show(name)} exists with {setting} {show(present)}, not "
                f"{show(value)}, and PUT changes nothing. Leave that out, use another name, or "
                "change the session by PATCH, or by fork with replace."
            )


def _laid_over(
    document: dict[str, Any], field: str, key: str | None, value: Any, limits: Limits
) -> dict[str, Any] | Problem:
    """What a config would resolve to with one setting changed, or why it would be refused."""
    changed = {field: value if key is None else document[field] | {key: value}}
    try:
        return resolve(validate(SessionSpec, document | changed), limits).document()
    except Problem as problem:
        return problem


def _same(one: Any, other: Any) -> bool:
    """As JSON text, in which true is not 1."""
    return not isinstance(one, Problem) and orjson.dumps(one) == orjson.dumps(other)


def document_of(session: Session, identity: Identity) -> dict[str, Any]:
    named = {"name": identity.name, "kind": session.kind}
    return named | {"created_at": iso_time(identity.created_at)} | _LEADS | session.describe()


async def describe(service: Service, name: str) -> bytes:
    return await service.run(name, partial(_described, service))


async def _described(service: Service, loaded: LoadedSession) -> bytes:
    identity, link = loaded.identity, loaded.journal.link
    ties: dict[str, Any] = {}
    if loaded.journal.following:
        ties = await service.store.read(partial(_following, link))
    elif followers := await service.store.follower_names(identity.incarnation):
        ties = {"followers": followers}
    return await description(identity, loaded.session, ties)


async def description(identity: Identity, session: Session, ties: dict[str, Any]) -> bytes:
    """`ties` name the session that it follows, or those that follow it."""
    # In a thread, since params can be a large table.
    document = await workers.run(workers.SHORT, document_of, session, identity)
    return orjson.dumps(document | ties)


def _following(link: Link | None, reader: Reader) -> dict[str, Any]:
    if link is None or link.position is None or not (source := reader.incarnation(link.source)):
        return {}
    return {"following": source.identity.name, "lag": max(0, source.rounds - link.rounds)}


async def delete(service: Service, name: str, key: Key | None) -> bytes:
    """Replies with the session as it last was; if it is not loaded, with its name and counter.

    Nothing here needs the session to load, and its rows are removed after the reply.
    """
    if (first := await first_reply(service, name, key)) is not None:
        return first
    with suppress(Exception):
        in_memory = service.cache.peek(name) is not None
        if in_memory or await service.store.read(partial(_is_small, name)):
            await service.bring_up_to_date(name)
    async with service.cache.entry(name) as entry:
        loaded = entry.loaded
        await entry.unload()
        while (first := await first_reply(service, name, key)) is None:
            row = await service.store.read(lambda reader: find(reader, name))
            identity, document = row.identity, {}
            if loaded is not None and loaded.identity == identity:
                document = document_of(loaded.session, identity)
            reply = orjson.dumps(document | _summary(row))
            write = Write(Chain(identity.incarnation, identity.ledger), delete=True)
            if await _commit(service, name, write, key, reply):
                return reply
        return first


def _is_small(name: str, reader: Reader) -> bool:
    incarnation = find(reader, name).identity.incarnation
    return not reader.has_snapshot_over(incarnation, _LOADED_TO_DESCRIBE_BYTES)


async def listing(
    service: Service,
    after: str,
    limit: int,
    search: str = "",
    sort: str = "name",
    within: str = "*",
) -> bytes:
    """A page of the sessions whose names hold `search`, by `name` or the latest `updated` first.

    `within` limits it to one name, or to a prefix followed by `*`.
    """
    before = None
    if sort == "updated":
        time, _, after = (after or "inf").partition("_")
        try:
            before = float(time)
        except ValueError:
            raise Invalid("after must be the `next` of a page with the same sort.") from None

    def read(reader: Reader) -> tuple[list[SessionRow], list[dict[str, Any]], int]:
        if not _PART_OF_A_NAME.fullmatch(search):
            return [], [], 0  # no name holds it, and the databases differ on such text
        rows = reader.sessions(after, limit + 1, search, before, within)
        listed = [_summary(row) | _following(row.link, reader) for row in rows[:limit]]
        return rows, listed, reader.count(search, within)

    rows, sessions, total = await service.store.read(read)
    cursor = None
    if len(rows) > limit:
        last = rows[limit - 1]
        cursor = last.identity.name if before is None else f"{last.updated_at}_{last.identity.name}"
    return orjson.dumps({"sessions": sessions, "next": cursor, "total": total})


def _summary(row: SessionRow) -> dict[str, Any]:
    identity = row.identity
    return {
        "name": identity.name,
        "algorithm": identity.algorithm,
        "kind": identity.kind,
        "created_at": iso_time(identity.created_at),
        "updated_at": iso_time(row.updated_at),
        **_LEADS,
        "quality": row.quality and orjson.Fragment(row.quality),
        "counter": orjson.Fragment(row.counter),
    }


async def _commit(service: Service, name: str, write: Write, key: Key | None, reply: bytes) -> bool:
    """False if someone else took the name, or deleted the session, first."""
    remember(write, name, key, reply, service.clock())
    try:
        await service.store.writer.submit(write).committed()
    except Stale:
        return False
    return True


def remember(write: Write, name: str, key: Key | None, reply: bytes, now: float) -> None:
    """Have a write keep the reply to a call that creates, replaces or deletes a session."""
    if key is not None:
        write.lasting_receipts[_lasting(name, key)] = key.receipt(reply, now)


async def first_reply(service: Service, name: str, key: Key | None) -> bytes | None:
    if key is None:
        return None
    found = await service.store.receipts(OUTLIVES_SESSIONS, [_lasting(name, key)])
    return next(map(key.first_reply, found.values()), None)


def _lasting(name: str, key: Key) -> bytes:
    return name.encode()[:128] + b"/" + key.stored


def new_name(key: Key | None) -> str:
    """A generated name. A retry gets the same, so it meets its first try on whichever replica."""
    unique = secrets.token_hex(6) if key is None else blake2b(key.stored, digest_size=6).hexdigest()
    return f"session-{unique}"


def taken(name: str) -> SessionExists:
    return SessionExists(
        f"A session named {show(name)} exists. Choose another name, or PUT to get or create."
    )
