"""One session with a server, from its start to its end. It is never reopened, and never sends a call twice.

The SDK would round a long number in an approved call, and refuses a whole message for half an emoji, which a
JavaScript server writes whenever it cuts a text short. The transports here put both right, below the SDK.
"""

import asyncio
import codecs
import logging
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import Context, ContextVar
from typing import Any, TypeVar

import httpx2
import mcp_types as types
import pydantic_core
from mcp import Client, ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from pausepoint import digits, jsonvalue
from pausepoint.agents.mcp.address import HttpAddress, Program
from pausepoint.errors import (
    ConfigurationError,
    NotStarted,
    OutcomeUnknown,
    ReportedFailure,
    ToolError,
    Unavailable,
)
from pausepoint.jsonvalue import JsonObject
from pausepoint.release import version
from pausepoint.telemetry.privacy import ProgramLog
from pausepoint.urls import proxy_for

log = logging.getLogger(__name__)


T = TypeVar("T")

_MOST_PAGES = 100
# Errors that do not say whether the tool ran.
_INCONCLUSIVE = (
    # The SDK makes these up when an answer is missing or unreadable.
    *(types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT, types.PARSE_ERROR, types.INVALID_REQUEST),
    # The server broke, perhaps after the tool's work. Version 1 of the Python SDK reports that as 0.
    *(types.INTERNAL_ERROR, 0),
)
# The HTTP statuses of the current task's requests. The SDK reports a proxy's 504 as it does a tool's own error.
_statuses: ContextVar[list[int]] = ContextVar("pausepoint_mcp_statuses")


# Above any result that is kept, so that a large one is reported as large and not as lost.
LARGEST_MESSAGE = 64 * 1024 * 1024
# The SDK gives no way into a program's pipes but the name of their encoding. This one is UTF-8.
STDIO_ENCODING = "pausepoint_mcp"


class ServerSession:
    """A session, held by a task of its own: the SDK's contexts must be left by the task that entered them."""

    def __init__(self, name: str, address: Program | HttpAddress, timeout: float) -> None:
        self._name = name
        self._address = address
        self._timeout = timeout
        self._session: asyncio.Future[ClientSession] = asyncio.get_running_loop().create_future()
        self._reason = "the connection was closed"
        self._calls = 0
        self._stderr = ProgramLog()
        self._retired = False
        self._closing = asyncio.Event()
        # It outlives the run that happened to need it first, and must not log as that run.
        self.task = asyncio.create_task(self._hold(), context=Context())

    async def list_tools(self) -> list[JsonObject]:
        """Raises `Unavailable`."""
        statuses = _watch_statuses()
        try:
            async with asyncio.timeout(self._timeout):
                return await self._while_open(self._list_tools())
        except Exception as error:
            reason = self._reason if self.task.done() else self._explain(error, statuses)
            raise Unavailable(f"The MCP server {self._name} cannot be reached: {reason}.") from None

    async def call(self, name: str, arguments: JsonObject) -> JsonObject:
        """Raises a `ToolError` if the call failed or was never sent, and `OutcomeUnknown` if no answer came."""
        if self._closing.is_set() or self.task.done():
            raise NotStarted(f"the connection to the MCP server {self._name} was lost.")
        statuses = _watch_statuses()
        self._calls += 1
        self._stderr.before_call()
        try:
            # Not `Client.call_tool`, which sends a call again when the server asks for input or other headers.
            result = await self._while_open(
                self._session.result().call_tool(name, marked(arguments), allow_input_required=True)
            )
        except Exception as error:
            raise self._failure(name, error, statuses) from None
        finally:
            self._calls -= 1
            self._close_if_unused()
        if not isinstance(result, types.CallToolResult):
            raise ReportedFailure("The MCP server asked for more input, which Pausepoint does not relay.")
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    def retire(self) -> None:
        """Close once no call is waiting: a server that is only busy must be left to finish."""
        self._retired = True
        self._close_if_unused()

    def close(self) -> None:
        if not self._closing.is_set() and not self._session.done():
            self.task.cancel()
        self._closing.set()

    def _close_if_unused(self) -> None:
        if self._retired and not self._calls:
            self.close()

    async def _hold(self) -> None:
        statuses = _watch_statuses()
        try:
            async with self._client() as client:
                self._session.set_result(client.session)
                await self._closing.wait()
        except Exception as error:
            self._reason = self._explain(error, statuses)

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Client]:
        address = self._address
        async with AsyncExitStack() as stack:
            if isinstance(address, Program):
                # The SDK adds only PATH, HOME and the like to `env`.
                parameters = StdioServerParameters(
                    command=address.command[0],
                    args=list(address.command[1:]),
                    env=address.env,
                    cwd=address.cwd,
                    encoding=STDIO_ENCODING,
                )
                transport = stdio_client(parameters, errlog=stack.enter_context(self._stderr.open()))
            else:
                http = await stack.enter_async_context(self._http_client(address))
                transport = streamable_http_client(
                    address.url,
                    http_client=http,
                    max_sse_event_size=LARGEST_MESSAGE,
                    keep_open_on_network_error=True,
                )
            us = types.Implementation(name="pausepoint", version=version())
            # A result that breaks its output schema is still the result of a call that ran.
            yield await stack.enter_async_context(
                Client(transport, client_info=us, cache=None, validate_tool_results=False)
            )

    def _http_client(self, address: HttpAddress) -> httpx2.AsyncClient:
        # A connection that is reused just as the server closes it would make a call's outcome unknown.
        limits = httpx2.Limits(max_connections=None, keepalive_expiry=1)
        return httpx2.AsyncClient(
            transport=HttpTransport(proxy=proxy_for(address.url), limits=limits),
            headers=address.headers,
            timeout=httpx2.Timeout(self._timeout, read=None),
            # To follow a redirect is to send the call again.
            max_redirects=0,
            event_hooks={"response": [_note_status]},
        )

    async def _list_tools(self) -> list[JsonObject]:
        session = await asyncio.shield(self._session)
        tools: dict[str, JsonObject] = {}
        cursors: list[str | None] = []
        cursor: str | None = None
        # An empty cursor is a cursor like any other. But some servers mean the end by it, and then either
        # refuse it or begin again.
        while cursor not in cursors:
            if len(cursors) == _MOST_PAGES:
                raise ValueError("the list of tools never ends")
            cursors.append(cursor)
            try:
                page = await session.list_tools(
                    params=None if cursor is None else types.PaginatedRequestParams(cursor=cursor)
                )
            except MCPError as error:
                if cursor == "" and error.code == types.INVALID_PARAMS:
                    break
                raise
            for tool in page.tools:
                tools[tool.name] = tool.model_dump(mode="json", by_alias=True, exclude_none=True)
            cursor = page.next_cursor
        return list(tools.values())

    async def _while_open(self, request: Awaitable[T]) -> T:
        """Await a request, but fail if the session ends first, since no answer could then come."""
        answer = asyncio.ensure_future(request)
        try:
            await asyncio.wait([answer, self.task], return_when=asyncio.FIRST_COMPLETED)
            if not answer.done():
                raise ConnectionClosedError(types.CONNECTION_CLOSED, "Connection closed")
            return answer.result()
        finally:
            answer.cancel()

    def _failure(self, tool: str, error: Exception, statuses: list[int]) -> ToolError | OutcomeUnknown:
        status = statuses[0] if statuses else 200
        if isinstance(error, MCPError):
            if 400 <= status < 500:
                return ToolError(f"The MCP server refused it with HTTP {status}: {error.message}")
            if status == 200 and error.code not in _INCONCLUSIVE:
                return ReportedFailure(error.message)
        reason = self._explain(error, statuses)
        log.warning("the MCP server %s gave no result for %r: %s", self._name, tool, reason)
        return OutcomeUnknown(reason)

    def _explain(self, error: BaseException, statuses: list[int]) -> str:
        """The reason in our own words, since an exception's may quote an address or a header."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        address = self._address
        if isinstance(error, ConfigurationError):
            return str(error).removesuffix(".")
        if isinstance(error, TimeoutError):
            return f"it did not answer within {self._timeout:g} seconds, its connect_timeout"
        if isinstance(address, Program):
            if isinstance(error, OSError):
                lacks_folder = address.cwd is not None and not address.cwd.is_dir()
                return (
                    "its cwd is not a folder"
                    if lacks_folder
                    else f"its command cannot run ({error.strerror})"
                )
            if isinstance(error, ConnectionClosedError):
                return "its process ended; what it printed is in Pausepoint's standard error"
        elif isinstance(error, ConnectionClosedError):
            return f"the connection failed ({type(error.__cause__ or error).__name__})"
        elif statuses and statuses[-1] >= 300:
            return f"it answered HTTP {statuses[-1]}{_advice(statuses[-1])}"
        if isinstance(error, MCPError):
            return f"it answered with error {error.code}"
        return f"its answer could not be used ({type(error).__name__})"


def _watch_statuses() -> list[int]:
    statuses: list[int] = []
    _statuses.set(statuses)
    return statuses


async def _note_status(response: httpx2.Response) -> None:
    if response.request.method == "POST":
        _statuses.get([]).append(response.status_code)


def _advice(status: int) -> str:
    if status < 400:
        return "; redirects are not followed, so give the final url, which may differ by a last /"
    if status in (401, 403):
        return "; check its headers"
    return "; check that its url is a streamable HTTP endpoint" if status in (404, 405) else ""


def marked(arguments: JsonObject) -> JsonObject:
    """Arguments to hand to the SDK. Each number that it would round is a mark until it is sent."""
    given: JsonObject = pydantic_core.to_jsonable_python(arguments, context=digits.MARKING)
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
