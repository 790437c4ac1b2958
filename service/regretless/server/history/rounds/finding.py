"""Rounds that are not listed by number: the open ones, and those with one id."""

import heapq
from typing import Any, NamedTuple

import orjson

from regretless.errors import Invalid
from regretless.features.values import iso_time
from regretless.fields import OPENING_VERBS
from regretless.server.history.log_view import LogView, replay_seconds, turn
from regretless.server.history.rounds.listing import Round, learned_rounds
from regretless.server.runtime import workers
from regretless.server.runtime.loaded import LoadedSession
from regretless.server.runtime.service import Service
from regretless.session.base import Session
from regretless.session.counter import Counter
from regretless.session.events import learned, part
from regretless.session.pending import OpenRound

_PAGE_BYTES = 4 * 2**20
_SECONDS_PER_OPEN_ROUND = 1e-6
_ENDINGS = {"expire": "expired", "cancel": "cancelled"}


class Page(NamedTuple):
    rounds: list[Round]
    next: str | None
    oldest_round: int
    counter: Counter

    def as_json(self) -> bytes:
        return orjson.dumps(self._asdict())


async def open_rounds(service: Service, name: str, after: str, limit: int) -> Page:
    """A page of them, by when they were opened and then by id. `after` is an earlier `next`."""
    time, _, round_id = (after or "-1").partition("_")
    try:
        cursor = float(time), round_id
    except ValueError:
        raise Invalid("after must be the `next` of an earlier page of open rounds.") from None

    def page(loaded: LoadedSession) -> Page:
        session, rounds, nbytes = loaded.session, [], 0
        later = (one for one in session.open if _place(one) > cursor)
        found = heapq.nsmallest(limit + 1, later, _place)
        for opened in found[:limit]:
            rounds.append(_open_round(session, opened))
            if (nbytes := nbytes + opened.nbytes) > _PAGE_BYTES:
                break
        more = "{}_{}".format(*_place(found[len(rounds) - 1])) if len(found) > len(rounds) else None
        return Page(rounds, more, loaded.journal.oldest_round, session.counter())

    async def step(loaded: LoadedSession) -> Page:
        count = len(loaded.session.open)
        return await workers.run(
            (count + 20 * min(count, limit)) * _SECONDS_PER_OPEN_ROUND, page, loaded
        )

    return await service.run(name, step)


async def rounds_with_id(service: Service, name: str, round_id: str) -> Page:
    """In order of ending; there are several if the id was forgotten and used again."""

    async def waiting(loaded: LoadedSession) -> list[Round]:
        opened = loaded.session.open.get(round_id)
        return [] if opened is None else [_open_round(loaded.session, opened)]

    # First, so that a round which ends meanwhile is found in the log.
    still_open = await service.run(name, waiting)
    rounds: list[Round] = []
    async with turn(service, await replay_seconds(service, name)):
        kept, opening = await LogView.open(service, name), dict[str, Any]()
        async for event in kept.search(orjson.dumps(round_id)):
            for row in (r for r, one in enumerate(event.batch.cells("id")) if one == round_id):
                one = part(event, row, row + 1)
                if event.verb in OPENING_VERBS:
                    opening = {"opened_at": iso_time(event.time), "x": one.batch.cells("x")[0]}
                elif learned(event):
                    rounds.append(learned_rounds(kept, one)[0] | {"status": "learned"})
                    opening = {}
                elif event.verb in _ENDINGS:
                    ended = {"status": _ENDINGS[event.verb], "ended_at": iso_time(event.time)}
                    rounds.append({"id": round_id, "opened_at": None} | opening | ended)
                    opening = {}
    if (
        still_open
        and rounds
        and not opening
        and rounds[-1]["opened_at"] in (None, still_open[0]["opened_at"])
    ):
        still_open = []
    return Page(rounds + still_open, None, kept.oldest, kept.counter)


def _place(opened: OpenRound) -> tuple[float, str]:
    return opened.opened_at, opened.id


def _open_round(session: Session, opened: OpenRound) -> Round:
    times = {"opened_at": iso_time(opened.opened_at), "expires_at": iso_time(opened.deadline)}
    return {"id": opened.id, "status": "open"} | times | session.listed_open(opened)
