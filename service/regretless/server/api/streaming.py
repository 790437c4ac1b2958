"""Replies that are sent as they are made."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence

from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from regretless.errors import Problem


class _Download(StreamingResponse):
    """Closes its source when the reply ends, however it does.

    After a hang-up Starlette only drops the source, which then keeps its memory until the garbage
    collector finds it.
    """

    def __init__(self, first: bytes, rest: AsyncIterator[bytes], media_type: str) -> None:
        self._rest = rest
        super().__init__(_body(first, rest), media_type=media_type, headers={"vary": "Accept"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            for source in (self.body_iterator, self._rest):
                if isinstance(source, AsyncGenerator):
                    await source.aclose()


async def streamed(chunks: AsyncIterator[bytes], media_type: str) -> StreamingResponse:
    """A refusal before the first chunk is a problem reply; a later one breaks the connection."""
    return _Download(await anext(chunks, b""), chunks, media_type)


async def _body(first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    try:
        async for chunk in rest:
            yield chunk
    except Problem as problem:
        # A proxy may hide the break, so end on an open quote, which no format can parse.
        yield f'\n"INCOMPLETE: {problem.code}'.encode()
        raise ConnectionAbortedError(f"A reply was cut short. {problem}") from None


def preferred(accept: str, offered: Sequence[str]) -> str:
    """The offered type that an Accept header weighs highest, and otherwise the first."""
    weights = dict.fromkeys(offered, 0.0)
    for item in accept.lower().split(","):
        media_type, *parameters = (part.strip() for part in item.split(";"))
        quality = next((p.removeprefix("q=") for p in parameters if p.startswith("q=")), "1")
        if media_type in weights and quality.replace(".", "", 1).isdecimal():
            weights[media_type] = float(quality)
    return max(offered, key=weights.__getitem__)
