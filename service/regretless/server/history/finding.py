"""Finding rounds: the open ones, those with one id, and by part of an id or by time."""

import heapq
from array import array
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Sequence
from math import inf
from operator import gt, lt
from typing import Any, NamedTuple

import orjson

from regretless.errors import Invalid
from regretless.features.values import iso_time, period
from regretless.fields import OPENING_VERBS
from regretless.server.history.log_view import LogView, replay_seconds, turn
from regretless.server.history.rounds import Round, learned_rounds
from regretless.server.runtime import workers
from regretless.server.runtime.loaded import LoadedSession
from regretless.server.runtime.service import Service
from regretless.session.base import Session
from regretless.session.counter import Counter
from regretless.session.events import Event, learned, part
from regretless.session.pending import OpenRound

_PAGE_BYTES = 4 * 2**20
_SECONDS_PER_OPEN_ROUND = 1e-6
_ENDINGS = {"expire": "expired", "cancel": "cancelled"}


class Search(NamedTuple):
    """Rounds whose id holds `text`, and whose time is from `start` to just before `stop`."""

    text: str = ""
    start: float = -inf
    stop: float = inf
    newest_first: bool = False

    @classmethod
    def of(cls, text: str, since: str, until: str, *, newest_first: bool) -> "Search":
        start, stop = period(_time(since), _time(until), "since and until")
        return cls(text, start, stop, newest_first)

    @property
    def takes_all(self) -> bool:
        return self._replace(newest_first=False) == Search()

    def finds(self, round_id: str | None, time: float) -> bool:
        return self.start <= time < self.stop and self.text in (round_id or "")


def _time(text: str) -> str | float | None:
    return float(text) if text.replace(".", "", 1).isdecimal() else text or None


class Page(NamedTuple):
    rounds: list[Round]
    next: str | int | None
    total: int
    oldest_round: int
    counter: Counter

    def as_json(self) -> bytes:
        return orjson.dumps(self._asdict())


async def learned_ones(
    service: Service, name: str, sought: Search, after: int | None, limit: int
) -> Page:
    """A page of the kept rounds that are sought. `after` is the last round already read."""
    async with turn(
        service, workers.SHORT if sought.takes_all else await replay_seconds(service, name)
    ):
        kept = await LogView.open(service, name)
        numbers = await _numbers(kept, sought)
        if sought.newest_first:
            left = numbers[: None if after is None else bisect_left(numbers, after)][::-1]
        else:
            left = numbers[bisect_right(numbers, after or 0) :]
        rounds = await _read(kept, left[:limit], sought.newest_first)
    more = rounds[-1]["round"] if len(rounds) < len(left) else None
    return Page(rounds, more, len(numbers), kept.oldest, kept.counter)


async def _numbers(kept: LogView, sought: Search) -> Sequence[int]:
    if sought.takes_all:
        return range(kept.oldest, kept.latest + 1)
    numbers = array("q")

    def visit(event: Event) -> None:
        if learned(event):
            ids = enumerate(event.batch.cells("id"), event.rounds + 1)
            numbers.extend(number for number, one in ids if sought.finds(one, event.time))

    await kept.scan(kept.row.base, visit)
    return numbers


async def _read(kept: LogView, numbers: Sequence[int], newest_first: bool) -> list[Round]:
    """The rounds with these numbers, or as many of the first as a page holds."""
    if not numbers:
        return []
    ascending = sorted(numbers)
    held: deque[tuple[Round, int]] = deque()
    nbytes = 0

    def visit(event: Event) -> None:
        nonlocal nbytes
        ends = (bisect_right(ascending, n) for n in (event.rounds, event.rounds + learned(event)))
        for number in ascending[slice(*ends)]:
            if nbytes > _PAGE_BYTES and not newest_first:
                return
            row = number - event.rounds - 1
            (one,) = learned_rounds(kept, part(event, row, row + 1))
            held.append((one, len(orjson.dumps(one))))
            nbytes += held[-1][1]
            while newest_first and nbytes - held[0][1] > _PAGE_BYTES:
                nbytes -= held.popleft()[1]

    await kept.scan(await kept.seek(ascending[0] - 1), visit, ascending[-1])
    return [one for one, _ in (reversed(held) if newest_first else held)]


async def open_rounds(service: Service, name: str, sought: Search, after: str, limit: int) -> Page:
    """A page of them, by when they were opened and then by id. `after` is an earlier `next`."""
    time, _, round_id = (after or ("inf" if sought.newest_first else "-1")).partition("_")
    try:
        cursor = float(time), round_id
    except ValueError:
        raise Invalid("after must be the `next` of an earlier page of open rounds.") from None
    follows, first = (lt, heapq.nlargest) if sought.newest_first else (gt, heapq.nsmallest)

    def page(loaded: LoadedSession) -> Page:
        session, rounds, nbytes = loaded.session, [], 0
        matching = [one for one in session.open if sought.finds(one.id, one.opened_at)]
        found = first(limit + 1, (one for one in matching if follows(_place(one), cursor)), _place)
        for opened in found[:limit]:
            rounds.append(_open_round(session, opened))
            if (nbytes := nbytes + opened.nbytes) > _PAGE_BYTES:
                break
        more = "{}_{}".format(*_place(found[len(rounds) - 1])) if len(found) > len(rounds) else None
        return Page(rounds, more, len(matching), loaded.journal.oldest_round, session.counter())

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
    rounds += still_open
    return Page(rounds, None, len(rounds), kept.oldest, kept.counter)


def _place(opened: OpenRound) -> tuple[float, str]:
    return opened.opened_at, opened.id


def _open_round(session: Session, opened: OpenRound) -> Round:
    times = {"opened_at": iso_time(opened.opened_at), "expires_at": iso_time(opened.deadline)}
    return {"id": opened.id, "status": "open"} | times | session.listed_open(opened)
