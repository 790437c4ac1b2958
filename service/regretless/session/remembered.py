"""Remembered ids and keys as lines of JSON, for an export."""

from collections.abc import Iterable
from io import BytesIO
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import orjson
from pydantic import ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from regretless.features.values import compact_json
from regretless.fields import VERBS
from regretless.session.counter import Counter
from regretless.session.receipts import CANCELLED, DIGEST_BYTES, EXPIRED, Receipt, Receipts
from regretless.session.saved import STRICT, Count, Id, Time


def _with_some_of(name: str, fields: dict[str, Any]) -> Any:
    """The type of an object that may lack any of these fields, as an older one would."""
    shape = cast(Any, TypedDict)(name, fields, total=False)
    return with_config(STRICT | ConfigDict(extra="forbid"))(shape)


def _reply_fields() -> dict[str, Any]:
    fields: dict[str, Any] = {"warnings": list[str] | None}
    for signature in VERBS.values():
        for name, field in signature.gives.items():
            fields[name] = fields.get(name, field.type) | field.type
    return fields


if TYPE_CHECKING:
    _Reply = dict[str, Any]
    _Counter = dict[str, Any]
else:
    _Reply = _with_some_of("Reply", _reply_fields())
    _Counter = _with_some_of("Counter", Counter.__annotations__)

_Answered = tuple[str, dict[str, str], _Reply, _Counter | None]
_Closed = _Answered | Literal["expired", "cancelled"] | None
_Digest = Annotated[str, Field(pattern="^([0-9a-f]{2})+$")]
_LINE: TypeAdapter[Any] = TypeAdapter(
    tuple[Literal["i"], Id, Time, Count, _Answered | None, _Closed]
    | tuple[Literal["k"], Id, Time, Count, _Digest, dict[str, Any]],
    config=STRICT,
)


def to_lines(receipts: Iterable[tuple[bytes, Receipt]]) -> bytes:
    lines = BytesIO()
    for key, (time, call, opened, closed) in receipts:
        kind, text = key[:1].decode(), key[1:].decode()
        replies: tuple[Any, Any]
        if kind == "k":
            digest, reply = (closed or b"")[:DIGEST_BYTES], (closed or b"")[DIGEST_BYTES:]
            replies = digest.hex(), orjson.Fragment(reply)
        else:
            replies = _as_json(opened), _as_json(closed)
        lines.write(b"\n" * bool(lines.tell()) + orjson.dumps((kind, text, time, call, *replies)))
    return lines.getvalue()


def from_lines(lines: bytes, calls: int) -> Receipts:
    """Raises `ValueError` for a line that a later call could not use."""
    receipts = {}
    for line in lines.splitlines():
        _LINE.validate_json(line)
        kind, text, time, call, first, second = orjson.loads(line)
        if call > calls:
            raise ValueError("an id is remembered from a call that has not happened")
        if kind == "k":
            replies = None, bytes.fromhex(first) + compact_json(second)
        else:
            replies = _as_stored(first), _as_stored(second)  # type: ignore[assignment]
        receipts[(kind + text).encode()] = Receipt(float(time), call, *replies)
    return receipts


def without_counter(record: bytes | None) -> bytes | None:
    """A first reply that, when repeated, will show the counter of the session that holds it."""
    if record is None or record in (EXPIRED, CANCELLED):
        return record
    return compact_json([*orjson.loads(record)[:-1], None])


def _as_json(record: bytes | None) -> Any:
    if record is None:
        return None
    return record.decode() if record in (EXPIRED, CANCELLED) else orjson.Fragment(record)


def _as_stored(record: Any) -> bytes | None:
    if record is None:
        return None
    return record.encode() if isinstance(record, str) else compact_json(record)
