"""Replies that are sent as they are made."""

from collections.abc import AsyncIterator, Sequence

from fastapi.responses import StreamingResponse

from regretless.errors import Problem


async def streamed(chunks: AsyncIterator[bytes], media_type: str) -> StreamingResponse:
    """A refusal before the first chunk is a problem reply; a later one breaks the connection."""
    first = await anext(chunks, b"")

    async def body() -> AsyncIterator[bytes]:
        yield first
        try:
            async for chunk in chunks:
                yield chunk
        except Problem as problem:
            # A proxy may hide the break, so end on an open quote, which no format can parse.
            yield f'\n"INCOMPLETE: {problem.code}'.encode()
            raise ConnectionAbortedError(f"A reply was cut short. {problem}") from None

    return StreamingResponse(body(), media_type=media_type, headers={"vary": "Accept"})


def preferred(accept: str, offered: Sequence[str]) -> str:
    """The offered type that an Accept header weighs highest, and otherwise the first."""
    weights = dict.fromkeys(offered, 0.0)
    for item in accept.lower().split(","):
        media_type, *parameters = (part.strip() for part in item.split(";"))
        quality = next((p.removeprefix("q=") for p in parameters if p.startswith("q=")), "1")
        if media_type in weights and quality.replace(".", "", 1).isdecimal():
            weights[media_type] = float(quality)
    return max(offered, key=weights.__getitem__)
