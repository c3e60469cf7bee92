"""The bytes between the MCP SDK and a server.

The SDK would round a long number in an approved call, and refuses a whole message for half an emoji, which a
JavaScript server writes whenever it cuts a text short. Both are put right here, below the SDK.
"""

import codecs
from collections.abc import AsyncIterator
from typing import Any

import httpx2
import pydantic_core

from pausepoint import digits, jsonvalue
from pausepoint.jsonvalue import JsonObject

# Above any result that is kept, so that a large one is reported as large and not as lost.
LARGEST_MESSAGE = 64 * 1024 * 1024
# The SDK gives no way into a program's pipes but the name of their encoding. This one is UTF-8.
STDIO_ENCODING = "pausepoint_mcp"


def marked(arguments: JsonObject) -> JsonObject:
    """Arguments to hand to the SDK. Each number that it would round is a mark until it is sent."""
    given: JsonObject = pydantic_core.to_jsonable_python(arguments, context=digits.Digits())
    return given


class _Lines(codecs.IncrementalDecoder):
    """Gives whole lines only, since a chunk may end between an emoji's halves."""

    def __init__(self, errors: str = "replace") -> None:
        super().__init__(errors)
        self._held = bytearray()

    def decode(self, chunk: Any, final: bool = False) -> str:
        self._held += chunk
        whole = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if final or len(self._held) > LARGEST_MESSAGE:
            whole = len(chunk)
        elif not whole:
            return ""
        end = len(self._held) - len(chunk) + whole
        text = self._held[:end].decode(errors="replace")
        del self._held[:end]
        return jsonvalue.without_lone_halves(text.encode()).decode()


def _encode(text: str, errors: str | None = None) -> tuple[bytes, int]:
    return digits.unmark(text.encode()), len(text)


_CODEC = codecs.CodecInfo(_encode, codecs.getdecoder("utf-8"), incrementaldecoder=_Lines, name=STDIO_ENCODING)
codecs.register(lambda name: _CODEC if name == STDIO_ENCODING else None)


class HttpTransport(httpx2.AsyncHTTPTransport):
    """The same for streamable HTTP."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body = await request.aread()
        if (exact := digits.unmark(body)) != body:
            headers = request.headers.copy()
            del headers["content-length"]
            request = httpx2.Request(
                request.method, request.url, headers=headers, content=exact, extensions=request.extensions
            )
        response = await super().handle_async_request(request)
        # The body that is passed on has been decompressed.
        kept = [
            (name, value)
            for name, value in response.headers.raw
            if name.lower() not in (b"content-encoding", b"content-length")
        ]
        return httpx2.Response(
            response.status_code, headers=kept, stream=_Body(response), extensions=response.extensions
        )


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        lines = _Lines()
        async for chunk in self._response.aiter_bytes():
            yield lines.decode(chunk).encode()
        yield lines.decode(b"", final=True).encode()

    async def aclose(self) -> None:
        await self._response.aclose()
