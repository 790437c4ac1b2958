"""Keeping challengers up with their sources.

A challenger reads its source's log from a stored position, which moves in the same commit as its
own events. So it learns each round once, whatever fails, and its source never waits for it.
"""

import asyncio
import logging
import time
from collections.abc import Collection, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import orjson

from regretless.errors import Damaged, Problem, Unavailable, UnknownSession
from regretless.limits import Limits
from regretless.server.history.fork.edits import Edits
from regretless.server.history.fork.replay import Replay
from regretless.server.history.fork.scores import Scoreboard, Scores, Sums
from regretless.server.history.log_view import Tail, read_tail
from regretless.server.runtime import workers
from regretless.server.runtime.journal import Entry
from regretless.server.runtime.loaded import LoadedSession
from regretless.server.runtime.service import Service
from regretless.server.store.reader import Reader
from regretless.server.store.records import Link, Move, SessionRow, Stale, Swap
from regretless.session.base import Session

logger = logging.getLogger(__name__)

_PERIOD_SECONDS = 0.25
_AT_ONCE = 4
# Were every replica to move a challenger on at once, all but one would work for nothing.
_LEFT_TO_LAST_WRITER_SECONDS = 2.0


@dataclass
class Following:
    """What a follower stores beside its place in its source's log.

    It is stored as a JSON object of its fields, so one that is added later needs a default.
    rounds: how many the source had learned from at that place.
    diverged, skipping, relabel: as in `Replay` and `Edits`.
    stopped: why it follows no more.
    """

    rounds: int
    scores: Scores
    diverged: bool
    skipping: list[str] = field(default_factory=list)
    relabel: dict[str, Any] = field(default_factory=dict)
    stopped: str | None = None

    @classmethod
    def of(cls, link: Link | None) -> "Following":
        assert link is not None
        state = orjson.loads(link.state)
        sums = {side: Sums(**state["scores"][side]) for side in ("own", "source")}
        return cls(**state | {"scores": Scores(**state["scores"] | sums)})

    @classmethod
    def after(cls, replay: Replay, rounds: int) -> "Following":
        """Where a replay has come to. Only a round that is still open can still be corrected."""
        assert replay.board is not None
        edits, waiting = replay.edits, replay.session.open
        relabel = {key: value for key, value in edits.relabel.items() if waiting.get(key)}
        return cls(rounds, replay.board.scores, replay.diverged, sorted(edits.skipping), relabel)

    def forget(self, dropped: Set[str], relabelled: Collection[str] = ()) -> None:
        """Give up its own edits of the open rounds that its source has now edited."""
        self.skipping = sorted(set(self.skipping) - dropped)
        superseded = {*dropped, *relabelled}
        self.relabel = {key: y for key, y in self.relabel.items() if key not in superseded}

    def at(self, source: int, position: int | None) -> Link:
        return Link(source, position, self.rounds, orjson.dumps(self))


class _Step(NamedTuple):
    loaded: LoadedSession
    caught_up: bool


async def run_forever(service: Service) -> None:
    running: dict[str, asyncio.Task[None]] = {}
    waiting: dict[tuple[int, int], float] = {}  # since when each has been seen at its head
    slots = asyncio.Semaphore(_AT_ONCE)

    async def visit(name: str) -> None:
        try:
            async with slots:
                await catch_up(service, name, seconds=_LEFT_TO_LAST_WRITER_SECONDS)
        except Problem as problem:
            logger.warning("Session %s could not follow its source: %s", name, problem)
        finally:
            del running[name]

    while True:
        await asyncio.sleep(_PERIOD_SECONDS)
        try:
            rows = await service.store.read(Reader.lagging)
        except Unavailable:
            continue
        now = time.monotonic()
        places = [(row.identity.incarnation, row.head) for row in rows]
        waiting = {place: waiting.get(place, now) for place in places}
        for row in rows:
            name, since = row.identity.name, waiting[row.identity.incarnation, row.head]
            neglected = now - since > _LEFT_TO_LAST_WRITER_SECONDS
            if name not in running and (neglected or _wrote_last(service, row)):
                running[name] = service.in_background(visit(name))


async def catch_up(service: Service, name: str, seconds: float) -> LoadedSession | None:
    """Bring a challenger up to its source, or work at that for this long.

    One that cannot go on stops following, so that its source's history is not held for ever.
    Gives the session, unless that has happened or it is gone.
    """
    give_up = time.monotonic() + seconds
    try:
        while True:
            step = await service.run(name, partial(_step, service))
            if step.caught_up or time.monotonic() > give_up:
                return step.loaded
    except UnknownSession:
        return None
    except Exception as error:
        if isinstance(error, Unavailable) and not isinstance(error, Damaged):
            raise
        expected = isinstance(error, Problem)
        logger.warning("Session %s stops following: %s", name, error, exc_info=not expected)
        await _stop(service, name, str(error) if expected else "It failed; the log says how.")
        return None


def _wrote_last(service: Service, row: SessionRow) -> bool:
    if service.store.replicas is None:
        return True
    loaded = service.cache.peek(row.identity.name)
    return loaded is not None and loaded.consistent and loaded.journal.head.seq == row.head


async def _step(service: Service, loaded: LoadedSession) -> _Step:
    link = loaded.journal.link
    if link is None or link.position is None:
        return _Step(loaded, True)
    tail = await read_tail(service, link.source, link.position)
    if tail is None:
        if await service.store.read(partial(_is_relinked, loaded.identity.incarnation, link)):
            loaded.abandoned = True  # another replica has just replaced the source
            return _Step(loaded, False)
        raise Problem("The session that it followed was deleted.")
    if tail.position == link.position:
        return _Step(loaded, True)
    seconds = tail.cost(loaded.session)
    service.expect_work(loaded, seconds)
    try:
        entry = await workers.run(seconds, _replay, loaded.session, service.limits, link, tail)
    except Problem:
        loaded.abandoned = True  # it has replayed part of the page
        raise
    await loaded.record(entry)
    if tail.source.swept < tail.source.base:
        service.store.collector.wake(link.source)
    return _Step(loaded, tail.is_last)


def _replay(session: Session, limits: Limits, link: Link, tail: Tail) -> Entry:
    state, began = Following.of(link), time.thread_time()
    edits = Edits(set(state.skipping), state.relabel)
    replay = Replay(session, limits, edits, state.diverged, Scoreboard(state.scores), foreign=True)
    for event in tail.events:
        replay.play(event)
    entry = Entry.drain(session)
    entry.link = Following.after(replay, state.rounds + tail.rounds).at(link.source, tail.position)
    entry.seconds = time.thread_time() - began
    return entry


def _is_relinked(incarnation: int, link: Link, reader: Reader) -> bool:
    row = reader.incarnation(incarnation)
    return row is None or row.link is None or row.link.source != link.source


async def _stop(service: Service, name: str, reason: str) -> None:
    """It becomes an ordinary session. This does not load it, since that may be what fails."""
    async with service.cache.entry(name) as entry:
        await entry.unload()
        row = await service.store.read(lambda reader: reader.session(name))
        if row is None or row.link is None or row.following is None:
            return
        state = Following.of(row.link)
        state.stopped = reason
        with suppress(Stale):  # another replica has moved it on, and will meet the same fault
            await service.store.swap(Swap([Move(row, state.at(row.link.source, None), {})]))
    service.store.collector.wake(row.link.source)
