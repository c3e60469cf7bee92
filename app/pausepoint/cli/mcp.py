"""MCP between standard input and output on one side, and a toolbox's URL on the other.

Each message is passed on whole and once, so the bridge serves every version of the protocol and its extensions.
It holds no connection that matters: a request fails by itself, and the next one finds a restarted server."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator
from itertools import chain
from urllib.parse import urlsplit

import httpx

from pausepoint import jsonvalue
from pausepoint.cli.connection import connect
from pausepoint.client import AsyncClient
from pausepoint.errors import ConfigurationError
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.models.sse import SseDecoder
from pausepoint.urls import is_web_url

_PARSE_ERROR, _INVALID_REQUEST, _INTERNAL_ERROR = -32700, -32600, -32603
_VERSION = "io.modelcontextprotocol/protocolVersion"


def relay(url: str, token: str | None) -> None:
    """Pass messages between standard input and output and the toolbox at `url`, until the input ends."""
    url = url.strip().rstrip("/")
    if not is_web_url(url) or urlsplit(url).path in ("", "/mcp"):
        raise ConfigurationError("Give a toolbox's URL, such as http://127.0.0.1:9001/files/mcp.")
    url = url.removesuffix("/mcp")
    with connect(url, token) as client:
        asyncio.run(_relay(url, client.http.headers))


async def _relay(url: str, headers: httpx.Headers) -> None:
    lines: asyncio.Queue[bytes] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def read() -> None:
        # Through a file object of its own: at exit, Python would wait for the lock of `sys.stdin`.
        with open(sys.stdin.fileno(), "rb", closefd=False) as source:
            for line in chain(source, [b""]):
                loop.call_soon_threadsafe(lines.put_nowait, line)

    threading.Thread(target=read, daemon=True).start()
    async with AsyncClient(url) as client, asyncio.TaskGroup() as requests:
        client.http.headers = headers
        bridge = _Bridge(client.http, f"{url}/mcp", requests)
        while line := await lines.get():
            bridge.accept(line)


class _Bridge:
    def __init__(self, http: httpx.AsyncClient, url: str, requests: asyncio.TaskGroup) -> None:
        self._http = http
        self._url = url
        self._requests = requests
        # The headers that `initialize` gave a 2025 client, which every later request must repeat.
        self._session: dict[str, str] = {}
        self._awaited: dict[str | int, asyncio.Task[None]] = {}

    def accept(self, line: bytes) -> None:
        """Begin the request on this line, if it has one. Notifications are dropped: the endpoint keeps no state."""
        if not line.strip():
            return
        try:
            message = jsonvalue.loads(line)
        except ValueError:
            _write(_error(None, _PARSE_ERROR, "The line is not JSON."))
            return
        match message:
            case {"id": str() | int() as request_id, "method": str()}:
                self._awaited[request_id] = self._requests.create_task(self._forward(message))
            case {"method": "notifications/cancelled", "params": {"requestId": str() | int() as request_id}}:
                # The call goes on. Closing its connection tells the server that nobody will get its result.
                if request := self._awaited.pop(request_id, None):
                    request.cancel()
            case {"method": str()} if "id" not in message:
                pass
            case _:
                _write(_error(None, _INVALID_REQUEST, "Send one JSON-RPC request on each line."))

    async def _forward(self, request: JsonObject) -> None:
        problem = "The server ended its answer early."
        try:
            async with self._http.stream(
                "POST", self._url, content=jsonvalue.encode(request), headers=self._headers(request)
            ) as response:
                async for message in _messages(response):
                    if "jsonrpc" not in message:
                        problem = _refusal(response.status_code, message)
                    elif "method" in message:
                        _write(message)
                    else:
                        if request["method"] == "initialize":
                            self._begin_session(response, message)
                        self._answer(request, message)
        except (httpx.HTTPError, ValueError) as error:
            problem = (
                f"Pausepoint gave no answer ({type(error).__name__}). Check the URL, and that it is running."
            )
        if request["id"] in self._awaited:
            print(f"pausepoint: {problem}", file=sys.stderr)
            self._answer(request, _error(request["id"], _INTERNAL_ERROR, problem))

    def _headers(self, request: JsonObject) -> dict[str, str]:
        headers = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
        params: Json = request.get("params")
        match params:
            case {"_meta": dict(meta)} if _VERSION in meta:
                routing = {
                    "mcp-protocol-version": meta[_VERSION],
                    "mcp-method": request["method"],
                    "mcp-name": params.get("name") or params.get("taskId"),
                }
                return headers | {name: value for name, value in routing.items() if _fits_a_header(value)}
        return headers if request["method"] == "initialize" else headers | self._session

    def _begin_session(self, response: httpx.Response, answer: JsonObject) -> None:
        session = {
            "mcp-protocol-version": answer.get("result", {}).get("protocolVersion"),
            "mcp-session-id": response.headers.get("mcp-session-id"),
        }
        self._session = {name: value for name, value in session.items() if value}

    def _answer(self, request: JsonObject, answer: JsonObject) -> None:
        self._awaited.pop(request["id"], None)
        _write(answer | {"id": request["id"]})


def _write(message: JsonObject) -> None:
    sys.stdout.buffer.write(jsonvalue.encode(message) + b"\n")
    sys.stdout.buffer.flush()


async def _messages(response: httpx.Response) -> AsyncIterator[JsonObject]:
    """A response's messages. An error of Pausepoint's or a proxy's has no `jsonrpc`. Raises `ValueError`."""
    kind = response.headers.get("content-type", "")
    if not kind.startswith("text/event-stream"):
        yield _object(await response.aread()) if kind.startswith("application/json") else {}
        return
    decoder = SseDecoder()
    async for chunk in response.aiter_bytes():
        for data in filter(None, decoder.feed(chunk)):
            yield _object(data)


def _object(text: bytes) -> JsonObject:
    message = jsonvalue.loads(text)
    return message if isinstance(message, dict) else {}


def _refusal(status: int, body: JsonObject) -> str:
    advice = " Give a token with --token or PAUSEPOINT_TOKEN." if status == 401 else ""
    return f"The server answered HTTP {status}. {body.get('message', 'Check the URL.')}{advice}"


def _fits_a_header(value: Json) -> bool:
    return isinstance(value, str) and value.isascii() and value.isprintable()


def _error(request_id: str | int | None, code: int, message: str) -> JsonObject:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}
