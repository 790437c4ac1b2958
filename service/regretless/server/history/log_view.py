"""Reading a session's log a page at a time, without holding the session or a transaction.

`LogView` is the kept history as it stood at one moment; `read_tail` gives what has come since.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import orjson

from regretless.errors import HistoryTrimmed, Replaced, UnknownRound, UnknownSession, show
from regretless.features.vocabulary import Vocabulary
from regretless.limits import MIB, UNLIMITED, Limits
from regretless.server.runtime import workers
from regretless.server.runtime.journal import ORIGIN
from regretless.server.runtime.loaded import LoadedSession
from regretless.server.runtime.recovery import damaged, read_events
from regretless.server.runtime.service import Service
from regretless.server.store.reader import Reader
from regretless.server.store.records import Mark, SessionRow
from regretless.session import snapshot
from regretless.session.base import Outline, Session
from regretless.session.config import Config
from regretless.session.counter import Counter
from regretless.session.events import Event, learned
from regretless.session.kinds import new_session
from regretless.session.rewarded import RewardedSession

_T = TypeVar("_T")
_Append = tuple[int, bytes]  # its place in the log, and its events as stored
_PAGE_BYTES = MIB
_turns: WeakKeyDictionary[Service, dict[float, asyncio.Semaphore]] = WeakKeyDictionary()
_TAIL_BYTES = MIB // 4
_SECONDS_PER_EVENT = 1e-4  # to check, journal and score it, whatever its rows


@asynccontextmanager
async def turn(service: Service, seconds: float = workers.LONG) -> AsyncIterator[None]:
    """A job's turn at the history. Taking turns leaves threads and memory for rounds.

    As in the thread pools, one that should take `seconds` waits only for those of its magnitude.
    """
    places = asyncio.Semaphore(service.limits.max_history_jobs)
    async with _turns.setdefault(service, {}).setdefault(workers.order(seconds), places):
        yield


async def replay_seconds(service: Service, name: str, least_per_round: float = 0.0) -> float:
    """Roughly how long it takes to replay all that a session keeps."""

    async def estimate(loaded: LoadedSession) -> float:
        return _replay_seconds(loaded, least_per_round)

    return await service.run(name, estimate)


def _replay_seconds(loaded: LoadedSession, least_per_round: float = 0.0) -> float:
    session, journal = loaded.session, loaded.journal
    rounds = journal.head.rounds + 1 - journal.oldest_round + len(session.open)
    per_round: float = session.seconds_per_row + session.learner.seconds_per_round()
    per_round += session.embedding_cost(texts=1, characters=0)
    reading = 4 * workers.parsing(journal.kept_bytes) + 2 * loaded.snapshot_seconds
    return workers.order(rounds * max(per_round, least_per_round) + reading)


@dataclass
class LogView:
    """The history up to the moment it was opened; later rounds are not seen.

    starts: the places from which it can be replayed, oldest first.
    labels, arms, retired, dimension, reward_limits, prose_fields: the session's own, then or just
        after.
    seconds: roughly how long it takes to replay, which decides the threads that work on it.
    limited: whether the limits on one job's time and size apply.
    """

    service: Service
    row: SessionRow
    starts: list[Mark]
    counter: Counter
    config: Config
    labels: Vocabulary
    arms: Vocabulary
    retired: frozenset[int]
    dimension: int | None
    reward_limits: tuple[float, float] | None
    prose_fields: frozenset[str] | None
    seconds: float
    limited: bool
    _opened: float = field(default_factory=time.monotonic)

    @classmethod
    async def open(cls, service: Service, name: str, *, limited: bool = True) -> "LogView":
        """A view as of now, which is held against trimming until the calling task ends."""

        async def identify(loaded: LoadedSession) -> int:
            return loaded.identity.incarnation

        async def look(loaded: LoadedSession) -> "LogView | None":
            if row is None or loaded.identity != row.identity:
                return None  # it has just been swapped
            if not starts:
                raise damaged(name, "the snapshot at which its history begins is missing")
            session, hold.position = loaded.session, row.base
            reward_limits = session.reward_limits if isinstance(session, RewardedSession) else None
            return cls(
                service=service,
                row=row,
                starts=starts,
                counter=orjson.loads(row.counter),
                config=session.config,
                **session.outline()._asdict(),
                reward_limits=reward_limits,
                prose_fields=session.space.prose_fields(),
                seconds=_replay_seconds(loaded),
                limited=limited,
            )

        longest = service.limits.max_history_seconds if limited else inf
        while True:
            incarnation = await service.run(name, identify)
            hold = service.store.collector.hold(incarnation, longest)
            row, starts = await service.store.read(partial(_starts, incarnation))
            if (view := await service.run(name, look)) is not None:
                return view

    @property
    def name(self) -> str:
        return self.row.identity.name

    @property
    def incarnation(self) -> int:
        return self.row.identity.incarnation

    @property
    def outline(self) -> Outline:
        return Outline(self.labels, self.arms, self.retired, self.dimension)

    @property
    def oldest(self) -> int:
        """The first round that is kept, or that will be."""
        return self.starts[0].rounds + 1

    @property
    def latest(self) -> int:
        return self.counter["rounds"]

    def require(self, number: int, subject: str) -> None:
        """Refuse unless the round with this number is kept."""
        if number > self.latest:
            raise UnknownRound(
                f"{subject} names round {number}, but the session has learned from {self.latest}."
            )
        if number < self.oldest:
            raise self.trimmed(f"{subject} needs round {number}")

    def trimmed(self, need: str, advice: str = "history.max_mb sets how much is kept") -> Exception:
        return HistoryTrimmed(
            f"{need}, which is no longer kept: the oldest round available is {self.oldest}; "
            f"{advice}.",
            oldest_round=self.oldest,
        )

    @property
    def limits(self) -> Limits:
        return self.service.limits if self.limited else UNLIMITED

    def until(self, start: Mark) -> "LogView":
        """The history before one of `starts`."""
        counter = self.counter | {"rounds": start.rounds}
        return replace(self, row=self.row._replace(head=start.seq), counter=counter)

    def check_time(self) -> None:
        seconds = int(time.monotonic() - self._opened)
        self.limits.enforce(
            "max_history_seconds", seconds, "Seconds spent on the history", "Ask for fewer rounds"
        )

    async def state_at(self, start: Mark) -> Session:
        """A private copy of the session as it was at one of `starts`."""
        if start == ORIGIN:
            return await workers.run(workers.SHORT, new_session, self.config, UNLIMITED)
        data = await self._read(start.seq, lambda r: r.snapshot(self.incarnation, start.seq))
        if not data:
            return await self._replayed_to(start)
        try:
            seconds = max(workers.SHORT, workers.copying(len(data)))
            return await workers.run(seconds, snapshot.load, data, UNLIMITED)
        except snapshot.Unreadable as error:
            fault = f"its snapshot at round {start.rounds} cannot be used: {error}"
            raise damaged(self.name, fault) from error

    async def seek(self, rounds: int) -> int:
        """The last place in the log with at most this many rounds behind it."""
        span = self.incarnation, rounds, self.row.base, self.row.head

        def find(reader: Reader) -> int:
            place = reader.seek(*span)
            self._check_stored(reader, place)
            return place

        return await self.service.store.read(find)

    async def pages(self, after: int, until_round: int | None = None) -> AsyncIterator[list[Event]]:
        """The events after a place in the log, to the end or to the page with `until_round`."""
        rounds = None
        while until_round is None or (rounds or 0) < until_round:
            if not (appends := await self._page(after)):
                if rounds not in (None, self.latest):
                    raise damaged(self.name, f"its log ends at round {rounds} of {self.latest}")
                return
            after = appends[-1][0]
            events = await workers.run(workers.SHORT, read_events, self.name, appends, rounds)
            rounds = events[-1].rounds + learned(events[-1]) if events else rounds
            yield events

    async def search(self, text: bytes) -> AsyncIterator[Event]:
        """The events that are stored with these bytes, and some others. The rest is not decoded."""
        after = self.row.base
        while appends := await self._page(after):
            self.check_time()
            after = appends[-1][0]
            for append in appends:
                if text in append[1]:
                    for event in await workers.run(workers.SHORT, read_events, self.name, [append]):
                        yield event

    async def scan(
        self, after: int, visit: Callable[[Event], None], until_round: int | None = None
    ) -> None:
        """Show `visit` the events of `pages`, off the event loop and within the time limit."""

        def visit_all(events: list[Event]) -> None:
            for event in events:
                self.check_time()
                visit(event)

        async for events in self.pages(after, until_round):
            await workers.run(self.seconds, visit_all, events)

    async def _replayed_to(self, start: Mark) -> Session:
        """For a snapshot that a newer one has just superseded."""
        if start == self.starts[0]:
            raise damaged(self.name, "the snapshot at which its history begins is missing")
        earlier = self.starts[self.starts.index(start) - 1]
        session = await self.state_at(earlier)

        def redo(event: Event) -> None:
            session.replay(event)
            session.events.clear()

        await self.until(start).scan(earlier.seq, redo)
        return session

    async def _page(self, after: int) -> list[_Append]:
        span = self.incarnation, after, self.row.head
        return await self._read(after, lambda reader: reader.log_page(*span, _PAGE_BYTES))

    async def _read(self, place: int, query: Callable[[Reader], _T]) -> _T:
        """Run a query that needs the log from `place` on, unless that has gone meanwhile."""

        def checked(reader: Reader) -> _T:
            self._check_stored(reader, place)
            return query(reader)

        return await self.service.store.read(checked)

    def _check_stored(self, reader: Reader, place: int) -> None:
        now = reader.incarnation(self.incarnation)
        if now is None:
            successor = reader.session(self.name)
            if successor is not None and successor.identity.ledger == self.row.identity.ledger:
                raise Replaced(f"{show(self.name)} was replaced while it was being read; retry.")
            raise UnknownSession(
                f"The session {show(self.name)} was deleted while its history was being read."
            )
        if now.swept > place:
            oldest = reader.snapshot_marks(now.identity.incarnation)[0].rounds + 1
            raise HistoryTrimmed(
                f"The history was trimmed while it was being read: the oldest round available "
                f"is now {oldest}. Retry, or raise history.max_mb.",
                oldest_round=oldest,
            )


def _starts(incarnation: int, reader: Reader) -> tuple[SessionRow | None, list[Mark]]:
    row = reader.incarnation(incarnation)
    untrained = [ORIGIN] if row is not None and row.base == 0 else []
    return row, untrained + reader.snapshot_marks(incarnation)


class Tail(NamedTuple):
    """A page of events, which ends at `position` in the log of `source`."""

    source: SessionRow
    events: list[Event]
    position: int
    nbytes: int = 0

    @property
    def rounds(self) -> int:
        return sum(map(learned, self.events))

    @property
    def is_last(self) -> bool:
        return self.position == self.source.head

    def cost(self, session: Session) -> float:
        """Roughly the seconds that this session will take to replay it."""
        serving = sum(session.cost(event.verb, event.batch) for event in self.events)
        return len(self.events) * _SECONDS_PER_EVENT + workers.parsing(self.nbytes) + serving


async def read_tail(service: Service, incarnation: int, after: int) -> Tail | None:
    """The next page after a place, or None if the session is gone. It is never loaded or locked."""
    found = await service.store.read(partial(_tail_page, service, incarnation, after))
    if found is None:
        return None
    source, appends, position = found
    nbytes = sum(len(data) for _, data in appends)
    events = await workers.run(
        4 * workers.parsing(nbytes), read_events, source.identity.name, appends
    )
    return Tail(source, events, position, nbytes)


def _tail_page(
    service: Service, incarnation: int, after: int, reader: Reader
) -> tuple[SessionRow, list[_Append], int] | None:
    if (source := reader.incarnation(incarnation)) is None:
        return None
    if after < source.base:
        name = show(source.identity.name)
        if after < source.swept:
            raise HistoryTrimmed(
                f"The history of {name} was trimmed while it was being read. Retry, or raise "
                "history.max_mb."
            )
        held = reader.log_bytes_between(incarnation, after, source.base)
        subject = f"Bytes of the trimmed history of {name} that wait to be replayed"
        service.limits.enforce("max_fork_bytes", held, subject, "Choose a quicker algorithm")
    if after >= source.head:
        return source, [], after
    page = reader.log_page(incarnation, after, source.head, _TAIL_BYTES)
    last = page[-1][0] if page else source.head
    if last < source.head and not reader.log_page(incarnation, last, source.head, 1):
        last = source.head  # the appends that are left hold no events
    return source, page, last
