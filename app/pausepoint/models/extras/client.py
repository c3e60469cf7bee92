"""The HTTP client that we give to a provider's SDK: our proxy rule, our limits, and no response left open."""

from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, contextmanager
from contextvars import ContextVar

import httpx2

from pausepoint.errors import ModelError
from pausepoint.models.refusals import ENDLESS, MAX_STREAM_BYTES
from pausepoint.urls import proxy_for

CONNECT_SECONDS = 10

_closer: ContextVar[AsyncExitStack | None] = ContextVar("closer", default=None)


def http_client(base_url: str, timeout: float) -> httpx2.AsyncClient:
    # The server limits runs. A second limit here would queue them silently.
    limits = httpx2.Limits(max_connections=None)
    return httpx2.AsyncClient(
        transport=httpx2.AsyncHTTPTransport(proxy=proxy_for(base_url), limits=limits),
        timeout=httpx2.Timeout(timeout, connect=CONNECT_SECONDS),
        event_hooks={"response": [_watch]},
    )


@contextmanager
def closed_by(stack: AsyncExitStack) -> Iterator[None]:
    """Responses that open in this block close with `stack`.

    Google's SDK leaves that to the garbage collector, and the model would go on writing after a Stop.
    """
    token = _closer.set(stack)
    try:
        yield
    finally:
        _closer.reset(token)


async def _watch(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _BoundedStream(response.stream)
    if stack := _closer.get():
        stack.push_async_callback(response.aclose)


class _BoundedStream(httpx2.AsyncByteStream):
    """Limits a response's bytes. An SDK would buffer an endless line, or read endless comments."""

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        received = 0
        async for data in self._stream:
            if (received := received + len(data)) > MAX_STREAM_BYTES:
                raise ModelError(ENDLESS)
            yield data

    async def aclose(self) -> None:
        await self._stream.aclose()
