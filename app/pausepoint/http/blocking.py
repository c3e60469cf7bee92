"""Slow, blocking work for a request, such as reading a whole log: how much of it runs at once, and its response."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Annotated

from fastapi import Depends, Request
from starlette.responses import Response, StreamingResponse

from pausepoint.audit.reports.figures import Tally

_CHUNK_BYTES = 1 << 18


class Slots:
    """How many jobs of each kind one app runs at once. They are few, so that they never take the CPU from runs."""

    def __init__(self) -> None:
        self.reading = asyncio.Semaphore(2)
        self.verifying = asyncio.Semaphore(1)
        self.writing = asyncio.Semaphore(1)
        self.erasing = asyncio.Semaphore(1)
        self.parsing_markdown = asyncio.Semaphore(1)
        self.counting = asyncio.Semaphore(1)
        # Each agent's counts so far. Only the holder of `counting` may update one.
        self.tallies = defaultdict[str, Tally](Tally)


async def _slots(request: Request) -> Slots:
    slots: Slots = request.app.state.slots
    return slots


AppSlots = Annotated[Slots, Depends(_slots)]


async def streamed(
    start: Callable[[], Iterator[bytes]],
    slot: asyncio.Semaphore,
    media_type: str,
    filename: str | None = None,
) -> Response:
    """Send what a blocking generator yields. `slot` is held while a chunk is made, and not while it is sent.

    An error in the first chunk gets its own status. A later one drops the connection, so that a part of the body
    is never taken for the whole.
    """
    headers = {"cache-control": "no-store"}
    if filename:
        headers["content-disposition"] = f'attachment; filename="{filename}"'
    async with slot:
        source = await asyncio.to_thread(start)
        first = await asyncio.to_thread(_next_chunk, source)
    if len(first) < _CHUNK_BYTES:
        return Response(first, 200, headers, media_type)

    async def body(chunk: bytes) -> AsyncIterator[bytes]:
        while chunk:
            yield chunk
            async with slot:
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
