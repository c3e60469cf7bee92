"""Streamable HTTP, with nothing kept between requests, so that any replica can serve any of them."""

import asyncio
import re
import secrets
from functools import partial
from urllib.parse import quote, unquote
from weakref import WeakValueDictionary

from mcp.server.streamable_http import check_accept_headers
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from pausepoint import jsonvalue
from pausepoint.agents.toolbox import Toolbox
from pausepoint.core.rules import User
from pausepoint.jsonvalue import Json, JsonObject
from pausepoint.mcp_endpoint.server import McpRequest, ToolboxServer, client_name
from pausepoint.runtime import Runtime

_SESSION = "mcp-session-id"
_OUR_SESSION = re.compile(r"[0-9a-f]{32}\.(?P<client>.+)")

# A 2025 client that gives up on a request says so in another, and may leave the first one's connection open.
# These are the `abandoned` events of such clients' requests, by user, session and request id.
_in_progress: WeakValueDictionary[tuple[str, str, str | int], asyncio.Event] = WeakValueDictionary()


async def respond(
    app: Runtime,
    toolbox: Toolbox,
    user: User,
    message: JsonObject,
    scope: Scope,
    receive: Receive,
    send: Send,
) -> None:
    """Answer one JSON-RPC message. The caller has authenticated `user`, and read `message` from the body."""
    headers = Headers(scope=scope)
    session = _OUR_SESSION.fullmatch(headers.get(_SESSION, ""))
    client = unquote(session["client"]) if session else headers.get("user-agent")
    exchange = McpRequest(message=message, client=client and client_name(client), abandoned=asyncio.Event())
    if session:
        _track(user, session[0], exchange)
    if message.get("method") == "initialize":
        send = partial(_send_with_session, send, _new_session(message.get("params")))
    unread: list[Message] = [{"type": "http.request", "body": jsonvalue.encode(message)}]
    # The SDK listens for a disconnect in only some of its modes, and never tells a handler of one.
    leaving = asyncio.create_task(_disconnect(receive, exchange.abandoned))

    async def receive_again() -> Message:
        return unread.pop() if unread else await asyncio.shield(leaving)

    _, takes_stream = check_accept_headers(Request(scope))
    if "accept" not in headers:
        # Such a request accepts anything, but the SDK would refuse it.
        MutableHeaders(scope=scope)["accept"] = "application/json"
    manager = StreamableHTTPSessionManager(
        ToolboxServer(app, toolbox, user, exchange).build(),
        stateless=True,
        json_response=not takes_stream,
        # Our own guard has checked the Host, the Origin and the body's size.
        max_request_body_size=1 << 62,
    )
    try:
        async with manager.run():
            await manager.handle_request(scope, receive_again, send)
    finally:
        leaving.cancel()


async def _disconnect(receive: Receive, abandoned: asyncio.Event) -> Message:
    while (message := await receive())["type"] != "http.disconnect":
        pass
    abandoned.set()
    return message


def _track(user: User, session: str, exchange: McpRequest) -> None:
    match exchange.message:
        case {"id": str() | int() as request_id}:
            _in_progress[user.id, session, request_id] = exchange.abandoned
        case {"method": "notifications/cancelled", "params": {"requestId": str() | int() as request_id}}:
            if abandoned := _in_progress.get((user.id, session, request_id)):
                abandoned.set()


def _new_session(params: Json) -> str | None:
    """A 2025 client names itself only once, but repeats its session id. So the id holds its name, and nothing else."""
    match params:
        case {"clientInfo": {"name": str(name), "version": str(version)}} if name:
            return f"{secrets.token_hex(16)}.{quote(client_name(name, version), safe='')}"
    return None


async def _send_with_session(send: Send, session: str | None, message: Message) -> None:
    if session and message["type"] == "http.response.start":
        MutableHeaders(scope=message)[_SESSION] = session
    await send(message)
