"""Listing the kept rounds, as JSON, NDJSON or CSV."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import orjson

from regretless.features.batch import Batch, NamedRows, SparseRows
from regretless.features.values import iso_time
from regretless.fields import fields_where
from regretless.server.history.log_view import LogView
from regretless.server.history.spreadsheet import Sheet
from regretless.server.runtime import workers
from regretless.server.runtime.service import Service
from regretless.session.events import Event, learned, part
from regretless.session.kinds import session_class

Round = dict[str, Any]

_ROWS_AT_ONCE = 256
_VALUES_AT_ONCE = 2**16
_CHUNK_BYTES = 2**18
_VECTORS = fields_where(lambda field: field.holds == "vector")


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
