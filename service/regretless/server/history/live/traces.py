"""Finding a value as text: in what a session stores, and in the replies kept for retries."""

import re
from collections.abc import Iterable
from typing import Any

import orjson

from regretless.features.erasing import Sought, whole, within
from regretless.server.runtime import workers
from regretless.server.runtime.service import Service
from regretless.server.store.reader import Reader
from regretless.server.store.records import OUTLIVES_SESSIONS, Chain, SessionRow, Write
from regretless.session.receipts import (
    CANCELLED,
    DIGEST_BYTES,
    HAS_VEILED,
    VEIL,
    Receipt,
    Receipts,
    id_key,
    veiled,
)

_SHORTEST = 6  # a shorter value turns up in other text by chance
_REDACTED = "[erased]"
_RECEIPTS_AT_ONCE = 1_000
_FOR_GOOD = Receipt(time=253e9, call=0, closed=CANCELLED)  # from the last year that a time can have
# What a reply chose among the session's own names. Those stay, and their callers rely on them.
_CHOICES = frozenset(("prediction", "labels", "arm", "arms", "ranking", "name"))


class Trace:
    """A field's value as it would be spelled alone, or in a feature's name."""

    def __init__(self, value: Sought) -> None:
        self.value = value
        texts = {value.spelled, value.given if isinstance(value.given, str) else value.spelled}
        self._spellings = [text.encode() for text in texts if text]
        if len(value.spelled) < _SHORTEST:
            texts = {f"{value.field}={value.spelled}"}
        self._alone = re.compile("|".join(whole(text, ".@") for text in texts))
        self._escaped = re.compile(_pattern(map(_as_json, texts)).encode())
        self._needles = [_as_json(text).encode() for text in texts]

    def in_json(self, data: bytes) -> bool:
        """Also as part of a longer word."""
        return any(map(data.__contains__, self._needles)) and bool(self._escaped.search(data))

    def in_key(self, key: bytes) -> bool:
        """Also by chance, which costs nothing: a veiled key works as before."""
        return not key.startswith(VEIL) and any(map(key.__contains__, self._spellings))

    def redact(self, text: str) -> str:
        return self._alone.sub(_REDACTED, text)


def _pattern(texts: Iterable[str]) -> str:
    """Digits at an end must not be part of a longer number."""
    return "|".join(
        r"(?<!\d)(?<!\d\.)" * text[0].isdigit() + re.escape(text) + r"(?!\d)" * text[-1].isdigit()
        for text in texts
    )


def _as_json(text: str) -> str:
    return orjson.dumps(text)[1:-1].decode()


def unspoken(ids: Iterable[str], receipt: Receipt) -> Receipts:
    """This receipt for each of these ids, which are then stored nowhere, and still recognised."""
    receipts = {veiled(id_key(round_id)): receipt for round_id in ids}
    return receipts and receipts | {HAS_VEILED: _FOR_GOOD}


async def redact_receipts(service: Service, name: str, traces: list[Trace]) -> None:
    """In the ledgers of a session and its followers, and the replies that created them."""

    def family(reader: Reader) -> list[SessionRow]:
        row = reader.session(name)
        return [] if row is None else [row, *reader.followers(row.identity.incarnation)]

    for row in await service.store.read(family):
        await _redact(service, row.identity.ledger, b"", traces)
        await _redact(service, OUTLIVES_SESSIONS, row.identity.name.encode() + b"/", traces)


async def _redact(service: Service, ledger: int, prefix: bytes, traces: list[Trace]) -> None:
    after = prefix

    def next_page(reader: Reader) -> Receipts:
        return reader.receipts_page(ledger, after, _RECEIPTS_AT_ONCE)

    while after.startswith(prefix) and (page := await service.store.read(next_page)):
        write = await workers.run(workers.SHORT, _redaction, ledger, prefix, page, traces)
        if write.forgotten or write.receipts:
            await service.store.writer.submit(write).committed()
        after = next(reversed(page))


def _redaction(ledger: int, prefix: bytes, page: Receipts, traces: list[Trace]) -> Write:
    """Every receipt goes on guarding retries: one whose id or key holds a value, under a digest."""
    write = Write(Chain(OUTLIVES_SESSIONS, ledger))
    for key, receipt in page.items():
        if not key.startswith(prefix):
            break
        own, clean = key.removeprefix(prefix), receipt
        replies = (receipt.opened or b"") + (receipt.closed or b"")
        named = [trace.in_key(own[1:]) for trace in traces]
        # As with a round, one that has only some of the values is somebody else's.
        if all(in_key or t.in_json(replies) for in_key, t in zip(named, traces, strict=True)):
            skip = 0 if own.startswith(id_key("")) else DIGEST_BYTES
            opened, closed = (reply and _redacted(reply, skip, traces) for reply in receipt[2:])
            clean = receipt._replace(opened=opened, closed=closed)
        # The id of a round that is still open is in the session anyway.
        if any(named) and receipt.closed is not None:
            write.forgotten.append((ledger, key, receipt.time))
            write.receipts |= {veiled(key): clean, HAS_VEILED: _FOR_GOOD}
        elif clean != receipt:
            write.receipts[key] = clean
    return write


def _redacted(reply: bytes, skip: int, traces: list[Trace]) -> bytes:
    """`skip` is the length of the digest that comes before the JSON."""
    try:
        return reply[:skip] + orjson.dumps(_without(orjson.loads(reply[skip:]), traces))
    except orjson.JSONDecodeError:  # a word, such as "expired"
        return reply


def _without(value: Any, traces: list[Trace], *, chosen: bool = False) -> Any:
    """`chosen`: it is part of a choice. Only a point's names, or candidates, can be erased."""
    if isinstance(value, str):
        for trace in traces:
            if not chosen or within(trace.value.field, "candidates"):
                value = trace.redact(value)
    elif isinstance(value, list):
        return [_without(item, traces, chosen=chosen) for item in value]
    elif isinstance(value, dict):
        return {
            _without(key, traces) if chosen else key: _without(
                item, traces, chosen=chosen or key in _CHOICES
            )
            for key, item in value.items()
        }
    return value
