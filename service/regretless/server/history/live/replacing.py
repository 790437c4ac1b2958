"""`fork` with `replace`, and `promote`: two ways to put another model behind a name."""

from contextlib import AsyncExitStack
from typing import Any

from pydantic import ConfigDict, Field

from regretless.errors import NotFollowing, show
from regretless.server.history.fork.config import Fork
from regretless.server.history.fork.create import refuse_follower
from regretless.server.history.fork.draft import Draft, fork_turn
from regretless.server.history.fork.scores import Scores
from regretless.server.history.live.correcting import Correction
from regretless.server.history.live.following import Following
from regretless.server.history.live.swapping import Paused, swap
from regretless.server.history.log_view import LogView
from regretless.server.history.preconditions import IfMatch
from regretless.server.runtime import lifecycle
from regretless.server.runtime.recovery import Recovered, find
from regretless.server.runtime.service import Service
from regretless.server.store.reader import Reader
from regretless.server.store.records import SessionRow, Stale, new_id
from regretless.session.config import Name, check_name
from regretless.session.receipts import Key, id_key, veiled
from regretless.session.validation import Strict

_EVER = 1e300  # later than any receipt


class Promote(Strict):
    model_config = ConfigDict(json_schema_extra={"examples": [{"session": "rival"}]})

    session: Name = Field(description="a challenger that follows this session")


async def replace(
    service: Service, name: str, request: Fork, key: Key | None, if_match: IfMatch
) -> bytes:
    if (first := await lifecycle.first_reply(service, name, key)) is not None:
        return first

    async def check_free() -> None:
        if request.keep_as is not None:
            wanted = check_name(request.keep_as)
            if await service.store.read(lambda reader: reader.session(wanted)):
                raise lifecycle.taken(wanted)

    async def plan(paused: Paused) -> bytes:
        await check_free()
        row = paused.row
        if request.keep_as is None:
            paused.delete(row)
        else:
            paused.move(row, None, name=request.keep_as, ledger=new_id())
        new = paused.succeed(row, draft)
        forget_dropped_ids(draft, row)
        return await _described(new, correction.hand_over(paused, new))

    await check_free()
    service.refuse_if_overloaded()
    async with fork_turn(service, name, request), AsyncExitStack() as drafts:
        source = await LogView.open(service, name)
        if_match.check(source.row.identity)
        refuse_follower(source.row, "replaced")
        draft = await drafts.enter_async_context(Draft.of(source, request))
        correction = Correction(draft, request)
        await correction.build(drafts)
        return await swap(service, source.row.identity, correction.drafts, plan, key)


def forget_dropped_ids(draft: Draft, row: SessionRow) -> None:
    """Forget the ids of dropped rounds, so that the right feedback can be sent under them."""
    ledger, ids = row.identity.ledger, draft.replay.edits.dropped_ids
    keys = list(map(id_key, ids))
    draft.unsaved.write.forgotten = [(ledger, key, _EVER) for key in (*keys, *map(veiled, keys))]


async def promote(
    service: Service, name: str, request: Promote, key: Key | None, if_match: IfMatch
) -> bytes:
    if (first := await lifecycle.first_reply(service, name, key)) is not None:
        return first

    def read(reader: Reader) -> tuple[SessionRow, SessionRow]:
        return find(reader, name), find(reader, request.session)

    async def plan(paused: Paused) -> bytes:
        old = paused.row
        row = next((r for r in paused.followers if r.identity.name == request.session), None)
        if row is None:
            raise _not_following(*await service.store.read(read))
        if (loaded := paused.loaded.get(row.identity.incarnation)) is None:
            raise Stale
        session, state, now = loaded.session, Following.of(row.link), service.clock()
        identity, head = row.identity._replace(**_in_place_of(row, old)), row.head + 1
        deadline = session.open.next_deadline()
        paused.move(
            row,
            None,
            **_in_place_of(row, old),
            calls=old.calls,
            next_deadline=deadline,
            updated_at=now,
        )
        mirrored = state.scores.mirrored(session.outline().labels.values, now)
        link = Following(row.rounds, mirrored, state.diverged).at(identity.incarnation, head)
        paused.move(
            old, link, **_in_place_of(old, row), calls=row.calls, next_deadline=None, updated_at=now
        )
        others = [follower for follower in paused.followers if follower is not row]
        return await _lead(
            paused, Recovered(identity, session, loaded.journal), head, others, state.diverged
        )

    champion, challenger = await service.store.read(read)
    if_match.check(champion.identity)
    if challenger.following != champion.identity.incarnation:
        # The first try of this call may have just changed their places.
        if (first := await lifecycle.first_reply(service, name, key)) is not None:
            return first
        raise _not_following(champion, challenger)
    return await swap(service, champion.identity, [], plan, key)


def _in_place_of(row: SessionRow, other: SessionRow) -> dict[str, Any]:
    """What changes in a model's identity when a promotion gives it all of another's name."""
    named = {key: getattr(other.identity, key) for key in ("name", "created_at", "ledger")}
    return named | {"promotions": row.identity.promotions + 1}


async def _lead(
    paused: Paused, new: Recovered, position: int, followers: list[SessionRow], diverged: bool
) -> bytes:
    """Have these followers go on with the name's new model, compared with it from now on."""
    identity, session, _ = new
    labels, now = session.outline().labels.values, paused.service.clock()
    for follower in followers:
        state = Following.of(follower.link)
        state.rounds, state.diverged = session.totals.rounds, state.diverged or diverged
        state.scores = Scores((state.scores.measures[0], session.measure), labels, now)
        paused.move(follower, state.at(identity.incarnation, position))
    return await _described(new, [follower.identity.name for follower in paused.followers])


async def _described(new: Recovered, followers: list[str]) -> bytes:
    ties = {"followers": followers} if followers else {}
    return await lifecycle.description(new.identity, new.session, ties)


def _not_following(champion: SessionRow, challenger: SessionRow) -> NotFollowing:
    stopped = challenger.link and Following.of(challenger.link).stopped
    advice = f"It has stopped: {stopped}" if stopped else "Make a challenger by fork with follow."
    return NotFollowing(
        f"{show(challenger.identity.name)} does not follow {show(champion.identity.name)}, so it "
        f"would lack rounds. {advice}"
    )
