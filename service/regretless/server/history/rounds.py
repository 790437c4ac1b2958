"""Listing rounds: the kept ones as JSON, NDJSON or CSV, the open ones, and those with one id."""

import heapq
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import orjson

from regretless.errors import Invalid
from regretless.features.batch import Batch, NamedRows, SparseRows
from regretless.features.values import iso_time
from regretless.fields import OPENING_VERBS, fields_where
from regretless.server.history.log_view import LogView, replay_seconds, turn
from regretless.server.history.spreadsheet import Sheet
from regretless.server.runtime import workers
from regretless.server.runtime.loaded import LoadedSession
from regretless.server.runtime.service import Service
from regretless.session.base import Session
from regretless.session.counter import Counter
from regretless.session.events import Event, learned, part
from regretless.session.kinds import session_class
from regretless.session.pending import OpenRound

Round = dict[str, Any]

_ROWS_AT_ONCE = 256
_VALUES_AT_ONCE = 2**16
_CHUNK_BYTES = 2**18
_VECTORS = fields_where(lambda field: field.holds == "vector")
_PAGE_BYTES = 4 * 2**20
_SECONDS_PER_OPEN_ROUND = 1e-6
_ENDINGS = {"expire": "expired", "cancel": "cancelled"}


class Span(NamedTuple):
    """The rounds after the one numbered `after`, up to and including `last`."""

    kept: LogView
    after: int
    last: int

    @classmethod
    async def open(cls, service: Service, name: str, after: int, limit: int | None) -> "Span":
        kept = await LogView.open(service, name)
        if 0 < after < kept.oldest - 1:
            raise kept.trimmed(
                f"after asks for round {after + 1}", "leave after out to start there"
            )
        after = max(after, kept.oldest - 1)
        return cls(kept, after, kept.latest if limit is None else min(kept.latest, after + limit))

    async def chunks(self, write: Callable[[Event], bytes]) -> AsyncIterator[bytes]:
        """What `write` makes of these rounds. It is given a few at a time, in a thread."""
        if self.after >= self.last:
            return
        async for events in self.kept.pages(await self.kept.seek(self.after), self.last):
            written = map(write, self._pieces(events))
            while chunk := await workers.run(workers.SHORT, _some, written):
                yield chunk

    def _pieces(self, events: list[Event]) -> Iterator[Event]:
        for event in events:
            start = max(0, self.after - event.rounds)
            stop = min(learned(event), self.last - event.rounds)
            step = _rows_at_once(event.batch)
            for row in range(start, stop, step):
                yield part(event, row, min(row + step, stop))


async def as_json(span: Span) -> AsyncIterator[bytes]:
    kept = span.kept

    def write(event: Event) -> bytes:
        return b"," * (event.rounds > span.after) + orjson.dumps(learned_rounds(kept, event))[1:-1]

    opening = b'{"rounds":['
    async for chunk in span.chunks(write):
        yield opening + chunk
        opening = b""
    following = span.last if span.last < kept.latest else None
    rest = {"next": following, "oldest_round": kept.oldest, "counter": kept.counter}
    yield opening + b"]," + orjson.dumps(rest)[1:]


def as_ndjson(span: Span) -> AsyncIterator[bytes]:
    def write(event: Event) -> bytes:
        return b"".join([orjson.dumps(one) + b"\n" for one in learned_rounds(span.kept, event)])

    return span.chunks(write)


async def as_csv(span: Span) -> AsyncIterator[bytes]:
    """Reads the rounds twice, because the header must name every feature in them."""
    sheet = Sheet(_fields(span.kept), _VECTORS)

    def survey(event: Event) -> bytes:
        sheet.survey(event.batch)
        return b""

    def write(event: Event) -> bytes:
        return b"".join(map(sheet.line, learned_rounds(span.kept, event)))

    async for _ in span.chunks(survey):
        pass
    yield sheet.header()
    async for chunk in span.chunks(write):
        yield chunk


def _fields(kept: LogView) -> list[str]:
    """What every round of this session has, null where it does not apply."""
    own = session_class(kept.config).listed_fields(kept.config)
    return ["round", "id", "opened_at", "learned_at", *own]


def learned_rounds(kept: LogView, event: Event) -> list[Round]:
    batch, learned_at = event.batch, iso_time(event.time)
    columns = {
        "round": list(range(event.rounds + 1, event.rounds + 1 + batch.count)),
        "id": batch.cells("id"),
        "opened_at": [learned_at if t is None else iso_time(t) for t in batch.cells("opened_at")],
        "learned_at": [learned_at] * batch.count,
        **session_class(kept.config).listed(kept.config, kept.outline, batch),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _rows_at_once(batch: Batch) -> int:
    values = 1
    for column in batch.columns.values():
        if isinstance(column, SparseRows):
            values += column.values.size
        elif isinstance(column, np.ndarray):
            values += column.size
        elif isinstance(column, NamedRows):
            values += batch.count * len(column.names)
    return max(1, min(_ROWS_AT_ONCE, _VALUES_AT_ONCE * batch.count // values))


def _some(written: Iterator[bytes]) -> bytes:
    chunk = bytearray()
    for piece in written:
        chunk += piece
        if len(chunk) >= _CHUNK_BYTES:
            break
    return bytes(chunk)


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
