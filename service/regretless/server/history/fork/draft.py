"""A fork while it is being built: a session that replays another's log, and is not stored yet."""

import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from itertools import count, pairwise
from typing import Protocol

from regretless.errors import Replaced, Unavailable, UnknownRound, show, show_all
from regretless.server.history.fork.config import Fork, Span, configure, with_dimension
from regretless.server.history.fork.edits import Edits, Omissions, feedback_field
from regretless.server.history.fork.replay import Replay
from regretless.server.history.fork.scores import Scoreboard, Scores
from regretless.server.history.log_view import LogView, read_tail, replay_seconds, turn
from regretless.server.runtime import compiling, workers
from regretless.server.runtime.journal import ORIGIN, Entry
from regretless.server.runtime.lifecycle import UnsavedSession
from regretless.server.runtime.service import Service
from regretless.server.store.records import Mark
from regretless.session import snapshot
from regretless.session.base import Session
from regretless.session.config import Config
from regretless.session.events import SETTING_VERBS, Event, part
from regretless.session.kinds import new_session

Watcher = Callable[[Event, range, Collection[int]], None]  # an event, its span, its dropped rows
_SLOW_ROUND_SECONDS = 1e-3  # assumed of a learner that has not run yet


class Erasure(Protocol):
    """Drops rounds by what they hold.

    start: the last snapshot before the first of them. The history up to there is copied.
    """

    start: Mark

    def rows(self, event: Event) -> set[int]: ...

    def forget(self, session: Session, place: Mark) -> None:
        """Take the value out of a snapshot that is copied."""

    def inspect(self, stored: bytes) -> None:
        """Look over what is stored of the replay."""


@asynccontextmanager
async def fork_turn(service: Service, name: str, request: Fork) -> AsyncIterator[None]:
    """The `turn` of a job that makes this fork of the session with this name."""
    await compiling.ready(request.algorithm)  # first, so that nobody waits behind the compiler
    unknown = (request.algorithm, request.params, request.features) != (None,) * 3
    least_per_round = _SLOW_ROUND_SECONDS if unknown else 0.0
    async with turn(service, await replay_seconds(service, name, least_per_round)):
        yield


class Draft:
    """A fork being built: `build` replays what `source` sees, and `catch_up` what has come since.

    position, rounds: how far it has come in the source's log.
    inherits: it starts from the source's snapshot, so it has seen the rounds before that.
    seconds: roughly how long it takes to build.
    """

    unsaved: UnsavedSession
    replay: Replay

    def __init__(
        self, source: LogView, request: Fork, config: Config, erasure: Erasure | None
    ) -> None:
        self.source, self.position, self.rounds = source, source.row.head, source.latest
        self.span = Span.of(source, request, config is not source.config)
        if erasure is not None:
            self.span = self.span._replace(start=erasure.start)
        self.seconds = source.seconds
        if config is not source.config:
            slowest = (source.latest + 1 - self.span.first) * _SLOW_ROUND_SECONDS
            self.seconds = max(self.seconds, workers.order(slowest))
        self._untrained = request.from_round is not None or config is not source.config
        self.inherits = self.span.start != ORIGIN and not self._untrained
        self._request, self._config, self._service = request, config, source.service
        self._erasure = erasure
        self._earlier: Session | None = None  # the source, on its way to the first round
        self._began = 0.0

    @classmethod
    @asynccontextmanager
    async def of(
        cls, source: LogView, request: Fork, erasure: Erasure | None = None
    ) -> AsyncIterator["Draft"]:
        """An untouched draft. On leaving, what it has staged and no commit has claimed goes."""
        service = source.service
        await compiling.ready(request.algorithm)
        config = await workers.run(workers.SHORT, configure, source, request, service.limits)
        draft = cls(source, request, config, erasure)
        try:
            await draft._prepare()
            yield draft
        finally:
            with suppress(AttributeError, Unavailable):  # the collector finds it in the end
                await service.store.staging.abandon(draft.unsaved.write)
            with suppress(AttributeError):
                del draft.replay  # it calls the draft back, and that cycle would keep the model

    async def build(self, watch: Watcher | None = None) -> None:
        """Replay the history. `watch` is shown all of it, even past the fork's last round."""

        def visit(events: list[Event]) -> None:
            self._began = time.thread_time()
            for event in events:
                self.source.check_time()
                rows = self.span.rows(event)
                self._approach(event, rows)
                if event.verb in SETTING_VERBS and rows.start:
                    rows = range(rows.start)  # those from before the first round hold after it
                left_out = self.replay.play(event, rows)
                if watch is not None:
                    watch(event, rows, left_out)

        until = None if watch or self.span.open_ended else self.span.last
        async for events in self.source.pages(self.span.start.seq, until):
            await workers.run(self.seconds, visit, events)
            await self._service.store.staging.creation(self.unsaved.write)
        if self._earlier is not None:
            await workers.run(self.seconds, self._reopen)

    async def catch_up(self) -> None:
        """Come level with where the source stands at this call."""

        def visit(events: list[Event]) -> None:
            self._began = time.thread_time()
            for event in events:
                self.replay.play(event)

        goal = None
        while goal is None or self.position < goal:
            tail = await read_tail(self._service, self.source.incarnation, self.position)
            if tail is None:
                raise Replaced(f"{show(self.source.name)} was replaced or deleted; retry.")
            await workers.run(tail.cost(self.unsaved.session), visit, tail.events)
            self.position, self.rounds = tail.position, self.rounds + tail.rounds
            goal = tail.source.head if goal is None else goal

    async def _prepare(self) -> None:
        source = self.source
        first = self.span.start if self._erasure is None else source.starts[0]
        state = await source.state_at(first)
        omitted = await self._survey(state)
        if self.inherits:
            await workers.run(self.seconds, self._inherit, state, first, omitted)
            for before, start in pairwise(source.starts):
                if first.seq < start.seq <= self.span.start.seq:
                    await self._copy(before, start)
            state = self.unsaved.session
        await workers.run(self.seconds, self._begin, state, omitted)

    def _inherit(self, state: Session, place: Mark, omitted: Omissions) -> None:
        """Begin the new history with the source's state at this place."""
        if self._erasure is not None:
            holds = self._erasure.rows
            omitted.opened_earlier += [
                o.id for o in state.open if any(map(holds, state.opening(o)))
            ]
        # Their openings are part of the snapshot, so the most that can be done is to end them.
        state.drop("cancel", sorted(set(omitted.opened_earlier)), state.totals.learned_at)
        state.events.clear()
        if self._erasure is not None:
            self._erasure.forget(state, place)
        self.unsaved = UnsavedSession(state, trained=place != ORIGIN)
        data = self.unsaved.write.appends[0].snapshot
        if self._erasure is not None and isinstance(data, memoryview):
            self._erasure.inspect(bytes(data))

    async def _copy(self, before: Mark, start: Mark) -> None:
        """Take over the log between two snapshots, and the later one, without learning."""
        unsaved, staging = self.unsaved, self._service.store.staging
        state = unsaved.session = await self.source.state_at(start)

        def append(events: list[Event]) -> None:
            unsaved.journal.record(unsaved.write, state, Entry.of(events))

        def close() -> None:
            if self._erasure is not None:
                self._erasure.forget(state, start)
            unsaved.journal.record_snapshot(unsaved.write, state, snapshot.dump(state))

        async for events in self.source.until(start).pages(before.seq):
            await workers.run(self.seconds, append, events)
            await staging.creation(unsaved.write)
        await workers.run(self.seconds, close)
        await staging.creation(unsaved.write)

    async def _survey(self, state: Session) -> Omissions:
        """Find what is to be dropped or corrected, and refuse what is not there."""
        source, span = self.source, self.span
        omitted = Omissions(self._request, span, source.latest, [one.id for one in state.open])
        unlabelled = set(self._request.relabel or ())
        reaches_back = omitted.between and omitted.between[0] <= state.totals.learned_at
        if reaches_back and self.inherits and state.totals.rounds:
            raise source.trimmed(f"drop_between reaches round {state.totals.rounds}")

        def visit(event: Event) -> None:
            omitted.visit(event)
            if unlabelled and feedback_field(event):
                ids = event.batch.cells("id")
                unlabelled.difference_update(ids[row] for row in span.rows(event))

        if omitted or unlabelled:
            await source.scan(span.start.seq, visit)
        for field, ids, what in (
            ("drop_ids", omitted.unseen_ids, "round"),
            ("relabel", unlabelled, "round with feedback"),
        ):
            if ids:
                raise UnknownRound(
                    f"{field} names {show_all(sorted(ids))}, which no {what} from "
                    f"{max(span.first, source.oldest)} on has; GET /rounds lists the kept rounds "
                    "with their ids."
                )
        return omitted

    def _begin(self, state: Session, omitted: Omissions) -> None:
        request, span, limits = self._request, self.span, self._service.limits
        numbered = {int(number): y for number, y in (request.relabel_rounds or {}).items()}
        edits, positions = Edits(relabel=request.relabel or {}, relabel_rounds=numbered), count()
        edits.choose = lambda _: omitted.rows.pop(next(positions), ())
        edits.drop_open(omitted.opened_earlier)
        if self._erasure is not None:
            edits.choose = self._erasure.rows
        if self.inherits:
            diverged = bool(edits.skipping)
        else:
            headless = span.first > 1 or span.start != ORIGIN
            remaining = span.last - span.first + 1 > omitted.rounds or request.live
            config = self._config
            if (headless or omitted.first_omitted) and remaining:
                config = with_dimension(config, self.source.dimension, limits)
            self.unsaved = UnsavedSession(new_session(config, limits))
            self.unsaved.session.inherit(state, limits)
            carries_on = request.live or (state.windows.each and config.features.windows)
            self._earlier = state if headless and carries_on else None
            diverged = headless or self._config is not self.source.config
        session, board = self.unsaved.session, None
        if request.follow:
            board = Scoreboard(Scores((session.measure, state.measure), self.source.labels.values))
        foreign = self._config is not self.source.config
        self.replay = Replay(
            session,
            limits,
            edits,
            diverged=diverged,
            board=board,
            after_each=self._record,
            foreign=foreign,
            erases=self._erasure is not None,
            declared=self.source.config.features.roles if foreign else (),
        )
        self._began = time.thread_time()
        self._record()

    def _approach(self, event: Event, rows: range) -> None:
        """Bring the source up to the first round, for its windows and its open rounds there."""
        if self._earlier is not None:
            if rows.start:
                self._earlier.replay(part(event, 0, rows.start))
                self._earlier.events.clear()
            if rows.start < event.batch.count:
                self._reopen()

    def _reopen(self) -> None:
        source, self._earlier, self._began = self._earlier, None, time.thread_time()
        assert source is not None
        self.replay.take_windows(source)
        if self._request.live:  # so that their feedback can still land
            self.replay.reopen(source)

    def _record(self) -> None:
        entry, now = Entry.drain(self.unsaved.session), time.thread_time()
        entry.seconds, self._began = now - self._began, now
        self.unsaved.record(entry)
        if self._erasure is not None:
            for frame, _ in entry.frames:
                self._erasure.inspect(frame)
        replayed = self.unsaved.journal.head.log_bytes
        self.source.limits.enforce(
            "max_fork_bytes", replayed, "Bytes of history", "Give a later from_round"
        )
