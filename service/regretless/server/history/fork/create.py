"""A fork under a name of its own."""

from collections.abc import Collection
from contextlib import AsyncExitStack

from regretless.errors import Following as FollowsAnother
from regretless.errors import show
from regretless.server.history.fork.config import Fork
from regretless.server.history.fork.draft import Draft, fork_turn
from regretless.server.history.live.following import Following
from regretless.server.history.log_view import LogView
from regretless.server.history.preconditions import IfMatch
from regretless.server.runtime import lifecycle, workers
from regretless.server.runtime.journal import Entry
from regretless.server.runtime.lifecycle import UnsavedSession
from regretless.server.runtime.service import Service
from regretless.server.store.records import SessionRow
from regretless.session.events import Event
from regretless.session.receipts import Key, Receipts, id_key
from regretless.session.remembered import without_counter

_RECEIPT_SECONDS = 1e-5


async def fork(
    service: Service, name: str, request: Fork, key: Key | None, if_match: IfMatch
) -> bytes:
    async def build() -> UnsavedSession:
        async with fork_turn(service, name, request):
            source = await LogView.open(service, name)
            if_match.check(source.row.identity)
            if request.follow:
                refuse_follower(source.row, "followed")
            draft = await drafts.enter_async_context(Draft.of(source, request))
            await (_follower if request.follow else _copy)(draft)
            return draft.unsaved

    async with AsyncExitStack() as drafts:
        return await lifecycle.install(service, request.name, build, key)


def refuse_follower(row: SessionRow, deed: str) -> None:
    if row.following is not None:
        raise FollowsAnother(
            f"The session {show(row.identity.name)} follows another, so it cannot be {deed}. Send "
            "this to the session that it is `following`."
        )


async def _follower(draft: Draft) -> None:
    """Build a follower. It needs no ids: it takes no calls, and a name's stay with the name."""
    await draft.build()
    state = Following.after(draft.replay, draft.rounds)
    draft.unsaved.journal.link = state.at(draft.source.incarnation, draft.position)


async def _copy(draft: Draft) -> None:
    row, store = draft.source.row, draft.source.service.store
    known = await store.read(lambda reader: dict(reader.all_receipts(row.identity.ledger)))
    seen = set(known if draft.inherits else ()) - set(map(id_key, draft.replay.edits.dropped_ids))

    def watch(event: Event, rows: range, left_out: Collection[int]) -> None:
        for at, round_id in enumerate(
            event.batch.cells("id") if "id" in event.batch.columns else ()
        ):
            if round_id is not None and (key := id_key(round_id)) in known:
                (seen.add if at in rows and at not in left_out else seen.discard)(key)

    def finish() -> None:
        draft.unsaved.journal.calls = row.calls
        draft.unsaved.record(Entry([], receipts=_remembered(draft, known, seen)))

    await draft.build(watch if known else None)
    await workers.run(max(draft.seconds, workers.order(len(known) * _RECEIPT_SECONDS)), finish)


def _remembered(draft: Draft, known: Receipts, seen: set[bytes]) -> Receipts:
    """An exact copy remembers all that its source does; any other, the ids that it has seen."""
    diverged = draft.replay.diverged
    if not diverged and draft.span.open_ended:
        return known
    receipts = {key: known[key] for key in seen if key.startswith(id_key(""))}
    for opened in draft.unsaved.session.open:
        if (receipt := known.get(key := id_key(opened.id))) is not None:
            closed = receipt.closed if opened.answered else None
            receipts[key] = receipt._replace(time=opened.deadline, closed=closed)
    if not diverged:
        return receipts
    return {
        key: one._replace(opened=without_counter(one.opened), closed=without_counter(one.closed))
        for key, one in receipts.items()
    }
