"""`erase`: replacing a session and its followers by ones that never met some value."""

from contextlib import AsyncExitStack
from typing import Annotated, Any

import orjson
from pydantic import ConfigDict, Field

from regretless.errors import Unavailable, show
from regretless.history.fork.config import Fork
from regretless.history.fork.create import refuse_follower
from regretless.history.fork.draft import Draft
from regretless.history.fork.link import Following
from regretless.history.live.replacing import forget_dropped_ids
from regretless.history.live.swapping import Paused, swap
from regretless.history.live.traces import Trace, redact_receipts
from regretless.history.log_view import LogView, turn
from regretless.inputs.batch import NamedRows
from regretless.inputs.features.erasing import matches
from regretless.sessions.requests import lifecycle
from regretless.sessions.requests.idempotency import CANCELLED, Key, id_key
from regretless.sessions.runtime.service import Service
from regretless.sessions.state.events import Event
from regretless.sessions.state.session import Session
from regretless.sessions.state.validation import Strict
from regretless.store.records import Receipt

_VECTORS = ("x", "gradient", "losses")
Where = dict[Annotated[str, Field(min_length=1)], bool | int | float | str]


class Erase(Strict):
    model_config = ConfigDict(json_schema_extra={"examples": [{"where": {"user.id": "u-42"}}]})

    where: Annotated[Where, Field(min_length=1, max_length=16)] = Field(
        description="fields of x, as dotted paths, each with the value that a round must hold"
    )


class _Erasure:
    """`remaining` collects the fields whose value the new sessions still store, in other places."""

    def __init__(self, where: Where) -> None:
        self.traces = {field: Trace(field, value) for field, value in where.items()}
        self.remaining: set[str] = set()
        self._where = where

    def rows(self, event: Event) -> set[int]:
        batch, found = event.batch, set()
        for field in _VECTORS:
            if isinstance(batch.columns.get(field), list | NamedRows):
                found |= {r for r, x in enumerate(batch.cells(field)) if matches(x, self._where)}
        if "candidates" in batch.columns:
            for row, (x, listed) in enumerate(
                zip(*map(batch.cells, ("x", "candidates")), strict=True)
            ):
                context = x if isinstance(x, dict) else {}
                if matches(context | {"candidates": listed}, self._where):
                    found.add(row)
        return found

    def forget(self, session: Session) -> None:
        for field, value in self._where.items():
            session.space.erase(field, value)
        session.learner.forget_examples()

    def inspect(self, stored: bytes) -> None:
        self.remaining.update(
            field for field, trace in self.traces.items() if trace.in_json(stored)
        )


async def erase(service: Service, name: str, request: Erase, key: Key | None) -> bytes:
    erasure = _Erasure(request.where)
    async with turn(service):
        reply = await lifecycle.first_reply(service, name, key)
        if reply is None:
            service.refuse_if_overloaded()
            reply = await _replace_all(service, name, erasure, key)
        # Also for a retry, whose first try may have ended after its swap.
        await redact_receipts(service, name, list(erasure.traces.values()))
        await service.store.scrub()
    return reply


async def _replace_all(service: Service, name: str, erasure: _Erasure, key: Key | None) -> bytes:
    source = await LogView.open(service, name)
    refuse_follower(source.row, "erased alone")
    followers = await service.store.follower_names(source.incarnation)
    drafts: dict[int, Draft] = {}

    async def plan(paused: Paused) -> bytes:
        if {row.identity.incarnation for row in (paused.row, *paused.followers)} != drafts.keys():
            raise Unavailable(f"The followers of {show(name)} changed during the erasure; retry.")
        own = drafts[source.incarnation]
        paused.delete(paused.row)
        identity, session, journal = paused.succeed(paused.row, own)
        forget_dropped_ids(own, paused.row)
        # Their late feedback and their retries are refused, or they would bring the value back.
        ids = own.replay.edits.dropped_ids
        ended = Receipt(service.clock(), paused.row.calls, None, CANCELLED)
        own.unsaved.write.receipts = dict.fromkeys(map(id_key, ids), ended)
        for row in paused.followers:
            state, draft = Following.of(row.link), drafts[row.identity.incarnation]
            state.rounds, state.scores.labels = (
                session.totals.rounds,
                session.outline().labels.values,
            )
            state.diverged |= own.replay.diverged or draft.replay.diverged
            state.skipping = sorted(set(state.skipping) - ids)
            state.relabel = {kept: y for kept, y in state.relabel.items() if kept not in ids}
            paused.delete(row)
            paused.succeed(row, draft, state.at(identity.incarnation, journal.head.seq))
        return orjson.dumps(_reply(own, list(drafts.values()), erasure))

    async with AsyncExitStack() as stack:
        for view in (source, *[await LogView.open(service, follower) for follower in followers]):
            draft = await stack.enter_async_context(Draft.of(view, Fork(replace=True), erasure))
            await draft.build()
            drafts[view.incarnation] = draft
        return await swap(service, source.row.identity, list(drafts.values()), plan, key)


def _reply(own: Draft, drafts: list[Draft], erasure: _Erasure) -> dict[str, Any]:
    """It is remembered under the call's key, so it names fields and never their values."""
    warnings = [
        f"The value of {show(field)} is still stored elsewhere: in another field or round, inside "
        "a longer text, or as an id, label or arm. Erase by that field too, or drop those rounds."
        for field in sorted(erasure.remaining)
    ]
    return {
        "erased": own.replay.edits.dropped,
        "complete": not any(draft.span.start.rounds for draft in drafts),
        "followers": [draft.source.name for draft in drafts if draft is not own],
        "warnings": warnings,
        "counter": own.unsaved.session.counter(),
    }
