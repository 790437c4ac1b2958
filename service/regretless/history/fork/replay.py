"""A new session that has replayed another's history."""

import asyncio
import time

from regretless.errors import CannotReplay, Invalid, UnknownRound, show_all
from regretless.history.export.remembered import without_counter
from regretless.history.fork.config import Fork, configure, with_dimension
from regretless.history.fork.omissions import Omissions
from regretless.history.log_view import LogView, turn
from regretless.inputs.batch import Batch
from regretless.sessions.persistence.journal import ORIGIN, Entry
from regretless.sessions.requests import lifecycle
from regretless.sessions.requests.idempotency import Key, id_key
from regretless.sessions.requests.lifecycle import UnsavedSession
from regretless.sessions.runtime.loaded import Receipts
from regretless.sessions.runtime.service import Service
from regretless.sessions.state.events import SETTING_VERBS, Event, learned, part, pieces
from regretless.sessions.state.kinds import new_session
from regretless.store.records import Mark

_ROUNDS_AT_ONCE = 1_024


async def fork(service: Service, name: str, request: Fork, key: Key | None) -> bytes:
    async def build() -> UnsavedSession:
        async with turn(service):
            kept = await LogView.open(service, name)
            ledger = kept.row.identity.ledger
            kept.receipts = await service.store.read(lambda r: dict(r.all_receipts(ledger)))
            return await _build(kept, request)

    return await lifecycle.install(service, request.name, build, key)


async def _build(kept: LogView, request: Fork) -> UnsavedSession:
    limits = kept.service.limits
    config = await asyncio.to_thread(configure, kept, request, limits)
    reconfigured = config is not kept.config
    first, last = _range(kept, request, reconfigured)
    untrained = request.from_round is not None or reconfigured
    start = _start(kept, first)
    state = await kept.state_at(start)

    ids = [str(round_id) for round_id in request.drop_ids or ()]
    omitted = Omissions(request.drop or (), ids, last)
    omitted.begin_with([opened.id for opened in state.open])
    if request.drop or ids:
        await kept.scan(start.seq, omitted.visit)
    if omitted.unseen_ids:
        raise UnknownRound(
            f"drop_ids names {show_all(sorted(omitted.unseen_ids))}, which no round from "
            f"{max(first, kept.oldest)} on has; GET /rounds lists the kept rounds with their ids."
        )

    def begin() -> _Replay:
        if start != ORIGIN and not untrained:
            unsaved = UnsavedSession(state, trained=True)
            # Their openings are part of the snapshot, so the most that can be done is to end them.
            state.drop("cancel", omitted.opened_earlier, state.totals.learned_at)
            return _Replay(kept, unsaved, omitted, first, last, inherits=True)
        headless = first > 1 or start != ORIGIN or omitted.first_omitted
        remaining = last - first + 1 > omitted.rounds
        own = with_dimension(config, kept.dimension, limits) if headless and remaining else config
        unsaved = UnsavedSession(new_session(own, limits))
        unsaved.session.inherit(state, limits)
        diverged = reconfigured or first > 1 or start != ORIGIN
        return _Replay(kept, unsaved, omitted, first, last, diverged=diverged)

    replaying = await asyncio.to_thread(begin)
    # Later events matter only for telling which ids the fork has never seen.
    await kept.scan(
        start.seq, replaying.visit, None if kept.receipts or last == kept.latest else last
    )
    return await asyncio.to_thread(replaying.finish)


def _range(kept: LogView, request: Fork, reconfigured: bool) -> tuple[int, int]:
    """The first and last rounds that the fork is to know, from a snapshot or by replay."""
    first = request.from_round or 1
    last = kept.latest if request.at_round is None else request.at_round
    if request.from_round is not None and first != max(kept.oldest, kept.latest + 1):
        kept.require(first, "from_round")
    if reconfigured and first < kept.oldest:
        raise kept.trimmed(
            "Another algorithm or params needs round 1", "give from_round to start untrained there"
        )
    if last != kept.oldest - 1:
        kept.require(last, "at_round")
    if last < first - 1 or (last < first and request.at_round is not None and request.from_round):
        raise Invalid(f"at_round {last} is before from_round {first}; swap them or leave one out.")
    for number in request.drop or ():
        kept.require(number, "drop")
        if not first <= number <= last:
            raise Invalid(f"drop names round {number}, outside the fork's {first} to {last}.")
    return first, last


def _start(kept: LogView, first: int) -> Mark:
    """The latest place that precedes all that followed the learning of the round before `first`."""
    return max([kept.starts[0], *(start for start in kept.starts if start.rounds < first - 1)])


class _Replay:
    """Takes the source's events in order, and redoes in the new session those that it should.

    inherits: the session starts from the source's snapshot, so it has seen the ids before that.
    diverged: its state is no longer the source's, so the pulls are not its own draws.
    """

    def __init__(
        self,
        kept: LogView,
        unsaved: UnsavedSession,
        omitted: Omissions,
        first: int,
        last: int,
        *,
        inherits: bool = False,
        diverged: bool = False,
    ) -> None:
        self._kept, self._unsaved, self._omitted = kept, unsaved, omitted
        self._first, self._last = first, last
        self._diverged = diverged or bool(omitted.opened_earlier)
        self._seen = set(kept.receipts) if inherits else set()
        self._seen -= set(map(id_key, omitted.opened_earlier))
        self._position = -1
        self._record(0.0)

    def visit(self, event: Event) -> None:
        self._position += 1
        start, stop = self._within(event)
        if event.verb in SETTING_VERBS:
            if stop > 0 or event.rounds < self._first - 1:
                self._redo(event)
            return
        left_out = self._omitted.rows.get(self._position, set())
        if self._kept.receipts and "id" in event.batch.columns:
            for row, round_id in enumerate(event.batch.cells("id")):
                if round_id is not None and (key := id_key(round_id)) in self._kept.receipts:
                    redone = start <= row < stop and row not in left_out
                    (self._seen.add if redone else self._seen.discard)(key)
        for gap in (*sorted(row for row in left_out if start <= row < stop), stop):
            if start < gap:
                for piece in pieces(part(event, start, gap), _ROUNDS_AT_ONCE):
                    self._redo(piece)
            self._diverged |= gap < stop
            start = gap + 1

    def finish(self) -> UnsavedSession:
        self._unsaved.journal.calls = self._kept.row.calls
        self._unsaved.record(Entry([], receipts=self._receipts()))
        return self._unsaved

    def _within(self, event: Event) -> tuple[int, int]:
        """The rows of an event that fall between the fork's first round and its last."""
        if count := learned(event):
            return max(0, self._first - 1 - event.rounds), min(count, self._last - event.rounds)
        ended = event.rounds >= self._last and self._last < self._kept.latest
        return 0, 0 if ended or event.rounds < self._first - 1 else event.batch.count

    def _redo(self, event: Event) -> None:
        self._kept.check_time()
        session, limits, batch = self._unsaved.session, self._kept.service.limits, event.batch
        if event.verb == "pull" and self._diverged:
            marked = Batch(batch.count, batch.columns | {"elsewhere": [True] * batch.count})
            event = event._replace(batch=marked)
        began = time.thread_time()
        try:
            session.replay(event, limits)
        except Invalid as problem:
            number = event.rounds + (problem.row or 0) + 1
            place = f"round {number}" if learned(event) else f"a {event.verb} after {event.rounds}"
            raise CannotReplay(
                f"{session.config.algorithm} cannot read this history at {place}: {problem}"
            ) from None
        self._record(time.thread_time() - began)
        replayed = self._unsaved.journal.head.log_bytes
        limits.enforce("max_fork_bytes", replayed, "Bytes of history", "Give a later from_round")

    def _record(self, seconds: float) -> None:
        entry = Entry.drain(self._unsaved.session)
        entry.seconds = seconds
        self._unsaved.record(entry)

    def _receipts(self) -> Receipts:
        """An exact copy remembers all that its source does; any other, the ids that it has seen."""
        kept, session = self._kept, self._unsaved.session
        if not self._diverged and self._last == kept.latest:
            return kept.receipts
        receipts = {key: kept.receipts[key] for key in self._seen if key.startswith(id_key(""))}
        for opened in session.open:
            if (receipt := kept.receipts.get(key := id_key(opened.id))) is not None:
                closed = receipt.closed if opened.answered else None
                receipts[key] = receipt._replace(time=opened.deadline, closed=closed)
        if not self._diverged:
            return receipts
        return {
            key: one._replace(
                opened=without_counter(one.opened), closed=without_counter(one.closed)
            )
            for key, one in receipts.items()
        }
