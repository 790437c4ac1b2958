"""`erase`: replacing a session and its followers by ones that never met some value."""

import asyncio
from contextlib import AsyncExitStack
from typing import Annotated
from weakref import WeakValueDictionary

import orjson
from pydantic import ConfigDict, Field

from regretless.errors import Replaced, show
from regretless.features.config import Features
from regretless.features.erasing import Where
from regretless.server.history.fork.config import Fork
from regretless.server.history.fork.create import refuse_follower
from regretless.server.history.fork.draft import Draft
from regretless.server.history.live.following import Following
from regretless.server.history.live.replacing import forget_dropped_ids
from regretless.server.history.live.swapping import Paused, swap
from regretless.server.history.live.traces import Trace, redact_receipts, unspoken
from regretless.server.history.log_view import LogView, replay_seconds, turn
from regretless.server.history.preconditions import IfMatch
from regretless.server.runtime import lifecycle, workers
from regretless.server.runtime.frames import to_frame
from regretless.server.runtime.journal import ORIGIN
from regretless.server.runtime.recovery import find
from regretless.server.runtime.service import Service
from regretless.server.store.records import OUTLIVES_SESSIONS, Chain, Mark, Write
from regretless.session import snapshot
from regretless.session.base import Session
from regretless.session.counter import Counter
from regretless.session.events import Event
from regretless.session.receipts import CANCELLED, Key, Receipt
from regretless.session.units import erased_key
from regretless.session.validation import Strict

_VECTORS = ("x", "gradient", "losses")
_NAMED = {"candidates", "slots", "unit"}  # a path into one of these begins with its name
_under_way: WeakValueDictionary[tuple[Service, str], asyncio.Lock] = WeakValueDictionary()
Values = dict[Annotated[str, Field(min_length=1)], bool | int | float | str]


class Erase(Strict):
    model_config = ConfigDict(json_schema_extra={"examples": [{"where": {"user.id": "u-42"}}]})

    where: Annotated[Values, Field(min_length=1, max_length=16)] = Field(
        description="unit, or fields of x as dotted paths, each with the value that a round holds"
    )


class _Erasure:
    """One session's part in an erasure. `survey` finds out what there is to do.

    needed: whether the session has to be replaced.
    remaining: the fields whose value it will still store, in other places.
    """

    def __init__(self, view: LogView, values: Values) -> None:
        self.view, self.start, self.needed = view, view.starts[0], False
        self.where = Where(values, view.config.features, view.prose_fields)
        self.remaining: set[str] = set()
        self._traces = list(map(Trace, self.where.values))
        self._forgets = False

    async def survey(self) -> None:
        """Scan the history as far as the first match, and learn nothing from it."""
        view, matched = self.view, False

        def visit(event: Event) -> None:
            nonlocal matched
            if not (matched := matched or bool(self.rows(event))):
                self.inspect(to_frame(event))

        if self.start != ORIGIN:
            state = await view.state_at(self.start)
            matched = await workers.run(view.seconds, self._survey_snapshot, state)
        for later in (*view.starts[1:], None):
            if not matched:
                await (view.until(later) if later else view).scan(self.start.seq, visit)
            if later and not matched:
                self.start = later
        self.needed = matched or self._forgets

    def _survey_snapshot(self, state: Session) -> bool:
        """Whether all that follows the oldest snapshot has to be learned again."""
        waiting = any(self.rows(event) for one in state.open for event in state.opening(one))
        copies = state.pipeline.forget_examples(self.where, self.view.latest - state.totals.rounds)
        self._forgets = state.forget(self.where)
        if not (waiting or copies or self._forgets):
            self.inspect(bytes(snapshot.dump(state)))
        return waiting or copies

    def rows(self, event: Event) -> set[int]:
        columns = event.batch.columns
        if event.verb == "units":
            erased = erased_key(self.where)
            return {row for row, key in enumerate(event.batch.cells("key")) if key == erased}
        lists = [
            [{name: one} for one in event.batch.cells(name)] for name in _NAMED & columns.keys()
        ]
        return self.where.rows(*(columns[name] for name in _VECTORS if name in columns), *lists)

    def forget(self, session: Session, place: Mark) -> None:
        if place == self.view.starts[0] != ORIGIN:
            session.pipeline.forget_examples(self.where, self.view.latest - place.rounds)
        if self._forgets:
            session.forget(self.where)

    def inspect(self, stored: bytes) -> None:
        self.remaining.update(trace.value.field for trace in self._traces if trace.in_json(stored))


async def erase(
    service: Service, name: str, request: Erase, key: Key | None, if_match: IfMatch
) -> bytes:
    # One at a time, so that the retry of a long erasure waits for its first try's reply.
    async with _under_way.setdefault((service, name), asyncio.Lock()):
        if (reply := await lifecycle.first_reply(service, name, key)) is None:
            service.refuse_if_overloaded()
            async with turn(service, await _seconds(service, name)):
                reply = await _replace_all(service, name, request.where, key, if_match)
        # Also for a retry, whose first try may have ended after its swap.
        traces = list(map(Trace, Where(request.where, Features()).values))
        await redact_receipts(service, name, traces)
        await service.store.scrub()
    return reply


async def _seconds(service: Service, name: str) -> float:
    row = await service.store.read(lambda reader: find(reader, name))
    family = name, *await service.store.follower_names(row.identity.incarnation)
    return max([await replay_seconds(service, member) for member in family])


async def _replace_all(
    service: Service, name: str, values: Values, key: Key | None, if_match: IfMatch
) -> bytes:
    # Nobody can ask for less of an erasure, and `history.max_mb` already bounds its work.
    source = await LogView.open(service, name, limited=False)
    if_match.check(source.row.identity)
    refuse_follower(source.row, "erased alone")
    followers = await service.store.follower_names(source.incarnation)
    views = [source, *[await LogView.open(service, one, limited=False) for one in followers]]
    erasures = [_Erasure(view, values) for view in views]
    for erasure in erasures:
        await erasure.survey()
    if not any(erasure.needed for erasure in erasures):
        reply, write = _reply(erasures, 0, source.counter), Write(Chain(OUTLIVES_SESSIONS))
        lifecycle.remember(write, name, key, reply, service.clock())
        await service.store.writer.submit(write).committed()
        return reply
    drafts: dict[int, Draft] = {}

    async def plan(paused: Paused) -> bytes:
        if {row.identity.incarnation for row in (paused.row, *paused.followers)} != drafts.keys():
            raise Replaced(f"The followers of {show(name)} changed during the erasure; retry.")
        own = drafts[source.incarnation]
        paused.delete(paused.row)
        identity, session, journal = paused.succeed(paused.row, own)
        forget_dropped_ids(own, paused.row)
        # Their late feedback and their retries are refused, or they would bring the value back.
        ids = own.replay.edits.dropped_ids
        ended = Receipt(service.clock(), paused.row.calls, None, CANCELLED)
        own.unsaved.write.receipts = unspoken(ids, ended)
        for row in paused.followers:
            state, draft = Following.of(row.link), drafts[row.identity.incarnation]
            state.rounds, state.scores.labels = (
                session.totals.rounds,
                session.outline().labels.values,
            )
            state.diverged |= own.replay.diverged or draft.replay.diverged
            state.forget(dropped=ids)
            paused.delete(row)
            paused.succeed(row, draft, state.at(identity.incarnation, journal.head.seq))
        return _reply(erasures, own.replay.edits.dropped, session.counter())

    async with AsyncExitStack() as stack:
        for view, erasure in zip(views, erasures, strict=True):
            draft = await stack.enter_async_context(Draft.of(view, Fork(replace=True), erasure))
            await draft.build()
            drafts[view.incarnation] = draft
        return await swap(service, source.row.identity, list(drafts.values()), plan, key)


def _reply(erasures: list[_Erasure], erased: int, counter: Counter) -> bytes:
    """It is remembered under the call's key, so it names fields and never their values."""
    own, *followers = erasures
    complete = not any(erasure.view.starts[0].rounds for erasure in erasures)
    warnings = [
        f"The value of {show(field)} is still stored elsewhere: in another field or round, inside "
        "a longer text, or as an id, label or arm. Unless those are other people's, erase by "
        "that field too, or drop those rounds."
        for field in sorted({field for erasure in erasures for field in erasure.remaining})
    ]
    if not complete and own.where.has_shared_features:
        warnings.append(
            "Features from rounds that are no longer kept stay, because any one of several fields "
            "or words may be other people's too. Erase by each one alone that is not."
        )
    return orjson.dumps(
        {
            "erased": erased,
            "complete": complete,
            "followers": [erasure.view.name for erasure in followers],
            "warnings": warnings,
            "counter": counter,
        }
    )
