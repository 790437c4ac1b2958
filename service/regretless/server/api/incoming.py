"""Reading a request: its body within the limit, its content type and its idempotency key."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Collection
from typing import NamedTuple, TypeVar
from urllib.parse import parse_qsl

from fastapi import Request
from pydantic import BaseModel
from starlette.types import Receive, Scope

from regretless.errors import Invalid, Malformed, UnsupportedMediaType, show
from regretless.features import bodies
from regretless.features.bodies import content_type, parse_object
from regretless.features.values import refuse_unknown
from regretless.formats.body_size import working_bytes
from regretless.limits import Limits
from regretless.server.api.middleware import CLAIM
from regretless.server.runtime import workers
from regretless.server.runtime.memory import Claim
from regretless.session.receipts import Key
from regretless.session.validation import validate

JSON = "application/json"
LIGHT_BODY_BYTES = 32 * 2**10  # more than this is worked on away from the event loop
_PIECE_BYTES = 2**20
_SCANNED_BYTES_PER_SECOND = 500e6
LEAST_READING_SECONDS = 2 * workers.INLINE
SILENT_SECONDS = 60  # how long a caller may neither send nor read in the middle of a call
ARRIVED = "regretless.arrived"  # set in the scope once the body is whole, and needs no timer

_Model = TypeVar("_Model", bound=BaseModel)


class Incoming(NamedTuple):
    body: bytes
    media_type: str
    charset: str | None
    key: Key | None
    seconds: float  # an estimate for parsing it; 0 for JSON that the event loop may parse


async def read(
    scope: Scope,
    receive: Receive,
    limits: Limits,
    media_types: Collection[str] = (JSON,),
    limit: str = "max_body_bytes",
) -> Incoming:
    headers: dict[bytes, bytes] = dict(scope["headers"])
    length = headers.get(b"content-length", b"")
    declared = int(length) if length.isdigit() else 0
    _check_size(declared, limits, limit)
    claim: Claim = scope[CLAIM]
    body = await _body(scope, receive, declared, limits, limit)
    if len(body) < declared:
        raise Malformed(f"The body has {len(body):,} of the {declared:,} bytes announced.")
    media_type, charset = content_type(headers.get(b"content-type", b"").decode("latin-1"))
    if not body and media_type not in media_types:
        media_type = JSON
    elif media_type not in media_types:
        raise UnsupportedMediaType(
            f"The Content-Type is {show(media_type) if media_type else 'missing'}; "
            f"send Content-Type: {' or '.join(media_types)}."
        )
    if encoding := headers.get(b"content-encoding"):
        body = await _decoded(body, encoding.decode("latin-1").lower(), claim, limits, limit)
    if len(body) <= LIGHT_BODY_BYTES and media_type == JSON:
        bodies.check_nesting(body, limits)
        seconds = 0.0
    else:
        seconds = await _reserve(claim, body, media_type, limits)
    key = None
    if (text := headers.get(b"idempotency-key")) is not None:
        if not text:
            raise Invalid("The Idempotency-Key is empty; send a unique string, or no such header.")
        limits.enforce("max_id_length", len(text), "Characters in the Idempotency-Key")
        route = f"{scope['method']} {scope['path']} {media_type}".encode(errors="replace")
        request = text.decode("latin-1"), route, scope["query_string"], body
        key = await workers.run(_scanning(body), Key.of, *request)
    return Incoming(body, media_type, charset, key, seconds)


async def read_model(
    request: Request, model: type[_Model], limits: Limits
) -> tuple[_Model, Key | None]:
    """A JSON body as a model. FastAPI's own reading has no limit, and fails on what it echoes."""
    incoming = await read(request.scope, request.receive, limits)
    parsed = await workers.run(
        incoming.seconds, lambda: validate(model, parse_object(incoming.body))
    )
    return parsed, incoming.key


def query(scope: Scope, known: Collection[str]) -> dict[str, str]:
    """The query string. A name that comes again has its values joined by commas."""
    options: dict[str, str] = {}
    text = scope["query_string"].decode(errors="replace")
    for name, value in parse_qsl(text, keep_blank_values=True):
        options[name] = f"{options[name]},{value}" if name in options else value
    refuse_unknown(options, known, "the query string")
    return options


async def _body(scope: Scope, receive: Receive, declared: int, limits: Limits, limit: str) -> bytes:
    claim, body = scope[CLAIM], io.BytesIO()  # a join would hold the chunks and their copy
    while True:
        try:
            if ARRIVED in scope:
                message = await receive()
            else:
                async with asyncio.timeout(SILENT_SECONDS):
                    message = await receive()
        except TimeoutError:
            break
        if message["type"] == "http.disconnect":
            break
        chunk: bytes = message.get("body", b"")
        if 0 < len(chunk) == declared <= LIGHT_BODY_BYTES:
            return chunk
        _add(body, chunk, claim, limits, limit)
        if not message.get("more_body"):
            return body.getvalue()
    raise Malformed("The connection closed or fell silent before the body was complete.")


def _add(body: io.BytesIO, chunk: bytes, claim: Claim, limits: Limits, limit: str) -> None:
    size = body.tell() + len(chunk)
    _check_size(size, limits, limit)
    if size > LIGHT_BODY_BYTES and size > claim.pending:
        claim.hold(size - claim.pending)
    body.write(chunk)


def _scanning(body: bytes) -> float:
    return len(body) / _SCANNED_BYTES_PER_SECOND


async def _reserve(claim: Claim, body: bytes, media_type: str, limits: Limits) -> float:
    """Wait for the memory that the body unpacks to, and estimate the seconds to read it."""
    if media_type.endswith("json") and len(body) <= LIGHT_BODY_BYTES:
        return LEAST_READING_SECONDS
    # A binary file may be compressed, and a table wide, so even a short one can be costly.
    nbytes = await workers.run(workers.SHORT, working_bytes, body, media_type, limits)
    await claim.reserve(nbytes)
    return max(workers.copying(nbytes), LEAST_READING_SECONDS)


def _check_size(size: int, limits: Limits, limit: str) -> None:
    limits.enforce(limit, size, "Bytes in the body", "Send less at a time")


async def _decoded(body: bytes, encoding: str, claim: Claim, limits: Limits, limit: str) -> bytes:
    if encoding == "identity":
        return body
    if encoding not in ("gzip", "x-gzip"):
        raise UnsupportedMediaType(
            f"The Content-Encoding is {show(encoding)}; send Content-Encoding: gzip, or none."
        )
    decoded = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
            while chunk := await workers.run(workers.SHORT, file.read, _PIECE_BYTES):
                _add(decoded, chunk, claim, limits, limit)
    except (OSError, EOFError, zlib.error) as error:
        raise Malformed(f"The body is not whole, valid gzip: {error}.") from None
    return decoded.getvalue()
