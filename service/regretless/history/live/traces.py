"""Finding a value as text: in what a session stores, and in the replies kept for retries."""

import re
from collections.abc import Iterable
from typing import Any

import orjson

from regretless.inputs.features.erasing import Scalar
from regretless.inputs.features.events import category_of
from regretless.sessions.requests.idempotency import DIGEST_BYTES, id_key
from regretless.sessions.runtime import workers
from regretless.sessions.runtime.loaded import Receipts
from regretless.sessions.runtime.service import Service
from regretless.store.reader import Reader
from regretless.store.records import OUTLIVES_SESSIONS, Chain, SessionRow, Write

_SHORTEST = 6  # a shorter value turns up in other text by chance
_REDACTED = "[erased]"
_RECEIPTS_AT_ONCE = 1_000


class Trace:
    """A field's value as it would be spelled alone, or in a feature's name."""

    def __init__(self, field: str, value: Scalar) -> None:
        spelled = category_of(value)
        texts = {spelled, value if isinstance(value, str) else spelled}
        if len(spelled) < _SHORTEST:
            texts = {f"{field}={spelled}"}
        self._plain = _pattern(texts)
        self._escaped = re.compile(_pattern(map(_as_json, texts)).pattern.encode())
        self._needles = [_as_json(text).encode() for text in texts]

    def in_json(self, data: bytes) -> bool:
        return any(map(data.__contains__, self._needles)) and bool(self._escaped.search(data))

    def redact(self, text: str) -> str:
        return self._plain.sub(_REDACTED, text)


def _pattern(texts: Iterable[str]) -> re.Pattern[str]:
    """Digits at an end must not be part of a longer number."""
    return re.compile(
        "|".join(
            r"(?<!\d)(?<!\d\.)" * text[0].isdigit()
            + re.escape(text)
            + r"(?!\d)" * text[-1].isdigit()
            for text in texts
        )
    )


def _as_json(text: str) -> str:
    return orjson.dumps(text)[1:-1].decode()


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
    """A receipt whose id or key holds the value is forgotten. The others still guard retries."""
    write = Write(Chain(OUTLIVES_SESSIONS, ledger))
    for key, receipt in page.items():
        if not key.startswith(prefix):
            break
        own, replies = key.removeprefix(prefix).decode(), (receipt.opened, receipt.closed)
        if _without(own, traces) != own:
            write.forgotten.append((ledger, key, receipt.time))
        elif any(trace.in_json(reply) for trace in traces for reply in replies if reply):
            skip = 0 if own.encode().startswith(id_key("")) else DIGEST_BYTES
            opened, closed = (reply and _redacted(reply, skip, traces) for reply in replies)
            write.receipts[key] = receipt._replace(opened=opened, closed=closed)
    return write


def _redacted(reply: bytes, skip: int, traces: list[Trace]) -> bytes:
    """`skip` is the length of the digest that comes before the JSON."""
    try:
        return reply[:skip] + orjson.dumps(_without(orjson.loads(reply[skip:]), traces))
    except orjson.JSONDecodeError:  # a word, such as "expired"
        return reply


def _without(value: Any, traces: list[Trace], *, named: bool = False) -> Any:
    """`named`: the keys of objects are users' text too, as those of a point are."""
    if isinstance(value, str):
        for trace in traces:
            value = trace.redact(value)
    elif isinstance(value, list):
        return [_without(item, traces, named=named) for item in value]
    elif isinstance(value, dict):
        return {
            _without(key, traces) if named else key: _without(
                item, traces, named=key == "prediction"
            )
            for key, item in value.items()
        }
    return value
