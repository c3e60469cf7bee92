"""The response of the routes that stream events."""

import math
from collections.abc import AsyncIterable, Callable

from sse_starlette import EventSourceResponse
from starlette.types import Message, Receive, Scope, Send

# For a route's `responses`.
STREAM: dict[int | str, dict[str, object]] = {
    200: {"description": "AG-UI events.", "content": {"text/event-stream": {"schema": {"type": "string"}}}}
}


class EventStream(EventSourceResponse):
    """Sends each chunk of ready-made frames in one write. `on_close` is called however the stream ends."""

    def __init__(self, chunks: AsyncIterable[bytes], on_close: Callable[[], object]) -> None:
        super().__init__(
            chunks,
            # Proxies must not compress the stream, since that makes them buffer it.
            headers={"cache-control": "no-cache, no-transform"},
            sep="\n",
            # The source sends keep-alives among its frames, which spares each stream a task.
            ping=0,
            # On shutdown the drain ends every stream, with a last event that says why.
            shutdown_grace_period=math.inf,
        )
        # The library's `keep-alive` would contradict a client that asked to close, and HTTP/2 forbids it.
        del self.headers["connection"]
        self._on_close = on_close

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._on_close()

    async def _send_with_timeout(self, send: Send, message: Message) -> None:
        """The library opens a cancel scope for each send even with no time-out, which adds a fifth to the cost
        of a paced stream. Slow readers are cut off by `Listener`. If this private hook goes, only speed is lost.
        """
        await send(message)
