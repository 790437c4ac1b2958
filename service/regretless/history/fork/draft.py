"""A fork while it is being built: a session that replays another's log, and is not stored yet."""

import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Protocol

from regretless.errors import Replaced, Unavailable, UnknownRound, show, show_all
from regretless.history.fork.config import Fork, configure, with_dimension
from regretless.history.fork.edits import Edits, feedback_field
from regretless.history.fork.omissions import Omissions
from regretless.history.fork.replay import Replay
from regretless.history.fork.scores import Scoreboard, Scores
from regretless.history.fork.span import Span
from regretless.history.log_tail import read_tail
from regretless.history.log_view import LogView
from regretless.sessions.persistence.journal import ORIGIN, Entry
from regretless.sessions.requests.lifecycle import UnsavedSession
from regretless.sessions.runtime import compiling, workers
from regretless.sessions.state.config import Config
from regretless.sessions.state.events import SETTING_VERBS, Event, part
from regretless.sessions.state.kinds import new_session
from regretless.sessions.state.session import Session

Watcher = Callable[[Event, range, Collection[int]], None]  # an event, its span, its dropped rows


class Erasure(Protocol):
    """Drops rounds by what they hold."""

    def rows(self, event: Event) -> set[int]: ...

    def forget(self, session: Session) -> None:
        """Take the value out of a snapshot, whose rounds cannot be replayed."""

    def inspect(self, stored: bytes) -> None:
        """Look over what the new session will store."""


class Draft:
    """`build` replays the history that `source` sees, and `catch_up` what has come since.

    position, rounds: how far it has come in the source's log.
    inherits: it starts from the source's snapshot, so it has seen the rounds before that.
    """

    unsaved: UnsavedSession
    replay: Replay

    def __init__(self, source: LogView, request: Fork, config: Config) -> None:
        self.source, self.position, self.rounds = source, source.row.head, source.latest
        self.span = Span.of(source, request, config is not source.config)
        self._untrained = request.from_round is not None or config is not source.config
        self.inherits = self.span.start != ORIGIN and not self._untrained
        self._request, self._config, self._service = request, config, source.service
        self._erasure: Erasure | None = None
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
        config = await workers.run(workers.MEDIUM, configure, source, request, service.limits)
        draft = cls(source, request, config)
        state = await source.state_at(draft.span.start)
        omitted = await draft._survey(state)
        await workers.run(workers.LONG, draft._begin, state, omitted, erasure)
        del state
        try:
            yield draft
        finally:
            del draft.replay  # it calls the draft back, and that cycle would keep the model
            with suppress(Unavailable):  # the collector finds it in the end
                await service.store.staging.abandon(draft.unsaved.write)

    async def build(self, watch: Watcher | None = None) -> None:
        """`watch` is shown the whole history, even past the fork's last round."""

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
            await workers.run(workers.LONG, visit, events)
            await self._service.store.staging.creation(self.unsaved.write)
        if self._earlier is not None:
            await workers.run(workers.LONG, self._reopen)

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

    def _begin(self, state: Session, omitted: Omissions, erasure: Erasure | None) -> None:
        request, span, limits = self._request, self.span, self._service.limits
        numbered = {int(number): y for number, y in (request.relabel_rounds or {}).items()}
        edits, positions = Edits(set(), request.relabel or {}, numbered), count()
        edits.choose = lambda _: omitted.rows.pop(next(positions), ())
        edits.drop_open(omitted.opened_earlier)
        if erasure is not None:
            self._erasure, edits.choose = erasure, erasure.rows
            edits.drop_open(o.id for o in state.open if any(map(erasure.rows, state.opening(o))))
        if self.inherits:
            self.unsaved, diverged = self._from_snapshot(state, edits), bool(edits.skipping)
        else:
            headless = span.first > 1 or span.start != ORIGIN
            remaining = span.last - span.first + 1 > omitted.rounds or request.live
            config = self._config
            if (headless or omitted.first_omitted) and remaining:
                config = with_dimension(config, self.source.dimension, limits)
            self.unsaved = UnsavedSession(new_session(config, limits))
            self.unsaved.session.inherit(state, limits)
            self._earlier = state if headless and request.live else None
            diverged = headless or self._config is not self.source.config
        session, board = self.unsaved.session, None
        if request.follow:
            board = Scoreboard(Scores((session.measure, state.measure), self.source.labels.values))
        self.replay = Replay(session, limits, edits, diverged, board, self._record)
        self.replay.foreign = self._config is not self.source.config
        self._began = time.thread_time()
        self._record()

    def _from_snapshot(self, state: Session, edits: Edits) -> UnsavedSession:
        # Their openings are part of the snapshot, so the most that can be done is to end them.
        state.drop("cancel", sorted(edits.skipping), state.totals.learned_at)
        state.events.clear()
        if self._erasure is not None:
            self._erasure.forget(state)
        unsaved = UnsavedSession(state, trained=True)
        if self._erasure is not None and isinstance(
            data := unsaved.write.appends[0].snapshot, bytes
        ):
            self._erasure.inspect(data)
        return unsaved

    def _approach(self, event: Event, rows: range) -> None:
        """Find the rounds that are open at the first one, so that their feedback can still land."""
        if self._earlier is not None:
            if rows.start:
                self._earlier.replay(part(event, 0, rows.start))
                self._earlier.events.clear()
            if rows.start < event.batch.count:
                self._reopen()

    def _reopen(self) -> None:
        source, self._earlier, self._began = self._earlier, None, time.thread_time()
        assert source is not None
        self.replay.reopen(source)

    def _record(self) -> None:
        entry, now = Entry.drain(self.unsaved.session), time.thread_time()
        entry.seconds, self._began = now - self._began, now
        self.unsaved.record(entry)
        if self._erasure is not None:
            for frame, _ in entry.frames:
                self._erasure.inspect(frame)
        replayed = self.unsaved.journal.head.log_bytes
        self._service.limits.enforce(
            "max_fork_bytes", replayed, "Bytes of history", "Give a later from_round"
        )
