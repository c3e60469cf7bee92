"""MCP between standard input and output on one side, and a toolbox's URL on the other.

Each message is passed on whole and once, so the bridge serves every version of the protocol and its extensions.
It holds no connection that matters: a request fails by itself, and the next one finds a restarted server.
"""

import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx

from pausepoint import jsonvalue
from pausepoint.cli.connection import connect
from pausepoint.errors import ConfigurationError
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.models.sse import SseDecoder
from pausepoint.urls import is_web_url

_PARSE_ERROR, _INVALID_REQUEST, _INTERNAL_ERROR = -32700, -32600, -32603
_VERSION = "io.modelcontextprotocol/protocolVersion"
_MOST_AT_ONCE = 64


def relay(url: str, token: str | None) -> None:
    """Pass messages between standard input and output and the toolbox at `url`, until the input ends."""
    url = url.strip().rstrip("/")
    if not is_web_url(url) or urlsplit(url).path in ("", "/mcp"):
        raise ConfigurationError("Give a toolbox's URL, such as http://127.0.0.1:9001/files/mcp.")
    url = url.removesuffix("/mcp")
    with connect(url, token) as client, ThreadPoolExecutor(_MOST_AT_ONCE) as requests:
        bridge = _Bridge(client.http, f"{url}/mcp")
        for line in sys.stdin.buffer:
            if message := bridge.accept(line):
                requests.submit(bridge.forward, message)


class _Bridge:
    def __init__(self, http: httpx.Client, url: str) -> None:
        self._http = http
        self._url = url
        # The headers that `initialize` gave a 2025 client, which every later request must repeat.
        self._session: dict[str, str] = {}
        self._awaited: set[str | int] = set()
        self._writing = threading.Lock()

    def accept(self, line: bytes) -> JsonObject | None:
        """The request on this line, if it has one. Notifications are dropped, since the endpoint keeps no state."""
        if not line.strip():
            return None
        try:
            message = jsonvalue.loads(line)
        except ValueError:
            self._write(_error(None, _PARSE_ERROR, "The line is not JSON."))
            return None
        match message:
            case {"id": str() | int(), "method": str()}:
                self._awaited.add(message["id"])
                return dict(message)
            case {"method": "notifications/cancelled", "params": {"requestId": str() | int() as request_id}}:
                # The client stops waiting. The call itself goes on, as after a closed connection.
                self._awaited.discard(request_id)
            case {"method": str()} if "id" not in message:
                pass
            case _:
                self._write(_error(None, _INVALID_REQUEST, "Send one JSON-RPC request on each line."))
        return None

    def forward(self, request: JsonObject) -> None:
        problem = "The server ended its answer early."
        try:
            with self._http.stream(
                "POST", self._url, content=jsonvalue.encode(request), headers=self._headers(request)
            ) as response:
                for message in _messages(response):
                    if request["id"] not in self._awaited:
                        return
                    if "jsonrpc" not in message:
                        problem = _refusal(response.status_code, message)
                    elif "method" in message:
                        self._write(message)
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
        self._awaited.discard(request["id"])
        self._write(answer | {"id": request["id"]})

    def _write(self, message: JsonObject) -> None:
        with self._writing:
            sys.stdout.buffer.write(jsonvalue.encode(message) + b"\n")
            sys.stdout.buffer.flush()


def _messages(response: httpx.Response) -> Iterator[JsonObject]:
    """A response's messages. An error of Pausepoint's or a proxy's has no `jsonrpc`. Raises `ValueError`."""
    kind = response.headers.get("content-type", "")
    if kind.startswith("text/event-stream"):
        decoder = SseDecoder()
        texts: Iterator[bytes] = (
            data for chunk in response.iter_bytes() for data in decoder.feed(chunk) if data
        )
    else:
        texts = iter([response.read() if kind.startswith("application/json") else b"{}"])
    return (message if isinstance(message, dict) else {} for message in map(jsonvalue.loads, texts))


def _refusal(status: int, body: JsonObject) -> str:
    advice = " Give a token with --token or PAUSEPOINT_TOKEN." if status == 401 else ""
    return f"The server answered HTTP {status}. {body.get('message', 'Check the URL.')}{advice}"


def _fits_a_header(value: Json) -> bool:
    return isinstance(value, str) and value.isascii() and value.isprintable()


def _error(request_id: str | int | None, code: int, message: str) -> JsonObject:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}
