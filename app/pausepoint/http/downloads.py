"""Responses whose bytes come from a blocking generator, such as one that reads a whole log."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator

from starlette.responses import Response, StreamingResponse

_CHUNK_BYTES = 1 << 18


async def streamed(
    start: Callable[[], Iterator[bytes]],
    turns: asyncio.Semaphore,
    media_type: str,
    filename: str | None = None,
) -> Response:
    """Each chunk is made in a thread, while it holds one of `turns`. A slow reader holds none.

    An error in the first chunk gets its own status. A later one drops the connection, so that a part of the body
    is never taken for the whole.
    """
    headers = {"cache-control": "no-store"}
    if filename:
        headers["content-disposition"] = f'attachment; filename="{filename}"'
    async with turns:
        source = await asyncio.to_thread(start)
        first = await asyncio.to_thread(_next_chunk, source)
    if len(first) < _CHUNK_BYTES:
        return Response(first, 200, headers, media_type)

    async def body(chunk: bytes) -> AsyncIterator[bytes]:
        while chunk:
            yield chunk
            async with turns:
                chunk = await asyncio.to_thread(_next_chunk, source)

    return StreamingResponse(body(first), 200, headers, media_type)


def _next_chunk(source: Iterator[bytes]) -> bytes:
    """Shorter than `_CHUNK_BYTES` only at the end."""
    chunk = bytearray()
    for part in source:
        chunk += part
        if len(chunk) >= _CHUNK_BYTES:
            break
    return bytes(chunk)
